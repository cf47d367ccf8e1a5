"""Finds the container engines, with their settings and whether they run."""

from __future__ import annotations

import json
import posixpath
import re
from dataclasses import replace
from typing import Any

from .....base import layout, toml_edit, toml_values
from .....base.errors import NodeError
from .....base.host import NOT_RUN, Host, Result
from .....base.redact import scrubbed
from .....system.systemd.probe import systemd
from .....system.systemd.probe.commands import option_values
from .....system.systemd.probe.unit_files import Units
from ... import catalog
from ...catalog import CONTAINERD, CRIO, DOCKER, KINDS, MAX_SIZE, RANCHER, RUNTIME
from ...state import Docker, Engine
from .. import daemon_json
from ..secrets import without_secrets
from . import containerd, diagnosis, launch, memlock, rancher, versions

DOCKER_INFO_TIMEOUT = 20
CTR_TIMEOUT = 10
# In `ctr plugins ls --detailed`. A plugin that is only switched off says "skip plugin".
PLUGIN_ERROR = re.compile(r"^\s*Message:\s+(?!.*skip plugin)(.+)", re.MULTILINE)


def names(host: Host) -> tuple[str, ...]:
    found = [name for name, kind in KINDS.items() if versions.find(host, kind.program)]
    return (*found, "docker-snap") if host.exists("/snap/docker/current") else tuple(found)


def command_line(host: Host, units: Units, unit: str, name: str) -> tuple[str, ...]:
    return launch.launch_of(host, units, unit, name).argv


def restart_due(host: Host, name: str, unit: str) -> bool:
    owed_by = host.read(catalog.RESTART_DUE.format(name=name))
    return bool(owed_by) and owed_by == systemd.invocation(host, unit)


def docker_info(host: Host) -> dict[str, Any]:
    """`docker info`, or nothing without an answer. Ask only a running engine: the socket starts a stopped one."""
    argv = ["docker", "--host", "unix:///var/run/docker.sock", "info", "--format", "{{json .}}"]
    result = host.run(argv, DOCKER_INFO_TIMEOUT)
    return dict(json.loads(result.out)) if result.ok and result.out.startswith("{") else {}


def _with_live_answers(host: Host, configured: Docker) -> Docker:
    if not systemd.invocation(host, layout.DOCKER_SERVICE):
        return configured
    info = docker_info(host)
    return replace(
        configured,
        running=True,
        answers=bool(info.get("Runtimes")),
        runtimes=tuple(sorted(info.get("Runtimes") or ())),
        default_runtime=info.get("DefaultRuntime", ""),
        running_containers=info.get("ContainersRunning", 0) + info.get("ContainersPaused", 0),
    )


def docker(host: Host, units: Units) -> Docker:
    started = launch.launch_of(host, units, layout.DOCKER_SERVICE, DOCKER)
    argv = started.argv
    found = Docker(
        program=versions.find(host, "dockerd"),
        config_file=started.option("--config-file") or Docker.config_file,
        flag_runtimes=tuple(value.partition("=")[0] for value in option_values(argv, "--add-runtime")),
        flag_default_runtime=started.option("--default-runtime"),
        flag_features=bool(option_values(argv, "--feature")),
    )
    data = host.read_bytes(found.config_file, MAX_SIZE + 1)
    found = replace(found, config_readable=data is not None or not host.exists(found.config_file))
    try:
        config, __ = daemon_json.as_dockerd_reads(found.config_file, data or b"")
    except NodeError as error:
        return _with_live_answers(host, replace(found, config_error=str(error)))
    runtimes = config.get("runtimes") or {}
    configured = RUNTIME in (*runtimes, *found.flag_runtimes)
    program = str(runtimes[RUNTIME].get("path", "")) if isinstance(runtimes.get(RUNTIME), dict) else ""
    lost = started.programs(host, found.program).lost(program)
    return _with_live_answers(host, replace(found, runtime_configured=configured, lost_program=lost))


def print_settings(host: Host, engine: Engine) -> Result:
    """What containerd or CRI-O makes of its files, imports and drop-ins included."""
    # The daemons start without their main file, and these commands do not.
    main = engine.config_file if host.exists(engine.config_file) else "/dev/null"
    if engine.name == CONTAINERD:
        return host.run([engine.program, "--config", main, "config", "dump"])
    return host.run([engine.program, "--config", main, "--config-dir", engine.drop_ins, "config"])


def _lists_runtime(entries: list[toml_edit.Entry]) -> bool:
    return any(each.is_header and each.key[-2:] == ("runtimes", RUNTIME) for each in entries)


def with_settings(engine: Engine, printed: str) -> Engine:
    """The engine with the settings in that TOML. It is read key by key, since k3s may have written a table twice."""
    entries = toml_edit.entries_if_shallow(printed)
    default, socket, cri_disabled = "", "", False
    cgroup: dict[str, bool] = {}
    for entry in entries:
        key, value = entry.key, toml_values.value_of(printed[entry.value_start : entry.end])
        text = value if isinstance(value, str) else ""
        if key[2:4] == ("containerd", "runtimes") and len(key) > 4:
            is_on = value is True and key[-1].lower() == "systemdcgroup"
            cgroup[key[4]] = cgroup.get(key[4], False) or is_on
        elif key[-1:] in (("default_runtime",), ("default_runtime_name",)):
            default = default or text
        elif ".".join(("", *key)).endswith(".grpc.address") and text.startswith("/"):
            socket = socket or text
        elif key == ("disabled_plugins",) and isinstance(value, list):
            cri_disabled = any(each in catalog.CRI_NAMES for each in value)
    return replace(
        engine,
        inspected=True,
        cri_disabled=cri_disabled,
        runtime_configured=_lists_runtime(entries),
        default_runtime=default,
        systemd_cgroup=cgroup,
        socket=socket,
    )


def _stray_directories(engine: Engine) -> list[str]:
    return [f"{posixpath.dirname(engine.config_file)}/{each}" for each in catalog.STRAY_DIRECTORIES]


def files_of(host: Host, engine: Engine) -> list[str]:
    """The texts of its main file and of the drop-ins in the usual places."""
    drop_ins = [path for each in (engine.drop_ins, *_stray_directories(engine)) if each for path in host.paths(each)]
    return [host.read(path, MAX_SIZE) for path in (engine.config_file, *drop_ins[: catalog.MAX_FILES])]


def _asked(host: Host, engine: Engine) -> tuple[Engine, str]:
    """The engine with the settings that it prints itself, and what it printed."""
    # A pipe in the file's place would keep the engine reading until the time-out.
    unreadable = host.exists(engine.config_file) and host.read_bytes(engine.config_file, 1) is None
    if not host.live or unreadable:
        return engine, ""
    result = print_settings(host, engine)
    if result.ok:
        return with_settings(engine, result.out), result.out
    # A time-out or a signal says nothing of its files.
    if "permission denied" in result.err or result.timed_out or result.rc == NOT_RUN or result.rc < 0:
        return engine, ""
    return replace(engine, inspected=True, config_error=without_secrets(result.complaint, files_of(host, engine))), ""


def _with_ignored_files(host: Host, engine: Engine) -> Engine:
    if not engine.inspected or engine.config_error or engine.runtime_configured:
        return engine
    files = (path for each in _stray_directories(engine) for path in host.paths(each, "*.toml"))
    ignored = (each for each in files if _lists_runtime(toml_edit.entries_if_shallow(host.read(each, MAX_SIZE))))
    return replace(engine, ignored_files=tuple(ignored))


def _as_generated(host: Host, engine: Engine, started: launch.Launch) -> Engine:
    """k3s or RKE2, with the settings that it wrote for containerd when it last started."""
    folder, programs = rancher.directory(host, engine, started), started.programs(host, engine.program)
    if cause := rancher.leaves_out_runtimes(host, engine, rancher.template(host, folder)):
        return replace(engine, inspected=True, config_error=cause)
    generated = host.read(f"{folder}/config.toml", MAX_SIZE)
    cri = containerd.cri_settings_in(generated)
    return replace(
        with_settings(engine, generated) if generated else engine,
        faults=tuple(rancher.faults(host, engine, started, folder, programs)),
        lost_program=programs.lost(containerd.nvidia_program(cri)),
        memlock=memlock.of_containerd(host, cri),
    )


def cri_error(host: Host, engine: Engine) -> str | None:
    """Why the CRI plugin of a running containerd did not load: it runs on without. None if it cannot be asked."""
    where = ["--address", engine.socket] if engine.socket else []
    plugins = ["id==cri", "type==io.containerd.cri.v1"]
    listing = host.run(["ctr", *where, "plugins", "ls", "--detailed", *plugins], CTR_TIMEOUT)
    if not listing.ok:
        return None
    said = PLUGIN_ERROR.search(listing.out)
    return scrubbed(said[1].strip()) if said else ""


def _unit(host: Host, units: Units, name: str) -> str:
    """The engine's unit. Of RKE2's two, it is the one that runs, or else the one that is enabled."""
    present = [unit for unit in KINDS[name].units if units.get(unit).file]
    if len(present) > 1:
        enabled = units.started_at_boot()
        present.sort(key=lambda unit: (not systemd.invocation(host, unit), unit not in enabled))
    return "".join(present[:1])


def _configured(host: Host, engine: Engine, started: launch.Launch) -> Engine:
    name = engine.name
    engine = replace(
        engine,
        config_file=started.option("--config", "-c") or KINDS[name].config_file,
        flag_default_runtime=started.option("--default-runtime"),
    )
    if name in RANCHER:
        return _as_generated(host, replace(engine, drop_ins=f"{engine.config_file}.d"), started)
    if name == CRIO:
        engine = replace(engine, drop_ins=started.option("--config-dir", "-d") or catalog.CRIO_DROP_INS)
    if name == CONTAINERD:
        has_kubelet = bool(versions.find(host, "kubelet"))
        other_cri = any(versions.find(host, each) for each in catalog.OTHER_CRI_PROGRAMS)
        for_docker = bool(versions.find(host, "dockerd")) and not has_kubelet
        engine = replace(engine, only_for_docker=for_docker, serves_kubelet=has_kubelet and not other_cri)
    if not engine.program or name not in (CRIO, CONTAINERD):
        return engine
    engine, printed = _asked(host, engine)
    if name == CRIO:
        return _with_ignored_files(host, diagnosis.of_crio(host, engine, started))
    return _with_ignored_files(host, diagnosis.of_containerd(host, engine, started, printed))


def _with_reason_to_be_down(host: Host, units: Units, engine: Engine) -> Engine:
    if engine.running or not engine.unit:
        return engine
    names = [engine.unit, engine.unit.replace(".service", ".socket")]
    shown = {each.get("Id"): each for each in systemd.show(host, names, "ActiveState", "NRestarts")}
    service, socket = (shown.get(name, {}) for name in names)
    return replace(
        engine,
        enabled=not units.started_at_boot(triggered=False).isdisjoint(names),
        keeps_failing=service.get("ActiveState") == "activating" and service.get("NRestarts", "0") != "0",
        starts_on_demand=socket.get("ActiveState") == "active",
    )


def one(host: Host, units: Units, name: str, dockerd: Docker) -> Engine:
    """One engine, which need not be installed yet."""
    unit = _unit(host, units, name)
    engine = replace(
        versions.installed(host, name),
        unit=unit,
        restart_due=restart_due(host, name, unit),
        restart_cut_short=host.exists(catalog.RESTARTING.format(name=name)),
    )
    started = launch.launch_of(host, units, unit, name)
    if name == DOCKER:
        engine = replace(
            engine,
            config_file=dockerd.config_file,
            flag_default_runtime=dockerd.flag_default_runtime,
            inspected=dockerd.config_readable,
            config_error=dockerd.config_error,
            runtime_configured=dockerd.runtime_configured,
            lost_program=dockerd.lost_program,
            default_runtime=dockerd.default_runtime,
            running=dockerd.running,
            busy=dockerd.running and (not dockerd.answers or dockerd.running_containers > 0),
        )
        engine = diagnosis.of_docker(host, engine, started) if engine.program else engine
    else:
        running = bool(systemd.invocation(host, unit))
        commands = (host.read(f"{each}/comm") for each in host.paths("/proc", "[0-9]*")) if running else ()
        busy = any(each.startswith(KINDS[name].monitor) for each in commands)
        engine = _configured(host, replace(engine, running=running, busy=busy), started)
    if not unit or not engine.program:
        return engine
    of_unit = launch.faults(units.get(unit), started.programs(host, engine.program))
    return replace(engine, faults=(*of_unit, *engine.faults))


def _with_cri_error(host: Host, engine: Engine) -> Engine:
    in_use = engine.runtime_configured and not engine.only_for_docker and not engine.cri_disabled
    asks = engine.name == CONTAINERD and engine.running and in_use
    return replace(engine, cri_error=cri_error(host, engine)) if asks else engine


def probe(host: Host, units: Units, dockerd: Docker) -> dict[str, Engine]:
    found = (one(host, units, name, dockerd) for name in names(host) if name in KINDS)
    return {each.name: _with_reason_to_be_down(host, units, _with_cri_error(host, each)) for each in found}
