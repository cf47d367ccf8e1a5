"""What a run has done to one node so far, or in check mode would have done.

Each task runs in a fork of its own, and a registered result is lost when its task runs again. So the log is a file in
the controller's temporary directory, which Ansible makes for each command and removes afterwards.
"""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any, Mapping

from ansible import constants

from ..module_utils.base.actions import Action, merged


class RunLog:
    def __init__(self, host: str) -> None:
        self._file = Path(constants.DEFAULT_LOCAL_TMP, f"gpunode-{hashlib.sha256(host.encode()).hexdigest()}.jsonl")

    def add(self, **entry: Any) -> None:
        """Adds a module's `actions` and `unapplied`, or the `end` of a run.

        `outdates` has a verb and a subject for each kind of earlier action that no longer holds.
        """
        with self._file.open("a") as file:
            print(json.dumps(entry), file=file)

    def begin(self, afresh: bool) -> None:
        """Marks the start of a run. A role that is used alone goes on from what the roles before it did."""
        if afresh:
            self._file.unlink(missing_ok=True)
        self.add(begin=True)

    def _entries(self, last_run: bool = False) -> list[dict[str, Any]]:
        entries = list(map(json.loads, self._file.read_text().splitlines())) if self._file.exists() else []
        starts = [index for index, each in enumerate(entries) if last_run and "begin" in each]
        return entries[max(starts, default=0) :]

    def actions(self, last_run: bool = False) -> list[Action]:
        found: list[Action] = []
        for entry in self._entries(last_run):
            found = [each for each in found if [each.verb, each.subject] not in entry.get("outdates", ())]
            found += (Action(**each) for each in entry.get("actions", ()))
        return merged(found)

    def end(self) -> Mapping[str, Any] | None:
        """How the last run ended, if it came to its end."""
        return next((each["end"] for each in reversed(self._entries(last_run=True)) if "end" in each), None)

    def unapplied(self) -> dict[str, Any]:
        """The files and packages that check mode has left as they were, and the reboots that they would make due."""
        parts = [each["unapplied"] for each in self._entries() if each.get("unapplied")]
        return {
            "files": list({file["path"]: file for each in parts for file in each.get("files", ())}.values()),
            "installed": {name: value for each in parts for name, value in each.get("installed", {}).items()},
            "reboot_reasons": [reason for each in parts for reason in each.get("reboot_reasons", ())],
        }
