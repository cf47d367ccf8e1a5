"""One A100 node in a virtual machine that cannot reset its GPUs."""

import json
import re

from tests.lab import controller, nodes, verify

FILE = """version: v1
mig-configs:
  halves:
    - {device-filter: "0x20B010DE", devices: [0, 1], mig-enabled: true, mig-devices: {3g.20gb: 2}}
  small:
    - {devices: [1], mig-enabled: true, mig-devices: {1g.5gb: 6, 1g.5gb+me: 1}}
"""
HOLD = "python3 -c 'import os, time; os.open(\"/dev/nvidia5\", os.O_PATH); time.sleep(600)'"


def devices(node):
    return re.findall(r"MIG (\S+)", node.check_output("nvidia-smi -L"))


def refused(task, words):
    expected = {"ansible.builtin.assert": {"that": f"'{words}' in ansible_failed_result.msg"}}
    return {"block": [task, {"ansible.builtin.fail": {"msg": "It passed."}}], "rescue": [expected]}


def test_a_mig_parted_file_a_reboot_refusals_and_a_failed_boot(boot, tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text(FILE, "utf-8-sig", newline="\r\n")
    node = boot("n", "fabric-enabled", profile="8xa100")
    node.run_expect([0], "touch /var/lib/lab/no-reset")
    run = controller.provision(
        ["n"], variables={"nvidia_mig_parted_file": str(file), "nvidia_mig_parted_config": "halves"}
    )
    assert run.rc == 0, run.output
    assert "A reboot is due: the MIG mode" in run.text
    assert nodes.reboot("n") == "running"
    assert devices(node) == ["3g.20gb"] * 4
    verify.started_in_order(node, "gpunode-ready.service", "gpunode-mig.service", "gpunode-ready.target")

    node.run_expect([0], f"systemd-run --unit=monitor {HOLD}")
    before = verify.snapshot(node)
    role = {"ansible.builtin.include_role": {"name": "gpunode.core.nvidia_mig"}}
    tasks = [
        refused(
            {**role, "vars": {"nvidia_mig_layout": [{"gpus": 0, "devices": {"3g.40gb": 1}}]}}, "no profile 3g.40gb"
        ),
        refused({**role, "vars": {"nvidia_mig_layout": [{"devices": {"7g.40gb": 1}}]}}, "monitor.service"),
        refused({"gpunode.core.nvidia_mig": {"layout": [{"gpus": 2, "devices": {}}]}}, "monitor.service"),
        {"gpunode.core.nvidia_mig": {"parted_file": str(file), "parted_config": "small"}},
    ]
    run = controller.tasks(["n"], tasks, "--diff")
    assert (run.rc, run.changed, verify.snapshot(node)) == (0, 1, before), run.output
    assert "+GPU 1 (0000:2a:00.0): 1 x 1g.5gb+me, 6 x 1g.5gb" in run.text
    assert devices(node) == ["3g.20gb"] * 2 + ["1g.5gb"] * 7

    node.run_expect([0], "echo 9 >/run/lab/mig-fails")
    assert node.run("systemctl restart gpunode-mig.service").rc != 0
    assert node.run("systemctl is-active gpunode-ready.target").rc != 0
    assert devices(node) == ["3g.20gb"] * 2 + ["1g.5gb"] * 7
    found = json.loads(node.run("gpunode doctor --json").stdout)["findings"]
    (cause,) = (each for each in found if each["status"] in ("warn", "fail") and not each["caused_by"])
    assert cause["id"] == "mig.layout_differs"
    node.run_expect([0], "rm /run/lab/mig-fails && " + re.search("`(systemctl [^`]*)`", cause["fix"]).group(1))
    assert devices(node) == ["3g.20gb"] * 4
    assert verify.findings(node) == (0, {})
