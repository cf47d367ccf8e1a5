"""The variables of an upgrade on one node, cleaned."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from ...base import values
from ...concerns.driver.config import runfile_address, runfile_checksum
from ...concerns.upgrade import catalog as upgrade

PREFIX = "gpunode_upgrade_"


@dataclass(frozen=True)
class UpgradeConfig:
    holders: str = upgrade.WAIT
    holders_timeout: int = 600
    stop_units: tuple[str, ...] = ()
    without_rollback: bool = False
    former_runfile_url: str = ""
    former_runfile_sha256: str = ""
    reboot: bool = False


def read_config(given: dict[str, Any]) -> UpgradeConfig:
    def named(name: str) -> tuple[str, Any]:
        return PREFIX + name, given[PREFIX + name]

    return UpgradeConfig(
        holders=values.choice(*named("holders"), (upgrade.WAIT, upgrade.REFUSE, upgrade.KILL)),
        holders_timeout=int(values.matching(*named("holders_timeout"), "[0-9]{1,6}", "a number of seconds")),
        stop_units=tuple(values.services(*named("stop_units"))),
        without_rollback=bool(values.switch(*named("without_rollback"))),
        former_runfile_url=runfile_address(*named("former_runfile_url")),
        former_runfile_sha256=runfile_checksum(*named("former_runfile_checksum")),
        reboot=bool(values.switch("gpunode_reboot", given["gpunode_reboot"])),
    )


def digest(variables: dict[str, Any]) -> str:
    """A checksum of the variables that choose the driver."""
    choosing = {name: each for name, each in variables.items() if name.startswith(("nvidia_", "target_gpus"))}
    return hashlib.sha256(json.dumps([choosing, variables.get("legacy")], sort_keys=True).encode()).hexdigest()
