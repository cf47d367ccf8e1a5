"""A healthy node at work as a file tree, for whole examinations."""

import json

from tests.unit import images
from tests.unit.builders import KERNEL, LIB, STOCK, VERSION

PID = 700


def _gpu_report(index, address):
    return (
        f'<gpu id="0000{address.upper()}"><product_name>NVIDIA A10G</product_name><uuid>GPU-{index}</uuid>'
        f"<minor_number>{index}</minor_number><persistence_mode>Enabled</persistence_mode>"
        "<compute_mode>Default</compute_mode><processes></processes></gpu>"
    )


def _hardware(node, gpus):
    addresses = [f"0000:{0x10 + index:02x}:00.0" for index in range(gpus)]
    for index, address in enumerate(addresses):
        node.pci(address, "2237", driver="nvidia")
        node.put(f"/proc/driver/nvidia/gpus/{address}/information", f"Device Minor: {index}\n")
    node.answer("/information", "".join(f"Device Minor: {index}\n" for index in range(gpus)))
    minors = {"nvidiactl": (195, 255), "nvidia-uvm": (508, 0), "nvidia-uvm-tools": (508, 1)}
    for name, (major, minor) in {**minors, **{f"nvidia{index}": (195, index) for index in range(gpus)}}.items():
        node.device(f"/dev/{name}", major, minor)
        node.link(f"/dev/char/{major}:{minor}", f"../{name}")
    node.answer("GPUNODE_CUDA_CHECK", json.dumps([{"address": each, "outcome": "ok"} for each in ("", *addresses)]))
    listed = "".join(_gpu_report(*each) for each in enumerate(addresses))
    node.answer(
        "nvidia-smi -q -x", f"<nvidia_smi_log><driver_version>{VERSION}</driver_version>{listed}</nvidia_smi_log>"
    )


def add_units(node, count):
    """A third of them start at boot, one after the other, and run a script."""
    for index in range(count):
        after = f"After=job{index - 3}.service\n" if index > 2 else ""
        node.put(f"/opt/job{index}", f"#!/bin/sh\nset -e\ncd /srv\nexec /usr/bin/job --number {index}\n")
        node.service(f"job{index}.service", f"{after}ExecStart=/opt/job{index}", LIB, enabled=not index % 3)


def build(root, gpus=8):
    node = images.baked(root)
    node.live = True
    _hardware(node, gpus)
    node.put("/run/systemd/system/.keep")
    node.put("/proc/sys/kernel/osrelease", f"{KERNEL}\n")
    node.put("/proc/devices", "Character devices:\n195 nvidia\n508 nvidia-uvm\n")
    node.put("/proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {VERSION}  R\n")
    for module in ("nvidia", "nvidia_uvm"):
        node.put(f"/sys/module/{module}/initstate", "live\n")
    node.put("/usr/bin/nvidia-smi")
    node.process(PID, f"0::/system.slice/{STOCK}")
    node.socket("/run/nvidia-persistenced/socket")
    node.put("/run/nvidia-persistenced/nvidia-persistenced.pid", f"{PID}\n")
    node.answer("dmesg", "[    0.000000] Linux version\n")
    node.answer("systemctl list-units", f"{STOCK} loaded active running\n")
    node.answer("systemctl", "")
    return node
