"""DCGM's config as people type it, and the command lines that the services get from it."""

from __future__ import annotations

import ipaddress
from dataclasses import asdict, dataclass
from typing import Any, Mapping, Sequence

from ...base import values
from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus.catalog.daemons import DCGM_EXPORTER_UNIT, DCGM_UNIT
from ...system.packages.catalog.platforms import NVIDIA_URL
from ...system.packages.lockstep import LATEST
from ..driver import resolver
from . import catalog
from .state import Listen

PREFIX = "nvidia_dcgm_"
ENGINE_PORT, EXPORTER_PORT, LAST_PORT = 5555, 9400, 65535
LOCAL = "127.0.0.1"
# It is the driver's repository, so these count where DCGM's own are not set.
OF_THE_DRIVER = {
    "manage_repository": "nvidia_driver_manage_repositories",
    "repository_url": "nvidia_driver_repository_url",
    "key_fingerprint": "nvidia_driver_key_fingerprint",
}


@dataclass(frozen=True)
class PackageConfig:
    version: str  # a number, `latest`, or empty to keep what is installed
    proprietary: bool
    exporter: bool
    exporter_version: str
    device_ids: Sequence[str]
    manage_repository: bool
    url: str
    fingerprint: str


def listen(name: str, value: object, port: int) -> Listen:
    """Reads ADDRESS, PORT or ADDRESS:PORT. With the colon and no address it is every address, as in dcgm-exporter."""
    typed = values.text(value).lower().replace("localhost", LOCAL)
    address, colon, number = (typed, "", "") if typed.endswith("]") else typed.rpartition(":")
    if not colon and not typed.isdigit():
        address, number = typed, ""
    try:
        bare = address[1:-1] if address.startswith("[") and address.endswith("]") else address.replace(":", "?")
        found = Listen(str(ipaddress.ip_address(bare or ("0.0.0.0" if colon else LOCAL))), int(number or port))
    except ValueError:
        found = Listen("", 0)
    if not 0 < found.port <= LAST_PORT or "%" in typed:
        raise NodeError(f"{PREFIX}{name} is {values.text(value)!r}, but must be an address such as {LOCAL}:{port}.")
    return found


def _version(name: str, value: object) -> str:
    pattern = rf"((1:)?4\.[0-9]{{1,3}}\.[0-9]{{1,4}}(-[\w.]+)?|{LATEST})?"
    typed = values.matching(PREFIX + name, values.text(value).lower().lstrip("v"), pattern, f"{LATEST}, or as in 4.5.2")
    return typed.rpartition(":")[2]


def read_packages(state: State, variables: dict[str, Any], given: dict[str, Any]) -> PackageConfig:
    def either(name: str) -> str:
        own = values.text(given[name])
        return values.text(variables[OF_THE_DRIVER[name]]) if own.lower() in ("", "auto") else own

    fingerprint = either("key_fingerprint")
    present = [] if variables["image"] else [gpu.device_id for gpu in state.own_gpus]
    return PackageConfig(
        version=_version("version", given["version"]),
        proprietary=values.switch(f"{PREFIX}proprietary", given["proprietary"]) is not False,
        exporter=bool(values.switch(f"{PREFIX}exporter", given["exporter"])),
        exporter_version=_version("exporter_version", given["exporter_version"]),
        device_ids=list(resolver.must_work(variables["target_gpus"], present)),
        manage_repository=values.switch(f"{PREFIX}manage_repository", either("manage_repository")) is not False,
        url=values.url(f"{PREFIX}repository_url", either("repository_url") or NVIDIA_URL),
        fingerprint=fingerprint and values.fingerprint(f"{PREFIX}key_fingerprint", fingerprint),
    )


def read_config(given: dict[str, Any], wanted: PackageConfig) -> dict[str, Any]:
    """What /etc/gpunode/dcgm.json holds."""
    engine = listen("listen", given["listen"], ENGINE_PORT)
    exporter = listen("exporter_listen", given["exporter_listen"], EXPORTER_PORT)
    if ":" in engine.address:
        raise NodeError(f"{PREFIX}listen is {engine}, but must be an IPv4 address.")
    if wanted.exporter and engine.port == exporter.port:
        raise NodeError(f"{PREFIX}listen and {PREFIX}exporter_listen both have port {engine.port}. Change one.")
    path = values.matching(f"{PREFIX}exporter_counters", given["exporter_counters"], r"(/[\w.+/-]+)?", "a path")
    return {
        "engine": asdict(engine),
        "exporter": asdict(exporter) if wanted.exporter else None,
        "counters": path or catalog.COUNTERS,
    }


def set_variables(wanted: PackageConfig, config: dict[str, Any]) -> list[str]:
    """The variables that are set, of those that only a DCGM of ours can honour."""
    moved = Listen(**config["engine"]) != Listen(LOCAL, ENGINE_PORT)
    found = {"version": wanted.version, "exporter": wanted.exporter, "listen": moved}
    return [PREFIX + name for name, is_set in found.items() if is_set]


def notes_on_unused(given: dict[str, Any], wanted: PackageConfig) -> list[str]:
    """A note for the exporter's settings, where there is to be no exporter."""
    moved = listen("exporter_listen", given["exporter_listen"], EXPORTER_PORT) != Listen(LOCAL, EXPORTER_PORT)
    if wanted.exporter or not (moved or wanted.exporter_version or values.text(given["exporter_counters"])):
        return []
    return [f"The {PREFIX}exporter_* variables have no effect without {PREFIX}exporter: true."]


def commands(config: Mapping[str, Any]) -> dict[str, list[str]]:
    """Unit -> NVIDIA's own command line, with the addresses added."""
    engine = Listen(**config["engine"])
    bound = "ALL" if engine.address == "0.0.0.0" else engine.address
    program = ["/usr/bin/nv-hostengine", "-n", "--service-account", "nvidia-dcgm"]
    found = {DCGM_UNIT: [*program, "-b", bound, "-p", str(engine.port)]}
    if config["exporter"]:
        # Without -r, the exporter would run a second engine inside itself.
        addresses = ["-a", str(Listen(**config["exporter"])), "-r", str(engine.from_here)]
        found[DCGM_EXPORTER_UNIT] = ["/usr/bin/dcgm-exporter", "-f", config["counters"], *addresses]
    return found


def to_start(state: State, config: Mapping[str, Any], running: Mapping[str, list[str]], replaced: bool) -> list[str]:
    """The units to start anew, by their present command lines. The exporter cannot outlive its engine."""
    due: list[str] = []
    for unit, command in commands(config).items():
        arguments = command[1:]
        current = state.systemd.active.get(unit) == "active" and running[unit][-len(arguments) :] == arguments
        if unit in state.dcgm.masked:
            break
        if due or replaced or not current:
            due.append(unit)
    return due
