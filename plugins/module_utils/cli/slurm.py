"""`gpunode slurm-health`: the doctor as Slurm's HealthCheckProgram."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys

from ..checks import doctor, identity
from ..checks.compat import node as compat
from ..checks.finding import FAIL, Finding, failures
from ..checks.registry import FAULTS
from ..errors import NodeError
from ..host import SYSTEM_PATH, Host
from ..plans.slurm import NO_ANSWER, decide
from ..plans.slurm_node import standing
from ..probes.health import kernel_log, remembered
from .output import say

HELP = "drain this Slurm node while a check fails, and give it back afterwards"
# slurmd kills its health check after 60 s. The doctor outlasts a hung nvidia-smi, and scontrol runs twice at most.
DOCTOR_TIMEOUT = 42
SCONTROL_TIMEOUT = 7
BOOT_ID = "/proc/sys/kernel/random/boot_id"
# Neither keeps a job from the GPUs.
HARMLESS = (identity.NAME, compat.CONTAINERS)


def _diagnose(host: Host, cuda: bool) -> list[Finding]:
    """In a child, which can be given up on when a sick GPU holds it."""
    # Beside slurmd the doctor runs a kernel only when told to, and a check that is skipped never ends its drain.
    cuda_option = "--cuda-kernel" if cuda else "--no-cuda"
    command = [sys.executable or "python3", "-I", sys.argv[0], "doctor", "--json", cuda_option]
    result = host.run(command, DOCTOR_TIMEOUT)
    if result.timed_out:
        return [Finding(NO_ANSWER, FAIL, f"gpunode doctor did not finish within {DOCTOR_TIMEOUT} s.")]
    try:
        return [Finding(**each) for each in json.loads(result.out)["findings"]]
    except ValueError as error:
        raise NodeError(f"The doctor could not run, so the node is left as it is: {result.complaint}") from error


def _scontrol(host: Host, program: str, *arguments: str) -> str:
    result = host.run([program, *arguments], SCONTROL_TIMEOUT)
    if not result.ok:
        raise NodeError(f"`scontrol {' '.join(arguments[:3])}` failed: {result.complaint}")
    return result.out


def _tell_slurm(host: Host, program: str, findings: list[Finding], arguments: argparse.Namespace) -> str:
    # Asked after the doctor, so that what someone did to the node meanwhile is seen.
    now = standing(_scontrol(host, program, "show", "node", arguments.node))
    latent = [FAULTS[each].id for each in doctor.LATENT]
    decision = decide(now, findings, (*HARMLESS, *arguments.ignore), latent, host.read(BOOT_ID)[:8])
    if decision.update and not arguments.dry_run:
        _scontrol(host, program, "update", f"NodeName={arguments.node}", *decision.update)
    return decision.said


def run(host: Host, arguments: argparse.Namespace) -> int:
    if not arguments.node:
        raise NodeError("SLURMD_NODENAME is not set, so slurmd did not start this. Name the node with --node.")
    program = shutil.which(arguments.scontrol, path=":".join((*os.get_exec_path(), *SYSTEM_PATH)))
    if not program:
        raise NodeError(f"{arguments.scontrol} was not found. Name it with --scontrol.")
    findings = _diagnose(host, arguments.cuda)
    try:
        said = _tell_slurm(host, program, findings, arguments)
    finally:
        # Last, since slurmd may not wait for it.
        if not arguments.dry_run and (failures(findings) or host.exists(remembered.PATH)):
            kernel_log.remember(host)
    say(f"{arguments.node}{' (dry run)' if arguments.dry_run else ''}: {said}")
    return 0


def finding_id(text: str) -> str:
    if text not in {fault.id for fault in FAULTS.values()}:
        raise argparse.ArgumentTypeError(f"{text!r} is not the id of a finding; `gpunode doctor --json` lists them")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--node", default=os.environ.get("SLURMD_NODENAME"), metavar="NAME", help="default: $SLURMD_NODENAME")
    add("--scontrol", default="scontrol", metavar="PATH", help="where it is not on the path")
    add("--ignore", type=finding_id, action="append", default=[], metavar="ID", help="never drain for this finding")
    add("--cuda", action="store_true", help="include the CUDA check, which takes each free GPU for a moment")
    add("--dry-run", action="store_true", help="say what would be done")
