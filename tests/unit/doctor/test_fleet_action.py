"""The action fleet_report in a real play, whose host is never contacted."""

import json
import os
import subprocess

from tests.unit import fleets
from tests.unit.builders import CHECKOUT


def test_results_do_not_pass_through_ansibles_templating(tmp_path):
    """That takes ten times as long as the report. An inventory's text shows it, since Ansible would evaluate that."""
    (tmp_path / "ansible_collections/gpunode").mkdir(parents=True)
    (tmp_path / "ansible_collections/gpunode/core").symlink_to(CHECKOUT)
    result = {**fleets.result(fleets.H100), "reboot_reasons": ["{{ 6 * 7 }}"]}
    (tmp_path / "hosts.yml").write_text(json.dumps({"all": {"hosts": {"n1": {"examined": result}}}}))
    task = {"gpunode.core.fleet_report": {"registered": "examined", "compared": "none", "directory": "."}}
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [task]}]))
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    env.update(ANSIBLE_COLLECTIONS_PATH=str(tmp_path))
    argv = ["ansible-playbook", "-i", "hosts.yml", "play.yml"]
    subprocess.run(argv, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    (host,) = json.loads((tmp_path / "doctor.json").read_text())["hosts"]
    assert (host["status"], host["reboot_reasons"]) == ("pass", ["{{ 6 * 7 }}"])
