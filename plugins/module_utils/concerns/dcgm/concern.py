"""DCGM and its exporter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

from ...base.concern import CheckModules, Concern

if TYPE_CHECKING:
    from ...base.host import Host
    from ...node_state import State
    from ...system.probe import Context, Probe
    from ...system.steps.apply.removal import Removal


class DcgmConcern(Concern):
    name = "dcgm"
    role = "nvidia_dcgm"
    requires = ("driver",)
    summary_label = "DCGM"
    optional = True
    starts_after = ("mps",)

    def units_to_stop(self, state: State) -> Sequence[str]:
        from ...system.gpus.catalog.daemons import MONITOR_UNITS

        return MONITOR_UNITS

    def after_upgrade(self, host: Host, state: State) -> None:
        from .apply import start

        start(host, state, check_mode=False)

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

        host, running = context.host, context.running
        return [
            Probe("dcgm", lambda _: probe.probe(host, context.units)),
            Probe("dcgm_metrics", lambda state: probe.metrics(host, state) if running else None, doctor_only=True),
        ]

    def summary(self, state: State) -> str:
        from .summary import summary_line

        return summary_line(state)
