"""An earlier release of the collection, from the checkout's history."""

import subprocess

import pytest

from .shell import PROJECT, run

COMMITS = {"1.0.0": "80d1d7fea37db4663117d62b5c0439738251a9f2"}


def install(version, collections):
    """The environment in which playbooks are that release's."""
    commit = COMMITS[version]
    if subprocess.run(["git", "-C", PROJECT, "cat-file", "-e", commit], capture_output=True, check=False).returncode:
        pytest.skip(f"{version} is commit {commit[:7]}, which this checkout's history lacks: git fetch --unshallow")
    folder = collections / "ansible_collections/gpunode/core"
    folder.mkdir(parents=True)
    run("git", "-C", PROJECT, "archive", "--output", collections / "release.tar", commit)
    run("tar", "-xf", collections / "release.tar", "-C", folder)
    return {"ANSIBLE_COLLECTIONS_PATH": str(collections)}
