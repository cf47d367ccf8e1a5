"""The machines on which a sound image will not work."""

from __future__ import annotations

from dataclasses import dataclass

from ..catalog import family, gpus
from ..catalog.fabric import MANAGER, NVLSM
from ..catalog.family import version_key
from ..state.node import State


@dataclass(frozen=True)
class Limit:
    id: str
    machines_with: str  # in a few words, for the verdict
    reason: str
    remedy: str


def _runs(state: State, model: str) -> bool:
    """An unknown module type counts as either: a vendor's unit may choose one at boot."""
    kernels, version = state.kernels, state.driver.library_version
    modules = (kernels.module_for(kernels.boot), kernels.second_for(kernels.boot))
    types = [each.type for each in modules if each] or [""]
    fits = any(not gpus.objection(gpus.MODELS[model][0], gpus.branch_of(version), each) for each in types)
    return fits and version_key(version) >= version_key(gpus.FIRST_VERSION.get(model, ""))


def _fabric(state: State) -> Limit | None:
    if state.fabric.left_alone:
        return None
    if MANAGER not in state.fabric.installed or state.fabric.unit(MANAGER).masked:
        return Limit(
            "nvswitch",
            "NVSwitches",
            "CUDA fails with error 802 on machines with NVSwitches, such as p4d and p5: no Fabric Manager will start.",
            "For NVSwitches, name the GPUs in gpunode_target_gpus.",
        )
    if NVLSM not in state.fabric.installed and _runs(state, "B200"):
        return Limit(
            "nvlink5",
            "NVLink 5 switches",
            "CUDA fails with error 802 on HGX B200 and B300, such as p6-b200: the image has no NVLSM.",
            "For NVLink 5, name B200 or B300 in gpunode_target_gpus.",
        )
    return None


def _secure_boot(state: State) -> Limit | None:
    """DKMS signs with a key that it makes on the builder, so a signature alone proves nothing."""
    module, platform = state.kernels.module_for(state.kernels.boot), state.platform
    if not module:
        return None
    packaged = any(family.matches(family.PRECOMPILED, name) for name in platform.driver_packages)
    from_distribution = platform.record.precompiled or (packaged and "/dkms/" not in module.path)
    if module.signing_serial and (from_distribution or platform.record.certificate):
        return None
    if module.signing_serial:
        reason = "Secure Boot rejects the modules, unless the machine has enrolled the builder's own key."
    elif module.type:
        reason = "Secure Boot rejects the modules: they are not signed."
    else:
        reason = "Secure Boot may reject the modules: no signature could be read from them."
    remedy = (
        "For Secure Boot, bake with nvidia_driver_signing_key and enrol its certificate, or with "
        "nvidia_driver_secure_boot: true where the distribution has signed modules."
    )
    return Limit("secure_boot", "Secure Boot", reason, remedy)


def _models(state: State) -> Limit | None:
    others = [model for model in gpus.MODELS if not _runs(state, model)]
    if not others:
        return None
    reason = f"Driver {state.driver.library_version}, with the image's modules, does not run: {', '.join(others)}."
    return Limit("gpu_models", "some GPU models", reason, "For another GPU, name it in gpunode_target_gpus.")


def has_own_driver(state: State) -> bool:
    """Without one, nothing can be said of an image's limits."""
    return bool(state.driver.library_version) and state.driver.root == "/"


def of(state: State) -> list[Limit]:
    if not has_own_driver(state):
        return []
    return [limit for limit in (_fabric(state), _secure_boot(state), _models(state)) if limit]


def machines(limits: list[Limit]) -> str:
    *first, last = (limit.machines_with for limit in limits)
    return f"machines with {', '.join(first)} or {last}" if first else f"machines with {last}"
