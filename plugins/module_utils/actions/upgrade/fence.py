"""Keeps the driver from being loaded while it is swapped, so that nobody can start GPU work."""

from __future__ import annotations

from ...catalog import layout, upgrade
from ...host import Host

# Any user's CUDA program has the setuid nvidia-modprobe load the driver, and that runs modprobe. kmod ignores `install`
# for a module with a softdep, as NVIDIA's packages give it. The kernel then refuses the word where a number is due.
RULES = f"""{layout.MANAGED_MARK}
install nvidia* echo "The NVIDIA driver is being upgraded. If gpunode.core.upgrade was cut short, run it again. \
To do without it, delete {upgrade.FENCE}." >&2; exit 1
options nvidia NVreg_ModifyDeviceFiles=gpunode_upgrade_is_under_way
"""


def put_up(host: Host) -> None:
    host.write(upgrade.FENCE, RULES.encode())


def take_down(host: Host) -> None:
    host.remove(upgrade.FENCE)
