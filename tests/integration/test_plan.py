"""What `provision --check` announces is what the run then does, for each profile and each concern."""

import re

import pytest

from tests.lab import controller, plans, verify
from tests.lab.shell import PROJECT

HALVES = {"3g.20gb": 2}
CUT_BY_HAND = (
    "nvidia-smi -i 0 -pm 0 && nvidia-smi -i 0 -mig 1; nvidia-smi -i 0 -r; nvidia-smi -i 0 -pm 1;"
    "nvidia-smi mig -i 0 -cgi 1g.5gb,1g.5gb,1g.5gb -C"
)
THREE_NODES = {
    "h100": {"nvidia_settings_power_limit": 500, "slurm_gres_enabled": True},
    "a100": {
        "nvidia_mig_layout": [{"devices": HALVES}],
        "nvidia_settings_power_limit": 300,
        "slurm_gres_enabled": True,
    },
    "t4": {"nvidia_mps_enabled": True, "nvidia_mps_active_thread_percentage": 50},
}


def has(run, name, *actions):
    return [each for each in actions if each not in run.results[name]["actions"]] == []


@pytest.mark.quick
def test_the_first_plan_of_three_nodes_fits_a_screen_and_is_what_the_run_does(boot):
    boot("h100", "parallelcluster", "fabric-enabled", profile="8xh100", docker=True)
    boot("a100", "fabric-enabled", "stock-enabled", profile="8xa100", docker=True).run_expect([0], CUT_BY_HAND)
    boot("t4", "dlami", "mps", "tuned-docker", docker=True)
    plan, done = plans.check_then_run(THREE_NODES)
    assert plan.listed[1:] == [re.sub(r"(toolkit) \([0-9.]+\)", r"\1", line) for line in done.listed[1:]]
    assert "\n".join(plan.listed) in (PROJECT / "docs/getting-started.md").read_text()
    assert len(plan.listed) <= 30 and max(map(len, plan.listed)) <= 108
    assert plan.listed[1:3] == ["a100:", "  DESTROY     the MIG instances of GPU 0 (3 x 1g.5gb)"]
    assert has(plan, "a100", "write /etc/slurm/gres.conf (Gres=gpu:a100_3g.20gb:16)", "rebuild the initramfs")
    assert "FAIL" not in plan.run.output and all(map(plan.to_mend, THREE_NODES))
    assert {name: each["verdict"] for name, each in done.results.items() if each["verdict"] == "fail"} == {}
    assert done.results["t4"]["restarted"] == ["docker.service"]
    assert plans.provision(THREE_NODES).listed[1:4] == ["a100, t4 (2 hosts):", "  no change", "h100:"]


def test_a_first_run_on_each_profile(boot):
    shapes = {"none": (), "a10g": ("nouveau",), "v100": ("proprietary",), "8xb200": ("fabric",), "gb200": ("fabric",)}
    for profile, own in shapes.items():
        boot(profile, *own, profile=profile)
    plan, done = plans.check_then_run({profile: {} for profile in shapes})
    assert plan.listed[1:] == done.listed[1:]
    assert done.results["none"]["verdict"] == "skipped"
    assert has(plan, "8xb200", "start nvidia-fabricmanager.service") and has(plan, "a10g", "unload nouveau")


def test_changes_of_a_provisioned_node_and_their_undoing(boot):
    node = boot("n", "parallelcluster", "fabric-enabled", "mps", profile="8xh100")
    sharing = {
        "nvidia_mig_layout": [{"gpus": [0, 1], "devices": {"3g.40gb": 2}}],
        "nvidia_mps_enabled": True,
        "nvidia_mps_gpus": [2, 3],
        "slurm_gres_enabled": True,
        "slurm_gres_restart": True,
        "nvidia_dcgm_enabled": True,
        "nvidia_dcgm_exporter": True,
        "gpunode_boot_metrics_file": "/var/lib/node.prom",
    }
    plans.check_then_run({"n": sharing})
    changed = {
        **sharing,
        "nvidia_mig_layout": [{"gpus": [0], "devices": {"7g.80gb": 1}}],
        "nvidia_mps_gpus": [2],
        "nvidia_settings_power_limit": 500,
        "nvidia_persistenced_on_conflict": "replace",
    }
    plan, __ = plans.check_then_run({"n": changed})
    assert {"slurmd.service", "nvidia-dcgm.service", "gpunode-mps.service"} <= set(plan.results["n"]["restarted"])

    # With no variable given, the units of what is stored put it back.
    node.run_expect([0], "systemctl stop gpunode-mig gpunode-settings && nvidia-smi -pl 400")
    node.run_expect([0], "nvidia-smi mig -i 0 -dci && nvidia-smi mig -i 0 -dgi && nvidia-smi mig -i 0 -cgi 3g.40gb -C")
    plan, done = plans.check_then_run({"n": {}})
    assert has(plan, "n", "destroy the MIG instances of GPU 0 (1 x 3g.40gb)")
    assert has(plan, "n", "change power_limit of GPUs 0-7 from 400 to 500 W")
    assert plans.faults("n") == set()
    assert "not in this inventory" in done.run.text and "(nvidia_mig_layout)" in done.run.text

    roles = ("nvidia_mig", "nvidia_settings", "nvidia_mps", "slurm_gres", "nvidia_dcgm")
    plans.check_then_run({"n": {**{f"{role}_enabled": False for role in roles}, "gpunode_boot_metrics_file": ""}})


def test_a_reboot_is_announced_as_due_and_then_as_made(boot):
    boot("n", "stock-enabled")
    variables = {"lab_ssh": True, "nvidia_modules_options": {"NVreg_EnableMSI": 0}, "nvidia_settings_ecc": False}
    plan, done = plans.check_then_run({"n": variables})
    assert plan.listed[1:] == done.listed[1:] and plan.listed[2].startswith("  REBOOT DUE")
    assert plan.results["n"]["reboot_reasons"] == done.results["n"]["reboot_reasons"] != []
    plan, done = plans.check_then_run({"n": {**variables, "gpunode_reboot": True}})
    assert plan.listed[1:] == done.listed[1:] and plan.listed[2].startswith("  REBOOT  ")
    assert (done.results["n"]["rebooted"], done.results["n"]["reboot_due"]) == (True, False)


@pytest.mark.parametrize(("image", "profile"), [("ubuntu2404", "8xh100"), ("rocky9", "t4")])
def test_a_driver_that_is_installed_replaced_and_removed(boot, image, profile):
    boot("n", image=image, profile=profile)
    plan, __ = plans.check_then_run(
        {"n": {"nvidia_driver_branch": 570, "nvidia_settings_compute_mode": "exclusive_process"}}
    )
    assert has(plan, "n", "load the driver", "start nvidia-persistenced.service")
    assert "driver.not_installed" in plan.to_mend("n")
    plan, __ = plans.check_then_run({"n": {"nvidia_driver_branch": 580}})
    assert plan.listed[2].startswith("  REPLACE     the driver (570.") and plan.results["n"]["reboot_due"]
    plans.check_then_run({"n": {"nvidia_driver_state": "absent"}})


def test_a_fault_that_stays_and_a_host_that_fails_are_named_in_the_list(boot):
    node = boot("sick", "stock-enabled")
    boot("refused", "stock-enabled")
    node.run_expect([0], "/opt/lab/bin/kernel log 'NVRM: Xid (PCI:0000:00:1e): 119, Timeout waiting for RPC from GSP!'")
    variables = {"nvidia_settings_power_limit": "{{ 1 if inventory_hostname == 'refused' else 60 }}"}
    run = controller.provision(["sick", "refused"], "--check", variables=variables)
    listed = plans.Run(run, {}).listed
    assert listed[1:5] == ["refused:", "  FAILED      as shown above", "sick:", listed[4]]
    assert listed[4].startswith("  WILL FAIL   health.xid") and "FAIL health.xid" in run.output
    run = controller.provision(["sick"], variables=variables)
    assert run.rc == 2 and plans.Run(run, {}).listed[2] == "  FAILED      health.xid"


def test_roles_alone_list_what_they_do_and_add_up_in_one_fact(boot):
    boot("n", "stock-enabled", docker=True)
    roles = ("nvidia_container_toolkit", "nvidia_modules")
    listed = [{"ansible.builtin.include_role": {"name": f"gpunode.core.{role}"}} for role in roles]
    result = "ansible_facts.gpunode_result"
    holds = [f"{result}.restarted == ['docker.service']", f"{result}.reboot_due", f"{result}.verdict == 'unchecked'"]
    listed.append({"ansible.builtin.assert": {"that": holds}})
    before = verify.snapshot(verify.connect("n"))
    for arguments in (["--check"], []):
        assert verify.snapshot(verify.connect("n")) == before
        run = controller.tasks(["n"], listed, *arguments, variables={"nvidia_modules_options": {"NVreg_EnableMSI": 0}})
        assert run.rc == 0 and run.text.count("RESTART docker.service") == 1, run.output


def test_a_reboot_of_the_user_s_own_is_no_longer_due_after_the_next_role(boot):
    boot("n", "stock-enabled")
    due = "ansible_facts.gpunode_result.reboot_due"
    listed = [
        {"ansible.builtin.include_role": {"name": "gpunode.core.nvidia_modules"}},
        {"ansible.builtin.assert": {"that": due}},
        {
            "ansible.builtin.reboot": {
                "test_command": "systemctl list-jobs && (systemctl is-system-running --wait || true)"
            }
        },
        {"ansible.builtin.include_role": {"name": "gpunode.core.nvidia_settings"}},
        {"ansible.builtin.assert": {"that": f"not {due}"}},
    ]
    run = controller.tasks(["n"], listed, variables={"lab_ssh": True, "nvidia_modules_options": {"NVreg_EnableMSI": 0}})
    assert run.rc == 0, run.output


def test_a_bake_lists_its_seal_once_and_hosts_out_of_step_each_list_themselves(boot):
    boot("builder", profile="none")
    run = controller.playbook("gpunode.core.bake", ["builder"], "--check", variables={"gpunode_mode": "image"})
    assert run.rc == 0 and run.output.count("Plan. Nothing was changed") == 1, run.output
    assert plans.Run(run, {}).listed[2].startswith("  ERASE ")
    boot("n", "stock-enabled")
    run = controller.provision(["builder", "n"], "--check", env={"ANSIBLE_STRATEGY": "free"})
    assert run.rc == 0 and "FAILED" not in run.output and run.text.count("'n:'") == 1, run.output
