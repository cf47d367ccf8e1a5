#!/usr/bin/env python3
"""Bake a GPU AMI with Packer, and tag it with its manifest's versions.

Any other option goes to `packer build`, such as -var base=al2023 or -on-error=ask.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Sequence

TEMPLATES = Path(__file__).resolve().parent
NOT_BAKED, NOT_TAGGED, BAD_USAGE = 1, 4, 2


class BakeError(Exception):
    def __init__(self, message: str, status: int = NOT_BAKED) -> None:
        super().__init__(message)
        self.status = status


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    parser.add_argument("--region", default=region, required=not region, help="default: AWS_REGION")
    parser.add_argument("--vars", type=Path, metavar="FILE", help="the collection's variables, in YAML or JSON")
    parser.add_argument("--output", type=Path, metavar="DIR", help="default: gpunode-images/TIME")
    parser.add_argument("--no-tags", action="store_true", help="leave out the version tags, which need the AWS CLI")
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "PATH"}
    parser.add_argument("--keep-credential", help="a credential on the builder that may ship in the AMI", **repeated)
    parser.add_argument("--remove-credential", help="a credential on the builder that the seal removes", **repeated)
    given, for_packer = parser.parse_known_args(argv)
    given.output = (given.output or Path("gpunode-images", time.strftime("%Y%m%d-%H%M%S"))).absolute()
    return given, for_packer


def run(argv: Sequence[object], status: int = NOT_BAKED, **environment: str) -> None:
    words = [str(each) for each in argv]
    if subprocess.run(words, env={**os.environ, **environment}, check=False).returncode:
        raise BakeError(f"`{shlex.join(words)}` failed; its reason is above.", status)


def preflight(given: argparse.Namespace) -> None:
    """Before an instance costs money."""
    needed = ["packer", "ansible-galaxy", "ansible-playbook", "ssh"]
    if not given.no_tags:
        needed.append("aws")
    missing = [program for program in needed if not shutil.which(program)]
    if missing:
        way_out = " Without the AWS CLI, use --no-tags." if "aws" in missing else ""
        raise BakeError(f"Install what is not on PATH: {', '.join(missing)}.{way_out}", BAD_USAGE)
    if given.vars:
        # Ansible's own reader, so that a file passes here exactly when it will on the builder.
        listing = ["ansible", "localhost", "--list-hosts", "--extra-vars", f"@{given.vars}"]
        read = subprocess.run(listing, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if read.returncode:
            raise BakeError(f"{given.vars} is not a file of variables:\n{read.stderr.strip()}", BAD_USAGE)


def build(given: argparse.Namespace, for_packer: Sequence[str]) -> None:
    variables = {"region": given.region, "output": given.output, "variables_file": given.vars or ""}
    answers = {"keep_credentials": given.keep_credential, "remove_credentials": given.remove_credential}
    variables.update({name: json.dumps(paths) for name, paths in answers.items() if paths})
    options = [f"-var={name}={value}" for name, value in variables.items()]
    with tempfile.TemporaryDirectory(prefix="gpunode-") as collections:
        # The collection that these templates came with, whichever other one is installed.
        install = ["ansible-galaxy", "collection", "install", "--force", TEMPLATES.parent]
        run(install, ANSIBLE_COLLECTIONS_PATH=collections)
        if any("required_plugins" in each.read_text() for each in TEMPLATES.glob("*.pkr.hcl")):
            run(["packer", "init", TEMPLATES])
        run(["packer", "build", *options, *for_packer, TEMPLATES], ANSIBLE_COLLECTIONS_PATH=collections)


def baked(output: Path) -> list[list[str]]:
    """Region and id of each AMI of the last build."""
    last = json.loads((output / "packer.json").read_text())["builds"][-1]
    return [each.split(":") for each in last["artifact_id"].split(",")]


def tag(region: str, ami: str, tags: Path) -> None:
    run(["aws", "ec2", "create-tags", "--region", region, "--resources", ami, "--tags", f"file://{tags}"], NOT_TAGGED)


def main(argv: Sequence[str]) -> int:
    given, for_packer = parse(argv)
    try:
        preflight(given)
        given.output.mkdir(parents=True, exist_ok=True)
        # Ctrl-C reaches Packer too, which must live to remove its instance.
        signal.signal(signal.SIGINT, lambda *_: None)
        build(given, for_packer)
        for region, ami in baked(given.output):
            print(f"Baked {ami} in {region}. Its manifest and SBOM are in {given.output}/image.", flush=True)
            if not given.no_tags:
                tag(region, ami, given.output / "image/tags.json")
    except (BakeError, OSError) as error:
        print(f"bake: {error}", file=sys.stderr)
        return error.status if isinstance(error, BakeError) else NOT_BAKED
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
