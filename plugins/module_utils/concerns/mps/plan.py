"""The plan of the role nvidia_mps: its files, and every refusal that the facts allow before anything changes."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Mapping

from ...base import changes, values
from ...base.plan import Plan, RunNeeds
from ...node_state import State
from ...system.gpus import gpu_choice
from ...system.processes.gpu_work import jobs_on, require_no_jobs
from ...system.role_variables import OptionalVariables, Values, names
from ...system.stored_config import files
from ...system.stored_config.catalog import MPS
from . import catalog, rules
from .config import MpsConfig, read_config, restored, stored_config

NEIGHBOURS = ("mig_layout", "settings_change", "settings_rules")
# libnvidia-container mounts the usual directory (lookup_ipcs in src/nvc_info.c). The toolkit's CDI specs never do.
CONTAINERS = (
    f"A container becomes MPS's client with `-v {catalog.USUAL_PIPE_DIRECTORY}:{catalog.USUAL_PIPE_DIRECTORY} "
    "--ipc=host`. NVIDIA's legacy hook, as under `docker run --gpus`, makes that mount unasked."
)


@dataclass(frozen=True)
class MpsPlan(Plan):
    config: Mapping[str, Any] = field(default_factory=dict)  # for the daemon, if it is to run
    package: Mapping[str, Any] = field(default_factory=dict)  # Debian's, if it must be installed
    new_directory: str = ""  # a pipe directory that the daemon has not used yet
    stop: bool = False
    was_down: bool = False
    force: bool = False
    neighbours: Mapping[str, Any] = field(default_factory=dict)  # what this run has planned for MIG and the settings

    def needs(self) -> RunNeeds:
        return RunNeeds.of_boot_step(
            bool(self.files),
            preflight=bool(self.new_directory),
            prepare=bool(self.package or self.stop),
            configure=bool(self.config),
            as_stored=not self.new_directory,
        )


def _package(state: State) -> dict[str, Any]:
    """Debian's package for MPS, if it is missing: at the version of the driver's packages, and held if they are."""
    library = state.platform.packages.get(catalog.DEBIAN_LIBRARY)
    if not library or state.driver.root != "/" or not rules.lack(state):
        return {}
    return {"name": catalog.DEBIAN_PACKAGE, "version": library.version, "held": library.held}


def _must_stop(state: State, config: MpsConfig, force: bool) -> bool:
    """Whether the daemon must start anew. Refuses a config that does not fit the GPUs, or that would harm jobs."""
    gpus = rules.served(state, config)
    rules.declared(state, gpus, config)
    to_change = rules.to_make_exclusive(state, gpus)
    restart = rules.needs_restart(state.mps, config, gpus)
    if not force:
        if restart:
            rules.require_no_clients(state.mps)
        rules.require_idle(rules.outside_mps(state, to_change))
        rules.require_none_captured(state, config)
        # On a GPU that the daemon serves already, nvidia-smi's count includes its server.
        clients = {client.pid for server in state.mps.servers for client in server.clients}
        beside = [each for each in jobs_on(state, to_change) if each.pid not in clients]
        require_no_jobs(beside, "MPS would make GPUs exclusive")
    return restart


def _require_still_possible(state: State, variables: Values, force: bool) -> None:
    """Refuses what an earlier run's MPS rules out: that stays in force, and this run ends with a start of its unit."""
    if not state.stored_config(MPS) or variables["image"] or state.smi.status != "ok":
        return
    state = rules.as_planned(state, variables)
    to_change = rules.to_make_exclusive(state, rules.served(state, stored_config(state)))
    if not force and not state.mps.runs:
        rules.require_idle(to_change)
        rules.require_none_captured(state, stored_config(state))


def _notes(state: State, config: MpsConfig) -> list[str]:
    if config.pipe_directory != catalog.USUAL_PIPE_DIRECTORY:
        return [f"Clients reach MPS only with {catalog.PIPE_VARIABLE}={config.pipe_directory}."]
    notes = []
    if gpu_choice.ALL not in config.gpus or any(gpu.mig for gpu in state.smi.gpus):
        notes.append(f"MPS's clients see only its GPUs. Jobs for the others need {catalog.PIPE_VARIABLE}=/nonexistent.")
    if state.engines:
        notes.append(CONTAINERS)
    return notes


def _on(state: State, config: MpsConfig, variables: Values, force: bool) -> MpsPlan:
    rules.require_alone(state.mps)
    package = _package(state)
    if state.driver.library_version and not package:
        rules.require_programs(state)
    sees_gpus = not variables["image"] and state.smi.status == "ok"
    in_use = state.mps.session and state.mps.session.pipe_directory == config.pipe_directory
    return MpsPlan(
        new_directory="" if variables["image"] or in_use else config.pipe_directory,
        stop=sees_gpus and _must_stop(rules.as_planned(state, variables), config, force),
        files=[
            files.stored(MPS, asdict(config)),
            changes.rendered(catalog.TMPFILES, "tmpfiles.conf.j2", directory=config.pipe_directory),
            *files.unit_files(state, variables, MPS, catalog.START_TIMEOUT, quit_timeout=catalog.QUIT_TIMEOUT),
        ],
        config={**asdict(config), "gpus": list(config.gpus)},
        package=package,
        notes=_notes(rules.as_planned(state, variables) if sees_gpus else state, config),
    )


def _off(state: State, image: bool, force: bool) -> MpsPlan:
    if MPS not in state.parts:
        return MpsPlan()
    if not force and not image:
        rules.require_no_clients(state.mps)
    return MpsPlan(files=[changes.RemoveFile(catalog.TMPFILES), *files.no_files(state, MPS)], stop=not image)


def plan(state: State, variables: Values) -> MpsPlan:
    config = read_config(variables)
    enabled = values.switch("nvidia_mps_enabled", variables["nvidia_mps_enabled"])
    force = bool(values.switch("nvidia_mps_force", variables["nvidia_mps_force"]) or variables["interrupt_jobs"])
    if enabled is None:
        _require_still_possible(state, variables, force)
        unused = "The nvidia_mps variables have no effect without nvidia_mps_enabled: true."
        planned = MpsPlan(notes=[] if config == MpsConfig() else [unused])
    elif enabled:
        planned = _on(state, config, variables, force)
    else:
        planned = _off(state, variables["image"], force)
    return replace(
        planned,
        was_down=not state.mps.runs,
        force=force,
        neighbours={name: variables[name] for name in NEIGHBOURS if name in variables},
    )


class Variables(OptionalVariables):
    concern, role = "mps", "nvidia_mps"
    stored = names(role, "enabled gpus active_thread_percentage pinned_memory_limit pipe_directory")
    not_a_request = names(role, "force")

    def from_config(self, config: Values) -> Values:
        saved = restored(config)
        limits = {gpus: f"{mib}M" if mib else "none" for gpus, mib in saved.pinned_memory_mib.items()}
        return {
            "gpus": list(saved.gpus),
            "active_thread_percentage": saved.active_thread_percentage,
            "pinned_memory_limit": limits,
            "pipe_directory": saved.pipe_directory,
        }
