import json
import re

from tests.lab import controller, nodes, verify

LISTING = "stat -c '%N %Hr:%Lr %a %u:%g' $(find /dev/nvidia* /dev/char ! -type d | sort)"
FACTS = "ansible_facts['gpunode']"
# Each step in a Python of its own, as the first release had them.
EARLIER_UNITS = r"""cd /etc/systemd/system &&
sed -i 's/ && {.*}//; s|Stop=.*|Start=/usr/local/bin/gpunode boot devices|' gpunode-devices.service &&
sed -i -E "s/'test .* exit 0; /'/; s|/bin/sh .* exec (.*)'|\1|" nvidia-persistenced.service.d/*gpunode*"""


def facts(name, expression, **options):
    show = {"ansible.builtin.debug": {"msg": "<<{{ (" + expression + ") | to_json }}>>"}}
    done = controller.tasks([name], [{"gpunode.core.gpu_facts": options}, show])
    assert done.rc == 0, done.output
    return json.loads(re.search("<<(.*)>>", done.text).group(1))


def test_our_nodes_are_those_of_the_real_nvidia_modprobe(boot):
    node = boot("n", "nouveau", profile="8xh100")
    options = {"NVreg_DeviceFileGID": 44, "NVreg_DeviceFileMode": 0o660}
    assert controller.role(["n"], "nvidia_modules", variables={"nvidia_modules_options": options}).rc == 0
    ours = node.check_output(LISTING)
    assert "'/dev/nvidia7' 195:7 660 0:44" in ours

    node.run_expect([0], "rm -r /dev/nvidia* /dev/char/*")
    capabilities = "/proc/driver/nvidia/capabilities/mig"
    for arguments in (
        " ".join(f"-c {minor}" for minor in (*range(8), 255))
        + f" -m -f {capabilities}/config -f {capabilities}/monitor",
        "-u -c 0",
        "-s " + " ".join(f"-c {minor}" for minor in (*range(4), 255)),
        "-l",
    ):
        node.run_expect([0], f"nvidia-modprobe {arguments}")
    assert node.check_output(LISTING) == ours


def test_a_node_left_stale_by_a_module_reload_is_named_and_replaced(boot):
    node = boot("n", "stock-enabled")
    assert controller.role(["n"], "nvidia_modules").rc == 0
    node.run_expect([0], "rmmod nvidia_uvm")
    assert verify.findings(node) == (2, {"devices.uvm_not_loaded": "fail"})
    node.run_expect([0], "modprobe nvidia-uvm")
    assert verify.findings(node) == (2, {"devices.stale": "fail"})
    assert node.run("gpunode wait --timeout 0").rc == 2
    assert controller.role(["n"], "nvidia_modules").changed == 1
    verify.device_nodes(node, "t4")


def test_new_options_under_a_loaded_driver_make_a_reboot_due_and_nothing_reboots_unasked(boot):
    node = boot("n")
    booted = node.file("/proc/sys/kernel/random/boot_id").content
    variables = {"nvidia_modules_options": {"NVreg_EnableMSI": 0}}
    for _ in range(2):
        assert "DUE: the module options changed" in controller.provision(["n"], variables=variables).text
    assert node.file("/proc/sys/kernel/random/boot_id").content == booted
    nodes.reboot("n")
    assert "EnableMSI: 0" in node.file("/proc/driver/nvidia/params").content_string
    assert "Reboot: not due" in controller.provision(["n"], variables=variables).text


def test_facts_see_missing_nodes_before_nvidia_smi_creates_them(boot):
    node = boot("n", profile="8xa100")
    assert not node.file("/dev/nvidia0").exists
    found = facts("n", f"[{FACTS}.devices[1].status, {FACTS}.smi.gpus | length, {FACTS}.nvswitches | length]")
    assert found == ["missing", 8, 6]
    assert node.file("/dev/nvidia0").exists


def test_a_hung_nvidia_smi_delays_docker_and_never_keeps_it_away(boot):
    node = boot("n", docker=True)
    assert controller.role(["n"], "gpunode_boot", variables={"gpunode_boot_ready_timeout": 3}).rc == 0
    node.run_expect([0], "echo 'f /run/lab/smi-hangs' >/etc/tmpfiles.d/hang.conf")
    assert nodes.reboot("n") == "degraded"
    assert node.run("systemctl is-active gpunode-ready.target docker").stdout.split() == ["inactive", "active"]
    assert "nvidia-smi hangs" in node.check_output("journalctl -b -u gpunode-ready.service")
    assert facts("n", f"[{FACTS}.smi.status, {FACTS}.gpus | length]", smi_timeout=1) == ["timed_out", 1]


def test_earlier_units_boot_and_are_replaced_with_no_restart_and_a_refused_module_fails_the_new_one(boot):
    node = boot("n")
    assert controller.provision(["n"]).rc == 0
    node.run_expect([0], EARLIER_UNITS)
    assert nodes.reboot("n") == "running"
    verify.device_nodes(node, "t4")
    assert verify.findings(node) == (0, {})

    starts = "systemctl show -P InvocationID gpunode-devices nvidia-persistenced gpunode-ready"
    before = node.check_output(starts)
    assert controller.provision(["n"]).changed
    assert "test -s" in node.check_output("systemctl show -P ExecCondition gpunode-devices")
    assert node.check_output(starts) == before

    node.run_expect([0], "echo 'install nvidia_uvm /bin/false' >/etc/modprobe.d/site.conf")
    assert nodes.reboot("n") == "degraded"
    assert node.run("systemctl is-active gpunode-devices gpunode-ready.target").stdout.split() == ["failed", "inactive"]
    assert "`modprobe nvidia-uvm` failed" in node.run("gpunode doctor --json").stdout


def test_systemd_is_not_reloaded_under_a_container_that_would_lose_its_gpu(boot):
    node = boot("n", "dlami")
    scope = f"docker-{'a' * 64}.scope"  # as runc registers a container that NVIDIA's legacy hook gave a GPU
    start = f"systemd-run --scope --unit {scope} -p DevicePolicy=strict -p 'DeviceAllow=/dev/null rw' sleep infinity"
    node.run_expect([0], f"setsid -f {start} >/dev/null 2>&1")
    reloads = "journalctl -b | grep -c 'Reloading finished'"

    done = controller.provision(["n"])
    assert done.rc == 0, done.output
    assert "would take the GPUs from 1 running container" in done.text
    assert node.run(reloads).stdout.strip() == "0"

    node.run_expect([0], f"systemctl stop {scope}")
    assert controller.provision(["n"]).rc == 0
    assert node.run(reloads).stdout.strip() == "1"
    assert verify.findings(node) == (0, {})


def test_modules_that_are_called_alone_take_the_root_that_the_roles_were_given(boot):
    node = boot("n", "gke-root")
    node.check_output("mv /home/kubernetes/bin/nvidia /opt/driver")
    done = controller.role(["n"], "nvidia_modules", variables={"gpunode_driver_root": "/opt/driver"})
    assert done.rc == 0, done.output
    alone = [
        {"gpunode.core.nvidia_settings": {"compute_mode": "default"}},
        {"gpunode.core.nvidia_mig": {"layout": []}},
        {"gpunode.core.slurm_gres": {"path": "/tmp/gres.conf"}},
        {"gpunode.core.gpu_facts": {}},
        {"ansible.builtin.assert": {"that": f"{FACTS}.driver.root == '/opt/driver'"}},
    ]
    done = controller.tasks(["n"], alone, "--check")
    assert done.rc == 0, done.output
