"""What a node keeps from earlier runs that this run does not declare, in short phrases for people."""

from __future__ import annotations

import json
from typing import Any, Callable, Mapping

from ..module_utils.base import values
from ..module_utils.base.changes import RemoveFile
from ..module_utils.base.concern import Concern
from ..module_utils.base.plan import Plan
from ..module_utils.base.redact import scrubbed
from ..module_utils.concerns.mig import layout
from ..module_utils.concerns.mig.config import earlier_layout
from ..module_utils.node_state import State
from ..module_utils.system.gpus.numbering import gpu_range
from ..module_utils.system.role_variables import Context, RoleVariables, Values
from ..module_utils.system.stored_config.catalog import MIG, config_path
from ..module_utils.workflows.provision import kept

LONGEST_VALUE = 60


def _spelling(value: Any) -> Any:
    """One form for the spellings of a value, such as 120 and "120", or `all` and [all]."""
    if isinstance(value, Mapping):
        return value or []
    words = (values.SWITCH.get(each.lower(), each) for each in values.items(value))
    return [each.lower() if isinstance(each, str) else each for each in words if each is not None]


def _unusual(variables: Mapping[str, Any], defaults: Mapping[str, Any]) -> Values:
    return {name: value for name, value in variables.items() if _spelling(value) != _spelling(defaults[name])}


def _variable(name: str, value: Any) -> str:
    """Without a value that is long or may hold a secret. Not every token in a URL can be told by its look."""
    text = value if isinstance(value, str) and value else json.dumps(value, default=str)
    is_shown = len(text) <= LONGEST_VALUE and text.isprintable() and "://" not in text and scrubbed(text) == text
    return f"{name}: {text}" if is_shown and not name.endswith("_url") else name


def _mig_layout(state: State) -> str:
    chosen = layout.assigned(state, earlier_layout(state), strict=False)
    cut = [at for at, gpu in enumerate(state.smi.gpus) if gpu.address in chosen and chosen[gpu.address].enabled]
    return f"MIG layout on {gpu_range(cut)} (nvidia_mig_layout)" if cut else "MIG layout (nvidia_mig_layout)"


def _whole(concern: Concern, state: State) -> str:
    """An optional concern, and the variable that declares it."""
    if concern.name == MIG:
        return _mig_layout(state)
    return f"{concern.summary_label or concern.name.upper()} ({concern.role}_enabled)"


def _is_left_in_force(concern: Concern, declared: RoleVariables, context: Context, plan: Plan) -> bool:
    """Whether the node has this optional concern, and the run neither asks for it nor turns it off."""
    enabled = f"{concern.role}_enabled"
    if not context.state.stored_config(concern.name) or values.switch(enabled, context.given.get(enabled)) is not None:
        return False
    return not plan.files or context.given.keys() <= {enabled, *declared.not_a_request}


def phrases(
    concern: Concern,
    declared: RoleVariables,
    context: Context,
    earlier: Values,
    plan: Plan,
    matters: Callable[[str], bool],
) -> list[str]:
    """`matters` says whether the plan would be another with the default of this variable."""
    enabled = f"{concern.role}_enabled"
    if concern.optional and RemoveFile(config_path(concern.name)) in plan.files:
        return []
    if concern.optional and _is_left_in_force(concern, declared, context, plan):
        told = kept.recorded(concern.role, declared, context)
        left_out = {name: told[name] for name in declared.recorded if name in told and name not in context.given}
        listed = [_variable(name, value) for name, value in _unusual(left_out, context.defaults).items()]
        # Where the record has all of the config, its variables say more than the concern's name.
        return listed if listed and declared.stored == (enabled,) else [_whole(concern, context.state), *listed]
    # A stored config spells out its defaults, and is enabled also where another variable asked for it.
    found = _unusual(earlier, context.defaults)
    return [
        _whole(concern, context.state) if concern.optional and name == enabled else _variable(name, value)
        for name, value in found.items()
        if name not in declared.stored or matters(name)
    ]
