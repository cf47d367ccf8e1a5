"""Settings as people type them, turned into rules: GPUs, and one spelling of each value."""

from __future__ import annotations

import re
from typing import Any, Callable, Dict, Mapping, Sequence

from ...base import values
from ...base.errors import NodeError
from ...system.gpus import gpu_choice
from . import catalog
from .catalog import APPLICATION, COMPUTE, DEFAULT, ECC, LOCKED, LOCKED_MEMORY, MAX, MIN, OFF, ON, POWER

Rule = Dict[str, Any]
MAX_RULES = 256
CLOCK = r"(min|max|[0-9]{1,5})(?: ?mhz)?"
TURNED_OFF = (DEFAULT, OFF, "false", "no", "none")
MODE_NAMES = {"0": DEFAULT, "2": "prohibited", "3": catalog.EXCLUSIVE, "exclusive": catalog.EXCLUSIVE}


def _refusal(name: str, given: str, expected: str) -> NodeError:
    return NodeError(f"{name} is {given[:80]!r}, but must be {expected}, or default.")


def _power(name: str, given: str) -> str:
    found = re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]{1,2})?) ?(?:w|watts?)?", given)
    if found and float(found[1]):
        return f"{float(found[1]):g}"
    if given in (MIN, MAX):
        return given
    raise _refusal(name, given, "watts such as 300 or '300 W', min, max")


def _clocks(given: str) -> list[str]:
    """The one or two clocks in the text, or none if it is anything else."""
    found = re.fullmatch(rf"{CLOCK}(?: ?[,-] ?{CLOCK})?", given)
    clocks = filter(None, found.groups()) if found else ()
    return [(each.lstrip("0") or MIN) for each in clocks]


def _application(name: str, given: str) -> str:
    clocks = [MAX, MAX] if given == MAX else _clocks(given)
    if len(clocks) != 2:
        raise _refusal(name, given, "the memory and the graphics clock in MHz such as '1215,1410', max")
    return ",".join(clocks)


def _lock(name: str, given: str) -> str:
    clocks = _clocks(given)
    ranks = [int({MIN: "0", MAX: "100000"}.get(each, each)) for each in clocks]
    if not clocks or ranks != sorted(ranks):
        raise _refusal(name, given, "a clock in MHz such as 1410, the lowest and the highest such as '210,1410', max")
    return f"{clocks[0]},{clocks[-1]}"


def _ecc(name: str, given: str) -> str:
    state = {**values.SWITCH, "enabled": True, "disabled": False}.get(given)
    if state is None and given != DEFAULT:
        raise _refusal(name, given, "on, off")
    return DEFAULT if state is None else ON if state else OFF


def _compute(name: str, given: str) -> str:
    return values.choice(name, MODE_NAMES.get(given, re.sub("[ -]", "_", given)), catalog.COMPUTE_MODES)


READERS: dict[str, Callable[[str, str], str]] = {
    POWER: _power,
    APPLICATION: _application,
    LOCKED: _lock,
    LOCKED_MEMORY: _lock,
    COMPUTE: _compute,
    ECC: _ecc,
}


def _settings(prefix: str, given: Mapping[str, Any]) -> dict[str, str]:
    cleaned = {}
    for setting, read in READERS.items():
        value = given.get(setting)
        text = ",".join(map(values.text, value)) if isinstance(value, (list, tuple)) else values.text(value)
        if text := " ".join(text.lower().split()):
            cleaned[setting] = DEFAULT if text in TURNED_OFF and setting != ECC else read(prefix + setting, text)
    return cleaned


def normalized(setting: str, value: object) -> str | None:
    """One setting's value in its one spelling, or None if it is empty."""
    return _settings("", {setting: value}).get(setting)


def refuse_conflict(where: str, wanted: Mapping[str, str]) -> None:
    if DEFAULT not in (wanted.get(APPLICATION, DEFAULT), wanted.get(LOCKED, DEFAULT)):
        raise NodeError(
            f"{where} would have both {APPLICATION} and {LOCKED}, and a lock overrides the application clocks. "
            "Drop one, or set it to default there."
        )


def _listed(name: str, given: Any) -> list[Rule]:
    if not isinstance(given, (list, tuple)) or len(given) > MAX_RULES:
        raise NodeError(f"{name} must be a list of at most {MAX_RULES} entries, each with gpus and settings.")
    listed = []
    for index, entry in enumerate(given):
        place = f"{name}[{index}]"
        if not isinstance(entry, Mapping) or entry.get("gpus") is None:
            raise NodeError(f"{place} has no gpus. Write it as {{gpus: [0, 1], {POWER}: 300}}.")
        if unknown := [str(key) for key in entry if key not in ("gpus", *READERS)]:
            raise NodeError(f"{place} has {unknown[0][:80]!r}, which is not known. Use: {', '.join(READERS)}.")
        listed.append({"gpus": gpu_choice.selectors(f"{place}.gpus", entry["gpus"]), **_settings(f"{place}.", entry)})
    return listed


def rules(given: Mapping[str, Any], prefix: str = "") -> list[Rule]:
    """Reads the module's options or the role's variables. A later rule overrides an earlier one."""
    plain = {name: given.get(prefix + name) for name in ("gpus", "per_gpu", *READERS)}
    first: Rule = {"gpus": gpu_choice.selectors(f"{prefix}gpus", plain["gpus"]), **_settings(prefix, plain)}
    found = [rule for rule in (first, *_listed(f"{prefix}per_gpu", plain["per_gpu"] or [])) if len(rule) > 1]
    shared = first if gpu_choice.ALL in first["gpus"] else {}
    for rule in found:
        refuse_conflict(f"GPUs {', '.join(rule['gpus'])}".replace("GPUs all", "All GPUs"), {**shared, **rule})
    return found


def to_store(found: Sequence[Rule]) -> dict[str, Any]:
    return {"per_gpu": list(found)}
