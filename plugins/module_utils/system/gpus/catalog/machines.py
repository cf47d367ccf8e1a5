"""The clouds' machine types: their GPU, whether they need a GRID driver, and who runs their NVSwitches."""

from __future__ import annotations

import re

from ....base.frozen import frozen
from . import gpus, grid

AWS, AZURE, GOOGLE = "AWS", "Azure", "Google Cloud"

# By the product name in the DMI data.
VGPU_EDITIONS = {gpus.HYPER_V: grid.AZURE, gpus.COMPUTE_ENGINE: grid.GOOGLE_VGPU}


@frozen
class Machine:
    device_id: str
    cloud: str = ""
    edition: grid.Edition | None = None  # the GRID driver that it needs

    @property
    def hosted_fabric(self) -> bool:
        """Whether the cloud runs the NVSwitches. Google's installers and blueprints start no Fabric Manager."""
        return self.cloud == GOOGLE


# Each table has patterns for a whole name, and the first that matches counts.
EC2_FRACTIONS = {r"gr?6f(\.\w+)?": Machine("27b8", AWS, grid.AWS)}
# For a size or a series as `azure_spelling` gives it. The NC sizes have PCIe cards, and so no NVSwitch.
AZURE_SIZES = {
    r"nv\d*s?v3": Machine("13f2", AZURE),
    r"nc\d*(r?s)?v3": Machine("1db4", AZURE),
    r"nd(40r?s)?v2": Machine("1db5", AZURE),
    r"nc\d*(as)?(t4v3|v3t4)": Machine("1eb8", AZURE),
    r"nv\d*(adm?s)?a10v5|nc\d*(ads)?a10v4": Machine("2236", AZURE, grid.AZURE),
    r"nc\d*(ads)?a100v4": Machine("20b5", AZURE),
    r"nd\d*[a-z]*(a100(flex)?)?v4": Machine("20b0", AZURE),
    r"ncc?\d*(adi?s)?h100v5": Machine("2321", AZURE),
    r"nd\d*[a-z]*h100v5": Machine("2330", AZURE),
    r"nd\d*[a-z]*h200v5": Machine("2335", AZURE),
    r"nd\d*[a-z]*gb200v6": Machine("2941", AZURE),
    r"nd\d*[a-z]*gb300v6": Machine("31c2", AZURE),
    r"nc\d*[a-z]*rtxpro6000(bse)?v6": Machine("2bb5", AZURE, grid.AZURE),
}
# For a machine type, its family or an accelerator.
GOOGLE_TYPES = {
    r"a2-(high|mega)gpu(-\d+g)?|nvidia-tesla-a100": Machine("20b0", GOOGLE),
    r"a2-ultragpu(-\d+g)?|nvidia-a100-80gb": Machine("20b2", GOOGLE),
    r"a3-(high|mega|edge)gpu(-\dg)?|nvidia-h100(-mega)?-80gb": Machine("2330", GOOGLE),
    r"a3-ultragpu(-8g)?|nvidia-h200-141gb": Machine("2335", GOOGLE),
    r"a4-highgpu(-8g)?|nvidia-b200": Machine("2901", GOOGLE),
    r"a4x-highgpu(-4g)?|nvidia-gb200": Machine("2941", GOOGLE),
    r"a4x-maxgpu(-4g(-metal)?)?|nvidia-gb300": Machine("31c2", GOOGLE),
    r"g2-standard(-\d+)?|g2-custom-\d+-\d+|nvidia-l4": Machine("27b8", GOOGLE),
    r"g4-standard-(6|12|24)": Machine("2bb5", GOOGLE, grid.GOOGLE_VGPU),
    r"g4-standard(-(48|96|192|384))?|nvidia-rtx-pro-6000": Machine("2bb5", GOOGLE),
    "nvidia-tesla-p4": Machine("1bb3", GOOGLE),
    "nvidia-tesla-p100": Machine("15f8", GOOGLE),
    "nvidia-tesla-v100": Machine("1db1", GOOGLE),
    "nvidia-tesla-t4": Machine("1eb8", GOOGLE),
    "nvidia-tesla-p4-vws": Machine("1bb3", GOOGLE, grid.GOOGLE_VWS),
    "nvidia-tesla-p100-vws": Machine("15f8", GOOGLE, grid.GOOGLE_VWS),
    "nvidia-tesla-t4-vws": Machine("1eb8", GOOGLE, grid.GOOGLE_VWS),
    "nvidia-l4-vws": Machine("27b8", GOOGLE, grid.GOOGLE_VWS),
    "nvidia-rtx-pro-6000-vws": Machine("2bb5", GOOGLE, grid.GOOGLE_VWS),
}

AMD = "has AMD GPUs, which NVIDIA's driver does not run"
AZURE_AMD_SIZES = r"n[dgv]\d*[a-z]*(mi\d+x|v620|v710)(v\d)?|nv\d*(as)?v4"
# Why a name is no target, for those that people are likely to try.
NO_TARGETS = {
    r"g4ad(\.\w+)?": AMD,
    "g2": "is a family of both AWS and Google Cloud. For Google's, give g2-standard",
    "g4": "is a family of both AWS and Google Cloud. Give g4dn for AWS's, or g4-standard for Google's",
    "a2": "is both a GPU and a family of Google Cloud. Give '25b6' for the GPU, or a2-highgpu for Google's",
    "a3|a4x?": "is too short for a family of Google Cloud. Give one such as a3-highgpu, a4-highgpu or a4x-highgpu",
    r"n1(-[\w-]+)?": "has no GPU of its own. Name the accelerator that you attach, such as nvidia-tesla-t4",
    r"standard_([a-mo-z]|n[mp])\w*\d[\w-]*": "is an Azure size with no NVIDIA GPU",
    r"[cehmntz]\d[a-z]?-(standard|high(cpu|mem)|custom|micro|small|medium)[\w-]*": "is a machine type with no GPU",
    r"[cimrt]\d[a-z-]*\.\w+": "is an EC2 type with no GPU",
}


def azure_spelling(name: str) -> str:
    """One spelling for Standard_NC24ads_A100_v4 and `NC A100 v4-series`, which the patterns then tell apart."""
    return re.sub(r"^standard|(series|family)$", "", re.sub(r"[\s_-]", "", name.lower()))


def _first(table: dict[str, Machine], name: str) -> Machine | None:
    return next((machine for pattern, machine in table.items() if re.fullmatch(pattern, name)), None)


def find(name: str) -> Machine | None:
    """The machine that a type, a family or an accelerator stands for."""
    if model := gpus.of_ec2_type(name):
        return Machine(gpus.MODELS[model][0], AWS)
    plain = re.sub("-nolssd$", "", name.lower())  # Google's variants without local disks
    return _first({**EC2_FRACTIONS, **GOOGLE_TYPES}, plain) or _first(AZURE_SIZES, azure_spelling(name))


def why_no_target(name: str) -> str:
    if re.fullmatch(AZURE_AMD_SIZES, azure_spelling(name)):
        return AMD
    return next((why for pattern, why in NO_TARGETS.items() if re.fullmatch(pattern, name.lower())), "")


def vgpu_edition(product_name: str) -> grid.Edition | None:
    """The driver for a vGPU in the machine that has this name in its DMI data."""
    named = find(product_name)
    return named.edition if named else VGPU_EDITIONS.get(product_name)
