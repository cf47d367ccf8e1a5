"""Checks why a kernel has no module, and whether the next one will get it."""

from __future__ import annotations

import re
import shlex

from ....base.check import Needs, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....base.unreadable import is_recorded
from ....node_state import State, setup_of
from ....system.packages.catalog import family
from ....system.packages.catalog.driver_files import DKMS_TREE, NO_AUTOINSTALL
from ....system.packages.supported import uses_dnf
from ..kernel import flavours
from ..state import DkmsModule
from .driver import INSTALLS, NO_DRIVER, has_own_driver, is_split
from .packages import is_precompiled, may_move, updater

NOT_DKMS = "DKMS does not look after this driver."
UNBUILT = ("driver.dkms_build", "driver.no_boot_module", "driver.unfinished_packages")


def _registered(state: State) -> list[DkmsModule]:
    """The driver's modules in DKMS. nvidia-fs and the like have versions of their own."""
    known = setup_of(state).build.dkms if has_own_driver(state) else ()
    return [each for each in known if each.name.startswith("nvidia") and family.matches(family.VERSION, each.version)]


def _then_build(state: State, command: str) -> str:
    return f"Run `{command} && dkms autoinstall -k {shlex.quote(state.kernels.boot)}`."


def install_command(state: State, *names: str) -> str:
    return shlex.join(["dnf" if uses_dnf(state) else "apt-get", "install", "-y", *names])


def headers_package(state: State, release: str) -> str:
    return f"kernel-devel-uname-r = {release}" if uses_dnf(state) else f"linux-headers-{release}"


@check(
    "driver.no_headers",
    mended_by=INSTALLS,
    needs=Needs.FILES,
    latent=True,
    explains=UNBUILT,
    seen_as=["Your kernel headers for kernel cannot be found", "Unable to find the kernel source tree"],
)
def headers(state: State) -> Outcome:
    """DKMS cannot build the module, because the kernel that will boot has no headers."""
    kernel = state.kernels.get(state.kernels.boot)
    if not _registered(state) or not kernel.release:
        return Outcome(SKIP, NOT_DKMS)
    if kernel.headers or state.kernels.module_for(state.kernels.boot):
        return Outcome(PASS, f"{kernel.release} has its headers or needs no build.")
    package = headers_package(state, kernel.release)
    evidence = [f"no /lib/modules/{kernel.release}/build/Makefile"]
    evidence += [f"{each.release} has headers" for each in state.kernels.installed if each.headers]
    fix = f"{_then_build(state, install_command(state, package))} If that package is gone, upgrade the kernel first."
    return Outcome(FAIL, f"{kernel.release}, the kernel that will boot, has no headers.", evidence, fix)


@check(
    "driver.no_compiler",
    mended_by=INSTALLS,
    needs=Needs.FILES,
    latent=True,
    explains=UNBUILT,
    seen_as=[
        "gcc-12: not found",
        "unrecognized command-line option '-ftrivial-auto-var-init=zero'",
        "The compiler used to compile the kernel was gcc",
    ],
)
def compiler(state: State) -> Outcome:
    """The module is not built, and make or the compiler that built the kernel is not installed."""
    release, missing = state.kernels.boot, setup_of(state).build.missing_tools
    if not _registered(state):
        return Outcome(SKIP, NOT_DKMS)
    if not missing:
        return Outcome(PASS, f"{release} has its compiler or needs no build.")
    packages = [found[0] if (found := re.search(r"gcc(?:-?[0-9]+)?", each)) else each for each in missing]
    evidence = [f"no {each}" for each in missing]
    evidence.append(f"{release} was built with {state.kernels.get(release).compiler or 'gcc'}")
    fix = _then_build(state, install_command(state, *packages))
    return Outcome(FAIL, f"The tools that build a module for {release} are missing.", evidence, fix)


@check(
    "driver.dkms_tree",
    needs=Needs.FILES,
    latent=True,
    explains=[*UNBUILT, "driver.mixed_versions"],
    seen_as=["Error! Could not locate dkms.conf file", "DKMS does not rebuild the module after a kernel update"],
)
def dkms_tree(state: State) -> Outcome:
    """DKMS has a module whose sources are gone, which can stop all its builds, or a newer driver than the libraries,
    which a new kernel would get. It is a warning while the kernel that will boot has its module.
    """
    registered, version = _registered(state), state.driver.library_version
    if not registered:
        return Outcome(SKIP, NOT_DKMS)
    # Someone else's module is our business only once ours is not built.
    lost = [each for each in (setup_of(state).build.dkms if is_split(state) else registered) if each.lost_source]
    current = any(each.version == version for each in registered)
    newer = [
        each
        for each in registered
        if current and not each.lost_source and family.version_key(each.version) > family.version_key(version)
    ]
    if not lost and not newer:
        return Outcome(PASS, "DKMS has the driver's sources, and no newer ones.")
    evidence = [f"{each.name}/{each.version}: no dkms.conf in {each.lost_source}" for each in lost]
    evidence += [f"{each.name}/{each.version} is registered, and the libraries are {version}" for each in newer]
    commands = [shlex.join(["rm", "-r", f"{DKMS_TREE}/{each.name}/{each.version}"]) for each in lost]
    commands += [shlex.join(["dkms", "remove", f"{each.name}/{each.version}", "--all"]) for each in newer]
    fix = _then_build(state, " && ".join(commands)) if is_split(state) else f"Run `{' && '.join(commands)}`."
    if any(each.version == version for each in lost):
        fix += " Then reinstall the driver, whose own sources are gone."
    summary = "DKMS's tree holds leftovers that spoil the driver's builds."
    return Outcome(FAIL if is_split(state) else WARN, summary, evidence, fix)


@check(
    "driver.not_indexed",
    needs=Needs.FILES,
    latent=True,
    explains=[*UNBUILT[:2], "driver.no_headers", "driver.no_compiler"],
    seen_as=["modprobe: FATAL: Module nvidia not found in directory /lib/modules/"],
)
def unlisted(state: State) -> Outcome:
    """The kernel that will boot has the modules' files, and its `modules.dep` does not list them."""
    release, files = state.kernels.boot, setup_of(state).build.unlisted
    if not has_own_driver(state):
        return Outcome(SKIP, NO_DRIVER)
    if not files:
        return Outcome(PASS, f"{release} has no NVIDIA module that modprobe cannot find.")
    evidence = [f"{file} is not in /lib/modules/{release}/modules.dep" for file in files]
    fix = f"Run `depmod {shlex.quote(release)}`."
    return Outcome(FAIL, "The modules are there, and modprobe cannot find them.", evidence, fix)


@check(
    "driver.installer_failed",
    needs=Needs.FILES,
    latent=True,
    explains=["driver.not_installed", "driver.no_boot_module"],
    seen_as=["GPL-incompatible module nvidia.ko uses GPL-only symbol", "ERROR: Installation has failed"],
)
def installer(state: State) -> Outcome:
    """There is no module, and the last run of NVIDIA's runfile failed."""
    error = setup_of(state).build.installer_error
    # With packages, or a driver under another root, the log is of an attempt that was given up.
    if (
        not state.setup
        or state.driver.root != "/"
        or any(family.matches(family.CORE_LIBRARIES, each) for each in state.platform.driver_packages)
    ):
        return Outcome(SKIP, "The driver is not a runfile's.")
    if not error:
        return Outcome(PASS, "No failed runfile has left the node without a module.")
    fix = (
        "Mend that, and run the installer again. An error in the module's source means that the driver is too old "
        f"for {state.kernels.boot}: take a later release."
    )
    return Outcome(FAIL, "NVIDIA's installer has failed.", [error], fix)


def _unbuilt_later(state: State, flavour: str) -> tuple[str, str]:
    """Why the next kernel of this flavour would have no module, and the fix."""
    packages, image = state.platform.packages, f"linux-image-{flavour}"
    hold = f"Run `apt-mark hold {shlex.quote(image)}`"
    if is_precompiled(state, flavour):
        core = (each for each in state.platform.driver_packages if family.matches(family.CORE_LIBRARIES, each))
        held = not all(may_move(state, each) for each in core)
        why = f"the driver is held, {image} is not, and the next kernel's module needs the next driver"
        return (why, f"{hold}.") if held else ("", "")
    if not _registered(state):
        return f"{image} is not held, and DKMS does not have the driver", f"{hold}, or install the driver with DKMS."
    if is_recorded(state.gaps, "setup.build.autoinstall_off") and setup_of(state).build.autoinstall_off:
        return f"{NO_AUTOINSTALL} keeps DKMS from building for a new kernel", f"Run `rm {NO_AUTOINSTALL}`."
    wanted = f"linux-headers-{flavour}"
    return (
        ("", "") if wanted in packages else (f"{wanted} is not installed", f"Run `{install_command(state, wanted)}`.")
    )


@check(
    "driver.not_rebuilt",
    seen_as=[
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver",
        "The driver is gone after a reboot",
    ],
)
def later_kernels(state: State) -> Outcome:
    """Unattended upgrades may install a kernel for which nothing would build the module (a warning)."""
    timer = updater(state)
    if not has_own_driver(state) or uses_dnf(state):
        return Outcome(SKIP, "There is no driver, or the kernel does not come from apt.")
    moving = (each for each in flavours(state) if timer and may_move(state, f"linux-image-{each}"))
    faults = [fault for fault in (_unbuilt_later(state, each) for each in moving) if fault[0]]
    if not faults:
        return Outcome(PASS, "No unattended upgrade will bring a kernel without the module.")
    evidence = [f"{timer} installs updates", *(cause for cause, __ in faults)]
    summary = "An unattended upgrade may bring a kernel that gets no NVIDIA module."
    return Outcome(WARN, summary, evidence, " ".join(fix for __, fix in faults))
