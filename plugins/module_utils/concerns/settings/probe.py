"""Reads our records of the settings that were made."""

from typing import Any

from ...base import records
from ...base.host import Host
from ...base.stored import Restorer
from .catalog import ECC_RECORD, RECORD
from .state import Tuned


def probe(host: Host) -> Tuned:
    found: dict[str, Any] = {}
    tuned = Tuned()
    for path in filter(host.exists, (RECORD, ECC_RECORD)):
        with records.opened(host, path, "Delete it and provision again.") as saved:
            found.update(saved)
            tuned = Restorer().restore(Tuned, found)
    return tuned
