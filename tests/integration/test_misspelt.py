"""A misspelt variable stops each way of running the collection before any change."""

import json

import pytest

from tests.lab import controller, nodes, verify

TYPOS = {"nvidia_setings_power_limit": 60, "nvidia_mps_enable": True, "gpunode_reboots": "{{ not_defined }}"}


@pytest.mark.quick
def test_playbooks_tags_and_a_role_alone_refuse_it(boot):
    node = boot("n")
    before = verify.snapshot(node)
    for done in (
        controller.provision(["n"], "--tags", "nvidia_modules", variables=TYPOS),
        controller.role(["n"], "nvidia_persistenced", variables=TYPOS),
        controller.playbook("gpunode.core.upgrade", ["n"], variables=TYPOS),
        controller.playbook("gpunode.core.bake", ["n"], variables=TYPOS),
    ):
        assert (done.rc, done.changed) == (2, 0), done.output
        assert all(f"{name} is not a variable" in done.text for name in TYPOS), done.output
        assert "The nearest is nvidia_settings_power_limit." in done.text
    assert verify.snapshot(node) == before


def test_results_facts_and_declared_names_pass(boot):
    boot("n")
    tasks = [
        {"ansible.builtin.command": "true", "register": "nvidia_driver_check"},
        {"ansible.builtin.command": "true", "register": "nvidia_driver_skipped", "when": False},
        {"ansible.builtin.include_role": {"name": "gpunode.core.gpunode_common"}},
    ]
    mine = {"gpunode_rack": "{{ not_defined }}", "gpunode_own_variables": ["gpunode_rack"]}
    done = controller.tasks(["n"], tasks, variables=mine, env={"ANSIBLE_INJECT_FACT_VARS": "true"})
    assert done.rc == 0, done.output


def test_the_doctor_refuses_a_misspelling_of_its_own_variables_on_any_host(boot, tmp_path):
    boot("n")

    def diagnose(**variables):
        hosts = {"n": {}, "other": {"ansible_host": nodes.container("n"), **variables}}
        (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
        return controller.playbook("gpunode.core.doctor", ["n"], "-i", str(tmp_path / "hosts.json"), variables=TYPOS)

    done = diagnose(gpunode_doctor_cdua=False)
    assert (done.rc, "Examine the node" in done.text) == (2, False), done.output
    assert "The nearest is gpunode_doctor_cuda." in done.text
    assert "Report:" in diagnose(gpunode_doctor_on_call="me", gpunode_own_variables=["gpunode_doctor_on_call"]).text
