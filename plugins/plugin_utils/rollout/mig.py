"""Whether a change of MIG layout drains the node, and whether the node may then return to service."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Mapping

from ...module_utils.base.errors import NodeError
from ...module_utils.base.finding import FAIL, WARN
from ...module_utils.concerns.gres.catalog import UNIT as SLURMD
from ...module_utils.concerns.mig import catalog, change, layout
from ...module_utils.concerns.mig.config import earlier_layout
from ...module_utils.node_state import State
from ...module_utils.system.slurm.gres_rules import declared_gpus
from .config import NONE, PREFIX, SLURM, TASKS
from .node import Node, Registered, sentence

RESULTS = ("__gpunode_", "__nvidia_", "__slurm_gres_")  # the names that the roles' tasks register
REBOOT = "Reboot it and run again, or run with gpunode_reboot: true."
RUN_AGAIN = "Mend that and run again, which verifies the node and returns it."


@dataclass(frozen=True)
class Drain:
    now: bool = False
    earlier: bool = False  # an earlier run's drain still holds


@dataclass(frozen=True)
class Fitness:
    reason: str = ""  # why the node stays drained. The scheduler cuts it short
    way_out: str = RUN_AGAIN
    restart_slurmd: bool = False


def decide(node: Node, flagged: str) -> Drain:
    """`flagged` is the scheduler in which, by the node's own flag, an earlier run drained it."""
    scheduler, status = node.rollout.get("scheduler", NONE), node.scheduler_node
    if flagged and flagged != scheduler:
        raise NodeError(
            f"An earlier MIG change drained the node with {PREFIX}drain: {flagged}, and this run has {scheduler}. "
            f"Give it that run's {PREFIX}* variables, or return the node yourself and delete {catalog.DRAINED}."
        )
    if flagged and scheduler != TASKS and "node" not in status:
        raise NodeError(
            "An earlier MIG change left the node drained, and the scheduler cannot be asked from "
            f"{node.rollout['host']}: {status.get('msg', 'no answer')}"
        )
    if status.get("ours") and not flagged:
        raise NodeError("A driver upgrade has left the node drained. Finish that with gpunode.core.upgrade first.")
    # With no scheduler there is nothing to drain, and the refusals for running jobs hold as ever.
    return Drain(now=node.needed and node.drains, earlier=bool(flagged and (scheduler == TASKS or status["ours"])))


def _mps_shares(gres: str) -> list[str]:
    return re.findall(r"(?:^|,)mps:(?:[^:,(]*:)?([0-9]+)(?=$|[,(])", gres.lower())


def gres_fits(declared: str, actual: str) -> bool:
    """Whether a node with the Gres= `actual` is what slurm.conf declares. Either may leave the types out."""
    wanted, have = declared_gpus(declared), declared_gpus(actual)
    if not wanted:  # Slurm does not hand out this node's GPUs
        return True
    if (
        all(shares := [_mps_shares(declared), _mps_shares(actual)])
        and len({sum(map(int, each)) for each in shares}) > 1
    ):
        return False
    return sum(wanted.values()) == sum(have.values()) if "" in wanted or "" in have else wanted == have


def _fault(state: State, doctor: Registered) -> Fitness | None:
    if any(map(change.is_pending, state.smi.gpus)):
        return Fitness("a reboot is due for the MIG mode", REBOOT)
    if doctor["blocking"]:
        return Fitness(f"not verified after the MIG change: {', '.join(doctor['blocking'])}")
    # While a reboot is due, hardly any failure is blocking.
    if doctor["reboot_reasons"] and doctor["status"] == FAIL:
        return Fitness(f"a reboot is due: {doctor['reboot_reasons'][0]}", REBOOT)
    if state.smi.status != "ok" or layout.differing(state, earlier_layout(state)):
        return Fitness("the GPUs do not have their MIG layout yet")
    return None


def fitness(state: State, doctor: Registered, node: Node, gres_file: Registered) -> Fitness:
    """The verdict after the change. `gres_file` is the result of slurm_gres, and empty if the file is not ours."""
    if fault := _fault(state, doctor):
        return fault
    if node.rollout["scheduler"] != SLURM:
        if gres_file.get("restart_due"):
            way_out = "Update Gres= in slurm.conf, and run again with slurm_gres_restart: true."
            return Fitness("slurmd has read the gres.conf from before the MIG change", way_out)
        return Fitness()
    if gres_file:
        actual, is_stale = gres_file["ansible_facts"]["slurm_gres"], gres_file["restart_due"]
    elif any(each["id"] == "devices.gres_conf" and each["status"] in (WARN, FAIL) for each in doctor["findings"]):
        return Fitness("gres.conf or Gres= does not fit the new MIG layout: see gpunode doctor")
    else:  # slurmd detects the GPUs at its start, and slurmctld then judges their types
        actual, is_stale = f"gpu:{sum(len(gpu.mig_devices) if gpu.mig else 1 for gpu in state.smi.gpus)}", True
    # A slurmd that registers with too few of a type is invalid to slurmctld, whose drain only a person may lift.
    if not gres_fits(node.scheduler_result["gres"], actual):
        way_out = "Put that in slurm.conf, run `scontrol reconfigure`, and run again, which returns the node."
        return Fitness(f"slurm.conf needs Gres={actual}", way_out)
    return Fitness(restart_slurmd=is_stale and state.systemd.active.get(SLURMD) == "active")


def after_failure(node: Node, drained_earlier: bool, variables: Mapping[str, Any]) -> Fitness:
    """The verdict after a failed run. Only a `rescue` is told why, and it would alter every run's output."""
    if node.stage == "drain" and not drained_earlier:  # nothing was changed
        return Fitness()
    results = (variables[name] for name in variables if name.startswith(RESULTS))
    failed = (each for each in results if isinstance(each, Mapping) and each.get("failed") is True)
    cause = node.swap_error or next((str(each["msg"]) for each in failed if each.get("msg")), "see the run's output")
    return Fitness(f"the MIG change failed: {sentence(cause)}")
