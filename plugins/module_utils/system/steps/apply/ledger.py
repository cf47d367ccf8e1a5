"""What the node had before the first run, and what the runs wrote. Only an uninstall reads it.

A node that release 1.0.0 provisioned has none, or one that begins later.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from typing import Iterator, Mapping

from ....base import layout, records
from ....base.errors import NodeError
from ....base.frozen import frozen
from ....base.host import Host
from ....base.overlay import Overlay
from ....base.stored import Restorer
from ...packages import dnf_conf
from ...packages.catalog import family
from ...packages.catalog.driver_files import DNF_CONFIG, UNINSTALLER
from ...packages.state import Package

PATH, SCHEMA = f"{layout.RECORDS}/ledger.json", 1
DEEPEST = 4  # of the directories under /etc


@frozen
class Setting:
    former: str = ""  # its `hint`
    ours: tuple[str, ...] = ()  # our value's checksum, and during a change also that of our earlier one


@dataclass
class Ledger:
    whole: bool = False  # it began with the node's first run. Otherwise the next four are empty
    had_driver: bool = False
    packages: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()
    empty_directories: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)  # path -> the checksum of what we last wrote
    # Path -> its checksum before a change that may not have come about, since its run was killed.
    changing: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)  # path -> its former target, or empty
    settings: dict[str, dict[str, Setting]] = field(default_factory=dict)  # another's file -> those that we changed
    created: tuple[str, ...] = ()  # those of these files that were not there


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def of_value(value: str | None) -> str:
    return "" if value is None else checksum(value.encode(errors="surrogateescape"))


def hint(value: str | None) -> str:
    """Enough to find a value among a few backups. It may be a secret, and the ledger goes into images."""
    return of_value(value)[:4]


def directories(host: Host, top: str = "/etc", depth: int = DEEPEST) -> Iterator[str]:
    """The directory and those under it, other than hidden ones and links."""
    yield top
    for path in host.paths(top, "[!.]*") if depth else ():
        if host.is_directory(path) and not host.readlink(path):
            yield from directories(host, path, depth - 1)


def holds(host: Host, packages: Mapping[str, Package]) -> list[str]:
    """The holds as they are written, which for dnf are patterns."""
    held = (name for name, each in packages.items() if each.held)
    return sorted({*held, *dnf_conf.excluded(host.read(DNF_CONFIG), DNF_CONFIG)})


def read(host: Host) -> Ledger:
    """A damaged one counts as none."""
    with contextlib.suppress(NodeError), records.opened(host, PATH, "") as saved:
        return Restorer().restore(Ledger, saved)
    return Ledger()


def _begun(host: Host) -> Ledger:
    from ...packages.probe import platform  # here, to spare the boot steps

    # The bootstrap script writes its status before it provisions.
    if host.exists(layout.COMMAND) or set(host.names(layout.RECORDS, "*.json")) - {"bootstrap.json"}:
        return Ledger()
    packages = platform.probe(host).packages
    empty = (each for each in directories(host) if not host.names(each))
    had_driver = host.exists(UNINSTALLER) or any(family.matches(family.CORE_LIBRARIES, name) for name in packages)
    return Ledger(True, had_driver, tuple(sorted(packages)), tuple(holds(host, packages)), tuple(empty))


@contextlib.contextmanager
def updated(host: Host) -> Iterator[Ledger]:
    """The ledger, to note something in."""
    if isinstance(host, Overlay):
        yield Ledger()
        return
    ledger = read(host) if host.exists(PATH) else _begun(host)
    yield ledger
    data = json.dumps({"schema": SCHEMA, **asdict(ledger)}, indent=1, sort_keys=True).encode() + b"\n"
    with contextlib.suppress(OSError):  # a node must get its GPUs without it
        if not (ledger.files or ledger.links or ledger.settings):  # as after a first run that has taken all back
            host.remove(PATH)
        elif data != host.read_bytes(PATH):
            host.write(PATH, data, 0o600)


@contextlib.contextmanager
def changing_settings(host: Host, path: str, before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[None]:
    """Notes the settings that the block changes in another's file."""
    names = [name for name in {*before, *after} if before.get(name) != after.get(name)]
    with updated(host) as ledger:
        rows = ledger.settings.setdefault(path, {})
        for name in names:
            old, new, row = of_value(before.get(name)), of_value(after.get(name)), rows.get(name, Setting())
            # Our earlier value hides the former one.
            rows[name] = Setting(row.former, (new, old)) if old in row.ours else Setting(hint(before.get(name)), (new,))
        if not host.exists(path):
            ledger.created = tuple(sorted({*ledger.created, path}))
    yield
    with updated(host) as ledger:
        ledger.settings[path] = {**rows, **{name: replace(rows[name], ours=rows[name].ours[:1]) for name in names}}
