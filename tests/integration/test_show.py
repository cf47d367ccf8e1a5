"""A node that was built by hand is adopted with the variables that `gpunode show` prints."""

import json

from plugins.module_utils.concerns.toolkit.catalog import TOOLKIT_PACKAGES
from tests.lab import controller, nodes, standalone, verify

LIMITS = "--query-gpu=power.limit,compute_mode,clocks.applications.graphics,ecc.mode.pending --format=csv,noheader"
DAEMON_JSON = {"default-runtime": "nvidia", "runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}
BY_HAND = (
    "cp /srv/nvidia/gpgkey /etc/apt/a.asc",
    "echo 'deb [signed-by=/etc/apt/a.asc] file:/srv/nvidia/stable/deb/amd64 /' >/etc/apt/sources.list.d/a.list",
    f"apt-get update -qq && apt-get install -qq {' '.join(f'{name}=1.18.0-1' for name in TOOLKIT_PACKAGES)}",
    "nvidia-smi -pm 0 && nvidia-smi -i 0,1,2,3 -mig 1 && nvidia-smi -pm 1",
    "nvidia-smi mig -i 0,1 -cgi 3g.20gb,3g.20gb -C",
    "nvidia-smi mig -i 2 -cgi 20,19,14 -C",
    "nvidia-smi mig -i 3 -cgi 9 && nvidia-smi mig -i 3 -cci 0,0",
    "nvidia-smi -i 0,4,5 -pl 275.5",
    "nvidia-smi -i 6 -c EXCLUSIVE_PROCESS",
    f"mkdir -p /etc/docker && echo '{json.dumps(DAEMON_JSON)}' >/etc/docker/daemon.json && systemctl restart docker",
)


def untouched(node):
    return (
        verify.smi(node, "-L"),
        verify.smi(node, LIMITS),
        node.check_output("cat /etc/docker/daemon.json; systemctl show -P MainPID docker"),
        node.check_output("dpkg-query -W nvidia-container-toolkit"),
        node.check_output("docker info --format '{{.DefaultRuntime}}'"),
    )


def test_show_paste_and_provision_leave_the_gpus_and_docker_as_they_were(boot, tmp_path):
    node = boot("n", "fabric-enabled", "stock-enabled", profile="8xa100", docker=True)
    for command in BY_HAND:
        node.run_expect([0], command)
    gpunode = standalone.put("n")
    before, files = untouched(node), verify.snapshot(node)

    text = node.check_output(f"{gpunode} show")
    assert "GPUs 0-1: 2 x 3g.20gb" in text and "default runtime nvidia" in text, text
    as_user = nodes.shell("n", f"{gpunode} show --json", user="nobody")
    seen = json.loads(as_user.stdout)
    assert (as_user.returncode, seen["toolkit"]["engines"][0]["default_runtime"]) == (1, None), as_user.stdout
    assert seen["settings"]["gpus"][4]["power_limit"] == 275.5
    (tmp_path / "n.yml").write_text(node.check_output(f"{gpunode} show --vars"))
    assert verify.snapshot(node) == files

    for options in (["--check"], []):
        run = controller.provision(["n"], "-e", f"@{tmp_path}/n.yml", *options)
        assert run.rc == 0 and "destroy" not in run.text, run.output
        assert untouched(node) == before
    assert "MIG: GPUs 0-1: 2 x 3g.20gb; GPU 2: 1 x 2g.10gb, 1 x 1g.5gb+me, 1 x 1g.5gb;" in run.text

    assert nodes.reboot("n") == "running"
    assert node.check_output("gpunode show").partition("MIG:")[2] == text.partition("MIG:")[2]
