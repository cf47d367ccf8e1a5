"""What keeps work from starting during a swap, and what an upgrade counts as work."""

import shutil
import subprocess
from pathlib import Path

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.layout import SYSTEM_PATH
from plugins.module_utils.concerns.upgrade import catalog as upgrade
from plugins.module_utils.concerns.upgrade import probe
from plugins.module_utils.workflows.upgrade.apply import chain
from plugins.module_utils.workflows.upgrade.config import UpgradeConfig
from tests.unit.builders import HEALTHY, changed

MODPROBE = shutil.which("modprobe", path=":".join(SYSTEM_PATH))
LIBRARY = "/usr/lib/x86_64-linux-gnu/libcuda.so.580.126.09"
ROOT = "20 1 0:40 / / rw - overlay overlay rw\n"
SCOPE = "docker-0123456789ab.scope"


@pytest.mark.skipif(not MODPROBE, reason="kmod is not installed")
@pytest.mark.parametrize(
    ("theirs", "asked", "outcome"),
    [
        ("", "nvidia", "install echo"),
        ("install nvidia modprobe -i nvidia-current", "nvidia", "install echo"),
        ("install nvidia-uvm modprobe nvidia ; modprobe -i nvidia-current-uvm", "nvidia-uvm", "install echo"),
        ("softdep nvidia post: nvidia-uvm", "nvidia", "NVreg_ModifyDeviceFiles=gpunode_upgrade_is_under_way"),
    ],
)
def test_the_real_modprobe_obeys_the_fence_beside_the_vendors_rules(live, theirs, asked, outcome):
    chain.put_up_fence(live)
    live.put("/etc/modprobe.d/nvidia.conf", f"{theirs}\n")
    for name in ("nvidia", "nvidia-uvm"):  # depmod takes any ELF file
        live.put(f"/lib/modules/6.1/{name}.ko", Path(MODPROBE).read_bytes())
    subprocess.run([MODPROBE.replace("modprobe", "depmod"), "-b", live.root, "6.1"], capture_output=True, check=True)
    configs = [f"--config={live.root}/{each}/modprobe.d" for each in ("etc", "run")]
    command = [MODPROBE, f"--dirname={live.root}", "--set-version=6.1", *configs, "--show-depends", asked]
    assert outcome in subprocess.check_output(command, text=True).splitlines()[0]


def container(tree, pid, namespace, mounted="", comm="sleep"):
    tree.process(pid, f"0::/system.slice/{SCOPE}", comm=comm)
    tree.link(f"/proc/{pid}/ns/mnt", f"mnt:[{namespace}]")
    tree.put(f"/proc/{pid}/mountinfo", ROOT + (mounted and f"21 20 8:1 {mounted} {LIBRARY} ro - ext4 /dev/sda1 rw\n"))


@pytest.mark.parametrize("source", [LIBRARY, f"{LIBRARY}//deleted"])
def test_an_idle_gpu_container_holds_the_gpus_and_a_privileged_one_does_not(live, monkeypatch, source):
    monkeypatch.setattr(chain, "PATIENCE", 0)
    container(live, 1, 1)
    container(live, 50, 2, comm="kube-proxy")
    live.put("/proc/50/root/dev/nvidiactl")
    assert chain.await_free_gpus(live, HEALTHY, UpgradeConfig(upgrade.REFUSE)) == []
    container(live, 100, 3, source, "bash")
    container(live, 99, 3, source)
    assert list(probe.driver_mounts(live).values()) == ["580.126.09"]
    with pytest.raises(NodeError, match=rf"held by the GPU container of sleep \(process 99, {SCOPE}\)\. "):
        chain.await_free_gpus(live, HEALTHY, UpgradeConfig(upgrade.REFUSE))


def test_a_service_that_inherits_the_hosts_own_mount_is_no_container(live):
    container(live, 1, 1, LIBRARY)
    container(live, 50, 2, LIBRARY)
    assert probe.driver_mounts(live) == {}


def test_a_job_that_begins_while_units_stop_keeps_its_fabric(live, monkeypatch):
    active = dict.fromkeys(("gpunode-mps.service", "nvidia-fabricmanager.service"), "active")
    stopped = []

    def stop(_host, _state, step):
        stopped.append(step.unit)
        live.process(7, "0::/job.scope", comm="train")
        live.link("/proc/7/fd/3", "/dev/nvidia0")

    monkeypatch.setattr(chain, "PATIENCE", 0)
    monkeypatch.setattr(chain, "perform", stop)
    monkeypatch.setattr(chain, "probe_services", lambda _: changed(HEALTHY, systemd={"active": active}))
    with pytest.raises(NodeError, match="held by train"):
        chain.stop(live, (), UpgradeConfig(upgrade.REFUSE))
    assert stopped == ["gpunode-mps.service"]


def test_who_could_start_work(live, monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1000")
    for pid, uid in enumerate((0, 120, 1000), 10):
        live.process(pid, f"0::/user.slice/user-{uid}.slice/session-{pid}.scope", comm="bash")
    live.process(20, "0::/user.slice/user-1002.slice/user@1002.service/init.scope", comm="systemd")
    live.process(21, "0::/system.slice/docker.service", comm="dockerd")
    assert probe.work_sources(live) == []
    live.process(30, "0::/user.slice/user-1001.slice/session-4.scope", comm="tmux: server")
    live.process(31, "0::/system.slice/rc-local.service", comm="pbs_mom")
    live.process(32, "0::/system.slice/containerd.service", ("/usr/bin/containerd-shim-runc-v2",), "containerd-shim")
    live.answer("id -nu 1001", "ann\n")
    assert probe.work_sources(live) == ["pbs_mom runs", "containers run", "ann is logged in"]


@pytest.mark.parametrize(
    ("title", "name", "source"),
    [
        ("Apptainer instance: ann [notebook]", "starter", "containers run"),
        ("[lxc monitor] /var/lib/lxc train", "lxc-start", "containers run"),
        ("/usr/bin/systemd-nspawn", "systemd-nspawn", "containers run"),
        ("/usr/local/bin/k3s", "k3s-agent", "k3s-agent runs"),
        ("/usr/bin/gitlab-runner", "gitlab-runner", "gitlab-runner runs"),
    ],
)
def test_other_engines_and_daemons_could_start_work_too(live, title, name, source):
    live.process(30, "0::/system.slice/rc-local.service", (title,), name)
    assert probe.work_sources(live) == [source]
