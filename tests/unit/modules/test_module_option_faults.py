"""modprobe.d and the kernel's command line, judged as kmod, the kernel and the driver handle them."""

import pytest

from plugins.module_utils.base import causes
from plugins.module_utils.system.kernels.catalog import module_parameters
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit import images
from tests.unit.builders import VERSION
from tests.unit.plantings import NOT_LOADED, put, remove, together

FILE = "/etc/modprobe.d/site.conf"
PARAMS = "/proc/driver/nvidia/params"
# As in public captures of /proc/driver/nvidia/version.
PROPRIETARY = together(
    put("/proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {VERSION}  Tue Apr  8\n"),
    put(f"{images.MODULES}/updates/nvidia.ko", images.module(license="NVIDIA")),
)


def leading(node, *changes, image=False):
    together(*changes)(node)
    state = full_probe.read_state(node, cuda=False, image=image)
    return {each.id: each for each in causes.leading(diagnose.diagnose(state, image=image))}


def options(words, module="nvidia", file=FILE):
    return put(file, f"options {module} {words}\n")


def command_line(words):
    return lambda node: images.grub(node, options=words)


@pytest.mark.parametrize("value", ["0", "0x10"])
def test_the_open_modules_ignore_the_switch_of_the_gsp(node, value):
    """NVIDIA/open-gpu-kernel-modules issue 820. The driver publishes the value all the same."""
    found = leading(
        node, options(f"NVreg_EnableGpuFirmware={value}"), put(PARAMS, f"EnableGpuFirmware: {int(value, 0)}")
    )
    finding = found["driver.module_options"]
    assert finding.status == "warn" and "open modules" in finding.evidence[0] and FILE in finding.evidence[0]


def test_the_same_on_the_kernels_command_line(node):
    found = leading(node, put("/proc/cmdline", 'ro "nvidia.NVreg_EnableGpuFirmware=0"\n'))
    assert "/proc/cmdline" in found["driver.module_options"].evidence[0]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (options("NVreg_EnableGPUFirmware=0"), "NVreg_EnableGpuFirmware"),
        (options("nvreg_enablemsi=0"), "NVreg_EnableMSI"),
        (options("EnableMSI=0"), "NVreg_EnableMSI"),
        (options("NVreg_RmProfilingAdminOnly=0"), "NVreg_RestrictProfilingToAdminUsers"),
        (options("NVreg_RestrictProfilingToAdminUser=0"), "NVreg_RestrictProfilingToAdminUsers"),
        (options("modeset=1 NVreg_EnableMSI=0", "nvidia-drm"), "belongs to nvidia"),
        (options("uvm_disable_hmm=1"), "belongs to nvidia_uvm"),
    ],
)
def test_an_option_that_the_kernel_ignores_is_named_with_its_right_form(node, change, named):
    assert named in leading(node, change)["driver.module_options"].evidence[0]


@pytest.mark.parametrize(
    ("words", "published"),
    [
        ("NVreg_RestrictProfilingToAdminUsers=0", "RmProfilingAdminOnly: 1"),
        ("NVreg_ResmanDebugLevel=-1", "ResmanDebugLevel: 0"),
        ("NVreg_CoherentGPUMemoryMode=driver", 'CoherentGPUMemoryMode: ""'),
    ],
)
def test_a_loaded_value_is_compared_as_the_driver_publishes_it(node, words, published):
    assert "loaded with" in leading(node, options(words), put(PARAMS, published))["driver.module_options"].evidence[0]


def test_a_second_list_of_registry_keys_replaces_the_first_and_the_fix_joins_them(node):
    first = options('NVreg_RegistryDwords="PeerMappingOverride=1;"', file="/etc/modprobe.d/a.conf")
    fix = leading(node, first, options("NVreg_RegistryDwords=RMNvLinkEnable=1"))["driver.module_options"].fix
    line = 'options nvidia NVreg_RegistryDwords="RMNvLinkEnable=1;PeerMappingOverride=1"'
    assert line in fix
    assert leading(node, put("/etc/modprobe.d/zz-nvidia-options.conf", line)) == {}


BAD_VALUES = ["=yes", "=0,", "=0#off", "=", "", "=08", "=0xFFFFFFFF", "=\u201c0\u201d", "='0'", "=x NVreg_EnableMSI=0"]


@pytest.mark.parametrize("rest", BAD_VALUES)
def test_a_value_that_the_kernel_refuses_fails_an_image(tmp_path, rest):
    finding = leading(images.baked(tmp_path), options(f"NVreg_EnableMSI{rest}"), image=True)["driver.bad_option"]
    assert finding.status == "fail" and finding.evidence[0].startswith(f"{FILE}, line 1: NVreg_EnableMSI")


def test_it_explains_a_driver_that_is_not_loaded_and_is_a_warning_until_then(node):
    assert leading(node, options("NVreg_EnableMSI=no"))["driver.bad_option"].status == "warn"
    found = leading(node, NOT_LOADED)
    assert found["driver.bad_option"].status == "fail" and "driver.not_loaded" not in found


@pytest.mark.parametrize(
    "change", [command_line("nvidia.NVreg_EnableMSI=off"), options("uvm_disable_hmm=2", "nvidia-uvm")]
)
def test_other_places_of_a_refused_value(tmp_path, change):
    assert "driver.bad_option" in leading(images.baked(tmp_path), change, image=True)


HARMLESS = {
    "the GSP off with the proprietary modules": [PROPRIETARY, options("NVreg_EnableGpuFirmware=0")],
    "the GSP on": [options("NVreg_EnableGpuFirmware=18")],
    "all bits": [options("NVreg_ResmanDebugLevel=-1"), put(PARAMS, "ResmanDebugLevel: 4294967295\n")],
    "a text": [options('NVreg_TemporaryFilePath="/var/tmp"'), put(PARAMS, 'TemporaryFilePath: "/var/tmp"\n')],
    "an option of a later driver": [options("NVreg_EnableSomethingNew=yes")],
    "one that this driver publishes": [options("NVreg_CreateImexChannel1=1"), put(PARAMS, "CreateImexChannel1: 1\n")],
    "a comment": [options("NVreg_EnableMSI=0 # EnableMSI=1 hangs")],
    "the companions' own": [put(FILE, "options nvidia-drm modeset=1\noptions nvidia_uvm uvm_disable_hmm=Y\n")],
    "a package's slip": [options("NVreg_EnableGPUFirmware=0", file="/usr/lib/modprobe.d/nvidia.conf")],
}


@pytest.mark.parametrize("changes", HARMLESS.values(), ids=HARMLESS)
def test_no_false_alarm(node, changes):
    assert leading(node, *changes) == {}


@pytest.mark.parametrize(
    ("text", "value"), [("+1", 1), ("010", 8), ("0X1f", 31), ("-2147483648", -(2**31)), ("1 ", None)]
)
def test_numbers_are_those_of_kstrtoint(text, value):
    assert module_parameters.integer(text) == value


BLOCKED = put(FILE, "".join(f"blacklist {each}\ninstall {each} /bin/false\n" for each in ("nvidia", "nvidia_uvm")))


def loader(*commands, enabled=True):
    lines = "Type=oneshot\n" + "".join(f"ExecStart=/usr/sbin/{each}\n" for each in commands)
    return together(put("/usr/sbin/modprobe"), lambda node: node.service("load-gpu.service", lines, enabled=enabled))


@pytest.mark.parametrize("image", [True, False])
@pytest.mark.parametrize(
    "commands",
    [
        ("modprobe --ignore-install nvidia", "modprobe --ignore-install nvidia_uvm"),
        ("modprobe -qia nvidia nvidia-uvm",),
    ],
)
def test_a_block_that_a_unit_of_the_boot_gets_past_is_meant(node, commands, image):
    """As in apnex/aorus-5090-egpu, etc/modprobe.d/aorus-5090-compute-only.conf."""
    assert "driver.blocked" not in leading(node, BLOCKED, loader(*commands), image=image)


@pytest.mark.parametrize(
    ("unit", "lines"),
    [
        (loader("modprobe -i nvidia"), [4]),
        (loader("modprobe -i nvidia nvidia_uvm"), [4]),  # without -a, the second word is an option
        (loader("modprobe nvidia", "modprobe nvidia_uvm"), [2, 4]),
        (loader("modprobe -ri nvidia", "modprobe -ni nvidia_uvm"), [2, 4]),
        (loader("modprobe -ia nvidia nvidia_uvm", enabled=False), [2, 4]),
    ],
)
def test_a_block_that_nothing_gets_past_still_fails(tmp_path, unit, lines):
    evidence = leading(images.baked(tmp_path), BLOCKED, unit, image=True)["driver.blocked"].evidence
    assert [each.partition(":")[0] for each in evidence] == [f"{FILE}, line {line}" for line in lines]


@pytest.mark.parametrize(
    ("words", "blocked"),
    [
        ("module_blacklist=nouveau,nvidia_uvm", True),
        ("module_blacklist=nouveau,nvidia-uvm", False),  # the kernel compares the names as they are
        ("module_blacklist=nvidia module_blacklist=nouveau", False),  # and keeps only the last list
        ("module_blacklist=nouveau module_blacklist=pcspkr", True),
        ("modprobe.blacklist=nouveau modprobe.blacklist=pcspkr", False),  # kmod adds them up
        ("nouveau.modeset=0 nouveau.modeset=1", True),
        ("nouveau.modeset=0", False),
        ("nomodeset", False),
        ("nomodeset nouveau.modeset=1", True),
    ],
)
def test_the_command_line_is_read_as_the_kernel_and_kmod_do(tmp_path, words, blocked):
    found = leading(images.baked(tmp_path), remove("/etc/modprobe.d"), command_line(words), image=True)
    assert ("driver.blocked" in found) is blocked


@pytest.mark.parametrize(
    ("value", "enforced"), [("", True), ("=Y", True), ("=on", True), ("=0", False), ("=off", False)]
)
def test_signatures_are_enforced_by_any_form_of_true(tmp_path, value, enforced):
    unsigned = put(f"{images.MODULES}/updates/nvidia.ko", images.module(sig_key=""))
    found = leading(images.baked(tmp_path), unsigned, command_line(f"module.sig_enforce{value}"), image=True)
    assert ("image.unsigned_module" in found) is enforced
