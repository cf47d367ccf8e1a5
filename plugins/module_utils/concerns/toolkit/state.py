"""The container engines, NVIDIA's toolkit and the CDI specs."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...base.setting import Setting
from ...base.text import is_before
from .catalog import KINDS

# The effects of a fault, worst first. With the last, the engine works, though perhaps not as was meant.
STOPS, NO_CONTAINERS, NO_GPU, RISK = "stops", "no-containers", "no-gpu", "risk"
EFFECTS = (STOPS, NO_CONTAINERS, NO_GPU, RISK)


@frozen
class EngineFault:
    """What keeps a container engine from starting, or from running a GPU container."""

    effect: str
    detail: str  # it names the file
    remedy: str = ""  # empty where the role mends it
    setting: str = ""  # the key that it is about, where the role may set that
    blocks_role: bool = True  # a fault with a remedy stops the role, unless this says otherwise


@frozen
class Docker:
    """dockerd's file and command line, and what the running daemon says."""

    program: str = ""
    config_file: str = "/etc/docker/daemon.json"
    config_error: str = ""
    config_readable: bool = True
    runtime_configured: bool = False
    lost_program: str = ""
    # Options on dockerd's command line that daemon.json has too.
    flag_runtimes: tuple[str, ...] = ()
    flag_default_runtime: str = ""
    flag_features: bool = False
    running: bool = False
    answers: bool = False
    runtimes: tuple[str, ...] = ()
    default_runtime: str = ""
    running_containers: int = 0


@frozen
class Engine:
    """What every engine has in common."""

    name: str
    program: str = ""
    version: str = ""  # not known in a mounted image
    unit: str = ""
    config_file: str = ""
    drop_ins: str = ""  # a directory
    flag_default_runtime: str = ""
    # Whether the fields down to `default_runtime` could be read. For k3s and RKE2, they are as of the last start.
    inspected: bool = False
    config_error: str = ""
    cri_disabled: bool = False
    runtime_configured: bool = False
    default_runtime: str = ""
    lost_program: str = ""  # the nvidia runtime names it, and the toolkit has its own elsewhere
    ignored_files: tuple[str, ...] = ()  # they add the runtime, and the engine does not read them
    systemd_cgroup: dict[str, bool] = field(default_factory=dict)  # containerd's runtimes -> that option
    memlock: Setting | None = None  # the soft limit in bytes that its settings give containers
    faults: tuple[EngineFault, ...] = ()  # beyond `config_error`
    socket: str = ""  # containerd's
    cri_error: str | None = ""  # why the running containerd's CRI plugin did not load; None if it could not be asked
    only_for_docker: bool = False
    serves_kubelet: bool = False  # the node has a kubelet, and no other engine for it
    running: bool = False
    busy: bool = False  # it has containers, or may have
    restart_due: bool = False
    restart_cut_short: bool = False  # a run ended before it saw whether the engine came back
    # Only known of an engine that does not run.
    enabled: bool = False
    keeps_failing: bool = False  # systemd is starting it yet again
    starts_on_demand: bool = False  # its socket listens

    @property
    def reads_cdi(self) -> bool:
        return not is_before(self.version, KINDS[self.name].cdi_since)


@frozen
class Toolkit:
    """NVIDIA's container toolkit: the paths of its programs, and what the role was told."""

    runtime: str = ""
    version: str = ""
    ctk: str = ""
    hook: str = ""
    managed: bool = False  # its packages are ours to hold and upgrade
    compat_disabled_by: str = ""  # the line of its config.toml
    runtimes_off_path: tuple[str, ...] = ()  # runc and crun, when the path has neither
    left_alone: tuple[str, ...] = ()  # the engines that the role was told to leave out
    cdi_declined: bool = False  # the role was told to make no spec


@frozen
class CdiSpec:
    """A file that describes nvidia.com/gpu."""

    path: str
    version: str = ""
    missing: tuple[str, ...] = ()  # files that it mounts and the host lacks
    outdated: bool = False  # we made it, for another driver, toolkit or MIG layout
    names: tuple[str, ...] = ()  # of its devices
    hand_made: bool = False  # it is more than what `nvidia-ctk cdi generate` writes by default
    claims: tuple[str, ...] = ()  # names that ours would hide, if it is hand-made, in /etc/cdi and true of the host


@frozen
class Cdi:
    specs: tuple[CdiSpec, ...] = ()
    managed: bool = False  # our unit is installed
    # NVIDIA's units that bear on the spec, and are not masked: unit -> its file.
    units: dict[str, str] = field(default_factory=dict)
    refresh_enabled: bool = False
    podman_directories: tuple[str, ...] | None = None  # where Podman looks for specs, if its version is known


@frozen
class ToolkitConfig:
    file: str = ""
    settings: tuple[Setting, ...] = ()
    lost: tuple[Setting, ...] = ()  # they name a file, or a driver, that is not there
    error: str = ""  # nvidia-ctk's, when it cannot read the file
    lacks_runc: bool = False  # only CRI-O has a low-level runtime, and the file does not name it
    in_lxc: bool = False
    # Each table and dotted key -> its line, or 0 if it is not alone on one line under its table's header.
    lines: dict[str, int] = field(default_factory=dict)


@frozen
class CdiPath:
    """A device node or a hook's program."""

    spec: str
    path: str
    exists: bool = True
    recorded: str = ""  # major:minor
    found: str = ""

    @property
    def is_renumbered(self) -> bool:
        return bool(self.recorded and self.found) and self.recorded != self.found
