"""The findings of `gpunode cuda-compat`."""

from __future__ import annotations

from ...base.finding import FAIL, PASS, SKIP, WARN, Finding, Outcome
from ...base.text import numbers
from ...system.gpus.catalog import cuda
from . import remedy, rules
from . import state as found
from .state import Library, Subject, Target

PLATFORM, ENTRYPOINT = "compat.wrong_platform", "compat.entrypoint"
IDS = (PLATFORM, rules.UNUSABLE, rules.MISMATCH, rules.UNSUPPORTED, rules.TOO_NEW, rules.UNMET, ENTRYPOINT)
ROUTES = {found.LEGACY: "with --gpus", found.CDI: "with CDI"}
REASONS = {
    found.MAPPED: "already loaded",
    found.PRELOADED: "LD_PRELOAD names {}",
    found.PRELOAD_FILE: "/etc/ld.so.preload names {}",
    found.VLLM: f"{cuda.VLLM_SWITCH} puts it first for vLLM's workers",
    found.PATH: "LD_LIBRARY_PATH has {}",
    found.NGC: "/etc/shinit_v2 links it to {}, but only if the entrypoint or bash runs",
    found.TOOLKIT: "the container toolkit switches it on",
    found.CONFIGURED: "{} puts it first in the loader's cache",
    found.CACHE: "in the loader's cache, though no file of ld.so.conf names it",
    found.DEFAULT: "in a default directory",
}


def printable(text: str) -> str:
    """The text with its control characters escaped, since an image's names reach terminals and logs."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def outcome(status: str, summary: str, evidence: list[str] | None = None, fix: str = "") -> Outcome:
    lines = "\n".join(map(printable, fix.split("\n")))
    return Outcome(status, printable(summary), list(map(printable, evidence or ())), lines)


def loads(subject: Subject, target: Target) -> dict[str, Library | None]:
    return {search.route: rules.taken(search.candidates, target) for search in subject.searches}


def _explain(library: Library | None, search: found.Search, target: Target) -> str:
    if not library:
        return "no libcuda.so.1"
    if rules.is_hosts(library, target) and not library.defect:
        return f"{library.file} (the host's own)"
    behind = (each for each in search.candidates if each.file == library.file and each.origin != found.MAPPED)
    causes = [library, *list(behind)[:1]] if library.origin == found.MAPPED else [library]
    reasons = (REASONS[each.origin].format(each.setting or "an empty entry") for each in causes)
    return f"{library.file} ({'; '.join(reasons)})"


def explain(subject: Subject, target: Target) -> list[str]:
    """What is loaded and why: one line, or one for each route if they differ."""
    libraries = loads(subject, target)
    lines = {each.route: _explain(libraries[each.route], each, target) for each in subject.searches}
    if len(set(lines.values())) == 1:
        return list(lines.values())[:1]
    return [f"{ROUTES[route]}: {line}" for route, line in lines.items()]


def faults(subject: Subject, target: Target) -> list[tuple[str, rules.Fault]]:
    """Each fault with its route, failures first."""
    libraries = loads(subject, target).items()
    listed = [(route, each) for route, library in libraries for each in rules.faults(subject, route, library, target)]
    return sorted(listed, key=lambda each: each[1].status != FAIL)


def _platform(subject: Subject, target: Target) -> Outcome:
    if target.machine and subject.machine != target.machine:
        summary = f"It is built for {subject.machine}, and the host is {target.machine}."
        return outcome(FAIL, summary, [subject.name], f"Use the image's build for {target.machine}.")
    if subject.musl:
        evidence = [f"/lib/ld-musl-{subject.machine}.so.1, and no glibc"]
        summary = "It is built on musl, and NVIDIA builds libcuda for glibc only."
        return outcome(WARN, summary, evidence, "Use a base image with glibc.")
    return outcome(PASS, f"It uses glibc on {subject.machine}.")


def _entrypoint(subject: Subject, target: Target) -> Outcome:
    if subject.script is None:
        return outcome(SKIP, "No entrypoint is known.")
    unsuitable = [(each, fault) for each in subject.spare if (fault := rules.objection(each, target))]
    if not subject.script or not unsuitable:
        return outcome(PASS, "The entrypoint does not blindly switch on an unsuitable library.")
    summary = f"{subject.script} puts a compat directory on LD_LIBRARY_PATH without asking for the driver's version."
    evidence = [f"{library.file}: {fault.summary}" for library, fault in unsuitable]
    return outcome(WARN, summary, evidence, remedy.after_script(subject, target))


def _without_fault(name: str, subject: Subject, target: Target) -> tuple[str, str]:
    libraries = [each for each in loads(subject, target).values() if each and not each.defect]
    suitable = [each for each in libraries if not rules.objection(each, target)]
    if name == rules.UNUSABLE:
        return PASS, "The loader finds a libcuda."
    if name == rules.UNMET:
        if any(each.route == found.LEGACY for each in subject.searches):
            return PASS, "No requirement of the image is unmet."
        return SKIP, "Only --gpus checks requirements."
    if not suitable:
        return SKIP, "Another fault comes first."
    if name == rules.MISMATCH:
        if any(rules.branch(each) > numbers(target.driver)[0] and not each.drivers for each in suitable):
            return PASS, "libcuda is newer than the driver. It does not list the branches that it works with."
        return PASS, f"libcuda suits the driver, {target.driver}."
    if name == rules.UNSUPPORTED:
        if not target.gpus and not all(rules.is_hosts(each, target) for each in suitable):
            return SKIP, "A GeForce or Titan would give error 804 with this libcuda. Name the GPU with --gpu."
        return PASS, "libcuda suits the GPU."
    if not subject.runtime or not all(map(rules.release, suitable)):
        return SKIP, "The CUDA release of the runtime or of the driver is not known."
    return PASS, f"libcuda is new enough for CUDA {subject.runtime}."


def _of_library(name: str, subject: Subject, target: Target) -> Outcome:
    evidence = [*explain(subject, target), f"driver: {target.driver}"]
    if name == rules.TOO_NEW and subject.runtime:
        evidence.append(f"runtime: CUDA {subject.runtime}, from {subject.runtime_source}")
    met = [(route, fault) for route, fault in faults(subject, target) if fault.id == name]
    if not met:
        return outcome(*_without_fault(name, subject, target), evidence)
    route, fault = met[0]
    summary = fault.summary + (f" Only {ROUTES[route]}." if len(met) < len(subject.searches) else "")
    return outcome(fault.status, summary, evidence, remedy.fix(subject, target))


def diagnose(subject: Subject, target: Target) -> list[Finding]:
    """One finding for each of IDS."""
    platform = _platform(subject, target)
    if platform.status == PASS:
        others = [*(_of_library(name, subject, target) for name in IDS[1:-1]), _entrypoint(subject, target)]
    else:
        others = [outcome(SKIP, "Another fault comes first.") for __ in IDS[1:]]
    return [each.named(name) for name, each in zip(IDS, (platform, *others))]
