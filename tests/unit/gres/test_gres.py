"""gres.conf: its lines, Slurm's numbering of cores, whose file it is, the role's plan and the doctor's check."""

import json
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.changes import RemoveFile
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.gres import apply as gres
from plugins.module_utils.concerns.gres import catalog as slurm
from plugins.module_utils.concerns.gres import checks as check
from plugins.module_utils.concerns.gres import plan, probe, rules
from plugins.module_utils.concerns.gres.config import GresConfig, read_config
from plugins.module_utils.concerns.gres.state import Topology
from plugins.module_utils.system.gpus.state import MigDevice, SmiGpu
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.builders import HEALTHY, changed, rendered, role_variables, settings

PATH = "/etc/slurm/gres.conf"
ADDRESS = HEALTHY.gpus[0].address
ENV = "Flags=nvidia_gpu_env"


def a100(slot, minor, *profiles, **more):
    instances = tuple(MigDevice(n, n, 0, None, each, "", 21 + 9 * n, 22 + 9 * n) for n, each in enumerate(profiles))
    found = SmiGpu(f"0000:{slot}:00.0", "NVIDIA A100-SXM4-40GB", minor=minor, mig=bool(profiles), mig_devices=instances)
    return replace(found, **more)


def described(*gpus, **asked):
    found = rules.devices(gpus, Topology(), GresConfig(**asked))
    return rules.lines(found, GresConfig(**asked)), rules.gres(found, GresConfig(**asked))


def test_mig_devices_replace_their_gpu_and_only_whole_gpus_are_shared():
    caps = "/dev/nvidia1,/dev/nvidia-caps/nvidia-cap{},/dev/nvidia-caps/nvidia-cap{}"
    assert described(a100(10, 0), a100(20, 1, "3g.20gb", "3g.20gb"), a100(30, 2, mig=True), mps=100) == (
        [
            f"Name=gpu Type=a100 File=/dev/nvidia0 {ENV}",
            f"Name=gpu Type=a100_3g.20gb MultipleFiles={caps.format(21, 22)} {ENV}",
            f"Name=gpu Type=a100_3g.20gb MultipleFiles={caps.format(30, 31)} {ENV}",
            "Name=mps Count=100 File=/dev/nvidia0",
        ],
        "gpu:a100:1,gpu:a100_3g.20gb:2,mps:100",
    )


def test_the_lines_follow_the_bus_and_not_the_minors():
    assert described(a100(20, 0), a100(10, 1), type="none") == (
        [f"Name=gpu File=/dev/nvidia1 {ENV}", f"Name=gpu File=/dev/nvidia0 {ENV}"],
        "gpu:2",
    )


@pytest.mark.parametrize(
    "gpu", [a100(10, None), a100(10, 0, ""), a100(10, 0, mig=True, mig_devices=(MigDevice(0, 1, 0),))]
)
def test_a_device_that_cannot_be_named_is_not_left_out(gpu):
    with pytest.raises(NodeError, match="0000:10:00"):
        described(gpu)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Tesla V100-SXM2-16GB", "v100"),
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA A10G", "a10g"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx_pro_6000"),
        ("NVIDIA Graphics Device", "graphics_device"),
        ("", "nvidia"),
    ],
)
def test_the_type_is_the_model(name, expected):
    assert rules.model_type(name) == expected


def with_cpus(tree, socket_of, near, threads=2, numa=()):
    """Threads are numbered as on x86: all first threads, and then their siblings."""
    cores = len(socket_of)
    tree.put("/sys/devices/system/cpu/online", f"0-{cores * threads - 1}\n")
    for cpu in range(cores * threads):
        folder = f"/sys/devices/system/cpu/cpu{cpu}/topology"
        tree.put(f"{folder}/physical_package_id", f"{socket_of[cpu % cores]}\n")
        tree.put(f"{folder}/thread_siblings_list", ",".join(map(str, range(cpu % cores, cores * threads, cores))))
    for index, cpus in enumerate(numa):
        tree.put(f"/sys/devices/system/node/node{index}/cpulist", f"{cpus}\n")
    tree.put(f"/sys/bus/pci/devices/{ADDRESS}/local_cpulist", f"{near}\n")


def cores(tree, mode="auto"):
    return rules.cores_of(probe.topology(tree, HEALTHY, PATH), mode, ADDRESS)


@pytest.mark.parametrize(
    ("socket_of", "near", "expected"),
    [
        ("00001111", "4-7,12-15", "4-7"),
        ("01010101", "1,3,5,7,9,11,13,15", "4-7"),  # interleaved
        ("77773333", "0-3,8-11", "0-3"),  # ids that the firmware chose
        ("00001111", "6-7,14-15", "4-7"),  # one NUMA node of the socket
        ("00001111", "0-15", ""),
        ("00001111", "", ""),
        ("00000000", "0-3", ""),
        ("00000111", "0-4", ""),
    ],
)
def test_cores_are_one_whole_socket_in_slurms_numbers_or_nothing(live, socket_of, near, expected):
    with_cpus(live, socket_of, near)
    assert cores(live) == expected


@pytest.mark.parametrize(
    ("config", "mode", "expected"),
    [
        ("NodeName=DEFAULT Sockets=2 \\\r\n corespersocket=4\r\nNodeName=a\r\n", "auto", "4-7"),
        ("NodeName=a CPUs=16 # CoresPerSocket=4\n", "auto", ""),
        ("NodeName=a CPUs=16\n", "socket", "4-7"),
        ("Include slurm.conf\nInclude nodes.conf\n", "auto", ""),
        ("\ufeffSlurmdParameters=config_overrides,numa_node_as_socket\n", "auto", "6-7"),
        ("SlurmdParameters=l3cache_as_socket\n", "auto", ""),
        ("", "numa", "6-7"),
        ("", "none", ""),
    ],
)
def test_slurm_conf_says_what_a_socket_is(live, config, mode, expected):
    with_cpus(live, "00001111", "6-7,14-15", numa=["0-1,8-9", "4-5,12-13", "2-3,10-11", "6-7,14-15", ""])
    live.put("/etc/slurm/slurm.conf", config)
    live.put("/etc/slurm/nodes.conf", "NodeName=a CPUs=16\n")
    assert cores(live, mode) == expected


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 40))))
def test_cpu_lists_are_expanded(spans):
    listed = ",".join(f"{first}-{first + more}" if more else str(first) for first, more in spans)
    assert set(probe.cpu_list(listed)) == {first + step for first, more in spans for step in range(more + 1)}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"type": False, "cores": "Off", "mps": True}, GresConfig(type="none", cores="none", mps=100)),
        ({"type": " Big ", "cores": "NUMA", "mps": "200"}, GresConfig(type="Big", cores="numa", mps=200)),
        (
            {"path": "//etc/slurm/../gres.conf", "on_conflict": "Replace"},
            GresConfig("/etc/gres.conf", on_conflict="replace"),
        ),
    ],
)
def test_values_as_typed(given, expected):
    assert read_config(given) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("type", each) for each in ("a100 File=/dev/null", "a:b", "4090", "a\nb")),
        *(("mps", each) for each in ("150 %", -1, "10 bananas")),
        *(("path", each) for each in ("gres.conf", "/etc/slurm/", "/etc/slurm/slurm.conf")),
        ("cores", "0-3"),
        ("on_conflict", "merge"),
    ],
)
def test_bad_input_is_refused(name, value):
    with pytest.raises(NodeError, match=f"slurm_gres_{name}"):
        plan.plan(HEALTHY, role_variables("slurm_gres_", **{name: value}))


def test_off_until_asked_and_kept_until_turned_off():
    def planned(state, **given):
        return plan.plan(state, role_variables("slurm_gres_", **given))

    assert planned(HEALTHY).files == planned(HEALTHY, enabled=False).release == []
    first = planned(HEALTHY, mps=100)
    (unit,) = rendered(first.files).values()
    assert "slurmd.service" in next(line for line in settings(unit) if line.startswith("Before="))
    set_up = changed(HEALTHY, parts={"gres": StoredConfig(json.dumps(first.config))})
    assert planned(set_up) == first
    assert planned(set_up, path="/etc/local.conf").release == [""]
    off = planned(set_up, enabled=False, mps=100)
    assert (off.config, off.release, off.files[-1]) == ({}, [""], RemoveFile("/etc/gpunode/gres.json"))


def test_the_file_goes_beside_slurm_conf_once_and_goes_away(node):
    node.put("/opt/slurm/etc/slurm.conf")
    assert gres.write(node, GresConfig(), check_mode=True).changed and not node.exists("/opt/slurm/etc/gres.conf")
    done = gres.write(node, GresConfig())
    assert (done.path, done.gres, node.read(done.path)) == ("/opt/slurm/etc/gres.conf", "gpu:a10g:8", done.after)
    assert not gres.write(node, GresConfig()).changed
    assert gres.release(node, "").changed and not node.exists(done.path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda _: "AutoDetect=nvml\n", "is someone else's, and"),
        (lambda _: "nodename=a[1-9] Name=gpu File=/dev/nvidia0\r\n", "describes other nodes too"),
        (lambda ours: ours + "Name=nic File=/dev/mlx0\n", "has been edited"),
    ],
)
def test_other_peoples_lines_are_never_lost(node, edit, cause):
    theirs = edit(gres.write(node, GresConfig()).after).encode()
    node.put(PATH, theirs)
    with pytest.raises(NodeError, match=cause):
        gres.write(node, GresConfig())
    assert not gres.release(node, "").changed and node.read_bytes(PATH) == theirs
    assert node.read_bytes(gres.write(node, GresConfig(on_conflict="replace")).backup_file) == theirs
    assert slurm.ownership(node.read(PATH).replace("\n", "\r\n")) == slurm.OURS
    gres.release(node, "")
    assert node.read_bytes(PATH) == theirs and node.names("/etc/slurm") == ["gres.conf"]


@pytest.mark.parametrize("line", ["Include /etc/slurm/GPUs.conf\n", " include GPUs.conf # ours\r\n"])
def test_a_file_that_is_still_included_is_emptied_since_slurmd_needs_it(node, line):
    local = "/etc/slurm/GPUs.conf"
    node.put(PATH, line)
    gres.write(node, GresConfig(local))
    assert gres.release(node, local).changed and node.read_bytes(local) == b""
    assert not gres.release(node, local).changed
    node.put(PATH, f"#{line}")
    gres.write(node, GresConfig(local))
    assert gres.release(node, local).changed and not node.exists(local)


@pytest.mark.parametrize("kind", ["nfs4", "gfs2", "ocfs2", "afs", "fuse.glusterfs"])
def test_a_file_on_a_network_file_system_is_never_written(node, kind):
    node.put("/proc/mounts", f"/dev/a / ext4 rw 0 0\nhead:/x /shared {kind} rw 0 0\nhead:/y /etc/slur nfs4 rw 0 0\n")
    node.put("/shared/gres.conf")
    node.link(PATH, "/shared/gres.conf")
    with pytest.raises(NodeError, match=f"is on {kind}"):
        gres.write(node, GresConfig(on_conflict="replace"))
    assert gres.write(node, GresConfig("/etc/slurm/local.conf")).changed


def test_a_restart_is_owed_by_the_slurmd_that_read_the_former_file(node):
    def slurmd(invocation):
        node._answers = {"slurmd": None, **node._answers}
        node.answer("slurmd", f"ActiveState=active\nInvocationID={invocation}\n")

    slurmd("first")
    gres.write(node, GresConfig())
    assert gres.restart_is_due(node, gres.write(node, GresConfig()))
    slurmd("second")
    assert not gres.restart_is_due(node, gres.write(node, GresConfig()))
    assert not any("try-restart" in call.line for call in node.calls)


def finding(node):
    found = check.gres(full_probe.read_state(node, cuda=False))
    return found.status, " ".join((found.summary, *found.evidence, found.fix))


def test_the_doctor_compares_our_file_with_the_devices(node):
    gres.write(node, GresConfig(mps=100))
    node.put("/etc/gpunode/gres.json", json.dumps({"schema": 1, **asdict(GresConfig(mps=100))}))
    assert finding(node) == ("pass", f"{PATH} matches the devices: Gres=gpu:a10g:8,mps:800 ")
    gres.write(node, GresConfig(), detect=False)
    status, words = finding(node)
    assert status == "warn" and "lacks: Name=gpu Type=a10g File=/dev/nvidia7" in words
    node.put(PATH, "AutoDetect=nvml\n")
    assert "Someone has changed" in finding(node)[1]


def test_the_doctor_finds_mig_faults_in_anybodys_file(node):
    node.put(PATH, "Name=gpu MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap21\nName=gpu File=/dev/nvidia1\n")
    state = full_probe.read_state(node, cuda=False)
    state = changed(state, smi={"gpus": tuple(replace(each, mig=True) for each in state.smi.gpus)})
    first, second = check.gres(state).evidence
    assert first.endswith("nvidia-cap21") and second.endswith("/dev/nvidia1, which is in MIG mode")
