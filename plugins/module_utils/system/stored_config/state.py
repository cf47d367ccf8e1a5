"""What a node has stored of an optional concern."""

from __future__ import annotations

import json
from typing import Any

from ...base.frozen import frozen


@frozen
class StoredConfig:
    text: str = "{}"  # the config as JSON, since each concern has a shape of its own
    error: str = ""  # why the stored config is of no use

    @property
    def config(self) -> dict[str, Any]:
        """The parsed text. Empty if there is none, or if it is damaged."""
        return dict(json.loads(self.text))
