"""The text formats that several probes meet: fields, numbers, versions and tables of mounts."""

from __future__ import annotations

import re

# Other machines use these too. FUSE is taken for a file server's client, unless it only stacks a container's layers.
SHARED_FILE_SYSTEMS = (
    r"nfs\d?|cifs|smb3|lustre|ceph|beegfs|gpfs|wekafs|panfs|gfs2|ocfs2|afs|9p|virtiofs|vboxsf|fuse\.(?!.*overlay).+"
)
# What is mounted so is no part of an image.
FOREIGN_FILE_SYSTEMS = rf"{SHARED_FILE_SYSTEMS}|autofs|fuse(\..*)?"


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


def numbers(version: str) -> tuple[int, ...]:
    """The leading dotted number: (1, 7, 24) from 1.7.24~ds1."""
    found = re.match(r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,5}", version)
    return tuple(map(int, found.group().split("."))) if found else ()


def is_before(version: str, other: str) -> bool:
    """Whether `version` is the older one. An unknown version is older than none."""
    mine, theirs = numbers(version), numbers(other)
    return bool(mine) and mine + (0,) * len(theirs) < theirs


def shared_type(mount_table: str, real_path: str) -> str:
    """The type of the network file system that the path is on, if any."""
    mounted = mounts(mount_table)
    kind = mounted.get(max(filter(f"{real_path}/".startswith, mounted), key=len, default=""), "")
    return kind if re.fullmatch(SHARED_FILE_SYSTEMS, kind) else ""
