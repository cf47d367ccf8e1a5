"""MPS's programs and daemons, and what our own daemon says."""

from __future__ import annotations

import posixpath
import re
from dataclasses import replace
from typing import Iterator, Sequence

from ...base import records
from ...base.host import Host, Result
from ...base.stored import Restorer
from ...node_state import State
from ...system.gpus.catalog.daemons import MPS_CONTROL, MPS_SERVER, MPS_UNIT
from ...system.gpus.state import Holder
from ...system.permissions.probe import closed
from ...system.processes.probe import processes
from ...system.stored_config.catalog import MPS
from ...system.systemd.probe import commands
from ...system.systemd.probe.unit_files import Units
from . import catalog
from .state import Limits, Mps, Server, Session

GET_PERCENTAGE = "get_default_active_thread_percentage"
PERCENTAGE = re.compile(r"^([0-9]{1,3}\.[0-9]+)$", re.MULTILINE)
SIZE = re.compile(r"^([0-9]{1,9})([MG])$", re.MULTILINE)
PID = re.compile(r"^[0-9]{1,9}$", re.MULTILINE)
STATUS = re.compile(r"INITIALIZING|ACTIVE|FAULT")
STARTS_A_DAEMON = ("-d", "-f")
GIB = 1024


def tell(host: Host, control: str, directory: str, lines: Sequence[str], wait: float = 0) -> Result:
    """Sends commands to the daemon. The front end exits with 0 whatever the daemon thinks of them."""
    text = "".join(f"{line}\n" for line in lines)
    return host.run([control], catalog.ANSWER_TIMEOUT + wait, {catalog.PIPE_VARIABLE: directory}, stdin=text)


def session(host: Host) -> Session | None:
    if not host.live or not host.exists(catalog.SESSION):
        return None
    with records.opened(host, catalog.SESSION, f"Delete it, and restart {MPS_UNIT}.") as saved:
        return Restorer().restore(Session, saved)


def _exact(reported: str, recorded: int) -> int:
    found = SIZE.search(reported)
    if not found or found[2] == "M":
        return int(found[1]) if found else 0
    return recorded if recorded // GIB == int(found[1]) else int(found[1]) * GIB


def _server(host: Host, control: str, directory: str, pid: int) -> Server:
    result = tell(host, control, directory, [f"get_server_status {pid}", f"get_client_list {pid}"])
    status = STATUS.search(result.out)
    clients = tuple(processes.holder(host, int(each)) for each in PID.findall(result.out))
    untold = "" if result.ok else "UNKNOWN"
    return Server(pid, status[0] if status else untold, clients)


def asked(host: Host, found: Mps, given: Session) -> Mps:
    """Adds the limits and servers that the daemon reports."""
    # A GPU with no limit gets no answer at all, so the percentage is asked between the others, to separate them.
    each_gpu = ((f"get_default_device_pinned_mem_limit {index}", GET_PERCENTAGE) for index in range(len(given.gpus)))
    questions = [GET_PERCENTAGE, *(line for pair in each_gpu for line in pair), "get_server_list"]
    result = tell(host, found.control, given.pipe_directory, questions)
    __, *answers = PERCENTAGE.split(result.out)
    if not result.ok or len(answers) != 2 * len(given.gpus) + 2:
        return replace(found, session=given, limits=None, complaint=result.complaint)
    sizes = {uuid: _exact(text, given.exact_mib.get(uuid, 0)) for uuid, text in zip(given.gpus, answers[1::2])}
    return replace(
        found,
        session=given,
        limits=Limits(float(answers[0]), {uuid: size for uuid, size in sizes.items() if size}),
        servers=tuple(_server(host, found.control, given.pipe_directory, int(pid)) for pid in PID.findall(answers[-1])),
    )


def _starts_a_daemon(argv: Sequence[str]) -> bool:
    return posixpath.basename(argv[0]) == MPS_CONTROL and any(each in STARTS_A_DAEMON for each in argv)


def _daemons(host: Host) -> Iterator[Holder]:
    for directory in processes.named(host, MPS_CONTROL) if host.live else ():
        if _starts_a_daemon(host.read(f"{directory}/cmdline").split("\0")):
            yield processes.holder(host, int(posixpath.basename(directory)))


def _other_units(host: Host, units: Units) -> Iterator[str]:
    """The units of the boot that start a daemon. Only those that mention MPS are followed into their scripts."""
    for name in sorted(units.started_at_boot()):
        unit = units.get(name)
        named = "mps" in " ".join((name, *(word for key in commands.START_KEYS for word in unit.words(key)))).lower()
        if named and any(_starts_a_daemon(each.argv) for each in commands.of_unit(host, unit)):
            yield name


def probe(host: Host, state: State, units: Units) -> Mps:
    control, server = (state.driver.programs.get(name, "") for name in (MPS_CONTROL, MPS_SERVER))
    if not control and MPS not in state.parts:
        return Mps()
    found = Mps(control, server, tuple(_daemons(host)), tuple(_other_units(host, units)), session(host))
    if not found.runs or not found.session:
        return found
    # The server runs as its client's user.
    socket = f"{found.session.pipe_directory}/{catalog.SOCKET}"
    needed = (socket, server, f"{state.driver.library_directory}/libcuda.so.1")
    denied = tuple(each.path for each in closed(host, filter(None, needed)))
    return asked(host, replace(found, closed=denied), found.session)
