"""The values that a role's variables have when a run leaves them out: those that earlier runs were told."""

from __future__ import annotations

import json
from typing import Any, Callable, Dict, Mapping

from ..catalog import identity, kept, parts
from ..catalog.branches import ALIASES
from ..catalog.platforms import EXISTING
from ..errors import NodeError
from ..redact import scrubbed
from ..state.dcgm import Listen
from ..state.node import State
from . import files, seal, unrecorded, values
from .driver.orders import is_ours
from .mps import wishes as mps_wishes

Variables = Dict[str, Any]
PARTS = {kept.SETTINGS: parts.SETTINGS, kept.MPS: parts.MPS, kept.GRES: parts.GRES, kept.DCGM: parts.DCGM}
# Without a record, their variables are read off the node. So they write one also when it is empty.
ALWAYS_RECORDED = (kept.COMMON, kept.DRIVER, kept.MODULES, kept.BOOT, kept.TOOLKIT)
REPOSITORY = ("nvidia_driver_manage_repositories", "nvidia_driver_repository_url", "nvidia_driver_key_fingerprint")
# They say how a part is changed, and do not ask for it.
NOT_A_REQUEST = ("nvidia_mps_force", "slurm_gres_restart")


def _mps(wish: Variables) -> Variables:
    saved = mps_wishes.restored(wish)
    return {
        "gpus": list(saved.gpus),
        "active_thread_percentage": saved.active_thread_percentage,
        "pinned_memory_limit": {gpus: f"{mib}M" if mib else "none" for gpus, mib in saved.pinned_memory_mib.items()},
        "pipe_directory": saved.pipe_directory,
    }


def _dcgm(wish: Variables) -> Variables:
    found = {"listen": str(Listen(**wish["engine"])), "exporter_counters": wish["counters"]}
    if wish["exporter"]:
        found.update(exporter=True, exporter_listen=str(Listen(**wish["exporter"])))
    return found


def _stored(role: str, wish: Variables) -> Variables:
    """A part's variables, from the file that its boot step reads. A damaged one has none, and is rewritten."""
    readers: dict[str, Callable[[Variables], Variables]] = {kept.MPS: _mps, kept.DCGM: _dcgm, kept.GRES: dict}
    try:
        found = readers[role](wish) if role in readers else {}
    except (NodeError, KeyError, TypeError):
        found = {}
    return {f"{role}_{name}": value for name, value in {**found, "enabled": True}.items()}


def _asks_for_part(role: str, given: Variables) -> bool:
    """Otherwise its plan leaves the part as it is, or removes it."""
    enabled = f"{role}_enabled"
    wanted = values.switch(enabled, given.get(enabled))
    return wanted if wanted is not None else any(name not in (enabled, *NOT_A_REQUEST) for name in given)


def _has_same_package_names(state: State, given: Variables) -> bool:
    record = state.platform.record
    branch = record.version.partition(".")[0]
    installed = {"source": record.source, "version": branch, "branch": branch, "module_type": record.module_type}
    asked = {name: values.text(given.get(f"nvidia_driver_{name}")).lower() for name in installed}
    asked["version"] = asked["version"].partition(".")[0]
    asked["branch"] = str(ALIASES[asked["branch"]][0]) if asked["branch"] in ALIASES else asked["branch"].lstrip("r")
    return all(asked[name] in ("", "auto", "latest", value) for name, value in installed.items())


def _for_this_driver(state: State, given: Variables, found: Variables) -> Variables:
    """How we built a driver says nothing of someone else's, and packages' names belong to one branch."""
    if not is_ours(state) or values.text(given.get("nvidia_driver_source")).lower() == EXISTING:
        return {name: value for name, value in found.items() if name in REPOSITORY}
    if _has_same_package_names(state, given):
        return found
    return {name: value for name, value in found.items() if name != "nvidia_driver_packages"}


def from_old_switches(role: str, old: Mapping[str, Any]) -> Variables:
    """The kept variables that a run gives under the names of NVIDIA's roles. The plan refuses a bad value."""
    given = {}
    for name, (ours, on, off) in kept.OLD_SWITCHES.get(role, {}).items():
        switch = values.SWITCH.get(values.text(old.get(name)).lower())
        if switch is not None:
            given[ours] = on if switch else off
    return given


def for_image(variables: Variables, seal_keeps: object) -> Variables:
    """Defaults that differ in an image. Without the signing key, a later kernel's modules would not load."""
    loses_key = variables.get("nvidia_driver_signing_key") and identity.SIGNING_KEYS not in seal.kept_kinds(seal_keeps)
    return {"nvidia_driver_hold_kernel": True} if loses_key else {}


def earlier(role: str, state: State, facts: Mapping[str, Any], given: Variables, defaults: Variables) -> Variables:
    """The role's variables that this run leaves out and that are not at their defaults. `facts` is the key `kept`."""
    found = facts["records"].get(role)
    if found is None:
        found = unrecorded.variables(role, state, facts, given, defaults)
    found = {**unrecorded.mirror(role, state), **found}
    if role == kept.COMMON:
        found["gpunode_driver_root"] = facts["driver_root"]
    elif role == kept.DRIVER:
        found = _for_this_driver(state, given, found)
    elif role in PARTS:
        wish = state.wish(PARTS[role])
        found = {**found, **_stored(role, wish)} if wish and _asks_for_part(role, given) else {}
    left_out = (name for name in kept.variables(role) if name in found and name not in given)
    return {name: found[name] for name in left_out if found[name] != defaults[name]}


def _may_be_recorded(name: str, value: Any, image: bool) -> bool:
    if name == "gpunode_target_gpus":  # an image's name every machine that it may boot on, and none is bound by them
        return not image
    if name == "nvidia_container_toolkit_restart":  # the other choices are consent
        return values.text(value).lower() == "never"
    if name.endswith("_url"):
        return bool(value) and scrubbed(str(value)) == value
    return True


def _is_on(role: str, planned: Mapping[str, Any], variables: Variables) -> bool | None:
    """None if the plan leaves the part as it is."""
    if role not in PARTS:
        return True
    if not planned["files"]:
        return None
    if role == kept.SETTINGS:
        return bool(planned["rules"])
    return values.switch(f"{role}_enabled", variables[f"{role}_enabled"]) is not False


def record(
    role: str,
    facts: Mapping[str, Any],
    variables: Variables,
    defaults: Variables,
    planned: Mapping[str, Any],
    image: bool,
) -> list[files.File]:
    """The change that the role's record needs, if any. `variables` are those that `planned` was made from."""
    on = _is_on(role, planned, variables) if role in kept.RECORDED else None
    if on is None:
        return []
    told = {name: variables[name] for name in kept.RECORDED[role] if on and variables[name] != defaults[name]}
    told = {name: value for name, value in told.items() if _may_be_recorded(name, value, image)}
    path, former = kept.record_path(role), facts["records"].get(role)
    if role == kept.DRIVER and planned["source"] == EXISTING:
        # This run leaves the driver alone, and so what is known of how it was built.
        told = {**{name: value for name, value in (former or {}).items() if name not in REPOSITORY}, **told}
        if former is None and not told:
            return []
    if not told and role not in ALWAYS_RECORDED:
        return [] if former is None else [files.absent(path)]
    text = json.dumps({"schema": kept.SCHEMA, "variables": told}, indent=2, default=str) + "\n"
    return [] if json.loads(text)["variables"] == former else [{"path": path, "content": text}]


def explained(refusal: str, left_out: Variables, defaults: Variables) -> str:
    """A refusal may name a variable that this run's inventory does not have."""
    named = [name for name in left_out if name in refusal and not name.endswith("_enabled")]
    hints = (
        f" {name} is {json.dumps(left_out[name])} from an earlier run. "
        f"To undo that, set it to {json.dumps(defaults[name])}."
        for name in named
    )
    return refusal + "".join(hints)
