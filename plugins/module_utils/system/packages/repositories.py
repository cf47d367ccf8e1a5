"""The repositories that packages come from. One that the machine has already is used, not added again."""

from __future__ import annotations

import glob
import re
from dataclasses import replace

from ...base.frozen import field, frozen
from ...base.layout import MANAGED_MARK
from ...base.redact import address
from ...node_state import State
from .catalog import driver_files, platforms
from .catalog.platforms import System

# An apt origin is `URI` for a flat repository, as NVIDIA's are, and `URI SUITE` for an archive.
ARCHIVES = "* *"
DNF_PATTERNS = (driver_files.DNF_REPOSITORY, driver_files.DNF_KEY)


@frozen
class KeyFile:
    url: str
    fingerprint: str
    path: str


@frozen
class Repositories:
    """What a node needs in order to get some packages, and which offers count. upgrade.json stores the fields."""

    label: str = ""
    files: dict[str, str] = field(default_factory=dict)  # path -> text; an empty text removes the file
    keys: tuple[KeyFile, ...] = ()
    release_packages: tuple[str, ...] = ()
    enable: tuple[str, ...] = ()  # dnf repositories that the machine has, switched off
    # Patterns for an offer's origin: it counts when it matches one of `own` and none of `rivals`.
    own: tuple[str, ...] = ("*",)
    rivals: tuple[str, ...] = ()
    outdated: bool = False  # a file of ours is wrong, even if no package is needed
    unneeded: tuple[str, ...] = ()  # files to remove once the packages are in


@frozen
class Place:
    """Where a concern's entry for NVIDIA's repository goes."""

    name: str
    apt_file: str
    apt_key: str

    @property
    def files(self) -> tuple[str, ...]:
        return (self.apt_file, self.apt_key, *(each.format(name=self.name) for each in DNF_PATTERNS))


def apt_origin(uri: str) -> str:
    """A URI as apt prints it: file:///srv is file:/srv, and there is no password."""
    return re.sub(r"//[^/]*@", "//", re.sub(r"^file:/+", "file:/", uri)).rstrip("/")


def apt_stanza(uri: str, suite: str, components: list[str], key: str) -> str:
    fields = {"Types": "deb", "URIs": uri, "Suites": suite, "Components": " ".join(components), "Signed-By": key}
    return "\n" + "".join(f"{name}: {value}\n" for name, value in fields.items() if value)


def dnf_entry(name: str, url: str, extra: str = "") -> dict[str, str]:
    key = driver_files.DNF_KEY.format(name=name)
    text = f"{MANAGED_MARK}\n[gpunode-{name}]\nname={name}\nbaseurl={url}/\ngpgcheck=1\ngpgkey=file://{key}\n{extra}"
    return {driver_files.DNF_REPOSITORY.format(name=name): text}


def _is_same(url: str, wanted: str) -> bool:
    # NVIDIA's own address also stands for its other hosts, and for a mirror that the machine uses.
    if wanted.startswith(platforms.NVIDIA_URL):
        return url.endswith(wanted[len(platforms.NVIDIA_URL) :])
    return apt_origin(address(url)) == apt_origin(address(wanted))


def _is_outdated(ours: list[str], wanted: str) -> bool:
    """Whether our file names another URL. The facts have URLs as `address` gives them, so both sides go through it."""
    return [address(each) for each in ours] not in ([], [address(wanted)])


def _nvidia_apt(state: State, url: str, key: KeyFile, manage: bool, place: Place) -> Repositories:
    ours = [each.uri for each in state.apt_sources if each.file == place.apt_file]
    if theirs := [each.uri for each in state.apt_sources if each.file != place.apt_file and _is_same(each.uri, url)]:
        own = tuple(glob.escape(apt_origin(uri)) + tail for uri in theirs for tail in ("", " *"))
        return Repositories(theirs[0], {place.apt_file: ""}, own=own, outdated=bool(ours))
    if not manage:
        return Repositories("The machine's repositories", rivals=(ARCHIVES,))
    files = {place.apt_file: f"{MANAGED_MARK}\n{apt_stanza(f'{url}/', '/', [], place.apt_key)}"}
    keys = (replace(key, path=place.apt_key),)
    return Repositories(url, files, keys, own=(glob.escape(apt_origin(url)),), outdated=_is_outdated(ours, url))


def _nvidia_dnf(state: State, url: str, key: KeyFile, manage: bool, place: Place) -> Repositories:
    found, own_file = state.platform.dnf_repositories, driver_files.DNF_REPOSITORY.format(name=place.name)
    ours = [each.url for each in found if each.file == own_file]
    theirs = sorted(
        (each for each in found if each.file != own_file and _is_same(each.url, url)), key=lambda each: not each.enabled
    )
    if theirs:
        used = theirs[0]
        enable = () if used.enabled else (used.id,)
        return Repositories(used.url, {own_file: ""}, enable=enable, own=(used.id,), outdated=bool(ours))
    if not manage:
        return Repositories("The machine's repositories")
    files, keys = dnf_entry(place.name, url), (replace(key, path=driver_files.DNF_KEY.format(name=place.name)),)
    return Repositories(url, files, keys, own=(f"gpunode-{place.name}",), outdated=_is_outdated(ours, url))


def urls_in(state: State, apt_file: str, dnf_file: str) -> list[str]:
    from_apt = [each.uri for each in state.apt_sources if each.file == apt_file]
    return from_apt + [each.url for each in state.platform.dnf_repositories if each.file == dnf_file]


def flat(state: State, system: System, url: str, key: KeyFile, place: Place, manage: bool = True) -> Repositories:
    """A repository with all its packages in one folder, as NVIDIA's are. The key's path follows from the place."""
    return (_nvidia_apt if system.package_manager == "apt" else _nvidia_dnf)(state, url, key, manage, place)


def of_nvidia(state: State, system: System, base: str, fingerprint: str, manage: bool, place: Place) -> Repositories:
    source = system.sources[platforms.NVIDIA]
    url = f"{base}/{source.folder}/{platforms.ARCHITECTURES[state.platform.architecture]}"
    key = KeyFile(f"{url}/{source.key.file}", fingerprint or source.key.fingerprint, "")
    return flat(state, system, url, key, place, manage)
