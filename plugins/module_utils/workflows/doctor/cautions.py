"""What the steps of a fix do to running work. It is said here once for all fixes, so that none can leave it out."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterable

from ...base.finding import Finding

PREFIX = "Caution: "
RESTART = re.compile(r"systemctl (?:--\S+ )*(?:restart|try-restart|stop) ([^`&;]+)")

# The start of a unit's name -> what its stop or restart does.
UNITS = {
    "docker": "Restarting Docker stops its containers, unless live-restore is on.",
    "snap.docker": "Restarting Docker stops its containers, unless live-restore is on.",
    **dict.fromkeys(
        ("containerd", "crio", "cri-o", "k3s", "rke2", "k0s", "kubelet", "snap.microk8s"),
        "Containers usually outlive that restart, but exec sessions end and no pod starts meanwhile.",
    ),
    "nvidia-fabricmanager": (
        "Stopping Fabric Manager can end the jobs that use NVLink, and from H100 on the GPUs need a reset before it "
        "starts again."
    ),
    "nvidia-imex": "Restarting IMEX ends the jobs that share GPU memory with other nodes.",
    "nvidia-persistenced": (
        "Jobs outlive a restart of nvidia-persistenced, but units that require it restart too, and an idle GPU may "
        "lose its clock settings."
    ),
    "gpunode-mps": "Restarting MPS ends the jobs that run under it.",
    "gpunode-mig": "Changing MIG instances takes them from the jobs that have them.",
    "gpunode-settings": "Running jobs get the declared clocks and power limit at once.",
    **dict.fromkeys(
        ("nvidia-dcgm", "dcgm", "nvsm"), "Jobs go on, but DCGM's diagnostics end and its metrics have a gap."
    ),
}
OTHER_UNIT = "Restarting a unit ends what runs in it, jobs included, and restarts the units that require it."
# Their restart only looks at the node or writes a file.
HARMLESS_UNITS = ("gpunode-ready", "gpunode-gres", "gpunode-cdi")

# A step, as a command or in words -> what it does.
STEPS = {
    r"(?i)\breboot|power[- ]cycle|switch the machine off|\bboot (?:with|an older)|turn Secure Boot off": (
        "A reboot ends every job on the node."
    ),
    r"stop and start the instance": "Stopping an instance erases its local disks.",
    r"nvidia-smi [^`&]*(?<!\S)(?:-r|--gpu-reset)\b": (
        "A reset needs every job on those GPUs to have ended, and erases their MIG instances and clock settings."
    ),
    r"nvidia-smi [^`&]*-mig [01]|(?i:set (?:the label )?nvidia\.com/mig\.config)|layout that is the same": (
        "Changing MIG mode or instances needs every job on those GPUs to end."
    ),
    r"\brmmod\b|modprobe -r": "A module unloads only once every job that uses it has ended.",
    # All of these reload systemd.
    r"systemctl (?:daemon-reload|(?:enable|disable|mask|unmask|edit|revert)\b(?![^`&]*--no-reload))|Stop and disable": (
        "That reloads systemd, which can take the GPUs from running containers that did not get them through CDI."
    ),
    r"(?i)(?:reinstall|replace|update|upgrade|change|rebuild) the driver|nvidia-uninstall|run the runfile again": (
        "Once the driver's files have changed, no new job starts until it is loaded again, so drain the node first."
    ),
    r"brings this driver.*delete the pod|Set a newer driver\.version": (
        "A new driver pod unloads the driver, for which the node's GPU pods are evicted."
    ),
    r"restart its toolkit pod|(?:in|of) toolkit\.env": (
        "A new toolkit pod restarts the node's container engine, which running containers usually outlive."
    ),
    r"(?i)restart nvidia-imex": UNITS["nvidia-imex"],
    r"(?i)restart docker": UNITS["docker"],
    r"restart slurmd": "Running jobs outlive a restart of slurmd.",
}


def _of_unit(unit: str) -> str:
    return next((caution for start, caution in UNITS.items() if unit.startswith(start)), OTHER_UNIT)


def of_fix(fix: str) -> list[str]:
    """What following this fix does to running work, in sentences."""
    words = (word.strip("'\".,") for named in RESTART.findall(fix) for word in named.split())
    units = (word for word in words if not word.startswith(("-", *HARMLESS_UNITS)))
    steps = (caution for pattern, caution in STEPS.items() if re.search(pattern, fix))
    return list(dict.fromkeys((*map(_of_unit, units), *steps)))


def added(findings: Iterable[Finding]) -> list[Finding]:
    """The findings, with a last line in each fix that disturbs running work."""
    cautioned = ((each, " ".join(of_fix(each.fix))) for each in findings)
    return [replace(each, fix=f"{each.fix}\n{PREFIX}{said}") if said else each for each, said in cautioned]
