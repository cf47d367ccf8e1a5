"""What an image says of itself: the manifest, and the tags that follow from it."""

from __future__ import annotations

from typing import Any, Sequence

from ..catalog import family, manifest
from ..catalog.fabric import IMEX, MANAGER
from ..state.node import State
from . import image_limits

FABRIC = {"fabric_manager": MANAGER, "imex": IMEX}


def versions(state: State) -> dict[str, str]:
    """Of the parts that there are, as the next boot will have them."""
    modules = (state.kernels.module_for(state.kernels.boot), state.kernels.second_for(state.kernels.boot))
    packaged = state.platform.packages.get("nvidia-container-toolkit-base")
    found = {
        "kernel": state.kernels.boot,
        "driver": state.driver.library_version,
        "module_type": "+".join(each.type for each in modules if each and each.type),
        **{name: state.fabric.installed.get(component, "") for name, component in FABRIC.items()},
        "container_toolkit": packaged.version.rpartition("-")[0] if packaged else state.toolkit.version,
    }
    return {name: version for name, version in found.items() if version}


def packages(state: State) -> dict[str, str]:
    """NVIDIA's. The SBOM has all the others."""
    return {name: each.version for name, each in state.platform.packages.items() if family.matches(family.NAME, name)}


def document(state: State, created: str, target_gpus: Sequence[str], kept: Sequence[str]) -> dict[str, Any]:
    platform = state.platform
    return {
        "schema": manifest.SCHEMA,
        "created": created,
        "collection": manifest.COLLECTION_VERSION,
        "system": {"id": platform.id, "version": platform.version, "architecture": platform.architecture},
        "versions": versions(state),
        "target_gpus": list(target_gpus),
        "limits": {each.id: each.reason for each in image_limits.of(state)},
        "packages": dict(sorted(packages(state).items())),
        "kept": list(kept),
    }


def remarks(described: dict[str, Any]) -> list[str]:
    """Where the image will not work, for the bake's last words."""
    return list(described["limits"].values())


def tags(described: dict[str, Any]) -> dict[str, str]:
    system = described["system"]
    named = {
        **described["versions"],
        "system": f"{system['id']}-{system['version']}",
        "collection": described["collection"],
        "target_gpus": " ".join(described["target_gpus"]),
        "limits": " ".join(described["limits"]),
    }
    return {manifest.TAG_PREFIX + name: value[: manifest.MAX_TAG_LENGTH] for name, value in named.items() if value}
