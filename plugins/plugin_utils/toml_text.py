"""Engines' TOML files, read and written with a library, and changed in place so that comments and layout stay."""

import sys
from typing import Any, Iterator

from ..module_utils.base import toml_edit
from ..module_utils.base.errors import NodeError
from ..module_utils.concerns.toolkit.engines import tables
from ..module_utils.concerns.toolkit.engines.daemon_json import MAX_NESTING, too_deep, unreadable
from ..module_utils.concerns.toolkit.engines.request import Config, Format, left_alone

try:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError
except ImportError:
    HAS_TOMLKIT = False
else:
    HAS_TOMLKIT = True

MAX_SIZE = 128 * 1024
# tomlkit's time grows with the square of their number, and before Python 3.11 it is the only reader.
MAX_DOTTED_KEYS = 1000


def _loads(text: str) -> Config:
    found = toml_edit.entries(text, MAX_NESTING)  # both libraries are slow to refuse one very long key
    if sys.version_info >= (3, 11):
        import tomllib

        return tomllib.loads(f"{text}\n")  # or an error in the last line has no number
    if sum(not each.is_header and len(each.key) - each.depth > 1 for each in found) > MAX_DOTTED_KEYS:
        raise ValueError(f"more than {MAX_DOTTED_KEYS} dotted keys need Python 3.11 on the controller")
    return tomlkit.parse(text).unwrap()


def parse(path: str, data: bytes) -> Config:
    try:
        if len(data) > MAX_SIZE:
            raise ValueError(f"it is larger than {MAX_SIZE // 1024} KiB")
        config = _loads(data.decode("utf-8-sig"))
        if too_deep(config):
            raise RecursionError
        return config
    except RecursionError:
        cause = f"it is nested more than {MAX_NESTING} levels deep"
    except (TOMLKitError, ValueError) as error:
        cause = str(error).rstrip(".").replace("Cannot overwrite a value", "a key stands twice")
    raise unreadable(path, cause)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml_edit.dotted((key,))} = {_inline(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return str(tomlkit.item(value).as_string())


def _sections(key: toml_edit.Key, table: Config) -> Iterator[str]:
    lines = [
        f"{toml_edit.dotted((name,))} = {_inline(each)}\n" for name, each in table.items() if not isinstance(each, dict)
    ]
    if lines or not table:
        yield f"[{toml_edit.dotted(key)}]\n{''.join(lines)}"
    for name, each in table.items():
        if isinstance(each, dict):
            yield from _sections((*key, name), each)


def _with(text: str, key: toml_edit.Key, value: Any) -> str:
    """The text with that value. A new table goes to the end, unless it belongs in an inline one."""
    inline = any(not each.is_header and each.key == key[: len(each.key)] for each in toml_edit.entries(text))
    if inline or not isinstance(value, dict):
        return toml_edit.put(text, key, _inline(value))
    return toml_edit.appended(text, "\n".join(_sections(key, value)))


def _edited(text: str, key: toml_edit.Key, old: Config, new: Config) -> str:
    for name, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(name), dict):
            text = _edited(text, (*key, name), old[name], value)
        elif name not in old or not tables.same(value, old[name]):
            text = _with(text, (*key, name), value)
    for name in (each for each in old if each not in new):
        text = toml_edit.remove(text, (*key, name))
    # A table with no header of its own went with its last key.
    if key and old and not new and all(each.key != key for each in toml_edit.entries(text)):
        text = _with(text, key, {})
    return text


def rewrite(path: str, data: bytes, config: Config) -> bytes:
    """The file with these settings. It is read back, so a layout that the edit gets wrong is refused."""
    result = _edited(data.decode("utf-8-sig"), (), parse(path, data), config).encode()
    if len(result) > MAX_SIZE:
        raise left_alone(path, f"with the new settings it would be larger than {MAX_SIZE // 1024} KiB.")
    try:
        if tables.same(parse(path, result), config):
            return result
    except NodeError:
        pass
    raise left_alone(path, "its layout cannot be edited safely. Write those settings under [table] headers.")


TOML = Format(parse, rewrite)
