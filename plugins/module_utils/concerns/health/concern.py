"""The health of the hardware, as the kernel log, nvidia-smi and a CUDA kernel show it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

from ...base.concern import CheckModules, Concern

if TYPE_CHECKING:
    from ...node_state import State
    from ...system.probe import Context, Probe
    from .state import Health


class HealthConcern(Concern):
    name = "health"
    requires = ("driver", "modules", "fabric")

    def checks(self) -> CheckModules:
        from .checks import condition, cuda, kernel_log, presence

        return [presence, kernel_log, condition, cuda]

    def probes(self, context: Context) -> Sequence[Probe]:
        from ...system.probe import Probe
        from .probe import node

        def read(state: State) -> Health | None:
            return node.probe(context.host, state, context.cuda, context.cuda_kernel) if context.running else None

        if_denied = [("dmesg|journalctl|python.*|/(proc|sys)/.*", ()), (".*", ("health.sharing",))]
        return [Probe("health", read, doctor_only=True, if_denied=if_denied)]
