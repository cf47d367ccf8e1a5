"""Waits for a Fabric Manager that an upgrade has started again, where the role does not manage it."""

from typing import Collection

from ...base.finding import FAIL
from ...base.host import Host
from ...node_state import State
from ...system.gpus.catalog.fabric import MANAGER, SERVICES
from ...system.gpus.probe import hardware
from ...system.steps.apply.perform import wait_until
from .checks import is_down, registered

TIMEOUT = 180


def await_registration(host: Host, state: State, started: Collection[str]) -> None:
    if SERVICES[MANAGER].unit in started and not is_down(state):
        wait_until(lambda: registered(hardware.with_smi(host, state)).status != FAIL, TIMEOUT, interval=1)
