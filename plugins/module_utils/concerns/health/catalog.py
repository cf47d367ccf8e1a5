"""The CUDA driver's errors that a node can cause: the names of cuda.h, what they mean here, and the way out."""

from ...base.frozen import frozen

OUT_OF_MEMORY, JIT_COMPILER_NOT_FOUND, SYSTEM_NOT_READY = 2, 221, 802
RESET = "Look for an Xid in `dmesg`, drain the node and reboot it. If the error returns, have the GPU replaced."
WRONG_LIBRARY = (
    "`ldconfig -p | grep libcuda` lists the library that is loaded first. Take its directory out of "
    "/etc/ld.so.conf.d and run `ldconfig`; if it is the driver's own, reboot."
)
# Both ways out are those of the CUDA 13.0 release notes, "Known Issues". Only a debug build logs the fault.
HMM_OFF = (
    "On many kernels, nvidia-uvm's HMM cannot start beside KASLR, and logs nothing. Provision with uvm_disable_hmm: 1 "
    "in nvidia_modules_uvm_options, or put the line 'options nvidia_uvm uvm_disable_hmm=1' in "
    "/etc/modprobe.d/uvm.conf, and reboot. To keep HMM, boot with nokaslr instead, which NVIDIA prefers and which "
    "weakens the kernel's defences."
)


@frozen
class CudaError:
    name: str
    meaning: str
    fix: str


ERRORS = {
    OUT_OF_MEMORY: CudaError(
        "OUT_OF_MEMORY",
        "there is no memory for a context, on the GPU or on the host",
        "A job may just have started: look again. Otherwise `fuser -v /dev/nvidia*` names what holds the GPU.",
    ),
    3: CudaError(
        "NOT_INITIALIZED",
        "the driver could not set itself up",
        f"{HMM_OFF} If HMM is off already, look for NVRM and nvidia-uvm lines in `dmesg`, and update the driver.",
    ),
    34: CudaError("STUB_LIBRARY", "the toolkit's stub is loaded in place of libcuda", WRONG_LIBRARY),
    46: CudaError(
        "DEVICE_UNAVAILABLE",
        "the GPU refuses a context although no job is seen on it",
        "`fuser -v /dev/nvidia*` names what holds it. If nothing does, reboot; on a vGPU, check the licence.",
    ),
    100: CudaError(
        "NO_DEVICE",
        "libcuda sees no GPU although nvidia-smi does",
        "Check that this user and its cgroup may open /dev/nvidia*, and look for NVRM lines in `dmesg`.",
    ),
    101: CudaError("INVALID_DEVICE", "libcuda cannot use a GPU that nvidia-smi lists", RESET),
    102: CudaError("DEVICE_NOT_LICENSED", "the vGPU has no licence", "See `journalctl -b -u nvidia-gridd`."),
    214: CudaError("ECC_UNCORRECTABLE", "the GPU's memory has an error that ECC cannot correct", RESET),
    220: CudaError("NVLINK_UNCORRECTABLE", "an NVLink has an error that it cannot correct", RESET),
    JIT_COMPILER_NOT_FOUND: CudaError(
        "JIT_COMPILER_NOT_FOUND",
        "the driver's PTX compiler is missing, so only programs built for this very GPU can run",
        "Install libnvidia-ptxjitcompiler at the driver's version, and run `ldconfig`.",
    ),
    304: CudaError(
        "OPERATING_SYSTEM",
        "a system call of the driver's was refused",
        "Look for a sandbox, a limit on address space (`ulimit -v`), or a denial by SELinux or AppArmor.",
    ),
    801: CudaError(
        "NOT_SUPPORTED",
        "the GPU offers no CUDA here",
        "On a vGPU, use a profile with compute and a guest driver that suits the host's.",
    ),
    SYSTEM_NOT_READY: CudaError(
        "SYSTEM_NOT_READY",
        "the NVLink fabric is not up",
        "Fabric Manager must run, at the driver's version; `journalctl -b -u nvidia-fabricmanager` has its log. "
        "In a virtual machine without the switches, ask whoever runs its host. With confidential computing, run "
        "`nvidia-smi conf-compute -srs 1` after the attestation. If the fabric is up, HMM may be at fault: "
        "try uvm_disable_hmm: 1 in nvidia_modules_uvm_options.",
    ),
    803: CudaError("SYSTEM_DRIVER_MISMATCH", "libcuda does not suit the loaded kernel module", WRONG_LIBRARY),
    804: CudaError(
        "COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "libcuda is newer than the loaded kernel module, which only data centre GPUs allow",
        WRONG_LIBRARY,
    ),
    999: CudaError(
        "UNKNOWN",
        "most often nvidia-uvm cannot be opened, or is in a bad state after a suspend or an Xid",
        "Check that this user may open /dev/nvidia-uvm. Then stop the GPU's jobs, run "
        "`rmmod nvidia_uvm && modprobe nvidia-uvm` and provision again; or reboot.",
    ),
}
OTHER = CudaError("", "the GPU could not run a correct kernel", RESET)
