"""The PCI bus, the kernels, the driver and its device nodes."""

import pytest

from plugins.module_utils.registry import probes
from plugins.module_utils.system.gpus.probe import devices, driver, hardware, pci
from plugins.module_utils.system.gpus.state import PciDevice
from plugins.module_utils.system.kernels.probe import kernels
from plugins.module_utils.system.kernels.state import Driver
from tests.unit.builders import KERNEL, NEW_KERNEL, VERSION

PROPRIETARY = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  {}  Tue Apr  8 12:41:17 UTC 2025\nGCC version:  14.2.0\n"
OPEN = "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  {}  Release Build  (builder@host)  Mon Jun  2\n"


@pytest.mark.parametrize(
    ("vendor", "device_id", "pci_class", "counts"),
    [
        pytest.param("10de", "1eb8", "030200", (1, 0), id="3D controller"),
        pytest.param("10de", "2204", "030000", (1, 0), id="VGA controller"),
        pytest.param("10de", "1aef", "040300", (0, 0), id="audio function"),
        pytest.param("10de", "1ad8", "0c0330", (0, 0), id="USB function"),
        pytest.param("10de", "22b1", "060400", (0, 0), id="PCI bridge"),
        pytest.param("10de", "1af1", "068000", (0, 1), id="A100 NVSwitch"),
        pytest.param("10de", "22a3", "068000", (0, 1), id="H100 NVSwitch"),
        pytest.param("10de", "03ef", "068000", (0, 0), id="nForce bridge"),
        pytest.param("1002", "7362", "030000", (0, 0), id="another vendor"),
        pytest.param("10de", "", "030200", (0, 0), id="unreadable id"),
    ],
)
def test_gpus_and_switches_are_told_by_vendor_and_class(image, vendor, device_id, pci_class, counts):
    image.pci("0000:00:1e.0", device_id, pci_class, vendor)
    assert tuple(map(len, pci.probe(image))) == counts


def test_gpus_set_aside_for_guests_are_listed_but_not_ours(image):
    for slot, bound in enumerate(("nvidia", "vfio-pci", "pci-stub", "")):
        image.pci(f"0000:0{slot}:00.0", "1eb8", driver=bound)
    state = hardware.gather_facts(image)
    assert len(state.gpus) == 4
    assert state.own_gpus == (
        PciDevice("0000:00:00.0", "1eb8", "T4", "nvidia"),
        PciDevice("0000:03:00.0", "1eb8", "T4"),
    )


@pytest.mark.parametrize(
    ("stem", "suffix"),
    [
        ("updates/dkms/nvidia", ".ko"),
        ("updates/dkms/nvidia-current", ".ko.xz"),
        ("updates/dkms/nvidia-current-open", ".ko.xz"),
        ("updates/dkms/nvidia-tesla-535", ".ko"),
        ("kernel/nvidia-580srv/nvidia", ".ko.zst"),
    ],
)
def test_the_module_is_found_under_each_distributions_name(image, stem, suffix):
    image.kernel(KERNEL, f"{stem}-uvm{suffix}", f"{stem}{suffix}", f"{stem}-drm{suffix}")
    module = kernels.probe(image).module_for(KERNEL)
    assert module.path == f"/lib/modules/{KERNEL}/{stem}{suffix}"
    assert module.companions == ("nvidia-uvm", "nvidia-drm")


@pytest.mark.parametrize(
    "path",
    [
        "kernel/drivers/video/fbdev/nvidia/nvidiafb.ko.xz",
        "kernel/drivers/platform/x86/nvidia-wmi-ec-backlight.ko",
        "kernel/drivers/usb/typec/altmodes/typec_nvidia.ko",
        "kernel/drivers/i2c/busses/i2c-nvidia-gpu.ko",
        "updates/dkms/nvidia-fs.ko",
        "updates/dkms/nvidia-uvm.ko",
    ],
)
def test_modules_with_a_similar_name_are_not_the_driver(image, path):
    image.kernel(KERNEL, path)
    assert kernels.probe(image).module_for(KERNEL) is None


def test_a_module_that_is_listed_but_deleted_is_no_module(image):
    image.kernel(KERNEL, "updates/nvidia.ko")
    image.remove(f"/lib/modules/{KERNEL}/updates/nvidia.ko")
    assert kernels.probe(image).module_for(KERNEL) is None


@pytest.mark.parametrize(("licence", "kind"), [("NVIDIA", "proprietary"), ("Dual MIT/GPL", "open")])
def test_modinfo_gives_version_and_type(image, licence, kind):
    image.kernel(KERNEL, "updates/nvidia.ko")
    image.answer("modinfo", f"version:   {VERSION}\nlicense:   {licence}\nsrcversion: 1F\nvermagic:  {KERNEL} SMP \n")
    module = kernels.probe(image).module_for(KERNEL)
    assert (module.version, module.type, module.built_for) == (VERSION, kind, KERNEL)


def test_a_module_copied_from_another_kernel_does_not_count(image):
    image.kernel(NEW_KERNEL, "updates/nvidia.ko")
    image.answer("modinfo", f"version: {VERSION}\nvermagic: {KERNEL} SMP\n")
    assert kernels.probe(image).module_for(NEW_KERNEL) is None


def test_running_boot_and_removed_kernels_are_told_apart(live):
    live.put("/proc/sys/kernel/osrelease", f"{KERNEL}\n")
    live.kernel(KERNEL)
    live.kernel(NEW_KERNEL)
    live.put("/lib/modules/6.13.0-amd64/modules.dep")
    live.put(f"/usr/src/linux-headers-{KERNEL}/Makefile")
    for release in (KERNEL, NEW_KERNEL):
        live.link(f"/lib/modules/{release}/build", f"/usr/src/linux-headers-{release}")
    found = kernels.probe(live)
    assert (found.running, found.boot) == (KERNEL, NEW_KERNEL)
    assert {each.release: each.headers for each in found.installed} == {KERNEL: True, NEW_KERNEL: False}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PROPRIETARY.format("550.163.01"), ("550.163.01", "proprietary")),
        (PROPRIETARY.format("570.169"), ("570.169", "proprietary")),
        (OPEN.format("580.105.08"), ("580.105.08", "open")),
        ("", ("", "")),
    ],
)
def test_the_loaded_version_and_type(text, expected):
    assert driver.parse_loaded(text) == expected


def test_debians_libraries_are_found_through_their_alternatives(image):
    image.library("/usr/lib/x86_64-linux-gnu/nvidia/current")
    image.link("/etc/alternatives/nvidia--ml", "/usr/lib/x86_64-linux-gnu/nvidia/current/libnvidia-ml.so.1")
    image.link("/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1", "/etc/alternatives/nvidia--ml")
    assert driver.probe(image).library_version == VERSION


@pytest.mark.parametrize("target", ["libnvidia-ml.so.1", f"libnvidia-ml.so.{VERSION}"], ids=["loop", "dangling"])
def test_a_broken_library_link_is_no_driver(image, target):
    image.link("/usr/lib64/libnvidia-ml.so.1", target)
    assert driver.probe(image) == Driver()


@pytest.mark.parametrize(
    ("root", "libraries", "programs", "given"),
    [
        ("/home/kubernetes/bin/nvidia", "lib64", "bin", ""),
        ("/run/nvidia/driver", "usr/lib/aarch64-linux-gnu", "usr/bin", ""),
        ("/opt/driver", "usr/lib64", "usr/bin", "/opt/driver/"),
    ],
)
def test_a_driver_under_another_root(image, root, libraries, programs, given):
    image.library(f"{root}/{libraries}", name="libcuda")
    image.put(f"{root}/{programs}/nvidia-smi")
    found = driver.probe(image, given)
    assert found == Driver(root, VERSION, f"{root}/{libraries}", {"nvidia-smi": f"{root}/{programs}/nvidia-smi"})


def test_a_named_root_is_not_swapped_for_one_that_has_a_driver(image):
    image.library()
    assert driver.probe(image, "/opt/typo") == Driver("/opt/typo")


@pytest.mark.parametrize(
    ("path", "text", "blocked"),
    [
        ("/etc/modprobe.d/a.conf", "blacklist nouveau\n", True),
        ("/usr/lib/modprobe.d/a.conf", "# vendor\n  blacklist\tnouveau \n", True),
        ("/etc/modprobe.d/a.conf", "# blacklist nouveau\n", False),
        ("/etc/modprobe.d/a.conf.bak", "blacklist nouveau\n", False),
    ],
)
def test_nouveau_is_blocked_only_by_lines_that_modprobe_reads(image, path, text, blocked):
    image.put(path, text)
    assert driver.probe(image).nouveau_blocked is blocked


def test_a_module_on_its_way_out_is_not_loaded(live):
    live.put("/sys/module/nvidia/initstate", "live\n")
    live.put("/sys/module/nvidia_uvm/initstate", "going\n")
    assert driver.probe(live).loaded_modules == ("nvidia",)


@pytest.fixture
def loaded(image):
    image.put(
        "/proc/devices",
        "Character devices:\n  1 mem\n195 nvidia\n508 nvidia-uvm\n509 nvidia-nvswitch\n510 nvidia-nvlink\n"
        "511 nvidia-caps\n\nBlock devices:\n259 blkext\n",
    )
    for slot, minor in ((1, 3), (2, 0)):
        image.put(
            f"/proc/driver/nvidia/gpus/0000:0{slot}:00.0/information", f"Model: \t T4\nDevice Minor: \t {minor}\n"
        )
    return image


def nodes(host):
    return {node.path: node for node in devices.probe(host, Driver(loaded_modules=("nvidia", "nvidia_uvm")))}


def test_no_nodes_are_expected_without_the_module(loaded):
    assert devices.probe(loaded, Driver()) == ()


def test_node_numbers_come_from_the_driver(loaded):
    assert {path: (node.major, node.minor, node.essential) for path, node in nodes(loaded).items()} == {
        "/dev/nvidiactl": (195, 255, True),
        "/dev/nvidia0": (195, 0, True),
        "/dev/nvidia3": (195, 3, True),
        "/dev/nvidia-uvm": (508, 0, True),
        "/dev/nvidia-uvm-tools": (508, 1, False),
    }


def test_switches_and_capabilities_have_nodes_too(loaded):
    loaded.put("/proc/driver/nvidia-nvswitch/devices/0000:05:00.0/information")
    loaded.put("/proc/driver/nvidia/capabilities/mig/config", "DeviceFileMinor: 1\nDeviceFileMode: 256\n")
    found = nodes(loaded)
    names = ("nvidia-nvswitchctl", "nvidia-nvswitch0", "nvidia-nvlink", "nvidia-caps/nvidia-cap1")
    assert [found[f"/dev/{name}"].link for name in names] == [
        f"/dev/char/{numbers}" for numbers in ("509:255", "509:0", "510:0", "511:1")
    ]
    assert found["/dev/nvidia-caps/nvidia-cap1"].mode == 0o400


def test_the_module_options_decide_owner_and_mode(loaded):
    loaded.put("/proc/driver/nvidia/params", "ModifyDeviceFiles: 0\nDeviceFileGID: 44\nDeviceFileMode: 432\n")
    node = nodes(loaded)["/dev/nvidia0"]
    assert (node.uid, node.gid, node.mode, node.creatable) == (0, 44, 0o660, False)


def test_nodes_are_compared_with_dev(loaded):
    loaded.device("/dev/nvidiactl", 195, 255)
    loaded.link("/dev/char/195:255", "../nvidiactl")
    loaded.device("/dev/nvidia-uvm", 243, 0)
    loaded.link("/dev/char/508:0", "../other")
    loaded.put("/dev/nvidia0")
    loaded.make_directory("/dev/nvidia-uvm-tools")
    assert {path: (node.status, node.found, node.linked) for path, node in nodes(loaded).items()} == {
        "/dev/nvidiactl": ("ok", "195:255", True),
        "/dev/nvidia0": ("stale", "not a device", False),
        "/dev/nvidia3": ("missing", "", False),
        "/dev/nvidia-uvm": ("stale", "243:0", False),
        "/dev/nvidia-uvm-tools": ("stale", "a directory", False),
    }


def test_nodes_are_looked_at_before_nvidia_smi_creates_them(live, monkeypatch):
    live.put("/sys/module/nvidia/initstate", "live\n")
    live.put("/usr/bin/nvidia-smi")
    scripted = live.run

    def run(argv, *rest):
        if argv[0].endswith("nvidia-smi"):
            live.device("/dev/nvidiactl", 195, 255)
        return scripted(argv, *rest)

    monkeypatch.setattr(live, "run", run)
    assert [probes.everything(live).devices[0].status for _ in range(2)] == ["missing", "ok"]
