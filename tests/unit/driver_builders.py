"""Nodes and requests for the driver's plans."""

from plugins.module_utils.concerns.driver import plan as driver_plan
from plugins.module_utils.concerns.driver.request import Request
from plugins.module_utils.system.kernels.state import Kernel
from plugins.module_utils.system.packages.state import Package, Platform, Record
from tests.unit.builders import BARE, HEALTHY, changed, gpu, kernel, kernels, role_variables

K80, V100, T4, A100, GH200, B200, GB200, UNKNOWN = "102d", "1db1", "1eb8", "20b0", "2342", "2901", "2941", "3f01"
VERSION = "580.126.09"
AWS = "6.8.0-1029-aws"
KERNELS = {"ubuntu": AWS, "debian": "6.12.9-amd64", "amzn": "6.12.40-63.114.amzn2023.{}", "el": "5.14.0-570.el9.{}"}
TOOLS = dict.fromkeys(("dkms", "make", "gcc", "libc6-dev"), Package("1"))
NVIDIAS_580 = [
    "nvidia-dkms-580-open",
    "libnvidia-compute-580",
    "nvidia-utils-580",
    "nvidia-compute-utils-580",
    "libnvidia-cfg1-580",
]


def bare(system="ubuntu 24.04", *device_ids, architecture="x86_64", **platform):
    name, version = system.split()
    release = KERNELS.get(name, KERNELS["el"]).format(architecture)
    return changed(
        BARE,
        platform=Platform(name, version, "noble", system, architecture, **platform),
        gpus=tuple(gpu(each, "", f"{slot:02x}") for slot, each in enumerate(device_ids or [T4])),
        kernels=kernels(Kernel(release, bootable=True)),
    )


def installed(record=True, held=True, version=VERSION, **more):
    """Ubuntu with NVIDIA's open 580, by us or, without a record, by someone else."""
    members = {name: Package(f"{version}-1ubuntu1", held=held) for name in NVIDIAS_580}
    ours = Record("nvidia", version, "open", holds=tuple(sorted(members)), complete=True) if record else Record()
    return changed(
        HEALTHY,
        platform=bare(packages={**members, **TOOLS, **more}, record=ours).platform,
        kernels=kernels(kernel(AWS, version, type="open")),
        driver={"library_version": version, "loaded_version": version, "loaded_type": "open"},
    )


def variables(**given):
    own = {name: given.pop(name) for name in list(given) if name.startswith(("nvidia_", "gpunode_", "legacy"))}
    return {**role_variables("nvidia_driver_", **given), **own}


def spec_for(state, /, **given):
    return Request(state, variables(**given)).for_driver()


def plan(state, /, **given):
    return driver_plan.plan(state, variables(**given))


def chosen(state, /, **given):
    found = spec_for(state, **given)
    return f"{found.source} {found.branch} {found.module_type}"


def names(found, recipe=0):
    return [each.name for each in found.recipes[recipe].wants]


def driver_names(found, recipe=0):
    return " ".join(sorted(name for name in names(found, recipe) if "nv" in name or "cuda" in name))
