"""The libcuda that the host's programs and running containers load."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

from ...base.concern import CheckModules, Concern

if TYPE_CHECKING:
    from ...system.probe import Context, Probe


class CudaConcern(Concern):
    name = "cuda"
    requires = ("toolkit",)

    def checks(self) -> CheckModules:
        from . import checks

        return [checks]

    def probes(self, context: Context) -> Sequence[Probe]:
        from ...system.probe import NO_DOUBT, Probe
        from .probe import running

        host = context.host
        return [Probe("cuda", lambda state: running.probe(host, state), after=("smi", "toolkit"), if_denied=NO_DOUBT)]
