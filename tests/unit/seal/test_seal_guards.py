"""The seal refuses hosts that were not meant as builders, and machines that are in service."""

import os
import subprocess

import pytest
import yaml

from plugins.module_utils.base.errors import NodeError
from tests.unit.builders import CHECKOUT
from tests.unit.seal.test_seal import contents, erase, used

INVENTORIES = {
    "fleet": "gpu1\ngpu2\n",
    "one": "builder\n",
    "mixed": "[builders]\nb1\nb2\n[gpus]\ngpu1\n[gpus:vars]\ngpunode_mode=live\n",
}
ID = "0123456789ab" * 5 + "cdef"
SHIM = ("/usr/bin/containerd-shim-runc-v2", "-namespace", "moby", "-id", ID)


def guard_of(source):
    """The first task of the bake or of the role, with its variables. It makes no connection."""
    if source == "bake":
        play = yaml.safe_load((CHECKOUT / "playbooks/bake.yml").read_text())[0]
        return {"hosts": play["hosts"], "vars": play["vars"], "tasks": play["tasks"][0]["block"][:1]}
    tasks = yaml.safe_load((CHECKOUT / "roles/image_seal/tasks/main.yml").read_text())
    return {"hosts": "all", "vars": {"gpunode_mode": "image"}, "serial": 1, "tasks": tasks[:1]}


@pytest.mark.parametrize(
    ("source", "arguments", "refused"),
    [
        ("bake", "-i builder,", ""),
        ("bake", "-i one -e gpunode_hosts=builder", ""),
        ("bake", "-i builder, -i fleet --limit builder", ""),
        ("bake", "-i mixed --limit builders", ""),
        ("bake", "-i b3,b4 -e gpunode_mode=image", ""),
        ("bake", "-i fleet --limit gpu1 -e gpunode_mode=image", ""),
        ("bake", "-i b3,b4", "b3 (not marked), b4 (not marked)"),
        ("bake", "-i fleet -e gpunode_mode=image", "gpu1 (not marked), gpu2 (not marked)"),
        ("bake", "-i fleet --limit gpu2", "gpu2 (not marked)"),
        ("bake", "-i fleet -e gpunode_hosts=gpu2", "gpu2 (not marked)"),
        ("bake", "-i mixed --limit gpu1 -e gpunode_mode=image", "gpu1 (live)"),
        ("role", "-i mixed", "gpu1 (live)"),
        ("role", "-i fleet", "gpu1 (not marked), gpu2 (not marked)"),
        ("role", "-i fleet --limit gpu1", ""),
    ],
)
def test_which_plays_are_of_builders(tmp_path, source, arguments, refused):
    for folder in ("ansible_collections/gpunode", "group_vars"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "ansible_collections/gpunode/core").symlink_to(CHECKOUT)
    (tmp_path / "group_vars/builders.yml").write_text("gpunode_mode: \"{{ 'Image' }}\"\n")
    for name, text in INVENTORIES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "play.yml").write_text(yaml.safe_dump([{**guard_of(source), "gather_facts": False}]))
    done = subprocess.run(
        ["ansible-playbook", "play.yml", *arguments.split()],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "ANSIBLE_COLLECTIONS_PATH": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if refused:
        assert f"not marked as builders: {refused}." in done.stdout, done.stdout + done.stderr
        assert (done.returncode, "ok=1" in done.stdout) == (2, False)
    else:
        assert done.returncode == 0, done.stdout + done.stderr


def run(tree, pid, *argv, parent=1, cgroup="/system.slice/some.service", environ=""):
    tree.process(pid, f"0::{cgroup}", argv, os.path.basename(argv[0])[:15])
    tree.put(f"/proc/{pid}/status", f"PPid:\t{parent}\n")
    tree.put(f"/proc/{pid}/environ", environ)


def ecs_agent(tree):
    scope = f"/system.slice/docker-{ID}.scope"
    run(tree, 50, *SHIM)
    run(tree, 51, "/sbin/docker-init", "--", "/agent", parent=50, cgroup=scope)
    run(tree, 52, "/agent", parent=51, cgroup=scope, environ="ECS_LOGFILE=/log/ecs-agent.log\0ECS_DATADIR=/data\0")


def refusal(tree):
    before = contents(tree)
    with pytest.raises(NodeError, match="in service") as raised:
        erase(tree)
    assert contents(tree) == before
    return str(raised.value)


@pytest.mark.parametrize(
    ("argv", "cgroup", "words"),
    [
        (["/usr/sbin/slurmd", "-D"], "/system.slice/slurmd.service", "Slurm runs here: slurmd (process 70, slurmd"),
        (["/opt/pbs/sbin/pbs_mom"], "/", "PBS runs"),
        (["/opt/lsf/etc/sbatchd"], "/", "LSF runs"),
        (["nomad", "agent"], "/", "Nomad runs"),
        (["k3s-server"], "/", "Kubernetes runs"),
        (["/usr/bin/kubelet", "--kubeconfig=/var/lib/kubelet/kubeconfig"], "/", "Kubernetes runs"),
        (SHIM, "/", "Containers are running"),
        (["/usr/libexec/podman/conmon"], "/", "Containers are running"),
        (["[lxc monitor] /var/lib/lxc web"], "/", "Containers are running"),
        (["Apptainer runtime parent: /data/job.sif"], "/", "Containers are running"),
        (["/agent"], f"/system.slice/docker-{ID}.scope", "Containers are running: agent"),
        (["/usr/bin/qemu-system-x86_64"], "/machine.slice/machine-qemu.scope", "Containers are running"),
    ],
)
def test_a_machine_in_service_is_left_as_it_is(live, argv, cgroup, words):
    used(live).put("/var/lib/kubelet/kubeconfig", "apiVersion: v1\n")
    run(live, 70, *argv, cgroup=cgroup)
    assert words in refusal(live)


def test_gpu_work_is_service_and_the_persistence_daemon_is_not(node):
    node.link("/proc/700/fd/3", "/dev/nvidia0")
    erase(node, check_mode=True)
    run(node, 900, "python3")
    node.link("/proc/900/fd/3", "/dev/nvidia0")
    assert "in use by python3 (process 900, some.service)." in refusal(node)


def test_a_vendors_idle_agents_are_no_service(live):
    ecs_agent(used(live))
    live.put("/etc/ecs/ecs.config", "# ECS_CLUSTER=mine\nECS_ENABLE_GPU_SUPPORT=true\n")
    run(live, 60, "/usr/bin/kubelet", "--kubeconfig", "/etc/kubernetes/kubelet.conf")
    run(live, 61, "/usr/bin/containerd", cgroup="/system.slice/containerd.service")
    run(live, 62, "/usr/bin/dockerd", cgroup="/system.slice/docker.service")
    run(live, 63, "/usr/bin/lxcfs", cgroup="/system.slice/lxcfs.service")
    erase(live)
    assert live.read("/etc/machine-id") == ""


def test_an_ecs_agent_with_a_cluster_or_a_task_is_in_service(live):
    ecs_agent(used(live))
    run(live, 80, *SHIM)
    run(live, 81, "serve", parent=80, cgroup="/ecs/task")
    assert "Containers are running: serve (process 81)." in refusal(live)
    live.put("/etc/ecs/ecs.config", "ECS_CLUSTER=inference\n")
    assert "ECS runs here" in refusal(live)


def test_a_builder_that_is_a_container_itself_is_no_service(live):
    run(used(live), 1, "/bin/sh", parent=0, cgroup=f"/docker/{ID}")
    run(live, 9, "python3", parent=0, cgroup=f"/docker/{ID}")
    erase(live)
    assert live.read("/etc/machine-id") == ""


def test_what_runs_outside_a_chroot_is_not_the_images(live):
    run(used(live), 70, *SHIM)
    live.link("/proc/1/root", "/proc")
    erase(live)
    assert live.read("/etc/machine-id") == ""
