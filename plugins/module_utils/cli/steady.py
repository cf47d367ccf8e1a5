"""All that a run needs to know of a node on which it turns out to change nothing, from one reading.

`plugin_utils/steady.py` compares it with the plan.
"""

from __future__ import annotations

import contextlib
from typing import Any, Mapping

from ..base.errors import NodeError
from ..base.host import Host
from ..concerns.toolkit.engines.probe import reading
from ..node_state import State
from ..registry.concerns import optional_concerns
from ..system.probe import Context
from ..system.processes.probe.processes import with_gpu_holders
from ..workflows.doctor.probe import full_probe
from ..workflows.provision.facts import as_facts
from .plan_facts import for_plans


def in_effect(host: Host, state: State) -> dict[str, Mapping[str, Any]]:
    """By optional concern whose stored config is in effect, the facts that its tasks set."""
    found = {}
    for concern in optional_concerns() if state.smi.status == "ok" else ():
        with contextlib.suppress(NodeError):  # its module then words that
            if state.stored_config(concern.name) and (facts := concern.in_effect(host, state)) is not None:
                found[concern.name] = facts
    return found


def answer(host: Host, driver_root: str | None, check_mode: bool) -> dict[str, Any]:
    """The facts and, unless they already show work, what the roles' tasks and the verification would go on to read."""
    context = Context(host, driver_root)
    state = full_probe.begin(context)
    if state.gaps:  # what the doctor only notes may have to fail a run
        return {}
    facts = for_plans(host, with_gpu_holders(host, state))
    if not facts["in_place"]["activated"] or state.smi.status != "ok" or state.platform.cloud_init_running:
        return {"facts": facts}
    if (found := in_effect(host, state)).keys() != state.parts.keys():
        return {"facts": facts}
    configured = {
        "in_effect": found,
        "engines": {name: reading.report_on(host, each, state.docker) for name, each in state.engine_details.items()},
    }
    whole = full_probe.complete(context, state)
    if not check_mode:
        full_probe.keep_readings(host, whole, image=False)
    doctor = full_probe.judged(whole, image=False)
    doctor["findings"] = [each for each in doctor["findings"] if "waiver" in each]  # the summary has the others
    further = {name: value for name, value in as_facts(whole).items() if value != facts[name]}
    return {"facts": facts, **configured, "doctor": doctor, "further_facts": further}
