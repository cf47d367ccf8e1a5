"""How far the last upgrade got."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Upgrade:
    stage: str = ""
    before: str = ""
    after: str = ""
    former_source: str = ""
