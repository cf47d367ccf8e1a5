"""Reads an engine's files for the controller, which has the TOML library."""

from __future__ import annotations

import posixpath
from dataclasses import asdict
from typing import Any, Sequence

from .....base.errors import NodeError
from .....base.host import Host
from .....system.systemd.probe import systemd
from .....system.systemd.probe.unit_files import Units
from ... import catalog
from ...state import Docker, Engine
from ..change import encoded
from . import containers, engines
from .launch import matching, toolkit_program


def _likely_patterns(engine: Engine) -> list[str]:
    """What the plan will ask for, so that one execution is enough."""
    if engine.name in catalog.RANCHER:  # their main file holds the cluster's token
        return [f"{engine.drop_ins}/{catalog.RANCHER_DROP_IN}"]
    more = {
        catalog.CONTAINERD: [f"{posixpath.dirname(engine.config_file)}/conf.d/*.toml"],
        catalog.CRIO: [f"{engine.drop_ins}/*", f"{engine.drop_ins}/{catalog.CRIO_DROP_IN}"],
    }
    record = catalog.ENGINE_RECORD.format(name=engine.name)
    return [engine.config_file, record, *more.get(engine.name, ())] if engine.config_file else []


def read(host: Host, path: str) -> bytes | None:
    """The file's bytes, or None if there is no such file. One that cannot be read is refused."""
    data = host.read_bytes(path, catalog.MAX_SIZE + 1)
    if data is None and (host.exists(path) or not host.resolve(path)):
        raise NodeError(f"{path} is not a file that can be read. Move it aside, or run with become: true.")
    if data and len(data) > catalog.MAX_SIZE:
        raise NodeError(f"{path} cannot be read: it is larger than {catalog.MAX_SIZE // 1024} KiB.")
    return data


def find(host: Host, pattern: str) -> dict[str, bytes]:
    paths = [pattern]
    if "*" in pattern:
        paths = [path for path in matching(host, pattern) if host.read_bytes(path, 1) is not None]
    if len(paths) > catalog.MAX_FILES:
        raise NodeError(f"{pattern} matches more than {catalog.MAX_FILES} files.")
    found = ((path, read(host, path)) for path in paths)
    return {path: data for path, data in found if data is not None}


def engine_now(host: Host, name: str) -> tuple[Engine, Docker]:
    units = Units(host)
    with systemd.require_answers(host):
        docker = engines.docker(host, units) if name == catalog.DOCKER else Docker()
        return engines.one(host, units, name, docker), docker


def report(host: Host, name: str, patterns: Sequence[str]) -> dict[str, Any]:
    return report_on(host, *engine_now(host, name), patterns)


def report_on(host: Host, engine: Engine, docker: Docker, patterns: Sequence[str] = ()) -> dict[str, Any]:
    return {
        "engine": asdict(engine),
        "docker": asdict(docker),
        "runtime": toolkit_program(host, catalog.RUNTIME_PROGRAM),
        "in_use": containers.runtimes_in_use(host, engine.config_file) if engine.name == catalog.DOCKER else [],
        "found": {each: encoded(find(host, each)) for each in patterns or _likely_patterns(engine)},
    }
