"""The parts that share and tune GPUs, all in one image that is baked with no GPU."""

from tests.lab import controller, mps, nodes, verify
from tests.lab.shell import PROJECT

HOST = verify.scenario_hosts(PROJECT / "molecule/sharing/tests/test_chain.py")["sharing-a100"]
UNITS = [f"gpunode-{each}" for each in ("ready", "settings", "mig", "mps", "gres", "ready.target")]


def test_every_part_waits_for_the_first_boot_with_gpus(boot):
    node = boot("image", "fabric", "mps", profile="none")
    settings = {name: value for name, value in HOST.items() if not name.startswith("lab_")}
    run = controller.playbook("gpunode.core.bake", ["image"], variables={**settings, "gpunode_target_gpus": ["A100"]})
    assert run.rc == 0, run.output
    assert set(node.run(f"systemctl is-active nvidia-dcgm {' '.join(UNITS)}").stdout.split()) == {"inactive"}
    assert "File" not in node.file("/etc/slurm/gres.conf").content_string

    assert nodes.reboot("image") == "running"
    node.run_expect([0], "echo 8xa100 >/var/lib/lab/profile")
    assert nodes.reboot("image") == "running"
    verify.started_in_order(node, *UNITS)
    verify.started_in_order(node, "gpunode-mig", "nvidia-dcgm")
    # The last two were reset for their MIG mode, after the settings were made.
    limits = verify.smi(node, "--query-gpu=power.limit --format=csv,noheader").splitlines()
    assert limits == ["250.00 W", *["300.00 W"] * 6, "250.00 W"]
    devices = sum(sum(entry["devices"].values()) for entry in HOST["nvidia_mig_layout"])
    assert verify.smi(node, "-L").count("  MIG ") == devices
    assert mps.limits(node, 2, user="admin") == ["50.0", "10G", "4G"]
    assert "MultipleFiles=" in node.file("/etc/slurm/gres.conf").content_string
    assert verify.findings(node) == (0, {})
