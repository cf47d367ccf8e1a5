"""Apptainer on a node, whoever installed it."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...system.user_namespaces.state import UserNamespaces


@frozen
class Apptainer:
    program: str = ""
    enabled: bool = False  # by an earlier run
    managed: bool = False  # its package is ours to upgrade and remove
    jobs: tuple[str, ...] = ()  # Slurm's, read only where it is managed
    setuid: bool = False  # so that it needs no user namespace
    forbidden_by: str = ""  # its configuration file, if that says `allow user ns = no`
    namespaces: UserNamespaces = field(default_factory=UserNamespaces)
