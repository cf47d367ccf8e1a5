"""What slurmd demands of the records that gres.conf gives a node, after Slurm 25.05's src/interfaces/gres.c."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterator, Mapping, Sequence

from ...base.frozen import frozen

KEYS = frozenset(
    ("autodetect", "count", "cpus", "cores", "file", "files", "flags", "link", "links", "multiplefiles", "name", "type")
)
GPU = "gpu"
SHARED = ("mps", "shard")
FLAGS = ("countonly", "nvidia_gpu_env", "amd_gpu_env", "intel_gpu_env", "opencl_env", "one_sharing", "explicit")
NO_ENVIRONMENT = "no_gpu_env"
COUNT = re.compile(r"\+?([0-9]{1,18})((?:[kmgtp](?:i?b)?)?)", re.IGNORECASE)


@frozen
class Record:
    """A line of gres.conf that applies to this node."""

    file: str
    line: int
    given: Mapping[str, str]  # keys in lower case
    files: Sequence[str] = ()
    multiple_files: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.given["name"].lower()

    @property
    def type(self) -> str:
        return self.given.get("type", "").lower()

    @property
    def devices(self) -> int:
        return 1 if self.multiple_files else len(self.files)


def _flags(record: Record) -> set[str]:
    return {flag for flag in (*FLAGS, NO_ENVIRONMENT) if flag in record.given.get("flags", "").lower()}


def _own_fault(record: Record) -> str:
    given, flags = record.given, _flags(record)
    if any(key in given for key in ("file", "files")) and not record.files:
        return "its File is no list that Slurm can expand"
    if "multiplefiles" in given and record.files:
        return "it has both File and MultipleFiles"
    if "multiplefiles" in given and len(record.multiple_files) < 2:
        return "MultipleFiles needs two files or more"
    if NO_ENVIRONMENT in flags and any(flag.endswith("_env") for flag in flags - {NO_ENVIRONMENT}):
        return f"{NO_ENVIRONMENT} excludes the other environment flags"
    if "count" not in given:
        return ""
    count = COUNT.fullmatch(given["count"])
    if not count:
        return "its Count is no number"
    if record.devices and record.name not in SHARED and (count[2] or int(count[1]) != record.devices):
        return f"its Count is not the number of its devices, {record.devices}"
    return ""


def _clash(record: Record, first: Record) -> str:
    if bool(record.devices) != bool(first.devices):
        return "some records of its Name have a File and others have none"
    if bool(record.type) != bool(first.type):
        return "some records of its Name have a Type and others have none"
    if not record.devices and not record.type:
        return "it repeats a record that has neither File nor Type"
    if record.name == GPU and "flags" in record.given and _flags(record) != _flags(first):
        return "its Flags are not those of the node's first GPU record"
    return ""


def refusals(records: Sequence[Record]) -> Iterator[tuple[Record, str]]:
    """Each record over which slurmd ends, and why."""
    first: dict[str, Record] = {}
    for record in records:
        earlier = first.setdefault(record.name, record)
        if fault := _own_fault(record) or ("" if earlier is record else _clash(record, earlier)):
            yield record, fault


def declared_gpus(gres: str) -> Counter[str]:
    """Type -> count, from a node's Gres= in slurm.conf: NAME[:TYPE][:no_consume][:COUNT], with commas between."""
    found: Counter[str] = Counter()
    for entry in re.sub(r"\([^()]*\)", "", gres.lower()).split(","):
        name, *rest = (each for each in entry.split(":") if each != "no_consume")
        if name == GPU:
            count = int(rest.pop()) if rest and re.fullmatch("[0-9]{1,9}", rest[-1]) else 1
            found["".join(rest[:1])] += count
    return found


def shortfalls(declared: Mapping[str, int], records: Sequence[Record]) -> Iterator[str]:
    """Where slurmd reports fewer GPUs than slurm.conf has. It drops a GPU with no File, and never repeats a device."""
    for kind, count in declared.items():
        matching = [each for each in records if each.name == GPU and kind in ("", each.type)]
        have = len({file for each in matching for file in each.files})
        have += sum(bool(each.multiple_files) for each in matching)
        if have < count:
            yield f"{count} GPU(s){f' of type {kind}' if kind else ''}, and gres.conf gives it {have} with a File"
