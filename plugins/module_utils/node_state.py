"""What the probes find: plain, frozen data. `gpu_facts` returns it as `ansible_facts.gpunode`."""

from __future__ import annotations

from typing import Any

from .base.finding import Waivers
from .base.frozen import field, frozen
from .base.setting import Setting
from .base.unreadable import Unreadable
from .concerns.apptainer.state import Apptainer
from .concerns.cuda.state import Cuda
from .concerns.dcgm.state import Dcgm, Metrics
from .concerns.driver.state import Build, Library, Sources, Updates
from .concerns.enroot.state import Enroot
from .concerns.fabric.state import Fabric
from .concerns.gdrcopy.state import Gdrcopy
from .concerns.gpudirect.state import Gpudirect
from .concerns.gres.state import Gres, Slurmd
from .concerns.health.state import Health
from .concerns.limits.state import JobLimits, Limits
from .concerns.modules.state import Loading, Peermem
from .concerns.mps.state import Mps
from .concerns.nccl.state import Nccl, NcclJob
from .concerns.next_boot.state import NextBoot
from .concerns.patch.state import Patch
from .concerns.pcie.state import Pcie
from .concerns.persistenced.state import Persistenced
from .concerns.ports.state import Ports
from .concerns.rdma.state import Rdma
from .concerns.roce.state import Roce
from .concerns.seal.state import Identity, Manifest
from .concerns.settings.state import Tuned
from .concerns.toolkit.state import Cdi, CdiPath, Docker, Engine, Toolkit, ToolkitConfig
from .concerns.upgrade.state import Upgrade
from .system.adapters.state import Adapters
from .system.gpus.catalog.gpus import PROPRIETARY
from .system.gpus.state import Census, DeviceNode, Holder, PciDevice, Smi
from .system.kernels.catalog.proprietary_modules import types_for
from .system.kernels.state import Driver, Kernels, ModuleFile
from .system.packages.state import AptSource, Platform
from .system.pcie.state import Place
from .system.permissions.state import Permissions
from .system.stored_config.state import StoredConfig
from .system.systemd.state import Pending, Systemd, UnitLog


@frozen
class Setup:
    """The places that record a version, a path or an owner, which only the doctor compares."""

    updates: Updates = field(default_factory=Updates)
    sources: Sources = field(default_factory=Sources)
    build: Build = field(default_factory=Build)
    loading: Loading = field(default_factory=Loading)
    libraries: tuple[Library, ...] = ()
    permissions: Permissions = field(default_factory=Permissions)
    toolkit: ToolkitConfig = field(default_factory=ToolkitConfig)
    kubelet_cgroups: Setting | None = None
    cdi_paths: tuple[CdiPath, ...] = ()
    unknown_users: dict[str, str] = field(default_factory=dict)  # an owner of persistenced -> its --user
    gres_files: tuple[Setting, ...] = ()  # each device that Slurm's gres.conf gives this node


@frozen
class State:
    live: bool = True
    platform: Platform = field(default_factory=Platform)
    apt_sources: tuple[AptSource, ...] = ()
    gpus: tuple[PciDevice, ...] = ()
    nvswitches: tuple[PciDevice, ...] = ()
    census: Census = field(default_factory=Census)
    waivers: Waivers = field(default_factory=Waivers)
    kernels: Kernels = field(default_factory=Kernels)
    driver: Driver = field(default_factory=Driver)
    devices: tuple[DeviceNode, ...] = ()
    gpu_holders: tuple[Holder, ...] = ()  # processes with a device node open; in the facts, not in a bundle
    smi: Smi = field(default_factory=Smi)
    systemd: Systemd = field(default_factory=Systemd)
    persistenced: Persistenced = field(default_factory=Persistenced)
    fabric: Fabric = field(default_factory=Fabric)
    peermem: Peermem = field(default_factory=Peermem)
    engines: tuple[str, ...] = ()
    engine_details: dict[str, Engine] = field(default_factory=dict)
    docker: Docker = field(default_factory=Docker)
    toolkit: Toolkit = field(default_factory=Toolkit)
    cdi: Cdi = field(default_factory=Cdi)
    parts: dict[str, StoredConfig] = field(default_factory=dict)  # those that the node has anything of
    mps: Mps = field(default_factory=Mps)
    tuned: Tuned = field(default_factory=Tuned)
    mig_managers: tuple[str, ...] = ()  # other than ours
    dcgm: Dcgm = field(default_factory=Dcgm)
    adapters: Adapters = field(default_factory=Adapters)
    places: dict[str, Place] = field(default_factory=dict)  # of the GPUs and the adapters, by address
    ports: Ports = field(default_factory=Ports)
    pcie: Pcie = field(default_factory=Pcie)
    roce: Roce = field(default_factory=Roce)
    limits: Limits = field(default_factory=Limits)
    gpudirect: Gpudirect = field(default_factory=Gpudirect)
    rdma: Rdma = field(default_factory=Rdma)
    gdrcopy: Gdrcopy = field(default_factory=Gdrcopy)
    nccl: Nccl = field(default_factory=Nccl)
    nccl_job: NcclJob = field(default_factory=NcclJob)
    enroot: Enroot = field(default_factory=Enroot)
    apptainer: Apptainer = field(default_factory=Apptainer)
    pending: Pending = field(default_factory=Pending)
    upgrade: Upgrade = field(default_factory=Upgrade)
    patch: Patch = field(default_factory=Patch)
    manifest: Manifest = field(default_factory=Manifest)
    identity: Identity = field(default_factory=Identity)
    cuda: Cuda = field(default_factory=Cuda)
    next_boot: NextBoot | None = None
    setup: Setup | None = None
    health: Health | None = None
    gres: Gres | None = None
    slurmd: Slurmd | None = None
    job_limits: JobLimits | None = None
    dcgm_metrics: Metrics | None = None
    unit_logs: dict[str, UnitLog] = field(default_factory=dict)  # of failed units; only the doctor reads them
    gaps: tuple[Unreadable, ...] = ()

    @property
    def own_gpus(self) -> tuple[PciDevice, ...]:
        """The GPUs that are not set aside for virtual machines."""
        return tuple(gpu for gpu in self.gpus if not gpu.set_aside)

    @property
    def needs_proprietary(self) -> bool:
        return types_for(gpu.device_id for gpu in self.own_gpus) == {PROPRIETARY}

    def module_for_gpus(self, release: str) -> ModuleFile | None:
        """Of a kernel that has both types, the one that this machine loads."""
        second = self.kernels.second_for(release) if self.needs_proprietary else None
        return second or self.kernels.module_for(release)

    def stored_config(self, concern: str) -> dict[str, Any]:
        """The config that the node keeps for this optional concern. Empty if there is none, or a damaged one."""
        return self.parts.get(concern, StoredConfig()).config

    def starts_at_boot(self, unit: str) -> bool:
        return self.next_boot is not None and unit in self.next_boot.ordering

    @property
    def has_module_files(self) -> bool:
        return any(kernel.module for kernel in self.kernels.installed)

    def is_built_for(self, release: str) -> bool:
        """This kernel has the modules that CUDA needs, at the libraries' version."""
        module = self.kernels.module_for(release)
        return (
            module is not None and "nvidia-uvm" in module.companions and module.version == self.driver.library_version
        )

    @property
    def has_driver(self) -> bool:
        return bool(self.driver.loaded_version or self.driver.library_version or self.has_module_files)


def setup_of(state: State) -> Setup:
    return state.setup or Setup()
