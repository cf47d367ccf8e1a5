"""Which library the loader takes, and whether it suits the host and the CUDA runtime."""

from __future__ import annotations

import re
from operator import eq, ge, gt, le, lt, ne
from typing import Sequence

from ...base.finding import FAIL, WARN
from ...base.frozen import frozen
from ...base.text import numbers
from ...system.gpus.catalog import cuda
from . import state as found
from .state import Library, Subject, Target

UNUSABLE, MISMATCH, UNSUPPORTED = "compat.unusable_library", "compat.driver_mismatch", "compat.unsupported_gpu"
TOO_NEW, UNMET = "compat.runtime_too_new", "compat.unmet_requirement"
COMPARISONS = {"=": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}


@frozen
class Fault:
    id: str
    status: str
    summary: str


def branch(library: Library) -> int:
    """The library's driver branch, or 0 when neither its name nor its note tells."""
    return next(iter(numbers(library.version)), max(library.drivers, default=0))


def is_hosts(library: Library, target: Target) -> bool:
    return bool(library.version) and numbers(library.version) == numbers(target.driver)


def objection(library: Library | None, target: Target) -> Fault | None:
    if not library or library.defect == found.LOOP:
        return Fault(UNUSABLE, FAIL, "The loader finds no libcuda.so.1.")
    if library.defect == found.BROKEN:
        return Fault(UNUSABLE, FAIL, "The loader stops at a libcuda.so.1 that is not a shared library.")
    if library.defect == found.STUB:
        return Fault(UNUSABLE, FAIL, "The loader takes CUDA's stub for linking: error 34, CUDA_ERROR_STUB_LIBRARY.")
    own, host = branch(library), numbers(target.driver)[0]
    if is_hosts(library, target):
        return None
    if not own:
        return Fault(MISMATCH, WARN, "The loader takes a libcuda that is not the driver's and shows no version.")
    named, error = f"libcuda {library.version or own}", "error 803, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH."
    if own < host:
        return Fault(MISMATCH, FAIL, f"{named} is older than the driver, {target.driver}: {error}")
    if consumer := next(filter(cuda.CONSUMER_GPU.search, target.gpus), ""):
        error = "error 804, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE."
        return Fault(UNSUPPORTED, FAIL, f"{named} is not the driver's, and {consumer} works with no other: {error}")
    if library.drivers and host not in library.drivers:
        listed = ", ".join(map(str, library.drivers[:20]))
        return Fault(MISMATCH, FAIL, f"{named} works with the driver branches {listed}, not with {host}: {error}")
    return None


def taken(candidates: Sequence[Library], target: Target) -> Library | None:
    path_ended = False
    for library in candidates:
        if library.defect == found.LOOP:  # glibc gives up the rest of LD_LIBRARY_PATH
            path_ended = path_ended or library.origin == found.PATH
        elif library.origin == found.NGC and objection(library, target):
            continue  # the entrypoint tries it first
        elif not (path_ended and library.origin in (found.PATH, found.NGC)):
            return library
    return None


def release(library: Library) -> str:
    """The newest CUDA that it has; empty when that is not known."""
    return library.cuda or (cuda.release_of(branch(library)) if cuda.is_known(branch(library)) else "")


def too_new(subject: Subject, library: Library) -> Fault | None:
    wanted, offered = numbers(subject.runtime), numbers(release(library))
    if not offered or wanted <= offered:
        return None
    newer = f"CUDA {subject.runtime} is newer than libcuda {library.version or branch(library)}, "
    newer += f"which has CUDA {release(library)}"
    if wanted[0] > offered[0] or wanted[0] < 11:
        return Fault(TOO_NEW, FAIL, f"{newer}: error 35, cudaErrorInsufficientDriver.")
    return Fault(TOO_NEW, WARN, f"{newer}. Compiled kernels run, but newer PTX and newer calls fail.")


def _holds(condition: str, target: Target) -> bool:
    """Whether the host meets the condition. What is not known is taken to."""
    parts = re.fullmatch(r"(\w+)([<>!]=|[<>=])(.*)", condition)
    if not parts:
        return True
    name, sign, value = parts.groups()
    if name == "brand":
        consumer = any(map(cuda.CONSUMER_GPU.search, target.gpus))
        return not target.gpus or sign != "=" or consumer == bool(cuda.CONSUMER_GPU.search(value))
    known = numbers({"driver": target.driver, "cuda": release(Library("", version=target.driver))}.get(name, ""))
    asked = numbers(value)
    if not known or not asked or (name == "driver" and len(known) == 1 and known == asked[:1] != asked):
        return True
    return bool(COMPARISONS[sign]((*known, 0, 0)[:3], (*asked, 0, 0)[:3]))


def unmet(subject: Subject, target: Target) -> Fault | None:
    """The first NVIDIA_REQUIRE_* variable that the host does not meet. Spaces are `or`, and commas `and`."""
    if subject.env.get(cuda.DISABLE_REQUIRE) in ("1", "t", "T", "true", "True", "TRUE"):
        return None
    for name, value in subject.env.items():
        stated = name.startswith(("NVIDIA_REQUIRE_", "CUDA_VERSION")) and not name.startswith("NVIDIA_REQUIRE_JETPACK")
        choices = value.split() if stated else []
        if choices and not any(all(_holds(each, target) for each in choice.split(",")) for choice in choices):
            summary = f"The toolkit does not start the container: {name} asks for {choices[0][:80]}."
            return Fault(UNMET, FAIL, summary)
    return None


def faults(subject: Subject, route: str, library: Library | None, target: Target) -> list[Fault]:
    wrong = objection(library, target) or (too_new(subject, library) if library else None)
    return list(filter(None, (wrong, unmet(subject, target) if route == found.LEGACY else None)))
