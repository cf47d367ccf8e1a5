"""The toolkit's four packages: whether they must change, from which repository, and to which version."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Sequence

from ...base.errors import NodeError
from ...base.layout import MANAGED_MARK
from ...base.text import is_before
from ...node_state import State
from ...system.packages import lockstep
from ...system.packages.catalog.platforms import DISTRO, EXISTING
from ...system.packages.repositories import KeyFile, Repositories, apt_origin, urls_in
from ...system.packages.supported import system_of
from ...system.packages.transactions import Offer, Outcome, Transaction
from . import catalog
from .config import AUTO, PREFIX, PackageConfig

BASE = "nvidia-container-toolkit-base"


def installed_version(state: State) -> str:
    packaged = state.platform.packages.get(BASE) or state.platform.packages.get(catalog.TOOLKIT_PACKAGES[0])
    return state.toolkit.version or (packaged.version.partition("-")[0] if packaged else "")


def _suits(version: str, config: PackageConfig) -> bool:
    return lockstep.suits(version, config.version) and not is_before(version, config.minimum)


def _in_place(state: State, config: PackageConfig) -> str:
    """The version that all four have, if it will do."""
    found = [state.platform.packages.get(name) for name in catalog.TOOLKIT_PACKAGES]
    versions = {each.version if each and each.complete else "" for each in found}
    return next((each for each in versions if len(versions) == 1 and each and _suits(each, config)), "")


def _too_old(version: str, config: PackageConfig, way_out: str) -> NodeError:
    return NodeError(
        f"The container toolkit here is {version}, and releases before {config.minimum} let a container attack its "
        f"host. {way_out}, or accept the risk with {PREFIX}minimum_version: '{version}'."
    )


def _keeps_theirs(state: State, config: PackageConfig) -> bool:
    """Whether a toolkit that someone else installed stays, as it does unless it is below the floor."""
    begun = [each for name, each in state.platform.packages.items() if name in catalog.TOOLKIT_PACKAGES]
    version = installed_version(state)
    if config.source == EXISTING and not state.toolkit.runtime:
        raise NodeError(
            f"{PREFIX}source is existing, but {catalog.RUNTIME_PROGRAM} is not installed. "
            "Install the toolkit first, or set the source to auto."
        )
    unasked = config.source == AUTO and not config.version and not state.toolkit.managed
    if config.source != EXISTING and not (unasked and state.toolkit.runtime and all(each.complete for each in begun)):
        return False
    if not is_before(version, config.minimum):
        return True
    if config.source == EXISTING or not begun or any(each.held for each in begun):
        raise _too_old(version, config, f"Upgrade it, set {PREFIX}source: nvidia")
    return False


def need_work(state: State, config: PackageConfig) -> bool:
    if config.source == EXISTING and config.version:
        raise NodeError(f"{PREFIX}version contradicts {PREFIX}source: existing. Unset one of them.")
    if is_before(config.version, config.minimum):
        raise NodeError(
            f"{PREFIX}version is {config.version}, below the security floor of {config.minimum}. "
            f"Name a later one, or accept the risk by lowering {PREFIX}minimum_version."
        )
    if _keeps_theirs(state, config):
        return False
    held = _in_place(state, config) and all(state.platform.packages[name].held for name in catalog.TOOLKIT_PACKAGES)
    return not held or config.version == lockstep.LATEST


def settled(state: State, config: PackageConfig) -> Transaction | None:
    """The empty transaction, if the packages are right without reading a repository."""
    version = _in_place(state, config)
    return Transaction(version) if version and config.version != lockstep.LATEST else None


def _for_apt(state: State, config: PackageConfig) -> Repositories:
    # A second entry for the same repository with another key would break apt.
    theirs = (each.uri for each in state.apt_sources if each.file != catalog.APT_REPOSITORY)
    if any(apt_origin(uri).startswith(f"{apt_origin(config.url)}/stable/deb/") for uri in theirs):
        return Repositories(config.url, {catalog.APT_REPOSITORY: ""})
    stanza = f"Types: deb\nURIs: {config.url}/stable/deb/$(ARCH)\nSuites: /\nSigned-By: {catalog.APT_KEY}\n"
    key = KeyFile(f"{config.url}/gpgkey", config.fingerprint, catalog.APT_KEY)
    return Repositories(config.url, {catalog.APT_REPOSITORY: f"{MANAGED_MARK}\n\n{stanza}"}, (key,))


def _for_dnf(state: State, config: PackageConfig) -> Repositories:
    others = (each for each in state.platform.dnf_repositories if each.file != catalog.DNF_REPOSITORY)
    if theirs := [each for each in others if each.url.startswith(f"{config.url}/stable/rpm/")]:
        enable = () if any(each.enabled for each in theirs) else (theirs[0].id,)
        return Repositories(config.url, {catalog.DNF_REPOSITORY: ""}, enable=enable)
    # NVIDIA signs the metadata, which holds each package's checksum, and not the packages.
    text = (
        f"{MANAGED_MARK}\n[{catalog.DNF_ID}]\nname=NVIDIA container toolkit\n"
        f"baseurl={config.url}/stable/rpm/$basearch\n"
        f"repo_gpgcheck=1\ngpgcheck=0\ngpgkey=file://{catalog.DNF_KEY}\n"
    )
    key = KeyFile(f"{config.url}/gpgkey", config.fingerprint, catalog.DNF_KEY)
    return Repositories(config.url, {catalog.DNF_REPOSITORY: text}, (key,))


def own_mirror(state: State) -> str:
    """The address in our source file, if the node has one."""
    urls = urls_in(state, catalog.APT_REPOSITORY, catalog.DNF_REPOSITORY)
    return urls[0].rpartition("/stable/")[0] if urls else ""


def repositories(state: State, config: PackageConfig) -> Repositories:
    if config.source == DISTRO or not config.manage_repository:
        return Repositories("The machine's repositories", {catalog.APT_REPOSITORY: "", catalog.DNF_REPOSITORY: ""})
    config = replace(config, url=config.url or own_mirror(state) or catalog.NVIDIA_URL)
    return (_for_apt if system_of(state).package_manager == "apt" else _for_dnf)(state, config)


def choose(state: State, config: PackageConfig, offers: Sequence[Offer], label: str) -> Transaction:
    """The newest version that has every package. What is installed counts as on offer."""
    have = {name: each.version for name, each in state.platform.packages.items() if each.complete}
    names = [*catalog.TOOLKIT_PACKAGES, *(name for name in catalog.FOLLOWERS if name in have)]
    wanted = config.version if config.version not in ("", lockstep.LATEST) else f"{config.minimum} or later"
    refusal = f"{label}: no container toolkit {wanted} with all of {', '.join(names)}."
    kept = None if config.version else have.get(BASE)
    return lockstep.choose(names, offers, have, partial(_suits, config=config), kept, refusal)


def require_harmless(planned: Transaction, outcome: Outcome) -> None:
    if outcome.error:
        raise NodeError(f"The container toolkit {planned.version} cannot be installed: {outcome.error}")
    if lost := [name for name in outcome.removes if name not in catalog.SUPERSEDED]:
        raise NodeError(f"The container toolkit {planned.version} would remove {', '.join(lost)}. Remove that first.")
