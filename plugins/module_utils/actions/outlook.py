"""Check mode's forecast of an activation, given what the roles have planned and not written."""

from __future__ import annotations

from typing import Any

from ..catalog import layout
from ..host import Host
from ..plans import outlook
from ..plans.reboot import reboot_reasons
from ..probes import hardware
from ..state.node import State


def foresee(host: Host, state: State, given: dict[str, Any], keep_stray: bool) -> dict[str, Any]:
    """The results of `node_activate` that differ in check mode."""
    config = next((each for each in given.get("module_files", ()) if each["path"] == layout.MODPROBE_CONFIG), None)
    planned = outlook.Planned(
        driver_work=given.get("driver_work", ""),
        module_options=config["values"]["options"] if config else None,
        daemon_owner=given.get("daemon_owner", ""),
        keep_stray=keep_stray,
        reboot_reasons=given.get("reboot_reasons", []),
    )
    if state.smi.status == "not_run":
        state = hardware.with_smi(host, state)
    foreseen = outlook.reboot_reasons(state, planned, host.read(layout.MODPROBE_CONFIG))
    reasons = list(dict.fromkeys((*reboot_reasons(state), *foreseen)))
    return {
        # What keeps a real run from GPUs that answer, such as a stopped fabric, it mends before it changes them.
        "gpus_usable": state.smi.status == "ok",
        "reboot_reasons": reasons,
        "outlook": outlook.steps(state, planned, reboot_due=bool(reasons)),
    }
