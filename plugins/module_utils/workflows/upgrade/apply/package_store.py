"""The packages and runfiles that an upgrade keeps on the node, so that neither way needs a repository."""

from __future__ import annotations

import hashlib
import re
import shutil
from dataclasses import replace
from functools import partial
from typing import Callable, Iterable, Mapping

from ....base.errors import NodeError
from ....base.host import Host
from ....concerns.driver.apply import runfile
from ....concerns.driver.apply.module_cache import ModuleCache
from ....concerns.driver.spec import InstallSpec, Runfile
from ....concerns.upgrade import catalog as upgrade
from ....node_state import State
from ....system.kernels.catalog.proprietary_modules import DKMS_NAME, SOURCES
from ....system.packages.apply.manager import Manager
from ....system.packages.apply.service import Fetch
from ..progress import DriverSnapshot, Kept

INCOMING = f"{upgrade.PACKAGE_STORE}/incoming"
MODULES = f"{upgrade.PACKAGE_STORE}/modules"
RUNFILE = "runfile"


def _sha256(host: Host, path: str) -> str:
    digest = hashlib.sha256()
    with open(host.root + path, "rb") as file:
        for piece in iter(partial(file.read, runfile.PIECE), b""):
            digest.update(piece)
    return digest.hexdigest()


def is_intact(host: Host, kept: Kept) -> bool:
    return host.exists(kept.path) and _sha256(host, kept.path) == kept.sha256


def require_intact(host: Host, snapshot: DriverSnapshot) -> None:
    for each in snapshot.stored:
        if not is_intact(host, each):
            raise NodeError(f"{each.path} is gone, or no longer has the checksum that it was kept with.")


def _store(host: Host, source: str, name: str, version: str) -> Kept:
    # apt takes a % or : in a file's name for part of a URL.
    path = f"{upgrade.PACKAGE_STORE}/" + re.sub(r"[^\w.+-]", "_", f"{name}_{version}.{source.rpartition('.')[2]}")
    host.make_directory(upgrade.PACKAGE_STORE)
    shutil.move(host.root + source, host.root + path)
    return Kept(name, version, path, _sha256(host, path))


def _proprietary_sources(directory: str, snapshot: DriverSnapshot) -> str:
    return f"{directory}/{DKMS_NAME}-{snapshot.order.version}"


def _copy_tree(host: Host, source: str, target: str) -> None:
    """Copies under another name first, so that a copy cut short does not pass for a whole one."""
    if host.exists(source) and not host.exists(target):
        directory = target.rpartition("/")[0]
        host.remove_tree(f"{directory}/.gpunode-new")
        shutil.copytree(host.root + source, f"{host.root}{directory}/.gpunode-new", symlinks=True)
        shutil.move(f"{host.root}{directory}/.gpunode-new", host.root + target)


def keep_modules(host: Host, state: State, snapshot: DriverSnapshot) -> None:
    """Keeps the built modules, so that the way back needs no compiler, and the sources that no package holds."""
    host.remove_tree(MODULES)
    host.make_directory(MODULES)
    ModuleCache(host, {"exchange": MODULES}).pack(state, snapshot.order, snapshot.precompiled)
    _copy_tree(host, _proprietary_sources(SOURCES, snapshot), _proprietary_sources(upgrade.PACKAGE_STORE, snapshot))


def kept_modules(host: Host, snapshot: DriverSnapshot) -> ModuleCache:
    _copy_tree(host, _proprietary_sources(upgrade.PACKAGE_STORE, snapshot), _proprietary_sources(SOURCES, snapshot))
    host.remove_tree(INCOMING)
    _copy_tree(host, MODULES, INCOMING)  # the cache uses up what it is given
    return ModuleCache(host, {"exchange": INCOMING})


def clear(host: Host, *snapshots: DriverSnapshot) -> None:
    """Empties the store of all that these drivers do not need."""
    needed = {
        path
        for snapshot in snapshots
        for path in (*(each.path for each in snapshot.stored), _proprietary_sources(upgrade.PACKAGE_STORE, snapshot))
    }
    for path in set(host.paths(upgrade.PACKAGE_STORE)) - needed - {MODULES}:
        host.remove_tree(path)


class PackageStore:
    """Fetches packages and runfiles into the store, unless an earlier run has kept them."""

    def __init__(self, manager: Manager, earlier: Iterable[Kept]) -> None:
        self._host, self._manager = manager.host, manager
        self._known = {(each.name, each.version): each for each in earlier}

    def _has(self, name: str, version: str) -> Kept | None:
        kept = self._known.get((name, version))
        return kept if kept and is_intact(self._host, kept) else None

    def packages(
        self, wanted: Mapping[str, str], download: Callable[[Mapping[str, str], str], None]
    ) -> tuple[Kept, ...]:
        """The wanted packages that can be had. `download` puts the ones that it is given into a directory."""
        found = {name: kept for name, version in wanted.items() if (kept := self._has(name, version))}
        if missing := {name: version for name, version in wanted.items() if name not in found}:
            self._host.remove_tree(INCOMING)
            self._host.make_directory(INCOMING)
            download(missing, INCOMING)
            for path in self._host.paths(INCOMING, "*.[dr][ep][bm]"):
                name, version = self._manager.identify(path)
                if missing.get(name) == version:
                    found[name] = self._known[name, version] = _store(self._host, path, name, version)
            self._host.remove_tree(INCOMING)
        return tuple(found.values())

    def runfile(self, spec: InstallSpec, wanted: Runfile, fetch: Fetch) -> Kept:
        version = f"{spec.version}-{wanted.sha256[:12]}"  # GRID's has the version of the plain one
        kept = self._has(RUNFILE, version)
        if not kept:
            runfile.download(self._host, replace(spec, runfile=wanted), fetch)
            kept = self._known[RUNFILE, version] = _store(self._host, runfile.PATH, RUNFILE, version)
        return kept
