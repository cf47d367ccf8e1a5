"""Which changes of settings harm the jobs that run on a GPU."""

from typing import Sequence

from ...node_state import State
from ...system.processes.gpu_work import jobs_on, require_no_jobs
from .catalog import APPLICATION, ECC, POWER
from .changes import NOT_REPORTED, Target


def is_harmful(target: Target) -> bool:
    """Whether a job may slow down, or its next process be refused the GPU. ECC changes only with a reboot."""
    if not target.differs or target.setting == ECC:
        return False
    if target.setting == POWER:
        return target.found == NOT_REPORTED or float(target.wanted) < float(target.found)
    # A lock or a compute mode that is lifted takes nothing away. The default application clocks may be lower.
    return target.setting == APPLICATION or not target.is_default


def require_none(state: State, targets: Sequence[Target]) -> None:
    busy = [each for each in targets if is_harmful(each) and jobs_on(state, [each.gpu])]
    names = ", ".join(dict.fromkeys(each.setting for each in busy))
    addresses = ", ".join(dict.fromkeys(each.gpu.address for each in busy))
    require_no_jobs(jobs_on(state, (each.gpu for each in busy)), f"{names} of GPU {addresses} would change")
