"""Turns a plan's changes into the files that a node gets."""

from __future__ import annotations

import base64
from typing import Any, Mapping

import jinja2

from ..module_utils.base import checksums, layout
from ..module_utils.base.changes import Change, InstallCommand, LinkFile, RenderFile, WriteFile
from . import command
from .options import ROLES

# Plain Jinja2, with the plan's values alone: they are never evaluated as templates themselves.
JINJA = jinja2.Environment(
    loader=jinja2.FileSystemLoader(sorted(ROLES.glob("*/templates"))),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def _content(change: WriteFile | RenderFile) -> str:
    if isinstance(change, WriteFile):
        return change.content
    return JINJA.get_template(change.template).render(layout=layout, **change.values)


def for_module(change: Change) -> dict[str, Any]:
    """An entry of the module `node_files`."""
    if isinstance(change, (WriteFile, RenderFile)):
        return {"path": change.path, "content": _content(change)}
    if isinstance(change, InstallCommand):
        return {"path": change.path, "program": base64.b64encode(command.build()).decode()}
    if isinstance(change, LinkFile):
        return {"path": change.path, "link": change.target}
    return {"path": change.path}


def is_in_place(change: Change, on_node: Mapping[str, str]) -> bool:
    """Whether the node's checksums show the change as made. In doubt they do not, and `node_files` looks itself."""
    found = on_node.get(change.path)
    if isinstance(change, (WriteFile, RenderFile)):
        return found == checksums.of_file(_content(change).encode())
    if isinstance(change, InstallCommand):
        return found == checksums.OF_COMMAND
    if isinstance(change, LinkFile):
        return found == checksums.of_link(change.target)
    return found is None and checksums.is_listed(change.path)
