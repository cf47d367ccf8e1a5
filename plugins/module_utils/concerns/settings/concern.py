"""The GPUs' clocks, power limit, ECC mode and compute mode."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

from ...base.concern import CheckModules, Concern

if TYPE_CHECKING:
    from ...base.actions import Action
    from ...base.host import Host
    from ...base.shown import Adoption, Description
    from ...node_state import State
    from ...system.probe import Context, Probe
    from ...system.steps.apply.removal import Removal


class SettingsConcern(Concern):
    name = "settings"
    role = "nvidia_settings"
    requires = ("driver", "mig")
    summary_label = "Settings"
    optional = True
    boot_unit = "gpunode-settings.service"
    starts_after = ("readiness",)

    def reboot_reasons(self, state: State) -> list[str]:
        from . import changes

        return changes.reboot_reasons(changes.ecc_changing(state)) if state.tuned.ecc_due else []

    def restore_actions(self, state: State) -> list[Action]:
        from .changes import restore_actions

        return restore_actions(state)

    def in_effect(self, host: Host, state: State) -> dict[str, str] | None:
        from .apply import is_in_effect

        return {} if is_in_effect(host, state) else None

    def uninstall(self, removal: Removal) -> None:
        if self.name in removal.state.parts:
            removal.notes.append("The GPUs' clocks, power limits and compute modes: they last until a reboot.")
        if removal.state.tuned.ecc_before:
            former = " or ".join(sorted(set(removal.state.tuned.ecc_before.values())))
            removal.notes.append(f"The ECC mode, which was {former}: changing it takes `nvidia-smi -e` and a reboot.")

    def checks(self) -> CheckModules:
        from . import checks

        return [checks]

    def probes(self, context: Context) -> Sequence[Probe]:
        from ...system.probe import Probe
        from . import probe

        return [Probe("tuned", lambda _: probe.probe(context.host), for_activation=True)]

    def summary(self, state: State) -> str:
        from .summary import summary_line

        return summary_line(state)

    def describe(self, host: Host, state: State) -> Description:
        from . import show

        return show.describe(state)

    def adopt(self, host: Host, state: State) -> Adoption:
        from . import show

        return show.adopt(state)
