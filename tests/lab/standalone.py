"""`gpunode.pyz`, copied to a node that the roles have not seen."""

import tempfile
from pathlib import Path

from plugins.plugin_utils import command

from . import nodes
from .shell import run

PATH = "/opt/gpunode.pyz"


def put(name):
    """Returns the command line that runs it."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "gpunode.pyz")
        file.write_bytes(command.build())
        file.chmod(0o644)
        run("docker", "cp", file, f"{nodes.container(name)}:{PATH}")
    return f"python3 {PATH}"
