"""DCGM's packages: which fit the driver and the GPUs, whether they must change, and to which version."""

from __future__ import annotations

from functools import partial
from typing import Sequence

from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus.catalog import gpus
from ...system.packages import lockstep
from ...system.packages.catalog import family, platforms
from ...system.packages.lockstep import LATEST, whole_versions
from ...system.packages.repositories import Place, Repositories, of_nvidia
from ...system.packages.supported import system_of
from ...system.packages.transactions import Offer, Outcome, Transaction, held_by_others
from . import catalog
from .config import PREFIX, PackageConfig

PLACE = Place("dcgm", catalog.APT_REPOSITORY, catalog.APT_KEY)


def installed(state: State) -> list[str]:
    return [name for name in state.platform.packages if name.startswith(catalog.FAMILY)]


def _tied_to_core(state: State) -> list[str]:
    return [name for name in state.platform.packages if family.matches(catalog.TIED, name)]


def _majors(state: State, wanted: PackageConfig) -> list[int]:
    return catalog.cuda_majors(gpus.branch_of(state.driver.library_version), wanted.device_ids)


def require_driver(state: State, wanted: PackageConfig) -> None:
    if not _majors(state, wanted):
        found = f"driver {state.driver.library_version} is too old" if state.driver.library_version else "there is none"
        raise NodeError(f"DCGM 4 is chosen to fit a driver of branch 450 or later, and {found}. Install one first.")


def groups(state: State, wanted: PackageConfig) -> list[tuple[list[str], str]]:
    """Packages of one version, and the version that was asked for. Other variants that are there move along."""
    majors = _majors(state, wanted)
    names = [catalog.CORE, *map(catalog.variant, majors)]
    if wanted.proprietary:
        names += [catalog.PROPRIETARY, *(f"{catalog.PROPRIETARY}-cuda{each}" for each in majors)]
    engine = (list(dict.fromkeys(names + _tied_to_core(state))), wanted.version)
    return [engine, ([catalog.EXPORTER], wanted.exporter_version)] if wanted.exporter else [engine]


def ours(state: State, exporter: bool) -> list[str]:
    names = _tied_to_core(state)
    return [*names, catalog.EXPORTER] if exporter and catalog.EXPORTER in state.platform.packages else names


def _complete(state: State) -> dict[str, str]:
    return {name: each.version for name, each in state.platform.packages.items() if each.complete}


def has_version(state: State, name: str, asked: str) -> bool:
    return asked != LATEST and name in _complete(state) and lockstep.suits(_complete(state)[name], asked)


def are_in_place(state: State, wanted: PackageConfig) -> bool:
    """Whether the installed packages will do, so that no repository need be read."""
    return bool(_majors(state, wanted)) and all(
        asked != LATEST and any(lockstep.suits(each, asked) for each in whole_versions(names, (), _complete(state)))
        for names, asked in groups(state, wanted)
    )


def need_work(state: State, wanted: PackageConfig) -> bool:
    found, held = state.dcgm, all(state.platform.packages[name].held for name in ours(state, wanted.exporter))
    recorded = found.managed and not found.unfinished and found.exporter_managed == wanted.exporter
    return found.library_uncached or not (recorded and held and are_in_place(state, wanted))


def repositories(state: State, wanted: PackageConfig) -> Repositories:
    system = system_of(state)
    if not wanted.manage_repository:
        return Repositories("The machine's repositories")
    if platforms.NVIDIA not in system.sources:
        raise NodeError(
            f"No repository of NVIDIA's is known for {state.platform.name}. "
            f"Add one that has DCGM 4, and set {PREFIX}manage_repository: false."
        )
    return of_nvidia(state, system, wanted.url, wanted.fingerprint, True, PLACE)


def choose(state: State, wanted: PackageConfig, offers: Sequence[Offer], label: str) -> Transaction:
    """For each group, the version that is installed if it will do, else the newest that has every package."""
    have, chosen = _complete(state), []
    for names, asked in groups(state, wanted):
        which = "version" if asked in ("", LATEST) else f"version {asked}"
        fits, kept = partial(lockstep.suits, asked=asked), None if asked == LATEST else have.get(names[0])
        chosen.append(lockstep.choose(names, offers, have, fits, kept, f"{label}: no {which} of {', '.join(names)}."))
    return Transaction(chosen[0].version, tuple(package for each in chosen for package in each.install))


def require_harmless(state: State, planned: Transaction, outcome: Outcome) -> None:
    """Refuses a transaction that removes anything but DCGM 3 unasked, or moves the driver or what others hold."""
    title = f"DCGM {planned.version}" if planned.install else "Removing DCGM's packages"
    if outcome.error:
        raise NodeError(f"{title} does not resolve: {outcome.error}")
    if lost := [name for name in outcome.removes if name not in (catalog.FAMILY, *planned.remove)]:
        raise NodeError(f"{title} would remove {', '.join(lost)}. Remove that first.")
    fixed = held_by_others(state.platform).difference(installed(state))
    moved = [name for name, version in outcome.installs.items() if name in fixed or family.is_member(name, version)]
    if moved:
        raise NodeError(f"{title} would change {', '.join(moved)}, which is held or part of the driver.")
