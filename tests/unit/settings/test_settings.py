"""Settings from the typed value to the GPU, against the real nvidia-smi."""

import json
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.settings import apply as settings
from plugins.module_utils.concerns.settings import changes, checks, config, plan
from plugins.module_utils.concerns.settings import probe as records
from plugins.module_utils.concerns.settings.state import Tuned
from plugins.module_utils.node_state import State
from plugins.module_utils.system.gpus.apply import gpus
from plugins.module_utils.system.gpus.probe import smi
from plugins.module_utils.system.stored_config import files
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.provision import facts
from plugins.module_utils.workflows.provision.activation import reboot_reasons
from tests.unit import builders
from tests.unit.builders import HEALTHY, changed
from tests.unit.real_smi import GpuTree
from tests.unit.system.test_smi import CAPTURES, needs_captures

FIRST, SECOND = "0000:10:00.0", "0000:2a:00.0"


class Machine(GpuTree):
    """Two GPUs. `sent` has the calls that changed something."""

    def __init__(self, root):
        super().__init__(root, "8xa100")
        self.sent = []

    def smi(self, line):
        if line.startswith("-i"):
            self.sent.append(line)
        return super().smi(line)

    def set(self, exclusive=True, check_mode=False, **given):
        self.sent = []
        self.listed = settings.converge(self, config.rules(given), exclusive, "", check_mode)
        return {f"{each.setting} {each.found} > {each.wanted}" for each in self.listed if each.differs}

    def declare(self, **given):
        file = files.stored("settings", config.to_store(config.rules(given)))
        self.put(file.path, file.content)

    @property
    def state(self):
        return changed(gpus.gather_facts(self, ""), tuned=records.probe(self))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("setting", "spellings", "clean"),
    [
        ("power_limit", [300, 300.0, "300 W", "300w", " 300.00\u00a0Watts\r\n"], "300"),
        ("power_limit", [False, "off", "Default", "none"], "default"),
        ("application_clocks", ["1215,1410", [1215, 1410], "1215 MHz, 1410 MHz"], "1215,1410"),
        ("application_clocks", ["MAX"], "max,max"),
        ("locked_clocks", [1410, "1410MHz", [1410]], "1410,1410"),
        ("locked_clocks", ["0,1410", "min - 1410"], "min,1410"),
        ("ecc", [True, "ON", 1, "Enabled"], "on"),
        ("ecc", [False, "off", 0, "disabled"], "off"),
        ("compute_mode", ["Exclusive_Process", "exclusive process", "EXCLUSIVE-PROCESS", 3], "exclusive_process"),
        ("compute_mode", [0, "DEFAULT", False], "default"),
    ],
)
def test_values_are_read_as_people_type_them(setting, spellings, clean):
    for each in spellings:
        assert config.rules({setting: each}) == [{"gpus": ["all"], setting: clean}]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        *(({"power_limit": each}, "must be watts") for each in (0, -5, True, "10 bananas", "80%", "nan", "1e3")),
        ({"application_clocks": 1410}, "the memory and the graphics clock"),
        ({"locked_clocks": "1410,210"}, "the lowest and the highest"),
        ({"ecc": "maybe"}, "on, off"),
        ({"compute_mode": "exclusive_thread"}, "exclusive_process"),
        ({"application_clocks": "max", "locked_clocks": "max"}, "All GPUs would have both"),
        ({"application_clocks": "max", "per_gpu": [{"gpus": 1, "locked_clocks": 900}]}, "GPUs 1 would have both"),
        ({"per_gpu": [{"power_limit": 300}]}, r"per_gpu\[0\] has no gpus"),
        ({"per_gpu": [{"gpus": 0, "power": 300}]}, "'power', which is not known"),
        ({"per_gpu": {"gpus": 0}}, "must be a list"),
    ],
)
def test_bad_input_is_named(asked, words):
    with pytest.raises(NodeError, match=words):
        config.rules(asked)


@given(st.sampled_from(list(config.READERS)), st.text("0123456789.,- wmaxin", max_size=9) | st.integers() | st.floats())
def test_what_is_accepted_is_read_back_the_same_from_the_stored_config(setting, value):
    try:
        rules = config.rules({setting: value})
    except NodeError:
        return
    assert config.rules(json.loads(json.dumps(config.to_store(rules)))) == rules


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"power_limit": 401}, f"power_limit is 401, but GPU {SECOND} .* takes 100 to 400 W"),
        ({"locked_clocks": 1400}, r"no graphics clock of 1400 MHz \(nearest: 1395 and 1410\)"),
        ({"application_clocks": "1410,1215"}, "no memory clock of 1410 MHz .* comes first"),
        ({"locked_memory_clocks": 877}, "no memory clock of 877"),
        ({"gpus": 2, "ecc": "on"}, "has no GPU 2"),
    ],
)
def test_what_one_gpu_cannot_do_changes_none(machine, entry, words):
    with pytest.raises(NodeError, match=words):
        machine.set(compute_mode="prohibited", per_gpu=[{"gpus": 1, **entry}])
    assert machine.sent == []
    assert records.probe(machine) == Tuned()


def test_a_conflict_between_two_ways_to_name_a_gpu(machine):
    with pytest.raises(NodeError, match=f"GPU {FIRST} would have both"):
        machine.set(per_gpu=[{"gpus": 0, "locked_clocks": "max"}, {"gpus": FIRST, "application_clocks": "max"}])


def test_converges_in_one_call_for_each_setting_and_gives_back_what_is_dropped(machine):
    asked = {"power_limit": 300, "application_clocks": "max"}
    expected = {"power_limit 400 > 300", "application_clocks 1215,1095 > 1215,1410"}
    assert (machine.set(check_mode=True, **asked), machine.sent, records.probe(machine)) == (expected, [], Tuned())
    assert machine.set(**asked) == expected
    assert machine.sent == [f"-i {FIRST},{SECOND} -pl 300", f"-i {FIRST},{SECOND} -ac 1215,1410"]
    assert (machine.set(**asked), machine.sent) == (set(), [])
    machine.set(power_limit=300, locked_clocks=900)
    assert [line.split()[2] for line in machine.sent] == ["-rac", "-lgc"]
    assert machine.set() == {"power_limit 300 > 400", "locked_clocks 900,900 > default"}
    assert not machine.exists("/run/gpunode/settings.json")


def test_a_setting_of_someone_elses_is_left_alone(machine):
    machine.set(exclusive=False, power_limit=200, locked_clocks=900)
    assert machine.set(compute_mode="prohibited") == {"compute_mode default > prohibited"}
    assert machine.set(exclusive=False, power_limit="default") == {"power_limit 200 > 400"}


def test_a_lock_is_sent_every_time_and_is_a_change_when_it_is_seen_to_be_lost(machine):
    machine.declare(locked_clocks="min,900")
    assert machine.set(locked_clocks="min,900") == {"locked_clocks default > 210,900"}
    assert (machine.set(locked_clocks="min,900"), len(machine.sent)) == (set(), 1)
    assert "cannot be read back" in checks.drift(machine.state).evidence[0]
    machine.run(["nvidia-smi", "-i", "1", "-rgc"])
    assert checks.drift(machine.state).evidence == [f"{SECOND}: locked_clocks is lost (the clock is 1410), not 210,900"]
    assert [each.gpu.address for each in settings.restore(machine) if each.differs] == [SECOND]
    assert checks.drift(machine.state).status == "pass"


def test_what_is_not_supported_is_no_change_and_the_doctor_warns_of_it(machine):
    machine.boot("8xh100", "595.71.05")
    asked = {"locked_memory_clocks": "max", "application_clocks": "max", "power_limit": "min"}
    machine.declare(**asked)
    assert machine.set(**asked) == {"power_limit 700 > 200"}
    reported = changes.unsupported(machine.listed)
    assert [line.partition("): ")[2] for line in reported] == [
        "this driver has dropped them; use locked_clocks",
        changes.NOT_SUPPORTED,
    ]
    assert machine.set(**asked) == machine.set(check_mode=True, **asked) == set()
    finding = checks.drift(machine.state)
    assert (finding.status, finding.evidence) == ("warn", reported)


def test_ecc_makes_a_reboot_due_and_returns_to_the_mode_that_was_found(machine):
    def reasons():
        return reboot_reasons(machine.state)

    machine.run(["nvidia-smi", "-i", "1", "-e", "0"])
    assert (reasons(), checks.ecc_pending(machine.state).status) == ([], "warn")
    machine.boot("8xa100")
    assert machine.set(ecc="off") == {"ecc on > off"}
    assert (machine.set(ecc="off"), reasons()) == (set(), [f"a change of ECC mode is pending on {FIRST}"])
    machine.boot("8xa100")
    assert (machine.set(ecc="off"), reasons()) == (set(), [])
    machine.set()
    assert (machine.sent, len(reasons())) == ([f"-i {FIRST} -e 1"], 1)
    assert not machine.exists("/var/lib/gpunode/settings.json")


@pytest.mark.parametrize(
    ("answer", "words"),
    [(Result(255, "Unknown Error"), "-c PROHIBITED` failed: Unknown Error"), ("All done.", "and is default")],
)
def test_a_run_that_fails_half_way_still_knows_what_to_give_back(machine, answer, words):
    machine.answer("-c PROHIBITED", answer)
    with pytest.raises(NodeError, match=words):
        machine.set(power_limit=300, compute_mode="prohibited")
    assert machine.set() == {"power_limit 300 > 400"}


def test_a_boot_restores_the_config_unless_the_gpus_are_others(machine):
    machine.declare(power_limit=300, compute_mode="exclusive_process")
    assert checks.drift(machine.state).status == "warn"
    settings.restore(machine)
    assert [check(machine.state).status for check in (checks.drift, checks.mode_left)] == ["pass", "pass"]
    machine.boot("t4")
    with pytest.raises(NodeError, match="takes 60 to 70 W"):
        settings.restore(machine)
    assert "takes 60 to 70 W" in checks.drift(machine.state).evidence[0]


def planned(state, **given):
    return list(plan.plan(state, builders.role_variables("nvidia_settings_", **given)).files)


def test_the_role_stores_the_gpus_that_are_chosen():
    chosen = plan.plan(State(), builders.role_variables("nvidia_settings_", image=True, gpus=[0, 1], power_limit=300))
    assert chosen.rules == [{"gpus": ["0", "1"], "power_limit": "300"}]


def test_the_role_refuses_from_the_facts_but_not_for_an_image(machine):
    state = facts.restore(json.loads(json.dumps(asdict(machine.state))))
    with pytest.raises(NodeError, match="takes 100 to 400 W"):
        planned(state, power_limit=700)
    (unit,) = builders.rendered(planned(state, power_limit=700, image=True)).values()
    assert {
        "ExecStart=/usr/local/bin/gpunode boot settings",
        'Environment="GPUNODE_AWAITS=set-nvidia-clocks.service"',
    } <= set(unit.splitlines())


def test_the_role_refuses_a_compute_mode_on_a_gpu_that_mig_cuts(machine):
    def given(gpu):
        asked = builders.role_variables(
            "nvidia_settings_", per_gpu=[{"gpus": gpu, "compute_mode": "exclusive_process"}]
        )
        return {**asked, "mig_layout": [{"gpus": [1], "devices": {"7g.40gb": 1}}]}

    assert plan.plan(machine.state, given(0)).files
    with pytest.raises(NodeError, match=f"GPU {SECOND} would have both MIG"):
        plan.plan(machine.state, given(1))


def test_that_holds_when_either_was_stored_by_an_earlier_run(machine):
    cut = [{"devices": {"7g.40gb": 1}}]
    machine.declare(compute_mode="prohibited")
    with pytest.raises(NodeError, match="would have both MIG"):
        plan.plan(machine.state, {**builders.role_variables("nvidia_settings_"), "mig_layout": cut})
    machine.put("/etc/gpunode/mig.json", json.dumps({"schema": 1, "layout": cut}))
    assert planned(machine.state) == []
    with pytest.raises(NodeError, match="would have both MIG"):
        planned(machine.state, compute_mode="exclusive")


def test_that_holds_before_there_is_a_driver_for_gpus_known_to_have_mig():
    def refuses(device_id, **more):
        asked = builders.role_variables("nvidia_settings_", compute_mode="exclusive", **more)
        try:
            plan.plan(State(gpus=(builders.gpu(device_id),)), {**asked, "mig_layout": [{"devices": {}}]})
        except NodeError as error:
            return "would have both MIG" in str(error)
        return None

    by_name = [{"gpus": "NVIDIA A100-SXM4-40GB", "compute_mode": "default"}]
    assert refuses("20b0")
    assert refuses("1eb8") is refuses("20b0", image=True) is refuses("20b0", per_gpu=by_name) is None


def test_the_role_turns_off_only_when_told_to():
    set_up = changed(HEALTHY, parts={"settings": StoredConfig()})
    assert planned(HEALTHY) == planned(HEALTHY, enabled=False) == planned(set_up) == []
    assert (
        planned(set_up, enabled=False, ecc="on") == planned(set_up, enabled=True) == files.no_files(set_up, "settings")
    )
    # By a removal that was cut short, or by the module.
    owed = changed(HEALTHY, tuned={"ecc_before": {"GPU-1": "on"}})
    assert (planned(owed), bool(planned(owed, enabled=False))) == ([], True)


@needs_captures
@pytest.mark.parametrize(
    ("name", "power", "application", "lock", "ecc"),
    [
        ("qx-a100", "400", "1215,1410", "210,1410", "off"),
        ("qx-h100", "700", "2619,1980", "345,1980", "off"),
        ("qx-t4", "70", None, "300,1590", "off"),
        ("a10g", "300", "6251,1710", "210,1710", "off"),
        ("rtx-3090-v12", "375", None, "210,2100", None),
        ("quadro-p400", None, "2005,1252", "139,1252", None),
        ("gtx-1070-ti", None, None, None, None),
    ],
)
def test_the_limits_of_real_gpus(name, power, application, lock, ecc):
    state = State(smi=smi.parse((CAPTURES / f"{name}.xml").read_text()))
    asked = {"power_limit": "max", "application_clocks": "max", "locked_clocks": "min,max", "ecc": "off"}
    targets = (changes.targets(state, config.rules({setting: value}))[0] for setting, value in asked.items())
    assert [None if each.unsupported else each.wanted for each in targets] == [power, application, lock, ecc]
