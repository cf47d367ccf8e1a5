"""Checks that the NVLink fabric has its software and is up. Until it is, CUDA fails with error 802."""

from __future__ import annotations

import shlex

from ...base.check import Link, Needs, check
from ...base.finding import FAIL, PASS, SKIP, WARN, Finding, Outcome, failures
from ...node_state import State
from ...system.gpus import reset_fixes
from ...system.gpus.catalog.fabric import COMPONENTS, IMEX, MANAGER, NVLSM, SERVICES, TITLES
from ...system.gpus.evidence import ERRORS, FABRIC_ERROR, HARDWARE, health, logged, no_cause_logged, quoted, same_gpus
from ...system.gpus.fabric_needs import for_hardware
from ...system.gpus.state import SmiGpu
from ...system.systemd import unit_logs
from ...system.systemd.catalog import advice_on
from ..driver.checks.driver import INSTALLS, PROVISION
from .start import joined, objection

NOT_OURS = "There is no such fabric here, or it is left to others."
MODES = {1: "the shared NVSwitch mode", 2: "the vGPU mode"}
# In seconds. `systemctl restart` and `Restart=` stay below it, and no reset of the GPUs does.
TOO_SHORT_FOR_A_RESET = 1


def needed(state: State) -> list[str]:
    """The components that are the host's to run. A container that brings the driver brings those that it lacks."""
    ours = (each for each in for_hardware(state) if state.driver.root == "/" or each in state.fabric.installed)
    return [] if state.fabric.left_alone else list(ours)


def _status(state: State, image: bool, component: str) -> str:
    # Nobody knows where an image will boot. On a live node, only a Fabric Manager that is needed stops CUDA.
    return FAIL if image or not state.live or (component != IMEX and component in needed(state)) else WARN


@check(
    "fabric.version_mismatch",
    mended_by="replace .*(fabric-?manager|imex|the driver)",
    needs=Needs.FILES,
    takes_image=True,
    latent=True,
    explains=["fabric.not_running", "fabric.imex_not_running"],
    seen_as=["Error 802: system not yet initialized", "don't match with driver version"],
)
def versions(state: State, image: bool) -> Outcome:
    """Fabric Manager or IMEX is made for another driver, which is a warning on a live node whose CUDA does not depend
    on it.
    """
    driver = state.driver.library_version
    known = {component: version for component, version in state.fabric.installed.items() if version}
    if state.fabric.left_alone or not known or not driver:
        return Outcome(SKIP, "There is no Fabric Manager or IMEX of a known version to compare with a driver.")
    wrong = [component for component, version in known.items() if version != driver]
    if not wrong:
        return Outcome(PASS, f"The fabric's software is made for driver {driver}.")
    return Outcome(
        _status(state, image, MANAGER if MANAGER in wrong else IMEX),
        "The fabric's software is made for another driver, so it cannot start.",
        [*(f"{TITLES[each]}: {known[each]}" for each in wrong), f"driver: {driver}"],
        f"Install it at exactly {driver}, and hold it together with the driver.",
    )


@check(
    "fabric.no_ib_umad",
    mended_by=INSTALLS,
    needs=Needs.FILES,
    takes_image=True,
    latent=True,
    explains=["fabric.not_running"],
    seen_as=[
        "can't read ABI version from /sys/class/infiniband_mad/abi_version",
        'Kernel module "ib_umad" has not been loaded, fabric manager cannot be started',
    ],
)
def umad(state: State, image: bool) -> Outcome:
    """The kernel that will boot lacks the module that NVLSM needs, which is a warning on a live node without NVLink
    5.
    """
    fabric, boot = state.fabric, state.kernels.boot
    if fabric.left_alone or not boot or not (NVLSM in fabric.installed or NVLSM in needed(state)):
        return Outcome(SKIP, NOT_OURS)
    if boot in fabric.umad_kernels:
        return Outcome(PASS, f"{boot}, the kernel that will boot, has ib_umad.")
    return Outcome(
        _status(state, image, NVLSM),
        f"{boot}, the kernel that will boot, has no ib_umad, which NVLink 5 needs.",
        [f"not in /lib/modules/{boot}/modules.dep"],
        f"Install the kernel's other modules (on Ubuntu, linux-modules-extra-{boot}), or DOCA-OFED.",
    )


@check(
    "fabric.not_installed",
    mended_by=f"install .*(fabric-?manager|nvlsm|imex)|{INSTALLS}",
    blocks_ready=True,
    explains=["health.cuda_failed", "fabric.not_running", "fabric.not_registered"],
    seen_as=["Error 802: system not yet initialized", "NV_WARN_NOTHING_TO_DO"],
)
def installed(state: State) -> Outcome:
    """The hardware needs Fabric Manager, NVLSM or IMEX (a warning), and it is not installed."""
    wanted = needed(state)
    if not wanted:
        return Outcome(SKIP, NOT_OURS)
    missing = [each for each in wanted if each not in state.fabric.installed and not state.fabric.unit(each).masked]
    if not missing or state.fabric.manager_elsewhere:
        return Outcome(PASS, "The fabric has its software.")
    return Outcome(
        _status(state, False, missing[0]),
        "Software that the NVLink fabric needs is not installed.",
        [f"no {TITLES[each]}" for each in missing],
        f"{PROVISION} If something else runs the fabric, set nvidia_fabric_enabled: false.",
    )


def _is_queued(state: State) -> bool:
    # A run that is part of the boot may come before Fabric Manager's turn.
    return SERVICES[MANAGER].unit in state.systemd.jobs


def _how_to_start(state: State, component: str) -> str:
    name = SERVICES[component].unit
    log = f"`journalctl -b -u {name}` has its log."
    # The role has enabled a unit that has our condition.
    enable = "" if state.fabric.unit(component).gated else f" `systemctl enable --no-reload {name}` makes it last."
    if component == MANAGER:
        start = reset_fixes.of_fabric(state) if joined(state) else f"Run `systemctl start {name}`."
        return f"{start}{enable} {log}"
    # After an unclean end, IMEX waits for its former peers, and its unit has no time-out.
    if state.fabric.unit(IMEX).status == "activating":
        return f"It may be waiting for its peers: see that IMEX runs on every node of its list. {log}"
    start = f"See that its list has an address of this node, and run `systemctl start --no-block {name}`."
    return f"{start}{enable} {log}"


def _why_down(state: State, component: str) -> tuple[list[str], str]:
    unit, name = state.fabric.unit(component), SERVICES[component].unit
    if unit.masked:
        fix = f"Run `systemctl unmask {name}` and provision again, or set nvidia_fabric_enabled: false."
        return [f"{name} is masked"], fix
    if not unit.file:
        return [f"there is no {name}"], "Install the unit that NVIDIA ships with the program, then provision again."
    reason = objection(state, component)
    evidence = [f"{name} is {unit.status}", *filter(None, [reason]), *unit_logs.quoted(state, name)]
    if not reason:
        start, said = _how_to_start(state, component), unit_logs.log_of(state, name).line
        known = advice_on(name, said, then=f"and then start it. {start}")
        return evidence, known or (f"Mend what the log says first. {start}" if said else start)
    due = state.fabric.installed[component] == state.driver.library_version != state.driver.loaded_version
    return evidence, "Reboot." if due else "Mend that, then provision again."


def _is_skewed(state: State, component: str) -> bool:
    return state.fabric.installed.get(component, "") not in ("", state.driver.library_version)


def _manager_follows(state: State, link: Link) -> bool:
    unit = state.fabric.unit(MANAGER)
    if unit.masked:
        return False
    if link.cause.id == "fabric.version_mismatch":
        return _is_skewed(state, MANAGER)
    if link.cause.id == "fabric.no_ib_umad":
        return "ib_umad" not in state.fabric.bridge_modules and bool(state.fabric.bridges)
    # Hardware fails its start. It does not stop it cleanly, and GPUs that have joined show that the start went well.
    start_failed = unit.status != "inactive" and not joined(state)
    return link.cause.id not in HARDWARE or (start_failed and link.cause.id not in ERRORS)


@check(
    "fabric.not_running",
    mended_by="start nvidia-fabricmanager",
    blocks_ready=True,
    explains=["health.cuda_failed", "fabric.not_registered", "boot.failed_unit"],
    follows_if=_manager_follows,
    seen_as=["Error 802: system not yet initialized"],
)
def manager(state: State) -> Outcome:
    """There are NVSwitches, and Fabric Manager does not run."""
    if MANAGER not in needed(state):
        return Outcome(SKIP, NOT_OURS)
    if state.fabric.is_running(MANAGER):
        return Outcome(PASS, "Fabric Manager runs.")
    if MANAGER not in state.fabric.installed and not state.fabric.unit(MANAGER).masked:
        return Outcome(SKIP, "Fabric Manager is not installed.")
    harm = "NVLink multicast (NCCL's NVLS) fails" if joined(state) else "CUDA fails with error 802"
    summary = f"Fabric Manager does not run, so {harm}."
    return Outcome(WARN if _is_queued(state) else FAIL, summary, *_why_down(state, MANAGER))


def _how_to_join(state: State, switched: bool) -> str:
    if switched:
        return (
            "See /var/log/fabricmanager.log, once Fabric Manager runs. FABRIC_MODE in its fabricmanager.cfg must be 0, "
            f"unless a hypervisor activates partitions. To start it anew: {reset_fixes.of_fabric(state)}"
        )
    fix = "The switches are outside this machine: ask whoever runs its host or its rack."
    if len(state.own_gpus) == 1:
        fix += " A single GPU can do without them: set NVreg_NvLinkDisable: 1 in nvidia_modules_options, and reboot."
    return fix


def _unregistered(gpu: SmiGpu, switched: bool) -> bool:
    return gpu.fabric_state == "In Progress" or (switched and gpu.fabric_state == "Not Started")


def _registration_follows(state: State, link: Link) -> bool:
    # One GPU that is down may hold up all, but none joins while Fabric Manager is stopped.
    unit = state.fabric.units.get(MANAGER)
    if link.cause.id in HARDWARE and unit and unit.status == "inactive" and not state.fabric.manager_elsewhere:
        return False
    return link.cause.id not in ERRORS or same_gpus(state, link)


@check(
    "fabric.not_registered",
    blocks_ready=True,
    explains=["health.cuda_failed", "boot.failed_unit"],
    follows_if=_registration_follows,
    seen_as=["Error 802: system not yet initialized", "The fabric state stays In Progress"],
)
def registered(state: State) -> Outcome:
    """A GPU has not joined the NVLink fabric, which is a warning when switches outside the machine refused it."""
    # A100 reports no fabric state. A GPU in MIG mode has its NVLinks off.
    switched = MANAGER in for_hardware(state)
    gpus = [gpu for gpu in state.smi.gpus if gpu.fabric_state and not gpu.mig]
    if state.fabric.left_alone or not gpus:
        return Outcome(SKIP, "No GPU reports a fabric state, or the fabric is left to others.")
    waiting = [gpu for gpu in gpus if _unregistered(gpu, switched)]
    refused = [gpu for gpu in gpus if gpu.fabric_state == "Completed" and "success" not in gpu.fabric_status.lower()]
    if not waiting and not refused:
        return Outcome(PASS, "No GPU is waiting for the fabric.")
    evidence = [f"{gpu.address}: {gpu.fabric_state}, {gpu.fabric_status or 'N/A'}" for gpu in (*waiting, *refused)]
    return Outcome(
        FAIL if (waiting or switched) and not _is_queued(state) else WARN,
        "A GPU has not joined the NVLink fabric.",
        evidence + unit_logs.quoted(state, SERVICES[MANAGER].unit),
        _how_to_join(state, switched),
    )


@check("fabric.not_needed", mended_by="write .*gpunode-fabric.conf", seen_as=["NV_WARN_NOTHING_TO_DO"])
def unneeded(state: State) -> Outcome:
    """Fabric Manager or IMEX has failed on hardware that does not need it (a warning)."""
    if state.fabric.left_alone or not state.fabric.units:
        return Outcome(SKIP, NOT_OURS)
    failed = [each for each, unit in state.fabric.units.items() if unit.status == "failed"]
    failed = [each for each in failed if each not in for_hardware(state)]
    if not failed:
        return Outcome(PASS, "No fabric service has failed for lack of hardware.")
    evidence = [f"{SERVICES[each].unit}: {objection(state, each)}" for each in failed]
    evidence += unit_logs.quoted(state, *(SERVICES[each].unit for each in failed))
    return Outcome(WARN, "A fabric service has failed, and is not needed here.", evidence, PROVISION)


def _imex_follows(state: State, link: Link) -> bool:
    return link.cause.id != "fabric.version_mismatch" or _is_skewed(state, IMEX)


@check("fabric.imex_not_running", mended_by="start nvidia-imex", follows_if=_imex_follows)
def imex(state: State) -> Outcome:
    """IMEX has failed, or has its list of nodes and does not run (a warning)."""
    fabric = state.fabric
    if IMEX not in needed(state) or IMEX not in fabric.installed or fabric.unit(IMEX).masked:
        return Outcome(SKIP, NOT_OURS)
    if state.fabric.is_running(IMEX):
        return Outcome(PASS, "IMEX runs.")
    if fabric.imex_lacks and fabric.unit(IMEX).status != "failed":
        return Outcome(SKIP, f"IMEX is idle until {fabric.imex_lacks} lists the nodes.")
    return Outcome(WARN, "IMEX does not run, so jobs cannot use NVLink between nodes.", *_why_down(state, IMEX))


def obstacles(state: State) -> list[Finding]:
    """Why a job could not use the fabric now."""
    return failures(each(state) for each in (installed, manager, registered))


def is_down(state: State) -> bool:
    """Whether the fabric is down in a way that no waiting will mend."""
    return FAIL in (installed(state).status, manager(state).status)


@check(
    "fabric.not_enabled",
    mended_by="write .*wants/nvidia-fabricmanager",
    seen_as=["Error 802: system not yet initialized, after a reboot"],
)
def enabled(state: State) -> Outcome:
    """Fabric Manager runs, and no unit of the boot will start it again (a warning)."""
    unit = SERVICES[MANAGER].unit
    if not state.next_boot or MANAGER not in needed(state) or state.fabric.unit(MANAGER).status != "active":
        return Outcome(SKIP, "No Fabric Manager that is needed runs in its own unit.")
    if state.starts_at_boot(unit):
        return Outcome(PASS, f"{unit} is part of the boot.")
    summary = "Fabric Manager will not start at the next boot."
    fix = f"Run `systemctl enable --no-reload {unit}`."  # a reload can take the GPUs from containers
    return Outcome(WARN, summary, [f"{unit} is active and not enabled"], fix)


def _signs_of_restart(state: State) -> list[str]:
    # GPUs that had joined an earlier Fabric Manager still report success.
    unit, name, earlier = state.fabric.unit(MANAGER), SERVICES[MANAGER].unit, state.fabric.joined_earlier
    if earlier is not None:
        return [f"{', '.join(earlier)} had already joined when {name} last started"] if earlier else []
    # Without our condition on the unit, nothing was noted. A GPU that is not persistent starts anew with each job.
    kept = any(gpu.persistence for gpu in state.smi.gpus)
    if kept and unit.pause is not None and unit.pause < TOO_SHORT_FOR_A_RESET:
        return [f"{name} was stopped and started within a second, {unit.since:.0f} s after the boot"]
    return []


@check(
    "fabric.restarted",
    seen_as=[
        "transport/nvls.cc NCCL WARN Cuda failure 1 'invalid argument'",
        "Failed to bind NVLink SHARP (NVLS) Multicast memory",
        "NV_ERR_FABRIC_STATE_OUT_OF_SYNC",
    ],
)
def in_step(state: State) -> Outcome:
    """From H100 on, Fabric Manager was started again with no reset of the GPUs, which breaks NVLink multicast. It is a
    warning until the kernel logs that a job has met this.
    """
    unit = state.fabric.unit(MANAGER)
    if MANAGER not in needed(state) or unit.status != "active" or not joined(state):
        return Outcome(SKIP, "No GPU reports that it has joined a Fabric Manager that runs in its own unit.")
    signs = _signs_of_restart(state)
    # Only a start that followed a reset ends what the kernel has logged.
    met = [quoted(each) for each in logged(state, "fabric_out_of_sync") if signs or (each.seconds or 0) >= unit.since]
    if met:
        summary = "The GPUs are out of step with Fabric Manager, so NVLink multicast (NCCL's NVLS) fails."
        return Outcome(FAIL, summary, [*met, *signs], reset_fixes.of_fabric(state))
    if signs:
        summary = "Fabric Manager was started again with no reset of the GPUs, so NCCL's NVLS is likely to fail."
        return Outcome(WARN, summary, signs, reset_fixes.of_fabric(state))
    return no_cause_logged(state, "Nothing shows that Fabric Manager was started again under the GPUs.", works=True)


@check(
    "fabric.shared_mode",
    explains=["fabric.not_registered", "health.cuda_failed"],
    seen_as=["Error 802: system not yet initialized", "The fabric state stays In Progress"],
)
def shared(state: State) -> Outcome:
    """`fabricmanager.cfg` has a `FABRIC_MODE` in which a GPU joins the fabric only when its partition is activated, and
    a GPU of the host is waiting.
    """
    if MANAGER not in needed(state) or not state.fabric.is_running(MANAGER):
        return Outcome(SKIP, "No Fabric Manager that is needed runs here.")
    mode = state.fabric.mode
    if not mode or int(mode.value) not in MODES:
        return Outcome(PASS, "Fabric Manager is not set to wait for partitions.")
    # A100 reports no fabric state, so there only CUDA tells.
    attempts = health(state).cuda.attempts
    states = [gpu.fabric_state for gpu in state.smi.gpus if gpu.fabric_state and not gpu.mig]
    if not attempts and not states:
        return Outcome(SKIP, "Nothing shows whether a GPU waits for the fabric.")
    if "In Progress" not in states and all(each.code != FABRIC_ERROR for each in attempts):
        return Outcome(PASS, "No GPU waits for its partition.")
    fix = (
        "If a hypervisor or a DRA driver hands out these GPUs, have it activate their partition. Otherwise run "
        f"`sed -i '{mode.line}s/=.*/=0/' {shlex.quote(mode.file)}`, then drain the node and reboot."
    )
    summary = f"Fabric Manager is in {MODES[int(mode.value)]}, so GPUs wait until their partition is activated."
    return Outcome(FAIL, summary, [str(mode)], fix)


def _described(state: State, component: str) -> str:
    fabric, title = state.fabric, TITLES[component]
    named = f"{title} for {fabric.installed[component]}" if fabric.installed.get(component) else title
    if state.fabric.is_running(component):
        return f"{named} (running)"
    if component not in fabric.installed:
        return f"no {title}"
    if component == NVLSM or not state.live:
        return named
    return f"{named} ({'not running' if component in for_hardware(state) else 'not needed here'})"


def summary_line(state: State) -> str:
    fabric = state.fabric
    parts = (
        f"{len(state.nvswitches)} NVSwitches" if state.nvswitches else "",
        "NVLink 5 switches" if fabric.bridges else "",
        *(_described(state, each) for each in COMPONENTS if each in (*fabric.installed, *for_hardware(state))),
        "left to others" if fabric.left_alone else "",
    )
    return ", ".join(filter(None, parts))
