"""The role nvidia_container_toolkit: its packages, options and CDI units, and the engines that get the runtime."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Mapping, Sequence

from ...base import layout, values
from ...base.errors import NodeError
from ...base.plan import Plan, RunNeeds
from ...base.text import is_before
from ...node_state import State
from ...system.role_variables import Context, RoleVariables, Values, mirror, names
from . import config, packages
from .catalog import CRIO, DOCKER, KINDS, RESTART_POLICIES, ROLE, ROOT_OPTION, RUNTIMES_OPTION, SPELLINGS
from .cdi import plan as cdi
from .engines import change, docker, rules
from .engines.secrets import masked
from .state import Engine

RESTART, FLOOR = f"{ROLE}_restart", f"{ROLE}_minimum_version"
OLD_NAMES = (
    "docker_daemon_json",
    *names("nvidia_docker", "repo_base_url repo_gpg_url wrapper_url add_repo install_wrapper"),
    *names("nvidia_docker", "skip_docker_reload skip_docker_restart"),
)
# A switch of NVIDIA's role -> the kept variable that it sets, and its values for true and for false.
OLD_SWITCHES = {
    "nvidia_docker_add_repo": (f"{ROLE}_manage_repository", True, False),
    "nvidia_docker_skip_docker_reload": (RESTART, "never", "when_idle"),
    "nvidia_docker_skip_docker_restart": (RESTART, "never", "when_idle"),
}


@dataclass(frozen=True)
class ToolkitPlan(Plan):
    install: Mapping[str, Any] = field(default_factory=dict)  # the packages' config, if they must change
    options: Sequence[str] = ()  # for config.toml, with secrets masked
    engines: Sequence[str] = ()
    untried_engines: Sequence[str] = ()  # whose refusals need their files, so that a first run tries them first
    default_runtime: bool = False
    brings_hook: bool = False
    restart: str = "never"
    cdi: bool = False
    cdi_due: bool = False  # the spec is missing or out of date

    def needs(self) -> RunNeeds:
        return RunNeeds(
            preflight=bool(self.untried_engines),
            prepare=bool(self.install or self.options),
            configure=bool(self.cdi or self.engines),
            as_stored=not (self.cdi_due or self.untried_engines),
            command=self.cdi,
            activation=self.cdi,
            final=True,
            second_plan=bool(self.install),
        )


def _engines(state: State, given: Any) -> list[str]:
    named = [SPELLINGS.get(each.lower(), each.lower()) for each in values.items(given)]
    if DOCKER in named and "docker-snap" in state.engines and DOCKER not in state.engines:
        raise NodeError("Docker here is the snap, which does not read /etc/docker. Install Docker from packages.")
    checked = (values.choice(f"An entry of {config.PREFIX}engines", each, (config.AUTO, *KINDS)) for each in named)
    names = (name for each in checked for name in (rules.automatic(state) if each == config.AUTO else [each]))
    return list(dict.fromkeys(names))


def _options(state: State, engines: list[str], given: Any) -> list[str]:
    """config.toml's options, masked since `-v` prints a plan. The module gets the user's own from their variable."""
    off_path = state.toolkit.runtimes_off_path if CRIO in engines else ()
    found = {RUNTIMES_OPTION: ":".join(off_path)} if off_path else {}
    if engines and state.driver.root != "/":  # or the runtime would look for the driver on the host
        found[ROOT_OPTION] = state.driver.root
    shown = {key: masked(tuple(key.split(".")), value or "") for key, value in config.flattened(given or {})}
    return [f"{key}={value}" for key, value in {**found, **shown}.items()]


def plan(state: State, variables: Values) -> ToolkitPlan:
    given = config.translated(variables)
    package_config, engines = config.package_config(given), _engines(state, given["engines"])
    restart = values.choice(f"{config.PREFIX}restart", given["restart"], RESTART_POLICIES)
    make_default = bool(values.switch(f"{config.PREFIX}default_runtime", given["default_runtime"]))
    with_cdi = values.switch(f"{config.PREFIX}cdi", given["cdi"]) is not False
    # These are only checked, since `-v` prints a plan.
    docker_settings = docker.checked_settings(given["docker_settings"])
    if DOCKER in engines:
        docker.require_mergeable(state.docker)
        docker.require_sound_containerd(state)
    for name in engines:
        change.require_possible(state.engine_details.get(name, Engine(name)), make_default, docker_settings)
    settings = _options(state, engines, given["config"])
    in_use = bool(engines or package_config.source != config.AUTO or package_config.version or state.toolkit.managed)
    install = in_use and packages.need_work(state, package_config)
    has_ctk = install or bool(state.toolkit.ctk)
    first_run = install or (with_cdi and has_ctk and not state.cdi.managed)
    configured = [name for name, each in state.engine_details.items() if each.runtime_configured and not first_run]
    makes_cdi = with_cdi and in_use and has_ctk
    retired = cdi.no_units() if state.cdi.managed and not with_cdi else []
    return ToolkitPlan(
        engines=engines,
        untried_engines=[name for name in engines if name in change.TOML_EDITORS and name not in configured],
        default_runtime=make_default,
        brings_hook=bool(install) and not state.toolkit.hook,
        restart="never" if variables["image"] else restart,
        install=asdict(package_config) if install else {},
        options=settings if has_ctk else [],
        cdi=makes_cdi,
        cdi_due=makes_cdi and cdi.needs_work(state, variables["image"]),
        files=cdi.units(state, variables["consumers"]) if makes_cdi else retired,
    )


def _went_without_cdi(context: Context) -> bool:
    """Whether the role of release 1.0.0 has run here to its end, and installed no CDI unit."""
    if "gpunode_boot" in context.records:  # a later release's run, which has stopped before the toolkit's record
        return False
    state = context.state
    # One sign alone may be a vendor's work, or that of a run which stopped after the packages.
    signs = (
        state.toolkit.managed,
        layout.READY_TARGET in state.systemd.own_units,
        any(engine.runtime_configured for engine in state.engine_details.values()),
    )
    return sum(signs) >= 2 and bool(state.toolkit.ctk) and not state.cdi.managed


class Variables(RoleVariables):
    recorded = names(
        ROLE,
        "source minimum_version engines default_runtime restart cdi manage_repository repository_url key_fingerprint",
    )
    always_recorded = True

    def extras(self, play: Mapping[str, Any]) -> Values:
        return {"legacy": {name: play.get(name, "") for name in OLD_NAMES}}

    def under_old_names(self, play: Mapping[str, Any]) -> Values:
        given = {}
        for name, (ours, on, off) in OLD_SWITCHES.items():
            switch = values.SWITCH.get(values.text(play.get(name)).lower())
            if switch is not None:
                given[ours] = on if switch else off
        return given

    def unrecorded(self, context: Context) -> Values:
        state = context.state
        found: Values = {f"{ROLE}_cdi": not _went_without_cdi(context)}
        version, base = packages.installed_version(state), state.platform.packages.get(packages.BASE)
        # Only a run with a lowered floor installs and holds such a version.
        if state.toolkit.managed and base and base.held and is_before(version, context.defaults[FLOOR]):
            found[FLOOR] = version
        return found

    def in_force(self, context: Context, found: Values) -> Values:
        return {**mirror(ROLE, packages.own_mirror(context.state)), **found}

    def to_record(self, plan: Any, variables: Values, told: Values, former: Values | None) -> Values | None:
        # The other choices of a restart are consent.
        return {name: each for name, each in told.items() if name != RESTART or values.text(each).lower() == "never"}
