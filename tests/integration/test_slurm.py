"""Debian's real slurmd judges the gres.conf that the role and the boot step write."""

import json
import re

import pytest

from plugins.module_utils.system.slurm.gres_rules import declared_gpus
from plugins.module_utils.system.slurm.probe import Reader
from tests.lab import controller, gres_files, images, nodes, slurm, standalone, verify

pytestmark = pytest.mark.quick

GRES_CONF = "/etc/slurm/gres.conf"
SLURMD = "HWLOC_FSROOT=/run/machine HWLOC_COMPONENTS=-x86 slurmd"
CONFIG = """ClusterName=lab
SlurmctldHost=n(127.0.0.1)
SlurmdSpoolDir=/tmp
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
GresTypes=gpu,mps
NodeName=n NodeAddr=127.0.0.1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 Gres={}
"""


def accepted(node, gres):
    """Each device as `slurmd -G` has it, in its order, when slurm.conf gives the node this Gres=."""
    node.run_expect([0], "echo %s >/etc/slurm/slurm.conf", CONFIG.format(gres))
    done = node.run(f"{SLURMD} -G 2>&1")
    assert done.rc == 0 and not re.search("error|fatal|warning", done.stdout), done.stdout
    return [dict(re.findall(r"(\w+)=(\S+)", line)) for line in done.stdout.splitlines() if "Gres Name=" in line]


def written(node):
    """Asked of the boot step, as in an image's first boot."""
    return accepted(node, node.check_output("gpunode boot gres").partition("Gres=")[2])


def test_slurmd_accepts_the_file_and_agrees_on_order_and_cores(boot):
    images.extend_pool("slurmd")
    node = boot("n", "fabric-enabled", "stock-enabled", profile="8xh100")
    for command in (
        "apt-get update -qq && SYSTEMD_OFFLINE=1 apt-get install -qq --no-install-recommends slurmd",
        "echo CgroupPlugin=disabled >/etc/slurm/cgroup.conf && systemctl daemon-reload && systemctl start munge",
        f"sh -eu /opt/lab/two-sockets.sh && nvidia-smi && echo AutoDetect=nvidia >{GRES_CONF}",
    ):
        node.run_expect([0], command)
    detected = {each["File"]: each["Cores"] for each in accepted(node, "gpu:h100:8")}
    assert set(detected.values()) == {"0-3", "4-7"}

    role = {"ansible.builtin.include_role": {"name": "gpunode.core.slurm_gres"}}
    fact = {"ansible.builtin.debug": {"msg": "<{{ ansible_facts['slurm_gres'] }}>"}}
    done = controller.tasks(["n"], [role, fact], variables={"slurm_gres_on_conflict": "replace"})
    assert done.rc == 0 and "<gpu:h100:8>" in done.text, done.output
    assert "gpunode-gres.service" in node.check_output("systemctl show -P After slurmd")
    plain = accepted(node, "gpu:h100:8")
    assert {each["File"]: each["Cores"] for each in plain} == detected
    # The lab's minors run against the bus order.
    assert [each["File"] for each in plain] == [f"/dev/nvidia{minor}" for minor in range(7, -1, -1)]

    node.run_expect([0], "nvidia-smi -i 1 -mig 1 && nvidia-smi mig -i 1 -cgi 3g.40gb,1g.10gb,1g.10gb -C")
    assert verify.findings(node)[1].get("devices.gres_conf") == "warn"
    node.run_expect([0], """sed -i 's/"mps": 0/"mps": 100/' /etc/gpunode/gres.json""")
    mixed = written(node)
    gpus = [each["Type"] for each in mixed if each["Name"] == "gpu"]
    assert gpus == [*["h100"] * 7, "h100_3g.40gb", "h100_1g.10gb", "h100_1g.10gb"]
    assert sum(int(each["Count"]) for each in mixed if each["Name"] == "mps") == 700
    assert "devices.gres_conf" not in verify.findings(node)[1]

    node.run_expect([0], f"echo Include /etc/slurm-local/gpus.conf >{GRES_CONF}")
    node.run_expect([0], """sed -i '/"path"/s,"","/etc/slurm-local/gpus.conf",' /etc/gpunode/gres.json""")
    assert written(node) == mixed

    reads_other_files_as_the_doctor_does(node)


def reads_other_files_as_the_doctor_does(node):
    node.check_output("mkdir -p /etc/slurm/deep")
    for path, text in gres_files.INCLUDED.items():
        slurm.write(node, path, text)
    for text, minors in gres_files.CASES:
        config = CONFIG.format(f"gpu:{len(minors or ())}").replace("NodeName=n", "NodeName=gpu02 NodeHostname=n")
        slurm.write(node, "/etc/slurm/slurm.conf", config)
        slurm.write(node, GRES_CONF, text)
        done = node.run(f"{SLURMD} -G 2>&1")
        listed = ",".join(re.findall(r"Gres Name=gpu .*File=(\S+)", done.stdout))
        found = [int(name[len("/dev/nvidia") :]) for name in Reader(None, "").expanded(listed)]
        assert (sorted(found) if done.rc == 0 else None) == minors, (text, done.stdout)
    for gres, text, complete in gres_files.PAIRS:
        config = CONFIG.format(gres).replace("NodeName=n", "NodeName=gpu02 NodeHostname=n")
        slurm.write(node, "/etc/slurm/slurm.conf", config)
        slurm.write(node, GRES_CONF, text)
        done = node.run(f"{SLURMD} -G 2>&1")
        listed = ",".join(re.findall(r"Gres Name=gpu .*File=(/\S+)", done.stdout))
        reported = len(set(Reader(None, "").expanded(listed))) if done.rc == 0 else 0
        assert (reported == sum(declared_gpus(gres).values())) is complete, (gres, text, done.stdout)


def test_the_doctor_sees_a_slurmd_that_has_read_an_older_file(boot):
    def finding():
        found = json.loads(node.run(f"{gpunode} doctor --json --no-cuda").stdout)["findings"]
        return next(each["status"] for each in found if each["id"] == "gres.restart_due")

    def main_pid():
        return node.check_output("systemctl show -P MainPID slurmd")

    slurm.extend_pool()
    node = boot("n", "stock-enabled")
    gpunode = standalone.put("n")
    node.check_output("apt-get update -qq && nvidia-smi")
    slurm.write(node, GRES_CONF, "Name=gpu File=/dev/nvidia0\n")
    slurm.install(node, "GresTypes=gpu\n")
    node.check_output("systemctl restart slurmd && sleep 1")
    assert finding() == "pass"

    slurm.write(node, GRES_CONF, "Name=gpu Type=t4 File=/dev/nvidia0\n")
    assert finding() == "warn"
    before = main_pid()
    node.check_output("scontrol reconfigure")
    node.check_output(f"timeout 60 sh -c 'while test -e /proc/{before}; do sleep 0.2; done'")
    assert (main_pid() not in (before, "0"), finding()) == (True, "pass")

    node.check_output(f"cp {GRES_CONF} /etc/slurm/new && touch -d yesterday /etc/slurm/new && sleep 1")
    node.check_output(f"mv /etc/slurm/new {GRES_CONF}")
    assert finding() == "warn"
    node.check_output("systemctl restart slurmd")
    assert finding() == "pass"

    run = controller.provision(["n"], variables={"slurm_gres_on_conflict": "replace"})
    assert run.rc == 0 and "WARN gres.restart_due" in run.text, run.output
    assert "Slurm: Gres=gpu:t4:1; gres.conf is newer than slurmd" in run.text
    node.check_output(f"systemctl restart slurmd && sleep 1 && cp {GRES_CONF} /tmp/same && cp /tmp/same {GRES_CONF}")
    assert finding() == "pass"
    nodes.reboot("n")
    node.check_output("systemctl start munge slurmctld slurmd")
    assert finding() == "pass"
