"""The lines of gres.conf, the Gres= that slurm.conf must have for them, and when the file must not be written."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterator, Sequence

from ...base.errors import NodeError
from ...base.frozen import frozen
from ...base.text import is_before
from ...system.gpus.state import SmiGpu
from ..mig.layout import UNKNOWN_MINOR
from . import catalog
from .config import AUTO, NONE, NUMA, PREFIX, REPLACE, SOCKET, GresConfig
from .state import CpuGroup, GresFile, Topology

NOTICE = "# It is written anew at every boot. Once it is edited, gpunode leaves it alone and fails."
MOST_JOBS = 8
INCLUDE = f"set {PREFIX}path to a local file, and name that in an Include line"
CAPABILITY = "/dev/nvidia-caps/nvidia-cap"
UNKNOWN_CAPABILITY = f"{CAPABILITY}N"


@frozen
class Device:
    """What Slurm counts as one GPU."""

    type: str
    files: tuple[str, ...]
    cores: str


def model_type(name: str) -> str:
    """A model's Type=, such as a100 for NVIDIA A100-SXM4-40GB. Slurm requires a part of the name that it detects."""
    words = re.sub(r"^(?:(?:nvidia|tesla)_)+", "", re.sub(r"\W+", "_", name.lower(), flags=re.ASCII).strip("_"))
    short = re.match(r"[a-z][a-z_]*(?:[0-9][a-z0-9]*)?", words)
    return short.group() if short else "nvidia"


def _sockets(topology: Topology, cores: str) -> Sequence[CpuGroup]:
    """The sockets as Slurm sees them, or none in doubt: a wrong Cores= drains the node, and no Cores= never does."""
    if cores == AUTO:
        if "l3cache_as_socket" in topology.parameters:
            return ()
        groups = _sockets(topology, NUMA if "numa_node_as_socket" in topology.parameters else SOCKET)
        declared = topology.declared_cores
        return groups if declared is None or any(each.cores in declared for each in groups) else ()
    groups = {SOCKET: topology.sockets, NUMA: topology.numa_nodes, NONE: ()}[cores]
    return groups if len(groups) > 1 and len({each.cores for each in groups}) == 1 else ()


def cores_of(topology: Topology, cores: str, address: str) -> str:
    """A GPU's Cores=. Slurm numbers cores socket by socket, whatever the kernel calls them."""
    near, sockets = set(topology.near.get(address, ())), _sockets(topology, cores)
    touched = [index for index, each in enumerate(sockets) if near.intersection(each.cpus)]
    if len(touched) != 1:
        return ""
    size = sockets[0].cores
    return f"{touched[0] * size}-{(touched[0] + 1) * size - 1}"


def _devices(gpu: SmiGpu, topology: Topology, config: GresConfig) -> Iterator[Device]:
    """The whole GPU, or in MIG mode its instances."""
    if gpu.minor is None:
        raise NodeError(f"nvidia-smi gives no minor number for {gpu.address}. `gpunode doctor` names the cause.")
    kind = {AUTO: model_type(gpu.name), NONE: ""}.get(config.type, config.type)
    node, cores = f"/dev/nvidia{gpu.minor}", cores_of(topology, config.cores, gpu.address)
    if not gpu.mig:
        yield Device(kind, (node,), cores)
    for each in gpu.mig_devices:
        minors = (each.gpu_instance_minor, each.compute_instance_minor)
        if None in minors or not each.profile:
            raise NodeError(
                f"MIG device {each.index} of {gpu.address} is not fully there. Is its layout being changed?"
            )
        capabilities = (UNKNOWN_CAPABILITY if minor == UNKNOWN_MINOR else f"{CAPABILITY}{minor}" for minor in minors)
        yield Device(kind and f"{kind}_{each.profile}", (node, *capabilities), cores)


def devices(gpus: Sequence[SmiGpu], topology: Topology, config: GresConfig) -> list[Device]:
    """The devices in PCI order, as CUDA counts: a job's CUDA_VISIBLE_DEVICES is its GPU's place in the file."""
    in_order = sorted(gpus, key=lambda gpu: (len(gpu.address), gpu.address))  # a longer domain is a higher one
    return [each for gpu in in_order for each in _devices(gpu, topology, config)]


def _shared(found: Sequence[Device], config: GresConfig) -> list[Device]:
    return [each for each in found if config.mps and len(each.files) == 1]


def lines(found: Sequence[Device], config: GresConfig) -> list[str]:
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
    return written + [f"Name=mps Count={config.mps} File={each.files[0]}" for each in _shared(found, config)]


def in_force(content: str) -> list[str]:
    """The lines of a file that are neither empty nor comments."""
    stripped = (line.strip() for line in content.splitlines())
    return [line for line in stripped if line and not line.startswith("#")]


def gres(found: Sequence[Device], config: GresConfig) -> str:
    """The value of Gres= in the node's line of slurm.conf."""
    counts = Counter(f"gpu:{each.type}".rstrip(":") for each in found)
    counts["mps"] = config.mps * len(_shared(found, config))
    return ",".join(f"{name}:{count}" for name, count in counts.items() if count)


def content(found: Sequence[Device], config: GresConfig) -> str:
    summary = [f"# Gres={gres(found, config)}"] if found else []
    return catalog.signed("".join(f"{line}\n" for line in (NOTICE, *summary, *lines(found, config))))


def require_writable(file: GresFile, config: GresConfig) -> None:
    if file.network_file_system:
        raise NodeError(
            f"{file.path} is on {file.network_file_system}, where other nodes may read it, and is left alone. "
            f"To describe this node's GPUs, {INCLUDE} of the shared one."
        )
    if file.ownership in (catalog.THEIRS, catalog.EDITED) and config.on_conflict != REPLACE:
        cause = "has been edited" if file.ownership == catalog.EDITED else "is someone else's"
        shared = ", describes other nodes too" if re.search(r"(?im)^[ \t]*NodeName[ \t]*=", file.text) else ""
        raise NodeError(
            f"{file.path} {cause}{shared}, and is left alone. {PREFIX}on_conflict: replace keeps a backup and "
            f"replaces it. To keep its lines, {INCLUDE}."
        )


def require_known_keys(version: str, content: str) -> None:
    """Refuses a file that this slurmd would die of. One that lists no GPU yet gets its Flags= at the next boot."""
    for key, first in catalog.FIRST_WITH_KEY.items():
        if version and is_before(version, first) and (key == "Flags" or f" {key}=" in content):
            raise NodeError(
                f"gres.conf would have {key}=, which came with Slurm {first}, so this node's slurmd {version} would "
                f"not start. Upgrade Slurm, or set {PREFIX}enabled: false and write the file yourself."
            )


def require_no_jobs(path: str, job_ids: Sequence[str]) -> None:
    if job_ids:
        shown = ", ".join(job_ids[:MOST_JOBS]) + (" and others" if len(job_ids) > MOST_JOBS else "")
        raise NodeError(
            f"{path} would change under running Slurm jobs: {shown}. When slurmd next reads it, as at any "
            "`scontrol reconfigure`, Slurm kills the jobs whose GPUs differ. Drain the node and run again, "
            "or set gpunode_interrupt_jobs: true (interrupt_jobs, for the module)."
        )
