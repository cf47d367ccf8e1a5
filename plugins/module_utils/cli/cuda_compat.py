"""`gpunode cuda-compat`."""

import argparse
import json
import signal
from dataclasses import fields

from ..base.finding import report, verdict
from ..base.host import Host
from ..base.output import say
from ..concerns.cuda.findings import diagnose
from ..tools.cuda_compat.probe import ENGINES, ROUTES, Question, describe, gather_facts, variables

HELP = "say which libcuda a container would load, and whether it can work; exits as doctor does"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("image", nargs="?", metavar="IMAGE", help="an image that Docker or Podman has here")
    subject.add_argument("--rootfs", metavar="DIR", help="an unpacked image; give its environment with --env")
    subject.add_argument("--pid", type=int, help="a running process, in a container or not")
    parser.add_argument(
        "-e", "--env", action="append", default=[], metavar="K=V", help="set a variable, as with docker run"
    )
    parser.add_argument("--driver-version", metavar="V", help="check against this driver, and not this machine")
    parser.add_argument("--gpu", metavar="NAME", help="the GPU model, such as L4, p5.48xlarge or 'RTX 4090'")
    parser.add_argument(
        "--toolkit-version", metavar="V", help="the container toolkit's version; default: this machine's"
    )
    parser.add_argument("--via", choices=ROUTES, help="how the container gets its GPUs; default any")
    parser.add_argument("--engine", choices=ENGINES, help="the engine to ask; default: the first with the image")
    parser.add_argument("--json", action="store_true", help="print every finding as JSON")


def _unwind(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)


def run(host: Host, arguments: argparse.Namespace) -> str:
    """Prints the answer and returns the verdict."""
    given = {each.name: getattr(arguments, each.name) for each in fields(Question)}
    given["env"] = variables(arguments.env)
    question = Question(**{name: value for name, value in given.items() if value is not None})
    # A pipeline's time-out must not leave the container behind.
    before = signal.signal(signal.SIGTERM, _unwind)
    try:
        subject, target = gather_facts(host, question)
    finally:
        signal.signal(signal.SIGTERM, before)
    findings = diagnose(subject, target)
    if arguments.json:
        say(json.dumps(report(findings), indent=2))
    else:
        say(*describe(subject, target, findings))
    return verdict(findings)
