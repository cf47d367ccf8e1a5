"""Layouts and mig-parted files as people write them, the role's plan, and the doctor's verdict."""

import json
from dataclasses import replace

import pytest

from plugins.module_utils.base.changes import RemoveFile
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.mig import checks
from plugins.module_utils.concerns.mig.config import as_data, parse_layout
from plugins.module_utils.concerns.toolkit.catalog import MIG_MANAGER
from plugins.module_utils.registry import probes
from plugins.module_utils.registry.concerns import boot_chain
from plugins.module_utils.system.gpus import gpu_choice
from plugins.module_utils.system.gpus.gpu_choice import target_gpus
from plugins.module_utils.system.gpus.state import Smi
from plugins.module_utils.system.stored_config.catalog import config_path
from plugins.plugin_utils import mig_parted
from tests.unit.builders import changed

HALVES = {"devices": {"3g.20gb": 2}}
FILE = """# by model
version: v1
mig-configs:
  all-disabled:
    - {devices: all, mig-enabled: false}
  mixed:
    - &on {devices: all, mig-enabled: true, mig-devices: {}}
    - <<: *on
      device-filter: ["0x233010DE", "0x20B010DE:0x12A210DE"]
      devices: [1, 12]
      mig-devices: {"1c.3g.20gb": 3, "1g.5gb+me": 1, "2g.10gb": 0}
    - {<<: *on, device-filter: 0x20B210DE, mig-devices: {7g.80gb: 1}}
    - {<<: *on, device-filter: "0x20B010DE:0x144E10DE", mig-devices: {7g.40gb: 1}}
"""


def plan(state, entries=(), image=False, text="", **variables):
    given = {"enabled": "auto", "layout": list(entries), "parted_file": "", "parted_config": "", **variables}
    prefixed = {f"nvidia_mig_{name}": value for name, value in given.items()}
    return mig_parted.plan(
        state,
        {
            **prefixed,
            "nvidia_mig_parted_file_text": text,
            "image": image,
            "interrupt_jobs": False,
            "consumers": ["slurmd.service"],
            "boot_chain": boot_chain(),
        },
    )


def declared(node, *entries):
    node.put(config_path("mig"), json.dumps({"schema": 1, "layout": entries}))
    return probes.everything(node)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"devices": {"1g.5gb": 8}}, "8 x 1g.5gb takes 8 compute slices, and no GPU has more than 7"),
        ({"devices": {"1c.4g.20gb": 5}}, "takes 8 compute slices"),
        ({"devices": {"bananas": 1}}, "'bananas' is not a MIG profile"),
        ({"devices": {19: 1}}, "'19' is not a MIG profile"),
        ({"devices": {"4c.3g.20gb": 1}}, "is not a MIG profile"),
        ({"devices": {"3c.4g.20gb": 1}}, "a 4g.20gb has no compute instance of 3 slices"),
        ({"devices": {"6c.7g.40gb": 1}}, "a 7g.40gb has no compute instance of 6 slices"),
        ({"devices": {"1g.5gb": -1}}, "the count of 1g.5gb is '-1'"),
        ({"devices": {"1g.5gb": True}}, "the count of 1g.5gb is 'True'"),
        ({"devices": {"1g.5gb": 0}}, "every count is 0"),
        ({"devices": ["1g.5gb"]}, "must map profiles to counts"),
        ({"devices": ""}, "must map profiles to counts"),
        ({**HALVES, "enabled": "no"}, "cannot go together"),
        ({"gpus": [0]}, "has no devices"),
        ({**HALVES, "gpu": 0}, "'gpu', which is not known"),
        ({**HALVES, "gpus": "first"}, "no way to choose a GPU"),
        ({**HALVES, "device_filter": "A100"}, "no NVIDIA PCI id"),
        ("3g.20gb", "must be a mapping"),
    ],
)
def test_bad_entries_are_named(entry, message):
    with pytest.raises(NodeError, match="entry 2 of layout") as refused:
        parse_layout("layout", [HALVES, entry])
    assert message in str(refused.value)


def test_spellings_come_to_one_which_can_be_stored_and_read_again():
    found = parse_layout("layout", [{"GPUs": "0, a100", "devices": {" MIG 1G.5GB": "2", "1c.1g.5gb": 1}}])
    assert (found[0].gpus, found[0].devices) == (("0", "A100"), {"1g.5gb": 3})
    assert parse_layout("layout", json.loads(json.dumps(as_data(found)))) == found


@pytest.mark.parametrize("typed", [0x233010DE, [0x2330], 2330, "0x233010DE"])
def test_a_pci_id_needs_no_quotes(typed):
    (found,) = parse_layout("layout", [{**HALVES, "gpus": typed, "device_filter": typed}])
    assert (found.gpus, found.device_filter) == (("10de:2330",), ("2330",))


def test_an_unquoted_id_is_not_taken_for_the_id_that_its_decimal_digits_spell():
    assert target_gpus([0x1EB8, 2330]) == ["1eb8", "2330"]
    assert gpu_choice.selectors("gpus", [0x1EB8, 7]) == ["10de:1eb8", "7"]


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")])
def test_a_mig_parted_config_goes_by_filters_and_indexes_and_its_last_entry_counts(a100, text):
    a100.cut(*mig_parted.converted("f", text, "mixed"))
    assert a100.layouts() == [[], [("1g.5gb+me", 4, [1]), ("3g.20gb", 0, [1, 1, 1])]]


BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "config", "message"),
    [
        (FILE, "", "has several configs. Name one of: all-disabled, mixed"),
        (FILE, "mixd", "has no config 'mixd'"),
        (FILE.replace("v1", "v2"), "mixed", "lacks `version: v1`"),
        (FILE.replace("  all-", "\tall-"), "mixed", "not YAML"),
        (FILE.replace(", mig-enabled: false", ""), "all-disabled", "needs devices and mig-enabled"),
        (FILE.replace("device-filter", "filter"), "mixed", "'filter', which is not known"),
        (FILE.replace("[1, 12]", "[[1]]"), "mixed", "nested deeper"),
        (FILE.replace("2g.10gb", "2g"), "mixed", "entry 2 of mixed in f: '2g' is not"),
        ("#" * 300_000, "", "larger than"),
        ("- " * 5000, "", "not YAML"),
        (BOMB, "", "no mig-parted file"),
    ],
    ids=range(11),
)
def test_bad_files_are_named(text, config, message):
    with pytest.raises(NodeError) as refused:
        mig_parted.converted("f", text, config)
    assert message in str(refused.value)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"enabled": True}, "neither nvidia_mig_layout nor"),
        ({"entries": [HALVES], "parted_file": "f"}, "cannot go together"),
        ({"parted_config": "mixed"}, "nvidia_mig_parted_file is not set"),
        ({"parted_file": "f"}, "not on the controller"),
        ({"layout": HALVES}, "must be a list"),
    ],
)
def test_variables_that_do_not_go_together(a100, variables, message):
    with pytest.raises(NodeError, match=message):
        plan(probes.everything(a100), **variables)


def test_nothing_is_planned_until_it_is_asked_for(a100):
    fresh = probes.everything(a100)
    for found in (plan(fresh), plan(fresh, [HALVES], enabled=False), plan(declared(a100, HALVES))):
        assert not any(vars(found).values())


def test_a_node_that_has_the_layout_needs_no_dry_run_and_no_new_config(a100):
    first = plan(probes.everything(a100), [HALVES])
    assert first.try_first
    a100.cut(*first.layout)
    a100.put(first.stored[0].path, first.stored[0].content)
    second = plan(probes.everything(a100), [HALVES])
    assert (second.try_first, second.stored, second.files) == (False, [], first.files)


def test_only_the_gpus_that_were_ours_are_made_whole_again(a100):
    a100.cut(HALVES)
    a100.cut(*plan(declared(a100, HALVES), [{**HALVES, "gpus": [1]}]).layout)
    assert [bool(each) for each in a100.layouts()] == [False, True]
    a100.cut(HALVES)
    off = plan(declared(a100, {**HALVES, "gpus": [1, 5]}), enabled=False, parted_file="gone.yaml")
    a100.cut(*off.layout)
    assert [bool(each) for each in a100.layouts()] == [True, False]
    assert off.stored == [RemoveFile(config_path("mig"))]


def test_a_known_gpu_is_judged_before_it_has_a_driver_but_not_for_an_image(a100):
    state, wrong = replace(probes.everything(a100), smi=Smi()), [{"devices": {"3g.40gb": 2}}]
    with pytest.raises(NodeError, match=r"no profile 3g\.40gb"):
        plan(state, wrong)
    for found in (plan(state, wrong, image=True), plan(state, [HALVES])):
        assert found.stored
        assert not found.try_first


def test_the_doctor_compares_the_gpus_with_the_stored_layout(a100):
    assert checks.as_declared(probes.everything(a100)).status == "skip"
    wanted = ({"devices": {"1g.5gb+me": 1, "1c.3g.20gb": 2}}, {"gpus": [1], "devices": {}})
    a100.cut(*wanted)
    state = declared(a100, *wanted)
    assert {check(state).status for check in (checks.as_declared, checks.one_manager, checks.no_instances)} == {"pass"}
    a100.reboot()
    state = probes.everything(a100)
    assert checks.as_declared(state).evidence == [
        "0000:10:00.0: has MIG on, with no device; declared: 1 x 1g.5gb+me, 2 x 1c.3g.20gb"
    ]
    assert len(checks.no_instances(state).evidence) == 1
    assert "no GPU 5" in checks.as_declared(declared(a100, {**HALVES, "gpus": [5]})).evidence[0]
    a100.put(config_path("mig"), "{")
    assert "damaged" in checks.as_declared(probes.everything(a100)).evidence[0]


def test_a_second_manager_is_reported_and_refused_unless_its_unit_is_disabled(a100):
    a100.service(MIG_MANAGER, "ExecStart=/bin/true", enabled=False)
    assert checks.one_manager(declared(a100, HALVES)).status == "pass"
    a100.service(MIG_MANAGER, "ExecStart=/bin/true")
    state = probes.everything(a100)
    assert checks.one_manager(state).status == "fail"
    with pytest.raises(NodeError, match="already managed"):
        plan(state, [HALVES], image=True)


def test_turning_off_leaves_the_gpus_to_another_manager(a100):
    a100.cut(HALVES)
    a100.service(MIG_MANAGER, "ExecStart=/bin/true")
    off = plan(declared(a100, HALVES), enabled=False)
    assert (off.layout, off.try_first, off.stored) == ([], False, [RemoveFile(config_path("mig"))])


def test_the_doctor_waits_for_a_boot_that_is_yet_to_restore_the_layout(a100):
    a100.cut(HALVES)
    a100.reboot()
    state = changed(declared(a100, HALVES), systemd={"jobs": {checks.UNIT: "waiting"}})
    assert {check(state).status for check in (checks.as_declared, checks.no_instances, checks.mode_pending)} == {"skip"}


def test_a_unit_whose_first_layout_failed_does_not_pass_for_a_layout(a100):
    a100.put(f"/etc/systemd/system/{checks.UNIT}")
    assert checks.as_declared(probes.everything(a100)).status == "skip"


def test_devices_whose_names_cannot_be_read_are_not_said_to_differ(a100):
    a100.cut(HALVES)
    a100.answer(" -L", Result(-9, err="no answer within 30 s", timed_out=True))
    state = declared(a100, HALVES)
    assert (state.smi.status, checks.as_declared(state).status) == ("timed_out", "skip")
