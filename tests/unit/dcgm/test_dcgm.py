"""DCGM: the variant, the versions, whose it is, its units and the doctor's checks."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.changes import RemoveFile
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.dcgm import apply, checks, packages, plan
from plugins.module_utils.concerns.dcgm import catalog as dcgm
from plugins.module_utils.concerns.dcgm.catalog import CORE, EXPORTER, STEM
from plugins.module_utils.concerns.dcgm.config import PackageConfig, commands, listen, to_start
from plugins.module_utils.concerns.dcgm.probe import sampled_gpus
from plugins.module_utils.concerns.dcgm.state import Dcgm, Metrics
from plugins.module_utils.system.gpus.catalog.daemons import DCGM_EXPORTER_UNIT, DCGM_UNIT, DCGM_UNITS
from plugins.module_utils.system.gpus.state import SmiGpu
from plugins.module_utils.system.packages.state import AptSource, Package
from plugins.module_utils.system.packages.transactions import Offer, Outcome, Transaction
from plugins.module_utils.system.stored_config.state import StoredConfig
from tests.unit.builders import HEALTHY, LIB, changed, gpu, rendered, role_variables, settings

T4, V100 = "1eb8", "1db1"
OLD, NEW = "1:4.4.1-1", "1:4.5.2-1"
CUDA12, CUDA13 = f"{STEM}-cuda12", f"{STEM}-cuda13"
NODE = changed(HEALTHY, driver={"library_version": "580.126.09"}, platform={"architecture": "x86_64"})
OFFERS = [Offer(name, version, "") for name in (CORE, CUDA12, CUDA13) for version in (OLD, NEW)]
OFFERS += [Offer(CORE, "1:4.10.0-1", ""), Offer(EXPORTER, "4.8.2-1", "")]


def planned(state=NODE, driver=(), **given):
    of_the_driver = {f"nvidia_driver_{name}": value for name, value in dict(driver).items()}
    return plan.plan(state, {**role_variables("nvidia_dcgm_", **{"proprietary": False, **given}), **of_the_driver})


def having(*names, version=OLD, ours=True, **found):
    installed = {name: Package(version, held=ours) for name in names}
    units = {DCGM_UNIT: f"{LIB}/{DCGM_UNIT}"}
    return changed(NODE, platform={"packages": installed}, dcgm=Dcgm(units=units, managed=ours, **found))


def package_config(state=NODE, **given):
    return PackageConfig(**planned(state, enabled=True, **given).install)


def config(**given):
    return json.loads(planned(enabled=True, **given).files[-1].content)


@pytest.mark.parametrize(
    ("branch", "ids", "majors"),
    [
        (580, [T4], [13]),
        (580, [V100], [12]),
        (580, [V100, T4], [12, 13]),
        (570, [T4], [12]),
        (470, [V100], [11]),
        (580, [], [13]),
        (440, [T4], []),
        (0, [], []),
    ],
)
def test_the_variant_fits_driver_and_gpus(branch, ids, majors):
    assert dcgm.cuda_majors(branch, ids) == majors


def test_an_image_goes_by_its_targets_and_not_by_its_builder():
    builder = changed(NODE, gpus=(gpu(V100),))
    assert packages.groups(builder, package_config(builder, image=True, target_gpus=[T4]))[0][0] == [CORE, CUDA13]
    assert not planned(builder, image=True, enabled=True).start


@pytest.mark.parametrize(
    ("state", "given", "expected"),
    [
        (NODE, {}, {CORE: NEW, CUDA13: NEW}),
        (NODE, {"version": "v4.4.1", "exporter": True}, {CORE: OLD, CUDA13: OLD, EXPORTER: "4.8.2-1"}),
        (having(CORE, CUDA12), {}, {CORE: OLD, CUDA12: OLD, CUDA13: OLD}),  # after a change of driver
        (having(CORE, CUDA12, CUDA13), {"version": "latest"}, {CORE: NEW, CUDA12: NEW, CUDA13: NEW}),
        (having(CORE, CUDA13, version=NEW), {"version": "latest"}, {}),
        (having(CORE, CUDA13), {"exporter": True}, {EXPORTER: "4.8.2-1"}),
    ],
)
def test_one_version_for_all_and_it_moves_only_when_asked(state, given, expected):
    assert dict(packages.choose(state, package_config(state, **given), OFFERS, "There").install) == expected


def test_a_version_that_is_not_whole_is_refused_with_what_there_is():
    with pytest.raises(NodeError, match=f"no version 4.10.0 of .* On offer: {NEW}, {OLD}"):
        packages.choose(NODE, package_config(version="4.10.0"), OFFERS, "There")


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        (Outcome(removes=(dcgm.FAMILY, "nvsm")), "would remove nvsm."),
        (Outcome({"libnvidia-nscq": "595.71.05-1"}), "would change libnvidia-nscq"),
        (Outcome(error="unmet"), "unmet"),
    ],
)
def test_nothing_else_is_harmed(outcome, cause):
    with pytest.raises(NodeError, match=cause):
        packages.require_harmless(NODE, Transaction(NEW, ((CORE, NEW),)), outcome)


def test_the_drivers_repository_is_used_where_it_is_there():
    mirror = {"repository_url": "https://mirror/cuda"}
    asked = package_config(driver=mirror)
    assert "URIs: https://mirror/cuda/debian13/x86_64/" in packages.repositories(NODE, asked).files[dcgm.APT_REPOSITORY]
    listed = changed(NODE, apt_sources=(AptSource("gpunode-cuda.sources", "https://mirror/cuda/debian13/x86_64", "/"),))
    assert packages.repositories(listed, asked).files == {dcgm.APT_REPOSITORY: ""}
    assert not packages.repositories(NODE, package_config(driver={"manage_repositories": False})).files


def test_no_work_unless_asked_or_once_it_is_done():
    ours = having(CORE, CUDA13)
    assert planned() == planned(ours) == plan.DcgmPlan(notes=[])
    assert planned(enabled=False) == plan.DcgmPlan()
    assert not planned(ours, enabled=True).install
    assert planned(having(CORE, CUDA13, unfinished=True), enabled=True).install
    assert planned(ours, enabled=False).remove
    assert planned(running()) == plan.DcgmPlan(start=True, notes=[])


@pytest.mark.parametrize(
    "theirs", [having(dcgm.FAMILY, ours=False), changed(NODE, dcgm=Dcgm("/usr/bin/nv-hostengine"))]
)
def test_a_vendors_dcgm_is_left_alone_unless_asked(theirs):
    left = planned(theirs, enabled=True)
    assert not left.files and not left.install and "left alone" in left.notes[0]
    assert planned(theirs, enabled=False) == plan.DcgmPlan()
    with pytest.raises(NodeError, match="nvidia_dcgm_exporter is set, but"):
        planned(theirs, exporter=True)
    assert planned(theirs, source="NVIDIA").install


def test_someone_elses_exporter_beside_our_engine_is_not_taken_over_unasked():
    units = {unit: f"{LIB}/{unit}" for unit in DCGM_UNITS}
    mixed = changed(having(CORE, CUDA13, EXPORTER), dcgm={"units": units})
    with pytest.raises(NodeError, match="nvidia_dcgm_exporter is set, but"):
        planned(mixed, exporter=True)
    assert planned(mixed, exporter=True, source="nvidia").install and planned(mixed, enabled=True).files
    assert planned(changed(mixed, dcgm={"exporter_managed": True}), exporter=True).files


@pytest.mark.parametrize("enabled", [True, False])
def test_a_repository_that_a_killed_run_left_goes(enabled):
    assert RemoveFile(dcgm.APT_REPOSITORY) in planned(having(CORE, CUDA13), enabled=enabled).files


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (":9500", "0.0.0.0:9500"),
        (9500, "127.0.0.1:9500"),
        ("10.0.0.1", "10.0.0.1:9400"),
        ("", "127.0.0.1:9400"),
        (" LocalHost:1 ", "127.0.0.1:1"),
        ("[::]", "[::]:9400"),
        ("[::1]:80", "[::1]:80"),
    ],
)
def test_addresses_as_typed(typed, expected):
    assert str(listen("exporter_listen", typed, 9400)) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("listen", each) for each in ("host:1", "127.0.0.1:0", ":70000", "::1", "[::1]", "1.1.1.1 -x", ":9400")),
        *(("version", each) for each in ("3.3.9", 4.5, "newest")),
        ("exporter_listen", "[fe80::1%h]:1"),
        ("exporter_counters", "/a b.csv"),
        ("source", "distro"),
    ],
)
def test_bad_input_is_refused(name, value):
    with pytest.raises(NodeError, match=f"nvidia_dcgm_{name}"):
        planned(exporter=True, **{name: value})


def test_the_units_listen_locally_after_mig_and_close_no_cycle():
    engine, exporter = map(settings, rendered(planned(exporter=True).files).values())
    assert engine[-2].endswith(" -b 127.0.0.1 -p 5555") and "gpunode-mig.service" in engine[3]
    assert any(line.endswith(" -a 127.0.0.1:9400 -r 127.0.0.1:5555") for line in exporter)
    ordering = {"gpunode-ready.service": ("vendor.service",), "vendor.service": (DCGM_UNIT,)}
    (early,) = rendered(planned(changed(NODE, systemd={"ordering": ordering}), enabled=True).files).values()
    assert "After=gpunode-devices.service" in settings(early)


def running(**found):
    active = dict.fromkeys(DCGM_UNITS, "active")
    stored = {"dcgm": StoredConfig(json.dumps(config(exporter=True)))}
    return changed(NODE, parts=stored, systemd={"active": {**active, **found.pop("active", {})}}, **found)


def test_only_what_runs_otherwise_is_restarted_and_the_exporter_follows_its_engine():
    now = commands(config(exporter=True))

    def due(state=None, replaced=False, **given):
        return to_start(state or running(), config(exporter=True, **given), now, replaced)

    assert due() == due(running(dcgm={"masked": (DCGM_UNIT,)}), replaced=True) == []
    assert due(exporter_listen=":9400") == due(running(active={DCGM_EXPORTER_UNIT: "failed"})) == [DCGM_EXPORTER_UNIT]
    assert due(listen="0.0.0.0") == due(replaced=True) == [DCGM_UNIT, DCGM_EXPORTER_UNIT]


def test_an_exporter_that_would_not_find_its_library_is_work_also_in_an_image():
    def work(**found):
        state = having(CORE, CUDA13, EXPORTER, exporter_managed=True, **found)
        return planned(state, exporter=True, image=True).install

    assert work(library_uncached=True) and not work()


@pytest.mark.parametrize("enabled", ["auto", True])
@pytest.mark.parametrize("given", [{"exporter_listen": ":9400"}, {"exporter_counters": "/etc/c.csv"}], ids=str)
def test_the_exporters_settings_without_the_exporter_are_pointed_out(enabled, given):
    assert "no effect" in planned(enabled=enabled, **given).notes[0]
    assert planned(exporter=True, **given).notes == planned(enabled=enabled).notes == []


def test_a_restart_takes_no_service_along_that_requires_dcgm(live, monkeypatch):
    monkeypatch.setattr(apply, "SETTLING_TIME", 0)
    monkeypatch.setattr(apply, "_prove", lambda *_: None)
    live.put(dcgm.COUNTERS)
    live.answer("systemctl st", "")
    assert apply.start(live, running(), check_mode=False) == list(DCGM_UNITS)
    stops = [each.line for each in live.calls if " stop " in each.line]
    assert stops == [f"systemctl stop --job-mode=ignore-requirements {unit}" for unit in DCGM_UNITS]


def test_dcgm_is_in_effect_only_where_a_start_would_do_nothing_and_succeed(live, monkeypatch):
    now, answer = commands(config(exporter=True)), Metrics("url")
    monkeypatch.setattr(apply.probe, "command_line", lambda _, unit: now[unit])
    monkeypatch.setattr(apply.probe, "metrics", lambda *_: answer)
    monkeypatch.setattr(apply.systemd, "active_states", lambda _: running().systemd.active)
    assert not apply.is_in_effect(live, running())  # the counters are missing
    live.put(dcgm.COUNTERS)
    assert apply.is_in_effect(live, running())
    assert not apply.is_in_effect(live, running(active={DCGM_EXPORTER_UNIT: "failed"}))
    answer = Metrics("url", error="refused")
    assert not apply.is_in_effect(live, running())
    answer = Metrics("url")
    live.put(dcgm.RESTART_DUE)
    assert not apply.is_in_effect(live, running())


def test_the_doctor_names_a_unit_that_is_down():
    assert (checks.running(NODE).status, checks.running(running()).status) == ("skip", "pass")
    assert checks.running(running(active={DCGM_UNIT: "failed"})).evidence == [f"{DCGM_UNIT} is failed"]


def test_the_doctor_wants_a_sample_of_every_gpu_that_can_have_one():
    gpus = (SmiGpu("a", uuid="GPU-a"), SmiGpu("b", uuid="GPU-b"), SmiGpu("c", uuid="GPU-c", mig=True))
    whole = Metrics("url", uuids=("GPU-a", "GPU-b"))

    def finding(**found):
        return checks.metrics(changed(NODE, smi={"gpus": gpus}, dcgm_metrics=replace(whole, **found)))

    assert finding().status == "pass"
    assert finding(uuids=("GPU-a",)).evidence == ["url", "no sample of b (GPU-b)"]
    assert finding(error="refused").evidence == ["url: refused"]


@given(
    st.lists(st.uuids().map("GPU-{}".format), unique=True), st.sampled_from(['gpu="0",UUID', 'gpu="0", UUID', "uuid"])
)
def test_only_samples_count(uuids, label):
    samples = "".join(f'DCGM_FI_DEV_SM_CLOCK{{{label}="{each}",pod_uuid="x"}} 139\n' for each in uuids)
    assert sampled_gpus(f'# HELP DCGM_X{{UUID="a"}}\ngo_info{{UUID="b"}} 1\n{samples}') == tuple(uuids)
