"""The kinds of change that a plan can make to a node's files."""

from __future__ import annotations

from typing import Any, Mapping, Union

from . import layout
from .frozen import field, frozen


@frozen
class WriteFile:
    path: str
    content: str
    kind: str = field(default="write", init=False)


@frozen
class RenderFile:
    """A file that the controller renders from one of the roles' templates."""

    path: str
    template: str
    values: Mapping[str, Any]
    kind: str = field(default="render", init=False)


@frozen
class LinkFile:
    path: str
    target: str
    kind: str = field(default="link", init=False)


@frozen
class RemoveFile:
    path: str
    kind: str = field(default="remove", init=False)


@frozen
class InstallCommand:
    """The `gpunode` command, which the controller builds."""

    path: str
    kind: str = field(default="command", init=False)


Change = Union[WriteFile, RenderFile, LinkFile, RemoveFile, InstallCommand]
KINDS = {"write": WriteFile, "render": RenderFile, "link": LinkFile, "remove": RemoveFile, "command": InstallCommand}


def from_data(data: Mapping[str, Any]) -> Change:
    """A change that has passed through Ansible, as `dataclasses.asdict` gave it."""
    change: Change = KINDS[data["kind"]](**{name: value for name, value in data.items() if name != "kind"})
    return change


def rendered(path: str, template: str, **values: Any) -> Change:
    return RenderFile(path, template, values)


def unit_path(name: str) -> str:
    return f"{layout.UNIT_DIRECTORY}/{name}"


def drop_in_path(unit: str, name: str) -> str:
    return unit_path(f"{unit}.d/{name}")


def enabled(name: str, unit_file: str = "") -> Change:
    """The link that `systemctl enable` makes, without the daemon-reload that it brings."""
    return LinkFile(unit_path(f"multi-user.target.wants/{name}"), unit_file or unit_path(name))
