"""The playbooks of docs/guides/own-playbooks.md, as they are printed there."""

import json
import re

import pytest

from tests.lab import controller, verify
from tests.lab.shell import PROJECT

CONFIG = "/etc/docker/daemon.json"
PLAYBOOKS = dict(re.findall(r"(?s)```yaml\n# (\S+)\n(.*?)```", (PROJECT / "docs/guides/own-playbooks.md").read_text()))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "hosts").write_text("[gpu]\nn\n")

    def run_playbook(text):
        (tmp_path / "play.yml").write_text(text)
        done = controller.playbook(str(tmp_path / "play.yml"), [], "-i", str(tmp_path / "hosts"))
        assert done.rc == 0, done.output
        return done

    return run_playbook


def backups(node):
    return node.run(f"ls {CONFIG}.*.gpunode-backup").stdout.split()


@pytest.mark.parametrize("name", ["settings.yml", "own-file.yml"])
def test_each_way_to_own_daemon_json_settles(boot, run, name):
    node = boot("n", docker=True)
    assert run(PLAYBOOKS[name]).changed
    again = run(PLAYBOOKS[name])
    assert again.changed == 0 and "restart" not in again.text.lower(), again.output
    assert json.loads(node.file(CONFIG).content)["log-opts"] == {"max-size": "100m"}
    assert "nvidia" in verify.docker_runtimes(node) and backups(node) == []


def test_a_file_that_lacks_our_keys_is_backed_up_once(boot, run, tmp_path):
    node = boot("n", docker=True)
    (tmp_path / "base.yml").write_text(re.sub(r' *"runtimes".*\n', "", PLAYBOOKS["own-file.yml"]))
    for _ in range(2):
        done = run(PLAYBOOKS["site.yml"])
        assert done.changed and "Checks: PASS" in done.text and len(backups(node)) == 1, done.output
