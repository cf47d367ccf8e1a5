"""A fleet's report, as data and in the terminal. The page is tested in Chromium, among the integration tests."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.unreadable import DENIED, Unreadable
from plugins.module_utils.system.gpus.state import Census
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.doctor.probe.full_probe import diagnose
from plugins.plugin_utils.fleet import names, page, report, text
from tests.unit import fleets
from tests.unit.builders import HEALTHY, KERNEL, NEW_KERNEL, VERSION, changed
from tests.unit.fleets import H100, MISMATCH, NO_GPU, NO_SMI, NOT_READY, OLD_DRIVER, result, tuned
from tests.unit.health import log_lines, machine


def built(*results):
    return report.build({f"n{number}": each for number, each in enumerate(results, 1)}, fleets.CREATED)


def statuses(state, *wanted):
    found = built(result(state))["hosts"][0]["areas"]
    return [found[each] for each in wanted]


@pytest.fixture(scope="module")
def large():
    return report.build(fleets.many(500), fleets.CREATED)


def test_every_host_is_in_the_report_and_it_is_plain_json(large):
    assert json.loads(json.dumps(large)) == large
    assert (large["schema"], len(large["hosts"])) == (1, 500)
    assert large["counts"] == {"fail": 18, "unreachable": 3, "error": 1, "warn": 5, "pass": 471, "no_gpu": 2}
    assert len({tuple(host) for host in large["hosts"]}) == 1


def test_causes_come_worst_and_widest_first_and_effects_are_none(large):
    assert [(each["id"], each["status"], len(each["hosts"])) for each in large["causes"]] == [
        ("driver.version_mismatch", "fail", 17),
        ("health.gpu_missing", "fail", 1),
        ("boot.not_ready", "warn", 5),
    ]
    assert "health.smi_failed" in large["causes"][0]["effects"]


def test_an_area_has_the_worst_of_its_findings():
    assert statuses(MISMATCH, "driver", "toolkit", "cdi") == ["fail", "pass", "skip"]


def test_mig_that_nvidia_smi_could_not_show_does_not_pass():
    state = changed(H100, smi=NO_SMI, parts={"mig": StoredConfig()})
    assert {each["id"]: each["status"] for each in result(state)["findings"]}["mig.two_managers"] == "pass"
    assert statuses(state, "mig") == ["skip"]


def test_what_a_host_lacks_does_not_pass():
    assert statuses(HEALTHY, "driver", "fabric", "mig", "mps") == ["pass", "skip", "skip", "skip"]
    assert set(built(result(NO_GPU))["hosts"][0]["areas"].values()) == {"skip"}


def test_an_area_passes_only_if_all_of_it_could_be_read():
    closed = changed(HEALTHY, gaps=(Unreadable(DENIED, "/etc/apt", ("platform.packages",)),))
    assert statuses(closed, "driver", "devices") == ["skip", "pass"]
    found = built(result(HEALTHY), result(closed))
    assert "NOT CHECKED on 1 host: n2" in text.lines(found)
    assert "Not everything may be read" in page.render(found)


def test_a_whole_examination_passes_and_says_where_no_cuda_kernel_ran(node):
    found = built(diagnose(node, "", False), diagnose(node, "", False, cuda=False))
    passed = [area for area, status in found["hosts"][0]["areas"].items() if status == "pass"]
    assert passed == ["boot", "devices", "driver", "health", "image", "persistenced"]
    assert text.lines(found)[1] == "NOT CHECKED on 1 host: n2"
    assert "No CUDA kernel ran" in text.lines(found)[2]


def test_every_area_is_proven_by_checks_that_exist():
    ids = {each["id"] for each in result(HEALTHY)["findings"]}
    named = {f"{area}.{name}" for area, proof in report.PROOF.items() for each in proof for name in each.split("|")}
    assert named <= ids


def test_the_odd_ones_out_and_gpus_are_counted_among_those_of_one_model(large):
    assert [
        (
            each["trait"],
            each["among"],
            each["usual"]["value"],
            [(odd["value"], len(odd["hosts"])) for odd in each["odd"]],
        )
        for each in large["comparisons"]
    ] == [
        ("driver", "", VERSION, [(OLD_DRIVER, 17)]),
        ("kernel", "", KERNEL, [(NEW_KERNEL, 3)]),
        ("toolkit", "", HEALTHY.toolkit.version, []),
        ("gpu_count", "H100", 8, [(7, 1)]),
        ("gpu_count", "T4", 1, []),
    ]


def test_a_host_that_lost_a_gpu_and_its_nvidia_smi_is_still_compared_with_its_kind():
    lost = changed(fleets.with_h100s(7), smi=NO_SMI)
    assert built(*map(result, (H100, H100, lost)))["comparisons"][-1]["odd"] == [{"value": 7, "hosts": ["n3"]}]


def odd_lines(*results):
    lines = text.lines(built(*(each if isinstance(each, dict) else result(each) for each in results)))
    return [line for line in lines if line.startswith("ODD")]


def test_mig_layouts_power_limits_and_toolkits_are_compared():
    usual, cut = tuned([700.0]), tuned([700.0, "3g.40gb", "3g.40gb"], [700.0])
    assert odd_lines(usual, usual, cut, tuned([500.0]), changed(usual, toolkit={"version": "1.17.8"})) == [
        f"ODD Container toolkit: 1.17.8 on n5, where {HEALTHY.toolkit.version} is usual",
        "ODD MIG layout (NVIDIA H100 80GB HBM3): GPU 0: 2 x 3g.40gb; GPU 1-7: off on n3, where off is usual",
        "ODD Power limit (NVIDIA H100 80GB HBM3): 500 W on n4, where 700 W is usual",
    ]


def test_another_product_and_a_host_that_cannot_tell_are_not_odd():
    usual = tuned([700.0, "7g.80gb"])
    older = result(usual)
    for name in ("toolkit", "gpu_product", "mig_layout", "power_limit"):
        del older["node"][name]
    others = (
        older,
        tuned([350.0], name="NVIDIA H100 PCIe"),
        tuned([None, ""]),
        changed(usual, smi=NO_SMI),
        changed(usual, smi={"gpus": usual.smi.gpus[1:]}),
        changed(usual, toolkit={"version": "", "ctk": "/usr/bin/nvidia-ctk"}),
        changed(tuned([500.0]), gaps=(Unreadable(DENIED, "/dev/nvidia1", ("smi",)),)),
    )
    assert odd_lines(usual, usual, *others) == []
    assert "All alike" in page.render(built(older, result(usual)))


@pytest.mark.parametrize(
    "planted",
    [
        {"log": [log_lines.FELL], "second": None},
        {"log": [log_lines.INIT], "second": None},
        {"log": [log_lines.NO_BAR], "second": None},
        {"log": [log_lines.NO_GSP, log_lines.INIT], "second": None},
        {"log": [log_lines.xid(119), log_lines.xid(92, address=machine.FIRST)]},
        {"second": None},
        {"second": {"ecc_errors/volatile/dram_uncorrectable": "4"}},
        {"second": None, "gpus": HEALTHY.gpus, "census": Census(2, "its record", (machine.FIRST, machine.SECOND))},
    ],
)
def test_the_summary_names_the_gpu_at_fault_and_no_other(live, planted):
    found = built(result(machine.examined(live, **planted)))
    assert found["causes"][0]["gpus"] == {"n1": [machine.SECOND]}
    assert text.lines(found)[3] == f"     GPU {machine.SECOND} on n1"


def test_hosts_are_grouped_by_the_gpu_at_fault_in_a_few_lines():
    def without(*numbers):
        left = tuple(each for at, each in enumerate(H100.smi.gpus) if at not in numbers)
        return result(changed(H100, smi={"gpus": left}))

    found = built(without(*range(8)), without(1, 2), *map(without, (7, 7, 3, 4, 5, 6)))
    address = [each.address for each in H100.gpus]
    assert text.faulty_gpus(found, found["causes"][0]) == [
        f"GPU {address[7]} on n3, n4",
        "All 8 GPUs on n1",
        f"GPU {address[1]}, {address[2]} on n2",
        f"GPU {address[3]} on n5",
        f"GPU {address[4]} on n6",
        "Other GPUs on 2 more hosts",
    ]


def test_in_a_tie_no_value_is_usual():
    driver = built(result(H100), result(MISMATCH))["comparisons"][0]
    assert (driver["usual"], [each["hosts"] for each in driver["odd"]]) == (None, [["n2"], ["n1"]])


@pytest.mark.parametrize(
    ("results", "first_line"),
    [
        ([HEALTHY, NO_GPU], "PASS: No fault on 1 GPU host"),
        ([NO_GPU], "SKIP: No GPU on 1 host"),
        ([HEALTHY, NOT_READY], "WARN: 1 of 2 hosts with warnings"),
        ([HEALTHY, fleets.unreachable("n2")], "FAIL: 1 of 2 hosts not examined"),
        ([{}], "FAIL: 1 of 1 host not examined"),
        ([MISMATCH, fleets.NO_SUDO, NOT_READY], "FAIL: 1 of 3 hosts failing, 1 not examined, 1 with warnings"),
    ],
)
def test_the_verdict(results, first_line):
    assert text.lines(built(*(each if isinstance(each, dict) else result(each) for each in results)))[0] == first_line


@pytest.mark.parametrize(
    "output",
    [
        {"module_stderr": "x" * 9000 + "\n    ^\nSyntaxError: annotations\n"},
        {"module_stderr": "Shared connection to n1 closed.\r\n", "module_stdout": "SyntaxError: annotations\r\n"},
    ],
)
def test_a_crashed_module_is_named_by_its_last_words(output):
    host = built({"failed": True, "msg": "MODULE FAILURE\n" + "and so on " * 900, **output})["hosts"][0]
    assert host["status"] == "error"
    assert re.fullmatch("MODULE FAILURE .{,600}SyntaxError: annotations", host["error"])


def test_the_terminal_names_hosts_cause_and_fix(large):
    lines = text.lines(large)
    assert lines[1] == "FAIL driver.version_mismatch on 17 hosts: gpu[101-116,340]"
    assert lines[3].startswith("     Fix: ")
    assert f"     Effects: {', '.join(large['causes'][0]['effects'])}" in lines
    assert {
        "UNREACHABLE on 3 hosts: gpu[200-202]",
        "     On gpu400: Missing sudo password",
        "REBOOT DUE on 17 hosts: gpu[101-116,340]",
        "ODD GPU count (H100): 7 on gpu204, where 8 is usual",
    } <= set(lines)


def test_the_terminal_stays_short_when_no_two_hosts_are_alike():
    broken = result(MISMATCH)
    fleet = {f"i-{n * 7919:x}-{n}z": {**broken, "node": {**broken["node"], "kernel": f"6.{n}"}} for n in range(300)}
    lines = text.lines(report.build(fleet, fleets.CREATED))
    assert len(lines) < 20
    assert max(len(line) for line in lines if not line.startswith(" ")) < 160


@pytest.mark.parametrize(
    ("given_names", "written"),
    [
        ("a1 a2", "a1, a2"),
        ("1gpu 2gpu gpu", "1gpu, 2gpu, gpu"),
        ("gpu10 gpu9 gpu8 gpu12 web", "gpu[8-10,12], web"),
        ("n08.x n09.x n10.x n011.x", "n[08-10,011].x"),
        ("10.0.1.4 10.0.1.5 10.0.1.6 10.0.2.7", "10.0.1.[4-6], 10.0.2.7"),
    ],
)
def test_names_form_ranges(given_names, written):
    assert names.ranges(given_names.split()) == written


def expanded(written):
    before, numbers, after = re.fullmatch(r"([^[]*)(?:\[(.*)\])?(.*)", written).groups()
    if not numbers:
        return [written]
    runs = (run.split("-") for run in numbers.split(","))
    return [f"{before}{n:0{len(run[0])}}{after}" for run in runs for n in range(int(run[0]), int(run[-1]) + 1)]


@given(st.sets(st.from_regex(r"a?[019]{0,2}(b1?)?", fullmatch=True).filter(bool), min_size=6))
def test_ranges_lose_no_name_and_invent_none(given_names):
    assert sorted(name for each in names.ranges(given_names).split(", ") for name in expanded(each)) == sorted(
        given_names
    )


def test_the_error_of_a_host_gives_no_secret_away():
    failed = {"failed": True, "msg": "MODULE FAILURE", "module_stderr": "http://me:hunter2@proxy: not found"}
    (host,) = report.build({"a": failed}, "")["hosts"]
    assert ("hunter2" in host["error"], "@proxy" in host["error"]) == (False, True)
