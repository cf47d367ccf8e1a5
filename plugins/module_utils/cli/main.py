"""The `gpunode` command. Importing is most of a run's time, so each subcommand is imported only when it is named."""

from __future__ import annotations

import argparse
import importlib
import sys
import traceback
from typing import Callable, NoReturn, Sequence

from ..catalog.manifest import COLLECTION_VERSION
from ..checks.finding import FAIL, PASS, WARN
from ..errors import NodeError
from ..host import Host
from ..redact import scrubbed
from .output import complain

EXIT = {PASS: 0, WARN: 1, FAIL: 2}
COULD_NOT_RUN = 3
# The modules that have boot steps. A step loads those before its own, so the light ones come first.
BOOT_AREAS = ("daemon", "boot", "cdi", "fabric", "settings", "mig", "mps", "gres", "dcgm")
# Makes the subcommand's parser, given its line of help.
NewParser = Callable[[str], argparse.ArgumentParser]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(COULD_NOT_RUN, f"{self.prog}: {message}\n")  # argparse's own 2 would read as "fail"


def _doctor(new: NewParser) -> None:
    from . import doctor

    doctor.add_arguments(parser := new(doctor.HELP))
    parser.set_defaults(run=lambda arguments: EXIT[doctor.run(Host, arguments)])


def _bundle(new: NewParser) -> None:
    from . import doctor

    doctor.add_bundle_arguments(parser := new(doctor.BUNDLE_HELP))
    parser.set_defaults(run=lambda arguments: doctor.run_bundle(Host, arguments))


def _wait(new: NewParser) -> None:
    from . import wait

    wait.add_arguments(parser := new(wait.HELP))
    parser.set_defaults(run=lambda arguments: EXIT[wait.run(Host(), arguments)])


def _cuda_compat(new: NewParser) -> None:
    from . import cuda_compat

    cuda_compat.add_arguments(parser := new(cuda_compat.HELP))
    parser.set_defaults(run=lambda arguments: EXIT[cuda_compat.run(Host(), arguments)])


def _kubernetes(new: NewParser) -> None:
    from . import kubernetes

    kubernetes.add_arguments(parser := new(kubernetes.HELP))
    parser.set_defaults(run=lambda arguments: kubernetes.run(Host(), arguments))


def _slurm_health(new: NewParser) -> None:
    from . import slurm

    slurm.add_arguments(parser := new(slurm.HELP))
    parser.set_defaults(run=lambda arguments: slurm.run(Host(), arguments))


def _boot_step(name: str) -> Callable[[Host], int]:
    known: dict[str, Callable[[Host], int]] = {}
    for area in BOOT_AREAS:
        known.update(importlib.import_module(f".{area}", __package__).STEPS)
        if name in known:
            return known[name]
    raise argparse.ArgumentTypeError(f"invalid choice: {name!r} (choose from {', '.join(known)})")


def _boot(new: NewParser) -> None:
    parser = new("a step of the boot order; for gpunode's own units")
    parser.add_argument("step", type=_boot_step)
    parser.set_defaults(run=lambda arguments: arguments.step(Host()))


COMMANDS = {
    "doctor": _doctor,
    "bundle": _bundle,
    "wait": _wait,
    "cuda-compat": _cuda_compat,
    "kubernetes": _kubernetes,
    "slurm-health": _slurm_health,
    "boot": _boot,
}


def _parsed(argv: Sequence[str]) -> argparse.Namespace:
    root = Parser(prog="gpunode", description="Diagnose an NVIDIA GPU node, or wait for it.")
    root.add_argument("--version", action="version", version=f"gpunode {COLLECTION_VERSION}")
    commands = root.add_subparsers(required=True, dest="command")

    def add(name: str) -> None:
        COMMANDS[name](lambda summary: commands.add_parser(name, help=summary))

    for name in [each for each in argv[:1] if each in COMMANDS] or COMMANDS:
        add(name)
    return root.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parsed(sys.argv[1:] if argv is None else argv)
    try:
        return int(arguments.run(arguments))
    except (NodeError, OSError) as error:
        complain(scrubbed(f"gpunode: {error}"))
        return COULD_NOT_RUN
    except KeyboardInterrupt:
        complain("gpunode: interrupted")
        return COULD_NOT_RUN
    except Exception:  # Python's own 1 would read as "warn"
        complain(scrubbed(traceback.format_exc().rstrip()))
        return COULD_NOT_RUN
