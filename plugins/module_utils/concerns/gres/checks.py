"""Checks that Slurm's gres.conf matches the devices, and that slurmd has read it."""

from typing import Iterator, Sequence

from ...base.check import check
from ...base.errors import NodeError
from ...base.finding import PASS, SKIP, WARN, Outcome, shortened
from ...base.setting import UNPARSED, Setting
from ...base.unreadable import is_recorded
from ...node_state import State, setup_of
from ...system.stored_config.catalog import GRES, unit
from . import catalog, rules
from .config import read_config
from .state import DETECTED, SHORT, Gres


def _unusable(state: State, listed: Sequence[Setting]) -> Iterator[str]:
    known = {each.path for each in state.devices}
    split = {f"/dev/nvidia{gpu.minor}" for gpu in state.smi.gpus if gpu.mig}
    for each in listed:
        if each.value not in known:
            yield str(each)
        elif each.key == "File" and each.value in split:
            yield f"{each}, which is in MIG mode"


def _promised(state: State, settings: Sequence[Setting]) -> Iterator[str]:
    """Where slurm.conf gives the node more GPUs than slurmd will report. A GPU in MIG mode may count as several."""
    countable = state.smi.status == "ok" and not any(gpu.mig for gpu in state.smi.gpus)
    for each in settings:
        place = f"{each.file}, line {each.line}: Gres= has"
        if each.key == SHORT:
            yield f"{place} {each.value}"
        elif each.key == DETECTED and countable and int(each.value) > len(state.smi.gpus):
            yield f"{place} {each.value} GPU(s), and the driver has {len(state.smi.gpus)}"


def _of_ours(state: State, found: Gres) -> Outcome:
    file, config = found.file, read_config(state.stored_config(GRES))
    if file.ownership in (catalog.THEIRS, catalog.EDITED):
        fix = "Move it aside or set slurm_gres_on_conflict: replace, or give it up with slurm_gres_enabled: false."
        return Outcome(WARN, "Someone has changed the gres.conf of slurm_gres.", [file.path], fix)
    try:
        devices = rules.devices(state.smi.gpus, found.topology, config)
    except NodeError as error:
        return Outcome(SKIP, str(error))
    wanted, have = rules.lines(devices, config), [line for line in file.text.splitlines() if not line.startswith("#")]
    if wanted == have:
        return Outcome(PASS, f"{file.path} matches the devices: Gres={rules.gres(devices, config)}")
    evidence = [f"has: {line}" for line in have if line not in wanted]
    evidence += [f"lacks: {line}" for line in wanted if line not in have]
    fix = (
        f"Drain the node. Run `systemctl restart {unit(GRES)}`, give the node "
        f"Gres={rules.gres(devices, config)} in slurm.conf, and restart slurmd."
    )
    return Outcome(WARN, "gres.conf does not match the devices.", [file.path, *shortened(evidence)], fix)


@check(
    "devices.gres_conf",
    mended_by=r"write .*\(Gres=",
    seen_as=[
        "can't stat gres.conf file /dev/nvidia1: No such file or directory",
        "Invalid GRES record for gpu, count does not match File value",
        "gres.conf duplicate records for gpu",
        "gres/gpu count reported lower than configured",
    ],
)
def gres(state: State) -> Outcome:
    """Slurm's `gres.conf` gives this node a GPU or a MIG device that the driver does not have, or a whole GPU that is
    in MIG mode; or slurmd refuses it; or `slurm.conf` gives the node more GPUs than slurmd will report; or the one that
    `slurm_gres` wrote is out of date (a warning).
    """
    if state.gres and state.smi.status == "ok":
        return _of_ours(state, state.gres)
    settings = setup_of(state).gres_files
    listed = [each for each in settings if each.key not in (UNPARSED, DETECTED, SHORT)]
    if refused := [each for each in settings if each.key == UNPARSED]:
        unparsed = [f"{each.file}, line {each.line}: {each.value}".rstrip(": ") for each in refused]
        fix = (
            "Correct the line. It must be KEY=VALUE pairs that start with NodeName=, Name= or AutoDetect=, or an "
            "Include of a file that exists. The file must have no byte-order mark. `slurmd -G` gives Slurm's own words."
        )
        return Outcome(WARN, "Slurm refuses a line of gres.conf, so slurmd will not start.", unparsed, fix)
    if wrong := list(_unusable(state, listed if state.devices else ())):
        fix = f"If the node should have no such GPU, correct {listed[0].file}, and the node's Gres= in slurm.conf."
        return Outcome(WARN, "gres.conf names a GPU that is not there.", shortened(wrong), fix)
    if promised := list(_promised(state, settings)):
        fix = (
            "If no GPU is missing, make the counts and types in gres.conf and in the node's Gres= agree. Then drain "
            "the node and restart slurmd, and slurmctld too if slurm.conf has changed."
        )
        summary = "slurmd will report fewer GPUs than slurm.conf has, so Slurm will take the node out of service."
        return Outcome(WARN, summary, shortened(promised), fix)
    if not listed:
        return Outcome(SKIP, "No gres.conf names this node's GPUs by their files.")
    if not state.devices:
        return Outcome(SKIP, "The driver is not loaded.")
    return Outcome(PASS, "The driver has every GPU that gres.conf names.")


@check(
    "gres.restart_due",
    mended_by="restart slurmd",
    seen_as=["Slurm still offers the GPUs that the node had before a change of MIG layout"],
)
def restart_due(state: State) -> Outcome:
    """slurmd has been neither restarted nor reconfigured since `gres.conf` changed (a warning)."""
    found = state.slurmd if is_recorded(state.gaps, "slurmd") else None
    if not found or not found.pid:
        return Outcome(SKIP, "No running slurmd with a gres.conf was seen.")
    if not found.newer_files:
        return Outcome(PASS, "slurmd has read the present gres.conf.")
    evidence = shortened([f"{each} was written after process {found.pid} started" for each in found.newer_files])
    if found.may_have_reread:
        return Outcome(SKIP, "This slurmd does not show whether `scontrol reconfigure` has run since.", evidence)
    fix = (
        "Drain the node, since Slurm kills the jobs whose GPUs differ. Make the node's Gres= in slurm.conf agree with "
        "the file, and restart slurmd."
    )
    return Outcome(WARN, "slurmd has not read gres.conf since it changed.", evidence, fix)
