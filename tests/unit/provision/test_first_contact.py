"""-vvv hides an answer that has the engines' files, and not why a node cannot be reached. A script plays ssh."""

import os
import subprocess

import pytest

from tests.unit.builders import CHECKOUT

SSH = """#!/bin/sh
case "$*" in
*refusing*) echo >>"$0.refusals"; echo 'Permission denied (publickey).' >&2; exit 255 ;;
*' steady '*) printf '\\n{"engines": "hunter2"}' ;;
*' node_engine '*) printf '\\n{"failed": true, "msg": "The node has answered"}hunter2' ;;
*) exit 255 ;;
esac
"""


def play(tmp_path, verbosity, *argv):
    (tmp_path / "ansible_collections/gpunode").mkdir(parents=True)
    (tmp_path / "ansible_collections/gpunode/core").symlink_to(CHECKOUT)
    ssh = tmp_path / "ssh"
    ssh.write_text(SSH)
    ssh.chmod(0o755)
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    env.update(ANSIBLE_SSH_EXECUTABLE=str(ssh), ANSIBLE_VERBOSITY=str(verbosity))
    argv = [*argv, "-e", "ansible_become=false"]
    return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("verbosity", [0, 3])
def test_a_refused_login_is_named_and_an_answer_is_not_printed(tmp_path, verbosity):
    done = play(tmp_path, verbosity, "ansible-playbook", "-i", "refusing,answering,", "gpunode.core.provision")
    assert "Permission denied (publickey)" in done.stdout and "hunter2" not in done.stdout + done.stderr
    assert "Take the roles through the phases" in done.stdout
    assert verbosity or (tmp_path / "ssh.refusals").read_text() == "\n"


def test_the_engines_module_does_not_print_the_files_that_it_reads(tmp_path):
    module = ["-m", "gpunode.core.container_engine", "-a", "engine=docker"]
    done = play(tmp_path, 3, "ansible", "all", "-i", "answering,", *module)
    assert "The node has answered" in done.stdout and "hunter2" not in done.stdout + done.stderr
