"""Checks that the right driver is installed, loaded and answering, and sums it up for the doctor and the activation."""

from __future__ import annotations

import re
import shlex

from ....base.check import Link, Needs, Rank, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....base.layout import DEVICES_SERVICE, GKE_ROOT, OPERATOR_DIRECTORY, OPERATOR_ROOT
from ....node_state import State
from ....system.gpus import devices
from ....system.gpus.catalog import gpus
from ....system.gpus.evidence import same_gpus, same_kernel
from ....system.gpus.state import PciDevice
from ....system.kernels.catalog.proprietary_modules import DIRECTORY, DKMS_NAME, SOURCES
from ....system.systemd import unit_logs
from .. import grid

# The actions of ../actions.py that mend a fault of the driver's packages.
INSTALLS = "(install|replace) the driver|(change the|replace) packages of driver"
NO_DRIVER = "There is no driver, or it is under a root of its own."
# What follows when the libraries are not those of the module.
SPLITS = ("driver.no_boot_module", "driver.mixed_versions", "driver.version_mismatch", "fabric.version_mismatch")
PROVISION = "Run `ansible-playbook gpunode.core.provision`."
# mokutil only files a request, which shim's MokManager drops unless someone confirms it.
ENROL = (
    "Enrol the signer's certificate (`mokutil --import`), reboot, and confirm it at the machine's console. "
    "With no console, install the distribution's precompiled modules."
)
SIGN = (
    "Install the distribution's precompiled modules, or build the module again with nvidia_driver_signing_key and "
    "nvidia_driver_signing_certificate, whose certificate must be enrolled."
)


def has_own_driver(state: State) -> bool:
    """Whether there is a driver that the node's own packages, modules and loader have to agree on."""
    return bool(state.setup) and state.has_driver and state.driver.root == "/"


def is_split(state: State) -> bool:
    """The kernel that will boot has no module at the libraries' version."""
    module = state.kernels.module_for(state.kernels.boot)
    return not module or module.version not in ("", state.driver.library_version)


def fix_by_its_pod(state: State) -> str:
    """The fix for a driver that a pod brings, with which one on the host would compete. Empty for any other."""
    awaited = not state.has_driver and state.toolkit.runtime.startswith(OPERATOR_DIRECTORY)
    fix = "Kubernetes brings this driver: read the log of its pod on this node, then delete the pod."
    return fix if awaited or state.driver.root in (OPERATOR_ROOT, GKE_ROOT) else ""


@check(
    "driver.not_installed",
    mended_by="install the driver",
    needs=Needs.FILES,
    blocks_ready=True,
    explains=["driver.nouveau", "driver.not_loaded", "health.smi_failed", "fabric.not_installed"],
    seen_as=["nvidia-smi: command not found", "NVIDIA-SMI couldn't find libnvidia-ml.so library in your system"],
)
def installed(state: State) -> Outcome:
    """No driver is installed, or there is a kernel module and no libraries."""
    if not state.has_driver:
        evidence = [f"no libnvidia-ml.so.1 under {state.driver.root}", "no nvidia module in /lib/modules"]
        return Outcome(FAIL, "No NVIDIA driver is installed.", evidence, fix_by_its_pod(state) or PROVISION)
    if not state.driver.library_version:
        evidence = [f"no libnvidia-ml.so.1 or libcuda.so.1 under {state.driver.root}"]
        return Outcome(FAIL, "The driver has a kernel module but no libraries.", evidence, "Reinstall the driver.")
    return Outcome(PASS, f"Driver {state.driver.library_version} is installed.")


def _how_to_build(state: State) -> str:
    boot, packages = shlex.quote(state.kernels.boot), state.platform.driver_packages
    stems = (re.match(r"linux-modules-nvidia-[0-9]+(?:-server)?(?:-open)?-", each) for each in packages)
    precompiled = next((found[0] for found in stems if found), "")
    if state.next_boot and state.next_boot.dkms_trees:
        return f"Run `dkms autoinstall -k {boot}`."
    if precompiled:
        return f"Run `apt-get install -y {precompiled}{boot}`. If it is held back, upgrade the driver with it."
    if state.driver.from_runfile:
        return f"Install DKMS and the headers of {boot}, then run the runfile again with --dkms --kernel-name={boot}."
    return f"Install the driver's module for {boot}. With DKMS and that kernel's headers: `dkms autoinstall -k {boot}`."


@check(
    "driver.no_boot_module",
    mended_by=INSTALLS,
    needs=Needs.FILES,
    latent=True,
    explains=[
        "driver.not_loaded",
        "driver.loader_failed",
        "driver.version_mismatch",
        "devices.uvm_not_loaded",
        "driver.mixed_versions",
    ],
    seen_as=["modprobe: FATAL: Module nvidia not found in directory /lib/modules/"],
)
def boot_module(state: State) -> Outcome:
    """The kernel that will boot has no NVIDIA module, no nvidia-uvm, or another version than the libraries."""
    boot = state.kernels.boot
    if not state.has_driver or not boot or (state.driver.root != "/" and not state.has_module_files):
        return Outcome(SKIP, "There is no driver under /lib/modules to compare with a kernel.")
    if state.live and state.driver.loaded_version and not state.kernels.installed:
        return Outcome(SKIP, "The module is loaded and there is no kernel here, as in a container.")
    module, libraries = state.kernels.module_for(boot), state.driver.library_version
    fix = _how_to_build(state)
    if not module:
        evidence = [
            f"{each.release}: {each.module.path if each.module else 'no module'}" for each in state.kernels.installed
        ]
        return Outcome(FAIL, f"{boot}, the kernel that will boot, has no NVIDIA module.", evidence, fix)
    if "nvidia-uvm" not in module.companions:
        return Outcome(FAIL, f"{boot}, the kernel that will boot, has no nvidia-uvm.", [module.path], fix)
    if module.version and libraries not in ("", module.version):
        evidence = [f"{module.path}: {module.version}", f"{state.driver.library_directory}: {libraries}"]
        return Outcome(FAIL, f"The module for {boot} and the libraries differ in version.", evidence, fix)
    return Outcome(PASS, f"{boot}, the kernel that will boot, has its module.")


@check(
    "driver.secure_boot",
    needs=Needs.FILES,
    latent=True,
    explains=["driver.load_refused", "driver.not_loaded", "driver.loader_failed", "image.unsigned_module"],
    seen_as=["Key was rejected by service", "Loading of unsigned module is rejected"],
)
def secure_boot(state: State) -> Outcome:
    """The kernel enforces signatures, and the module for the next boot has none, or one by a DKMS key that is not
    enrolled.
    """
    module = state.kernels.module_for(state.kernels.boot)
    if not module or not module.type:  # only modinfo gives the type, and the signature
        return Outcome(SKIP, "There is no module whose signature could be looked at.")
    if not state.kernels.signatures_enforced:
        return Outcome(PASS if state.live else SKIP, "Nothing here enforces module signatures.")
    fault = state.driver.signature_fault(module, state.kernels.module_for(state.kernels.running))
    if not fault and state.own_gpus and not state.driver.loaded_version:
        return Outcome(SKIP, "The module is signed, but it is not loaded, so the kernel may not trust the signer.")
    if not fault:
        return Outcome(PASS, "Module signatures are enforced, and the module has one.")
    fix = ENROL if module.signing_serial else SIGN
    return Outcome(FAIL, "Secure Boot rejects the module.", [fault], fix)


def _is_missed(state: State, gpu: PciDevice) -> bool:
    """Whether nvidia-smi has looked for GPUs, and has not found this one."""
    if state.smi.status == "ok":
        return all(each.address != gpu.address for each in state.smi.gpus)
    return "No devices were found" in state.smi.error


def _objection(state: State, gpu: PciDevice) -> str:
    """Why the driver cannot run a GPU, unless it does. Being bound is not enough: some are refused as they start."""
    if gpu.driver == "nvidia" and not _is_missed(state, gpu):
        return ""
    module = state.module_for_gpus(state.kernels.running)
    version = state.driver.loaded_version or (module.version if module else "")
    module_type = state.driver.loaded_type or (module.type if module else "")
    need = grid.of_gpu(state, gpu)
    as_vgpu = grid.objection(state, need, module_type) if need else ""
    return as_vgpu or gpus.objection(gpu.device_id, gpus.branch_of(version), module_type)


def _suitable_driver(state: State, gpu: PciDevice) -> str:
    if need := grid.of_gpu(state, gpu):
        return f"Replace the driver and reboot. {need.remedy}"
    wanted = gpus.needs(gpu.device_id)
    parts = (
        f"nvidia_driver_module_type: {wanted.module_type}" if wanted.module_type else "",
        f"a branch from {wanted.first_branch} on" if wanted.first_branch else "",
        f"a branch up to {wanted.last_branch}" if wanted.last_branch else "",
    )
    return f"Replace the driver and reboot. To provision, ask for {' and '.join(filter(None, parts))}."


@check(
    "driver.unsupported_gpu",
    rank=Rank.BASIC,
    conclusive=True,
    blocks_ready=True,
    explains=[
        "health.init_failed",
        "driver.not_loaded",
        "driver.loader_failed",
        "health.smi_failed",
        "devices.missing",
    ],
    seen_as=[
        "No devices were found",
        "requires use of the NVIDIA open kernel modules",
        "does not include the required GPU System Processor (GSP)",
        "supported through the NVIDIA 580.xx Legacy drivers",
        "The NVIDIA vGPU installed in this system is not supported by open nvidia.ko",
    ],
)
def supported(state: State) -> Outcome:
    """The driver's branch or module type cannot run a GPU, or a vGPU has no GRID driver. It is a warning when the
    driver leaves that GPU alone and others work.
    """
    if not state.has_driver:
        return Outcome(SKIP, "There is no driver to compare the GPUs with.")
    refused = [gpu for gpu in state.own_gpus if _objection(state, gpu)]
    if not refused:
        return Outcome(PASS, "The driver supports every GPU.")
    # An old card for the console must not keep the others from working.
    fails = len(refused) == len(state.own_gpus) or any(gpu.driver == "nvidia" for gpu in refused)
    evidence = [f"{gpu.address}: {_objection(state, gpu)}" for gpu in refused]
    return Outcome(
        FAIL if fails else WARN, "The driver cannot run a GPU.", evidence, _suitable_driver(state, refused[0])
    )


@check(
    "driver.nouveau",
    mended_by="unload nouveau|reboot",
    rank=Rank.BASIC,
    conclusive=True,
    blocks_ready=True,
    explains=["driver.not_loaded", "health.gpu_missing"],
    seen_as=[
        "The NVIDIA probe routine was not called for 1 device(s)",
        "The Nouveau kernel driver is currently in use by your system",
    ],
)
def nouveau(state: State) -> Outcome:
    """nouveau holds a GPU."""
    held = [f"{gpu.address} is bound to nouveau" for gpu in state.own_gpus if gpu.driver == "nouveau"]
    if not held:
        return Outcome(PASS, "nouveau holds no GPU.")
    fix = "Reboot." if state.driver.nouveau_blocked and not state.pending.initramfs else PROVISION
    return Outcome(FAIL, "nouveau holds a GPU, so NVIDIA's driver cannot.", held, fix)


@check(
    "driver.not_loaded",
    mended_by="load the driver|reboot",
    rank=Rank.BASIC,
    conclusive=True,
    blocks_ready=True,
    explains=["fabric.not_running", "fabric.imex_not_running", "cdi.spec", "cdi.devices", "boot.failed_unit"],
    follows_if=same_kernel,
    seen_as=[
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver",
        "nvml error: driver not loaded",
    ],
)
def loaded(state: State) -> Outcome:
    """The nvidia module is not loaded."""
    running = state.kernels.running
    if "nvidia" in state.driver.loaded_modules:
        return Outcome(PASS, f"The {state.driver.loaded_type} module {state.driver.loaded_version} is loaded.")
    if not state.has_driver:
        return Outcome(SKIP, "There is no driver to load.")
    if fix := fix_by_its_pod(state):
        return Outcome(FAIL, "The nvidia module is not loaded.", [f"driver: {state.driver.root}"], fix)
    if module := state.kernels.module_for(running):
        fix = "Run `modprobe nvidia`; if it fails, `dmesg` has the reason."
        if DEVICES_SERVICE not in state.systemd.own_units:
            fix += " The role gpunode.core.nvidia_modules has that done at every boot."
        if said := unit_logs.refusal(state):
            fix = "Mend what the log says, then run `modprobe nvidia`."
        return Outcome(FAIL, "The nvidia module is not loaded.", [f"on disk: {module.path}", *said], fix)
    built = state.kernels.module_for(state.kernels.boot)
    fix = f"Reboot into {state.kernels.boot}." if built else f"Build it: `dkms autoinstall -k {shlex.quote(running)}`."
    return Outcome(FAIL, "The running kernel has no NVIDIA module.", [f"/lib/modules/{running}"], fix)


@check(
    "driver.version_mismatch",
    mended_by="reboot",
    rank=Rank.BASIC,
    conclusive=True,
    blocks_ready=True,
    explains=[
        "health.smi_failed",
        "persistenced.not_running",
        "devices.uvm_not_loaded",
        "fabric.not_running",
        "fabric.imex_not_running",
        "cdi.spec",
        "boot.failed_unit",
    ],
    seen_as=[
        "Failed to initialize NVML: Driver/library version mismatch",
        "NVRM: API mismatch: the client has the version",
    ],
)
def versions(state: State) -> Outcome:
    """The loaded module and the libraries differ in version."""
    driver = state.driver
    if not driver.loaded_version or not driver.library_version:
        return Outcome(SKIP, "There is no loaded module to compare with libraries.")
    if driver.loaded_version == driver.library_version:
        return Outcome(PASS, "The loaded module and the libraries have one version.")
    module = state.kernels.module_for(state.kernels.boot)
    on_disk = module.version if module else "none"
    evidence = [f"loaded: {driver.loaded_version}", f"on disk: {on_disk}", f"libraries: {driver.library_version}"]
    fix = "Reboot." if on_disk == driver.library_version else "Reinstall the driver at one version, then reboot."
    return Outcome(FAIL, "The loaded module and the libraries differ in version.", evidence, fix)


def _smi_hindered(state: State, link: Link) -> bool:
    # nvidia-smi opens the control node and the GPUs' own.
    if link.cause.id in ("devices.missing", "devices.stale"):
        return any(re.match(r"/dev/nvidia(ctl|[0-9])", line) for line in link.cause.evidence)
    return link.cause.id != "devices.uvm_not_loaded"


@check(
    "health.smi_failed",
    blocks_ready=True,
    explains=["boot.failed_unit"],
    follows_if=_smi_hindered,
    seen_as=["Unable to determine the device handle for GPU", "nvidia-smi hangs"],
)
def answers(state: State) -> Outcome:
    """`nvidia-smi` fails or hangs."""
    smi = state.smi
    if smi.status == "not_run":
        return Outcome(SKIP, "nvidia-smi was not run: it is not installed, or the module is not loaded.")
    if smi.status == "ok":
        return Outcome(PASS, "nvidia-smi answers.")
    summary = "nvidia-smi hangs." if smi.status == "timed_out" else "nvidia-smi fails."
    return Outcome(FAIL, summary, [f"nvidia-smi -q -x: {smi.error}"], "Look for NVRM and Xid lines in `dmesg`.")


@check(
    "health.gpu_missing",
    blocks_ready=True,
    explains=["boot.failed_unit"],
    follows_if=same_gpus,
    seen_as=["nvidia-smi lists fewer GPUs than lspci"],
)
def every_gpu(state: State) -> Outcome:
    """A GPU is on the PCI bus, and `nvidia-smi` does not list it."""
    if state.smi.status != "ok":
        return Outcome(SKIP, "There is no list of GPUs from nvidia-smi.")
    listed = {gpu.address for gpu in state.smi.gpus}
    lost = [gpu for gpu in state.own_gpus if gpu.address not in listed and not _objection(state, gpu)]
    if not lost:
        return Outcome(PASS, f"nvidia-smi lists {len(listed)} GPU(s), as the PCI bus does.")
    evidence = [f"{gpu.address}: {gpus.label(gpu.device_id)}, bound to {gpu.driver or 'no driver'}" for gpu in lost]
    fix = "Look for RmInitAdapter and Xid lines in `dmesg`; a lost GPU needs a power cycle."
    return Outcome(FAIL, "A GPU is on the PCI bus, but the driver does not list it.", evidence, fix)


@check("driver.no_second_module", needs=Needs.FILES, takes_image=True, latent=True, explains=["driver.unsupported_gpu"])
def both_module_types(state: State, image: bool) -> Outcome:
    """On a node with both module types, the kernel that will boot lacks the proprietary one, which is a warning on a
    live node whose GPUs do not need it.
    """
    kernels, boot = state.kernels, state.kernels.boot
    if not kernels.second_versions:
        return Outcome(SKIP, "This driver has one module type.")
    if kernels.second_for(boot):
        return Outcome(PASS, f"{boot}, the kernel that will boot, has both module types.")
    found, directory = kernels.get(boot).second, DIRECTORY.format(release=boot)
    evidence = [
        *(f"{SOURCES}/{DKMS_NAME}-{each}" for each in kernels.second_versions),
        f"{found.path}: {found.version} for {found.built_for}" if found else f"nothing in {directory}",
    ]
    summary = f"{boot}, the kernel that will boot, lacks the proprietary modules that V100 and older GPUs need."
    return Outcome(FAIL if image or not state.live or state.needs_proprietary else WARN, summary, evidence, PROVISION)


def summary_line(state: State) -> str:
    driver, module = state.driver, state.module_for_gpus(state.kernels.boot)
    if not state.has_driver:
        return "not installed"
    parts = (
        driver.library_version or driver.loaded_version or "no libraries",
        (module and module.type) or driver.loaded_type,
        "both types on disk" if state.kernels.second_for(state.kernels.boot) else "",
        "loaded" if driver.loaded_version else "not loaded",
        f"module for {state.kernels.boot}" if module else "",
        f"under {driver.root}" if driver.root != "/" else "",
    )
    return ", ".join(filter(None, parts))


def reboot_reasons(state: State) -> list[str]:
    kernels, driver, found = state.kernels, state.driver, []
    at_boot = state.module_for_gpus(kernels.boot)
    if at_boot and devices.held_by_nouveau(state) and driver.nouveau_blocked:
        found.append("nouveau holds a GPU and cannot be unloaded")
    if at_boot and at_boot.version and driver.loaded_version not in ("", at_boot.version):
        found.append(f"driver {driver.loaded_version} is loaded and {at_boot.version} is installed")
    elif at_boot and at_boot.type and driver.loaded_type not in ("", at_boot.type):
        found.append(f"the {driver.loaded_type} modules are loaded and the {at_boot.type} ones are installed")
    if driver.removed and driver.loaded_version:
        found.append(f"driver {driver.loaded_version} was removed and is still loaded")
    if at_boot and not kernels.module_for(kernels.running) and "nvidia_uvm" not in driver.loaded_modules:
        found.append(f"the driver is built for {kernels.boot} and {kernels.running} is running")
    return found
