"""Slurm's gres.conf, written from the node's devices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

from ...base.concern import CheckModules, Concern

if TYPE_CHECKING:
    from ...base.host import Host
    from ...node_state import State
    from ...system.probe import Addition, Context, Probe
    from ...system.steps.apply.removal import Removal


class GresConcern(Concern):
    name = "gres"
    role = "slurm_gres"
    requires = ("mig",)
    summary_label = "Slurm"
    optional = True
    boot_unit = "gpunode-gres.service"
    starts_after = ("mps",)

    def in_effect(self, host: Host, state: State) -> dict[str, str] | None:
        from .apply import gres_in_effect

        gres = gres_in_effect(host, state)
        return None if gres is None else {"slurm_gres": gres}

    def uninstall(self, removal: Removal) -> None:
        from .removal import declare

        declare(removal)

    def checks(self) -> CheckModules:
        from . import checks

        return [checks]

    def probes(self, context: Context) -> Sequence[Probe | Addition]:
        from dataclasses import replace

        from ...system.probe import Addition, Probe
        from ...system.slurm.probe import gres_files
        from . import probe

        host, if_denied = context.host, [(r".*/(gres|slurm)\.conf|.*/slurm[^/]*/.*", ("setup.gres_files",))]
        return [
            Probe("gres", lambda state: probe.probe(host, state) if context.running else None, doctor_only=True),
            Probe("slurmd", lambda state: probe.slurmd(host, state) if context.running else None, doctor_only=True),
            Addition("setup", lambda _, found: replace(found, gres_files=gres_files(host)), if_denied),
        ]

    def summary(self, state: State) -> str:
        from .summary import summary_line

        return summary_line(state)
