"""The toolkit's four packages: whether they must change, from which repository, and to which version."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Sequence

from ...catalog import toolkit
from ...catalog.engines import RUNTIME_PROGRAM
from ...catalog.layout import MANAGED_MARK
from ...catalog.packages import TOOLKIT_PACKAGES
from ...catalog.platforms import DISTRO, EXISTING
from ...catalog.versions import is_before
from ...errors import NodeError
from ...state.node import State
from .. import lockstep, node
from ..driver.order import KeyFile, Repositories
from ..driver.repositories import apt_origin, urls_in
from ..driver.transactions import Offer, Outcome, Transaction
from ..lockstep import LATEST

PREFIX = "nvidia_container_toolkit_"
AUTO = "auto"
BASE = "nvidia-container-toolkit-base"


@dataclass(frozen=True)
class Want:
    source: str
    version: str  # a number, `latest`, or empty to keep what is installed
    minimum: str
    manage_repository: bool
    url: str  # empty for the one that the node has from us
    fingerprint: str


def installed_version(state: State) -> str:
    packaged = next(
        (state.platform.packages[name] for name in (BASE, TOOLKIT_PACKAGES[0]) if name in state.platform.packages), None
    )
    return state.toolkit.version or (packaged.version.partition("-")[0] if packaged else "")


def _suits(version: str, want: Want) -> bool:
    return lockstep.suits(version, want.version) and not is_before(version, want.minimum)


def _in_place(state: State, want: Want) -> str:
    """The version that all four have, if it will do."""
    found = [state.platform.packages.get(name) for name in TOOLKIT_PACKAGES]
    versions = {each.version if each and each.complete else "" for each in found}
    return next((each for each in versions if len(versions) == 1 and each and _suits(each, want)), "")


def _too_old(version: str, want: Want, way_out: str) -> NodeError:
    return NodeError(
        f"The container toolkit here is {version}, and releases before {want.minimum} let a container attack its host. "
        f"{way_out}, or accept the risk with {PREFIX}minimum_version: '{version}'."
    )


def _keeps_theirs(state: State, want: Want) -> bool:
    """A toolkit that someone else installed stays, unless it is below the floor."""
    begun = [each for name, each in state.platform.packages.items() if name in TOOLKIT_PACKAGES]
    version = installed_version(state)
    if want.source == EXISTING and not state.toolkit.runtime:
        raise NodeError(
            f"{PREFIX}source is existing, but {RUNTIME_PROGRAM} is not installed. "
            "Install the toolkit first, or set the source to auto."
        )
    unasked = want.source == AUTO and not want.version and not state.toolkit.managed
    if want.source != EXISTING and not (unasked and state.toolkit.runtime and all(each.complete for each in begun)):
        return False
    if not is_before(version, want.minimum):
        return True
    if want.source == EXISTING or not begun or any(each.held for each in begun):
        raise _too_old(version, want, f"Upgrade it, set {PREFIX}source: nvidia")
    return False


def need_work(state: State, want: Want) -> bool:
    if want.source == EXISTING and want.version:
        raise NodeError(f"{PREFIX}version contradicts {PREFIX}source: existing. Unset one of them.")
    if is_before(want.version, want.minimum):
        raise NodeError(
            f"{PREFIX}version is {want.version}, below the security floor of {want.minimum}. "
            f"Name a later one, or accept the risk by lowering {PREFIX}minimum_version."
        )
    if _keeps_theirs(state, want):
        return False
    held = _in_place(state, want) and all(state.platform.packages[name].held for name in TOOLKIT_PACKAGES)
    return not held or want.version == LATEST


def settled(state: State, want: Want) -> Transaction | None:
    """When no repository need be read."""
    version = _in_place(state, want)
    return Transaction(version) if version and want.version != LATEST else None


def _for_apt(state: State, want: Want) -> Repositories:
    # A second entry for the same repository with another key would break apt.
    theirs = (each.uri for each in state.apt_sources if each.file != toolkit.APT_REPOSITORY)
    if any(apt_origin(uri).startswith(f"{apt_origin(want.url)}/stable/deb/") for uri in theirs):
        return Repositories(want.url, {toolkit.APT_REPOSITORY: ""})
    stanza = f"Types: deb\nURIs: {want.url}/stable/deb/$(ARCH)\nSuites: /\nSigned-By: {toolkit.APT_KEY}\n"
    key = KeyFile(f"{want.url}/gpgkey", want.fingerprint, toolkit.APT_KEY)
    return Repositories(want.url, {toolkit.APT_REPOSITORY: f"{MANAGED_MARK}\n\n{stanza}"}, (key,))


def _for_dnf(state: State, want: Want) -> Repositories:
    others = (each for each in state.platform.dnf_repositories if each.file != toolkit.DNF_REPOSITORY)
    theirs = [each for each in others if each.url.startswith(f"{want.url}/stable/rpm/")]
    if theirs:
        enable = () if any(each.enabled for each in theirs) else (theirs[0].id,)
        return Repositories(want.url, {toolkit.DNF_REPOSITORY: ""}, enable=enable)
    # NVIDIA signs the metadata, which holds each package's checksum, and not the packages.
    text = (
        f"{MANAGED_MARK}\n[{toolkit.DNF_ID}]\nname=NVIDIA container toolkit\nbaseurl={want.url}/stable/rpm/$basearch\n"
        f"repo_gpgcheck=1\ngpgcheck=0\ngpgkey=file://{toolkit.DNF_KEY}\n"
    )
    key = KeyFile(f"{want.url}/gpgkey", want.fingerprint, toolkit.DNF_KEY)
    return Repositories(want.url, {toolkit.DNF_REPOSITORY: text}, (key,))


def own_mirror(state: State) -> str:
    """The address in our source file. Empty if there is no such file."""
    urls = urls_in(state, toolkit.APT_REPOSITORY, toolkit.DNF_REPOSITORY)
    return urls[0].rpartition("/stable/")[0] if urls else ""


def repositories(state: State, want: Want) -> Repositories:
    if want.source == DISTRO or not want.manage_repository:
        return Repositories("The machine's repositories", {toolkit.APT_REPOSITORY: "", toolkit.DNF_REPOSITORY: ""})
    want = replace(want, url=want.url or own_mirror(state) or toolkit.NVIDIA_URL)
    return (_for_apt if node.system_of(state).package_manager == "apt" else _for_dnf)(state, want)


def choose(state: State, want: Want, offers: Sequence[Offer], label: str) -> Transaction:
    """The newest version that has every package. What is installed counts as on offer."""
    have = {name: each.version for name, each in state.platform.packages.items() if each.complete}
    names = [*TOOLKIT_PACKAGES, *(name for name in toolkit.FOLLOWERS if name in have)]
    wanted = want.version if want.version not in ("", LATEST) else f"{want.minimum} or later"
    refusal = f"{label}: no container toolkit {wanted} with all of {', '.join(names)}."
    kept = None if want.version else have.get(BASE)
    return lockstep.choose(names, offers, have, partial(_suits, want=want), kept, refusal)


def require_harmless(planned: Transaction, outcome: Outcome) -> None:
    if outcome.error:
        raise NodeError(f"The container toolkit {planned.version} cannot be installed: {outcome.error}")
    lost = [name for name in outcome.removes if name not in toolkit.SUPERSEDED]
    if lost:
        raise NodeError(f"The container toolkit {planned.version} would remove {', '.join(lost)}. Remove that first.")
