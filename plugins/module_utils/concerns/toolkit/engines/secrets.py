"""What may be shown of an engine's or the toolkit's settings, which can hold passwords under any name."""

from __future__ import annotations

import json
import re
from typing import Any, Iterable, Iterator

from ....base import toml_edit
from ....base.redact import MASK, scrubbed

SECRET_NAME = re.compile(r"(?i)pass|secret|token|credential|auth(?:s|orization)?$|key$|header|env(?:ironment)?$")
# A log driver's options are its own, and most drivers have a credential among them.
PLAIN_LOG_OPTIONS = ("max-size", "max-file", "max-buffer-size", "compress", "mode", "tag", "labels")
SHORTEST_SECRET = 4


def is_secret(key: toml_edit.Key) -> bool:
    """Whether the key marks the setting as a secret, whatever its value looks like."""
    if key[:1] == ("log-opts",):
        return key[-1] not in PLAIN_LOG_OPTIONS
    return any(map(SECRET_NAME.search, key))


def masked(key: toml_edit.Key, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: masked((*key, name), each) for name, each in value.items()}
    if isinstance(value, bool) or value is None:
        return value
    if is_secret(key):
        return [MASK for __ in value] if isinstance(value, list) else MASK
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        # Together, since an option and its value may be two entries.
        return [MASK if _is_value(before, each) else scrubbed(each) for before, each in zip(["", *value], value)]
    if isinstance(value, list):
        return [masked(key, each) for each in value]
    return scrubbed(value) if isinstance(value, str) else value


def _is_value(option: str, word: str) -> bool:
    takes_value = option.startswith("-") and "=" not in option
    return takes_value and scrubbed(f"{option} {word}") != f"{option} {scrubbed(word)}"


def _leaves(config: dict[str, Any], key: toml_edit.Key = ()) -> Iterator[tuple[toml_edit.Key, Any]]:
    for name, value in config.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*key, name))
        else:
            yield (*key, name), value


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def changed_settings(old: dict[str, Any], new: dict[str, Any]) -> tuple[str, str]:
    """The two sides of a diff: a line for each setting that differs, masked. What stays is not shown at all."""
    before, after = dict(_leaves(old)), dict(_leaves(new))
    left, right = [], []
    for key in {**before, **after}:
        if key in before and key in after and _text(before[key]) == _text(after[key]):
            continue
        name = scrubbed(toml_edit.dotted(key))
        was, becomes = (f"{name} = {_text(masked(key, side.get(key)))}" for side in (before, after))
        if key in before:
            left.append(f"{was}\n")
        if key in after:
            right.append(f"{becomes} (changed)\n" if key in before and was == becomes else f"{becomes}\n")
    return "".join(left), "".join(right)


def _settings(text: str) -> Iterator[tuple[toml_edit.Key, Any]]:
    """The keys and values of a text in JSON or TOML, even broken TOML."""
    try:
        if text.lstrip().startswith("{"):
            yield from _leaves(json.loads(text))
        else:
            for key, written in toml_edit.values(text).items():
                yield key, [each.strip("\"'") for each in toml_edit.TOKEN.findall(written)]
    except (ValueError, RecursionError):
        return


def secrets_in(text: str) -> list[str]:
    """The values in a file that are not for showing."""
    found = []
    for key, value in _settings(text):
        listed = value if isinstance(value, list) else [value]
        found += [each for each, shown in zip(listed, masked(key, listed)) if isinstance(each, str) and each != shown]
    return [each for each in found if len(each) >= SHORTEST_SECRET]


def without_secrets(message: str, files: Iterable[str]) -> str:
    """A program's complaint about these files, with the secrets that it quotes from them masked."""
    for secret in sorted({each for text in files for each in secrets_in(text)}, key=len, reverse=True):
        message = message.replace(secret, MASK)
    return scrubbed(message)
