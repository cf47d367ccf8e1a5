"""`gpunode doctor`, for a machine or a cluster, and `gpunode bundle`."""

from __future__ import annotations

import argparse
import json
from typing import Callable

from ..base import causes
from ..base.errors import NodeError
from ..base.finding import report, verdict
from ..base.host import Host
from ..base.output import say
from ..node_state import State
from ..workflows.doctor import diagnose, summary
from ..workflows.doctor.probe import full_probe
from . import bundle, prometheus

KUBECTL_TIMEOUT, LONGEST_TIMEOUT = 30, 3600
CLUSTER_OPTIONS = ("context", "namespace", "node", "timeout")

HELP = "say what is wrong; exits 0 pass, 1 warn, 2 fail, 3 could not run"
BUNDLE_HELP = "write a redacted archive that `doctor --root` can diagnose elsewhere"


def _seconds(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of seconds from 1 to {LONGEST_TIMEOUT}")
    return int(text)


def _name(text: str) -> str:
    """A name as kubectl prints it, also with `-o name`. Kubernetes' names are in lower case."""
    name = text.strip().rpartition("/")[2].lower()
    if not name:
        raise argparse.ArgumentTypeError("the name is empty")
    return name


def _context(text: str) -> str:
    if not text.strip():  # an unset shell variable must not select whichever cluster is current
        raise argparse.ArgumentTypeError("the name is empty")
    return text.strip()


def _add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a GPU Operator cluster")
    group.add_argument("--cluster", action="store_true", help="diagnose the cluster through kubectl, not this machine")
    group.add_argument("--context", type=_context, metavar="NAME", help="kubectl's context; default: the current one")
    group.add_argument(
        "-n", "--namespace", type=_name, metavar="NAME", help="the Operator's namespace; default: detected"
    )
    group.add_argument("--node", type=_name, metavar="NAME", help="report on this node alone, and expect GPUs on it")
    group.add_argument(
        "--timeout",
        type=_seconds,
        metavar="SECONDS",
        help=f"the limit for each kubectl call; default: {KUBECTL_TIMEOUT}",
    )


def _is_for_cluster(arguments: argparse.Namespace) -> bool:
    """Whether a cluster is to be diagnosed. Options that only the other kind of diagnosis takes are refused."""
    of_cluster = [f"--{name}" for name in CLUSTER_OPTIONS if getattr(arguments, name)]
    if of_cluster and not arguments.cluster:
        raise NodeError(f"{of_cluster[0]} needs --cluster.")
    of_node = {
        "--root": arguments.root != "/",
        "--image": arguments.image,
        "--no-cuda": arguments.no_cuda,
        "--prometheus": arguments.prometheus,
    }
    for option, given in of_node.items():
        if given and arguments.cluster:
            raise NodeError(f"{option} is for one machine, and does not go with --cluster.")
    return bool(arguments.cluster)


def _run_on_cluster(host: Host, arguments: argparse.Namespace) -> str:
    """Prints the findings, and returns the verdict."""
    # Imported here, so that a node's doctor and its boot steps do not pay for them.
    from ..tools.operator.checks import triage
    from ..tools.operator.probe.cluster import Kubectl, read_cluster, with_details
    from ..tools.operator.summary import describe as describe_cluster

    kubectl = Kubectl(host, arguments.context or "", arguments.timeout or KUBECTL_TIMEOUT)
    cluster = read_cluster(kubectl, arguments.namespace or "", arguments.node or "")
    cluster = with_details(kubectl, cluster, *triage.details_wanted(cluster))
    findings = triage.diagnose(cluster)
    if arguments.json:
        say(json.dumps(report(causes.arranged(findings)), indent=2))
    else:
        say(*describe_cluster(cluster, findings))
    return verdict(findings)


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
    _add_cluster_arguments(parser)


def add_bundle_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="the archive; default: ./gpunode-bundle-HOST-TIME.tar.gz"
    )
    _add_subject(parser)


def _read_state(host: Host, arguments: argparse.Namespace) -> tuple[State, bool]:
    """The state, and whether it is to be checked as an image."""
    if recorded := bundle.find(host):
        state, image = bundle.load(host, recorded)
        if arguments.image and state.live and not image:
            raise NodeError("This bundle lacks what --image checks. Make one with `gpunode bundle --image`.")
        return state, image or arguments.image
    if not host.exists("/etc"):
        raise NodeError(f"{arguments.root} is neither an unpacked bundle nor the root of a system, with etc in it.")
    state = full_probe.read_state(host, image=arguments.image, cuda=not arguments.no_cuda, kernel=arguments.cuda_kernel)
    full_probe.keep_readings(host, state, arguments.image)
    return state, arguments.image


def run_bundle(host_at: Callable[..., Host], arguments: argparse.Namespace) -> int:
    host, name = host_at(arguments.root), bundle.new_name()
    path = bundle.destination(host_at(), arguments.output or f"{name}.tar.gz")
    state, image = _read_state(host, arguments)
    bundle.save(host_at(), path, bundle.archive(name, state, image, full_probe.read_logs(host, state)))
    say(path)
    return 0


def run(host_at: Callable[..., Host], arguments: argparse.Namespace) -> str:
    """Prints the findings, and returns the verdict."""
    if _is_for_cluster(arguments):
        return _run_on_cluster(host_at(), arguments)
    state, image = _read_state(host_at(arguments.root), arguments)
    findings = diagnose.diagnose(state, image)
    if arguments.prometheus:
        prometheus.write(host_at(), arguments.prometheus, state, causes.arranged(findings))
    if arguments.json:
        say(json.dumps(report(causes.arranged(findings)), indent=2))
    else:
        reasons = summary.reboot_reasons(state, image)
        say(*summary.describe(state, findings, reasons, image=image))
    return verdict(findings)
