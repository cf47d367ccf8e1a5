"""What earlier runs were told: each role's record, and the variables that our own files show."""

from __future__ import annotations

import re
from typing import Any

from ...base import records
from ...base.host import Host
from ...registry.concerns import CONCERNS
from ...system.gpus.probe import hardware


def probe(host: Host) -> dict[str, Any]:
    roles = (each.role for each in CONCERNS if each.role and host.exists(records.VARIABLES.format(role=each.role)))
    recorded = {role: records.role_variables(host, role) for role in roles}
    shown = {"gpunode_driver_root": hardware.saved_driver_root(host)}
    for concern in CONCERNS:
        for name, path, pattern in concern.shown_variables:
            if match := re.search(pattern, host.read(path), re.MULTILINE):
                shown[name] = match[1]
    return {"records": recorded, "shown": shown}
