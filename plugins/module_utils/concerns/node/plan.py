"""Whether a node can be provisioned at all, and what the roles share on it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Mapping

from ...base import changes, layout, values
from ...base.errors import NodeError
from ...base.plan import Plan
from ...node_state import State
from ...system.gpus import census
from ...system.gpus.gpu_choice import target_gpus
from ...system.packages.supported import system_of
from ...system.role_variables import Context, RoleVariables, Values
from ...system.systemd.boot_order import BootOrder

# An earlier release's `detect` leaves this to a second step, and its waivers install the command without the units.
MAKE_DEVICES = f"test -s {layout.GPUS_PRESENT} || {layout.COMMAND} boot devices"


@dataclass(frozen=True)
class NodePlan(Plan):
    skip: str = ""  # why the node is left as it is
    shared: Mapping[str, Any] = field(default_factory=dict)  # the variables that every plan gets


def _require_systemd(state: State, image: bool) -> None:
    if not state.systemd.installed:
        raise NodeError(
            "systemd is not installed, and the GPUs are brought up by systemd units. "
            "Provision a machine that boots with systemd; for containers, provision their host."
        )
    if not image and not state.systemd.running:
        raise NodeError(
            "systemd is not running here, so nothing can be started. "
            "In a chroot or an image build, set gpunode_mode: image."
        )


def skip_reason(state: State) -> str:
    if state.own_gpus:
        return ""
    if state.gpus:
        return "Skipped: every NVIDIA GPU here is set aside for virtual machines (vfio)."
    return "Skipped: no NVIDIA GPU on the PCI bus. To prepare an image on such a machine, set gpunode_mode: image."


def proxy_environment(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):  # not quoted: it may hold a password
        raise NodeError("proxy_env must be a mapping, such as {https_proxy: URL}. For one URL, set gpunode_proxy.")
    return value


def plan(state: State, variables: Values) -> NodePlan:
    image = values.choice("gpunode_mode", variables["gpunode_mode"], ("live", "image")) == "image"
    root = values.driver_root(variables["gpunode_driver_root"])
    if not re.fullmatch(r"(\w+://\S+)?", values.text(variables.get("gpunode_proxy"))):
        # Without the value, since nothing marks the password in a malformed one.
        raise NodeError("gpunode_proxy must be a URL such as http://proxy:3128, with its scheme.")
    proxy_environment(variables.get("environment", {}))
    shared: dict[str, Any] = {
        "image": image,
        "interrupt_jobs": bool(values.switch("gpunode_interrupt_jobs", variables.get("gpunode_interrupt_jobs"))),
        "driver_root": root,
        "target_gpus": target_gpus(variables["gpunode_target_gpus"]),
        "target_names": values.id_items(variables["gpunode_target_gpus"]),
        "consumers": values.consumers(variables["gpunode_consumers"]),
    }
    if not image:
        census.require_none_lost(state)
    skip = "" if image else skip_reason(state)
    if not skip:
        system_of(state)
        _require_systemd(state, image)
        if root not in ("", "/") and not image and not state.driver.library_version:
            raise NodeError(
                f"gpunode_driver_root is {root}, but neither libnvidia-ml.so.1 nor libcuda.so.1 is under it. "
                'Correct it, or set it to "" to have it found.'
            )
    return NodePlan(
        skip=skip,
        shared=shared,
        files=[
            changes.InstallCommand(layout.COMMAND),
            changes.rendered(layout.SETTINGS, "node.json.j2", schema=layout.SETTINGS_SCHEMA, driver_root=root),
            changes.rendered(
                changes.unit_path(layout.DEVICES_SERVICE),
                "gpunode-devices.service.j2",
                awaits=layout.awaits(BootOrder.of(state, shared["consumers"]).loaders),
                condition=layout.exec_condition("detect", then=MAKE_DEVICES),
            ),
            changes.enabled(layout.DEVICES_SERVICE),
        ],
    )


class Variables(RoleVariables):
    recorded = ("gpunode_consumers", "gpunode_target_gpus")
    stored = ("gpunode_driver_root",)
    always_recorded = True

    def extras(self, play: Mapping[str, Any]) -> Values:
        return {"environment": play["__gpunode_common_environment"]}

    def unrecorded(self, context: Context) -> Values:
        systemd, usual = context.state.systemd, context.defaults["gpunode_consumers"]
        if layout.READY_TARGET not in systemd.own_units:
            return {}
        # The usual ones keep their order, so that the units that list them need no rewriting.
        found = [unit.rpartition(".")[0] for unit in systemd.consumers]
        return {"gpunode_consumers": sorted(found, key=lambda name: usual.index(name) if name in usual else len(usual))}

    def in_force(self, context: Context, found: Values) -> Values:
        return {**found, "gpunode_driver_root": context.shown["gpunode_driver_root"]}

    def to_record(self, plan: Any, variables: Values, told: Values, former: Values | None) -> Values | None:
        if plan.skip:
            return None
        if plan.shared["image"]:  # its targets name every machine that it may boot on, and none is bound by them
            return {name: value for name, value in told.items() if name != "gpunode_target_gpus"}
        return told
