"""A declared setting is made and read back, or the doctor says that it is not in force."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.mig.checks import as_declared
from plugins.module_utils.concerns.settings import apply as settings
from plugins.module_utils.concerns.settings import changes, config
from plugins.module_utils.concerns.settings import probe as records
from plugins.module_utils.concerns.settings.checks import drift
from plugins.module_utils.system.gpus.apply import gpus
from plugins.module_utils.system.gpus.probe import smi
from plugins.module_utils.system.stored_config import files
from plugins.module_utils.system.stored_config.state import StoredConfig
from tests.unit.builders import changed
from tests.unit.health.machine import FIRST, node, report

RANGE = {"gpu_power_readings/min_power_limit": "60.00 W", "gpu_power_readings/max_power_limit": "70.00 W"}
# The group of the capture of 610.57.04, under the element's name in public parsers of its XML.
CEILING = "gpu_power_readings/gpu_ceiling_power_limit"
# nvidia-smi 550.163.01, which exits with 0 after it.
NO_LOCKS = f"Setting locked GPU clocks is not supported for GPU 0000{FIRST}.\nTreating as warning and moving on.\n"


def power(group, watts):
    limits = {f"{group}/{name}_power_limit": f"{watts}.00 W" for name in ("current", "requested")}
    return {**RANGE, **limits, f"{group}/default_power_limit": "70.00 W"}


@pytest.fixture
def gpu(live):
    live.put("/sys/module/nvidia/initstate", "live")
    live.put("/usr/bin/nvidia-smi")
    live.answer(f"-i {FIRST}", "All done.\n")
    return live


def make(host, before, after=None, **asked):
    """Gives the calls that changed something. The report is `after` from the first of them on."""

    def sent():
        return [each.line.split(maxsplit=3)[3] for each in host.calls if " -i " in each.line]

    def run(argv, *more):
        if "-q" in argv:
            return Result(0, report({FIRST: after if after and sent() else before}))
        return type(host).run(host, argv, *more)

    host.calls.clear()
    host.run = run
    stored = files.stored("settings", config.to_store(config.rules(asked)))
    host.put(stored.path, stored.content)
    host.listed = settings.converge(host, config.rules(asked), exclusive=True, driver_root="")
    return sent()


def finding(host):
    return drift(changed(gpus.gather_facts(host, ""), tuned=records.probe(host)))


@pytest.mark.parametrize("group", ["gpu_power_readings", CEILING])
def test_the_power_limit_is_set_in_either_layout(gpu, group):
    assert make(gpu, power(group, 70), power(group, 60), power_limit=60) == ["-pl 60"]
    assert finding(gpu).status == "pass"


def test_the_limit_of_the_whole_module_is_not_the_gpus():
    (found,) = smi.parse(report({FIRST: power("module_power_readings", 70)})).gpus
    assert found.tuning.power_limit is None


def test_a_limit_that_the_report_has_moved_again_is_sent_and_fails_the_run(gpu):
    with pytest.raises(NodeError, match="was set to 60, and is not reported"):
        make(gpu, power("gpu_power_readings/elsewhere", 70), power_limit=60)
    assert any(each.line.endswith("-pl 60") for each in gpu.calls)
    assert finding(gpu).status == "warn"


def test_a_lock_in_numbers_needs_no_list_of_clocks_and_is_given_back(gpu):
    assert make(gpu, {}, locked_clocks=1200) == ["-lgc 1200,1200"]
    assert make(gpu, {}) == ["-rgc"]
    assert make(gpu, {}, locked_clocks="default") == []


@pytest.mark.parametrize(
    "asked", [{"power_limit": 60}, {"ecc": "on"}, {"locked_clocks": "max"}, {"application_clocks": "max"}], ids=str
)
def test_what_the_gpu_lacks_does_not_pass_the_doctor(gpu, asked):
    assert make(gpu, {}, **asked) == []
    found = finding(gpu)
    assert (found.status, found.evidence) == ("warn", changes.unsupported(gpu.listed))


def test_nor_does_a_refusal_with_status_0_until_the_setting_is_given_up(gpu):
    gpu.answer(f"-i {FIRST}", NO_LOCKS)
    make(gpu, {}, locked_clocks=1200)
    assert finding(gpu).status == "warn"
    make(gpu, {}, locked_clocks="default", power_limit="default", ecc="off")
    assert finding(gpu).status == "pass"


def test_a_config_for_other_models_alone_is_no_pass(gpu):
    assert make(gpu, power(CEILING, 70), gpus="H100", power_limit=500) == []
    assert finding(gpu).status == "skip"


def test_nor_is_a_mig_layout_on_gpus_that_have_no_mig():
    layout = StoredConfig('{"schema": 1, "layout": [{"devices": {"7g.40gb": 1}}]}')
    assert as_declared(node(parts={"mig": layout})).status == "skip"
