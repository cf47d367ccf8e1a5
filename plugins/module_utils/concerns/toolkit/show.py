"""The container toolkit and the engines for `gpunode show`."""

from __future__ import annotations

from typing import Any

from ...base.errors import NodeError
from ...base.shown import Adoption, Description
from ...base.text import is_before
from ...node_state import State
from .catalog import DOCKER, PODMAN, RANCHER, RUNTIME, SECURITY_FLOOR
from .config import PREFIX
from .engines import change, docker, rules
from .packages import installed_version
from .state import Engine


def _engines(state: State) -> list[Engine]:
    return [state.engine_details.get(name, Engine(name)) for name in state.engines]


def _is_read(engine: Engine) -> bool:
    return engine.inspected and not engine.config_error


def _unseen(state: State) -> str:
    # Podman has no settings of ours, and k3s and RKE2 have none before they start.
    engines = [each for each in state.engine_details.values() if each.name not in (PODMAN, *RANCHER) or each.running]
    lacks = [f"the settings of {each.name}" for each in engines if not each.inspected]
    if state.docker.running and not state.docker.answers:
        lacks.append("the default runtime of docker, which does not answer this user")
    return "; ".join(lacks)


def _facts(engine: Engine) -> dict[str, Any]:
    return {
        "name": engine.name,
        "version": engine.version or None,
        "running": engine.running if engine.unit else None,
        "nvidia_runtime": engine.runtime_configured if _is_read(engine) else None,
        "default_runtime": engine.default_runtime or None,
    }


def _in_words(engine: Engine) -> str:
    facts = _facts(engine)
    parts = (
        {True: "running", False: "not running"}.get(facts["running"]),
        {True: "nvidia runtime", False: "no nvidia runtime"}.get(facts["nvidia_runtime"]),
        engine.default_runtime and f"default runtime {engine.default_runtime}",
        engine.config_error and "its settings are broken",
    )
    return ", ".join(filter(None, (f"{engine.name} {engine.version}".strip(), *parts)))


def describe(state: State) -> Description:
    version, specs = installed_version(state), [each.path for each in state.cdi.specs]
    is_there = bool(state.toolkit.runtime or state.toolkit.ctk)
    facts = {
        "installed": is_there,
        "version": version or None,
        "cdi_specs": specs,
        "engines": list(map(_facts, _engines(state))),
    }
    toolkit = f"toolkit {version}".strip() if is_there else "no container toolkit"
    lines = [*(map(_in_words, _engines(state)) if state.engines else ["none"]), toolkit]
    return Description([*lines, *(f"CDI spec {each}" for each in specs)], facts, _unseen(state))


def _obstacle(state: State, engine: Engine) -> str:
    """Why the role would change or refuse the engine, if it would."""
    if reason := rules.passed_over(state, engine):
        return reason
    if engine.name == PODMAN:
        return "" if state.cdi.managed else "it needs only a CDI spec"
    try:
        if engine.name == DOCKER:
            docker.require_mergeable(state.docker)
            docker.require_sound_containerd(state)
        change.require_possible(engine, make_default=False)
        rules.require_sound(engine)
    except NodeError as error:
        return str(error).rstrip(".")
    if not engine.inspected:
        return "its settings could not be read"
    if not engine.runtime_configured or not state.toolkit.runtime:
        return f"it has no nvidia runtime. To give it one, add it to {PREFIX}engines"
    waits = engine.restart_due or (
        engine.name == DOCKER and state.docker.answers and RUNTIME not in state.docker.runtimes
    )
    return "it has not been restarted since its settings changed" if waits else ""


def adopt(state: State) -> Adoption:
    if unseen := _unseen(state):
        raise NodeError(f"{unseen}.")
    if not state.engine_details and not state.toolkit.runtime:
        return Adoption({})
    obstacles = {name: _obstacle(state, engine) for name, engine in state.engine_details.items()}
    kept = [state.engine_details[name] for name, why in obstacles.items() if not why]
    comments = [f"{name} is left as it is: {why}." for name, why in obstacles.items() if why]
    # True would give k3s and RKE2 a drop-in and a restart, and false changes no engine's default.
    defaults = {each.name: each.default_runtime == RUNTIME for each in kept if each.name != PODMAN}
    is_default = bool(defaults) and all(defaults.values()) and defaults.keys().isdisjoint(RANCHER)
    if any(defaults.values()) and not is_default:
        comments.append(f"nvidia stays the default runtime of {' and '.join(filter(defaults.get, defaults))}.")
    variables: dict[str, Any] = {"engines": [each.name for each in kept], "default_runtime": is_default}
    if state.toolkit.runtime:
        variables.update({"cdi": state.cdi.managed, **({} if state.toolkit.managed else {"source": "existing"})})
        if not state.cdi.managed:
            comments.append(f"With {PREFIX}cdi: true, every boot makes a CDI spec. That may restart an engine once.")
        if is_before(version := installed_version(state), SECURITY_FLOOR):
            variables["minimum_version"] = version
            comments.append(
                f"WARNING: toolkits before {SECURITY_FLOOR} let a container attack its host. "
                f"{PREFIX}minimum_version accepts that risk. To upgrade, remove it and set {PREFIX}source: nvidia."
            )
    return Adoption({PREFIX + name: value for name, value in variables.items()}, comments)
