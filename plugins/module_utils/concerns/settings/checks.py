"""Checks that the GPUs have the declared settings, and no mode that nothing asks for."""

from ...base.check import check
from ...base.errors import NodeError
from ...base.finding import PASS, SKIP, WARN, Outcome, shortened
from ...node_state import State
from ...system.gpus.evidence import by_gpu, health, not_reported
from ...system.stored_config.catalog import SETTINGS
from . import changes, config
from .catalog import COMPUTE, LOCKS, UNIT


@check(
    "health.settings_drift",
    mended_by=r"change \w+ of GPU|(write|delete) /etc/gpunode/settings.json",
    seen_as=["The power limit or the clocks are back at their defaults", "Treating as warning and moving on"],
)
def drift(state: State) -> Outcome:
    """A GPU's clocks, power limit, ECC or compute mode are not those that `nvidia_settings` declared, or cannot be
    (a warning). A lost clock lock shows only while the clock runs above it.
    """
    stored = state.parts.get(SETTINGS)
    if not stored:
        return Outcome(SKIP, "No settings are declared.")
    if state.smi.status != "ok" or UNIT in state.systemd.jobs:
        return Outcome(SKIP, "There is no report from nvidia-smi, or the settings are yet to be restored.")
    try:
        listed, error = changes.targets(state, config.rules(stored.config)), stored.error
    except NodeError as refusal:
        listed, error = [], str(refusal)
    if error:
        fix = "Provision again, with `nvidia_settings_*` variables that fit these GPUs."
        return Outcome(WARN, "The declared settings cannot be applied.", [error], fix)
    if not listed:
        return Outcome(SKIP, "The declared settings choose no GPU of this node.")
    drifted = [f"{one.gpu.address}: {one.setting} is {one.found}, not {one.wanted}" for one in listed if one.differs]
    if drifted:
        fix = f"Run `systemctl restart {UNIT}`. If it returns, look for another program that runs nvidia-smi."
        return Outcome(WARN, "A GPU does not have its declared settings.", shortened(drifted), fix)
    if skipped := changes.unsupported(listed):
        fix = (
            "Give that setting the value `default` for those GPUs, as in nvidia_settings_per_gpu, and provision again. "
            "That changes nothing for running jobs."
        )
        return Outcome(WARN, "A declared setting is not in force.", shortened(skipped), fix)
    locked = any(each.setting in LOCKS and not each.unsupported for each in listed)
    evidence = ["locks were sent in this boot, and cannot be read back"] if locked else []
    return Outcome(PASS, "No setting differs from the declared ones.", evidence)


@check(
    "health.ecc_pending", mended_by="reboot", seen_as=["Reboot required.", "ECC is still enabled after nvidia-smi -e 0"]
)
def ecc_pending(state: State) -> Outcome:
    """A change of ECC mode takes effect only at the next reboot (a warning)."""
    evidence = [
        f"{gpu.address}: ECC is {'on, and pending off' if gpu.tuning.ecc else 'off, and pending on'}"
        for gpu in changes.ecc_changing(state)
    ]
    if not evidence:
        return not_reported(state, "No change of ECC mode is pending.")
    return Outcome(WARN, "A change of ECC mode has not taken effect.", evidence, "Drain the node and reboot it.")


@check(
    "mps.mode_left",
    seen_as=["all CUDA-capable devices are busy or unavailable", "Only one process can use the GPU after MPS"],
)
def mode_left(state: State) -> Outcome:
    """An idle GPU admits one process or none, although MPS does not run and no unit sets that mode (a warning)."""
    sharing = health(state).sharing
    # A scheduler may set the mode for the length of a job.
    idle = [gpu for gpu in state.smi.gpus if not gpu.condition.compute_processes]
    idle = [gpu for gpu in idle if COMPUTE not in state.tuned.owned.get(gpu.uuid, ())]
    found = {gpu.address: gpu.compute_mode for gpu in idle if gpu.compute_mode.startswith(("Exclusive", "Prohibited"))}
    if not found or sharing.mps_runs or sharing.mode_set_by:
        return not_reported(state, "No GPU is left in a compute mode that nothing asks for.")
    fix = f"Run `nvidia-smi -i {','.join(found)} -c DEFAULT`. If the mode is wanted, declare it with nvidia_settings."
    return Outcome(WARN, "A GPU is left in a compute mode that turns jobs away.", by_gpu(found), fix)
