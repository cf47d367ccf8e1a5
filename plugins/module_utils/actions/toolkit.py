"""Installs and holds the toolkit's packages."""

from __future__ import annotations

import json
from functools import partial

from ..catalog import toolkit
from ..catalog.engines import DOCKER, KINDS
from ..catalog.packages import TOOLKIT_PACKAGES
from ..errors import NodeError
from ..host import Host
from ..plans.driver.order import Order
from ..plans.driver.transactions import Transaction
from ..plans.toolkit import packages
from ..state.node import State
from .driver.runfile import Fetch
from .engines import writing
from .files import Entry, converge
from .foreign_files import preserved
from .held_packages import HeldPackages


class Installation:
    def __init__(self, host: Host, state: State, want: packages.Want, fetch: Fetch) -> None:
        self._host, self._state, self._want = host, state, want
        self._repositories = packages.repositories(state, want)
        order = Order(want.source, repositories=self._repositories)
        self._packages = HeldPackages(host, state, order, fetch)

    def _prepare(self) -> Transaction:
        state = self._packages.look_when_settled()
        choose = partial(packages.choose, state, self._want, label=self._repositories.label)
        planned = packages.settled(state, self._want)
        return planned or self._packages.download(state, TOOLKIT_PACKAGES, choose, packages.require_harmless)

    def _flag_restarts(self) -> None:
        for name, engine in self._state.engine_details.items():
            if engine.running and KINDS[name].finds_toolkit_at_start and not self._state.toolkit.hook:
                writing.flag_restart(self._host, engine)

    def _files_at_risk(self) -> list[str]:
        """The packages' script rewrites config.toml without its comments, and rpm takes daemon.json with its owner."""
        owns_daemon_json = toolkit.OWNS_DAEMON_JSON in self._state.platform.packages
        return [toolkit.CONFIG, KINDS[DOCKER].config_file] if owns_daemon_json else [toolkit.CONFIG]

    def run(self) -> list[str]:
        try:
            planned = self._prepare()
        except NodeError as error:
            self._packages.undo.restore()
            raise NodeError(f"The container toolkit did not install: {error}") from error
        # First, so that a run cut short still knows that the packages are ours to hold.
        record = json.dumps({"schema": toolkit.RECORD_SCHEMA, "version": planned.version}) + "\n"
        converge(self._host, [Entry(toolkit.RECORD, record.encode())], check_mode=False)
        if not planned.empty:
            self._flag_restarts()
            with preserved(self._host, self._files_at_risk()):
                self._packages.apply(planned, "The container toolkit", "toolkit")
        held = self._packages.hold((*TOOLKIT_PACKAGES, *toolkit.FOLLOWERS))
        done = [f"write {path}" for path in self._packages.undo.changed()]
        return done + [f"install {name} {each}" for name, each in planned.install] + [f"hold {each}" for each in held]
