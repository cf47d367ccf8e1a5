"""A baked image as a file tree, for the gate."""

import gzip

from plugins.module_utils.base.host import Host, Result
from plugins.module_utils.base.layout import MANAGED_MARK
from tests.unit.builders import DAEMON, ETC, KERNEL, LIB, STOCK, VERSION, Tree, in_sections

UNPACKERS = ("zstd", "lz4", "lzop", "xz")
MODULES = f"/lib/modules/{KERNEL}"
INITRD = f"/boot/initrd.img-{KERNEL}"
FIRMWARE = f"nvidia/{VERSION}/gsp_tu10x.bin"
WANTS = f"{ETC}/multi-user.target.wants"


class Image(Tree):
    """Its modules are text, which modinfo repeats. Unpacking programs are the real ones."""

    def run(self, argv, timeout=30, env=None):
        scripted = super().run(argv, timeout, env)
        if any(words in " ".join(argv) for words in self._answers):
            return scripted
        if argv[0] == "modinfo":
            with open(argv[1]) as file:
                return Result(0, file.read())
        # Any other program of this machine would answer for it, and not for the image.
        return Host.run(self, argv, timeout, env) if argv[0] in UNPACKERS else scripted

    def pipe(self, argv, source, read, timeout):
        scripted = Tree.run(self, argv, timeout)
        return scripted if argv[0] in self._answers else Host.pipe(self, argv, source, read, timeout)


def module(**changes):
    usual = {"version": VERSION, "license": "Dual MIT/GPL", "vermagic": f"{KERNEL} SMP", "sig_key": "0A:1B"}
    return "".join(f"{key}: {value}\n" for key, value in {**usual, **changes}.items() if value)


class Link(str):
    """A member of an archive that is a symbolic link."""


class Program(str):
    """A member of an archive that is executable."""


MODES = {str: 0o100644, Link: 0o120777, Program: 0o100755}
STARTS = {"init": Program("#!/bin/sh\n"), "bin/sh": Program("ELF")}


def cpio(members):
    archive = b""
    for name, text in {**members, "TRAILER!!!": ""}.items():
        data, named = text.encode(), name.encode() + b"\0"
        header = (0, MODES[type(text)], *[0] * 4, len(data), *[0] * 4, len(named), 0)
        archive += b"070701" + b"".join(b"%08X" % each for each in header)
        for part in (named, data):
            archive += part
            archive += b"\0" * (-len(archive) % 4)
    return archive + b"\0" * (-len(archive) % 512)


def initrd(members=(), compress=gzip.compress):
    """Microcode first, as the real tools lay it out."""
    return cpio({"kernel/x86/microcode/GenuineIntel.bin": "x"}) + compress(cpio({**STARTS, **dict(members)}))


def grub(image, release=KERNEL, options=""):
    entry = f"linux /vmlinuz-{release} root=/dev/sda1 {options}\ninitrd /intel-ucode.img /initrd.img-{release}"
    image.put("/boot/grub/grub.cfg", f"set default=0\nmenuentry 'Linux' {{\n{entry}\n}}\n")


def ours(image, name, text):
    image.put(f"{ETC}/{name}", f"{MANAGED_MARK}\n{in_sections(text)}")


def baked(root):
    image = Image(root)
    image.put("/etc/os-release", "ID=debian\nVERSION_ID=13\n")
    image.put("/var/lib/dpkg/status", "Package: dkms\nStatus: install ok installed\nVersion: 3\n")
    image.library()
    image.library(name="libcuda")
    image.kernel(KERNEL, "updates/nvidia.ko", "updates/nvidia-uvm.ko", "kernel/drm.ko", "kernel/nouveau.ko")
    image.put(f"{MODULES}/updates/nvidia.ko", module(depends="drm", firmware=FIRMWARE))
    image.put(f"{MODULES}/updates/nvidia-uvm.ko", module(depends="nvidia"))
    image.put(f"/lib/firmware/{FIRMWARE}.zst")
    image.put(f"/var/lib/dkms/nvidia/{VERSION}/source")
    image.put("/etc/modprobe.d/nouveau.conf", "blacklist nouveau\n")
    image.put(INITRD, initrd())
    grub(image)
    image.put(f"{LIB}/multi-user.target", "[Unit]\nRequires=basic.target\nAfter=basic.target\n")
    image.put(f"{LIB}/basic.target", "[Unit]\n")
    image.put(DAEMON)
    image.put("/usr/bin/nvidia-smi")
    image.put("/usr/bin/python3")
    image.put("/usr/local/bin/gpunode", "#!/usr/bin/python3 -I\n")
    image.service(STOCK, f"ExecStart={DAEMON}", LIB)
    ours(image, f"{STOCK}.d/ours.conf", "After=gpunode-devices.service\nConditionPathExists=/run/gpunode/gpus-present")
    ours(image, "gpunode-devices.service", "ExecStart=/usr/local/bin/gpunode boot devices")
    image.link(f"{WANTS}/gpunode-devices.service", f"{ETC}/gpunode-devices.service")
    return image
