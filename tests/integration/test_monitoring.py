"""The timer for Prometheus under systemd, and the health check under Slurm."""

import re

import pytest

from plugins.module_utils.system.steps.apply.perform import wait_until
from plugins.plugin_utils import command
from tests.lab import controller, nodes, slurm, verify
from tests.lab.shell import PROJECT, run

METRICS = "/var/lib/node_exporter/gpunode.prom"


def eventually(condition):
    return wait_until(condition, 120, 1)


@pytest.mark.quick
def test_the_timer_reports_a_broken_node_goes_without_a_trace_and_waits_for_an_images_boot(boot):
    node = boot("n", image="debian")

    def converge(**variables):
        done = controller.role(["n"], "gpunode_boot", variables=variables)
        assert done.rc == 0, done.output

    def has_run():
        return node.file(METRICS).exists and node.run("systemctl is-active gpunode-metrics.service").rc != 0

    converge(gpunode_boot_metrics_file=METRICS)
    assert eventually(has_run)
    assert 'finding="driver.not_installed",status="fail",caused_by=""} 1' in node.file(METRICS).content_string
    assert node.check_output("systemctl show -P SubState gpunode-metrics.timer") == "waiting"
    verify.boot_is_clean(node)

    converge()
    assert node.check_output("systemctl show -P SubState gpunode-metrics.timer") == "waiting"
    converge(gpunode_boot_metrics_file="")
    assert node.check_output("find /etc/systemd /var/lib -name 'gpunode-metrics*' -o -name '*.prom'") == ""
    assert node.check_output("systemctl list-units --all --no-legend 'gpunode-metrics*'") == ""

    converge(gpunode_boot_metrics_file=METRICS, gpunode_mode="image")
    assert node.run("systemctl is-active gpunode-metrics.timer").stdout.strip() == "inactive"
    nodes.reboot("n")
    assert eventually(has_run)
    verify.boot_is_clean(node)


@pytest.mark.quick
def test_slurm_drains_a_broken_node_and_gets_back_only_what_the_check_drained(boot, tmp_path):
    slurm.extend_pool()
    node = boot("n", "stock-enabled")
    blocks = dict(re.findall(r"```(sh|ini)\n(.*?)```", (PROJECT / "docs/guides/monitoring.md").read_text(), re.DOTALL))
    (tmp_path / "gpunode").write_bytes(command.build())
    run("docker", "cp", tmp_path / "gpunode", f"{nodes.container('n')}:/usr/local/bin/gpunode")
    script = "/usr/local/sbin/gpunode-slurm-health"
    slurm.write(node, script, blocks["sh"])
    node.check_output(f"chmod 755 {script} /usr/local/bin/gpunode && nvidia-modprobe -u -c0")

    def standing():
        return node.run("sinfo --noheader --format='%T %E'").stdout.strip()

    def check_by_hand():
        node.check_output(f"env -i SLURMD_NODENAME=gpu1 {script}")
        return standing()

    slurm.install(node, blocks["ini"])
    # slurmd runs the check as it starts.
    node.check_output("mv /dev/nvidia-uvm /dev/away && systemctl restart slurmd")
    assert eventually(lambda: standing().startswith("drained gpunode: devices.missing: ")), standing()
    node.check_output("mv /dev/away /dev/nvidia-uvm")
    assert check_by_hand().startswith("idle")
    node.check_output("scontrol update NodeName=gpu1 State=DRAIN Reason='new fans'")
    assert re.fullmatch(r"drained\*? new fans", check_by_hand())
