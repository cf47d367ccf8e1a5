"""Checks that the driver's libraries, their links and the loader's cache agree."""

import posixpath
import shlex

from ....base.check import Needs, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....node_state import State, setup_of
from ....system.packages.catalog.family import version_key
from .driver import NO_DRIVER, SPLITS, has_own_driver

NO_LIBRARIES = "There are no libraries of a driver."
UNUSABLE = ("health.smi_failed", "health.cuda_failed", "compat.host_library", "persistenced.not_running", "cdi.spec")


def _ldconfig(state: State, directory: str) -> str:
    return "ldconfig" if state.driver.root == "/" else f"ldconfig -n {shlex.quote(directory)}"


@check(
    "driver.library_links",
    needs=Needs.FILES,
    explains=["driver.not_installed", "driver.incomplete", "driver.library_cache", *UNUSABLE],
    seen_as=[
        "libcuda.so.1: cannot open shared object file: No such file or directory",
        "NVIDIA-SMI couldn't find libnvidia-ml.so library in your system",
        "libcuda.so.1: file too short",
    ],
)
def links(state: State) -> Outcome:
    """The link by which programs load one of the driver's libraries is missing, or leads to an empty file."""
    libraries = setup_of(state).libraries
    if not libraries:
        return Outcome(SKIP, NO_LIBRARIES)
    broken = [each for each in libraries if each.empty or not each.target]
    if not broken:
        return Outcome(PASS, "The driver's libraries have their links.")
    evidence = [f"{each.target} is empty" if each.empty else f"{each.stem}.1 is missing or dangles" for each in broken]
    empty = [each.target for each in broken if each.empty]
    relink = _ldconfig(state, posixpath.dirname(broken[0].stem))
    command = f"rm {shlex.join(empty)} && {relink}" if empty else relink
    fix = f"Run `{command}`." if all(each.versions for each in broken) else "Reinstall the driver."
    return Outcome(FAIL, "A library of the driver cannot be loaded.", evidence, fix)


@check(
    "driver.stray_libraries",
    needs=Needs.FILES,
    explains=[*SPLITS, *UNUSABLE],
    seen_as=[
        "Failed to initialize NVML: Driver/library version mismatch",
        "The GPUs stop working after an apt install",
    ],
)
def strays(state: State) -> Outcome:
    """Libraries of another driver lie beside the module's own and have taken the links, or will at the next
    `ldconfig` (a warning).
    """
    module = state.kernels.module_for(state.kernels.boot)
    own = module.version if module else ""
    libraries = [each for each in setup_of(state).libraries if own in each.versions]
    if not libraries:
        return Outcome(SKIP, "There are no libraries at the module's version.")
    linked = {(each.stem, other) for each in libraries for other in each.versions if each.target.endswith(f".{other}")}
    newer = {
        (each.stem, other) for each in libraries for other in each.versions if version_key(other) > version_key(own)
    }
    taken = {pair for pair in linked if pair[1] != own}
    if not taken and not newer:
        return Outcome(PASS, "No other driver's libraries compete for the links.")
    directory = posixpath.dirname(libraries[0].stem)
    versions = sorted({version for __, version in taken | newer})
    files = " ".join(f"{shlex.quote(directory)}/lib*.so.{version}" for version in versions)
    evidence = [f"{stem}.{version}" for stem, version in sorted(taken | newer)] + [f"the module is {own}"]
    when = "have taken" if taken else "will at the next ldconfig take"
    fix = f"Run `rm {files} && {_ldconfig(state, directory)}`. If a package brought them, remove that instead."
    return Outcome(FAIL if taken else WARN, f"Another driver's libraries {when} the links.", evidence, fix)


@check(
    "driver.incomplete",
    needs=Needs.FILES,
    explains=UNUSABLE,
    seen_as=[
        "nvidia-smi: command not found",
        "libcuda.so.1: cannot open shared object file: No such file or directory",
        "nvidia-smi works and CUDA finds no driver",
    ],
)
def incomplete(state: State) -> Outcome:
    """The driver lacks libcuda or libnvidia-ml, or `nvidia-smi` (a warning)."""
    directory = state.driver.library_directory
    if not state.setup or not directory:
        return Outcome(SKIP, NO_LIBRARIES)
    present = {posixpath.basename(each.stem) for each in state.setup.libraries}
    lacking = [f"no {directory}/{each}.1" for each in ("libcuda.so", "libnvidia-ml.so") if each not in present]
    evidence = (
        lacking if "nvidia-smi" in state.driver.programs else [*lacking, f"no nvidia-smi under {state.driver.root}"]
    )
    if not evidence:
        return Outcome(PASS, "The driver has libcuda, libnvidia-ml and nvidia-smi.")
    fix = (
        f"Install the driver's compute packages at {state.driver.library_version}: libnvidia-compute and nvidia-utils "
        "on Ubuntu, libcuda1 and nvidia-smi on Debian, nvidia-driver-cuda with dnf, and before branch 560 also "
        "nvidia-driver-NVML."
    )
    return Outcome(FAIL if lacking else WARN, "A part of the driver is not installed.", evidence, fix)


@check(
    "driver.library_cache",
    explains=["cdi.spec"],
    seen_as=["nvidia-smi works on the host, and a container has no libcuda.so.1"],
)
def cache(state: State) -> Outcome:
    """`/etc/ld.so.cache`, where the container toolkit looks for the driver's libraries, lacks one. It is a warning
    without the toolkit.
    """
    known = [each for each in setup_of(state).libraries if each.cached is not None and each.target]
    if not has_own_driver(state) or not known:
        return Outcome(SKIP, NO_DRIVER if known else "There are no libraries, or no cache to look in.")
    evidence = [f"{each.stem}.1 is not in /etc/ld.so.cache" for each in known if not each.cached]
    if not evidence:
        return Outcome(PASS, "The loader's cache lists the driver's libraries.")
    summary = "The loader's cache lacks a library of the driver, so containers do not get it."
    return Outcome(FAIL if state.toolkit.hook else WARN, summary, evidence, "Run `ldconfig`.")
