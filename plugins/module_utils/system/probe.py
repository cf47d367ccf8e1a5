"""The declaration of a probe, which fills one field of the state, and what is in doubt when it is refused a file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Callable, Iterable, Sequence, Tuple

from ..base.frozen import frozen
from ..base.host import Host
from ..node_state import State
from .gpus.probe.smi import DEFAULT_TIMEOUT
from .systemd.probe.unit_files import Units

# Rows of a pattern for the denied path or program, and the fields of the state that are then in doubt. The first row
# that matches counts. It has no fields if the probe records the refusal itself, or loses nothing by it.
Doubts = Sequence[Tuple[str, Tuple[str, ...]]]
NO_DOUBT: Doubts = [(".*", ())]

UNITS = ".*/systemd/(system|generator[.a-z]*)"
ORDER = ("systemd.ordering", "next_boot.ordering")
UNIT_COMMANDS = ("persistenced.owners", "systemd.module_loaders", "next_boot.units")
UNIT_STATES = ("systemd.active", "systemd.jobs", "systemd.reload_would_break", "fabric.units")
# With hidepid=, other users' processes are not even listed.
PROCESSES = ("persistenced.daemons", "fabric.manager_elsewhere", "mps", "limits.daemons", "job_limits")
PROCESS_FILES = r"/proc/\d+(/.*)?"
BOOT_CHOICE = "kernels.boot"
GRUB_FILES = "/boot/((grub2?|loader)/.*|efi/EFI(/.*)?)"

# The rows for every probe and for the system's, each with a pattern for the probe's name in front.
DOUBTS: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    (".*", "/proc/1/root", ()),
    (".*", "systemctl", UNIT_STATES),
    (".*", rf"{UNITS}/docker\.service.*", (*UNIT_COMMANDS, *ORDER, "docker.runtime_configured")),
    (".*", rf"{UNITS}/(containerd|crio|k3s|rke2).*", (*UNIT_COMMANDS, *ORDER, "engine_details.runtime_configured")),
    (".*", f"{UNITS}(/.*)?", (*UNIT_COMMANDS, *ORDER)),
    ("systemd", r"/proc/\d+/.*", ("systemd.reload_would_break",)),
    ("systemd", ".*", UNIT_COMMANDS),  # a unit's script or its variables
    ("kernels", GRUB_FILES, (BOOT_CHOICE,)),
    ("kernels", "/boot/config-.*|/var/lib/(dkms|shim-signed)/.*", ()),
    ("kernels", "/sys/firmware/efi/.*/(SecureBoot|MokSBStateRT).*", ("kernels.signatures_enforced",)),
    ("kernels", "/sys/firmware/efi/.*", ("kernels.enrolled_key",)),
    ("driver", "/sys/firmware/efi/.*|/var/lib/(dkms|shim-signed)/.*", ("driver.distrusted_signers",)),
    ("driver", r".*/modprobe\.d/.*", ("driver.nouveau_blocked",)),
    ("adapters", "/sys/.*/vpd", ()),
    ("platform", r"/etc/yum\.repos\.d/.*", ("platform.dnf_repositories",)),
    ("platform", "rpm", ("platform.packages", "platform.dpkg_unfinished")),
    ("platform", "/run/cloud-init/.*", ("platform.cloud_init_running",)),
    ("smi", r"/proc/driver/nvidia/capabilities/.*", ()),
    ("unit_logs", ".*", ()),
    ("setup", "journalctl", ()),
)


def in_doubt(probe: str, denied: str, own_rows: Doubts = ()) -> tuple[str, ...]:
    """The fields in doubt. With no row for what was denied, that is all that the probe found."""
    rows = [(paths, fields) for probes, paths, fields in DOUBTS if re.fullmatch(probes, probe)]
    return next((fields for paths, fields in (*rows, *own_rows) if re.fullmatch(paths, denied)), (probe,))


@dataclass
class Context:
    """What the probes of one reading of a machine share."""

    host: Host
    driver_root: str | None = None  # by default, the one that the roles saved
    smi_timeout: float = DEFAULT_TIMEOUT
    running: bool = True  # false for an image, and for a node that is checked as one
    cuda: bool = True  # whether the doctor may start CUDA
    cuda_kernel: bool | None = None  # and run a kernel; by default, only where no job may start
    thorough: bool = False  # whether to look into the files that this boot came up from, which takes seconds

    @cached_property
    def units(self) -> Units:
        return Units(self.host)


@frozen
class Probe:
    name: str  # of the field that it fills
    read: Callable[[State], Any]
    # The fields that must be filled first. The hardware, the driver, the platform and the stored configs always are,
    # and the doctor's probes come after all others.
    after: tuple[str, ...] = ()
    doctor_only: bool = False
    for_activation: bool = False  # the activation reads it again after each of its steps
    units: Callable[[State], Iterable[str]] | None = None  # those that it found, which systemd is then asked about
    if_denied: Doubts = ()  # without a row for what was denied, the whole field is in doubt


@frozen
class Addition:
    """A concern's share of `setup` or `pending`, the two fields that several concerns fill."""

    name: str
    add: Callable[[State, Any], Any]  # returns the field's value so far, with this share in it
    if_denied: Doubts = ()
