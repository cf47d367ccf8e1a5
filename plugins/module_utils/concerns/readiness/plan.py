"""The readiness target, the services that wait for it, and the timer for metrics."""

from __future__ import annotations

from typing import Any

from ...base import changes, layout, values
from ...base.errors import NodeError
from ...base.plan import Plan
from ...node_state import State
from ...system.steps.steps import Step, forget, started
from ...system.systemd.boot_order import BootOrder

SUFFIX = ".prom"
INTERVALS = range(10, 86400 + 1)


def _metrics_file(value: object) -> str:
    expected = f"an absolute path of letters, digits and ._+- that ends in {SUFFIX}, or empty for no timer"
    path = values.matching("gpunode_boot_metrics_file", value, rf"(/[\w.+/-]*\w\{SUFFIX})?", expected)
    return values.normal_path(path)


def _interval(value: object) -> int:
    name, expected = "gpunode_boot_metrics_interval", f"{INTERVALS[0]} to {INTERVALS[-1]} seconds"
    seconds = int(values.matching(name, value, "[0-9]{1,9}", expected))
    if seconds not in INTERVALS:
        raise NodeError(f"{name} is {seconds}, but must be {expected}.")
    return seconds


def metrics_files(state: State, variables: dict[str, Any]) -> list[changes.Change]:
    """The optional timer that keeps the doctor's verdict in a file for Prometheus."""
    path = _metrics_file(variables["gpunode_boot_metrics_file"])
    interval = _interval(variables["gpunode_boot_metrics_interval"])
    cuda = bool(values.switch("gpunode_boot_metrics_cuda", variables["gpunode_boot_metrics_cuda"]))
    service = changes.unit_path(layout.METRICS_SERVICE)
    units = [
        changes.rendered(service, "gpunode-metrics.service.j2", file=path, cuda=cuda, unit_file=service),
        changes.rendered(changes.unit_path(layout.METRICS_TIMER), "gpunode-metrics.timer.j2", interval=interval),
        changes.enabled(layout.METRICS_TIMER),
    ]
    # The collector would go on serving a verdict that nothing renews.
    old = state.systemd.metrics_file
    stale = [changes.RemoveFile(old)] if old != path and old.endswith(SUFFIX) else []
    return [*(units if path else (changes.RemoveFile(each.path) for each in reversed(units))), *stale]


def stop_timer(state: State) -> list[Step]:
    return [] if state.systemd.metrics_file else forget(state, (layout.METRICS_TIMER, layout.METRICS_SERVICE))


def start_timer(state: State) -> list[Step]:
    return started(state, layout.METRICS_TIMER) if state.systemd.metrics_file else []


def plan(state: State, variables: dict[str, Any]) -> Plan:
    name = "gpunode_boot_ready_timeout"
    seconds = int(values.matching(name, variables[name], "[1-9][0-9]{0,3}", "1 to 9999 seconds"))
    consumers = variables["consumers"]
    dropped = [unit for unit in state.systemd.consumers if unit not in consumers]
    stock = state.persistenced.stock_unit
    awaited = [stock] if BootOrder.of(state, consumers).add(stock, layout.READY_SERVICE) else []
    return Plan(
        files=[
            changes.rendered(
                changes.unit_path(layout.READY_SERVICE),
                "gpunode-ready.service.j2",
                timeout=seconds,
                awaits=layout.awaits(awaited),
                longest=seconds + layout.READY_EXTRA,
            ),
            changes.rendered(changes.unit_path(layout.READY_TARGET), "gpunode-ready.target.j2"),
            changes.enabled(layout.READY_TARGET),
            *(
                changes.rendered(changes.drop_in_path(unit, layout.CONSUMER_DROP_IN), "consumer.conf.j2")
                for unit in consumers
            ),
            *(changes.RemoveFile(changes.drop_in_path(unit, layout.CONSUMER_DROP_IN)) for unit in dropped),
            *metrics_files(state, variables),
        ]
    )
