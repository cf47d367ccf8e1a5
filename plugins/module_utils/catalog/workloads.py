"""The processes by which a machine that is in service is known."""

from __future__ import annotations

# The name of a process -> the scheduler that it belongs to.
SCHEDULERS = {
    **dict.fromkeys(("slurmd", "slurmstepd", "slurmctld"), "Slurm"),
    **dict.fromkeys(("pbs_mom", "pbs_server", "pbs_server.bin"), "PBS"),
    **dict.fromkeys(("sbatchd", "mbatchd", "lim"), "LSF"),
    **dict.fromkeys(("sge_execd", "sge_qmaster"), "Grid Engine"),
    **dict.fromkeys(("condor_startd", "condor_schedd"), "HTCondor"),
    **dict.fromkeys(("k3s", "k3s-server", "k3s-agent", "rke2", "k0s", "kubelite"), "Kubernetes"),
    "nomad": "Nomad",
    "raylet": "Ray",
}
KUBELET = "kubelet"

# How the command line of the process that stays with a container begins, less its directory.
MONITORS = (
    r"containerd-shim|conmon|systemd-nspawn|lxc-start|\[lxc monitor\]"
    r"|(?:Apptainer|Singularity) (?:runtime parent|instance)"
)

# On Amazon's ECS images this agent runs in a container from the first boot, also with no cluster to join.
ECS_AGENT = "/agent"
ECS_AGENT_VARIABLE = "ECS_DATADIR="
ECS_CONFIG = "/etc/ecs/ecs.config"
