"""A playbook that would reach no host fails. The inventory's hosts are never contacted."""

import os
import subprocess

import pytest
import yaml

from tests.unit.builders import CHECKOUT

HOSTS = "{{ query('gpunode.core.play_hosts', gpunode_hosts | default('all')) }}"
REFUSAL = "No host of the inventory matches gpunode_hosts"


@pytest.fixture
def play(tmp_path):
    """Runs a play that only names its hosts."""
    (tmp_path / "ansible_collections/gpunode").mkdir(parents=True)
    (tmp_path / "ansible_collections/gpunode/core").symlink_to(CHECKOUT)
    (tmp_path / "fleet").write_text("[gpus]\ngpu1\ngpu2\n[web]\nweb1\n[spot]\n")
    (tmp_path / "retry").write_text("gpu2\n")
    task = {"ansible.builtin.debug": {"msg": "reached {{ ansible_play_hosts_all | join('+') }}."}, "run_once": True}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([{"hosts": HOSTS, "gather_facts": False, "tasks": [task]}]))
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    env.update(ANSIBLE_COLLECTIONS_PATH=str(tmp_path), ANSIBLE_INVENTORY="/dev/null")

    def run(*arguments, playbook="play.yml"):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        argv = ["ansible-playbook", playbook, *arguments]
        done = subprocess.run(argv, cwd=tmp_path, env=env, text=True, check=False, **streams)
        return done.returncode, " ".join(done.stdout.split())

    return run


@pytest.mark.parametrize(
    "arguments",
    ["-i fleet -e gpunode_hosts=gpus --limit web", "-i fleet -e gpunode_hosts=gups", "--limit gpu1"],
)
def test_a_run_that_reaches_no_host_fails(play, arguments):
    status, output = play(*arguments.split())
    assert status != 0
    assert REFUSAL in output


@pytest.mark.parametrize(
    ("arguments", "reached"),
    [
        ('-i fleet -e {"gpunode_hosts":["gpus","web"]} --limit !gpu1', "gpu2+web1"),
        ("-i fleet -e gpunode_hosts=gpus:!gpu1 --limit @retry", "gpu2"),
        ("-e gpunode_hosts=localhost", "localhost"),
    ],
)
def test_the_hosts_are_those_that_ansible_selects(play, arguments, reached):
    status, output = play(*arguments.split())
    assert (status, f"reached {reached}." in output) == (0, True), output


IMPORT = {"ansible.builtin.import_playbook": "gpunode.core.doctor"}
WEB = {"hosts": "web", "gather_facts": False, "tasks": [{"ansible.builtin.debug": {"msg": "the web is served"}}]}


@pytest.mark.parametrize(
    ("plays", "arguments", "refused"),
    [
        ([IMPORT, WEB], "-e gpunode_hosts=gpus --limit web", False),
        ([IMPORT, WEB], "-e gpunode_hosts=spot", False),
        ([IMPORT, WEB], "-e gpunode_hosts=gups", True),
        ([IMPORT], "-e gpunode_hosts=gpus --limit web", True),
    ],
)
def test_a_sites_playbook_may_be_meant_for_its_other_plays(play, tmp_path, plays, arguments, refused):
    (tmp_path / "site.yml").write_text(yaml.safe_dump(plays))
    status, output = play("-i", "fleet", *arguments.split(), playbook="site.yml")
    assert (bool(status), REFUSAL in output, "the web is served" in output) == (refused, refused, not refused), output


def test_the_doctor_by_its_name_is_refused(play):
    assert REFUSAL in play("-i", "fleet", "-e", "gpunode_hosts=spot", playbook="gpunode.core.doctor")[1]


@pytest.mark.parametrize(
    "given", ["gpunode_doctor_cuda=maybe", "gpunode_doctor_timeout=5m", '{"gpunode_doctor_report_dir": ["a"]}']
)
def test_the_doctor_names_a_variable_that_it_cannot_use(play, given):
    inert = "ansible_connection=local ansible_become=false ansible_python_interpreter=/bin/false"
    status, output = play("-i", "fleet", "-e", inert, "-e", given, playbook="gpunode.core.doctor")
    assert (status, "gpunode_doctor_cuda must be" in output, "Examine the node]" in output) == (2, True, False), output


def test_a_syntax_check_needs_no_inventory(play):
    assert play("--syntax-check")[0] == 0


@pytest.mark.parametrize("name", ["bake", "doctor", "provision", "upgrade"])
def test_each_playbook_starts_with_that_pattern(name):
    assert yaml.safe_load((CHECKOUT / f"playbooks/{name}.yml").read_text())[0]["hosts"] == HOSTS
