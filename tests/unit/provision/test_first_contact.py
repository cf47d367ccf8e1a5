"""The first task of `provision` hides the node's answer, and not why a node cannot be reached. A script plays ssh."""

import os
import subprocess

import pytest

from tests.unit.builders import CHECKOUT

SSH = """#!/bin/sh
case "$*" in
*refusing*) echo >>"$0.refusals"; echo 'Permission denied (publickey).' >&2; exit 255 ;;
*' steady '*) printf '\\n{"engines": "hunter2"}' ;;
*) exit 255 ;;
esac
"""


@pytest.mark.parametrize("verbosity", [0, 3])
def test_a_refused_login_is_named_and_an_answer_is_not_printed(tmp_path, verbosity):
    (tmp_path / "ansible_collections/gpunode").mkdir(parents=True)
    (tmp_path / "ansible_collections/gpunode/core").symlink_to(CHECKOUT)
    ssh = tmp_path / "ssh"
    ssh.write_text(SSH)
    ssh.chmod(0o755)
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    env.update(ANSIBLE_SSH_EXECUTABLE=str(ssh), ANSIBLE_VERBOSITY=str(verbosity))
    argv = ["ansible-playbook", "-i", "refusing,answering,", "-e", "ansible_become=false", "gpunode.core.provision"]
    done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert "Permission denied (publickey)" in done.stdout and "hunter2" not in done.stdout + done.stderr
    assert "Take the roles through the phases" in done.stdout
    assert verbosity or (tmp_path / "ssh.refusals").read_text() == "\n"
