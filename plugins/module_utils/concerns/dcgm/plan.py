"""The plan of the role nvidia_dcgm: whose DCGM the node has, and what is to be done."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Mapping

from ...base import changes, layout, values
from ...base.errors import NodeError
from ...base.plan import Plan, RunNeeds
from ...node_state import State
from ...system.gpus.catalog.daemons import DCGM_EXPORTER_UNIT, DCGM_UNIT, DCGM_UNITS
from ...system.packages.catalog.platforms import NVIDIA
from ...system.role_variables import Context, OptionalVariables, Values, names
from ...system.stored_config.catalog import DCGM, MIG, SETTINGS, config_path
from ...system.stored_config.catalog import unit as unit_of
from ...system.stored_config.files import boot_order, stored
from . import catalog, packages
from .config import PREFIX, commands, notes_on_unused, read_config, read_packages, set_variables
from .state import Listen

WAY_OUT = f"{PREFIX}source: nvidia takes it over."
# What a run leaves that is killed while it installs.
LEFTOVERS = [changes.RemoveFile(path) for path in packages.PLACE.files]

# DCGM keeps the GPUs open, which would stop a change of ECC or MIG mode, and it reads the MIG layout as it starts.
EARLIER = (layout.DEVICES_SERVICE, layout.READY_SERVICE, unit_of(SETTINGS), unit_of(MIG))


@dataclass(frozen=True)
class DcgmPlan(Plan):
    install: Mapping[str, Any] = field(default_factory=dict)  # the packages' config, if they must change
    remove: bool = False
    start: bool = False

    def needs(self) -> RunNeeds:
        return RunNeeds(
            prepare=bool(self.install or self.remove),
            finish=self.start,
            as_stored=True,
            command=bool(self.files),
            activation=bool(self.files or self.start),
            second_plan=bool(self.install),
        )


def _theirs(state: State) -> str:
    """What shows that someone else has installed DCGM."""
    named = (f"{name} {state.platform.packages[name].version}" for name in packages.installed(state))
    signs = (*named, state.dcgm.program, *state.dcgm.units.values())
    return "" if state.dcgm.managed else next(filter(None, signs), "")


def _require_own_exporter(state: State) -> None:
    unit_file = state.dcgm.units.get(DCGM_EXPORTER_UNIT)
    if unit_file and not state.dcgm.exporter_managed:
        raise NodeError(f"{PREFIX}exporter is set, but the exporter here is someone else's ({unit_file}). {WAY_OUT}")


def _no_files(unit: str) -> list[changes.Change]:
    return list(map(changes.RemoveFile, (changes.enabled(unit).path, changes.drop_in_path(unit, catalog.DROP_IN))))


def _unit_files(state: State, variables: Mapping[str, Any], config: Mapping[str, Any]) -> list[changes.Change]:
    order, planned = boot_order(state, variables), []
    for unit, command in commands(config).items():
        given = {
            "earlier": [each for each in EARLIER if order.add(each, unit)],
            "libraries": state.driver.library_path,
            "command": " ".join(command),
            "is_exporter": unit == DCGM_EXPORTER_UNIT,
        }
        planned.append(changes.rendered(changes.drop_in_path(unit, catalog.DROP_IN), "dcgm.conf.j2", **given))
        if unit in state.dcgm.units and unit not in state.dcgm.masked:
            planned.append(changes.enabled(unit, state.dcgm.units[unit]))
    return planned


def _off(state: State) -> DcgmPlan:
    if not state.dcgm.managed and DCGM not in state.parts:
        return DcgmPlan()
    units = DCGM_UNITS if state.dcgm.exporter_managed else (DCGM_UNIT,)
    gone = [file for unit in units for file in _no_files(unit)]
    gone += map(changes.RemoveFile, (config_path(DCGM), catalog.RECORD))
    return DcgmPlan(remove=state.dcgm.managed, files=[*LEFTOVERS, *gone])


def plan(state: State, variables: Values) -> DcgmPlan:
    given = {name[len(PREFIX) :]: value for name, value in variables.items() if name.startswith(PREFIX)}
    enabled = values.switch(f"{PREFIX}enabled", given["enabled"])
    take_over = values.choice(f"{PREFIX}source", given["source"], ("auto", NVIDIA)) == NVIDIA
    wanted = read_packages(state, variables, given)
    config = read_config(given, wanted)
    if enabled is False:
        return _off(state)
    asked, theirs = set_variables(wanted, config), _theirs(state)
    if not (enabled or take_over or asked):
        # One that an earlier run set up must be back after whatever this run does to the GPUs.
        return DcgmPlan(start=DCGM in state.parts and not variables["image"], notes=notes_on_unused(given, wanted))
    if theirs and not take_over:
        if asked:
            raise NodeError(f"{asked[0]} is set, but the DCGM here is someone else's ({theirs}). {WAY_OUT}")
        return DcgmPlan(notes=[f"The DCGM here is someone else's ({theirs}), and is left alone. {WAY_OUT}"])
    if wanted.exporter and not take_over:
        _require_own_exporter(state)
    install = packages.need_work(state, wanted)
    if install:
        packages.repositories(state, wanted)  # refuses a system that has none
    # The stored config goes last: until then, it says that there was an exporter.
    had_exporter = state.stored_config(DCGM).get("exporter")
    dropped = _no_files(DCGM_EXPORTER_UNIT) if had_exporter and not wanted.exporter else []
    masked = [f"{unit} is masked, and is left so." for unit in commands(config) if unit in state.dcgm.masked]
    return DcgmPlan(
        install=asdict(wanted) if install else {},
        files=[*LEFTOVERS, *dropped, *_unit_files(state, variables, config), stored(DCGM, config)],
        start=not variables["image"],
        notes=masked + notes_on_unused(given, wanted),
    )


class Variables(OptionalVariables):
    concern, role = "dcgm", "nvidia_dcgm"
    recorded = names(role, "proprietary manage_repository repository_url key_fingerprint")
    stored = names(role, "enabled listen exporter exporter_listen exporter_counters")
    borrows = ("driver",)  # the packages come from the driver's repository

    def unrecorded(self, context: Context) -> Values:
        dcgm, installed = context.state.dcgm, context.state.platform.packages
        is_whole = dcgm.managed and not dcgm.unfinished and catalog.CORE in installed
        return {"nvidia_dcgm_proprietary": catalog.PROPRIETARY in installed} if is_whole else {}

    def from_config(self, config: Values) -> Values:
        counters = "" if config["counters"] == catalog.COUNTERS else config["counters"]
        found = {"listen": str(Listen(**config["engine"])), "exporter_counters": counters}
        if config["exporter"]:
            found.update(exporter=True, exporter_listen=str(Listen(**config["exporter"])))
        return found

    def to_record(self, plan: Any, variables: Values, told: Values, former: Values | None) -> Values | None:
        if not plan.files:
            return None
        return {} if values.switch("nvidia_dcgm_enabled", variables["nvidia_dcgm_enabled"]) is False else told
