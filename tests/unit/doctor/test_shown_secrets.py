"""Secrets are masked in what is shown, and what checks and plans compare stays comparable."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from plugins.module_utils import ansible_front
from plugins.module_utils.base.host import Result
from plugins.module_utils.cli import bundle, query
from plugins.module_utils.concerns.gres import catalog as slurm
from plugins.module_utils.concerns.gres.config import GresConfig
from plugins.module_utils.system.packages.apply.service import Packages
from plugins.module_utils.system.packages.catalog import driver_files
from plugins.module_utils.system.packages.repositories import Repositories
from plugins.module_utils.system.packages.state import AptSource
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from plugins.module_utils.workflows.provision import facts
from plugins.module_utils.workflows.provision.facts import as_facts
from plugins.modules import gpu_facts
from tests.unit import driver_builders
from tests.unit.builders import DAEMON, HEALTHY, VENDOR, changed, owner

SECRET, OTHER = "Zq7xK2mPv9ab", "Hw4yT8nRc3ab"


def record(node):
    return bundle._record(full_probe.read_state(node), False).decode()


def finding(state, name):
    return next(each for each in diagnose.diagnose(state) if each.id == name)


def from_bundle(node):
    return bundle._restored(json.loads(record(node)))[0]


@pytest.fixture
def planted(node):
    urls = (f"a.example/x?token={SECRET}", f"b.example/{SECRET}/deb", f"me:a/{SECRET}@c.example/nvidia")
    node.put("/etc/apt/sources.list", "".join(f"deb https://{each} trixie main\n" for each in urls))
    node.put("/usr/bin/containerd")
    node.put("/usr/bin/kubelet")
    node.answer("config dump", Result(1, err=f'containerd: failed to load TOML: 9| password = "{SECRET}'))
    node.service(VENDOR, f"ExecStart={DAEMON} --token={SECRET}")
    node.answer("nvidia-smi -q -x", Result(1, err=f"via http://me:{SECRET}@proxy.example"))
    return node


@pytest.mark.parametrize("module", ["gpu_facts", "doctor_info"])
def test_no_answer_holds_a_secret(planted, module):
    answer = json.dumps(query.ANSWERS[module](planted, driver_root="", **({"image": False} if "doc" in module else {})))
    assert SECRET not in answer
    assert [each for each in ("b.example", "failed to load TOML", "--token=") if each not in answer] == []


def test_the_module_gives_the_facts_that_the_command_does(planted, monkeypatch):
    said = {}
    module = SimpleNamespace(params={"driver_root": None, "smi_timeout": 30}, exit_json=said.update)
    monkeypatch.setattr(gpu_facts, "NodeModule", lambda options: module)
    monkeypatch.setattr(ansible_front, "Host", lambda: planted)
    monkeypatch.setattr(planted, "free_mib", lambda path: 9000)  # the real disk changes between the two looks
    gpu_facts.main()
    assert said["ansible_facts"]["gpunode"].items() <= query.gpu_facts(planted)["ansible_facts"]["gpunode"].items()
    assert SECRET not in json.dumps(said)


def test_what_plans_write_back_is_not_masked():
    unit = "gpu:all@boot.service"
    state = changed(
        HEALTHY,
        parts={"mps": StoredConfig('{"pipe_directory": "/srv/key=1"}')},
        persistenced={"owners": (owner(unit),)},
        systemd={"metrics_file": "/srv/pass:1/gpu.prom"},
    )
    assert facts.restore(as_facts(state)) == state


@pytest.mark.parametrize("file", [driver_files.APT_REPOSITORY, "/etc/apt/sources.list"])
@pytest.mark.parametrize("wanted", [SECRET, OTHER])
def test_the_controller_plans_as_the_node_would(file, wanted):
    sources = (AptSource(file, f"https://dl.example/{SECRET}/ubuntu2404/x86_64", "/"),)
    if file != driver_files.APT_REPOSITORY:  # ours must go if theirs is the same
        sources += (AptSource(driver_files.APT_REPOSITORY, f"https://dl.example/{wanted}/ubuntu2404/x86_64", "/"),)
    state = changed(driver_builders.installed(), apt_sources=sources)
    shown, given = as_facts(state), {"nvidia_driver_repository_url": f"https://dl.example/{wanted}"}
    assert SECRET not in json.dumps(shown)
    planned = driver_builders.plan(facts.restore(shown), **given)
    assert planned == driver_builders.plan(state, **given)
    assert bool(planned.work) == ((wanted == SECRET) != (file == driver_files.APT_REPOSITORY))


@pytest.mark.parametrize("examined", [full_probe.read_state, from_bundle])
@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("mirror-ubuntu2204-remote", "toolkit-stable-deb-2024", "pass"),
        (SECRET, OTHER, "pass"),
        (SECRET, SECRET, "warn"),
    ],
)
def test_repositories_are_compared_by_their_true_names(node, examined, first, second, status):
    for index, name in enumerate((first, second)):
        node.put(f"/usr/share/keyrings/{index}.gpg", "key")
        line = f"deb [signed-by=/usr/share/keyrings/{index}.gpg] https://art.example/nvidia/{name} /\n"
        node.put(f"/etc/apt/sources.list.d/nvidia{index}.list", line)
    found = finding(examined(node), "driver.repositories")
    assert found.status == status
    assert SECRET not in str(found) + record(node)
    assert ("https://art.example/nvidia/*** is listed" in str(found)) == (status == "warn")


@pytest.mark.parametrize("loader", ["grub", "another"])
def test_a_bundle_has_only_the_kernel_options_that_checks_read(node, loader):
    options = f'x={SECRET} {SECRET} password="two nvidia{SECRET}" modprobe.blacklist=nouveau lockdown=integrity root='
    node.put("/proc/cmdline", options)
    grub = node.read("/boot/grub/grub.cfg").replace("root=", options)
    node.put("/boot/grub/grub.cfg", grub if loader == "grub" else "")
    assert SECRET not in record(node)
    assert from_bundle(node).next_boot.entry.options == ("modprobe.blacklist=nouveau", "lockdown=integrity")


@pytest.mark.parametrize("head", ["", slurm.signed("")], ids=["theirs", "edited"])
def test_a_bundle_has_no_gres_conf_that_someone_else_wrote(node, head):
    node.put("/etc/gpunode/gres.json", json.dumps({"schema": 1, **asdict(GresConfig(path="/etc/slurm/gres.conf"))}))
    node.put("/etc/slurm/gres.conf", f"{head}# the BMC is admin/{SECRET}\nName=gpu File=/dev/nvidia0\n")
    assert SECRET not in record(node)
    assert "Someone has changed" in finding(from_bundle(node), "devices.gres_conf").summary


def test_no_modules_diff_has_a_secret():
    shown = ansible_front.diff("/etc/slurm/gres.conf", f"# BMC password: {SECRET}\nName=gpu\n", "Name=gpu\n")
    assert (shown["before"], shown["after"]) == ("# BMC password: ***\nName=gpu\n", "Name=gpu\n")


@pytest.mark.parametrize("mode", [0o600, 0o644], ids=oct)
def test_a_copy_of_a_mirrors_address_is_as_private_as_the_original(node, mode):
    url, theirs = f"https://mirror.example/{SECRET}/debian", "/etc/apt/sources.list"
    node.write(theirs, f"deb {url} trixie main\n".encode(), mode)
    state = changed(HEALTHY, apt_sources=(AptSource(theirs, url, "trixie", ("main",)),))
    found = Repositories("", {driver_files.APT_COMPONENTS: f"URIs: {url}\n"})
    node.answer("apt-get update", "")
    Packages(node, state, found).add_repositories(fetch=None)
    assert node.stat(driver_files.APT_COMPONENTS).st_mode & 0o777 == mode
