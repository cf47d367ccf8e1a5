"""Fabric Manager, NVLSM and IMEX: what is on disk, for which driver, and what runs."""

from __future__ import annotations

import re
from dataclasses import replace

from ...base import layout
from ...base.host import Host
from ...base.setting import Setting
from ...base.text import fields, number
from ...node_state import State
from ...system.gpus.catalog import fabric
from ...system.gpus.catalog.fabric import FABRIC_DROP_IN, IMEX, MANAGER, NVLSM, SERVICES, Service
from ...system.gpus.probe import pci
from ...system.processes.probe import processes
from ...system.systemd.probe import systemd
from ...system.systemd.probe.unit_files import Unit, Units
from .state import Fabric, FabricUnit

DRIVER_VERSION = r"[4-9][0-9]{2}\.[0-9]{2,3}(?:\.[0-9]{2})?"
VERSION_TIMEOUT = 10
MAX_CONFIG_SIZE = 1024 * 1024
MODE = re.compile(r"[ \t]*(FABRIC_MODE)[ \t]*=[ \t]*([0-9]{1,9})\b")
MOMENTS = tuple(f"{each}TimestampMonotonic" for each in ("ActiveExit", "InactiveEnter", "InactiveExit"))


def _own_versions(host: Host, state: State, service: Service, program: str) -> set[str]:
    """The driver versions that the program goes by: asked if it can be run, else from its package or its bytes."""
    answer = host.run([program, "--version"], VERSION_TIMEOUT) if host.live else None
    if answer and answer.ok:
        return set(re.findall(rf"\s({DRIVER_VERSION})\b", answer.out))
    packaged = (each.version for name, each in state.platform.packages.items() if re.fullmatch(service.packages, name))
    found = set(re.findall(rf"\b{DRIVER_VERSION}\b", " ".join(packaged)))
    # A version that stands alone, as a constant does.
    constant = rf"""[\0"]({DRIVER_VERSION})(?=[\0"])""".encode()
    return found or {each.decode() for each in re.findall(constant, host.read_bytes(program) or b"")}


def _made_for(host: Host, state: State, service: Service, program: str) -> str:
    versions = _own_versions(host, state, service, program)
    if not versions:
        libraries = (host.resolve(f"/{directory}/{service.library}") for directory in layout.LIBRARY_DIRECTORIES)
        versions = set(re.findall(rf"\.so\.({DRIVER_VERSION})\b", " ".join(filter(host.exists, libraries))))
    return versions.pop() if len(versions) == 1 else ""


def _units(host: Host, units: Units) -> dict[str, FabricUnit]:
    gated = units.with_drop_in(FABRIC_DROP_IN)
    known = {component: units.get(service.unit) for component, service in SERVICES.items()}
    present = {component: unit for component, unit in known.items() if unit.file or unit.masked or unit.name in gated}
    # By their order, since systemd answers for an alias under the unit's own name.
    answers = iter(systemd.show(host, [unit.name for unit in present.values()], "ActiveState", *MOMENTS))
    found = {}
    for component, unit in present.items():
        shown = next(answers, {})
        ended, stopped, started = ((number(shown.get(each, "")) or 0) / 1e6 for each in MOMENTS)
        status, pause = shown.get("ActiveState") or "inactive", max(started - stopped, 0) if ended else None
        found[component] = FabricUnit(unit.file, unit.masked, unit.name in gated, status, started, pause)
    return found


def _manager_elsewhere(host: Host) -> str:
    service = SERVICES[MANAGER]
    for directory in processes.named(host, service.program):
        cgroup = processes.systemd_cgroup(host.read(f"{directory}/cgroup"))
        command = host.read(f"{directory}/cmdline")
        # Another probe of this node may be asking it for its version.
        if command and "--version" not in command and service.unit not in cgroup.split("/"):
            return cgroup
    return ""


def fabric_mode(host: Host, unit: Unit) -> Setting | None:
    """The last FABRIC_MODE of the file that the unit names to the daemon or to its start script."""
    given = re.search(r"\s(?:-c|--config|--fm-config-file)[\s=]+(/[^\s$%]+)(?!\S)", unit.value("ExecStart"))
    file = given[1] if given else fabric.MANAGER_CONFIG
    lines = enumerate(host.read(file, MAX_CONFIG_SIZE).split("\n"), 1)
    found = [Setting(file, line, *each.groups()) for line, text in lines if (each := MODE.match(text))]
    return found[-1] if found else None


def _has_umad(host: Host, release: str) -> bool:
    return "/ib_umad.ko" in host.read(f"/lib/modules/{release}/modules.dep")


def _imex_lacks(host: Host, unit: Unit) -> str:
    if unit.value("ExecStartPre"):  # some sites write the list there, which is after our condition
        return ""
    given = re.search(r"\s(?:-c|--config)[\s=]+(\S+)", unit.value("ExecStart"))
    config = given.group(1) if given else fabric.IMEX_CONFIG
    if re.search("[$%]", config):  # only systemd can tell
        return ""
    nodes = fields(host.read(config), "=").get("IMEX_NODE_CONFIG_FILE") or fabric.IMEX_NODES
    return "" if re.search(r"^\s*[^#\s]", host.read(nodes), re.MULTILINE) else nodes


def probe(host: Host, state: State, units: Units) -> Fabric:
    installed = {
        name: _made_for(host, state, service, program)
        for name, service in SERVICES.items()
        if (program := host.which(service.program))
    }
    if host.exists(fabric.NVLSM_PROGRAM):
        installed[NVLSM] = ""
    bridges = pci.nvlink5_bridges(host, state.gpus)
    kernels = state.kernels.installed if bridges or NVLSM in installed else ()
    is_noted = host.exists(fabric.JOINED_EARLIER)
    return Fabric(
        installed=installed,
        mode=fabric_mode(host, units.get(SERVICES[MANAGER].unit)) if MANAGER in installed else None,
        bridges=bridges,
        units=_units(host, units),
        manager_elsewhere=_manager_elsewhere(host) if bridges or state.nvswitches else "",
        left_alone=host.exists(layout.FABRIC_LEFT_ALONE),
        bridge_modules=tuple(name for name in fabric.BRIDGE_MODULES if host.exists(f"/sys/module/{name}")),
        umad_kernels=tuple(each.release for each in kernels if _has_umad(host, each.release)),
        imex_lacks=_imex_lacks(host, units.get(SERVICES[IMEX].unit)) if IMEX in installed else "",
        joined_earlier=tuple(host.read(fabric.JOINED_EARLIER).split()) if is_noted else None,
    )


def with_fabric(host: Host, state: State, units: Units) -> State:
    return replace(state, fabric=probe(host, state, units))
