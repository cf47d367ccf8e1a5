"""The repositories that an order draws on. One that the machine has already is used, not added again."""

from __future__ import annotations

import glob
import re
from dataclasses import dataclass, replace

from ...catalog import driver_files as paths
from ...catalog import platforms
from ...catalog.layout import MANAGED_MARK
from ...catalog.platforms import Source, System
from ...redact import HIDDEN, address
from ...state.node import State
from ...state.system import DnfRepository
from .order import KeyFile, Repositories
from .wishes import Wishes

# An apt origin is `URI` for a flat repository, as NVIDIA's are, and `URI SUITE` for an archive.
ARCHIVES = "* *"
NOT_THE_RELEASE = ("* *-backports", "* *-proposed*", "* experimental", "*launchpad* *")
NVIDIAS_RPMS = r"/compute/cuda/repos/|^(gpunode-)?cuda\b|nvidia-driver-local"
OWN_DNF_FILES = tuple(paths.DNF_REPOSITORY.format(name=name) for name in ("cuda", "epel"))
DNF_PATTERNS = (paths.DNF_REPOSITORY, paths.DNF_KEY)


def apt_origin(uri: str) -> str:
    """As apt prints it: file:///srv is file:/srv, and there is no password."""
    return re.sub(r"//[^/]*@", "//", re.sub(r"^file:/+", "file:/", uri)).rstrip("/")


def _stanza(uri: str, suite: str, components: list[str], key: str) -> str:
    fields = {"Types": "deb", "URIs": uri, "Suites": suite, "Components": " ".join(components), "Signed-By": key}
    return "\n" + "".join(f"{name}: {value}\n" for name, value in fields.items() if value)


def missing_components(state: State, components: tuple[str, ...]) -> dict[str, str]:
    """More of the distribution's archive, from the mirror and with the key that the machine already uses."""
    theirs = [each for each in state.apt_sources if each.file != paths.APT_COMPONENTS]
    stanzas = {}
    for source in theirs:
        release = source.suite.split("-")[0] in (state.platform.codename, "stable", "oldstable")
        pocket = source.suite.partition("-")[2] in ("", "updates", "security")
        signed = not source.signed_by or f"{state.platform.id}-archive" in source.signed_by
        official = signed and "main" in source.components and "launchpad" not in source.uri
        place = (source.uri, source.suite)
        listed = {name for each in theirs if (each.uri, each.suite) == place for name in each.components}
        missing = [name for name in components if name not in listed]
        if release and pocket and official and missing and HIDDEN not in source.uri:
            stanzas[place] = _stanza(source.uri, source.suite, missing, source.signed_by)
    return {paths.APT_COMPONENTS: f"{MANAGED_MARK}\n{''.join(stanzas.values())}" if stanzas else ""}


def _dnf_file(name: str, url: str, extra: str = "") -> dict[str, str]:
    key = paths.DNF_KEY.format(name=name)
    text = f"{MANAGED_MARK}\n[gpunode-{name}]\nname={name}\nbaseurl={url}/\ngpgcheck=1\ngpgkey=file://{key}\n{extra}"
    return {paths.DNF_REPOSITORY.format(name=name): text}


def _is_same(url: str, wanted: str) -> bool:
    """NVIDIA's own address also stands for its other hosts, and for a mirror that the machine uses."""
    if wanted.startswith(platforms.NVIDIA_URL):
        return url.endswith(wanted[len(platforms.NVIDIA_URL) :])
    return apt_origin(address(url)) == apt_origin(address(wanted))


def _is_outdated(ours: list[str], wanted: str) -> bool:
    """Whether our file names another URL. The facts have URLs as `address` gives them, so both sides go through it."""
    return [address(each) for each in ours] not in ([], [address(wanted)])


@dataclass(frozen=True)
class Place:
    """Where an entry of ours for NVIDIA's repository goes."""

    name: str = "cuda"
    apt_file: str = paths.APT_REPOSITORY
    apt_key: str = paths.APT_KEY

    @property
    def files(self) -> tuple[str, ...]:
        return (self.apt_file, self.apt_key, *(each.format(name=self.name) for each in DNF_PATTERNS))


def _nvidia_apt(state: State, url: str, key: KeyFile, manage: bool, place: Place) -> Repositories:
    ours = [each.uri for each in state.apt_sources if each.file == place.apt_file]
    theirs = [each.uri for each in state.apt_sources if each.file != place.apt_file and _is_same(each.uri, url)]
    if theirs:
        own = tuple(glob.escape(apt_origin(uri)) + tail for uri in theirs for tail in ("", " *"))
        return Repositories(theirs[0], {place.apt_file: ""}, own=own, outdated=bool(ours))
    if not manage:
        return Repositories("The machine's repositories", rivals=(ARCHIVES,))
    files = {place.apt_file: f"{MANAGED_MARK}\n{_stanza(f'{url}/', '/', [], place.apt_key)}"}
    keys = (replace(key, path=place.apt_key),)
    return Repositories(url, files, keys, own=(glob.escape(apt_origin(url)),), outdated=_is_outdated(ours, url))


def _nvidia_dnf(state: State, url: str, key: KeyFile, manage: bool, place: Place) -> Repositories:
    found, own_file = state.platform.dnf_repositories, paths.DNF_REPOSITORY.format(name=place.name)
    ours = [each.url for each in found if each.file == own_file]
    theirs = sorted((each for each in found if each.file != own_file and _is_same(each.url, url)), key=_switched_off)
    if theirs:
        used = theirs[0]
        enable = () if used.enabled else (used.id,)
        return Repositories(used.url, {own_file: ""}, enable=enable, own=(used.id,), outdated=bool(ours))
    if not manage:
        return Repositories("The machine's repositories")
    files, keys = _dnf_file(place.name, url), (replace(key, path=paths.DNF_KEY.format(name=place.name)),)
    return Repositories(url, files, keys, own=(f"gpunode-{place.name}",), outdated=_is_outdated(ours, url))


def _switched_off(repository: DnfRepository) -> bool:
    return not repository.enabled


def urls_in(state: State, apt_file: str, dnf_file: str) -> list[str]:
    from_apt = [each.uri for each in state.apt_sources if each.file == apt_file]
    return from_apt + [each.url for each in state.platform.dnf_repositories if each.file == dnf_file]


def own_mirror(state: State) -> str:
    """The address in our source file, up to the distribution's folder. Empty if there is no such file."""
    urls = urls_in(state, paths.APT_REPOSITORY, OWN_DNF_FILES[0])
    return urls[0].rstrip("/").rsplit("/", 2)[0] if urls else ""


def of_nvidia(state: State, system: System, base: str, fingerprint: str, manage: bool, place: Place) -> Repositories:
    source = system.sources[platforms.NVIDIA]
    url = f"{base}/{source.folder}/{platforms.ARCHITECTURES[state.platform.architecture]}"
    key = KeyFile(f"{url}/{source.key.file}", fingerprint or source.key.fingerprint, "")
    return (_nvidia_apt if system.package_manager == "apt" else _nvidia_dnf)(state, url, key, manage, place)


def _distro(state: State, system: System, source: Source, wishes: Wishes) -> Repositories:
    label = f"The archive of {state.platform.name}"
    if system.package_manager == "apt":
        return Repositories(label, own=(ARCHIVES,), rivals=NOT_THE_RELEASE, unneeded=(paths.APT_REPOSITORY,))
    found = state.platform.dnf_repositories
    rivals = [each.id for each in found if re.search(NVIDIAS_RPMS, each.url) or re.search(NVIDIAS_RPMS, each.id)]
    add = wishes.manage_repositories and source.release_package not in state.platform.packages
    return Repositories(
        label, release_packages=(source.release_package,) * add, rivals=tuple(rivals), unneeded=OWN_DNF_FILES[:1]
    )


def with_dkms(found: Repositories, state: State, system: System, wishes: Wishes) -> Repositories:
    """On EL, DKMS is in EPEL."""
    has_epel = any("epel" in each.id.lower() and each.enabled for each in state.platform.dnf_repositories)
    if not system.dkms_from or has_epel or "dkms" in state.platform.packages or not wishes.manage_repositories:
        return found
    if system.dkms_from != platforms.EPEL:
        return replace(found, release_packages=(*found.release_packages, system.dkms_from))
    url = f"{platforms.EPEL_URL}/{system.version}/Everything/{state.platform.architecture}"
    key = KeyFile(
        f"{platforms.EPEL_URL}/RPM-GPG-KEY-EPEL-{system.version}",
        platforms.EPEL_FINGERPRINTS[system.version],
        paths.DNF_KEY.format(name="epel"),
    )
    return replace(
        found, files={**found.files, **_dnf_file("epel", url, "includepkgs=dkms\n")}, keys=(*found.keys, key)
    )


def for_source(state: State, system: System, name: str, wishes: Wishes) -> Repositories:
    source = system.sources[name]
    if name == platforms.NVIDIA:
        address = (wishes.repository_url or own_mirror(state) or platforms.NVIDIA_URL, wishes.key_fingerprint)
        found = of_nvidia(state, system, *address, wishes.manage_repositories, Place())
    else:
        found = _distro(state, system, source, wishes)
    if source.components and wishes.manage_repositories:
        return replace(found, files={**missing_components(state, source.components), **found.files})
    return found


def none_needed() -> Repositories:
    return Repositories("The machine's repositories", unneeded=(paths.APT_REPOSITORY, OWN_DNF_FILES[0]))
