"""The plan of the role slurm_gres: its unit, its stored config, and the file to write or give up."""

from dataclasses import asdict, dataclass, field
from typing import Any, Mapping, Sequence

from ...base import layout, values
from ...base.plan import Plan, RunNeeds
from ...node_state import State
from ...system.role_variables import OptionalVariables, Values, names
from ...system.stored_config.catalog import GRES
from ...system.stored_config.files import no_files, stored, unit_files
from . import catalog
from .config import PREFIX, GresConfig, read_config

TIMEOUT = 120


@dataclass(frozen=True)
class GresPlan(Plan):
    config: Mapping[str, Any] = field(default_factory=dict)  # for the module slurm_gres, if there is to be a file
    release: Sequence[str] = ()  # the former file, which goes
    restart: bool = False
    sees_gpus: bool = False
    lacks_target: bool = False  # slurmd has no readiness target to wait for

    def needs(self) -> RunNeeds:
        writes = bool(self.config)
        return RunNeeds.of_boot_step(
            bool(self.files),
            preflight=writes or bool(self.release),
            prepare=bool(self.release),
            configure=writes,
            finish=writes,
            as_stored=True,
            final=True,
            concerns=["readiness"] if self.lacks_target else [],
        )


def plan(state: State, variables: Values) -> GresPlan:
    enabled = values.switch(f"{PREFIX}enabled", variables[f"{PREFIX}enabled"])
    restart = bool(values.switch(f"{PREFIX}restart", variables[f"{PREFIX}restart"])) and not variables["image"]
    config, saved = read_config(variables, PREFIX), state.stored_config(GRES)
    former = read_config(saved)
    if enabled is None and config == GresConfig():
        # With nothing said, a stored config stays in force, so that the file follows what the other roles change.
        config, enabled = former, bool(saved) or None
    elif enabled is None:
        enabled = True
    if not enabled:
        gone = no_files(state, GRES) if enabled is False else []
        return GresPlan(files=gone, release=[former.path] if gone else [], restart=restart)
    # slurmd waits for the file, whether or not it is among the consumers.
    consumers = list(dict.fromkeys((*variables["consumers"], catalog.UNIT)))
    units = unit_files(state, {**variables, "consumers": consumers}, GRES, TIMEOUT)
    return GresPlan(
        config=asdict(config),
        files=[stored(GRES, asdict(config)), *units],
        release=[former.path] if saved and former.path != config.path else [],
        sees_gpus=not variables["image"] and state.smi.status == "ok",
        lacks_target=layout.READY_TARGET not in state.systemd.own_units,
        restart=restart,
    )


class Variables(OptionalVariables):
    concern, role = "gres", "slurm_gres"
    stored = names(role, "enabled path type cores mps on_conflict")
    not_a_request = names(role, "restart")

    def from_config(self, config: Values) -> Values:
        return config
