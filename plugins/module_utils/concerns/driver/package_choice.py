"""From a spec and the repositories' offers to exact packages, and whether the package manager's answer will do."""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Mapping, Sequence

from ...base.errors import NodeError
from ...system.gpus.catalog import gpus
from ...system.packages.catalog import family, platforms
from ...system.packages.catalog.family import driver_version, matches, version_key
from ...system.packages.catalog.platforms import DISTRO, EXISTING, NVIDIA
from ...system.packages.state import Package, Platform
from ...system.packages.transactions import Offer, Outcome, Transaction, require_no_side_effects
from .spec import InstallSpec, PackageRequirement, PackageSet

# A precompiled module fits one version, which need not be the newest.
VERSIONS_TRIED = 3


class PackageChooser:
    """Chooses the packages for a spec. What is installed counts as on offer, since archives drop old versions."""

    def __init__(self, spec: InstallSpec, offers: Sequence[Offer], platform: Platform) -> None:
        self._spec, self._members = spec, platform.driver_packages
        self._all: dict[str, set[str]] = {}
        self._own: dict[str, set[str]] = {}
        self._origins: set[str] = set()  # of the driver
        self._newer_release = platforms.newer_release(platform.id, platform.version)
        for offer in offers:
            self._all.setdefault(offer.name, set()).add(offer.version)
            if self._accepts(offer.origin):
                self._own.setdefault(offer.name, set()).add(offer.version)
                if matches(family.CORE_LIBRARIES, offer.name):
                    self._origins.add(offer.origin)
        self._contested = {name for name, versions in self._own.items() if versions != self._all[name]}
        self.clean_slate = self._is_of_another_origin(platform)
        self._kept = {
            name: each for name, each in platform.packages.items() if not (self.clean_slate and name in self._members)
        }
        for name, package in self._kept.items():
            self._own.setdefault(name, set()).add(package.version)

    def _accepts(self, origin: str) -> bool:
        own, rivals = self._spec.repositories.own, self._spec.repositories.rivals
        is_own = any(fnmatchcase(origin, each) for each in own)
        return is_own and not any(fnmatchcase(origin, each) for each in rivals)

    def _is_of_another_origin(self, platform: Platform) -> bool:
        packaged = (NVIDIA, DISTRO)
        if self._spec.source not in packaged or not self._members:
            return False
        if platform.record.source in packaged and platform.record.source != self._spec.source:
            return True
        core = (each for each in self._members.items() if matches(family.CORE_LIBRARIES, each[0]))
        return any(each.version in self._all.get(name, set()) - self._own.get(name, set()) for name, each in core)

    def _at(self, name: str, version: str) -> str:
        """The package of this driver version: the installed one, or the latest revision."""
        fitting = [each for each in self._own.get(name, ()) if driver_version(each) == version]
        installed = self._kept[name].version if name in self._kept else ""
        return installed if installed in fitting else max(fitting, key=version_key, default="")

    def _found(self, requirement: PackageRequirement, version: str) -> str | None:
        """The version to ask for: empty for any, and None when there is none."""
        if requirement.tied:
            return self._at(requirement.name, version) or None
        known = self._all.get(requirement.name, set()) | self._own.get(requirement.name, set())
        if requirement.version:
            exact = next((each for each in known if each.rpartition(":")[2] == requirement.version), None)
            if exact or not requirement.or_newest:
                return exact
        return "" if known else None

    def _as_offered(self, needed: PackageRequirement, version: str) -> PackageRequirement:
        """The requirement under the name that is on offer."""
        spellings = (replace(needed, name=name) for name in (needed.name, needed.former_name) if name)
        return next((each for each in spellings if self._found(each, version) is not None), needed)

    def _lacking(self, package_set: PackageSet, version: str) -> list[PackageRequirement]:
        required = (self._as_offered(each, version) for each in package_set.wants if not each.optional)
        return [each for each in required if self._found(each, version) is None]

    def require_current(self, complaints: str) -> None:
        """Refuses `latest` when the driver's repository was not read: old lists would make any version look latest."""
        named = any(re.search(rf"{re.escape(origin)}/?[ ']", complaints) for origin in self._origins)
        if self._spec.newest and complaints and (named or not self._origins):
            raise NodeError(f"The latest version is not known, since reading the repositories gave: {complaints}")

    def versions(self, branch: int = 0) -> list[str]:
        """The driver versions on offer, newest first."""
        core = (versions for name, versions in self._own.items() if matches(family.CORE_LIBRARIES, name))
        found = {driver_version(each) for versions in core for each in versions} - {""}
        return sorted((each for each in found if branch in (0, gpus.branch_of(each))), key=version_key, reverse=True)

    def _pins(self, version: str) -> dict[str, str]:
        if not version:
            return {}
        scope = family.NAME if self._spec.source in (NVIDIA, DISTRO) else family.FABRIC
        pins = {name: self._at(name, version) for name in self._own if matches(scope, name)}
        if self._spec.source == EXISTING:
            pins.update({name: each.version for name, each in self._members.items() if not matches(scope, name)})
        for name in self._contested:
            if name in pins and not pins[name] and matches(family.INDEPENDENT, name):
                pins[name] = self._kept[name].version if name in self._kept else max(self._own[name], key=version_key)
        return {name: pinned for name, pinned in pins.items() if pinned}

    def _is_stale(self, name: str, package_set: PackageSet, pins: Mapping[str, str]) -> bool:
        spec = self._spec
        if any(requirement.name == name for requirement in package_set.wants):
            return False
        at_another_version = name not in pins and bool(driver_version(self._members[name].version))
        if spec.source == EXISTING:
            return at_another_version and matches(family.FABRIC, name)
        if spec.source not in (NVIDIA, DISTRO):
            return name not in pins and not matches(family.SHARED, name)
        if matches(family.OF_ONE_TYPE, name) and ("open" in name) != (spec.module_type == gpus.OPEN):
            return True
        if matches(family.PRECOMPILED, name):
            return not package_set.precompiled or f"-{spec.branch}-" not in name
        if package_set.precompiled and matches(family.BUILDS_WITH_DKMS, name):
            return True
        if matches(family.PINNING, name):
            return f"-{spec.branch}" not in name
        if name.endswith("-direct"):  # of no use without the library that carries the driver's version
            return not any(each.startswith(("libnvidia-fmdrv", "libnvidia-imex")) for each in pins)
        return at_another_version and not matches(family.INDEPENDENT, name)

    def _transaction(self, package_set: PackageSet, version: str) -> Transaction:
        pins, install = self._pins(version), []
        for requirement in (self._as_offered(each, version) for each in package_set.wants):
            found, have = self._found(requirement, version), self._kept.get(requirement.name)
            exact = found or pins.get(requirement.name, "")
            if found is not None and not (have and have.complete and exact in ("", have.version)):
                install.append((requirement.name, exact))
        stale = tuple(name for name in self._members if self._is_stale(name, package_set, pins))
        pins = {name: pinned for name, pinned in pins.items() if name not in stale}
        distinct = tuple(dict.fromkeys(install))
        planned = Transaction(version, distinct, stale, pins, package_set.precompiled, self.clean_slate)
        return planned if install or stale else with_stragglers(planned, Outcome(), self._members)

    def candidates(self) -> list[Transaction]:
        """The transactions that would do, best first. There are none when no version has every package."""
        spec = self._spec
        offered = sorted(self.versions(spec.branch), key=lambda each: each != spec.preferred)
        versions = [spec.version] if spec.version or not spec.branch else offered
        candidates = []
        for package_set in spec.recipes:
            whole = [each for each in versions if not self._lacking(package_set, each)]
            candidates += [self._transaction(package_set, each) for each in whole[:VERSIONS_TRIED]]
        return candidates

    def refusal(self) -> str:
        spec, package_set = self._spec, self._spec.recipes[-1]
        label, in_branch = spec.repositories.label, self.versions(spec.branch)
        version = spec.version or next(iter(in_branch), "")
        if spec.source in (NVIDIA, DISTRO) and version not in in_branch:
            asked = f"driver {version}" if version else f"driver of branch {spec.branch}"
            others = in_branch or dict.fromkeys(each[:3] for each in self.versions())
            way_out = self._newer_release if spec.source == DISTRO else ""
            return f"{label} has no {asked}. It has: {', '.join(others) or 'no driver at all'}. {way_out}".strip()
        lacking = self._lacking(package_set, version)
        names = ", ".join(f"{each.name} {version if each.tied else each.version}".strip() for each in lacking)
        whole = [each for each in in_branch if not self._lacking(package_set, each)]
        advice = dict.fromkeys(each.way_out for each in lacking if each.way_out)
        sentences = [f"{label} has no {names}." if lacking[0].tied else f"No repository has {names}."]
        if whole:
            sentences.append(f"These versions are complete: {', '.join(whole)}.")
        return " ".join((*sentences, *advice))


def with_stragglers(planned: Transaction, outcome: Outcome, members: Mapping[str, Package]) -> Transaction:
    """Adds each package that would otherwise end at another version: dependencies often ask only for a minimum."""
    gone = {*outcome.removes, *planned.remove}
    after = {**{name: each.version for name, each in members.items() if name not in gone}, **outcome.installs}
    named = {name for name, __ in planned.install}
    stragglers = [(name, pinned) for name, pinned in planned.pins.items() if after.get(name, pinned) != pinned]
    return replace(planned, install=(*planned.install, *(each for each in stragglers if each[0] not in named)))


def require_harmless(spec: InstallSpec, outcome: Outcome, platform: Platform) -> None:
    """Refuses an outcome with side effects, or with another driver than the spec's."""
    require_no_side_effects(outcome, platform)
    core = [name for name in outcome.installs if matches(f"{family.CORE_LIBRARIES}|{family.OF_ONE_TYPE}", name)]
    core = [name for name in core if family.is_member(name, outcome.installs[name])]
    if spec.source not in (NVIDIA, DISTRO):
        removed = [name for name in outcome.removes if spec.source == EXISTING and not matches(family.FABRIC, name)]
        if touched := core + removed:
            raise NodeError(
                f"The fabric's packages would change the driver itself ({', '.join(touched)}). "
                "Install them yourself, or have the driver replaced: set nvidia_driver_source: nvidia."
            )
    successors = [name for name in core if re.search(rf"-(?!{spec.branch})[4-9][0-9]{{2}}(?:-server|-open|$)", name)]
    if successors:
        raise NodeError(
            f"Branch {spec.branch} is retired here: its packages only install {successors[0]}. Choose that branch."
        )
