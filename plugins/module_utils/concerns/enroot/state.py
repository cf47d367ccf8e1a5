"""enroot and pyxis on a node, whoever installed them."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...system.user_namespaces.state import UserNamespaces


@frozen
class Plugin:
    """A pyxis that Slurm's plugin stack names."""

    path: str
    named_in: str
    required: bool = True
    exists: bool = True
    built_for: str = ""  # Slurm's release, such as 24.11


@frozen
class Slurm:
    prefix: str = ""  # empty where it is not installed
    release: str = ""
    lacks: tuple[str, ...] = ()  # of its files that pyxis is built and tried with
    config_file: str = ""
    plugstack: str = ""
    plugstack_from: str = ""  # the controller or a file server, if it is not the node's own
    includes_ours: bool = False
    pyxis: tuple[Plugin, ...] = ()
    jobs: tuple[str, ...] = ()  # read only where there is enroot or our pyxis


@frozen
class Enroot:
    program: str = ""
    enabled: bool = False  # by an earlier run
    managed: bool = False  # its packages are ours to upgrade and remove
    settings: dict[str, str] = field(default_factory=dict)  # of enroot.conf itself, with secrets masked
    has_runtime_path: bool = False  # there or in a drop-in
    pmi_hook: str = ""  # `link` as we make it, or else `file`
    own_files: dict[str, str] = field(default_factory=dict)  # path -> text
    storage: str = ""  # where our files put the users' directories
    lost_storage: bool = False  # it is not as we made it, as after its disk was wiped
    own_plugin: Plugin | None = None
    has_nvidia_cli: bool = False
    namespaces: UserNamespaces = field(default_factory=UserNamespaces)
    slurm: Slurm = field(default_factory=Slurm)
