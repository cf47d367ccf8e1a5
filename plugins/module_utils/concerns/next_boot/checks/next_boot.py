"""The checks that the next boot will bring the GPUs up, on whatever machine that is."""

from __future__ import annotations

import re
import shlex
from typing import Sequence

from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....base.setting import comment_out
from ....node_state import State
from ....system.gpus.catalog.gpus import OPEN
from ....system.gpus.evidence import ONLY_IMAGES, without_driver
from ....system.kernels.catalog.module_parameters import boolean
from ....system.kernels.state import is_signed_with
from ....system.packages.supported import uses_dnf
from ...driver.checks.driver import INSTALLS
from ..state import ModuleInfo, NextBoot
from .boot_units import boot_check

# The errors of the module's build: a pattern, and the step before the next build. The first row that matches wins.
KNOWN_ERRORS = (
    (r"No space left on device", "Free space in /var/lib/dkms and /tmp"),
    (r"Killed signal terminated program|out of memory", "The compiler ran out of memory. Free some, or add swap"),
    (r"PREEMPT_RT", "This driver does not build for a real-time kernel. Install a kernel without PREEMPT_RT"),
    (r"unrecognized command.line option", "The compiler is older than the kernel's. Install the one that built it"),
    (r"Kernel configuration is invalid", "The kernel's headers are incomplete. Install their package again"),
    (
        r"\.[ch]:\d+:\d+: (?:fatal )?error: |GPL-incompatible module",
        "The driver's source does not fit this kernel. Install a later release of the driver, or an older kernel",
    ),
)
KERNEL_BLACKLIST = "module_blacklist"

UNDESCRIBED = "There is no module under /lib/modules to look at, or this machine has no modinfo."
# A file of its own: the usual name may be a link to /dev/null, or lack its last newline.
NOT_BLOCKED = "nouveau is not blocked, so it takes the GPUs whenever it loads first."
NOUVEAU_BLOCK = "/etc/modprobe.d/zz-no-nouveau.conf"
UNREAD_BLOCKS = (
    "An existing block does not count if its line ends in CRLF or follows a byte-order mark, "
    "or if a file of the same name hides it."
)


def advice_on(line: str) -> str:
    """What to do about a build's error, as the start of a sentence. Empty unless it is a known one."""
    return next((advice for pattern, advice in KNOWN_ERRORS if re.search(pattern, line)), "")


def _option_values(options: Sequence[str], key: str) -> list[str]:
    pairs = (option.partition("=") for option in options)
    return [value for name, __, value in pairs if name.replace("-", "_") == key]


def blacklisted(options: Sequence[str], key: str) -> set[str]:
    """The modules that a blacklist names. The kernel keeps only its last list, and takes no dash for an underscore."""
    values = _option_values(options, key)
    if key == KERNEL_BLACKLIST:
        return set(values[-1].split(",")) if values else set()
    return {name.replace("-", "_") for value in values for name in value.split(",")}


def keeps_nouveau_away(options: Sequence[str], *more_keys: str) -> bool:
    """Whether nouveau gets no GPU. Without modesetting it loads and takes none, and its own option beats nomodeset."""
    if any("nouveau" in blacklisted(options, key) for key in ("modprobe.blacklist", KERNEL_BLACKLIST, *more_keys)):
        return True
    modeset = _option_values(options, "nouveau.modeset")
    return modeset[-1] == "0" if modeset else "nomodeset" in options


def demanding_signatures(options: Sequence[str]) -> list[str]:
    """The options that make the kernel reject an unsigned module. None can be undone by a later one."""
    found = []
    for option in options:
        key, __, value = option.partition("=")
        enforces = key.replace("-", "_") == "module.sig_enforce" and boolean(value)
        if enforces or option in ("lockdown=integrity", "lockdown=confidentiality"):
            found.append(option)
    return found


def rebuild_command(state: State) -> str:
    """The command that makes the initramfs anew."""
    command = "dracut --force --kver" if uses_dnf(state) else "update-initramfs -c -k"
    return f"{command} {shlex.quote(state.kernels.boot)}"


def _boots_elsewhere(state: State) -> str:
    if state.has_driver and not any(each.bootable for each in state.kernels.installed):
        return "This machine does not boot from its /boot."
    return without_driver(state)


def _proven(state: State) -> str:
    if state.has_driver and state.next_boot and state.next_boot.proven:
        return "This boot came up from the same files, and they have not changed since."
    return without_driver(state)


def _without_driver_or_gpu(state: State) -> str:
    return "" if state.own_gpus else without_driver(state)


@boot_check(
    "image.no_kernel",
    skip_on_node=_boots_elsewhere,
    explains=["driver.no_boot_module", "boot.initramfs"],
    seen_as=["you need to load the kernel first"],
)
def kernel(state: State, boot: NextBoot) -> Outcome:
    """`/boot` has no kernel, or GRUB's default is one that is not installed."""
    kernels, default = state.kernels, boot.entry.release
    bootable = [each.release for each in kernels.installed if each.bootable]
    if not bootable and boot.unified_kernel:
        return Outcome(SKIP, f"The kernel is a unified image, which is taken to be {kernels.boot}.")
    if not bootable:
        fix = "If /boot is a partition of its own, mount it under the image's root. Otherwise install a kernel."
        return Outcome(FAIL, "The image has no kernel.", ["no /boot/vmlinuz-* with its /lib/modules"], fix)
    if default and default not in bootable:
        evidence = [f"GRUB's default: {default}", f"installed: {', '.join(bootable)}"]
        fix = "Run `update-grub`, or `grubby --set-default`."
        return Outcome(FAIL, "The boot loader's default is a kernel that is not installed.", evidence, fix)
    chosen = "GRUB's default" if default else "the newest installed"
    return Outcome(PASS, f"{kernels.boot} will boot, as {chosen}.")


@boot_check(
    "driver.dkms_build",
    explains=["driver.no_boot_module", "driver.unfinished_packages"],
    seen_as=[
        "Bad return status for module build on kernel",
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver",
    ],
)
def dkms_build(state: State, boot: NextBoot) -> Outcome:
    """DKMS has the driver and built nothing for the kernel that will boot."""
    release = state.kernels.boot
    if not boot.dkms_trees:
        return Outcome(SKIP, "DKMS does not look after this driver.")
    if state.kernels.module_for(release):
        return Outcome(PASS, f"DKMS has {', '.join(boot.dkms_trees)}, and {release} has the module.")
    evidence = [
        f"registered: {', '.join(boot.dkms_trees)}",
        boot.dkms_error or f"{release} has {'its' if state.kernels.get(release).headers else 'no'} headers",
        *(f"{path}: {free} MiB free" for path, free in state.platform.free_mib.items()),
    ]
    first = advice_on(boot.dkms_error) or "Mend that"
    fix = f"{first}, then run `dkms autoinstall -k {shlex.quote(release)}`."
    return Outcome(FAIL, f"The driver's packages are installed, but DKMS built nothing for {release}.", evidence, fix)


def _module_fault(module: ModuleInfo, first: ModuleInfo, release: str) -> str:
    if module.damage:
        return module.damage
    if module.built_for != release:
        return f"built for {module.built_for}"
    if first.version and module.version not in ("", first.version):
        return f"version {module.version}, unlike {first.version}"
    return ""


@boot_check(
    "driver.bad_module",
    skip_on_node=_proven,
    explains=["driver.load_refused", "driver.not_loaded", "devices.uvm_not_loaded"],
    seen_as=["could not insert 'nvidia': Exec format error", "nvidia: Unknown symbol drm_gem_object_free"],
)
def modules(state: State, boot: NextBoot) -> Outcome:
    """An NVIDIA module of the kernel that will boot is unreadable, is built for another kernel or version, or links to
    a module that is missing.
    """
    release = state.kernels.boot
    if not boot.modules:
        return Outcome(SKIP, UNDESCRIBED)
    faults = ((each.path, _module_fault(each, boot.modules[0], release)) for each in boot.modules)
    evidence = [f"{path}: {fault}" for path, fault in faults if fault]
    evidence += [f"{release} has no {each}, which they link to" for each in boot.missing_dependencies]
    if not evidence:
        return Outcome(PASS, f"Every NVIDIA module of {release} is whole and built for it.")
    fix = f"Install the headers and extra modules of {release}, and build the driver again for it."
    return Outcome(FAIL, f"{release}, the kernel that will boot, cannot load an NVIDIA module.", evidence, fix)


def _why_signed(state: State, boot: NextBoot) -> str:
    reasons = [f"the kernel's command line has {each}" for each in demanding_signatures(boot.entry.options)]
    if boot.forces_signatures:
        reasons.append("the kernel has CONFIG_MODULE_SIG_FORCE")
    certificate = state.platform.record.certificate
    return next(iter(reasons), certificate and f"the modules were to be signed for {certificate}")


@boot_check(
    "image.unsigned_module",
    skip_on_node=_proven,
    explains=["driver.load_refused", "driver.not_loaded"],
    seen_as=["Key was rejected by service"],
)
def signature(state: State, boot: NextBoot) -> Outcome:
    """A module is unsigned although the kernel's configuration or command line enforces signatures, or is not signed
    with the `nvidia_driver_signing_key` that was given.
    """
    reason = _why_signed(state, boot)
    whole = [each for each in boot.modules or () if not each.damage]
    if not whole:
        return Outcome(SKIP, UNDESCRIBED)
    evidence = [f"{each.path} has no signature" for each in whole if not each.signing_serial]
    if evidence and not reason:
        return Outcome(SKIP, "The modules are unsigned, so they do not load under Secure Boot.")
    if boot.certificate and not state.platform.record.precompiled:
        signed = (each for each in whole if each.signing_serial)
        others = (each for each in signed if not is_signed_with(each.signing_serial, boot.certificate))
        evidence += [f"{each.path} is signed with another key, serial {each.signing_serial}" for each in others]
        if boot.running and state.platform.record.certificate in state.driver.distrusted_signers.values():
            evidence.append(f"DKMS has put a certificate that is not enrolled in {state.platform.record.certificate}")
    if not evidence:
        return Outcome(PASS, "The modules are signed. Under Secure Boot, the machine must trust the signer.")
    fix = "Provision or bake with nvidia_driver_signing_key and nvidia_driver_signing_certificate."
    return Outcome(FAIL, "The kernel will reject an NVIDIA module's signature.", [*evidence, reason], fix)


@boot_check(
    "driver.no_firmware",
    skip_on_node=_proven,
    explains=["health.firmware_not_loaded", "health.init_failed", "health.smi_failed", "health.gpu_missing"],
    seen_as=["Direct firmware load for nvidia/", "No devices were found"],
)
def firmware(state: State, boot: NextBoot) -> Outcome:
    """A firmware file that a module names is missing, which is a warning with the proprietary modules."""
    if not boot.modules:
        return Outcome(SKIP, UNDESCRIBED)
    if not boot.missing_firmware:
        return Outcome(PASS, "No firmware file that the modules name is missing.")
    # The proprietary modules can do without the GPU's system processor.
    status = FAIL if boot.modules[0].type == OPEN else WARN
    evidence = [f"no /lib/firmware/{each}" for each in boot.missing_firmware]
    return Outcome(status, "The driver's firmware is missing.", evidence, "Install its firmware package.")


@boot_check(
    "driver.mixed_versions",
    explains=["driver.version_mismatch", "compat.host_library", "health.smi_failed"],
    seen_as=[
        "Failed to initialize NVML: Driver/library version mismatch",
        "system has unsupported display driver / cuda driver combination",
    ],
)
def versions(state: State, boot: NextBoot) -> Outcome:
    """The module, libcuda, libnvidia-ml, libnvidia-cfg and the PTX compiler are not of one version."""
    module = state.kernels.module_for(state.kernels.boot)
    found = {**boot.libraries, **{each.path: each.version for each in (boot.modules or [module])[:1] if each}}
    found = {path: version for path, version in found.items() if version}
    if len(found) < 2:
        return Outcome(SKIP, "There are no two parts of a driver to compare.")
    if len(set(found.values())) == 1:
        return Outcome(PASS, "The driver's libraries and its module have one version.")
    evidence = [f"{path}: {version}" for path, version in found.items()]
    return Outcome(FAIL, "The driver's parts differ in version.", evidence, "Reinstall it at one version.")


@boot_check(
    "driver.unfinished_packages",
    mended_by=INSTALLS,
    skip_on_node=_without_driver_or_gpu,
    explains=["driver.no_boot_module", "driver.not_installed", "driver.mixed_versions"],
    seen_as=["dpkg was interrupted, you must manually run"],
)
def packages(state: State, boot: NextBoot) -> Outcome:
    """dpkg was interrupted, or left a package of the kernel or the driver half installed."""
    platform = state.platform
    if not platform.packages:
        return Outcome(SKIP, "There is no list of packages to look at.")
    if not platform.dpkg_unfinished:
        return Outcome(PASS, "No package of the kernel or the driver is half installed.")
    evidence = [f"{each} is half installed" for each, package in platform.packages.items() if not package.complete]
    evidence = evidence or ["/var/lib/dpkg/updates is not empty"]
    return Outcome(FAIL, "dpkg has not finished its work.", evidence, "Run `dpkg --configure --pending`.")


def _initramfs_faults(state: State, boot: NextBoot) -> list[str]:
    found, installed = boot.initramfs, state.kernels.module_for(state.kernels.boot)
    blocked_early = found.blocks_nouveau or keeps_nouveau_away(boot.entry.options, "rd.driver.blacklist", "rdblacklist")
    faults = [found.damage] if found.damage else []
    if found.has_nouveau and not blocked_early:
        faults.append("it loads nouveau, which then holds the GPUs")
    if found.module and installed and (found.module.version, found.module.type) != (installed.version, installed.type):
        faults.append(
            f"it loads driver {found.module.version}, {found.module.type}, "
            f"and {installed.version}, {installed.type}, is installed"
        )
    return faults


@boot_check(
    "boot.initramfs",
    mended_by="rebuild the initramfs",
    skip_on_node=_proven,
    explains=["driver.nouveau", "driver.version_mismatch"],
    seen_as=["Driver/library version mismatch, even after a reboot"],
)
def initramfs(state: State, boot: NextBoot) -> Outcome:
    """The initramfs is missing or damaged, has no `/init` that can run, holds nouveau without its block, or holds an
    NVIDIA module of another version or type.
    """
    found = boot.initramfs
    if not found.path:
        return Outcome(SKIP, "There is no initramfs, and the boot loader names none.")
    if found.unread:
        return Outcome(SKIP, f"{found.path} could not be looked into: {found.unread}.")
    evidence = [f"{found.path}: {fault}" for fault in _initramfs_faults(state, boot)]
    if not evidence:
        return Outcome(PASS, f"{found.path} is whole, and loads neither nouveau nor another driver.")
    driver, fix = state.driver, f"Run `{rebuild_command(state)}`."
    astray = "nouveau" in driver.loaded_modules or driver.loaded_version not in ("", driver.library_version)
    if boot.running and astray:
        fix += " Then reboot."
    return Outcome(FAIL, "The initramfs will break the boot.", evidence, fix)


def _blocks(state: State, boot: NextBoot) -> tuple[list[str], list[str]]:
    """The rules and kernel options that keep the driver from loading, and the steps that remove them."""
    rules, keys = list(boot.blocking_rules), ["module_blacklist"]
    # `blacklist` counts only where nothing else has loaded the module, or is there to.
    left_to_udev = not (state.driver.loaded_modules or state.systemd.module_loaders or state.systemd.own_units)
    if boot.running and state.own_gpus and left_to_udev:
        rules += boot.blacklisted
        keys.append("modprobe.blacklist")
    refused = [
        f"the kernel's command line has {key}={each}"
        for key in keys
        for each in sorted(blacklisted(boot.entry.options, key) & {"nvidia", "nvidia_uvm"})
    ]
    steps = [f"Run `{comment_out(rules)}`."] if rules else []
    if refused:
        steps.append("Take that off the kernel's command line.")
    return [*map(str, rules), *refused], steps


@boot_check(
    "driver.blocked",
    mended_by="write /etc/modprobe.d/gpunode.conf",
    mended_if=lambda state, finding, action: finding.summary == NOT_BLOCKED,
    explains=[
        "driver.nouveau",
        "driver.not_loaded",
        "driver.loader_failed",
        "devices.uvm_not_loaded",
        "boot.initramfs",
    ],
    seen_as=["could not find module by name='off'", "Module nvidia is blacklisted"],
)
def blocked(state: State, boot: NextBoot) -> Outcome:
    """nouveau is not blocked, or a modprobe rule or `module_blacklist=` refuses the driver."""
    if not state.has_driver:
        return Outcome(SKIP, "There is no driver to load.")
    evidence, steps = _blocks(state, boot)
    status, summary = FAIL, "A rule keeps the driver from loading."
    if boot.has_nouveau and not state.driver.nouveau_blocked and not keeps_nouveau_away(boot.entry.options):
        if not evidence:
            summary = NOT_BLOCKED
            # Where it has stayed away in this boot, it accounts for no failure.
            status = WARN if boot.running and "nouveau" not in state.driver.loaded_modules else FAIL
        evidence.append(f"{state.kernels.boot} has nouveau, and nothing blocks it")
        steps += [f"Run `echo 'blacklist nouveau' >{NOUVEAU_BLOCK} && {rebuild_command(state)}`.", UNREAD_BLOCKS]
    if not evidence:
        return Outcome(PASS, "Nothing keeps the driver from the GPUs.")
    if boot.running and "nvidia_uvm" not in state.driver.loaded_modules:
        steps.append("Then reboot.")
    return Outcome(status, summary, evidence, " ".join(steps))


@boot_check("image.builder_hardware", skip_on_node=lambda __: ONLY_IMAGES)
def builder_hardware(state: State, boot: NextBoot) -> Outcome:
    """An image holds a GPU's UUID in a configuration file, a bus address in `xorg.conf`, or a host-only initramfs (a
    warning).
    """
    if boot.hardware_records:
        fix = "Take these out of the image, and have them written at boot."
        return Outcome(FAIL, "The image describes one machine's GPUs.", boot.hardware_records, fix)
    if boot.initramfs.host_only:
        fix = f"Set hostonly=no for dracut, or MODULES=most for initramfs-tools, then run `{rebuild_command(state)}`."
        return Outcome(WARN, "The initramfs has only the builder's drivers.", [boot.initramfs.path], fix)
    return Outcome(PASS, "Nothing that was looked at describes the builder's hardware.")
