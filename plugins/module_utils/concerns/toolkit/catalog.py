"""NVIDIA's container toolkit, its CDI spec and the container engines: versions, files and units."""

from __future__ import annotations

import posixpath
import re

from ...base.frozen import frozen
from ...base.layout import OPERATOR_DIRECTORY, PODMAN_DROP_INS
from ...base.text import is_before

ROLE = "nvidia_container_toolkit"

# The first release without CVE-2026-24260.
SECURITY_FLOOR = "1.19.1"
# It stopped mounting an image's forward-compatibility libraries, and 1.17.5 brought them back.
WITHOUT_FORWARD_COMPATIBILITY = "1.17.4"
HAS_CONFIG_COMMAND = "1.14"
# Before it, config.toml had to name ldconfig or ldconfig.real exactly.
FINDS_LDCONFIG = "1.14.4"
# From here on, an ldconfig that is not the host's keeps every container from starting, unless a feature allows it.
WANTS_HOST_LDCONFIG = "1.17.3"
HAS_DEV_ROOT = "1.15"
# From here on, a spec has additionalGids, which needs CDI 0.7, if one of its nodes is for a group only.
WRITES_CDI_07 = "1.19"
NO_ADDITIONAL_GIDS = "no-additional-gids-for-device-nodes"

# Packages that need the exact version of the four, and those that the four have replaced.
FOLLOWERS = ("nvidia-container-toolkit-operator-extensions", "libnvidia-container-dev", "libnvidia-container-devel")
OWNS_DAEMON_JSON = "nvidia-docker2"
SUPERSEDED = ("nvidia-container-runtime", "nvidia-container-runtime-hook", OWNS_DAEMON_JSON)

RECORD = "/var/lib/gpunode/toolkit.json"
RECORD_SCHEMA = 1
CONFIG = "/etc/nvidia-container-runtime/config.toml"
ROOT_OPTION, RUNTIMES_OPTION = "nvidia-container-cli.root", "nvidia-container-runtime.runtimes"
# The role sets these by itself. The record names those of them that a user has given a value.
DERIVED_OPTIONS = (ROOT_OPTION, RUNTIMES_OPTION)
USER_OPTION = "nvidia-container-cli.user"
# Those that the doctor's fixes set.
FIXED_OPTIONS = (*DERIVED_OPTIONS, USER_OPTION)
LDCONFIG_OPTION, ANY_LDCONFIG_OPTION = "nvidia-container-cli.ldconfig", "features.allow-ldconfig-from-container"
# What a value must be, how it is then written, and the options that take it (the toolkit's api/config/v1).
OPTION_TYPES = (
    (
        "true or false",
        "true|false",
        r"disable-require|accept-nvidia-visible-devices-(envvar-when-unprivileged|as-volume-mounts)"
        r"|nvidia-container-cli\.(load-kmods|no-pivot|no-cgroups)|nvidia-container-runtime-hook\.skip-mode-detection"
        r"|features\.(allow-(ldconfig|cuda-compat-libs)-from-container)"
        r"|features\.disable-(cuda-compat-lib-hook|imex-channel-creation)",
    ),
    (
        "text in quotes",
        "[\"']",
        r"swarm-resource|supported-driver-capabilities|nvidia-container-cli\.(root|path|debug|ldcache|user|ldconfig)"
        r"|nvidia-container-runtime\.(debug|log-level|mode|modes\.cdi\.default-kind)"
        r"|(nvidia-ctk|nvidia-container-runtime-hook)\.path",
    ),
    (
        "a list",
        r"\[",
        r"nvidia-container-cli\.environment"
        r"|nvidia-container-runtime\.(runtimes|modes\.cdi\.(spec-dirs|annotation-prefixes))",
    ),
)
OPTIONS_RECORD = "/var/lib/gpunode/toolkit-options.json"
OPERATOR_CONFIG = f"{OPERATOR_DIRECTORY}/.config/nvidia-container-runtime/config.toml"
# CRI-O's packages keep their own copies here, off the path that nvidia-container-runtime searches.
CRIO_RUNTIMES = ("/usr/libexec/crio/crun", "/usr/libexec/crio/runc")

NVIDIA_URL = "https://nvidia.github.io/libnvidia-container"
APT_REPOSITORY = "/etc/apt/sources.list.d/gpunode-container-toolkit.sources"
APT_KEY = "/etc/apt/keyrings/gpunode-container-toolkit.asc"
DNF_ID = "gpunode-container-toolkit"
DNF_REPOSITORY = f"/etc/yum.repos.d/{DNF_ID}.repo"
DNF_KEY = f"/etc/pki/rpm-gpg/{DNF_ID}.asc"

STATIC_SPECS, BOOT_SPECS = "/etc/cdi", "/var/run/cdi"
# The name that nvidia-cdi-refresh uses too, so that there is one spec whoever made it last.
SPEC = f"{BOOT_SPECS}/nvidia.yaml"
# With some settings nvidia-ctk writes more, such as nvidia.coherent.yaml, each for a kind of its own.
OWN_SPECS = "nvidia*.yaml"
CDI_KIND = "nvidia.com/gpu"
UUID_NAME = re.compile(r"(?:GPU|MIG)-[0-9a-f-]{36}")
GENERATED_NAME = re.compile(rf"all|[0-9]+(?::[0-9]+)?|{UUID_NAME.pattern}")
# What the name strategy type-index gives.
TYPED_NAME = re.compile(r"gpu[0-9]+|mig[0-9]+:[0-9]+")
CDI_DROP_IN = "zz-gpunode-cdi.conf"
REFRESH_SERVICE, REFRESH_PATH = "nvidia-cdi-refresh.service", "nvidia-cdi-refresh.path"
REFRESH_SETTINGS = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
MIG_MANAGER = "nvidia-mig-manager.service"
GENERATE_TIMEOUT = 120

# Podman 5.5 began to heed cdi_spec_dirs, whose default lacked BOOT_SPECS until 5.6.
PODMAN_HAS_SPEC_SETTING, PODMAN_READS_BOOT_SPECS_AGAIN = "5.5", "5.6"
PODMAN_SETTINGS = ("/usr/share/containers/containers.conf", "/etc/containers/containers.conf")
PODMAN_DROP_IN = f"{PODMAN_DROP_INS}/50-gpunode-cdi.conf"

# They are installed together, at one version.
TOOLKIT_PACKAGES = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)

DOCKER, CONTAINERD, CRIO, PODMAN, K3S, RKE2 = "docker", "containerd", "crio", "podman", "k3s", "rke2"
RANCHER = (K3S, RKE2)
SPELLINGS = {"cri-o": CRIO}
RUNTIME = "nvidia"
RUNTIME_PROGRAM = "nvidia-container-runtime"
RUNC, RUNC_V2, CONMON = "runc", "io.containerd.runc.v2", "conmon"
# containerd's CRI plugin in version 2 of its file, and from version 3.
CRI_2, CRI_3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
CRI_NAMES = ("cri", CRI_2, CRI_3)
# Before the first, an import replaces a plugin's whole table. From the second, each file has a version of its own.
MERGES_IMPORTS, MIGRATES_EACH_FILE = "2.1", "2.3"
RESTART_POLICIES = ("when_idle", "always", "never")

MAX_SIZE = 1024 * 1024
MAX_FILES = 256
ENGINE_RECORD = "/var/lib/gpunode/engines/{name}.json"
# Both hold only for the run of the engine that they name.
RESTART_DUE = "/run/gpunode/{name}-restart-due"
WAY_BACK = "/run/gpunode/{name}-way-back.json"
RESTARTING = "/run/gpunode/{name}-restarting"


@frozen
class Kind:
    """What is known of one engine."""

    title: str
    program: str
    cdi_since: str
    cdi_07_since: str
    units: tuple[str, ...] = ()
    config_file: str = ""
    monitor: str = ""  # the process that stays with each container
    finds_toolkit_at_start: bool = False


SHIM = "containerd-shim"
K3S_UNITS, RKE2_UNITS = ("k3s.service", "k3s-agent.service"), ("rke2-server.service", "rke2-agent.service")
KINDS = {
    DOCKER: Kind("Docker", "dockerd", "25", "26.1", ("docker.service",), "/etc/docker/daemon.json", "", True),
    CONTAINERD: Kind(
        "containerd", "containerd", "1.7", "1.7.16", ("containerd.service",), "/etc/containerd/config.toml", SHIM
    ),
    CRIO: Kind("CRI-O", "crio", "1.23", "1.30", ("crio.service",), "/etc/crio/crio.conf", CONMON),
    # 4.1 and 4.2 read CDI up to 0.4, and a device named by its index takes 0.5.
    PODMAN: Kind("Podman", "podman", "4.3", "5.1"),
    # Their containerd is built in. From 1.31, every release has one that is new enough.
    K3S: Kind("k3s", "k3s", "1.26", "1.31", K3S_UNITS, "/etc/rancher/k3s/config.yaml", SHIM, True),
    RKE2: Kind("RKE2", "rke2", "1.26", "1.31", RKE2_UNITS, "/etc/rancher/rke2/config.yaml", SHIM, True),
}
# The names under which distributions and vendors package them.
PACKAGES = {
    DOCKER: r"docker-ce|docker\.io|docker|moby-engine",
    CONTAINERD: r"containerd|containerd\.io|moby-containerd",
    CRIO: "cri-o",
}
# With one of these, a kubelet may do without containerd.
OTHER_CRI_PROGRAMS = ("crio", "cri-dockerd", "k3s", "rke2")
# Where RKE2's installer and Kubernetes' own put programs when /usr/local will not do.
OTHER_DIRECTORIES = ("/opt/rke2/bin", "/opt/bin")

CRIO_DROP_INS = "/etc/crio/crio.conf.d"
CRIO_DROP_IN = "99-nvidia.toml"
RANCHER_DROP_IN = "90-gpunode.yaml"
# Where nvidia-ctk has put drop-ins, beside the main file. The engine may never look there.
STRAY_DIRECTORIES = ("conf.d", "config.d")
DOCKER_CDI_BY_DEFAULT = "28.3"


def import_pattern(importer: str, entry: str, version: str) -> str:
    """What an entry of containerd's `imports` stands for. 1.6 looks for a relative pattern in its working directory."""
    base = "/" if "*" in entry and is_before(version, "1.7") else posixpath.dirname(importer)
    return posixpath.normpath(posixpath.join(base, entry))


def start_command(unit: str) -> str:
    """The command that starts a failed engine, whose unit or socket may have used up the starts that systemd allows."""
    return f"systemctl reset-failed '{unit.rpartition('.')[0]}.*' && systemctl start {unit}"
