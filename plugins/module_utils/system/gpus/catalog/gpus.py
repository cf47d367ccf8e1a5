"""GPUs by name, PCI id and EC2 type, which drivers can run them, and how many a type of machine has."""

from __future__ import annotations

import re

from ....base.frozen import frozen

OPEN = "open"
PROPRIETARY = "proprietary"

# Name -> PCI device ids. The first id stands for the name.
MODELS = {
    "K80": ("102d",),
    "M60": ("13f2",),
    "P100": ("15f8", "15f7", "15f9"),
    "V100": ("1db1", "1db4", "1db5", "1db6", "1db8"),
    "V100S": ("1df6",),
    "T4": ("1eb8",),
    "T4G": ("1eb4",),
    "A100": ("20b0", "20b2", "20b5", "20f1"),
    "A30": ("20b7",),
    "A40": ("2235",),
    "A10": ("2236",),
    "A10G": ("2237",),
    "H100": ("2330", "2331", "2321", "2339"),
    "H200": ("2335", "233b"),
    "GH200": ("2342", "2348"),
    "L4": ("27b8",),
    "L40": ("26b5",),
    "L40S": ("26b9",),
    "B200": ("2901",),
    "GB200": ("2941",),
    "B300": ("3182",),
    "GB300": ("31c2", "31c3"),
    "RTX PRO 6000": ("2bb5",),
    "RTX PRO 4500": ("2c3a",),
}
EC2_FAMILIES = {
    "K80": ("p2",),
    "M60": ("g3", "g3s"),
    "V100": ("p3", "p3dn"),
    "T4": ("g4dn",),
    "T4G": ("g5g",),
    "A10G": ("g5",),
    "L4": ("g6", "gr6"),
    "L40S": ("g6e",),
    "RTX PRO 6000": ("g7e",),
    "RTX PRO 4500": ("g7",),
    "A100": ("p4d", "p4de"),
    "H100": ("p5",),
    "H200": ("p5e", "p5en"),
    "B200": ("p6-b200",),
    "B300": ("p6-b300",),
    "GB200": ("p6e-gb200",),
    "GB300": ("p6e-gb300",),
}
FIRST_BRANCH = {
    "H100": 525,
    "L4": 525,
    "GH200": 535,
    "L40S": 535,
    "H200": 550,
    "RTX PRO 6000": 575,
    "B300": 580,
    "GB300": 580,
    "RTX PRO 4500": 595,
}
FIRST_VERSION = {"B300": "580.82", "GB300": "580.82"}
# Generations, by the device id where each starts.
MAXWELL, TURING, BLACKWELL = 0x1340, 0x1E00, 0x2900
RUBIN = range(0x3000, 0x3100)

# By the product name in the DMI data. The first pattern that matches counts.
GPU_COUNTS = (
    (r"(p4de?\.24|p3dn\.24|(p5|p5en?|p6-b[23]00|g5|g6e?|g7e?|p7-rubin)\.48)xlarge|(g4dn|g7)\.metal", 8),
    (r"(g4dn\.12|(g5|g6e?)\.(12|24)|g7e?\.24|p6e-gb200\.36)xlarge", 4),
    (r"(g5g\.16|g7e?\.12)xlarge|g5g\.metal", 2),
    ("({})\\.\\w+".format("|".join(family for each in EC2_FAMILIES.values() for family in each)), 1),
    (r"DGX-2\b.*", 16),
    (r"DGX(-1| ?(A100|H100|H200|B200|B300))\b.*", 8),
)
# These product names are the same for every size. Azure has Hyper-V's.
HYPER_V, COMPUTE_ENGINE = "Virtual Machine", "Google Compute Engine"
UNSIZED_PRODUCTS = (HYPER_V, COMPUTE_ENGINE)
# NVSwitches on the PCI bus come on boards of this many GPUs.
GPUS_WITH_SWITCHES = 8


@frozen
class Needs:
    module_type: str = ""
    first_branch: int = 0
    last_branch: int = 0


def model(device_id: str) -> str:
    return next((name for name, ids in MODELS.items() if device_id in ids), "")


def of_ec2_type(name: str) -> str:
    """The model in an EC2 type or family, such as g5.xlarge or g5."""
    family = name.lower().partition(".")[0]
    return next((each for each, families in EC2_FAMILIES.items() if family in families), "")


def label(device_id: str) -> str:
    return f"{model(device_id) or 'GPU'} (10de:{device_id})"


def needs(device_id: str) -> Needs:
    number, name = int(device_id, 16), model(device_id)
    if number < MAXWELL:
        return Needs(PROPRIETARY, last_branch=470)
    if number < TURING:
        return Needs(PROPRIETARY, last_branch=580)
    if number >= BLACKWELL:
        return Needs(OPEN, FIRST_BRANCH.get(name, 620 if number in RUBIN else 570))
    return Needs(OPEN if name == "GH200" else "", FIRST_BRANCH.get(name, 0))


def objection(device_id: str, branch: int, module_type: str) -> str:
    """Why this driver cannot run the GPU; empty if it can. An unknown branch is 0 and an unknown type empty."""
    wanted = needs(device_id)
    if branch and branch < wanted.first_branch:
        return f"{label(device_id)} needs driver branch {wanted.first_branch} or later"
    if branch and 0 < wanted.last_branch < branch:
        return f"{label(device_id)} needs driver branch {wanted.last_branch} or earlier"
    if module_type and wanted.module_type not in ("", module_type):
        return f"{label(device_id)} needs the {wanted.module_type} kernel modules"
    return ""


def branch_of(version: str) -> int:
    major = version.partition(".")[0]
    return int(major) if major.isdigit() else 0


def least_gpus(product_name: str) -> int:
    """The GPUs that such a machine is built with, or 0 for an unknown one."""
    return next((count for pattern, count in GPU_COUNTS if re.fullmatch(pattern, product_name)), 0)
