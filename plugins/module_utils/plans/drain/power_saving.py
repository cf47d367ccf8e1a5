"""Whether Slurm's power saving would switch a drained node off. To Slurm, a node in mid-swap is idle."""

from __future__ import annotations

import re


def settings(shown: str) -> dict[str, str]:
    """The Suspend* settings that are set, from `scontrol show config`."""
    found = re.findall(r"^(Suspend\w+) += (.+)", shown, re.MULTILINE)
    return {name: value.strip() for name, value in found if value.strip() != "(null)"}


def always_spared(config: dict[str, str]) -> str:
    """The hostlist of SuspendExcNodes, without the sets of which only a number of nodes is kept up."""
    sets = re.findall(r"(?:\[[^]]*\]|[^,])+", config.get("SuspendExcNodes", ""))
    return ",".join(each for each in sets if ":" not in each)


def suspends_drained(config: dict[str, str], partitions: dict[str, str]) -> bool:
    """`partitions` are the node's, each with the output of `scontrol show partition`."""
    if "SuspendProgram" not in config or "DRAIN" in config.get("SuspendExcStates", "").upper():
        return False
    if set(partitions) & set(config.get("SuspendExcParts", "").split(",")):
        return False
    # The longest of the partitions' own times counts, and the cluster's only if they have none.
    own = re.findall(r"\bSuspendTime=([0-9]+|INFINITE)", " ".join(partitions.values()))
    return all(time[0].isdigit() for time in own or [config.get("SuspendTime", "INFINITE")])
