"""`gpunode doctor` and `gpunode bundle`."""

from __future__ import annotations

import argparse
import json
from typing import Callable

from .. import bundle, prometheus, summary
from ..checks import causes, doctor
from ..checks.finding import report, verdict
from ..errors import NodeError
from ..host import Host
from ..probes import examination, logs
from ..state.node import State
from . import cluster
from .output import say

HELP = "say what is wrong; exits 0 pass, 1 warn, 2 fail, 3 could not run"
BUNDLE_HELP = "write a redacted archive that `doctor --root` can diagnose elsewhere"


def _add_subject(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image", action="store_true", help="check only the files that the next boot will use")
    parser.add_argument(
        "--root", default="/", metavar="DIR", help="read a mounted image or an unpacked bundle, and run nothing from it"
    )
    cuda = parser.add_mutually_exclusive_group()
    cuda.add_argument("--no-cuda", action="store_true", help="do not start CUDA")
    cuda.add_argument(
        "--cuda-kernel",
        action="store_const",
        const=True,
        help="run a kernel on each free GPU, even where jobs may start",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every finding as JSON")
    _add_subject(parser)
    parser.add_argument("--prometheus", metavar="FILE", help="also write metrics for node_exporter's collector")
    cluster.add_arguments(parser)


def add_bundle_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="default: gpunode-bundle-HOST-TIME.tar.gz, here")
    _add_subject(parser)


def _examined(host: Host, arguments: argparse.Namespace) -> tuple[State, bool]:
    """The state, and whether it is to be judged as an image."""
    recorded = bundle.find(host)
    if recorded:
        state, image = bundle.load(host, recorded)
        if arguments.image and state.live and not image:
            raise NodeError("This bundle lacks what --image checks. Make one with `gpunode bundle --image`.")
        return state, image or arguments.image
    if not host.exists("/etc"):
        raise NodeError(f"{arguments.root} is neither an unpacked bundle nor the root of a system, with etc in it.")
    state = examination.examine(host, image=arguments.image, cuda=not arguments.no_cuda, kernel=arguments.cuda_kernel)
    return state, arguments.image


def run_bundle(host_at: Callable[..., Host], arguments: argparse.Namespace) -> int:
    host, name = host_at(arguments.root), bundle.new_name()
    path = bundle.destination(host_at(), arguments.output or f"{name}.tar.gz")
    state, image = _examined(host, arguments)
    bundle.save(host_at(), path, bundle.archive(name, state, image, logs.collect(host, state)))
    say(path)
    return 0


def run(host_at: Callable[..., Host], arguments: argparse.Namespace) -> str:
    """Prints the findings, and returns the verdict."""
    if cluster.is_asked_for(arguments):
        return cluster.run(host_at(), arguments)
    state, image = _examined(host_at(arguments.root), arguments)
    findings = doctor.diagnose(state, image)
    if arguments.prometheus:
        prometheus.write(host_at(), arguments.prometheus, state, causes.arranged(findings))
    if arguments.json:
        say(json.dumps(report(causes.arranged(findings)), indent=2))
    else:
        reasons = summary.reboot_reasons(state, image)
        say(*summary.describe(state, findings, reasons))
    return verdict(findings)
