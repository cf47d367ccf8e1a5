"""Ready-made states of machines with an NVLink fabric."""

from plugins.module_utils.concerns.fabric.state import FabricUnit
from plugins.module_utils.system.gpus.state import SmiGpu
from tests.unit.builders import HEALTHY, KERNEL, LIB, VERSION, changed, gpu

MANAGER_UNIT, IMEX_UNIT = "nvidia-fabricmanager.service", "nvidia-imex.service"


def unit(name=MANAGER_UNIT, **fields):
    component = "manager" if name == MANAGER_UNIT else "imex"
    return {component: FabricUnit(**{"file": f"{LIB}/{name}", "gated": True, **fields})}


def reporting(state="Completed", status="Success", **fields):
    return {"gpus": (SmiGpu(gpu().address, persistence=True, fabric_state=state, fabric_status=status, **fields),)}


H100 = changed(
    HEALTHY,
    gpus=(gpu("2330"),),
    nvswitches=(gpu("22a3", "nvidia-nvswitch", "1f"),),
    smi=reporting(),
    fabric={"installed": {"manager": VERSION}, "units": unit(status="active")},
)
B200 = changed(
    H100,
    gpus=(gpu("2901"),),
    nvswitches=(),
    fabric={
        "installed": {"manager": VERSION, "nvlsm": ""},
        "bridges": (gpu("1021", "mlx5_core", "1f"),),
        "bridge_modules": ("mlx5_ib", "ib_umad"),
        "umad_kernels": (KERNEL,),
    },
)
GB200 = changed(
    H100,
    gpus=(gpu("2941"),),
    nvswitches=(),
    fabric={"installed": {"imex": VERSION}, "units": unit(IMEX_UNIT, status="active")},
)
T4 = changed(HEALTHY, fabric={"installed": {"manager": VERSION}, "units": unit()})
