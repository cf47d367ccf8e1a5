"""The gate's findings, from files to verdict: on a sound image, and on one with just that fault."""

import json
import lzma
import tempfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.check import Needs
from plugins.module_utils.base.host import Result
from plugins.module_utils.base.layout import exec_condition
from plugins.module_utils.concerns.next_boot import probe
from plugins.module_utils.concerns.next_boot.checks import next_boot as gate
from plugins.module_utils.concerns.next_boot.checks.boot_units import cycle_through
from plugins.module_utils.registry import probes
from plugins.module_utils.registry.checks import CHECKS
from plugins.module_utils.system.gpus.probe import hardware
from plugins.module_utils.system.kernels.catalog import next_boot as places
from plugins.module_utils.system.kernels.probe import initramfs, secure_boot
from plugins.module_utils.system.packages.catalog.driver_files import SIGNING_CONFIG
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit import images
from tests.unit.builders import DAEMON, ETC, HEALTHY, KERNEL, NEW_KERNEL, STOCK, VERSION
from tests.unit.images import FIRMWARE, INITRD, MODULES, WANTS, grub, initrd, module

UVM = f"{MODULES}/updates/nvidia-uvm.ko"
NOUVEAU = {"usr/lib/modules/x/nouveau.ko.xz": "x"}
UUID = "GPU-12345678-1234-1234-1234-123456789abc"
LOADER = "ExecStart=/bin/sh -c 'type=$(curl -s $URL); modprobe nvidia NVreg_X=1'"
IDS = [check.id for check in CHECKS if check.needs is Needs.NEXT_BOOT]


@pytest.fixture
def baked(tmp_path):
    return images.baked(tmp_path)


def findings(image):
    state = probes.everything(image)
    return {each.id: each for each in diagnose.diagnose(replace(state, next_boot=probe.probe(image, state)), True)}


def problems(image):
    return {name: each.status for name, each in findings(image).items() if each.status in ("warn", "fail")}


def put(path, content=""):
    return lambda image: image.put(path, content)


def remove(path):
    return lambda image: image.remove(path)


def options(text):
    return lambda image: grub(image, options=text)


def service(name, lines):
    return lambda image: (image.put("/bin/sh"), image.put("/usr/bin/nvidia-smi"), image.service(name, lines))


def signed_for(der):
    record = json.dumps({"schema": 1, "certificate": "/etc/keys/ours.der"})
    return lambda image: (image.put("/var/lib/gpunode/driver.json", record), image.put("/etc/keys/ours.der", der))


# Id, status, what the evidence must name, and the changes to a sound image.
FAULTS = [
    ("image.no_kernel", "fail", "/boot/vmlinuz", remove(f"/boot/vmlinuz-{KERNEL}")),
    ("image.no_kernel", "fail", NEW_KERNEL, lambda image: grub(image, NEW_KERNEL)),
    ("driver.bad_module", "fail", f"built for {NEW_KERNEL}", put(UVM, module(vermagic=NEW_KERNEL))),
    ("driver.bad_module", "fail", "535.1", put(UVM, module(version="535.1"))),
    ("driver.bad_module", "fail", "cannot read", put(UVM)),
    ("driver.bad_module", "fail", "no ib_core", put(UVM, module(depends="nvidia,ib_core"))),
    ("image.unsigned_module", "fail", "sig_enforce", put(UVM, module(sig_key="")), options("module.sig_enforce=1")),
    (
        "image.unsigned_module",
        "fail",
        "SIG_FORCE",
        put(UVM, module(sig_key="")),
        put(f"/boot/config-{KERNEL}", "#\nCONFIG_MODULE_SIG_FORCE=y\n"),
    ),
    ("image.unsigned_module", "fail", "another key", signed_for(b"\x30\x99\x99")),
    ("driver.no_firmware", "fail", FIRMWARE, remove(f"/lib/firmware/{FIRMWARE}.zst")),
    (
        "driver.no_firmware",
        "warn",
        "gone",
        put(f"{MODULES}/updates/nvidia.ko", module(license="NVIDIA", firmware="gone")),
    ),
    (
        "driver.mixed_versions",
        "fail",
        "cfg.so.535.1",
        lambda image: image.library(version="535.1", name="libnvidia-cfg"),
    ),
    (
        "driver.unfinished_packages",
        "fail",
        "dkms",
        put("/var/lib/dpkg/status", "Package: dkms\nStatus: install ok unpacked\n"),
    ),
    ("boot.initramfs", "fail", "does not exist", remove(INITRD)),
    ("boot.initramfs", "fail", "empty", put(INITRD)),
    ("boot.initramfs", "fail", "cannot unpack", put(INITRD, initrd()[:-9])),
    ("boot.initramfs", "fail", "middle", put(INITRD, initrd(compress=bytes)[:700])),
    ("boot.initramfs", "fail", "/init", put(INITRD, initrd()[:512])),
    ("boot.initramfs", "fail", "/start", options("rdinit=/start")),
    ("boot.initramfs", "fail", "no archive", put(INITRD, "text")),
    (
        "boot.initramfs",
        "fail",
        "nouveau",
        put(INITRD, initrd(NOUVEAU, lambda data: lzma.compress(data, check=lzma.CHECK_CRC32))),
    ),
    ("boot.initramfs", "fail", "535.1", put(INITRD, initrd({"lib/nvidia.ko": module(version="535.1")}))),
    ("boot.initramfs", "fail", "proprietary", put(INITRD, initrd({"lib/nvidia.ko": module(license="NVIDIA")}))),
    ("driver.blocked", "fail", "nouveau", remove("/etc/modprobe.d/nouveau.conf")),
    ("driver.blocked", "fail", "nothing blocks", put("/etc/modprobe.d/nouveau.conf", "blacklist nouveau\r\n")),
    ("driver.blocked", "fail", "cis.conf", put("/etc/modprobe.d/cis.conf", "install nvidia /bin/false\r\n")),
    ("driver.blocked", "fail", "nvidia_uvm", options("module_blacklist=foo,nvidia_uvm")),
    ("boot.broken_unit", "fail", DAEMON, remove(DAEMON)),
    ("boot.broken_unit", "fail", "python3", remove("/usr/bin/python3")),
    (
        "boot.broken_unit",
        "fail",
        "python3",
        put(f"{ETC}/gpunode-devices.service", f"[Service]\nExecCondition={exec_condition('detect')}\nExecStop=true\n"),
        put("/bin/sh"),
        remove("/usr/bin/python3"),
    ),
    ("boot.broken_unit", "fail", "not enabled", remove(f"{WANTS}/gpunode-devices.service")),
    (
        "boot.broken_unit",
        "fail",
        "masked",
        service("clocks.service", f"Requires={STOCK}"),
        lambda image: image.link(f"{ETC}/{STOCK}", "/dev/null"),
    ),
    (
        "boot.ordering_cycle",
        "fail",
        f"gpunode-devices.service after late.service after {STOCK} after gpunode-devices.service",
        service("late.service", f"After={STOCK}\nBefore=gpunode-devices.service"),
    ),
    ("image.needs_gpu", "warn", "clocks.service", service("clocks.service", "ExecStart=/usr/bin/nvidia-smi -lgc 900")),
    ("image.needs_gpu", "warn", "nvidia.conf", put("/etc/modules-load.d/nvidia.conf", "nvidia-drm\n")),
    ("image.needs_network", "warn", "curl", service("load.service", LOADER)),
    ("image.builder_hardware", "fail", "PCI:0:30:0", put("/etc/X11/xorg.conf", '  BusID "PCI:0:30:0"\r\n')),
    ("image.builder_hardware", "fail", UUID, put("/etc/environment", f"CUDA_VISIBLE_DEVICES={UUID}\n")),
    ("image.builder_hardware", "warn", INITRD, put(INITRD, initrd({"usr/lib/dracut/hostonly-files": ""}))),
    (
        "image.builder_hardware",
        "warn",
        INITRD,
        put(INITRD, initrd({"conf/conf.d/policy": "MODULES=dep", "conf/initramfs.conf": "MODULES=most"})),
    ),
]
HARMLESS = [
    [remove(f"/lib/firmware/{FIRMWARE}.zst"), put(f"/lib/firmware/{KERNEL}/{FIRMWARE}")],
    [put(INITRD, initrd({"a/weak-updates/nvidia.ko": images.Link("/b/extra/nvidia.ko"), "b/nvidia.ko": module()}))],
    [service("nvidia-x.service", "ConditionPathExists=|/opt/gone\nExecStart=/opt/gone")],
    [put(UVM, module(sig_key=""))],
    [put("/etc/modprobe.d/nouveau.conf", "blacklist \\\n nouveau\n")],
    [put(INITRD, images.cpio({"start": images.Program("ELF")})), options("rdinit=/start")],
    [signed_for(b"\x30\x0a\x1b")],
    [put(INITRD, initrd({**NOUVEAU, "etc/modprobe.d/a.conf": "blacklist nouveau\n"}))],
    [put(INITRD, initrd(NOUVEAU)), options("rd.driver.blacklist=nouveau")],
    [put(INITRD, initrd({**NOUVEAU, "etc/modprobe.d/a.conf": "install nouveau /bin/false\n"}))],
    [put(INITRD, initrd(NOUVEAU)), remove("/etc/modprobe.d/nouveau.conf"), options("nouveau.modeset=0")],
    [put(INITRD, initrd({"lib/nvidia.ko": module()}))],
    [remove("/etc/modprobe.d/nouveau.conf"), options("modprobe.blacklist=nouveau")],
    [put("/usr/lib/modprobe.d/a.conf", "alias nvidia off\n"), put("/etc/modprobe.d/a.conf")],
    [put("/etc/modprobe.d/a.conf", "blacklist nvidia\ninstall nvidia modprobe -i nvidia-current\n")],
    [put("/etc/modules-load.d/nvidia.conf", "nvidia-drm\n"), put(places.NO_GPU_DROP_IN)],
    [service("clocks.service", "ExecStart=-/usr/bin/nvidia-smi\nExecStart=-/opt/gone")],
    [service("nvidia-x.service", "ConditionPathExists=/opt/gone\nExecStart=/opt/gone")],
    [service("load.service", f"After=network-online.target\n{LOADER}")],
    [service("late.service", "After=multi-user.target gpunode-devices.service")],
    [  # as systemd's own systemd-pcrphase.service is
        put(f"{ETC}/basic.target", "Requires=sysinit.target\nAfter=sysinit.target"),
        put(f"{ETC}/sysinit.target", "Wants=early.service"),
        put(f"{ETC}/early.service", "Type=oneshot"),
    ],
    [put(f"{ETC}/idle.service", f"After={STOCK}\nBefore=gpunode-devices.service")],
    [put("/etc/environment", f"# {UUID}\n")],
    [  # CUDA does without nvidia-drm
        put(
            f"{MODULES}/modules.dep", "updates/nvidia.ko:\nupdates/nvidia-uvm.ko:\nupdates/nvidia-drm.ko:\nk/drm.ko:\n"
        ),
        put(f"{MODULES}/updates/nvidia-drm.ko", module(depends="drm_ttm_helper")),
    ],
]


def test_a_sound_image_passes_every_check(baked):
    expected = {**dict.fromkeys(IDS, "pass"), "boot.lost_modules": "skip"}
    assert {name: findings(baked)[name].status for name in IDS} == expected
    assert problems(baked) == {}
    assert {call.line.split()[0] for call in baked.calls} == {"modinfo", "gzip"}


@pytest.mark.parametrize("fault", FAULTS, ids=[f"{each[0]} {each[2]}" for each in FAULTS])
def test_a_fault_gives_its_finding_and_no_other(baked, fault):
    name, status, named, *changes = fault
    for change in changes:
        change(baked)
    assert problems(baked) == {name: status}
    found = findings(baked)[name]
    assert named in " ".join(found.evidence)
    assert found.fix


@pytest.mark.parametrize("changes", HARMLESS)
def test_no_false_alarm(baked, changes):
    for change in changes:
        change(baked)
    assert problems(baked) == {}


@pytest.mark.parametrize(
    ("subject", "enrolled", "status"),
    [(b"DKMS module signing key", False, "fail"), (b"DKMS module signing key", True, "pass"), (b"Ours", False, "pass")],
)
def test_the_pair_that_dkms_makes_in_the_place_of_a_sealed_key_is_noticed(baked, subject, enrolled, status):
    der = b"\x30" + secure_boot.BEFORE_SERIAL + b"\x02\x0a\x1b" + subject
    signed_for(der)(baked)
    baked.put(SIGNING_CONFIG, "mok_signing_key=/etc/keys/ours.key\nmok_certificate=/etc/keys/ours.der\n")
    baked.put("/sys/module/module/parameters/sig_enforce", "Y\n")
    baked.put("/sys/firmware/efi/mok-variables/MokListRT", der if enrolled else b"")
    state = probes.everything(baked)
    boot = probe.probe(baked, state)
    assert gate.signature(state, replace(boot, running=True)).status == status
    assert gate.signature(state, boot).status == "pass"  # an image need not boot on its builder


def test_a_silent_dkms_failure_is_shown_with_its_error_and_the_free_space(baked):
    baked.remove(f"{MODULES}/updates/nvidia.ko")
    baked.put(f"/var/lib/dkms/nvidia/{VERSION}/build/make.log", "CC nv.o\nld: No space left on device\n")
    assert problems(baked) == {"driver.no_boot_module": "fail", "driver.dkms_build": "fail"}
    evidence = " ".join(findings(baked)["driver.dkms_build"].evidence)
    assert "ld: No space left on device" in evidence
    assert "MiB free" in evidence


@pytest.mark.parametrize(("program", "name"), [("modinfo", "driver.bad_module"), ("gzip", "boot.initramfs")])
def test_what_this_machine_has_no_program_for_is_skipped(baked, program, name):
    baked.answer(program, Result(127, err="cannot run it"))
    assert findings(baked)[name].status == "skip"


def test_a_module_that_weak_modules_linked_in_from_an_older_kernel_counts(baked):
    older = "/lib/modules/6.12.1-amd64/extra"
    baked.put(f"{MODULES}/modules.dep", "weak-updates/nvidia.ko:\nweak-updates/nvidia-uvm.ko:\n")
    for name in ("nvidia.ko", "nvidia-uvm.ko"):
        baked.put(f"{older}/{name}", module(vermagic="6.12.1-amd64 SMP modversions"))
        baked.link(f"{MODULES}/weak-updates/{name}", f"{older}/{name}")
    assert problems(baked) == {}


def test_without_the_flag_the_gate_is_skipped():
    assert {each.status for each in diagnose.diagnose(HEALTHY) if each.id in IDS} == {"skip"}


def test_a_chroot_with_nothing_in_boot_is_not_taken_for_its_builder(baked):
    baked.remove(f"/boot/vmlinuz-{KERNEL}")
    baked.put("/proc/sys/kernel/osrelease", "9.9-builder\n")
    assert hardware.gather_facts(baked).kernels.boot == KERNEL


@pytest.mark.parametrize(("release", "status"), [(KERNEL, "pass"), (NEW_KERNEL, "fail")])
def test_a_vendors_archived_build_counts_for_its_kernel(baked, release, status):
    baked.put(f"{MODULES}/modules.dep")
    baked.put(f"{places.DKMS_ARCHIVE}/nvidia-open/nvidia-open-{VERSION}-kernel{release}-x86_64.dkms.tar.gz")
    found = findings(baked)
    assert (found["driver.no_boot_module"].status, found["driver.bad_module"].status) == (status, "skip")


@given(st.integers(0, 1535), st.binary(max_size=8))
def test_no_damage_to_an_initramfs_crashes_the_probe(place, noise):
    whole = initrd({"etc/modprobe.d/a.conf": "blacklist nouveau"}, bytes)
    with tempfile.TemporaryDirectory() as root:
        image = images.Image(root)
        image.put(INITRD, whole[:place] + noise + whole[place + 4 :])
        assert initramfs.read(image, INITRD)[0].path == INITRD


@given(st.dictionaries(st.sampled_from("abcdef"), st.lists(st.sampled_from("abcdef"), max_size=3)))
def test_a_cycle_is_reported_exactly_when_there_is_one(order):
    reached = set(order.get("a", ())) - {"a"}
    for _ in "abcdef":
        reached.update(*(order.get(each, ()) for each in list(reached)))
    cycle = cycle_through(order, "a")
    assert bool(cycle) == ("a" in reached)
    assert all(earlier in order[later] for later, earlier in zip(cycle, cycle[1:]))
