"""Does Slurm's gres.conf match the devices?"""

from __future__ import annotations

from typing import Iterator

from ..catalog import parts, slurm
from ..errors import NodeError
from ..plans.gres import text, wish
from ..state.node import State
from ..state.setup import UNPARSED
from ..state.slurm import Gres
from .finding import PASS, SKIP, WARN, Finding, shortened
from .registry import finds
from .setup.common import setup_of

NAME = "devices.gres_conf"


def _unusable(state: State) -> Iterator[str]:
    known = {each.path for each in state.devices}
    split = {f"/dev/nvidia{gpu.minor}" for gpu in state.smi.gpus if gpu.mig}
    for each in setup_of(state).gres_files:
        if each.value not in known:
            yield str(each)
        elif each.key == "File" and each.value in split:
            yield f"{each}, which is in MIG mode"


def _of_ours(state: State, found: Gres) -> Finding:
    file, wished = found.file, wish.read(state.wish(parts.GRES))
    if file.ownership in (slurm.THEIRS, slurm.EDITED):
        fix = "Move it aside or set slurm_gres_on_conflict: replace, or give it up with slurm_gres_enabled: false."
        return Finding(NAME, WARN, "Someone has changed the gres.conf of slurm_gres.", [file.path], fix)
    try:
        devices = text.devices(state.smi.gpus, found.topology, wished)
    except NodeError as error:
        return Finding(NAME, SKIP, str(error))
    wanted, have = text.lines(devices, wished), [line for line in file.text.splitlines() if not line.startswith("#")]
    if wanted == have:
        return Finding(NAME, PASS, f"{file.path} matches the devices: Gres={text.gres(devices, wished)}")
    evidence = [f"has: {line}" for line in have if line not in wanted]
    evidence += [f"lacks: {line}" for line in wanted if line not in have]
    fix = (
        f"Drain the node. Run `systemctl restart {parts.unit(parts.GRES)}`, give the node "
        f"Gres={text.gres(devices, wished)} in slurm.conf, and restart slurmd."
    )
    return Finding(NAME, WARN, "gres.conf does not match the devices.", [file.path, *shortened(evidence)], fix)


@finds(
    NAME,
    seen_as=[
        "can't stat gres.conf file /dev/nvidia1: No such file or directory",
        "gres/gpu count reported lower than configured",
    ],
)
def gres(state: State) -> Finding:
    """Slurm's `gres.conf` gives this node a GPU or a MIG device that the driver does not have, or a whole GPU that is
    in MIG mode; or Slurm cannot parse it; or the one that `slurm_gres` wrote is out of date (a warning).
    """
    if state.gres and state.smi.status == "ok":
        return _of_ours(state, state.gres)
    listed = setup_of(state).gres_files
    unparsed = [f"{each.file}, line {each.line}" for each in listed if each.key == UNPARSED]
    if unparsed:
        fix = (
            "Correct the line. It must be KEY=VALUE pairs that start with NodeName=, Name= or AutoDetect=, or an "
            "Include of a file that exists. The file must have no byte-order mark. `slurmd -G` gives Slurm's own words."
        )
        return Finding(NAME, WARN, "Slurm cannot parse gres.conf, so slurmd will not start.", unparsed, fix)
    if not listed or not state.devices:
        return Finding(NAME, SKIP, "No gres.conf names this node's GPUs, or the driver is not loaded.")
    wrong = list(_unusable(state))
    if not wrong:
        return Finding(NAME, PASS, "The driver has every GPU that gres.conf names.")
    fix = f"If the node should have no such GPU, correct {listed[0].file}, and the node's Gres= in slurm.conf."
    return Finding(NAME, WARN, "gres.conf names a GPU that is not there.", shortened(wrong), fix)
