"""Whether a spec would change the driver under the processes that use it."""

from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus.catalog import gpus
from ...system.packages.catalog import family
from ...system.packages.catalog.platforms import DISTRO, EXISTING, NVIDIA, RUNFILE
from ...system.packages.transactions import Outcome, Transaction
from ...system.processes import gpu_work
from . import existing, settled
from .spec import ABSENT, InstallSpec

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


def _other_driver(state: State, spec: InstallSpec) -> str:
    """The driver that the spec asks for, if that cannot be the installed one."""
    version, module_type = state.driver.library_version, existing.installed(state)[1]
    if spec.version not in ("", version):
        return spec.version
    if spec.branch != gpus.branch_of(version):
        return f"one of branch {spec.branch}"
    if module_type not in ("", spec.module_type):
        return f"one with the {spec.module_type} modules"
    other_packages = state.platform.record.source in {NVIDIA, DISTRO} - {spec.source}
    return f"one from the source {spec.source}" if other_packages else ""


def runfile_change(state: State, spec: InstallSpec) -> str:
    """What NVIDIA's installer or uninstaller would do to the installed driver, which no transaction shows."""
    version = state.driver.library_version
    if spec.source == RUNFILE and version and not settled.runfile_is_in(state, spec):
        return f"replace driver {version} with {spec.version} from a runfile"
    if spec.source not in (RUNFILE, EXISTING) and state.driver.from_runfile:
        return "uninstall the driver that a runfile installed"
    return ""


def _by_tied_packages(state: State, spec: InstallSpec) -> str:
    """The change to packages that are installed at another version than the driver's, such as Fabric Manager."""
    members = state.platform.driver_packages
    tied = (each.name for each in spec.recipes[0].wants if each.tied and each.name in members)
    unfit = [name for name in tied if family.driver_version(members[name].version) != spec.version]
    return f"replace {', '.join(unfit)}" if spec.version and unfit else ""


def certain_change(state: State, spec: InstallSpec) -> str:
    """What the spec would do to the installed driver whatever the repositories offer. Empty if only they can tell."""
    members, version = state.platform.driver_packages, state.driver.library_version
    if change := runfile_change(state, spec):
        return change
    if spec.source == ABSENT:
        return f"remove the driver ({', '.join(sorted(members))})" if members else ""
    if spec.source in (NVIDIA, DISTRO) and version and (other := _other_driver(state, spec)):
        return f"replace driver {version} with {other}"
    if unfinished := sorted(name for name, package in members.items() if not package.complete):
        return f"finish the interrupted installation of {', '.join(unfinished)}"
    return _by_tied_packages(state, spec)


def require_idle(state: State, change: str) -> None:
    """Refuses a change, given in words, while the GPUs are in use."""
    jobs = gpu_work.gpu_work(state)
    if change and jobs:
        raise NodeError(gpu_work.refusal(jobs, change, WAY_OUT))
