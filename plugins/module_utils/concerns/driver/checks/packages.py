"""Checks that the driver's packages agree with each other and with the rest of the driver, and will stay so."""

from __future__ import annotations

import contextlib
import re
import shlex
from typing import Iterator, Sequence

from ....base.check import Needs, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....node_state import State, setup_of
from ....system.gpus.catalog.cuda import MACHINES
from ....system.packages.catalog import family
from ....system.packages.catalog.driver_files import UNINSTALLER
from ....system.packages.state import AptSource, Package
from ....system.packages.supported import uses_dnf
from ....system.permissions.state import open_up
from ..kernel import flavours
from .driver import INSTALLS, NO_DRIVER, SPLITS, has_own_driver, is_split

# Packages that hold the module, the core libraries or nvidia-smi.
CORE = rf"{family.CORE_LIBRARIES}|(?:kmod-)?nvidia(?!\S*no-dkms)\S*dkms\S*|nvidia-(?:utils|smi)\S*"
UBUNTU_ARCHIVE = re.compile(r"-0ubuntu0\.\d\d\.\d\d")
CUDA_REPOSITORY = re.compile(r"/compute/cuda/repos/(?!wsl)([a-z]+[0-9]+)/")
TAKE_OVER = "`ansible-playbook gpunode.core.provision -e nvidia_driver_source=nvidia`"


def _core(state: State) -> dict[str, Package]:
    return {name: each for name, each in state.platform.driver_packages.items() if family.matches(CORE, name)}


def _listed(packages: dict[str, Package]) -> list[str]:
    return [f"{name} {each.version}" for name, each in sorted(packages.items())]


@check(
    "driver.runfile_over_packages",
    needs=Needs.FILES,
    latent=True,
    explains=[*SPLITS, "driver.stray_libraries", "driver.dkms_tree", "driver.library_links"],
    seen_as=["Failed to initialize NVML: Driver/library version mismatch", "A reboot does not end a version mismatch"],
)
def runfile_over_packages(state: State) -> Outcome:
    """A runfile and packages have both installed a driver, which is a warning while their files agree."""
    packages = _core(state)
    if not has_own_driver(state):
        return Outcome(SKIP, NO_DRIVER)
    if not state.driver.from_runfile or not packages:
        return Outcome(PASS, "The driver does not come from both a runfile and packages.")
    again = "dnf reinstall -y" if uses_dnf(state) else "apt-get reinstall -y"
    names = shlex.join(sorted(state.platform.driver_packages))
    return Outcome(
        FAIL if is_split(state) else WARN,
        "A runfile and packages each own the driver's files, so an update of either splits it.",
        [f"a runfile left {UNINSTALLER}", *_listed(packages)],
        f"To keep the packages, run `nvidia-uninstall --silent && {again} {names}` and reboot. "
        "To keep the runfile, remove them and run it again.",
    )


def _mixture(packages: dict[str, Package]) -> str:
    # Ubuntu keeps empty packages of an ended branch, which bring in the next one.
    versions = {family.driver_version(each.version) for each in packages.values()}
    if len(versions) > len({each.partition(".")[0] for each in versions}):
        return "versions"
    return "origins" if len({bool(UBUNTU_ARCHIVE.search(each.version)) for each in packages.values()}) > 1 else ""


@check(
    "driver.mixed_packages",
    needs=Needs.FILES,
    latent=True,
    explains=[*SPLITS, "driver.unfinished_packages"],
    seen_as=["Unable to correct problems, you have held broken packages", "trying to overwrite"],
)
def mixed(state: State) -> Outcome:
    """The driver's packages differ in version, or come from both Ubuntu and another repository, which is a warning
    while the module and the libraries agree.
    """
    packages = _core(state)
    if not has_own_driver(state) or not packages:
        return Outcome(SKIP, "The driver does not come from packages.")
    mixture = _mixture(packages)
    if not mixture:
        return Outcome(PASS, "The driver's packages have one version and origin.")
    status, fix = FAIL if is_split(state) else WARN, f"Install them from one source, as {TAKE_OVER} does."
    return Outcome(status, f"The driver's packages are of different {mixture}.", _listed(packages), fix)


def _is_spared(state: State, name: str) -> bool:
    for pattern in setup_of(state).updates.spared:
        with contextlib.suppress(re.error):
            if re.match(pattern, name):
                return True
    return False


def updater(state: State) -> str:
    """The timer that upgrades packages; empty when none does."""
    return next((timer for timer in setup_of(state).updates.timers if state.starts_at_boot(timer)), "")


def may_move(state: State, name: str) -> bool:
    return not state.platform.packages[name].held and not _is_spared(state, name)


def is_precompiled(state: State, flavour: str) -> bool:
    """Whether Ubuntu's module for the next kernel of this flavour comes in a package, which needs the next driver."""
    return any(
        re.fullmatch(rf"linux-modules-nvidia-\S+-{re.escape(flavour)}", each) for each in state.platform.packages
    )


@check(
    "driver.unheld",
    mended_by=INSTALLS,
    seen_as=["Failed to initialize NVML: Driver/library version mismatch", "The GPUs stop working overnight"],
)
def unheld(state: State) -> Outcome:
    """Unattended upgrades are on, and may replace a package of the driver or the fabric under the loaded module (a
    warning).
    """
    timer, packages = updater(state), state.platform.driver_packages
    versioned = [each for each, package in packages.items() if family.driver_version(package.version)]
    if not has_own_driver(state) or not versioned:
        return Outcome(SKIP, "The driver does not come from packages.")
    pinned = any(re.fullmatch(rf"nvidia-driver-pinning-{family.VERSION}", each) for each in packages)
    exposed = sorted(
        each for each in versioned if may_move(state, each) and not family.matches(family.INDEPENDENT, each)
    )
    if not timer or pinned or not exposed:
        return Outcome(PASS, "No unattended upgrade will replace the driver.")
    hold = "dnf install -y 'dnf-command(versionlock)' && dnf versionlock add" if uses_dnf(state) else "apt-mark hold"
    summary = "An unattended upgrade may replace the driver's packages under the loaded module."
    evidence = [f"{timer} installs updates", f"not held: {', '.join(exposed)}"]
    images = [f"linux-image-{each}" for each in flavours(state) if is_precompiled(state, each)]
    return Outcome(WARN, summary, evidence, f"Run `{hold} {shlex.join([*exposed, *images])}`.")


def _conflicts(sources: Sequence[AptSource], architecture: str) -> Iterator[list[AptSource]]:
    """Entries for one repository with different keys. apt does not tell http from https."""
    dpkg_name = MACHINES[architecture].docker_name if architecture in MACHINES else ""
    groups: dict[tuple[str, str], list[AptSource]] = {}
    for each in sources:
        place = each.uri.partition(":")[2].lstrip("/").replace("$(ARCH)", dpkg_name)
        groups.setdefault((place, each.suite.strip("./")), []).append(each)
    return (group for group in groups.values() if len({each.signed_by for each in group}) > 1)


def _disable(files: Sequence[str]) -> list[str]:
    """Commands that disable these files. Only one of NVIDIA's own can go as a whole."""
    own = filter(family.NVIDIA_SOURCE.search, dict.fromkeys(files))
    return [shlex.join(["mv", file, f"{file}.disabled"]) for file in own]


def _repository_faults(state: State) -> Iterator[tuple[str, list[str]]]:
    """Each fault with the commands that mend it, where any can."""
    found = setup_of(state).sources
    sources = [each for each in state.apt_sources if family.NVIDIA_SOURCE.search(each.uri)]
    for file in found.junk:
        yield f"{file} is not a list of sources", _disable([file])
    for group in _conflicts(sources, state.platform.architecture):
        kept = max(group, key=lambda each: (each.signed_by not in ("", *found.lost_keys), "/gpunode-" in each.file))
        files = ", ".join(dict.fromkeys(each.file for each in group))
        others = [each.file for each in group if each.signed_by != kept.signed_by and each.file != kept.file]
        yield f"{kept.uri} is listed with different Signed-By in {files}", _disable(others)
    for key in found.lost_keys:
        files_of_key = [each.file for each in sources if key in each.signed_by.split()]
        yield f"{key}, the key of {files_of_key[0]}, is missing or empty", _disable(files_of_key)
    for each_key in found.closed_keys:
        yield f"{each_key}, so apt's own user cannot read the key", [open_up([each_key])]
    addresses = [(each.file, each.uri) for each in sources]
    addresses += [(each.file, each.url) for each in state.platform.dnf_repositories if each.enabled]
    releases = {match[1]: file for file, url in addresses if (match := CUDA_REPOSITORY.search(url))}
    if len(releases) > 1:
        own = state.platform.id + state.platform.version.replace(".", "")
        foreign = [file for release, file in releases.items() if own in releases and file != releases[own]]
        listed = " and ".join(f"{release} ({file})" for release, file in releases.items())
        yield f"CUDA's repository is listed for {listed}", _disable(foreign)


@check(
    "driver.repositories",
    needs=Needs.FILES,
    seen_as=[
        "Conflicting values set for option Signed-By regarding source",
        "is not known on line 1 in source list",
        "The list of sources could not be read",
        "NO_PUBKEY DDCAE044F796ECB0",
    ],
)
def repositories(state: State) -> Outcome:
    """One of NVIDIA's repositories is listed twice with different keys, for two distributions, in a damaged file, or
    with a key that apt cannot read (a warning).
    """
    if not state.setup:
        return Outcome(SKIP, "The package sources were not looked at.")
    faults = list(_repository_faults(state))
    if not faults:
        return Outcome(PASS, "No fault is seen in how NVIDIA's repositories are listed.")
    commands = " && ".join(dict.fromkeys(command for __, each in faults for command in each))
    fix = [f"Run `{commands}`."] if commands else []
    if not all(each for __, each in faults):
        fix.append("Edit the files named, so that each repository is listed once, with its key.")
    summary = "NVIDIA's repositories are listed in a way that stops or misleads the package manager."
    return Outcome(WARN, summary, [evidence for evidence, __ in faults], " ".join(fix))
