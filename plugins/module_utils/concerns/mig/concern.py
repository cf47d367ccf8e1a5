"""Multi-Instance GPU: the layout that the GPUs are cut into."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

from ...base.concern import CheckModules, Concern

if TYPE_CHECKING:
    from ...base.actions import Action
    from ...base.host import Host
    from ...base.shown import Adoption, Description
    from ...node_state import State
    from ...system.probe import Addition, Context, Probe
    from ...system.steps.apply.removal import Removal


class MigConcern(Concern):
    name = "mig"
    role = "nvidia_mig"
    requires = ("driver", "toolkit")
    summary_label = "MIG"
    optional = True
    boot_unit = "gpunode-mig.service"
    target_requires = True  # or jobs would get other GPUs than those declared
    starts_after = ("settings",)

    def reboot_reasons(self, state: State) -> list[str]:
        from .change import is_pending

        is_due = state.pending.mig_mode and (not state.smi.gpus or any(map(is_pending, state.smi.gpus)))
        return ["the MIG mode changes with a reset of the GPU, which was refused"] if is_due else []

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

    def probes(self, context: Context) -> Sequence[Probe | Addition]:
        from dataclasses import replace

        from ...system.probe import Addition, Probe
        from . import catalog, probe

        host = context.host
        return [
            Probe("mig_managers", lambda state: probe.managers(host, state, context.units), after=("smi",)),
            Addition("pending", lambda _, found: replace(found, mig_mode=host.exists(catalog.REBOOT_DUE))),
            Addition("pending", lambda _, found: replace(found, mig_drain=host.read(catalog.DRAINED).strip())),
        ]

    def summary(self, state: State) -> str:
        from .summary import summary_line

        return summary_line(state)

    def describe(self, host: Host, state: State) -> Description:
        from . import probe, show

        return show.describe(state, lambda: probe.boards(host, state))

    def adopt(self, host: Host, state: State) -> Adoption:
        from . import probe, show

        return show.adopt(state, lambda: probe.boards(host, state))
