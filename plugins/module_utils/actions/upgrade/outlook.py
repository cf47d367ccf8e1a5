"""What an upgrade would do to the node. Nothing changes."""

from __future__ import annotations

from typing import Any

from ...catalog import upgrade
from ...host import Host
from ...plans.driver import plan as driver
from ...plans.upgrade import plan
from ...plans.upgrade.wishes import Wishes
from ...probes import machine, work_sources
from ...probes import upgrade as probe
from . import chain, journal, preparation


def describe(host: Host, variables: dict[str, Any], wishes: Wishes) -> dict[str, Any]:
    state, progress = machine.everything(host, variables["driver_root"]), journal.read(host)
    before = progress.before if progress.unfinished else plan.in_use(state)
    sources: list[str] = []
    if preparation.is_resumable(host, state, progress, variables):
        after, work = progress.after, f"Finish the upgrade to {progress.after}, which was cut short."
    else:
        order = plan.order_for(state, variables, progress)
        if not order or not (progress.unfinished or plan.is_needed(state, order)):
            why = f"The node has driver {before} already." if order else plan.NOT_OURS
            killed = progress.stage == upgrade.PREPARING
            steps = [why, *["Undo a preparation that was cut short."] * killed]
            return {"needed": killed, "before": before, "after": before, "steps": steps}
        plan.require_possible(plan.with_paused_manager(state, progress), order, wishes)
        after, work = plan.target(order), f"{driver.describe(order)}. Download it, and keep {before} for the way back."
        if not progress.unfinished:  # a node in mid-swap is better finished, whoever has come since
            sources = work_sources.probe(host)
            if not plan.can_be_fenced(order):
                sources.append(f"a runfile of branch {order.branch} lets anyone load the driver in mid-swap")
    holders = chain.strangers(host, state, wishes.stop_units)
    steps = [work, *plan.steps(state, wishes, holders, probe.drives_a_display(host))]
    return {
        "needed": True,
        "unfinished": progress.unfinished,
        "work_sources": sources,
        "before": before,
        "after": after,
        "steps": steps,
    }
