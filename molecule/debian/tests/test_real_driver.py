import pytest

from tests.lab import verify


@pytest.fixture
def node():
    return verify.connect("debian")


def test_dkms_built_the_real_module_for_the_installed_kernel(node):
    version = node.package("nvidia-kernel-dkms").version.partition("-")[0]
    kernel = node.check_output("ls /lib/modules")
    assert node.check_output("dkms status") == f"nvidia-current/{version}, {kernel}, x86_64: installed"
    assert node.check_output("modinfo -F version nvidia-current") == version
    assert node.file("/sys/module/nvidia/version").content_string.strip() == version


def test_the_module_and_the_initramfs_were_each_built_once(node):
    kernel = node.check_output("ls /lib/modules")
    assert node.check_output("cat /var/lib/lab/builds").splitlines() == [f"module {kernel}", f"initramfs {kernel}"]


def test_later_kernels_get_headers_and_the_node_no_desktop(node):
    assert node.package("linux-headers-cloud-amd64").is_installed
    assert not node.package("xserver-xorg-video-nvidia").is_installed


def test_options_reach_the_module_through_debians_renaming(node):
    params = node.file("/proc/driver/nvidia/params").content_string
    assert "RmProfilingAdminOnly: 0\n" in params
    assert 'RegistryDwords: "RmFirst=1;RmSecond=2"\n' in params


def test_node_works(node):
    verify.device_nodes(node, "t4")
    verify.one_daemon(node, verify.STOCK)
    verify.stock_name_works(node, verify.STOCK)
    assert "nvidia" in verify.docker_runtimes(node)
    assert verify.findings(node) == (0, {})


def test_apt_is_left_in_order(node):
    assert node.check_output("apt-get update -qq 2>&1") == ""
    assert node.check_output("dpkg --audit") == ""
