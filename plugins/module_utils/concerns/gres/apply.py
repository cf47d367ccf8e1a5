"""Writes gres.conf, or takes it away again. The module and the boot step both come here."""

from __future__ import annotations

import glob
import posixpath
from typing import Sequence

from ...base.frozen import frozen
from ...base.host import Host
from ...base.records import read_whole, unreadable
from ...node_state import State
from ...system.gpus.apply import gpus
from ...system.processes.probe.workloads import slurm_jobs
from ...system.steps.apply.files import back_up, replace_file
from ...system.steps.apply.perform import perform
from ...system.steps.steps import MakeNode, systemctl
from ...system.stored_config.catalog import GRES
from ...system.systemd.probe import systemd
from ..mig.layout import gpus_after
from ..mig.state import Entry
from . import catalog, probe, rules
from .config import GresConfig, read_config
from .state import GresFile


@frozen
class Change:
    path: str
    before: str
    after: str
    gres: str = ""
    backup_file: str = ""

    @property
    def changed(self) -> bool:
        return self.before != self.after

    @property
    def is_certain(self) -> bool:
        """Check mode does not know the numbers of MIG devices that are yet to be made. The file may have them."""
        return rules.UNKNOWN_CAPABILITY not in self.after or f"Gres={self.gres}\n" not in self.before


def _file(host: Host, path: str) -> GresFile:
    file = probe.gres_file(host, path)
    if file.path in host.unread:  # it would pass for none, and be replaced
        raise unreadable(host, file.path)
    return file


def _put(host: Host, path: str, data: bytes | None) -> None:
    # The flag first, so that a run cut short still knows what it owes. It holds for this run of slurmd alone.
    if running := systemd.invocation(host, catalog.UNIT):
        host.write(catalog.RESTART_DUE, running.encode())
    replace_file(host, path, data)


def _make_nodes(host: Host, state: State, found: list[rules.Device]) -> None:
    # slurmd dies of a file that is not there, and whoever made a MIG instance need not have made its nodes.
    named = {path for each in found for path in each.files}
    for node in state.devices:
        if node.path in named and node.status == "missing" and node.creatable:
            perform(host, state, MakeNode(node))


def _require_harmless(host: Host, path: str, before: str, after: str) -> None:
    # No job can have been given a GPU by a file that lists none.
    if rules.in_force(before) not in ([], rules.in_force(after)):
        rules.require_no_jobs(path, slurm_jobs(host))


def write(
    host: Host,
    config: GresConfig,
    detect: bool = True,
    driver_root: str | None = None,
    check_mode: bool = False,
    interrupt_jobs: bool = False,
    mig_layout: Sequence[Entry] = (),
) -> Change:
    """Writes gres.conf. Check mode describes the GPUs as `mig_layout` would leave them."""
    file, found = _file(host, config.path), []
    rules.require_writable(file, config)
    if detect:
        state = gpus.gather_facts(host, driver_root)
        described = gpus_after(state, mig_layout if check_mode else ())
        found = rules.devices(described, probe.topology(host, state, file.path), config)
        if not check_mode:
            _make_nodes(host, state, found)
    content, backup = rules.content(found, config), ""
    rules.require_known_keys(probe.version(host), content)
    if not interrupt_jobs:
        _require_harmless(host, file.path, file.text, content)
    if content != file.text and not check_mode:
        backup = back_up(host, file.path) if file.ownership in (catalog.THEIRS, catalog.EDITED) else ""
        _put(host, file.path, content.encode())
    return Change(file.path, file.text, content, rules.gres(found, config), backup)


def release(host: Host, path: str, check_mode: bool = False, interrupt_jobs: bool = False) -> Change:
    """Removes a gres.conf of ours, and puts back the one that it last replaced."""
    file = _file(host, path)
    if file.ownership != catalog.OURS or file.network_file_system:
        return Change(file.path, file.text, file.text)
    directory, name = posixpath.split(host.resolve(file.path))
    backups = host.paths(directory, f"{glob.escape(name)}.*.gpunode-backup")
    newest = max(backups, key=host.mtime, default="")
    change = Change(file.path, file.text, host.read(newest) if newest else "")
    if not interrupt_jobs:
        _require_harmless(host, file.path, change.before, change.after)
    if not check_mode:
        # slurmd dies of an Include that names no file.
        nothing = b"" if probe.is_included(host, file.path) else None
        _put(host, file.path, read_whole(host, newest) if newest else nothing)
        if newest:
            host.remove(newest)
    return change


def restart_is_due(host: Host, change: Change) -> bool:
    running = systemd.invocation(host, catalog.UNIT)
    if not running or change.changed:
        return bool(running)
    if host.read(catalog.RESTART_DUE) != running:
        return False
    slurmd = probe.slurmd(host, State())  # `scontrol reconfigure` starts a new process within that run of the unit
    return not slurmd.pid or bool(slurmd.newer_files)


def gres_in_effect(host: Host, state: State) -> str | None:
    """The node's Gres= if the file is as the stored config would have it and slurmd has read it, and otherwise None."""
    config = read_config(state.stored_config(GRES))
    file = _file(host, config.path)
    rules.require_writable(file, config)
    found = rules.devices(state.smi.gpus, probe.topology(host, state, file.path), config)
    change = Change(file.path, file.text, rules.content(found, config), rules.gres(found, config))
    rules.require_known_keys(probe.version(host), change.after)
    return None if change.changed or restart_is_due(host, change) else change.gres


def restart(host: Host) -> None:
    perform(host, State(), systemctl("try-restart", catalog.UNIT))
    host.remove(catalog.RESTART_DUE)
