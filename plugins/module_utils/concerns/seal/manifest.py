"""What an image says of itself: where it will not work, its manifest and tags, and its CycloneDX SBOM."""

from __future__ import annotations

import json
import uuid
from typing import Any, Sequence
from urllib.parse import quote

from ...base.frozen import frozen
from ...base.layout import COLLECTION_VERSION
from ...node_state import State
from ...system.gpus.catalog import gpus
from ...system.gpus.catalog.fabric import IMEX, MANAGER, NVLSM
from ...system.packages.catalog import family
from ...system.waivers.config import as_data
from . import catalog
from .state import Installed

FABRIC = {"fabric_manager": MANAGER, "imex": IMEX}

# os-release's ID -> the vendor in a package URL, where scanners know another name.
VENDORS = {"rhel": "redhat"}


@frozen
class Limit:
    id: str
    machines_with: str  # in a few words, for the verdict
    reason: str
    remedy: str


def _runs(state: State, model: str) -> bool:
    """Whether the image runs this model. An unknown module type counts as either: a unit may choose one at boot."""
    kernels, version = state.kernels, state.driver.library_version
    modules = (kernels.module_for(kernels.boot), kernels.second_for(kernels.boot))
    types = [each.type for each in modules if each] or [""]
    fits = any(not gpus.objection(gpus.MODELS[model][0], gpus.branch_of(version), each) for each in types)
    return fits and family.version_key(version) >= family.version_key(gpus.FIRST_VERSION.get(model, ""))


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
    # DKMS signs with a key that it makes on the builder, so a signature alone proves nothing.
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
    """Whether the image has a driver, without which nothing can be said of its limits."""
    return bool(state.driver.library_version) and state.driver.root == "/"


def limits_of(state: State) -> list[Limit]:
    if not has_own_driver(state):
        return []
    return [limit for limit in (_fabric(state), _secure_boot(state), _models(state)) if limit]


def limited_machines(limits: list[Limit]) -> str:
    *first, last = (limit.machines_with for limit in limits)
    return f"machines with {', '.join(first)} or {last}" if first else f"machines with {last}"


def versions(state: State, with_rdma: bool = True) -> dict[str, str]:
    """The versions of the software that is installed, as the next boot will have them."""
    modules = (state.kernels.module_for(state.kernels.boot), state.kernels.second_for(state.kernels.boot))
    packaged = state.platform.packages.get("nvidia-container-toolkit-base")
    found = {
        "kernel": state.kernels.boot,
        "driver": state.driver.library_version,
        "module_type": "+".join(each.type for each in modules if each and each.type),
        **{name: state.fabric.installed.get(component, "") for name, component in FABRIC.items()},
        "container_toolkit": packaged.version.rpartition("-")[0] if packaged else state.toolkit.version,
        "rdma_stack": f"{state.rdma.kind} {state.rdma.version}".strip() if with_rdma else "",
    }
    return {name: version for name, version in found.items() if version}


def packages(state: State) -> dict[str, str]:
    """NVIDIA's packages. The SBOM has all the others."""
    return {name: each.version for name, each in state.platform.packages.items() if family.matches(family.NAME, name)}


def document(state: State, created: str, target_gpus: Sequence[str], kept: Sequence[str]) -> dict[str, Any]:
    platform = state.platform
    return {
        "schema": catalog.MANIFEST_SCHEMA,
        "created": created,
        "collection": COLLECTION_VERSION,
        "system": {"id": platform.id, "version": platform.version, "architecture": platform.architecture},
        "versions": versions(state),
        "target_gpus": list(target_gpus),
        "limits": {each.id: each.reason for each in limits_of(state)},
        "packages": dict(sorted(packages(state).items())),
        "kept": list(kept),
        "waivers": as_data(state.waivers.entries),
    }


def remarks(described: dict[str, Any]) -> list[str]:
    """Where the image will not work, for the bake's summary."""
    return [f"Limit of this image: {reason}" for reason in described["limits"].values()]


def tags(described: dict[str, Any]) -> dict[str, str]:
    system = described["system"]
    named = {
        **described["versions"],
        "system": f"{system['id']}-{system['version']}",
        "collection": described["collection"],
        "target_gpus": " ".join(described["target_gpus"]),
        "limits": " ".join(described["limits"]),
    }
    return {catalog.TAG_PREFIX + name: value[: catalog.MAX_TAG_LENGTH] for name, value in named.items() if value}


def package_url(package: Installed, system: dict[str, str]) -> str:
    """A package's purl, in which an rpm's epoch is a qualifier and a deb's is part of the version."""
    epoch, __, version = package.version.rpartition(":") if package.format == "rpm" else ("", "", package.version)
    qualifiers = {
        "arch": package.architecture,
        "distro": f"{system['id']}-{system['version']}",
        "epoch": epoch,
        "upstream": package.source,  # advisories name the source package
    }
    query = "&".join(f"{key}={quote(value)}" for key, value in qualifiers.items() if value)
    vendor = VENDORS.get(system["id"], system["id"])
    return f"pkg:{package.format}/{vendor}/{quote(package.name)}@{quote(version, safe=':')}?{query}"


def _component(kind: str, name: str, version: str, url: str) -> dict[str, str]:
    return {"type": kind, "bom-ref": url, "name": name, "version": version, "purl": url}


def sbom_document(described: dict[str, Any], installed: Sequence[Installed]) -> dict[str, Any]:
    system, driver = described["system"], described["versions"].get("driver")
    packages = {package_url(each, system): each for each in installed}
    components = [
        {"type": "operating-system", "bom-ref": "system", "name": system["id"], "version": system["version"]},
        *(_component("library", each.name, each.version, url) for url, each in sorted(packages.items())),
    ]
    if driver:  # by itself too, since no package shows a runfile's or a vendor's
        components.append(_component("device-driver", "nvidia-driver", driver, f"pkg:generic/nvidia-driver@{driver}"))
    tool = {"type": "application", "name": catalog.COLLECTION, "version": described["collection"]}
    image = {"type": "platform", "bom-ref": "image", "name": f"{system['id']}-{system['version']}-gpu"}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": catalog.CYCLONEDX_VERSION,
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([described, components])).urn,
        "version": 1,
        "metadata": {"timestamp": described["created"], "tools": {"components": [tool]}, "component": image},
        "components": components,
    }
