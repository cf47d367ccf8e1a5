"""Whether a plan leaves a node as it is, going by the one answer of `cli/steady.py`. In any doubt it does not."""

from __future__ import annotations

from typing import Any, Mapping, NoReturn

from ..module_utils.base.errors import NodeError
from ..module_utils.base.plan import PHASES
from ..module_utils.concerns.toolkit.catalog import DOCKER, PODMAN
from ..module_utils.concerns.toolkit.engines import change
from ..module_utils.concerns.toolkit.engines.request import EngineOptions
from .engines import request_from, toml

TOOLKIT = "toolkit"


def _unread(pattern: str) -> NoReturn:
    raise NodeError(f"{pattern} was not read.")


def _is_configured(seen: Mapping[str, Any], options: EngineOptions) -> bool:
    """Whether `container_engine` would write nothing and restart nothing."""
    request = request_from(seen, options, _unread)
    due = request.engine.restart_cut_short or (request.engine.running and change.is_behind(request))
    return bool(seen["runtime"]) and not due and not change.plan(request, toml).files


def _engines_are_configured(plan: Mapping[str, Any], docker_settings: Any, seen: Mapping[str, Any]) -> bool:
    def options(name: str) -> EngineOptions:
        settings = docker_settings if name == DOCKER else {}
        return EngineOptions(default_runtime=plan["default_runtime"], cdi=plan["cdi"], settings=settings)

    return all(name in seen and _is_configured(seen[name], options(name)) for name in plan["engines"] if name != PODMAN)


def with_tasks(run: Mapping[str, Any]) -> list[str]:
    """The concerns whose roles have tasks to run."""
    return [name for name, plan in run["plans"].items() if any(plan["needs"][phase] for phase in PHASES)]


def changes_nothing(run: Mapping[str, Any], answer: Mapping[str, Any], docker_settings: Any) -> bool:
    """With no file to write, the stored configs are the declared ones. May raise NodeError for a refusal."""
    if not run["proceed"] or run["shared"]["image"] or run["ends_run"] or run["files"] or run["to_prepare"]:
        return False

    def is_in_effect(name: str) -> bool:
        if name == TOOLKIT:
            return _engines_are_configured(run["plans"][name], docker_settings, answer["engines"])
        return name in answer["in_effect"]

    return all(run["plans"][name]["needs"]["as_stored"] and is_in_effect(name) for name in with_tasks(run))
