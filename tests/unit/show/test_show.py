"""`gpunode show` says what it saw, and what it did not."""

import json
import re
from dataclasses import replace

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.host import Result
from plugins.module_utils.base.unreadable import DENIED, Unreadable
from plugins.module_utils.cli import main as cli
from plugins.module_utils.concerns.mps import apply as mps
from plugins.module_utils.concerns.toolkit.state import Docker, Engine
from plugins.module_utils.system.gpus.state import Condition, Smi
from plugins.module_utils.workflows.doctor.probe import full_probe
from plugins.module_utils.workflows.show import pages, probe, yaml_text
from tests.unit.builders import BARE, CHECKOUT, HEALTHY, VERSION, changed, gpu, kernel, kernels
from tests.unit.mig.machine import Machine
from tests.unit.mps import daemon
from tests.unit.provision.nodes import BASE, OURS
from tests.unit.show.pasting import comments, pasted, plans, printed, state_of, turn_on

ENGINE = Engine("docker", version="26.1.5", unit="docker.service", inspected=True, running=True)


@pytest.fixture
def show(node, monkeypatch, capsys):
    monkeypatch.setattr(cli, "Host", lambda: node)
    return lambda *options: (cli.main(["show", *options]), capsys.readouterr().out)


def data(host, state):
    return pages.as_data(probe.descriptions(host, state))


def files(host):
    return {path: path.lstat().st_mtime_ns for path in CHECKOUT.joinpath(host.root).rglob("*")}


def test_it_changes_nothing_and_starts_no_cuda(node, show):
    before = files(node)
    assert [show(*options)[0] for options in ((), ["--json"], ["--vars"])] == [0, 0, 0]
    assert files(node) == before
    assert [call.line for call in node.calls if "CUDA" in call.line] == []
    assert {call.line.partition(" ")[2] for call in node.calls if "nvidia-smi" in call.line} == {"", "-q -x"}
    assert show()[1].startswith(f"GPUs:         GPUs 0-7: NVIDIA A10G\nDriver:       {VERSION}")


def test_a_failure_of_nvidia_smi_is_never_taken_for_no_layout(node, show):
    node.answer("nvidia-smi -q -x", Result(18, "Failed to initialize NVML: Driver/library version mismatch"))
    status, text = show("--json")
    found = json.loads(text)
    assert (status, found["mig"], found["settings"], found["driver"]["version"]) == (1, None, None, VERSION)
    assert "version mismatch" in found["not_seen"]["mig"] and [each["index"] for each in found["gpus"]] == [None] * 8
    assert "MIG:          Not seen: nvidia-smi failed" in show()[1]
    status, text = show("--vars")
    assert status == 1 and "version mismatch" in comments(text)
    assert not any(name.startswith(("nvidia_mig", "nvidia_settings")) for name in yaml.safe_load(text))


def test_a_node_with_no_driver_and_one_with_no_gpu(live):
    assert data(live, BARE)["not_seen"] == dict.fromkeys(("mig", "settings"), "No driver is installed.")
    assert pasted(live, BARE) == {} and "provision will install one" in printed(live, BARE)
    assert data(live, changed(BARE, gpus=()))["not_seen"] == {}


def test_what_rests_on_a_denied_file_is_not_shown(live):
    state = changed(HEALTHY, gaps=(Unreadable(DENIED, "/boot/grub/grub.cfg: denied", ("kernels.boot", "smi")),))
    found = data(live, state)
    assert (found["gpus"], found["settings"], found["driver"]["version"]) == (None, None, VERSION)
    assert found["not_seen"]["settings"] == "/boot/grub/grub.cfg: denied. Run as root."
    assert not any(name.startswith("nvidia_driver") for name in pasted(live, state))


def test_a_docker_that_is_closed_to_the_user_is_not_said_to_lack_the_runtime(live):
    closed = replace(ENGINE, inspected=False)
    state = changed(HEALTHY, docker=Docker(config_readable=False, running=True), engine_details={"docker": closed})
    found = data(live, state)
    assert (
        found["toolkit"]["engines"][0]["nvidia_runtime"] is None
        and "settings of docker" in found["not_seen"]["toolkit"]
    )
    assert not any("toolkit" in name for name in pasted(live, state))


def test_without_the_list_of_instances_there_is_no_layout_to_paste(tmp_path):
    machine = Machine(tmp_path, "8xa100")
    turn_on(machine, 0)
    machine.smi("mig -i 0 -cgi 20 -C")
    state = state_of(machine)
    layout = [{"gpus": [0], "devices": {"1g.5gb+me": 1}}, {"gpus": [1], "enabled": False}]
    assert pasted(machine, state)["nvidia_mig_layout"] == layout
    managed = changed(state, mig_managers=("nvidia-mig-manager.service",))
    assert "nvidia_mig_layout" not in pasted(machine, managed) and "managed by nvidia-mig-m" in printed(
        machine, managed
    )

    machine.answer("mig -lgi", Result(4, "Failed to display GPU instances: Insufficient Permissions"))
    found = data(machine, state)
    assert found["mig"]["gpus"][0]["devices"] == {"1g.5gb": 1} and "+me" in found["not_seen"]["mig"]
    assert "nvidia_mig_layout" not in pasted(machine, state)


def test_a_pending_mig_mode_is_not_taken_back(tmp_path):
    machine = Machine(tmp_path, "8xa100")
    machine.smi("-i 0 -mig 1")
    state = state_of(machine)
    assert pasted(machine, state)["nvidia_mig_layout"] == [{"gpus": [1], "enabled": False}]
    assert "Left out, GPU 0: a change of MIG mode is pending" in printed(machine, state)


def test_gpus_go_by_address_while_one_is_missing_and_a_lost_one_stops_all(live):
    exclusive = replace(HEALTHY.smi.gpus[0], compute_mode="Exclusive_Process")
    state = changed(HEALTHY, smi=Smi("ok", gpus=(exclusive,)))
    assert pasted(live, state)["nvidia_settings_compute_mode"] == "exclusive_process"
    found = pasted(live, changed(state, gpus=(gpu(slot="1d"), gpu())))
    assert found["nvidia_settings_per_gpu"] == [{"gpus": ["0000:00:1e.0"], "compute_mode": "exclusive_process"}]
    lost = changed(state, smi={"gpus": (replace(exclusive, condition=Condition(lost=True)),)})
    assert "is lost" in data(live, lost)["not_seen"]["settings"]


def test_our_mps_comes_back_with_its_limits_and_without_its_compute_mode(tmp_path):
    machine = daemon.Machine(tmp_path / "node")
    machine.declare(gpus=[0, 1], active_thread_percentage=50, pinned_memory_limit="10Gi")
    mps.start(machine.host)
    state = full_probe.read_state(machine.host, cuda=False)
    variables = pasted(machine.host, state)
    assert data(machine.host, state)["mps"]["gpus"] == [{"index": n, "pinned_memory_mib": 10240} for n in (0, 1)]
    assert not any(name.startswith("nvidia_settings") for name in variables)
    planned = plans(machine.host, changed(state, systemd={"installed": True}), variables)["mps"]
    assert (planned["config"], planned["stop"]) == (state.stored_config("mps"), False)


def test_the_driver_is_named_with_its_source_and_a_refusal_is_foretold(live):
    assert [pasted(live, state)["nvidia_driver_source"] for state in (BASE, OURS)] == ["existing", "distro"]
    assert plans(live, OURS, pasted(live, OURS))["driver"]["work"] == plans(live, OURS, {})["driver"]["work"]
    broken = changed(BASE, kernels=kernels(kernel(companions=())))
    assert "provision will refuse this node: The installed driver has no nvidia-uvm" in printed(live, broken)


def test_the_guide_lists_every_key_of_the_json(tmp_path):
    def keys(value):
        if isinstance(value, dict):
            return {*value, *(key for name in value if name != "devices" for key in keys(value[name]))}
        return {key for each in value for key in keys(each)} if isinstance(value, list) else set()

    machine = Machine(tmp_path, "8xa100")
    found = data(machine, changed(state_of(machine), engine_details={"docker": ENGINE}))
    table = "".join(re.findall(r"(?m)^\|.*", (CHECKOUT / "docs/guides/adopt.md").read_text()))
    assert found["schema"] == 1
    assert {*keys(found), "pinned_memory_mib"} == set(re.findall(r"`(\w+)`", table)) - {"null"}


TEXT = st.text(st.characters(blacklist_categories=["Cs"])) | st.sampled_from(["on", "1.10", "no", "~", "a: b #c", "\\"])


@given(
    st.recursive(TEXT | st.booleans() | st.integers(), lambda each: st.lists(each) | st.dictionaries(TEXT, each)), TEXT
)
def test_any_value_and_comment_survive_as_yaml(value, remark):
    text = "\n".join([yaml_text.comment(remark), *yaml_text.mapping({"name": value})])
    assert DataLoader().load(text) == {"name": value}


@pytest.mark.parametrize("text", ["/opt/{{ 6 * 7 }}", "{% if x %}", "{# x #}"])
def test_text_that_looks_like_a_template_is_marked_unsafe(text):
    (node,) = yaml.compose(yaml_text.flow([text])).value
    assert (node.tag, node.value) == ("!unsafe", text)
