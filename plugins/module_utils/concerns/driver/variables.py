"""Which variables of nvidia_driver a node keeps between runs, and those of NVIDIA's role that it reads."""

from __future__ import annotations

from typing import Any, Mapping

from ...base import values
from ...node_state import State
from ...system.packages.catalog.branches import ALIASES
from ...system.packages.catalog.platforms import EXISTING
from ...system.role_variables import Context, RoleVariables, Values, mirror, names
from . import repositories, request

ROLE = "nvidia_driver"
REPOSITORY = names(ROLE, "manage_repositories repository_url key_fingerprint")
OLD_NAMES = (
    "package_state package_version persistence_mode_on skip_reboot module_params add_repos rhel_branch ubuntu_branch "
    "ubuntu_install_from_cuda_repo ubuntu_packages_suffix ubuntu_use_open_kernel_modules"
)


def _has_same_package_names(state: State, given: Mapping[str, Any]) -> bool:
    record = state.platform.record
    branch = record.version.partition(".")[0]
    installed = {"source": record.source, "version": branch, "branch": branch, "module_type": record.module_type}
    asked = {name: values.text(given.get(f"{ROLE}_{name}")).lower() for name in installed}
    asked["version"] = asked["version"].partition(".")[0]
    asked["branch"] = str(ALIASES[asked["branch"]][0]) if asked["branch"] in ALIASES else asked["branch"].lstrip("r")
    return all(asked[name] in ("", "auto", "latest", value) for name, value in installed.items())


class Variables(RoleVariables):
    recorded = (
        names(ROLE, "graphics precompiled hold_kernel packages secure_boot signing_key signing_certificate")
        + REPOSITORY
    )
    always_recorded = True
    borrows = ("fabric",)  # its packages must have the driver's version
    for_tasks = ("nvidia_driver_module_cache",)

    def extras(self, play: Mapping[str, Any]) -> Values:
        old = {name: play.get(f"{ROLE}_{name}", "") for name in OLD_NAMES.split()}
        return {
            "for_upgrade": play.get("__nvidia_driver_for_upgrade", False),
            "gpunode_reboot": bool(values.switch("gpunode_reboot", play.get("gpunode_reboot"))),
            # The ones that are refused go by name, since their values may need facts.
            "legacy_names": [name for name in play if name.startswith((ROLE, f"old_{ROLE}", "epel_"))],
            # An unfinished upgrade has a digest of this on record, so its keys are a stored format.
            "legacy": {**old, "package_version_is_float": isinstance(old["package_version"], float)},
        }

    def under_old_names(self, play: Mapping[str, Any]) -> Values:
        adds = values.SWITCH.get(values.text(play.get("nvidia_driver_add_repos")).lower())
        return {} if adds is None else {"nvidia_driver_manage_repositories": adds}

    def image_defaults(self, told: Values, play: Mapping[str, Any]) -> Values:
        # Without the signing key, which the seal deletes, a later kernel's modules would not load.
        if not told.get("nvidia_driver_signing_key"):
            return {}
        seal_keeps = (each.replace("-", "_").lower() for each in values.items(play.get("image_seal_keep")))
        return {} if "signing_keys" in seal_keeps else {"nvidia_driver_hold_kernel": True}

    def unrecorded(self, context: Context) -> Values:
        record, key = context.state.platform.record, context.shown.get("nvidia_driver_signing_key")
        found: Values = {
            "nvidia_driver_graphics": record.graphics,
            "nvidia_driver_hold_kernel": record.holds_kernel and not record.precompiled,
        }
        if record.certificate and key:
            found.update(nvidia_driver_signing_key=key, nvidia_driver_signing_certificate=record.certificate)
        return found

    def in_force(self, context: Context, found: Values) -> Values:
        # How we built a driver says nothing of someone else's, and packages' names belong to one branch.
        state, given = context.state, context.given
        found = {**mirror(ROLE, repositories.own_mirror(state)), **found}
        if not request.is_ours(state) or values.text(given.get("nvidia_driver_source")).lower() == EXISTING:
            return {name: value for name, value in found.items() if name in REPOSITORY}
        if _has_same_package_names(state, given):
            return found
        return {name: value for name, value in found.items() if name != "nvidia_driver_packages"}

    def to_record(self, plan: Any, variables: Values, told: Values, former: Values | None) -> Values | None:
        if plan.source != EXISTING:
            return told
        # This run leaves the driver alone, and so what is known of how it was built.
        told = {**{name: value for name, value in (former or {}).items() if name not in REPOSITORY}, **told}
        return None if former is None and not told else told
