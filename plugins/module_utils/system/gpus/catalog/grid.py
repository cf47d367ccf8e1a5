"""vGPUs, which only a GRID driver runs, and the GRID driver that each cloud hands out."""

from __future__ import annotations

from ....base.frozen import frozen
from . import gpus

CONFIG = "/etc/nvidia/gridd.conf"

# Device id -> the subsystem ids of its vGPUs, from g_nv_name_released.h in NVIDIA's open modules. These are the
# models that clouds slice: A10, L4 and RTX PRO 6000.
VGPUS = {
    "2236": (*range(0x14B6, 0x14D5), 0x167E, 0x167F, 0x1680, 0x16E8, 0x2207),
    "27b8": (*range(0x172F, 0x174E), 0x2201),
    "2bb5": (*range(0x2160, 0x21C8), 0x21F8, 0x21F9),
}
# The open modules take no vGPU of an Ampere: rm_is_vgpu_supported_device().
VGPU_MODULE_TYPES = {"2236": gpus.PROPRIETARY}


@frozen
class Edition:
    """A GRID driver. Its licence holds on one cloud."""

    title: str
    suffix: str  # of its runfile's name, after the version
    source: str  # where to find its URL
    only_for: tuple[str, ...] = ()  # the device ids of the GPUs that the cloud offers it for
    settings: tuple[str, ...] = ()  # for gridd.conf


AWS = Edition("AWS's GRID driver", "-grid-aws", "in s3://ec2-linux-nvidia-drivers")
AZURE = Edition(
    "Azure's GRID driver",
    "-grid-azure",
    "linked in Azure's guide to N-series GPU drivers for Linux",
    ("13f2", "1eb8", "2236", "2bb5"),
    ("IgnoreSP=FALSE", "EnableUI=FALSE"),
)
GOOGLE_VGPU = Edition("Google's vGPU driver", "-grid-gcp", "in gs://compute-gpu-installation-us/drivers", ("2bb5",))
GOOGLE_VWS = Edition(
    "Google's GRID driver for virtual workstations",
    "-grid",
    "in gs://compute-gpu-installation-us/drivers",
    ("15f8", "1bb3", "1eb8", "27b8", "2bb5"),
)
EDITIONS = {each.suffix: each for each in (AWS, AZURE, GOOGLE_VGPU, GOOGLE_VWS)}


def is_vgpu(device_id: str, subsystem_id: str) -> bool:
    return any(f"{each:04x}" == subsystem_id for each in VGPUS.get(device_id, ()))
