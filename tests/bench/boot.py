"""The boot's way to gpunode-ready.target, against plain units that run only the vendor's programs."""

import statistics

from tests.bench.measure import node_cpu, succeeded, verdict
from tests.lab import controller, nodes
from tests.lab.shell import LabError

ROUNDS = 9
MACHINES = {"one T4": {"profile": "t4"}, "8 H100s and a fabric": {"profile": "8xh100", "shapes": ["fabric"]}}
TARGETS = {"one T4": 2, "8 H100s and a fabric": 1.4}
FIRST, LAST = "gpunode-devices.service", "gpunode-ready.target"
# In place of our units and under their names, in the same order around the vendor's daemons.
# They too wait until the GPUs have registered with Fabric Manager, which is the vendor's time.
PLAIN_UNITS = f"""set -e
cd /etc/systemd/system
find . -name '*gpunode*' ! -type d -delete
cat >{FIRST} <<END
[Unit]
After=systemd-modules-load.service
Before=nvidia-persistenced.service nvidia-fabricmanager.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=modprobe -a nvidia nvidia-uvm nvidia-modeset
END
cat >plain-ready.service <<END
[Unit]
After={FIRST} nvidia-persistenced.service nvidia-fabricmanager.service
Before=nvidia-cdi-refresh.service docker.service containerd.service
[Service]
Type=oneshot
RuntimeDirectory=cdi
RemainAfterExit=yes
StandardOutput=null
ExecStart=sh -c 'while nvidia-smi -q -x | grep "<state>In Progress"; do sleep 0.1; done'
ExecStart=nvidia-ctk cdi generate --output=/run/cdi/nvidia.yaml
END
cat >{LAST} <<END
[Unit]
Requires={FIRST} plain-ready.service
After=plain-ready.service
END
systemctl add-wants multi-user.target {LAST}
"""


def stamp(name, unit, event):
    seconds = int(nodes.shell(name, f"systemctl show -P {event}TimestampMonotonic {unit}").stdout) / 1e6
    if not seconds:
        raise LabError(f"{unit} did not come up on {name}: {nodes.shell(name, 'systemctl --failed').stdout}")
    return seconds


def boot(name):
    """Seconds from the first unit's start to the target, and the CPU time of the whole boot."""
    nodes.reboot(name)
    return stamp(name, LAST, "ActiveEnter") - stamp(name, FIRST, "InactiveExit"), node_cpu(name)


def compared(title, machine):
    names = ("ours", "plain")
    for name in names:
        nodes.start(name, **machine)
    succeeded(controller.provision(names))
    nodes.shell("plain", PLAIN_UNITS).check_returncode()
    spans = []
    for name, boots in zip(names, zip(*([boot(name) for name in names] for _ in range(ROUNDS)))):
        span, cpu = map(statistics.median, zip(*boots))
        print(f"{title}, {name}: {span:.2f} s to the target; CPU of the whole boot: {cpu:.2f} s")
        spans.append(span)
    nodes.remove()
    return verdict(f"{title}, ours against plain", spans[0] / spans[1], at_most=TARGETS[title])


def main():
    met = [compared(title, machine) for title, machine in MACHINES.items()]
    return all(met)
