"""Checks that ordinary users can reach the driver's files and the device nodes."""

from __future__ import annotations

import shlex
import stat

from ....base.check import Needs, check
from ....base.finding import PASS, SKIP, WARN, Outcome
from ....node_state import State, setup_of
from ....system.gpus.state import DeviceNode
from ....system.permissions.state import open_up
from ...driver.checks.driver import NO_DRIVER, has_own_driver

CONTROL = "/dev/nvidiactl"
READ_WRITE = 0o6


@check(
    "driver.permissions",
    needs=Needs.FILES,
    seen_as=["libcuda.so.1: cannot open shared object file: Permission denied", "CUDA works only for root"],
)
def driver_files(state: State) -> Outcome:
    """Only root can reach the driver's libraries, `nvidia-smi` or the loader's cache, as after an installation under a
    strict umask (a warning).
    """
    closed = setup_of(state).permissions.driver
    if not has_own_driver(state):
        return Outcome(SKIP, NO_DRIVER)
    if not closed:
        return Outcome(PASS, "Every user can reach the driver's files.")
    summary = "Ordinary users cannot reach a file of the driver."
    return Outcome(WARN, summary, list(map(str, closed)), f"Run `{open_up(closed)}`.")


def _admits(mode: int, gid: int, wanted: DeviceNode) -> bool:
    """Whether a node with this mode and group admits all whom the driver's settings let in."""
    if mode & READ_WRITE == READ_WRITE:
        return True
    admits_group = mode >> 3 & READ_WRITE == READ_WRITE and gid == wanted.gid
    return wanted.mode & READ_WRITE != READ_WRITE and (admits_group or wanted.mode >> 3 & READ_WRITE != READ_WRITE)


@check(
    "devices.permissions",
    explains=["toolkit.device_access"],
    seen_as=["Failed to initialize NVML: Insufficient Permissions", "CUDA works only for root"],
)
def nodes(state: State) -> Outcome:
    """A device node shuts out users whom the driver's settings let in, or `NVreg_DeviceFileMode` is written in decimal
    (a warning).
    """
    found = setup_of(state).permissions.nodes
    control = next((each for each in state.devices if each.path == CONTROL), None)
    if not found or not control:
        return Outcome(SKIP, "There are no device nodes.")
    if control.mode & (stat.S_IRUSR | stat.S_IWUSR) != stat.S_IRUSR | stat.S_IWUSR:
        evidence = [f"NVreg_DeviceFileMode is {control.mode}, which is {control.mode:04o} in octal"]
        fix = "Write the mode with a leading 0, as in NVreg_DeviceFileMode=0660, and reboot."
        return Outcome(WARN, "The driver gives its device nodes a senseless mode.", evidence, fix)
    # With NVreg_ModifyDeviceFiles=0, the nodes are the administrator's.
    closed = [each for each in found if control.creatable and not _admits(each.mode, each.gid, control)]
    if not closed:
        return Outcome(PASS, "The device nodes are as open as the driver's settings say.")
    paths = shlex.join(each.path for each in closed)
    command = f"chown {control.uid}:{control.gid} {paths} && chmod {control.mode:o} {paths}"
    fix = f"Run `{command}`, and mend any udev rule that set them."
    evidence = [*map(str, closed), f"the driver has {control.mode:04o} {control.uid}:{control.gid}"]
    return Outcome(WARN, "A device node shuts out users that the driver lets in.", evidence, fix)
