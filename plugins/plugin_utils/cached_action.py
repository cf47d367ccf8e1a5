"""Runs a module that changes the driver, and carries the module cache's entries to and from the node.

An execution that lacks an entry ends before its change, and names its builds. A second one then makes the change.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils.ansible_front import steps_taken
from ..module_utils.base.errors import NodeError
from ..module_utils.concerns.driver.module_archive import DamagedError, Key, name_for
from .module_store import Store, directory_of


class CachedAction(ActionBase):
    """An action that replaces the task's `module_cache`, a directory, with the terms for the node's ModuleCache."""

    module = ""

    def _warn(self, message: str) -> None:
        self._display.warning(f"{self._task_vars['inventory_hostname']}: {message}")

    def _on_node(self, terms: dict[str, Any] | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """The module's result, and its answer about the cache."""
        arguments = {**self._task.args, "module_cache": terms}
        result = dict(self._execute_module(self.module, arguments, task_vars=self._task_vars))
        answer = result.pop("module_cache", {})
        for note in answer.get("notes", ()):
            self._warn(note)
        return result, answer

    def likely(self, store: Store) -> list[Key]:
        """The keys whose entries are sent before the node has asked."""
        return []

    def _exchange(self) -> str:
        return str(self._connection._shell.tmpdir or self._make_tmp_path()).rstrip("/")

    def _send(self, store: Store, keys: list[Key]) -> None:
        for entry in (each for each in map(store.find, keys) if each and each not in self._sent):
            try:
                remote = self._transfer_file(str(entry), f"{self._exchange()}/{entry.name}")
                self._fixup_perms2([self._exchange(), remote], execute=False)
                self._sent.append(entry)
            except AnsibleError as error:
                self._warn(f"The cache's {entry.name} did not reach the node: {error}")

    def _keep(self, store: Store, answer: dict[str, Any]) -> list[str]:
        added = []
        for key in (each["key"] for each in answer.get("builds", ()) if name_for(each["key"]) in answer["made"]):
            try:
                store.add(key, partial(self._connection.fetch_file, f"{self._exchange()}/{name_for(key)}"))
                added.append(f"add {name_for(key)} to the cache")
            except (AnsibleError, DamagedError, OSError) as error:
                self._warn(f"{name_for(key)} could not be added to the cache: {error}")
        return added

    def _with_cache(self, store: Store) -> dict[str, Any]:
        self._send(store, self.likely(store))
        result, answer = self._on_node({"may_ask": True, "exchange": self._exchange() if self._sent else ""})
        earlier, builds = [], answer["builds"] if answer.get("waits") else []
        with store.turn([each["key"] for each in builds if each["certain"]]):
            if builds:
                self._send(store, [each["key"] for each in builds])
                earlier = result["steps"]
                result, answer = self._on_node({"exchange": self._exchange()})
            added = self._keep(store, answer)
        if "steps" in result and (earlier or added):
            result.update(steps_taken([*earlier, *result["steps"], *added]), actions=result.get("actions", []))
        return result

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._task_vars = task_vars
        self._sent: list[Path] = []
        try:
            directory = directory_of(self._task.args.get("module_cache"))
            if not directory or self._task.check_mode:
                return self._on_node(None)[0]
            return self._with_cache(Store(directory, self._warn))
        except NodeError as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
