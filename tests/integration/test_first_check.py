"""A node that was never provisioned: its first check, jobs in the way, and the loss of its GPUs."""

from tests.lab import controller, nodes, verify

CONFIG = {
    "nvidia_mig_layout": [{"gpus": [0, 1], "devices": {"3g.20gb": 2}}],
    "nvidia_settings_power_limit": 300,
    "nvidia_settings_ecc": False,
    "nvidia_mps_enabled": True,
    "nvidia_mps_gpus": [2],
    "slurm_gres_enabled": True,
}
FORESEEN = (
    "DESTROY the MIG instances of GPU 0 (3 x 1g.5gb)",
    "RESET GPU 1",
    "change power_limit of GPUs 0-7 from 400 to 300 W",
    "REBOOT DUE the node (a change of ECC mode is pending",
    "start gpunode-mps.service",
    "MPS to serve GPU 2 (exclusive compute mode",
    "gres.conf (Gres=gpu:a100_3g.20gb:4,gpu:a100:6)",
)


def test_the_first_check_shows_what_the_run_destroys(boot):
    node = boot("n", "fabric-enabled", "stock-enabled", "mps", profile="8xa100")
    node.run_expect([0], "nvidia-smi -i 0 -pm 0 && nvidia-smi -i 0 -mig 1; nvidia-smi -i 0 -r; nvidia-smi -i 0 -pm 1")
    node.run_expect([0], "nvidia-smi mig -i 0 -cgi 1g.5gb,1g.5gb,1g.5gb -C")
    before = verify.snapshot(node), node.check_output("nvidia-smi -L")
    roles = ("nvidia_settings", "nvidia_mig", "nvidia_mps", "slurm_gres")
    alone = [{"ansible.builtin.include_role": {"name": f"gpunode.core.{role}"}} for role in roles]
    for run in (
        controller.provision(["n"], "--check", "--diff", variables=CONFIG),
        controller.tasks(["n"], alone, "--check", "--diff", variables=CONFIG),
    ):
        assert (run.rc, [each for each in FORESEEN if each not in run.text]) == (0, []), run.output
        assert "not usable" not in run.text and "does not answer" not in run.text
    assert (verify.snapshot(node), node.check_output("nvidia-smi -L")) == before


def test_a_node_that_lost_its_gpus_fails_until_that_is_declared(boot):
    node = boot("n", "stock-enabled")
    assert controller.role(["n"], "nvidia_modules").rc == 0
    node.run_expect([0], "echo none >/var/lib/lab/profile")
    nodes.reboot("n")
    assert verify.findings(node) == (2, {"health.gpus_gone": "fail"})
    run = controller.provision(["n"])
    assert (run.rc, run.changed) == (2, 0) and "rm /var/lib/gpunode/gpus.json" in run.text, run.output
    node.run_expect([0], "rm /var/lib/gpunode/gpus.json")
    assert verify.findings(node) == (0, {})
    assert "Skipped: no NVIDIA GPU" in controller.provision(["n"]).text
