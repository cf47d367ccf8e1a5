"""ACS and the IOMMU on the paths between GPUs and adapters."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...system.pcie.state import Place


@frozen
class Pcie:
    iommu: str = ""  # the mode for the GPUs and the adapters: off, passthrough, translating or unknown
    pairs: int = 0  # of a GPU and an adapter below one switch
    # The ports that redirect. Only root can read that, and for others each is None.
    redirecting: tuple[str, ...] | None = ()  # between the two of such a pair
    to_clear: tuple[str, ...] | None = ()  # those, and the ones above them up to the root port
    between_gpus: tuple[str, ...] | None = ()  # the others between two GPUs
    obstacle: str = ""  # why ACS must stay as it is, as a key of catalog.OBSTACLES
    obstacle_sign: str = ""
    cards: dict[str, Place] = field(default_factory=dict)  # the upstream ports of the switches inside adapters
    clears_at_boot: bool = False
