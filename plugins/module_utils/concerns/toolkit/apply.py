"""Installs and holds the toolkit's packages, and sets options in its config.toml, which nvidia-ctk types and checks."""

from __future__ import annotations

import json
import tempfile
from functools import partial
from typing import Any, Mapping

from ...base import records, toml_edit, toml_values
from ...base.errors import NodeError
from ...base.host import Host
from ...node_state import State
from ...system.packages.apply.service import Fetch, Packages
from ...system.packages.catalog.platforms import DISTRO
from ...system.packages.transactions import Transaction
from ...system.steps.apply import ledger
from ...system.steps.apply.files import Entry, back_up, converge, preserved, replace_file
from . import catalog, packages
from .catalog import DOCKER, KINDS, TOOLKIT_PACKAGES
from .config import PackageConfig
from .engines import tables
from .engines.apply import flag_restart
from .engines.probe.reading import read
from .engines.secrets import changed_settings, masked, without_secrets
from .probe import installed_toolkit, runtime_objection

# Stands for a secret on nvidia-ctk's command line, which every user can see.
PLACEHOLDER = "hidden"


class Installation:
    def __init__(self, host: Host, state: State, config: PackageConfig, fetch: Fetch) -> None:
        self._host, self._state, self._config = host, state, config
        self._repositories = packages.repositories(state, config)
        self._packages = Packages(host, state, self._repositories, from_distro=config.source == DISTRO)
        self._fetch = fetch

    def _prepare(self) -> Transaction:
        state = self._packages.settle()
        choose = partial(packages.choose, state, self._config, label=self._repositories.label)
        planned = packages.settled(state, self._config)
        if not planned:
            planned = self._packages.resolve(TOOLKIT_PACKAGES, choose, self._fetch)
            # Only a removal or a failure needs the simulation, which then names it.
            if not planned.empty and not self._packages.manager.download_if_none_removed(planned):
                self._packages.download(planned, packages.require_harmless)
        return planned

    def run(self) -> list[str]:
        try:
            planned = self._prepare()
        except NodeError as error:
            self._packages.undo.restore()
            raise NodeError(f"The container toolkit did not install: {error}") from error
        # First, so that a run cut short still knows that the packages are ours to hold.
        record = json.dumps({"schema": catalog.RECORD_SCHEMA, "version": planned.version}) + "\n"
        converge(self._host, [Entry(catalog.RECORD, record.encode())], check_mode=False)
        if not planned.empty:
            for name, engine in self._state.engine_details.items():
                if engine.running and KINDS[name].finds_toolkit_at_start and not self._state.toolkit.hook:
                    flag_restart(self._host, engine)
            # A script strips config.toml's comments, and rpm takes daemon.json with its owner.
            owned = [KINDS[DOCKER].config_file] if catalog.OWNS_DAEMON_JSON in self._state.platform.packages else []
            with preserved(self._host, [catalog.CONFIG, *owned]):
                self._packages.install(planned, "The container toolkit", "toolkit")
        held = self._packages.hold((*TOOLKIT_PACKAGES, *catalog.FOLLOWERS))
        done = [f"write {path}" for path in self._packages.undo.changed()]
        return done + [f"install {name} {each}" for name, each in planned.install] + [f"hold {each}" for each in held]


def _key(name: str) -> toml_edit.Key:
    return tuple(name.split("."))


def as_written(text: str) -> Mapping[str, str]:
    """The options of a config.toml as they are written."""
    return {".".join(key): value for key, value in toml_edit.values(text).items()}


def _like(printed: str | None, text: str) -> Any:
    """The text, in the type that nvidia-ctk printed. Its printing alters a text that holds a #."""
    if printed is None:
        # `nil` unsets a feature. Before 1.19, a value that equals nvidia-ctk's own example is printed as a comment.
        return {"nil": None, "true": True, "false": False}.get(text, text)
    if printed.startswith("["):
        return text.split(":")
    return {"true": True, "false": False}.get(printed, text)


def _with(text: str, values: Mapping[str, Any]) -> str:
    for name, value in values.items():
        if value is None:
            text = toml_edit.remove(text, _key(name))
        else:
            text = toml_edit.put(text, _key(name), json.dumps(value, ensure_ascii=False))
    return text


class ConfigFile:
    """The toolkit's config.toml as it is now."""

    def __init__(self, host: Host, ctk: str) -> None:
        self._host, self._ctk = host, ctk
        data = read(host, catalog.CONFIG)
        self.text = (data or b"").decode("utf-8-sig", "surrogateescape")
        self._printed = self._print(catalog.CONFIG)
        if data is None:
            self.text = self._printed  # the defaults
        # 1.19 prints a value that equals its own example as a comment, and every version takes the blanks around a #.
        printed = toml_edit.values(self._printed)
        written = {**printed, **toml_edit.values(self.text)}
        written.update({key: each for key, each in printed.items() if "#" not in each})
        self._values = {".".join(key): toml_values.value_of(each) for key, each in written.items()}

    def _print(self, path: str, *sets: str) -> str:
        result = self._host.run([self._ctk, "config", f"--config-file={path}", *(f"--set={each}" for each in sets)])
        if not result.ok:
            complaint = without_secrets(result.complaint, [self.text])
            raise NodeError(f"{catalog.CONFIG} was left as it is, since nvidia-ctk objects: {complaint}")
        return result.out

    def _as_read(self, text: str) -> dict[toml_edit.Key, str]:
        with tempfile.TemporaryDirectory() as scratch:
            self._host.write(f"{scratch}/config.toml", text.encode(errors="surrogateescape"), 0o600)
            return toml_edit.values(self._print(f"{scratch}/config.toml"))

    def get(self, name: str) -> Any:
        return self._values.get(name)

    def _typed(self, options: Mapping[str, str | None]) -> dict[str, Any]:
        texts = {name: value for name, value in options.items() if value is not None}
        hidden = {
            name
            for name, value in texts.items()
            if value not in ("true", "false") and masked(_key(name), value) != value
        }
        sets = (f"{name}={PLACEHOLDER if name in hidden else value}" for name, value in texts.items())
        printed = toml_edit.values(self._print(catalog.CONFIG, *sets))
        return {**options, **{name: _like(printed.get(_key(name)), text) for name, text in texts.items()}}

    def changes(self, options: Mapping[str, str | None]) -> dict[str, Any]:
        """Those options that the file lacks, with their types. None removes one."""
        return {name: value for name, value in self._typed(options).items() if not tables.same(value, self.get(name))}

    def edited(self, changes: Mapping[str, Any]) -> bytes:
        text = _with(self.text, changes)
        if self._as_read(text) != self._as_read(_with(self._printed, changes)):
            raise NodeError(
                f"{catalog.CONFIG} was left as it is, since nvidia-ctk would not read the new settings from it. "
                "Write its settings under [table] headers."
            )
        if runtime_objection(text, "") and not runtime_objection(self.text, ""):
            version = installed_toolkit(self._host).version
            if objection := runtime_objection(text, version):
                raise NodeError(
                    f"{catalog.CONFIG} was left as it is, since the nvidia runtime would reject it: {objection}."
                )
        return text.encode(errors="surrogateescape")


def _with_theirs(config: ConfigFile, name: str, value: str) -> str:
    """The role's value, after the entries that the file has in that list."""
    present = config.get(name)
    return ":".join(dict.fromkeys([*present, *value.split(":")])) if isinstance(present, list) else value


def set_options(
    host: Host, ctk: str, derived: Mapping[str, str], given: Mapping[str, str | None], check_mode: bool
) -> tuple[str, str]:
    """Set the options and return the diff's sides. The role's own, `derived`, yield to any that a user ever gave."""
    config = ConfigFile(host, ctk)
    with records.opened(host, catalog.OPTIONS_RECORD, "Delete it and run again.") as saved:
        earlier = sorted(saved.get("given", ()))
    ours = {name: _with_theirs(config, name, value) for name, value in derived.items() if name not in earlier}
    # Removing an option hands it back to the role.
    set_by_user = {name for name in (*earlier, *given) if given.get(name, "") is not None}
    users = sorted(set_by_user.intersection(catalog.DERIVED_OPTIONS))
    changes = config.changes({**ours, **given})
    data = config.edited(changes) if changes else None
    if users != earlier and not check_mode:
        record = json.dumps({"schema": catalog.RECORD_SCHEMA, "given": users}) + "\n"
        host.write(catalog.OPTIONS_RECORD, record.encode())
    if data is not None and not check_mode:
        edited = as_written(data.decode(errors="surrogateescape"))
        with ledger.changing_settings(host, catalog.CONFIG, as_written(config.text), edited):
            back_up(host, catalog.CONFIG)
            replace_file(host, catalog.CONFIG, data)
    before: dict[str, Any] = {}
    after: dict[str, Any] = {}
    for name, value in changes.items():
        for side, each in ((before, config.get(name)), (after, value)):
            if each is not None:
                tables.put(side, _key(name), each)
    return changed_settings(before, after)
