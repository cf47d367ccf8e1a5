"""Reads and writes the record of an upgrade, and the files that it saves."""

from __future__ import annotations

import base64
import json
from dataclasses import asdict
from typing import Iterable

from ....base.host import Host
from ....base.stored import Restorer
from ....concerns.upgrade import catalog as upgrade
from ....concerns.upgrade import probe
from ....system.steps.apply import files
from ..progress import Progress, SavedFile


def read(host: Host) -> Progress:
    with probe.opened(host) as stored:
        return Restorer().restore(Progress, stored)


def write(host: Host, progress: Progress) -> Progress:
    host.write(upgrade.RECORD, json.dumps({"schema": upgrade.SCHEMA, **asdict(progress)}, indent=1).encode() + b"\n")
    return progress


def saved(host: Host, paths: Iterable[str]) -> tuple[SavedFile, ...]:
    entries = (files.present(host, path) for path in dict.fromkeys(paths))
    return tuple(
        SavedFile(each.path, None if each.data is None else base64.b64encode(each.data).decode(), each.link, each.mode)
        for each in entries
    )


def put_back(host: Host, listed: Iterable[SavedFile]) -> None:
    entries = [
        files.Entry(each.path, None if each.base64 is None else base64.b64decode(each.base64), each.link, each.mode)
        for each in listed
    ]
    files.converge(host, entries, check_mode=False)
