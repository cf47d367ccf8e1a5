"""Checks that DCGM runs and fits the driver, and that its exporter reports on every GPU."""

import re

from ...base.check import check
from ...base.finding import FAIL, PASS, SKIP, Outcome, shortened
from ...node_state import State
from ...system.gpus.catalog import cuda, gpus
from ...system.gpus.catalog.daemons import DCGM_EXPORTER_UNIT, DCGM_UNIT, DCGM_UNITS
from ...system.stored_config.catalog import DCGM
from ...system.systemd import unit_logs
from . import catalog


@check(
    "dcgm.not_running",
    mended_by="(re)?start nvidia-dcgm|remove DCGM",
    latent=True,
    explains=["dcgm.no_metrics"],
    seen_as=["Unable to connect to host engine", "Host engine connection invalid/disconnected"],
)
def running(state: State) -> Outcome:
    """The host engine or the exporter that `nvidia_dcgm` set up does not run."""
    stored, systemd = state.parts.get(DCGM), state.systemd
    if not stored or not systemd.running:
        return Outcome(SKIP, "nvidia_dcgm has set up no DCGM here.")
    if stored.error:
        return Outcome(FAIL, "It is not known how DCGM should run.", [stored.error], "Run the role nvidia_dcgm.")
    wanted = DCGM_UNITS if stored.config.get("exporter") else (DCGM_UNIT,)
    if "nvidia_uvm" not in state.driver.loaded_modules or {*state.dcgm.masked, *systemd.jobs}.intersection(wanted):
        return Outcome(SKIP, "DCGM is masked, or still waits for the driver or for its turn.")
    down = [unit for unit in wanted if systemd.active.get(unit) != "active"]
    if not down:
        return Outcome(PASS, f"Running: {', '.join(wanted)}.")
    evidence = [f"{unit} is {systemd.active.get(unit, 'inactive')}" for unit in down]
    evidence += unit_logs.quoted(state, *down)
    return Outcome(FAIL, "DCGM does not run.", evidence, unit_logs.mend_and_restart(state, *down))


@check("dcgm.no_metrics", latent=True, seen_as=["dcgm-exporter's /metrics is empty"])
def metrics(state: State) -> Outcome:
    """The exporter runs, but does not answer, or has no sample of a GPU."""
    found = state.dcgm_metrics
    if not found:
        return Outcome(SKIP, "No exporter of nvidia_dcgm's runs.")
    # In MIG mode the samples are the instances'.
    usable = [gpu for gpu in state.smi.gpus if gpu.uuid and (gpu.mig_devices or not gpu.mig)]
    missing = [f"no sample of {gpu.address} ({gpu.uuid})" for gpu in usable if gpu.uuid not in found.uuids]
    if not found.error and not missing:
        return Outcome(PASS, f"{found.url} has samples of {len(found.uuids)} GPU(s).")
    fix = (
        f"Run `systemctl restart {' '.join(DCGM_UNITS)}`. If that does not help, see `journalctl -b -u "
        f"{DCGM_EXPORTER_UNIT}`: the counters may name no field that these GPUs have."
    )
    evidence = [f"{found.url}: {found.error}"] if found.error else [found.url, *shortened(missing)]
    return Outcome(FAIL, "The exporter's metrics do not appear.", evidence, fix)


@check("dcgm.wrong_variant", latent=True, blocks_run=False, seen_as=["Detected unsupported Cuda version"])
def variant(state: State) -> Outcome:
    """DCGM has no plugins for the CUDA of this driver and these GPUs, so `dcgmi diag` cannot run."""
    packages = state.platform.packages
    variants = [each for each in packages if re.fullmatch(rf"{catalog.FAMILY}(-4-cuda[0-9]+)?", each)]
    branch = gpus.branch_of(state.driver.library_version)
    if not variants or not cuda.is_known(branch):
        return Outcome(SKIP, "There is no DCGM with plugins, or no known driver to compare it with.")
    majors = catalog.cuda_majors(branch, (gpu.device_id for gpu in state.own_gpus))
    if not majors:
        return Outcome(SKIP, "The driver is older than DCGM's plugins.")
    old_will_do = catalog.FAMILY in variants and catalog.cuda_majors(branch, ())[0] <= catalog.LAST_OLD_CUDA
    lacking = [major for major in majors if catalog.variant(major) not in variants and not old_will_do]
    if not lacking:
        return Outcome(PASS, f"DCGM has plugins for CUDA {' and '.join(map(str, majors))}.")
    wanted = catalog.variant(lacking[0])
    evidence = [*(f"installed: {each} {packages[each].version}" for each in variants), f"needed: {wanted}"]
    variable = "nvidia_dcgm_enabled: true" if state.dcgm.managed else "nvidia_dcgm_source: nvidia"
    fix = f"Install {wanted}, or provision with {variable}."
    return Outcome(FAIL, f"DCGM has no plugins for CUDA {lacking[0]}.", evidence, fix)
