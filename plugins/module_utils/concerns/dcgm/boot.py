"""What DCGM's units run after their program: NVIDIA's units count as started before it listens."""

import os
from functools import partial

from ...base.host import Host
from ...base.output import say
from ...system.steps.apply.perform import wait_until
from ...system.stored_config.catalog import DCGM
from ...system.stored_config.probe import read_stored
from . import probe

LISTEN_TIMEOUT = 60


def await_port(daemon: str, host: Host) -> int:
    port, pid = read_stored(host, DCGM)[daemon]["port"], os.environ.get("MAINPID")

    def is_decided() -> bool:
        return port in probe.listening_ports(host) or not host.exists(f"/proc/{pid}")

    if not wait_until(is_decided, LISTEN_TIMEOUT):
        say(f"Going on, although nothing listens on port {port} after {LISTEN_TIMEOUT} s.")
    return 0


STEPS = {f"dcgm-{daemon}": partial(await_port, daemon) for daemon in ("engine", "exporter")}
