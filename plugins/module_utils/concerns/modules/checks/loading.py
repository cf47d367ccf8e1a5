"""Checks that the driver is loaded at boot, gets its GPUs, and has the options that it was given."""

from __future__ import annotations

import difflib
import shlex
from typing import Iterator, Sequence

from ....base.check import Needs, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome, shortened
from ....base.setting import Setting
from ....node_state import State, setup_of
from ....system.gpus.catalog.gpus import OPEN
from ....system.gpus.evidence import without_driver
from ....system.kernels.catalog import module_parameters
from ....system.kernels.catalog.module_parameters import COMMAND_LINE, NUMBERS, REGISTRY, TEXT, integer
from ....system.systemd import unit_logs
from ...driver.checks.driver import NO_DRIVER, has_own_driver
from ...next_boot.state import NextBoot

LAST_OPTIONS = "/etc/modprobe.d/zz-nvidia-options.conf"
RELOAD = (
    "The files take effect at the next boot: drain the node and reboot. If the difference stays, the initramfs loads "
    "the module with its own copy of the file: rebuild it."
)
NO_GSP_SWITCH = "the open modules ignore it, since they cannot work without the GSP"
# How alike a name must be to a parameter's to be taken for a slip.
SIMILAR = 0.95


@check("driver.set_aside", needs=Needs.FILES, seen_as=["is already bound to vfio-pci", "No devices were found"])
def set_aside(state: State) -> Outcome:
    """A driver is installed, and every GPU is bound to vfio-pci or pci-stub for virtual machines (a warning)."""
    if not has_own_driver(state) or not state.live or not state.gpus:
        return Outcome(SKIP, "There is no driver, or no GPU.")
    if state.own_gpus:
        return Outcome(PASS, "The host has a GPU of its own.")
    evidence = [f"{gpu.address} is bound to {gpu.driver}" for gpu in state.gpus]
    fix = (
        "Unless that is meant, take the GPUs' ids out of vfio-pci.ids or pci-stub.ids, on the kernel's command line "
        "and in /etc/modprobe.d, drop any driverctl override, rebuild the initramfs and reboot."
    )
    return Outcome(WARN, "Every GPU is set aside for virtual machines, so the driver has none.", evidence, fix)


@check(
    "driver.other_driver",
    explains=["driver.not_loaded", "health.gpu_missing", "health.init_failed"],
    seen_as=["The NVIDIA probe routine was not called for 1 device(s)"],
)
def other_driver(state: State) -> Outcome:
    """A driver other than NVIDIA's or nouveau, such as nova or nvidiafb, holds a GPU."""
    if not state.setup:
        return Outcome(SKIP, "The GPUs' drivers were not looked at.")
    held = [gpu for gpu in state.own_gpus if gpu.driver not in ("", "nvidia", "nouveau")]
    if not held:
        return Outcome(PASS, "No other driver holds a GPU.")
    modules = sorted({"nova_core" if gpu.driver == "NovaCore" else gpu.driver for gpu in held})
    rules = shlex.join(f"blacklist {each}" for each in modules)
    fix = f"Run `printf '%s\\n' {rules} >/etc/modprobe.d/nvidia-rivals.conf`, rebuild the initramfs and reboot."
    evidence = [f"{gpu.address} is bound to {gpu.driver}" for gpu in held]
    return Outcome(FAIL, "Another driver holds a GPU, so NVIDIA's cannot.", evidence, fix)


@check(
    "driver.loader_failed",
    explains=["driver.not_loaded"],
    seen_as=["Some instances of a good image boot with no driver", "Failed to start configure-nvidia.service"],
)
def loader(state: State) -> Outcome:
    """The module is not loaded, and a vendor's unit that installs or loads it at boot has failed."""
    failed = setup_of(state).loading.failed_units
    if not state.setup or not state.systemd.running:
        return Outcome(SKIP, "systemd is not running.")
    if not failed:
        return Outcome(PASS, "No failed unit keeps the module from loading.")
    evidence = [f"{unit}: {error or 'failed'}" for unit, error in failed.items()]
    fix = unit_logs.mend_and_restart(state, *failed)
    return Outcome(FAIL, "The unit that brings the driver up has failed.", evidence, fix)


def _why_refused(option: Setting) -> str:
    if option.key in NUMBERS and integer(option.value) is None:
        return "it takes a whole number that fits 32 bits with a sign"
    if option.key == f"nvidia_uvm.{module_parameters.DISABLE_HMM}" and module_parameters.boolean(option.value) is None:
        return "it takes 0 or 1"
    return ""


@check(
    "driver.bad_option",
    needs=Needs.NEXT_BOOT,
    skip_on_node=without_driver,
    latent=True,
    explains=["driver.not_loaded", "driver.loader_failed", "devices.uvm_not_loaded"],
    seen_as=["could not insert 'nvidia': Invalid argument", "invalid for parameter `NVreg_"],
)
def refused(state: State, boot: NextBoot) -> Outcome:
    """An option in `modprobe.d` or on the kernel's command line has a value that the kernel refuses, so the module does
    not load.
    """
    if not state.has_driver or state.driver.root != "/":
        return Outcome(SKIP, NO_DRIVER)
    given = [each for each in setup_of(state).loading.options if each.file != COMMAND_LINE]
    given += [
        Setting("the kernel's command line", 0, *module_parameters.on_command_line(word)) for word in boot.entry.options
    ]
    evidence = [f"{each}; {_why_refused(each)}" for each in given if _why_refused(each)]
    if not evidence:
        return Outcome(PASS, "No option is seen to have a value that the kernel refuses.")
    fix = (
        "Correct the value where it stands: a later line does not make up for it. Options are parted by spaces, and a "
        "comment needs a line of its own. If the initramfs holds the module, rebuild it."
    )
    return Outcome(FAIL, "The kernel refuses an option, so the driver does not load.", shortened(evidence), fix)


def _is_local(option: Setting) -> bool:
    return option.file.startswith("/etc/") or option.file == COMMAND_LINE


def _why_unknown(state: State, key: str) -> str:
    """Why the kernel logs `unknown parameter` and goes on. A name that is like no other may be a later driver's."""
    module, __, name = key.rpartition(".")
    if name.startswith("uvm_"):
        return "" if module == "nvidia_uvm" else "it belongs to nvidia_uvm"
    if module:
        return "it belongs to nvidia"
    meant, published = module_parameters.spelled_right(name), setup_of(state).loading.parameters
    if not meant and name not in published:
        meant = "".join(difflib.get_close_matches(name, (*NUMBERS, *TEXT), 1, SIMILAR))
    return f"the module knows it as {meant}" if meant not in ("", name) else ""


def _ignored(state: State, options: Sequence[Setting]) -> Iterator[str]:
    for each in filter(_is_local, options):
        if reason := _why_unknown(state, each.key):
            yield f"{each}; {reason}"


def _futile_gsp_switch(state: State, options: Sequence[Setting]) -> Setting | None:
    """The option that turns the GSP off, if only open modules get it: rm_set_rm_firmware_requested() ignores it."""
    last = {each.key: each for each in options}.get(module_parameters.FIRMWARE)
    if not last or not _is_local(last) or state.driver.loaded_type != OPEN:
        return None
    value = integer(last.value)
    turns_off = value is not None and not value & module_parameters.FIRMWARE_MODE_MASK
    return last if turns_off and not state.kernels.second_for(state.kernels.boot) else None


def _registry_keys(text: str) -> dict[str, str]:
    pairs = (each.partition("=") for each in text.strip('"').replace(" ", "").split(";"))
    return {key: value for key, __, value in pairs if key and value}


def _differ(key: str, given: str, other: str) -> bool:
    """Whether two values of an option differ. The driver publishes its numbers without a sign."""
    if key in TEXT:
        return given.strip('"') != other.strip('"')  # a bundle of 1.0.0 has the quotes
    numbers = [int(each) if each.isdecimal() and each[0] != "0" else integer(each) for each in (given, other)]
    return len({each % 2**32 for each in numbers if each is not None}) > 1


def _overridden(options: Sequence[Setting]) -> Iterator[tuple[Setting, Setting]]:
    """Each local option that loses to a later one. An administrator may override their own, but not a registry key."""
    last = {each.key: each for each in options}
    local = {each.key: each for each in options if _is_local(each) and each.key != REGISTRY}
    yield from ((meant, last[key]) for key, meant in local.items() if _differ(key, meant.value, last[key].value))
    for each in options:
        if each.key == REGISTRY and _is_local(each) and last[each.key].file != COMMAND_LINE:
            winner = last[each.key]
            if _registry_keys(each.value).keys() - _registry_keys(winner.value).keys():
                yield each, winner


def _restoring_line(overridden: Sequence[tuple[Setting, Setting]]) -> str:
    values = {meant.key: meant.value for meant, __ in overridden}
    keys: dict[str, str] = {}
    for meant, winner in overridden:
        if meant.key == REGISTRY:
            for key, value in (*_registry_keys(winner.value).items(), *_registry_keys(meant.value).items()):
                keys.setdefault(key, value)
            values[meant.key] = ";".join(f"{key}={value}" for key, value in keys.items())
    words = (f'{key}="{value}"' if key in TEXT else f"{key}={value}" for key, value in values.items())
    return " ".join(["options nvidia", *words])


def _not_in_force(state: State, options: Sequence[Setting]) -> Iterator[str]:
    published = setup_of(state).loading.parameters
    for key, each in {each.key: each for each in options}.items():
        loaded = published.get(module_parameters.PUBLISHED_AS.get(key, key))
        if loaded is not None and _differ(key, each.value, loaded):
            yield f"{each}; loaded with {loaded or 'none'}"


@check(
    "driver.module_options",
    seen_as=[
        "An option in /etc/modprobe.d has no effect",
        "NVreg_EnableGpuFirmware=0 is ignored",
        "nvidia: unknown parameter 'NVreg_",
    ],
)
def ineffective(state: State) -> Outcome:
    """An option of NVIDIA's modules is misspelled, given to the wrong module, ignored by the open modules or overridden
    by a later file, or the loaded module has another value than the next boot will give it (a warning).
    """
    options = setup_of(state).loading.options
    if not has_own_driver(state):
        return Outcome(SKIP, NO_DRIVER)
    if ignored := list(_ignored(state, options)):
        fix = "Correct it where it stands. It takes effect at the next boot."
        return Outcome(WARN, "The kernel ignores an option of NVIDIA's modules.", shortened(ignored), fix)
    if switch := _futile_gsp_switch(state, options):
        fix = (
            "Take the option out. To run without the GSP, on a GPU before Blackwell, drain the node, provision with "
            "nvidia_driver_module_type: proprietary, and reboot."
        )
        return Outcome(WARN, "The GSP is on although an option turns it off.", [f"{switch}; {NO_GSP_SWITCH}"], fix)
    if overridden := list(_overridden(options)):
        evidence = [f"{meant}; overridden by {winner}" for meant, winner in overridden]
        line = shlex.quote(_restoring_line(overridden))
        fix = f"Run `echo {line} >>{LAST_OPTIONS}`. It takes effect at the next boot."
        return Outcome(WARN, "A later file overrides an option of the nvidia module.", evidence, fix)
    # A vendor's unit may give modprobe options of its own.
    evidence = [] if state.systemd.module_loaders else list(_not_in_force(state, options))
    if not evidence:
        return Outcome(PASS, "The module's options do not contradict each other or the loaded module.")
    return Outcome(WARN, "The loaded module has other options than its files give.", evidence, RELOAD)
