"""The two packages that are installed outside the driver's transaction. A proxy's password is on no command line."""

from tests.lab import cloud, controller

PROXY = "http://alice:S3cretPw@127.0.0.1:9"
VARIABLES = {"lab_ssh": True, "gpunode_proxy": PROXY}
LIBRARY = """
sed -i 's/^Components:.*/Components: main contrib non-free non-free-firmware/' /etc/apt/sources.list.d/debian.sources
apt-get update && apt-get install -y --no-install-recommends libcuda1 && apt-mark hold libcuda1
"""


def sudo_log(node):
    log = node.check_output("journalctl --identifier=sudo")
    assert "COMMAND=" in log
    return log


def test_debians_mps_joins_the_held_driver_at_its_version(boot):
    node = boot("n", "_small-initramfs", image="debian", profile="none")
    node.run_expect([0], f"export DEBIAN_FRONTEND=noninteractive{LIBRARY}")
    variables = {**VARIABLES, "gpunode_mode": "image", "nvidia_mps_enabled": True}
    done = controller.role(["n"], "nvidia_mps", "-vvv", variables=variables)
    assert done.rc == 0, done.output
    assert node.package("nvidia-cuda-mps").version == node.package("libcuda1").version
    assert node.check_output("apt-mark showhold").split() == ["libcuda1", "nvidia-cuda-mps"]
    assert "S3cretPw" not in done.output + sudo_log(node)


def test_the_installer_of_a_newer_python_gets_the_proxy(boot):
    """No replica has that package, so a script notes what dnf is given."""
    node = boot("n", profile="none")
    cloud.put("n", "/usr/local/bin/dnf", '#!/bin/sh\necho "$(id -un) $https_proxy $*" >/run/dnf\n')
    node.run_expect([0], "chmod +x /usr/local/bin/dnf && mv /usr/bin/python3 /usr/bin/python-hidden")
    node.run_expect([0], "mv $(realpath /usr/bin/python-hidden) /usr/bin/python-real")
    node.run_expect([0], "echo 'ln -s python-real /usr/bin/python3.12' >>/usr/local/bin/dnf")
    done = controller.role(["n"], "gpunode_common", "-vvv", variables={**VARIABLES, "gpunode_install_python": True})
    assert done.rc == 0, done.output
    assert node.check_output("cat /run/dnf") == f"root {PROXY} --assumeyes install python3.12"
    assert "S3cretPw" not in done.output + sudo_log(node)
