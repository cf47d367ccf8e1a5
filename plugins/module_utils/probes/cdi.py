"""The CDI specs for nvidia.com/gpu, and the units that make them.

Specs are written by programs, one value to a line, so a search finds the few values that matter in YAML and JSON.
"""

from __future__ import annotations

import hashlib
import re

from ..catalog import layout, toolkit
from ..host import Host
from ..state.node import State
from ..state.services import Cdi, CdiSpec
from .unit_files import Units

MAX_SIZE = 8 * 1024 * 1024
STAMP = f"{layout.MANAGED_MARK}, made for "
KIND = re.compile(r"""(?:^|")kind"?: *["']?nvidia\.com/gpu(?![\w.-])""", re.MULTILINE)
VERSION = re.compile(r"""cdiVersion"?: *["']?v?([0-9.]+)""")
HOST_PATH = re.compile(r"""hostPath"?: *["']?(/[^\s"',]+)""")
DEVICE_NAME = re.compile(r"""(?<![\w/.-])name["']? *: *["']?([^\s"',}]+)""")
COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)


def device_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(DEVICE_NAME.findall(COMMENT.sub("", text))))


def _is_hand_made(text: str, names: tuple[str, ...]) -> bool:
    """nvidia-ctk writes no comment, names devices by index and UUID, and adds `all`."""
    if text.startswith(STAMP) or not names:
        return False
    return bool(COMMENT.search(text)) or "all" not in names or not all(map(toolkit.GENERATED_NAME.fullmatch, names))


def stamp(state: State) -> str:
    """The first line of a spec that is made now. It changes with the driver, the toolkit and the devices."""
    # The nodes include a capability for each MIG instance.
    nodes = sorted((each.path, each.major, each.minor) for each in state.devices)
    inputs = (state.driver.root, state.toolkit.version, nodes)
    return f"{STAMP}driver {state.driver.loaded_version}, {hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}\n"


def specs(host: Host, state: State) -> tuple[CdiSpec, ...]:
    found = []
    for path in (*host.paths(toolkit.STATIC_SPECS), *host.paths(toolkit.BOOT_SPECS)):
        text = host.read(path, MAX_SIZE) if path.endswith((".yaml", ".json")) else ""
        if KIND.search(text):
            version = VERSION.search(text)
            mounted = dict.fromkeys(HOST_PATH.findall(COMMENT.sub("", text)))
            missing = tuple(each for each in mounted if not host.exists(each))
            outdated = text.startswith(STAMP) and not text.startswith(stamp(state))
            names = device_names(text)
            number = version.group(1) if version else ""
            found.append(CdiSpec(path, number, missing, outdated, names, _is_hand_made(text, names)))
    return tuple(found)


def probe(host: Host, state: State, units: Units) -> Cdi:
    theirs = map(units.get, (toolkit.REFRESH_SERVICE, toolkit.REFRESH_PATH, toolkit.MIG_MANAGER))
    usable = {unit.name: unit.file for unit in theirs if unit.file and not unit.masked}
    return Cdi(
        specs=specs(host, state),
        managed=bool(units.get(toolkit.CDI_SERVICE).own),
        units=usable,
        refresh_enabled=toolkit.REFRESH_SERVICE in units.started_at_boot(triggered=False).intersection(usable),
    )
