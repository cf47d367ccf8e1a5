"""A MIG layout as people write it, and as the node stores it."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import asdict
from typing import Any, Mapping, Sequence

from ...base import values
from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus import gpu_choice
from ...system.stored_config.catalog import MIG, config_path
from . import names
from .catalog import MOST_SLICES
from .state import Entry

KEYS = ("gpus", "devices", "enabled", "device_filter")
MAX_ENTRIES = 256
EXAMPLE = "[{gpus: all, devices: {3g.20gb: 2}}]"
DEVICE_FILTER = r"(?:0x)?([0-7][0-9a-f]{3})(?:10de)?(?::(?:0x)?([0-9a-f]{4})(?:[0-9a-f]{4})?)?"


def _device(name: str) -> str:
    # No GPU lists its compute instances before the GPU instance exists. NVIDIA's go-nvlib has this rule too.
    part, profile = names.split(name)
    if names.slices(profile) + 1 < 2 * part < 2 * names.slices(profile):
        raise NodeError(f"a {profile} has no compute instance of {part} slices, only up to half of it or the whole.")
    return names.joined(part, profile)


def _devices(where: str, given: Any) -> dict[str, int]:
    if not isinstance(given, Mapping):
        raise NodeError(f"{where}: devices must map profiles to counts, as in {{3g.20gb: 2}}.")
    counts: Counter[str] = Counter()
    for name, count in given.items():
        try:
            profile = _device(str(name))
        except NodeError as error:
            raise NodeError(f"{where}: {error}") from error
        counts[profile] += int(values.matching(f"{where}: the count of {profile}", count, "[0-9]{1,2}", "0 to 7"))
    if counts and not +counts:
        raise NodeError(f"{where}: every count is 0. For MIG with no device, give devices: {{}}.")
    needed = sum(names.split(name)[0] * count for name, count in counts.items())
    if needed <= MOST_SLICES:  # a GPU instance may not be filled
        needed = sum(names.slices(profile) for profile, __ in names.grouped(counts))
    if needed > MOST_SLICES:
        raise NodeError(
            f"{where}: {names.described(True, +counts)} takes {needed} compute slices, "
            f"and no GPU has more than {MOST_SLICES}."
        )
    return dict(sorted((+counts).items()))


def _device_filter(where: str, given: str) -> str:
    found = re.fullmatch(DEVICE_FILTER, given.lower())
    if not found:
        raise NodeError(f"{where}: the device filter {given[:60]!r} is no NVIDIA PCI id such as '0x233010DE'.")
    return ":".join(filter(None, found.groups()))


def _entry(where: str, given: Any) -> Entry:
    if not isinstance(given, Mapping):
        raise NodeError(f"{where} must be a mapping, as in {EXAMPLE}.")
    for key in given:
        values.choice(f"A key of {where}", key, KEYS)
    given = {values.text(key).lower(): value for key, value in given.items()}
    enabled = values.switch(f"{where}: enabled", given.get("enabled")) is not False
    if enabled and given.get("devices") is None:
        raise NodeError(f"{where} has no devices. Give some, as in {{3g.20gb: 2}}, or enabled: false.")
    devices = _devices(where, {} if given.get("devices") is None else given["devices"])
    if devices and not enabled:
        raise NodeError(f"{where} has devices and enabled: false, which cannot go together.")
    return Entry(
        gpus=tuple(gpu_choice.selectors(f"{where}: gpus", given.get("gpus"))),
        enabled=enabled,
        devices=devices,
        device_filter=tuple(_device_filter(where, each) for each in values.id_items(given.get("device_filter"))),
    )


def parse_layout(name: str, given: Any) -> list[Entry]:
    if not isinstance(given, (list, tuple)) or len(given) > MAX_ENTRIES:
        raise NodeError(f"{name} must be a list of at most {MAX_ENTRIES} entries, as in {EXAMPLE}.")
    return [_entry(f"entry {number} of {name}", each) for number, each in enumerate(given, 1)]


def as_data(layout: Sequence[Entry]) -> list[dict[str, Any]]:
    return [{**asdict(each), "gpus": list(each.gpus), "device_filter": list(each.device_filter)} for each in layout]


def stored_layout(state: State) -> list[Entry]:
    stored = state.parts.get(MIG)
    if stored and stored.error:
        raise NodeError(stored.error)
    return parse_layout(config_path(MIG), stored.config.get("layout", []) if stored else [])


def earlier_layout(state: State) -> list[Entry]:
    """The stored layout, or none if that is damaged."""
    try:
        return stored_layout(state)
    except NodeError:  # the doctor reports it, and the role replaces it
        return []
