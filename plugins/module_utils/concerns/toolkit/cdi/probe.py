"""The CDI specs for nvidia.com/gpu, and the units that make them.

Specs are written by programs, one value to a line, so a search finds the few values that matter in YAML and JSON.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import stat
from dataclasses import replace
from typing import Iterable

from ....base import layout, toml_values
from ....base.host import Host
from ....base.text import is_before
from ....node_state import State
from ....system.systemd.probe.unit_files import Units
from .. import catalog
from ..state import Cdi, CdiPath, CdiSpec

MAX_SIZE = 8 * 1024 * 1024
STAMP = f"{layout.MANAGED_MARK}, made for "
KIND = re.compile(r"""(?:^|")kind"?: *["']?nvidia\.com/gpu(?![\w.-])""", re.MULTILINE)
VERSION = re.compile(r"""cdiVersion"?: *["']?v?([0-9.]+)""")
HOST_PATH = re.compile(r"""hostPath"?: *["']?(/[^\s"',]+)""")
DEVICE_NAME = re.compile(r"""(?<![\w/.-])name["']? *: *["']?([^\s"',}]+)""")
COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)
LIST_ITEM = re.compile(r"^[ \t]*- |\{", re.MULTILINE)
CDI_KEY = re.compile(r"""(?<![\w/.-])(path|hostPath|major|minor)"?: *["']?([^\s"',}]+)""")


def version_of(text: str) -> str:
    found = VERSION.search(text)
    return found.group(1) if found else ""


def device_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(DEVICE_NAME.findall(COMMENT.sub("", text))))


def _is_hand_made(text: str, names: tuple[str, ...]) -> bool:
    """Whether it differs from nvidia-ctk's, which has no comment, names devices by index and UUID, and adds `all`."""
    if text.startswith(STAMP) or not names:
        return False
    as_generated = "all" in names and len(names) > 1 and all(map(catalog.GENERATED_NAME.fullmatch, names))
    return bool(COMMENT.search(text)) or not as_generated


def recorded_paths(text: str) -> dict[str, str]:
    """The host's path of each node and hook in a spec -> major:minor, where it gives them."""
    found = {}
    for item in (dict(CDI_KEY.findall(each)) for each in LIST_ITEM.split(text)):
        if item.get("path", "").startswith("/"):
            numbers = f"{item['major']}:{item.get('minor', '0')}" if item.get("major", "0") != "0" else ""
            found[item.get("hostPath", item["path"])] = numbers
    return found


def _compared(host: Host, spec: str, path: str, recorded: str) -> CdiPath:
    found = host.stat(path)
    numbers = f"{os.major(found.st_rdev)}:{os.minor(found.st_rdev)}" if found and stat.S_ISCHR(found.st_mode) else ""
    return CdiPath(spec, path, found is not None, recorded, numbers)


def paths(host: Host, spec: str, text: str) -> list[CdiPath]:
    return [_compared(host, spec, *each) for each in recorded_paths(text).items()]


def is_ours(host: Host, path: str) -> bool:
    return host.read(path, len(STAMP)) == STAMP


def stamp(state: State, others: Iterable[CdiSpec] = ()) -> str:
    """The first line of a new spec. It changes with the driver, the toolkit, the devices and other specs' claims."""
    # The nodes include a capability for each MIG instance.
    nodes = sorted((each.path, each.major, each.minor) for each in state.devices)
    claimed = sorted({name for each in others for name in each.claims})
    inputs = (state.driver.root, state.toolkit.version, nodes, *claimed)
    return f"{STAMP}driver {state.driver.loaded_version}, {hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}\n"


def _claims(host: Host, spec: CdiSpec, text: str) -> tuple[str, ...]:
    """The names of a sound hand-made spec that ours would hide, since engines prefer /var/run/cdi."""
    if not spec.hand_made or spec.missing or not spec.path.startswith(catalog.STATIC_SPECS):
        return ()
    if not all(each.exists and not each.is_renumbered for each in paths(host, spec.path, COMMENT.sub("", text))):
        return ()
    patterns = (catalog.GENERATED_NAME, catalog.TYPED_NAME)
    return tuple(name for name in spec.names if any(each.fullmatch(name) for each in patterns))


def specs(host: Host, state: State) -> tuple[CdiSpec, ...]:
    found: list[CdiSpec] = []
    for path in (*host.paths(catalog.STATIC_SPECS), *host.paths(catalog.BOOT_SPECS)):
        text = host.read(path, MAX_SIZE) if path.endswith((".yaml", ".json")) else ""
        if KIND.search(text):
            mounted = dict.fromkeys(HOST_PATH.findall(COMMENT.sub("", text)))
            missing = tuple(each for each in mounted if not host.exists(each))
            outdated = text.startswith(STAMP) and not text.startswith(stamp(state, found))
            names = device_names(text)
            spec = CdiSpec(path, version_of(text), missing, outdated, names, _is_hand_made(text, names))
            found.append(replace(spec, claims=_claims(host, spec, text)))
    return tuple(found)


def probe(host: Host, state: State, units: Units) -> Cdi:
    theirs = map(units.get, (catalog.REFRESH_SERVICE, catalog.REFRESH_PATH, catalog.MIG_MANAGER))
    usable = {unit.name: unit.file for unit in theirs if unit.file and not unit.masked}
    version = state.engine_details[catalog.PODMAN].version if catalog.PODMAN in state.engine_details else ""
    return Cdi(
        specs=specs(host, state),
        managed=bool(units.get(layout.CDI_SERVICE).own),
        units=usable,
        refresh_enabled=catalog.REFRESH_SERVICE in units.started_at_boot(triggered=False).intersection(usable),
        podman_directories=podman_directories(host, version) if version else None,
    )


def podman_directories(host: Host, version: str) -> tuple[str, ...]:
    """Where Podman looks for specs, for root and for every user whose own containers.conf does not say otherwise."""
    found = [catalog.STATIC_SPECS, catalog.BOOT_SPECS]
    if is_before(version, catalog.PODMAN_HAS_SPEC_SETTING):
        return tuple(found)
    if is_before(version, catalog.PODMAN_READS_BOOT_SPECS_AGAIN):
        found.remove(catalog.BOOT_SPECS)
    appends = False
    for path in (*catalog.PODMAN_SETTINGS, *host.paths(layout.PODMAN_DROP_INS, "*.conf")):
        # Directories, and perhaps a table that makes this list and every later one add to the former.
        config = toml_values.load_if_valid(host.read(path, catalog.MAX_SIZE))
        if isinstance(members := toml_values.setting(config, "engine", "cdi_spec_dirs"), list):
            switches = (toml_values.setting(each, "append") for each in members)
            appends = next((each for each in switches if isinstance(each, bool)), appends)
            listed = [
                re.sub("^/run/", "/var/run/", posixpath.normpath(each)) for each in members if isinstance(each, str)
            ]
            found = [*found, *listed] if appends else listed
    return tuple(dict.fromkeys(found))
