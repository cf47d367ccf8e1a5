"""An earlier run, as the standard for a later one."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import median_high
from typing import Any, Hashable, Mapping

from ...module_utils.base.errors import NodeError
from ...module_utils.base.stored import Restorer
from ...module_utils.workflows.accept import comparison
from ...module_utils.workflows.accept.state import Measure, Run
from . import results

SCHEMA, KIND = 1, "accept"
# A GPU gets hotter in a longer load, and then holds a lower clock. So a shorter load sets no standard for this.
HEAT_BOUND = "arithmetic"
WANTED = "Give the accept.json of an earlier run, or what `gpunode accept --json` has printed."


@dataclass(frozen=True)
class Figure:
    """Names one figure of a node."""

    name: str
    gpus: tuple[str, ...] = ()
    port: str = ""

    @classmethod
    def of(cls, measure: Measure) -> Figure:
        return cls(measure.name, measure.gpus, measure.port)


@dataclass(frozen=True)
class _Host:
    name: str
    slow: tuple[Figure, ...] = ()


def _identity(node: str, run: Run, measure: Measure) -> Hashable:
    """A GPU is the same in any slot of any node. A port is known by its node."""
    uuids = tuple(gpu.uuid for address in measure.gpus for gpu in run.gpus if gpu.address == address and gpu.uuid)
    return measure.name, measure.group, measure.port, uuids or (node, measure.gpus)


class Baseline:
    def __init__(self, path: str, runs: Mapping[str, Run]) -> None:
        """`runs` have only the figures that have passed."""
        self.path = path
        self._own: dict[Hashable, tuple[float, float]] = {}
        self._groups: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        self._medians: dict[tuple[str, str, float], float | None] = {}
        for node, run in runs.items():
            for each in run.measures:
                if each.group:
                    self._own[_identity(node, run, each)] = each.value, run.load_seconds
                    self._groups[each.name, each.group].append((each.value, run.load_seconds))

    @staticmethod
    def _least_load(run: Run, measure: Measure) -> float:
        return run.load_seconds if measure.name == HEAT_BOUND else 0

    def median(self, run: Run, measure: Measure) -> float | None:
        least = self._least_load(run, measure)
        if (key := (measure.name, measure.group, least)) not in self._medians:
            values = [value for value, seconds in self._groups.get(key[:2], ()) if seconds >= least]
            self._medians[key] = median_high(values) if values else None
        return self._medians[key]

    def expected(self, node: str, run: Run, measure: Measure) -> float | None:
        value, seconds = self._own.get(_identity(node, run, measure), (None, -1))
        return value if seconds >= self._least_load(run, measure) else self.median(run, measure)

    def is_too_short(self, run: Run, measure: Measure) -> bool:
        return (measure.name, measure.group) in self._groups and self.median(run, measure) is None


def _without(run: Run, failed: set[Figure]) -> Run:
    return replace(run, measures=tuple(each for each in run.measures if Figure.of(each) not in failed))


def _of_node(data: Any) -> dict[str, Run]:
    runs = {"": results.run_of(data["run"])}
    slow = (*comparison.below_floor(runs), *comparison.stragglers(runs))
    return {"": _without(runs[""], {Figure.of(measure) for each in slow for measure in each.measures})}


def _of_fleet(data: Any) -> dict[str, Run]:
    if not isinstance(data.get("hosts"), list):
        raise ValueError("it has no list of hosts")
    runs = {}
    for each in data["hosts"]:
        host = Restorer().restore(_Host, each, "hosts.")
        if each.get("run") is not None:
            run, links = results.run_of(each["run"]), results.links_of(each.get("links") or {})
            runs[host.name] = _without(results.with_ports(run, links, only_sound=True), set(host.slow))
    return runs


def parse(path: str, content: bytes) -> Baseline:
    def refused(why: str) -> NodeError:
        return NodeError(f"The baseline {path} {why}. {WANTED}")

    try:
        data = json.loads(content)
    except RecursionError:
        raise refused("is nested too deeply") from None
    except ValueError as error:
        raise refused(f"is not JSON: {error}") from None
    # pylint: disable-next=unidiomatic-typecheck  # true is an int too
    if not isinstance(data, dict) or type(data.get("schema")) is not int:
        raise refused("is not the result of an acceptance run")
    if data["schema"] > SCHEMA:
        raise NodeError(f"The baseline {path} has schema {data['schema']}, so it needs a later gpunode.core.")
    if data.get("kind") != KIND and "run" not in data:
        is_doctors = "findings" in data or "causes" in data
        raise refused(
            "is the doctor's, which has no figures" if is_doctors else "is not the result of an acceptance run"
        )
    try:
        return Baseline(path, _of_node(data) if "run" in data else _of_fleet(data))
    except results.DAMAGE as error:
        raise refused(f"is damaged: {error}") from None
