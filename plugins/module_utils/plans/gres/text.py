"""The lines of gres.conf, and the Gres= that slurm.conf must have for them."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Iterator, Sequence

from ...catalog import slurm
from ...errors import NodeError
from ...state.hardware import SmiGpu
from ...state.slurm import CpuGroup, Topology
from ..mig.outlook import UNKNOWN_MINOR
from .wish import AUTO, NONE, NUMA, SOCKET, Wish

NOTICE = "# It is written anew at every boot. Once it is edited, gpunode leaves it alone and fails."


@dataclass(frozen=True)
class Device:
    """What Slurm counts as one GPU."""

    type: str
    files: tuple[str, ...]
    cores: str


def model_type(name: str) -> str:
    """a100 from NVIDIA A100-SXM4-40GB. It is a part of the name that AutoDetect finds, as Slurm requires."""
    words = re.sub(r"^(?:(?:nvidia|tesla)_)+", "", re.sub(r"\W+", "_", name.lower(), flags=re.ASCII).strip("_"))
    short = re.match(r"[a-z][a-z_]*(?:[0-9][a-z0-9]*)?", words)
    return short.group() if short else "nvidia"


def _sockets(topology: Topology, cores: str) -> Sequence[CpuGroup]:
    """As Slurm sees them. Cores= that are not exactly one of those drain the node, and no Cores= never does."""
    if cores == AUTO:
        if "l3cache_as_socket" in topology.parameters:
            return ()
        groups = _sockets(topology, NUMA if "numa_node_as_socket" in topology.parameters else SOCKET)
        declared = topology.declared_cores
        return groups if declared is None or any(each.cores in declared for each in groups) else ()
    groups = {SOCKET: topology.sockets, NUMA: topology.numa_nodes, NONE: ()}[cores]
    return groups if len(groups) > 1 and len({each.cores for each in groups}) == 1 else ()


def cores_of(topology: Topology, cores: str, address: str) -> str:
    """Slurm numbers cores socket by socket, whatever the kernel calls them."""
    near, sockets = set(topology.near.get(address, ())), _sockets(topology, cores)
    touched = [index for index, each in enumerate(sockets) if near.intersection(each.cpus)]
    if len(touched) != 1:
        return ""
    size = sockets[0].cores
    return f"{touched[0] * size}-{(touched[0] + 1) * size - 1}"


def _devices(gpu: SmiGpu, topology: Topology, wish: Wish) -> Iterator[Device]:
    """A GPU in MIG mode is of use only through its instances."""
    if gpu.minor is None:
        raise NodeError(f"nvidia-smi gives no minor number for {gpu.address}. `gpunode doctor` names the cause.")
    kind = {AUTO: model_type(gpu.name), NONE: ""}.get(wish.type, wish.type)
    node, cores = f"/dev/nvidia{gpu.minor}", cores_of(topology, wish.cores, gpu.address)
    if not gpu.mig:
        yield Device(kind, (node,), cores)
    for each in gpu.mig_devices:
        minors = (each.gpu_instance_minor, each.compute_instance_minor)
        if None in minors or not each.profile:
            raise NodeError(
                f"MIG device {each.index} of {gpu.address} is not fully there. Is its layout being changed?"
            )
        capabilities = (f"/dev/nvidia-caps/nvidia-cap{'N' if minor == UNKNOWN_MINOR else minor}" for minor in minors)
        yield Device(kind and f"{kind}_{each.profile}", (node, *capabilities), cores)


def devices(gpus: Sequence[SmiGpu], topology: Topology, wish: Wish) -> list[Device]:
    """Along the PCI bus, as CUDA counts: a job's CUDA_VISIBLE_DEVICES is its GPU's place in the file."""
    return [each for gpu in sorted(gpus, key=lambda gpu: gpu.address) for each in _devices(gpu, topology, wish)]


def _shared(found: Sequence[Device], wish: Wish) -> list[Device]:
    return [each for each in found if wish.mps and len(each.files) == 1]


def lines(found: Sequence[Device], wish: Wish) -> list[str]:
    written = []
    for device in found:
        settings = {
            "Name": "gpu",
            "Type": device.type,
            "MultipleFiles" if device.files[1:] else "File": ",".join(device.files),
            "Cores": device.cores,
            "Flags": "nvidia_gpu_env",  # or the variables of AMD's and Intel's GPUs are set as well
        }
        written.append(" ".join(f"{key}={value}" for key, value in settings.items() if value))
    return written + [f"Name=mps Count={wish.mps} File={each.files[0]}" for each in _shared(found, wish)]


def in_force(content: str) -> list[str]:
    """The lines of a file that are neither empty nor comments."""
    stripped = (line.strip() for line in content.splitlines())
    return [line for line in stripped if line and not line.startswith("#")]


def gres(found: Sequence[Device], wish: Wish) -> str:
    """The value of Gres= in the node's line of slurm.conf."""
    counts = Counter(f"gpu:{each.type}".rstrip(":") for each in found)
    counts["mps"] = wish.mps * len(_shared(found, wish))
    return ",".join(f"{name}:{count}" for name, count in counts.items() if count)


def content(found: Sequence[Device], wish: Wish) -> str:
    summary = [f"# Gres={gres(found, wish)}"] * bool(found)
    return slurm.signed("".join(f"{line}\n" for line in (NOTICE, *summary, *lines(found, wish))))
