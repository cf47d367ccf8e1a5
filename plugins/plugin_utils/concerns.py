"""The plan and the role for each concern of `node_plan` and `node_survey`."""

from __future__ import annotations

import os
from typing import Any

from ..module_utils.errors import NodeError
from ..module_utils.plans import boot, fabric, modules, node, persistenced, seal
from ..module_utils.plans.dcgm import plan as dcgm
from ..module_utils.plans.driver import plan as driver
from ..module_utils.plans.gres import plan as gres
from ..module_utils.plans.mps import plan as mps
from ..module_utils.plans.settings import plan as settings
from ..module_utils.plans.toolkit import plan as toolkit
from ..module_utils.state.node import State
from . import mig_parted


def _seal(state: State, variables: dict[str, Any]) -> dict[str, Any]:
    planned = seal.plan(state, variables)
    if os.path.expanduser(planned["output"]).startswith("~"):
        raise NodeError(f"image_seal_output is {planned['output']}, and the controller has no such user.")
    return planned


PLANS = {
    "node": node.plan,
    "driver": driver.driver,
    "fabric_packages": driver.fabric,
    "modules": modules.plan,
    "persistenced": persistenced.plan,
    "fabric": fabric.plan,
    "boot": boot.plan,
    "toolkit": toolkit.plan,
    "settings": settings.plan,
    "mig": mig_parted.plan,
    "mps": mps.plan,
    "gres": gres.plan,
    "dcgm": dcgm.plan,
    "seal": _seal,
}
ROLE_OF = {
    "node": "gpunode_common",
    "driver": "nvidia_driver",
    "fabric_packages": "nvidia_driver",
    "modules": "nvidia_modules",
    "persistenced": "nvidia_persistenced",
    "fabric": "nvidia_fabric",
    "boot": "gpunode_boot",
    "toolkit": "nvidia_container_toolkit",
    "settings": "nvidia_settings",
    "mig": "nvidia_mig",
    "mps": "nvidia_mps",
    "gres": "slurm_gres",
    "dcgm": "nvidia_dcgm",
    "seal": "image_seal",
}
