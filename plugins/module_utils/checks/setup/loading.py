"""Does the driver get its GPUs, its options and its services at boot?"""

from __future__ import annotations

import shlex
from typing import Sequence

from ...catalog import layout
from ...catalog.fabric import MANAGER, SERVICES
from ...state.node import State
from ...state.setup import Setting
from .. import fabric
from ..finding import FAIL, PASS, SKIP, WARN, Finding
from ..registry import finds
from .common import NO_DRIVER, c_number, has_own_driver, is_enabled, setup_of

LAST_OPTIONS = "/etc/modprobe.d/zz-nvidia-options.conf"
RELOAD = "Reboot. If the difference stays, the initramfs loads the module with its own copy of the file: rebuild it."


@finds("driver.set_aside", seen_as=["is already bound to vfio-pci", "No devices were found"])
def set_aside(state: State) -> Finding:
    """A driver is installed, and every GPU is bound to vfio-pci or pci-stub for virtual machines (a warning)."""
    name = "driver.set_aside"
    if not has_own_driver(state) or not state.live or not state.gpus:
        return Finding(name, SKIP, "There is no driver, or no GPU.")
    if state.own_gpus:
        return Finding(name, PASS, "The host has a GPU of its own.")
    evidence = [f"{gpu.address} is bound to {gpu.driver}" for gpu in state.gpus]
    fix = (
        "Unless that is meant, take the GPUs' ids out of vfio-pci.ids or pci-stub.ids, on the kernel's command line "
        "and in /etc/modprobe.d, drop any driverctl override, rebuild the initramfs and reboot."
    )
    return Finding(name, WARN, "Every GPU is set aside for virtual machines, so the driver has none.", evidence, fix)


@finds(
    "driver.other_driver",
    explains=["driver.not_loaded", "health.gpu_missing", "health.init_failed"],
    seen_as=["The NVIDIA probe routine was not called for 1 device(s)"],
)
def other_driver(state: State) -> Finding:
    """A driver other than NVIDIA's or nouveau, such as nova or nvidiafb, holds a GPU."""
    name = "driver.other_driver"
    if not state.setup:
        return Finding(name, SKIP, "The GPUs' drivers were not looked at.")
    held = [gpu for gpu in state.own_gpus if gpu.driver not in ("", "nvidia", "nouveau")]
    if not held:
        return Finding(name, PASS, "No other driver holds a GPU.")
    modules = sorted({"nova_core" if gpu.driver == "NovaCore" else gpu.driver for gpu in held})
    rules = shlex.join(f"blacklist {each}" for each in modules)
    fix = f"Run `printf '%s\\n' {rules} >/etc/modprobe.d/nvidia-rivals.conf`, rebuild the initramfs and reboot."
    evidence = [f"{gpu.address} is bound to {gpu.driver}" for gpu in held]
    return Finding(name, FAIL, "Another driver holds a GPU, so NVIDIA's cannot.", evidence, fix)


@finds(
    "driver.loader_failed",
    explains=["driver.not_loaded"],
    seen_as=["Some instances of a good image boot with no driver", "Failed to start configure-nvidia.service"],
)
def loader(state: State) -> Finding:
    """The module is not loaded, and a vendor's unit that installs or loads it at boot has failed."""
    name, failed = "driver.loader_failed", setup_of(state).loading.failed_units
    if not state.setup or not state.systemd.running:
        return Finding(name, SKIP, "systemd is not running.")
    if not failed:
        return Finding(name, PASS, "No failed unit keeps the module from loading.")
    evidence = [f"{unit}: {error or 'failed'}" for unit, error in failed.items()]
    fix = f"Mend that, then run `systemctl restart {shlex.join(failed)}`."
    return Finding(name, FAIL, "The unit that brings the driver up has failed.", evidence, fix)


def _differ(first: str, second: str) -> bool:
    numbers = (c_number(first), c_number(second))
    return None not in numbers and numbers[0] != numbers[1]


def _overridden(options: Sequence[Setting]) -> list[tuple[Setting, Setting]]:
    """The last value counts. An administrator may override a package's, but not the other way round."""
    last = {each.key: each for each in options}
    local = {each.key: each for each in options if each.file.startswith("/etc/")}
    return [(meant, last[key]) for key, meant in local.items() if _differ(meant.value, last[key].value)]


@finds(
    "driver.module_options",
    seen_as=["An option in /etc/modprobe.d has no effect", "NVreg_EnableGpuFirmware=0 is ignored"],
)
def options(state: State) -> Finding:
    """An option of the nvidia module is overridden by a package's file, or the loaded module has another value than
    the next boot will give it (a warning).
    """
    name, loading = "driver.module_options", setup_of(state).loading
    if not has_own_driver(state):
        return Finding(name, SKIP, NO_DRIVER)
    if overridden := _overridden(loading.options):
        evidence = [f"{meant}; overridden by {winner}" for meant, winner in overridden]
        line = " ".join(["options nvidia", *(f"{meant.key}={meant.value}" for meant, __ in overridden)])
        fix = f"Run `echo {shlex.quote(line)} >>{LAST_OPTIONS}`. It takes effect at the next boot."
        return Finding(name, WARN, "A package's file overrides an option of the nvidia module.", evidence, fix)
    # A vendor's unit may give modprobe options of its own.
    last = {} if state.systemd.module_loaders else {each.key: each for each in loading.options}
    evidence = [
        f"{each}; loaded with {loading.parameters[key]}"
        for key, each in last.items()
        if _differ(each.value, loading.parameters.get(key, ""))
    ]
    if not evidence:
        return Finding(name, PASS, "The module's options do not contradict each other or the loaded module.")
    return Finding(name, WARN, "The loaded module has other options than its files give.", evidence, RELOAD)


@finds(
    "persistenced.no_user",
    explains=["persistenced.not_running", "boot.failed_unit"],
    seen_as=["Failed to find user ID of user 'nvidia-persistenced'"],
)
def daemon_user(state: State) -> Finding:
    """The unit of nvidia-persistenced names a user that does not exist."""
    name, found = "persistenced.no_user", state.persistenced
    if not state.setup or not found.owners:
        return Finding(name, SKIP, "No unit runs nvidia-persistenced.")
    failed = (each.unit for each in found.owners if state.systemd.active.get(each.unit) == "failed")
    users = {unit: state.setup.unknown_users[unit] for unit in failed if unit in state.setup.unknown_users}
    if not users:
        return Finding(name, PASS, "No unit of nvidia-persistenced has failed for lack of its user.")
    unit, user = next(iter(users.items()))
    add = shlex.join(["useradd", "--system", "--shell", "/usr/sbin/nologin", user])
    fix = f"Run `{add} && systemctl restart {shlex.quote(unit)}`."
    evidence = [f"{unit} runs {layout.DAEMON} as {user}"]
    return Finding(name, FAIL, f"The user {user} does not exist, so nvidia-persistenced cannot start.", evidence, fix)


@finds("fabric.not_enabled", seen_as=["Error 802: system not yet initialized, after a reboot"])
def fabric_enabled(state: State) -> Finding:
    """Fabric Manager runs, and no unit of the boot will start it again (a warning)."""
    name, unit = "fabric.not_enabled", SERVICES[MANAGER].unit
    if not state.next_boot or MANAGER not in fabric.needed(state) or state.fabric.unit(MANAGER).status != "active":
        return Finding(name, SKIP, "No Fabric Manager that is needed runs in its own unit.")
    if is_enabled(state, unit):
        return Finding(name, PASS, f"{unit} is part of the boot.")
    summary = "Fabric Manager will not start at the next boot."
    return Finding(name, WARN, summary, [f"{unit} is active and not enabled"], f"Run `systemctl enable {unit}`.")
