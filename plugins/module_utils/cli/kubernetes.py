"""`gpunode kubernetes`."""

from __future__ import annotations

import argparse

from ..base.host import Host
from ..base.output import say
from ..concerns.toolkit.catalog import CONTAINERD
from ..concerns.toolkit.engines.probe import engines
from ..registry import probes
from ..tools.operator import helm_values

HELP = "print the GPU Operator's Helm values that fit this node, or the RuntimeClass"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("document", choices=("values", "runtime-class"), help="the document to print")
    parser.add_argument(
        "--engine", choices=helm_values.ENGINES, help="the engine that Kubernetes uses; default: detected"
    )


def _values(host: Host, named: str) -> list[str]:
    state = probes.everything(host)
    engine = helm_values.engine_of(state, named)
    asks = engine.name == CONTAINERD and engine.inspected and host.live
    return helm_values.operator_values(state, engine, engines.print_settings(host, engine).out if asks else "")


def run(host: Host, arguments: argparse.Namespace) -> int:
    lines = _values(host, arguments.engine or "") if arguments.document == "values" else helm_values.runtime_class()
    say(*lines)
    return 0
