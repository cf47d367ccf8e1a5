#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_files
short_description: Converge a role's files and links in one execution
description:
  - Replaces each file atomically, and notes on the node when systemd or the driver has yet to read it.
  - On the controller, an entry with C(template) and C(values) is rendered from the roles' templates, and one with
    C(command) becomes the C(gpunode) command.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
options:
  files:
    description: The entries, in the order to apply them. One with only a path is removed.
    type: list
    elements: dict
    required: true
    suboptions:
      path:
        description: Where the entry belongs.
        type: str
        required: true
      content:
        description: The text of a file.
        type: str
      program:
        description: A Python program, in base64. Its first line is replaced to name a Python that is new enough.
        type: str
      link:
        description: The target of a symbolic link.
        type: str
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

import base64
from typing import Any, Sequence

from ..module_utils.ansible_front import NodeModule, answer, diff
from ..module_utils.base.actions import DELETE, WRITE, Action, as_result
from ..module_utils.base.host import Host
from ..module_utils.base.layout import COMMAND
from ..module_utils.concerns.node import probe
from ..module_utils.system.steps.apply.files import Entry, converge


def entry(host: Host, path: str, content: str | None, program: str | None, link: str | None) -> Entry:
    if program:
        first_line = probe.first_line(host, path)
        return Entry(path, first_line + base64.b64decode(program).partition(b"\n")[2], mode=0o755)
    return Entry(path, None if content is None else content.encode(), link or "")


def diffs(changes: Sequence[tuple[Entry, Entry]]) -> list[dict[str, str]]:
    """One for all the files that change alike, as the drop-ins of the services that wait for the GPUs do."""
    alike: dict[tuple[str, str], list[str]] = {}
    for found, wanted in changes:
        alike.setdefault((found.shown(), wanted.shown()), []).append(wanted.path)
    return [diff(", ".join(paths), *sides) for sides, paths in alike.items()]


def write(host: Host, module: NodeModule) -> dict[str, Any]:
    changes = converge(host, [entry(host, **each) for each in module.params["files"]], module.check_mode)
    paths = [wanted.path for _found, wanted in changes]
    if COMMAND in paths and not module.check_mode:
        host.run([COMMAND, "boot", "compile"])  # should it fail, the next boot tries again
    return {
        "changed": bool(changes),
        "paths": paths,
        "diff": diffs(changes),
        **as_result(
            Action(DELETE if each == Entry(each.path) else WRITE, each.path, own_file=True) for __, each in changes
        ),
    }


def main() -> None:
    suboptions = {
        "path": {"type": "str", "required": True},
        "content": {"type": "str"},
        "program": {"type": "str", "no_log": True},  # no secret, but too large for the node's journal
        "link": {"type": "str"},
    }
    options = {"files": {"type": "list", "elements": "dict", "required": True, "options": suboptions}}
    answer(NodeModule(options), write)


if __name__ == "__main__":
    main()
