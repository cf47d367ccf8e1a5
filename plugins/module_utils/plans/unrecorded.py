"""The variables of a node that has no record of them, as its files show them. Release 1.0.0 wrote no records."""

from __future__ import annotations

from typing import Any, Mapping

from ..catalog import dcgm, kept, layout, parts
from ..catalog.versions import is_before
from ..errors import NodeError
from ..redact import MASK
from ..state.node import State
from . import gpu_choice
from .driver import repositories
from .settings import wishes as settings
from .toolkit import packages as toolkit_packages


def _consumers(state: State, usual: list[str]) -> dict[str, Any]:
    """The usual ones keep their order, so that the units that list them need no rewriting."""
    if layout.READY_TARGET not in state.systemd.own_units:
        return {}
    names = [unit.rpartition(".")[0] for unit in state.systemd.consumers]
    return {"gpunode_consumers": sorted(names, key=lambda name: usual.index(name) if name in usual else len(usual))}


def _driver(state: State, shown: Mapping[str, Any]) -> dict[str, Any]:
    record, key = state.platform.record, shown.get("nvidia_driver_signing_key")
    found: dict[str, Any] = {
        "nvidia_driver_graphics": record.graphics,
        "nvidia_driver_hold_kernel": record.holds_kernel and not record.precompiled,
    }
    if record.certificate and key:
        found.update(nvidia_driver_signing_key=key, nvidia_driver_signing_certificate=record.certificate)
    return found


def _has_replaced_a_vendor(state: State) -> bool:
    found = state.persistenced
    aside = (each for each in found.owners if each.role == layout.PASS_THROUGH and each.unit != found.stock_unit)
    return found.roles.get(found.stock_unit) == layout.OWNER and any(each.enabled for each in aside)


def _went_without_cdi(state: State, facts: Mapping[str, Any]) -> bool:
    """The toolkit's role of 1.0.0 has run here to its end, and installed no CDI unit."""
    if kept.BOOT in facts["records"]:  # a later release's run, which has stopped before the toolkit's record
        return False
    # One sign alone may be a vendor's work, or that of a run which stopped after the packages.
    signs = (
        state.toolkit.managed,
        layout.READY_TARGET in state.systemd.own_units,
        any(engine.runtime_configured for engine in state.engine_details.values()),
    )
    return sum(signs) >= 2 and bool(state.toolkit.ctk) and not state.cdi.managed


def _toolkit(state: State, facts: Mapping[str, Any], floor: str) -> dict[str, Any]:
    found: dict[str, Any] = {"nvidia_container_toolkit_cdi": not _went_without_cdi(state, facts)}
    version, base = toolkit_packages.installed_version(state), state.platform.packages.get(toolkit_packages.BASE)
    # Only a run with a lowered floor installs and holds such a version.
    if state.toolkit.managed and base and base.held and is_before(version, floor):
        found["nvidia_container_toolkit_minimum_version"] = version
    return found


def _dcgm(state: State) -> dict[str, Any]:
    installed = state.platform.packages
    is_whole = state.dcgm.managed and not state.dcgm.unfinished and dcgm.CORE in installed
    return {"nvidia_dcgm_proprietary": dcgm.PROPRIETARY in installed} if is_whole else {}


def _settings(state: State, given: Mapping[str, Any]) -> dict[str, Any]:
    """The stored rules do not say whether the first came from the plain variables. Its GPUs tell."""
    try:
        rules = settings.rules(state.wish(parts.SETTINGS))
    except NodeError:  # the doctor reports it, and the role replaces it
        return {}
    chosen = gpu_choice.selectors("nvidia_settings_gpus", given.get("nvidia_settings_gpus"))
    only_plain = len(rules) == 1 and "nvidia_settings_per_gpu" not in given
    plain = rules.pop(0) if rules and (only_plain or rules[0]["gpus"] in ([gpu_choice.ALL], chosen)) else {}
    return {f"nvidia_settings_{name}": value for name, value in {**plain, "per_gpu": rules}.items()}


def variables(
    role: str, state: State, facts: Mapping[str, Any], given: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    if role == kept.COMMON:
        return _consumers(state, defaults["gpunode_consumers"])
    if role == kept.DRIVER:
        return _driver(state, facts["shown"])
    if role == kept.SETTINGS:
        return _settings(state, given)
    if role == kept.TOOLKIT:
        return _toolkit(state, facts, defaults["nvidia_container_toolkit_minimum_version"])
    if role == kept.DCGM:
        return _dcgm(state)
    return {
        **facts["shown"],
        "nvidia_modules_peermem": state.peermem.wanted,
        "gpunode_boot_metrics_file": state.systemd.metrics_file,
        "nvidia_persistenced_on_conflict": "replace" if _has_replaced_a_vendor(state) else "adopt",
        "nvidia_fabric_enabled": False if state.fabric.left_alone else "auto",
    }


def mirror(role: str, state: State) -> dict[str, str]:
    """The repository that our own source file names. No record holds an address with a token in it."""
    readers = {kept.DRIVER: repositories.own_mirror, kept.TOOLKIT: toolkit_packages.own_mirror}
    url = readers[role](state) if role in readers else ""
    # The facts hide a token. Given no address, the node reads it from that file itself.
    return {f"{role}_repository_url": "" if MASK in url else url} if url else {}
