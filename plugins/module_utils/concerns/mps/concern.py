"""NVIDIA's Multi-Process Service."""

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


class MpsConcern(Concern):
    name = "mps"
    role = "nvidia_mps"
    requires = ("driver", "mig", "settings")
    summary_label = "MPS"
    optional = True
    boot_unit = "gpunode-mps.service"
    target_requires = True  # or jobs would not share the GPUs as declared
    starts_after = ("toolkit",)

    def restore_actions(self, state: State) -> list[Action]:
        from .actions import of_restore

        return of_restore(state)

    def in_effect(self, host: Host, state: State) -> dict[str, str] | None:
        from .apply import is_in_effect

        return {} if is_in_effect(host, state) else None

    def uninstall(self, removal: Removal) -> None:
        from .removal import declare

        declare(removal)

    def checks(self) -> CheckModules:
        from . import checks

        return [checks]

    def probes(self, context: Context) -> Sequence[Probe]:
        from ...system.probe import Probe
        from . import probe

        return [Probe("mps", lambda state: probe.probe(context.host, state, context.units))]

    def summary(self, state: State) -> str:
        from .summary import summary_line

        return summary_line(state)

    def describe(self, host: Host, state: State) -> Description:
        from . import show

        return show.describe(state)

    def adopt(self, host: Host, state: State) -> Adoption:
        from . import show

        return show.adopt(state)
