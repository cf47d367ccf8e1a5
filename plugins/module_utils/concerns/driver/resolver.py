"""From GPUs, platform and config to source, branch and module type."""

from __future__ import annotations

from typing import Iterator, Sequence

from ...base.errors import NodeError
from ...base.frozen import frozen
from ...system.gpus.catalog import gpus
from ...system.packages.catalog import branches, platforms
from ...system.packages.catalog.family import version_key
from .config import DriverConfig


@frozen
class Choice:
    source: str = ""
    branch: int = 0
    module_type: str = ""


@frozen
class Demands:
    device_ids: tuple[str, ...] = ()
    fabric: tuple[str, ...] = ()
    precompiled: str = ""  # why only precompiled modules will do
    architecture: str = ""


def must_work(targets: Sequence[str], found: Sequence[str]) -> tuple[str, ...]:
    """The GPUs that the driver must run. Targets may leave some out, such as one for the console, but never all."""
    named = {gpus.model(each) or each for each in targets}
    chooses = any((gpus.model(each) or each) in named for each in found)
    return tuple(dict.fromkeys(targets if chooses else (*targets, *found)))


def needed_type(device_ids: tuple[str, ...]) -> str:
    needed = {gpus.needs(each).module_type: each for each in device_ids if gpus.needs(each).module_type}
    if len(needed) > 1:
        raise NodeError(
            f"{gpus.label(needed[gpus.OPEN])} needs the open kernel modules and {gpus.label(needed[gpus.PROPRIETARY])} "
            "the proprietary ones, and a kernel loads only one. Name the GPUs that must work in gpunode_target_gpus."
        )
    return next(iter(needed), "")


def objection(device_ids: tuple[str, ...], branch: int, module_type: str) -> str:
    """Why no source could help. A branch or type that is still open is 0 or empty."""
    reason = next(filter(None, (gpus.objection(each, branch, module_type) for each in device_ids)), "")
    if not reason and branch and module_type and module_type not in branches.module_types(branch):
        return f"Branch {branch} has only the {branches.module_types(branch)[0]} kernel modules"
    return reason


def _source_objection(system: platforms.System, choice: Choice, demands: Demands) -> str:
    source = system.sources[choice.source]
    if demands.architecture not in ("", *source.architectures):
        return f"its packages are only for {' and '.join(source.architectures)}"
    names = platforms.row_for(source.names, choice.branch)
    if demands.precompiled and choice.module_type not in names.precompiled:
        return f"it has no precompiled {choice.module_type} modules, and {demands.precompiled}"
    if choice.module_type not in (*names.dkms, *names.precompiled):
        return f"it has no {choice.module_type} modules"
    offered = platforms.row_for(source.fabric, choice.branch) if source.fabric else {}
    if lacking := [name for name in demands.fabric if name not in offered]:
        return f"it has no package for the fabric's {' or '.join(lacking)} (nvidia_fabric_enabled: false does without)"
    return ""


def _may_have(source: platforms.Source, branch: int, config: DriverConfig) -> bool:
    """Whether a source may have a branch that the catalog lacks: repositories grow, and a mirror may hold anything."""
    mirrored = bool(source.folder) and config.repository_url != platforms.NVIDIA_URL
    return mirrored or not config.manage_repositories or (source.gains_branches and branch > min(source.branches))


def _places(system: platforms.System, config: DriverConfig, current: Choice) -> Iterator[tuple[str, int]]:
    """Sources and branches, best first."""
    names = [name for name in system.sources if config.source in ("auto", name)]
    names.sort(key=lambda name: name != current.source)
    asked_for = branches.ALIASES.get(config.branch) or ((int(config.branch),) if config.branch else ())
    if current.source in names and (not asked_for or current.branch == asked_for[0]):
        yield current.source, current.branch
    for branch in asked_for or (current.branch, branches.DEFAULT):
        yield from ((name, branch) for name in names if branch in system.sources[name].branches)
    for name in names:
        source = system.sources[name]
        unlisted = (branch for branch in asked_for if _may_have(source, branch, config))
        yield from ((name, branch) for branch in (unlisted if asked_for else branches.by_preference(source.branches)))


def module_types(asked_for: str, needed: str, branch: int, current: str) -> list[str]:
    """The module types to try, best first. What is installed stays, unless something speaks against it."""
    if asked_for != "auto" or needed:
        return [asked_for if asked_for != "auto" else needed]
    return sorted(branches.module_types(branch), key=lambda each: each != current)


def _what_would_work(system: platforms.System, demands: Demands) -> str:
    needed = needed_type(demands.device_ids)
    ways = []
    for name, source in system.sources.items():
        usable = [
            str(branch)
            for branch in source.branches
            for module_type in module_types("auto", needed, branch, "")
            if not objection(demands.device_ids, branch, module_type)
            and not _source_objection(system, Choice(name, branch, module_type), demands)
        ]
        if usable:
            ways.append(f"{name} with branch {', '.join(dict.fromkeys(usable))}")
    if not ways:
        return "No package here will do. NVIDIA's installer may: set nvidia_driver_source: runfile."
    return f"These sources would work{f', with the {needed} modules' if needed else ''}: {'; '.join(ways)}."


def require_recent(device_ids: tuple[str, ...], version: str) -> None:
    for each in device_ids:
        first = gpus.FIRST_VERSION.get(gpus.model(each), "")
        if version and version_key(version) < version_key(first):
            raise NodeError(f"{gpus.label(each)} needs driver {first} or later, but the request is for {version}.")


def require_fit(system: platforms.System, demands: Demands, branch: int, module_type: str) -> None:
    if reason := objection(demands.device_ids, branch, module_type):
        parts = (f"branch {branch}" if branch else "", f"{module_type} modules" if module_type else "")
        asked = " with ".join(filter(None, parts))
        raise NodeError(f"{reason}, but the request is for {asked}. {_what_would_work(system, demands)}")


def resolve(system: platforms.System, config: DriverConfig, demands: Demands, current: Choice) -> Choice:
    needed = needed_type(demands.device_ids)
    asked_branch = int(config.branch) if config.branch.isdigit() else 0
    require_fit(system, demands, asked_branch, "" if config.module_type == "auto" else config.module_type)
    reasons: dict[str, str] = {}
    for name, branch in _places(system, config, current):
        for module_type in module_types(config.module_type, needed, branch, current.module_type):
            choice = Choice(name, branch, module_type)
            reason = objection(demands.device_ids, branch, module_type) or _source_objection(system, choice, demands)
            if not reason:
                return choice
            reasons.setdefault(name, f"source {name}, branch {branch}: {reason}")
    asked = f"source {config.source} and branch {config.branch}" if config.branch else f"source {config.source}"
    why = f": {'; '.join(reasons.values())}" if reasons else ""
    raise NodeError(f"{system.id} {system.version} has no driver for {asked}{why}. {_what_would_work(system, demands)}")
