"""A change of MIG layout drains the node: in Debian's real Slurm under a running job, and with the user's tasks."""

import json
import re

import pytest

from plugins.module_utils.concerns.mig.catalog import DRAINED
from plugins.module_utils.system.steps.apply.perform import wait_until
from tests.lab import controller, nodes, slurm, verify
from tests.lab.cluster.world import World

WHOLE, CUT = "gpu:h100:8", "gpu:h100_3g.40gb:2,gpu:h100:7"
HALVES = {"nvidia_mig_layout": [{"gpus": [0], "devices": {"3g.40gb": 2}}]}
DRAIN = {"nvidia_mig_drain": True}
# It has the first GPU open, and nvidia-smi lists it there, until its file appears.
JOB = """#!/usr/bin/python3
import os, sys, time
listed = "/run/lab/gpu-%s-jobs" % min(os.listdir("/proc/driver/nvidia/gpus"))
os.open("/dev/nvidia7", os.O_PATH)
with open(listed, "w") as file:
    print(os.getpid(), "C -1 python3", file=file)
while not os.path.exists("/tmp/end"):
    time.sleep(0.2)
os.remove(listed)
os.rename("/tmp/end", "/tmp/ended")
"""
END_ONCE_DRAINED = (
    "until sinfo -ho %E | grep -q MIG; do sleep 1; done; sleep 3; nvidia-smi -L >/tmp/seen; touch /tmp/end"
)


def devices(node):
    return re.findall(r"MIG (\S+)", node.check_output("nvidia-smi -L"))


def shown(node):
    return node.run("sinfo --noheader --format='%T %E'").stdout.strip().replace("*", "")


def becomes(node, status):
    assert wait_until(lambda: shown(node) == status, 90, 1), node.check_output(
        "scontrol show node; tail /var/log/slurm*"
    )


def start_job(node, command):
    slurm.write(node, "/tmp/job", JOB)
    node.check_output(f"chmod +x /tmp/job && {command} /tmp/job")
    assert wait_until(lambda: node.run("grep -q python3 /run/lab/gpu-*-jobs").rc == 0, 90, 1), shown(node)


def declare(node, gres):
    node.check_output(f"sed -i '/^NodeName/s/\\( Gres=.*\\)\\?$/ Gres={gres}/' /etc/slurm/slurm.conf")


def mig(*arguments, **variables):
    return controller.role(["n"], "nvidia_mig", *arguments, variables=variables)


@pytest.fixture
def node(boot):
    return boot("n", "fabric-enabled", "stock-enabled", profile="8xh100")


@pytest.fixture
def cluster_node(boot):
    slurm.extend_pool()
    node = boot("n", "fabric-enabled", "stock-enabled", profile="8xh100")
    slurm.install(node, "GresTypes=gpu\nSelectType=select/cons_tres\nSlurmctldLogFile=/var/log/slurm/slurmctld.log\n")
    done = controller.provision(["n"], variables={"slurm_gres_enabled": True})
    assert done.rc == 0, done.output
    declare(node, WHOLE)
    node.check_output("systemctl stop slurmd && systemctl restart slurmctld && systemctl enable --now slurmd")
    becomes(node, "idle none")
    return node


@pytest.mark.quick
def test_a_slurm_job_is_awaited_and_the_node_returns_once_slurm_conf_fits(cluster_node):
    node = cluster_node
    start_job(node, "sbatch --partition=all --chdir=/tmp --gres=gpu:1")
    before = verify.snapshot(node)
    limited = {**HALVES, **DRAIN, "nvidia_settings_power_limit": "min"}
    done = controller.provision(["n"], "--check", variables=limited)
    assert done.rc == 0 and "2 x 3g.40gb" in done.text, done.output
    assert [each for each in ("DRAIN the node", "may RESTART slurmd", f"(Gres={CUT})") if each not in done.text] == []
    assert (shown(node), verify.snapshot(node)) == ("allocated none", before)

    node.run_expect([0], "systemd-run sh -c %s", END_ONCE_DRAINED)
    done = controller.provision(["n"], variables=limited)
    assert done.rc == 2 and f"The node stays drained: slurm.conf needs Gres={CUT}." in done.text, done.output
    assert "DRAIN the node" in done.text and "RESUME DUE the node (slurm.conf needs" in done.text
    assert node.file("/tmp/ended").exists and "MIG" not in node.file("/tmp/seen").content_string
    assert (devices(node), shown(node)) == (["3g.40gb"] * 2, f"drained gpunode upgrade: slurm.conf needs Gres={CUT}")

    done = controller.playbook("gpunode.core.upgrade", ["n"])
    assert done.rc == 2 and "A MIG change has left it drained" in done.text, done.output

    # The return needs neither the layout nor the consent again.
    declare(node, CUT)
    node.check_output("scontrol reconfigure")
    done = controller.provision(["n"])
    assert done.rc == 0 and "The node is back in service." in done.text, done.output + shown(node)
    becomes(node, "idle none")
    node.check_output("timeout 60 srun --partition=all --chdir=/tmp --gres=gpu:h100_3g.40gb:2 true")

    done = controller.provision(["n"], variables=limited)
    assert (done.rc, done.changed) == (0, 0) and "gpunode_upgrade" not in done.text, done.output


def test_slurm_gets_an_unchanged_node_back_and_keeps_one_that_another_has_drained(cluster_node):
    node = cluster_node
    start_job(node, "systemd-run --unit=stray")
    done = mig(**HALVES, **DRAIN)
    assert done.rc == 2 and "stray.service" in done.text and "back in service" in done.text, done.output
    assert (devices(node), node.file(DRAINED).exists) == ([], False)
    becomes(node, "idle none")

    # One instance for one GPU: with no types in slurm.conf, its Gres= still fits.
    node.check_output("touch /tmp/end")
    declare(node, "gpu:8")
    node.check_output("scontrol reconfigure && scontrol update NodeName=gpu1 State=DRAIN Reason='new fans'")
    slurmd = node.check_output("systemctl show -P InvocationID slurmd")
    done = mig(nvidia_mig_layout=[{"gpus": [0], "devices": {"7g.80gb": 1}}], **DRAIN)
    assert done.rc == 0 and "The node stays out of service: new fans" in done.text, done.output
    assert "h100_7g.80gb" in node.file("/etc/slurm/gres.conf").content_string
    assert node.check_output("systemctl show -P InvocationID slurmd") != slurmd
    becomes(node, "drained new fans")

    node.check_output("scontrol update NodeName=gpu1 State=RESUME Reason=none")
    done = mig(nvidia_mig_enabled=False, **DRAIN)
    assert done.rc == 0 and "step mark" in done.text, done.output
    assert devices(node) == []
    becomes(node, "idle none")

    # Why slurmd is not restarted while Gres= does not fit: the drain would no longer be ours to lift.
    assert mig(**HALVES, **DRAIN).rc == 2
    declare(node, WHOLE)
    node.check_output("systemctl restart slurmctld slurmd")
    assert wait_until(lambda: shown(node).startswith("inval gres/gpu"), 90, 1), shown(node)


@pytest.fixture
def own_tasks(tmp_path):
    """They log their turns on the node. The drain ends the job."""
    scripts = {"drain": "touch /tmp/end; while pgrep -x job; do sleep 0.2; done", "resume": "true"}
    for name, script in scripts.items():
        task = {"ansible.builtin.shell": f"echo {name} >>/var/log/turns; {script}"}
        (tmp_path / f"{name}.yml").write_text(json.dumps([task]))
    return {**DRAIN, **{f"gpunode_upgrade_{name}_tasks": str(tmp_path / f"{name}.yml") for name in scripts}}


def turns(node):
    return node.run("cat /var/log/turns; rm /var/log/turns").stdout.split()


def test_own_tasks_drain_and_a_failed_or_killed_run_leaves_the_return_to_the_next(node, own_tasks, tmp_path):
    start_job(node, "systemd-run --unit=job")
    done = mig(nvidia_mig_layout=[{"gpus": [0], "devices": {"3g.20gb": 1}}], **own_tasks)
    assert done.rc == 2 and "no profile 3g.20gb" in done.text and turns(node) == [], done.output

    node.check_output("echo 9 >/run/lab/mig-fails")
    done = mig(**HALVES, **own_tasks)
    assert done.rc == 2 and "stays drained: the MIG change failed: `nvidia-smi" in done.text, done.output
    assert turns(node) == ["drain"]

    node.check_output("rm /run/lab/mig-fails")
    (tmp_path / "killed.yml").write_text(json.dumps([{"ansible.builtin.meta": "end_play"}]))
    mig(**HALVES, **own_tasks, gpunode_upgrade_verify_tasks=str(tmp_path / "killed.yml"))
    assert (devices(node), turns(node)) == (["3g.40gb"] * 2, ["drain"])
    done = mig(**HALVES)
    assert done.rc == 2 and "gpunode_upgrade_drain: tasks, and this run has none" in done.text, done.output
    done = mig(**HALVES, **own_tasks)
    assert done.rc == 0 and turns(node) == ["resume"], done.output

    # Another layout for the same devices.
    done = mig(nvidia_mig_layout=[*HALVES["nvidia_mig_layout"], {"gpus": [1], "enabled": False}], **own_tasks)
    assert done.rc == 0 and done.changed and turns(node) == [], done.output


def test_a_node_stays_drained_until_the_reboot_for_its_mig_mode(boot, own_tasks):
    node = boot("n", "fabric-enabled", profile="8xa100")
    node.check_output("touch /var/lib/lab/no-reset")
    variables = {"nvidia_mig_layout": [{"gpus": [0], "devices": {"3g.20gb": 2}}], **own_tasks}
    done = controller.provision(["n"], variables=variables)
    assert done.rc == 2 and "stays drained: a reboot is due for the MIG mode" in done.text, done.output
    assert turns(node) == ["drain"] and nodes.reboot("n") == "running"
    done = controller.provision(["n"], variables=variables)
    assert done.rc == 0 and (devices(node), turns(node)) == (["3g.20gb"] * 2, ["resume"]), done.output


def test_kubernetes_drains_only_the_nodes_that_change_and_keeps_the_one_that_fails(boot, cluster, tmp_path):
    names = ["good", "bad", "same"]
    fleet = {name: boot(name, "fabric-enabled", "stock-enabled", profile="8xh100") for name in names}
    fleet["bad"].check_output("echo 9 >/run/lab/mig-fails")
    fleet["same"].check_output("nvidia-smi -i 0 -mig 1 && nvidia-smi mig -i 0 -cgi 9,9 -C")
    world = World()
    world.objects = {key: each for key, each in world.objects.items() if key[0] == "Namespace"}
    for name in names:
        world.node(name, {}, discovered=False)
        world.pod(name, {}, name, [], "main", "team")["spec"]["terminationGracePeriodSeconds"] = 0
    cluster.load(world)
    variables = {
        "gpunode_upgrade_drain": "kubernetes",
        "gpunode_upgrade_kube_context": "admin",
        "gpunode_upgrade_kubectl_drain_options": ["--force"],
        "gpunode_upgrade_drain_environment": {
            "KUBECONFIG": str(cluster.kubeconfig),
            "KUBECACHEDIR": str(tmp_path),
            "PATH": str(cluster.binaries),
        },
    }
    done = controller.provision(names, variables={**HALVES, **DRAIN, **variables})
    assert done.rc == 2 and "WARNING" not in done.output, done.output
    assert [name for name in names if devices(fleet[name])] == ["good", "same"], done.output
    assert [each["metadata"]["name"] for each in cluster.call("GET", "/api/v1/pods")["items"]] == ["same"]
    listed = (each["metadata"] for each in cluster.call("GET", "/api/v1/nodes")["items"])
    reasons = {each["name"]: each.get("annotations", {}).get("gpunode.core/upgrade", "")[:22] for each in listed}
    assert reasons == {"good": "", "bad": "the MIG change failed:", "same": ""}, done.output
