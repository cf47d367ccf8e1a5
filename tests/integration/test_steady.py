"""A node that needs no change is verified in one execution, and no difference or fault hides behind that short cut."""

import json
import re

import pytest

from tests.bench.no_change import EVERYTHING
from tests.lab import controller, nodes, plans

PHASES = "TASK [gpunode.core.gpunode_common : Verify the node]"
KEPT_FACTS = "{{ ansible_facts | dict2items | selectattr('key', 'match', 'gpunode|slurm') | items2dict | to_json }}"
# Each by itself, since any one difference sends a run through all the phases. None touches a file that a plan writes.
DRIFT = {
    "nvidia-smi -i 1 -pl 400": "from 400 to 500",
    "nvidia-smi mig -i 0 -dci && nvidia-smi mig -i 0 -dgi && nvidia-smi mig -i 0 -cgi 3g.40gb -C": "MIG layout",
    "echo set_default_active_thread_percentage 20 | nvidia-cuda-mps-control": "MPS",
    "nvidia-smi -i 2 -c DEFAULT": "MPS",
    "systemctl stop nvidia-dcgm": "start nvidia-dcgm",
    "rm /etc/slurm/gres.conf": "gres.conf",
    "echo {} >/etc/docker/daemon.json": "daemon.json",
    "rm /run/cdi/*": "CDI",
    "rm /dev/nvidia-uvm": "device node",
    "sed -i s/WARN/INFO/ /etc/nccl.conf": "nccl.conf",
    "apt-mark unhold nvidia-container-toolkit": "to held",
}


def provision(*arguments, **variables):
    return controller.provision(["n"], *arguments, variables={**EVERYTHING, **variables})


@pytest.fixture
def node(boot):
    found = boot("n", "fabric", "mps", "rdma", profile="8xh100", docker=True)
    assert provision().rc == 0
    return found


def facts_after(folder, first, *arguments):
    keep = {
        "ansible.builtin.copy": {"content": KEPT_FACTS, "dest": str(folder / "facts.json")},
        "delegate_to": "localhost",
        "vars": {"ansible_connection": "local"},
        "check_mode": False,
        "changed_when": False,
    }
    role = {"ansible.builtin.import_role": {"name": "gpunode.core.gpunode_common", "tasks_from": first}}
    variables = {**EVERYTHING, **({"__gpunode_common_steady": {"looked": False}} if first == "phases" else {})}
    done = controller.tasks(["n"], [role, keep], *arguments, variables=variables)
    assert (done.rc, done.changed) == (0, 0), done.output
    return done, json.loads((folder / "facts.json").read_text())


def said(done):
    return {line.strip() for line in done.output.splitlines() if re.match(r" +- ", line)}


def test_the_short_cut_ends_as_the_phases_do(node, tmp_path):
    before = plans.observe("n")
    for arguments in ((), ("--check",)):
        (long, by_phases), (short, at_once) = (
            facts_after(tmp_path, each, *arguments) for each in ("phases", "provision")
        )
        assert PHASES in long.output and PHASES not in short.output
        assert said(long) and said(long) <= said(short)
        state, other = at_once.pop("gpunode"), by_phases.pop("gpunode")
        assert at_once == by_phases and at_once["slurm_gres"].startswith("gpu:")
        assert state.keys() == other.keys()
        other["platform"]["free_mib"] = state["platform"]["free_mib"]
        assert {name for name in state if state[name] != other[name]} <= {"health", "ports", "unit_logs", "gpu_holders"}
    assert plans.observe("n") == before

    node.run_expect([0], """sed -i '1s/{/{"labels": ["token=hunter2"],/' /etc/docker/daemon.json""")
    loud = provision("-vvv", lab_ssh=True)
    assert loud.output.count(" EXEC ") == 1 and not re.search('hunter2|daemon.json": "ey', loud.output)


def test_each_difference_alone_is_found_and_mended(node):
    missed = {}
    for edit, words in DRIFT.items():
        node.run_expect([0], edit)
        listed = plans.provision({"n": EVERYTHING}).results["n"]["actions"]
        if not any(words in each for each in listed):
            missed[edit] = listed
    assert missed == {}
    assert PHASES not in provision().output
    assert provision(nvidia_settings_power_limit=450).changed
    assert provision(
        nvidia_container_toolkit_docker_settings={"log-level": "warn"}, nvidia_settings_power_limit=450
    ).changed


def test_what_a_run_refuses_or_fails_is_still_refused_or_failed(node):
    for variables, words in (
        ({"gpunode_rebot": True}, "The nearest is gpunode_reboot"),
        ({"gpunode_reboot": "maybe"}, "gpunode_reboot"),
        ({"nvidia_settings_power_limit": "{{ missing }}"}, "missing"),
    ):
        done = provision(**variables)
        assert done.rc != 0 and words in done.text, done.output
    nodes.shell("n", "echo cuInit 999 >/run/lab/cuda-fails").check_returncode()
    done = provision()
    assert done.rc != 0 and "Verification failed" in done.text, done.output
