"""The programs and files of an NVLink fabric, and the GPUs that are built for one."""

from __future__ import annotations

from ....base.frozen import frozen
from . import gpus

MANAGER, NVLSM, IMEX = "manager", "nvlsm", "imex"
COMPONENTS = (MANAGER, NVLSM, IMEX)
# Written when Fabric Manager starts a second time in one boot: the GPUs that had joined the one before.
JOINED_EARLIER = "/run/gpunode/fabric-joined-earlier"
MANAGER_CONFIG = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
IMEX_CONFIG = "/etc/nvidia-imex/config.cfg"
IMEX_NODES = "/etc/nvidia-imex/nodes_config.cfg"
# NVLSM reaches the switches through the bridges' InfiniBand ports.
BRIDGE_MODULES = ("mlx5_ib", "ib_umad")
NVLSM_PROGRAM = "/opt/nvidia/nvlsm/sbin/nvlsm"


@frozen
class Service:
    program: str
    unit: str
    packages: str  # a pattern for the names of those that carry the driver's version
    library: str  # from branch 620, only this has the driver's version


SERVICES = {
    MANAGER: Service(
        "nv-fabricmanager",
        "nvidia-fabricmanager.service",
        r"nvidia-fabric-?manager(-\d+)?",
        "libnvidia-fmdrv.so.1",
    ),
    IMEX: Service("nvidia-imex", "nvidia-imex.service", r"nvidia-imex(-\d+)?", "libnvidia-imex.so.1"),
}
TITLES = {MANAGER: "Fabric Manager", NVLSM: "NVLSM", IMEX: "IMEX"}
FABRIC_DROP_IN = "50-gpunode-fabric.conf"

# The SXM forms of V100 (in DGX-2), A100, A800, H100, H800, H20 and H200. Their PCIe cards never have a switch.
NVSWITCH_GPUS = ("1db8", "20b0", "20b2", "20f3", "2330", "2339", "2324", "2329", "2335")
MODEL_COMPONENTS = {"B200": (MANAGER, NVLSM), "B300": (MANAGER, NVLSM), "GB200": (IMEX,), "GB300": (IMEX,)}


def components_for(device_id: str) -> tuple[str, ...]:
    """What a whole machine of these GPUs runs."""
    return (MANAGER,) if device_id in NVSWITCH_GPUS else MODEL_COMPONENTS.get(gpus.model(device_id), ())
