"""The parameters of NVIDIA's modules, and how the kernel reads their values.

The names are those of open-gpu-kernel-modules 515 to 595, kernel-open/nvidia/nv-reg.h.
"""

from __future__ import annotations

import re

COMMAND_LINE = "/proc/cmdline"
PREFIX = "NVreg_"
FIRMWARE, REGISTRY = "NVreg_EnableGpuFirmware", "NVreg_RegistryDwords"
FIRMWARE_MODE_MASK = 0xF
DISABLE_HMM = "uvm_disable_hmm"
# Each is a C int. Any other value fails the load.
NUMBERS = tuple(
    PREFIX + name
    for names in (
        "CreateImexChannel0 DeviceFileGID DeviceFileMode DeviceFileUID DmaRemapPeerMmio DynamicPowerManagement",
        "DynamicPowerManagementVideoMemoryThreshold EnableDbgBreakpoint EnableGpuFirmware EnableGpuFirmwareLogs",
        "EnableMSI EnableNonblockingOpen EnablePCIERelaxedOrderingMode EnablePCIeGen3 EnableResizableBar",
        "EnableS0ixPowerManagement EnableStreamMemOPs EnableSystemMemoryPools EnableUserNUMAManagement",
        "ExcludeAllGpus GpuInitOnProbe GrdmaPciTopoCheckOverride IgnoreMMIOCheck ImexChannelCount",
        "InitializeSystemMemoryAllocations KMallocHeapMaxSize MemoryPoolSize ModifyDeviceFiles NvLinkDisable",
        "OpenRmEnableUnsupportedGpus PreserveVideoMemoryAllocations RegisterPCIDriver RegisterPlatformDeviceDriver",
        "ResmanDebugLevel RestrictProfilingToAdminUsers RmLogonRC RmNvlinkBandwidthLinkCount",
        "S0ixPowerManagementVideoMemoryThreshold TCEBypassMode TegraGpuPgMask UseKernelSuspendNotifiers",
        "UsePageAttributeTable VMallocHeapMaxSize",
    )
    for name in names.split()
)
# The parameters that NVIDIA's sources declare as text.
TEXT = (
    "NVreg_AssignGpus",
    "NVreg_CoherentGPUMemoryMode",
    "NVreg_ExcludedGpus",
    "NVreg_GpuBlacklist",
    "NVreg_RmMsg",
    "NVreg_RegistryBinaryFilePerDevice",
    "NVreg_RegistryDwords",
    "NVreg_RegistryDwordsPerDevice",
    "NVreg_RmNvlinkBandwidth",
    "NVreg_TemporaryFilePath",
    "NvSwitchBlacklist",
    "NvSwitchRegDwords",
    "uvm_channel_gpfifo_loc",
    "uvm_channel_gpput_loc",
    "uvm_channel_pushbuffer_loc",
    "uvm_page_table_location",
    "uvm_peer_copy",
)
# /proc/driver/nvidia/params has this one under another name.
PUBLISHED_AS = {"NVreg_RestrictProfilingToAdminUsers": "NVreg_RmProfilingAdminOnly"}
# Debian renames the modules.
MODULE = re.compile(r"nvidia(?:_current)?(?:_open)?(_uvm|_modeset|_drm|_peermem)?")
_KNOWN = {name.lower(): name for name in (*NUMBERS, *TEXT) if name.startswith(PREFIX)}
_KNOWN.update((published.lower(), name) for name, published in PUBLISHED_AS.items())


def spelled_right(key: str) -> str:
    """The parameter that the key is but for its letter case or its prefix. Empty if there is none."""
    return _KNOWN.get(key.lower()) or _KNOWN.get((PREFIX + key).lower(), "")


def qualified(module: str, key: str) -> str:
    """The key, with a companion's name before it as on the kernel's command line. Empty if no check knows it."""
    found = MODULE.fullmatch(module.replace("-", "_"))
    key = key.replace("-", "_")
    if not found or not (key.lower().startswith((PREFIX.lower(), "uvm_")) or spelled_right(key)):
        return ""
    return f"nvidia{found[1]}.{key}" if found[1] else key


def on_command_line(word: str) -> tuple[str, str]:
    """The qualified key and the value of a word such as nvidia.NVreg_EnableMSI=0."""
    name, __, value = word.replace('"', "").partition("=")
    module, __, key = name.partition(".")
    return qualified(module, key), value


def integer(text: str) -> int | None:
    """A number as the kernel's kstrtoint() reads it: 0x10, 020 and 16 are the same. None for what it refuses."""
    found = re.fullmatch(r"([+-]?)(?:0[xX]([0-9a-fA-F]{1,99})|(0[0-7]{0,99})|([1-9][0-9]{0,99}))", text)
    if not found:
        return None
    value = int(found[1] + (found[2] or found[3] or found[4]), 16 if found[2] else 8 if found[3] else 10)
    return value if -(2**31) <= value < 2**31 else None


def boolean(text: str) -> bool | None:
    """A switch as the kernel's kstrtobool() reads it, by its start. No value is true. None for what it refuses."""
    if not text or re.match("[yt1]|on", text, re.IGNORECASE):
        return True
    return False if re.match("[nf0]|of", text, re.IGNORECASE) else None
