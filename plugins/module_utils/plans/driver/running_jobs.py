"""Whether an order would change the driver under the processes that use it."""

from __future__ import annotations

from ...catalog import family, gpus
from ...catalog.platforms import DISTRO, EXISTING, NVIDIA, RUNFILE
from ...errors import NodeError
from ...state.node import State
from .. import gpu_work
from . import existing, settled
from .order import ABSENT, Order
from .transactions import Outcome, Transaction

# No running process loads these: tools, and the modules of one kernel.
HARMLESS_TO_UPDATE = rf"{family.INDEPENDENT}|{family.PRECOMPILED}|linux-signatures-nvidia-\S+"
WAY_OUT = "Change a driver that is in service with gpunode.core.upgrade, which drains the node first."


def change_by(state: State, planned: Transaction, outcome: Outcome) -> str:
    """What a transaction would do to the installed driver, in words. Empty if it only adds packages."""
    members = state.platform.driver_packages
    version = state.driver.library_version
    if version and planned.version not in ("", version):
        return f"replace driver {version} with {planned.version}"
    installed = (*dict(planned.install), *outcome.installs)
    updated = [name for name in installed if not family.matches(HARMLESS_TO_UPDATE, name)]
    touched = sorted(set(members).intersection((*updated, *planned.remove, *outcome.removes)))
    return f"replace or remove {', '.join(touched)}" if touched else ""


def _other_driver(state: State, order: Order) -> str:
    """The driver that the order asks for, if that cannot be the installed one."""
    version, module_type = state.driver.library_version, existing.installed(state)[1]
    if order.version not in ("", version):
        return order.version
    if order.branch != gpus.branch_of(version):
        return f"one of branch {order.branch}"
    if module_type not in ("", order.module_type):
        return f"one with the {order.module_type} modules"
    other_packages = state.platform.record.source in {NVIDIA, DISTRO} - {order.source}
    return f"one from the source {order.source}" if other_packages else ""


def runfile_change(state: State, order: Order) -> str:
    """What NVIDIA's installer or uninstaller would do to the installed driver, which no transaction shows."""
    version = state.driver.library_version
    if order.source == RUNFILE and version and not settled.runfile_is_in(state, order):
        return f"replace driver {version} with {order.version} from a runfile"
    if order.source not in (RUNFILE, EXISTING) and state.driver.from_runfile:
        return "uninstall the driver that a runfile installed"
    return ""


def _by_tied_packages(state: State, order: Order) -> str:
    """Those of the order's packages that are installed at another version than the driver's, such as Fabric Manager."""
    members = state.platform.driver_packages
    tied = (want.name for want in order.recipes[0].wants if want.tied and want.name in members)
    unfit = [name for name in tied if family.driver_version(members[name].version) != order.version]
    return f"replace {', '.join(unfit)}" if order.version and unfit else ""


def certain_change(state: State, order: Order) -> str:
    """What the order would do to the installed driver whatever the repositories offer. Empty if only they can tell."""
    members, version = state.platform.driver_packages, state.driver.library_version
    if change := runfile_change(state, order):
        return change
    if order.source == ABSENT:
        return f"remove the driver ({', '.join(sorted(members))})" if members else ""
    if order.source in (NVIDIA, DISTRO) and version and (other := _other_driver(state, order)):
        return f"replace driver {version} with {other}"
    unfinished = sorted(name for name, package in members.items() if not package.complete)
    if unfinished:
        return f"finish the interrupted installation of {', '.join(unfinished)}"
    return _by_tied_packages(state, order)


def require_idle(state: State, change: str) -> None:
    """Refuses a change, given in words, while the GPUs are in use."""
    jobs = gpu_work.gpu_work(state)
    if change and jobs:
        raise NodeError(gpu_work.refusal(jobs, change, WAY_OUT))
