"""The `gpunode` command. Importing is most of a run's time, so each subcommand is imported only when it is named."""

from __future__ import annotations

import argparse
import importlib
import sys
from functools import partial
from importlib.util import resolve_name
from typing import Callable, NoReturn, Sequence

from ..base.errors import NodeError
from ..base.finding import FAIL, PASS, WARN
from ..base.host import Host
from ..base.layout import COLLECTION_VERSION
from ..base.output import complain
from ..base.redact import scrubbed

EXIT = {PASS: 0, WARN: 1, FAIL: 2}
COULD_NOT_RUN = 3
# A boot step is called NAME or NAME-ANYTHING after its concern, so that only that concern is imported.
# Units on nodes also run these, which are not.
STEP_OWNERS = {
    **dict.fromkeys(("has-gpu", "await-daemon", "no-daemon-yet", "persistence-on"), "persistenced"),
    **dict.fromkeys(("compile", "detect", "module-type", "follow-kernels", "devices", "peermem"), "modules"),
    "cdi": "toolkit",
}
# Makes the subcommand's parser, given its line of help.
NewParser = Callable[[str], argparse.ArgumentParser]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(COULD_NOT_RUN, f"{self.prog}: {message}\n")  # argparse's own 2 would read as "fail"


def _doctor(new: NewParser) -> None:
    from . import doctor

    doctor.add_arguments(parser := new(doctor.HELP))
    parser.set_defaults(run=lambda arguments: doctor.run(Host, arguments))


def _bundle(new: NewParser) -> None:
    from . import doctor

    doctor.add_bundle_arguments(parser := new(doctor.BUNDLE_HELP))
    parser.set_defaults(run=lambda arguments: doctor.run_bundle(Host, arguments))


def _from_file(name: str, new: NewParser) -> None:
    """A subcommand whose file has `HELP`, `add_arguments`, and a `run` that returns a verdict or an exit status."""
    command = importlib.import_module(f".{name}", __package__)
    command.add_arguments(parser := new(command.HELP))
    parser.set_defaults(run=lambda arguments: command.run(Host(), arguments))


def boot_steps(concern: str) -> dict[str, Callable[[Host], int]]:
    """The `STEPS` of the concern's `boot.py`. Empty if there is no such concern, or no such file."""
    module = resolve_name(f"..concerns.{concern}.boot", __package__)
    try:
        return dict(importlib.import_module(module).STEPS)
    except ModuleNotFoundError as error:
        if not module.startswith(str(error.name)):
            raise
        return {}


def _boot_step(name: str) -> Callable[[Host], int]:
    concern = STEP_OWNERS.get(name, name.partition("-")[0])
    if concern.isidentifier() and (step := boot_steps(concern).get(name)):
        return step
    from ..registry.concerns import CONCERNS

    known = (step for each in CONCERNS for step in boot_steps(each.name))
    raise argparse.ArgumentTypeError(f"invalid choice: {name!r} (choose from {', '.join(known)})")


def _boot(new: NewParser) -> None:
    parser = new("a step of the boot order; for gpunode's own units")
    parser.add_argument("step", type=_boot_step, help="the step to run, such as cdi or devices")
    parser.set_defaults(run=lambda arguments: arguments.step(Host()))


COMMANDS: dict[str, Callable[[NewParser], None]] = {
    "doctor": _doctor,
    "bundle": _bundle,
    "accept": partial(_from_file, "accept"),
    "show": partial(_from_file, "show"),
    "topology": partial(_from_file, "topology"),
    "wait": partial(_from_file, "wait"),
    "cuda-compat": partial(_from_file, "cuda_compat"),
    "kubernetes": partial(_from_file, "kubernetes"),
    "slurm-health": partial(_from_file, "slurm"),
    "boot": _boot,
}


def build_parser(argv: Sequence[str] = ()) -> argparse.ArgumentParser:
    """A parser with the subcommand that argv names, or else with all of them."""
    root = Parser(prog="gpunode", description="Diagnose an NVIDIA GPU node, test it, show it, or wait for it.")
    root.add_argument("--version", action="version", version=f"gpunode {COLLECTION_VERSION}")
    commands = root.add_subparsers(required=True, dest="command")

    def add(name: str) -> None:
        COMMANDS[name](lambda summary: commands.add_parser(name, help=summary))

    for name in [each for each in argv[:1] if each in COMMANDS] or COMMANDS:
        add(name)
    return root


def _parsed(argv: Sequence[str]) -> argparse.Namespace:
    return build_parser(argv).parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parsed(sys.argv[1:] if argv is None else argv)
    try:
        outcome = arguments.run(arguments)
        return int(EXIT.get(outcome, outcome))
    except (NodeError, OSError) as error:
        complain(scrubbed(f"gpunode: {error}"))
        return COULD_NOT_RUN
    except KeyboardInterrupt:
        complain("gpunode: interrupted")
        return COULD_NOT_RUN
    except Exception:  # Python's own 1 would read as "warn"
        import traceback  # here, to spare every other start

        complain(scrubbed(traceback.format_exc().rstrip()))
        return COULD_NOT_RUN
