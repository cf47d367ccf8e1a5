"""The line formats that several probes meet."""

from __future__ import annotations

import re


def fields(text: str, separator: str = ":") -> dict[str, str]:
    """`key: value` or `KEY="value"` lines."""
    pairs = (line.partition(separator) for line in text.splitlines() if not line.lstrip().startswith("#"))
    return {key.strip(): value.strip().strip("\"'") for key, found, value in pairs if found}


def number(text: str) -> int | None:
    """The whole number that the text starts with, as in `15360 MiB`."""
    found = re.match(r"\s*([0-9]{1,18})\b", text)
    return int(found.group(1)) if found else None


def _mount_rows(table: str) -> dict[str, list[str]]:
    rows = (row for row in map(str.split, table.splitlines()) if len(row) > 2 and not row[0].startswith("#"))
    return {row[1].replace(r"\040", " ").rstrip("/") + "/": row for row in rows}


def mounts(table: str) -> dict[str, str]:
    """Directory, with a slash at its end -> type, from fstab or /proc/mounts. A later mount hides an earlier one."""
    return {point: row[2] for point, row in _mount_rows(table).items()}


def read_only_mounts(table: str) -> set[str]:
    return {point for point, row in _mount_rows(table).items() if "ro" in "".join(row[3:4]).split(",")}
