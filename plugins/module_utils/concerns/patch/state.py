"""How far the last patch got."""

from __future__ import annotations

from ...base.frozen import frozen
from .catalog import UNFINISHED


@frozen
class Patch:
    stage: str = ""
    kernel: str = ""  # the new one, if there was one
    failure: str = ""  # why the node did not stay on it
    held_kernel: str = ""  # the one at which our block holds GRUB's default
    hold_file: str = ""

    @property
    def is_unfinished(self) -> bool:
        return self.stage in UNFINISHED
