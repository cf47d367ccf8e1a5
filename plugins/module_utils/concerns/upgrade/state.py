"""How far the last upgrade got."""

from __future__ import annotations

from ...base.frozen import frozen
from .catalog import DONE, SWAPPING, UNFINISHED, VERIFIED


@frozen
class Upgrade:
    stage: str = ""
    before: str = ""
    after: str = ""
    former_source: str = ""

    @property
    def has_swapped(self) -> bool:
        """Whether it has begun to put the new driver in, and has not turned back."""
        return self.stage in (SWAPPING, VERIFIED, DONE)

    @property
    def is_unfinished(self) -> bool:
        return self.stage in UNFINISHED
