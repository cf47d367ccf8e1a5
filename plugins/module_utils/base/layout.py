"""Names and places on a node that probes, plans, units and boot steps must agree on."""

from typing import Iterable

COLLECTION_VERSION = "1.0.0"
MANAGED_MARK = "# Managed by gpunode.core"
COMMAND = "/usr/local/bin/gpunode"
# Not under /var/cache/gpunode, which the seal empties: an image needs it most.
BYTECODE = "/var/cache/gpunode.bytecode"
CONFIGS, RECORDS = "/etc/gpunode", "/var/lib/gpunode"
SETTINGS = "/etc/gpunode/node.json"
SETTINGS_SCHEMA = 1
UPGRADE_RECORD = "/var/lib/gpunode/upgrade.json"
MANIFEST = "/etc/gpunode/manifest.json"
WAIVERS = "/etc/gpunode/waivers.json"
FABRIC_LEFT_ALONE = "/etc/gpunode/fabric-left-alone"
MODPROBE_CONFIG = "/etc/modprobe.d/gpunode.conf"
UNIT_DIRECTORY = "/etc/systemd/system"
UNIT_DIRECTORIES = (UNIT_DIRECTORY, "/usr/lib/systemd/system", "/lib/systemd/system")
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")

DEVICES_SERVICE = "gpunode-devices.service"
READY_SERVICE = "gpunode-ready.service"
READY_TARGET = "gpunode-ready.target"
PEERMEM_SERVICE = "gpunode-peermem.service"
CDI_SERVICE = "gpunode-cdi.service"
METRICS_SERVICE = "gpunode-metrics.service"
METRICS_TIMER = "gpunode-metrics.timer"
# In that service: the file that it writes.
METRICS_KEY = "X-Gpunode-Metrics"
# Set for the wait at boot, when Fabric Manager comes before it and when it is ordered after it.
FABRIC_IS_FIRST = "GPUNODE_FABRIC_IS_FIRST"
FABRIC_IS_LATE = "GPUNODE_FABRIC_IS_LATE"
DOCKER_SERVICE = "docker.service"
CONSUMER_DROP_IN = "50-gpunode.conf"

DAEMON = "nvidia-persistenced"
STOCK_UNIT = "nvidia-persistenced.service"
DAEMON_SOCKET = "/run/nvidia-persistenced/socket"
DAEMON_PID_FILE = "/run/nvidia-persistenced/nvidia-persistenced.pid"
# Drop-ins apply in the order of their names, and ours must have the last word.
PERSISTENCED_DROP_IN = "zz-gpunode-persistenced.conf"
OWNER = "owner"
PASS_THROUGH = "pass-through"

# Flags under /run: a reboot settles what they stand for, and clears them.
GPUS_PRESENT = "/run/gpunode/gpus-present"  # empty until the devices are made
RELOAD_DUE = "/run/gpunode/daemon-reload-due"
MODULE_OPTIONS_DUE = "/run/gpunode/module-options-due"

OPERATOR_ROOT, GKE_ROOT = "/run/nvidia/driver", "/home/kubernetes/bin/nvidia"
OPERATOR_DIRECTORY = "/usr/local/nvidia/toolkit"  # where the GPU Operator puts its container toolkit
DRIVER_ROOTS = ("/", OPERATOR_ROOT, GKE_ROOT)
PROGRAM_DIRECTORIES = ("usr/bin", "usr/sbin", "bin", "usr/local/bin")
LIBRARY_DIRECTORIES = ("usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu", "usr/lib64", "lib64", "usr/lib")

PODMAN_DROP_INS = "/etc/containers/containers.conf.d"
# For the copies of files that cannot have one beside them.
BACKUPS = "/var/lib/gpunode/backups"

# Runs the daemon when an adopted owner has had its turn and left none.
STANDBY_SERVICE = "gpunode-persistenced.service"
STANDBY_DIRECTORY = "gpunode-persistenced"

# After= has no time limit, and a vendor's unit may itself wait for an engine that waits for us.
# So a step waits for the jobs of the units named in this variable, and gives up in the end.
AWAITS = "GPUNODE_AWAITS"
JOB_TIMEOUT = 90
LOADER_TIMEOUT = 240
VPCI_TIMEOUT = 45
# For gpunode-devices.service: those two waits with a margin, and 300 s to load the modules.
DEVICES_TIMEOUT = VPCI_TIMEOUT + LOADER_TIMEOUT + 15 + 300
# What gpunode-ready.service may take beyond its wait for the GPUs: nvidia-persistenced, Fabric Manager, and margins.
READY_EXTRA = 2 * JOB_TIMEOUT + 90

SKIP_UNIT = 77

GPU_RECORD = "/var/lib/gpunode/gpus.json"
GPU_RECORD_SCHEMA = 1
PRODUCT_NAME = "/sys/class/dmi/id/product_name"


def awaits(units: Iterable[str]) -> str:
    """The value for Environment=."""
    return '"{}={}"'.format(AWAITS, " ".join(units).replace("\\", "\\\\"))


def exec_condition(step: str, needed_if: str = "", then: str = "") -> str:
    """The value for ExecCondition=. systemd takes 1 to 254 for "skip", and so a crash or a missing Python too.

    Where the shell command `needed_if` fails, the condition is met without a start of Python.
    The shell command `then` follows a step that went well.
    """
    first = f"{needed_if} || exit 0; " if needed_if else ""
    last = f" && {{ {then}; }}" if then else ""
    return (
        f"/bin/sh -c '{first}{COMMAND} boot {step}{last}; case $$? in 0) ;; {SKIP_UNIT}) exit 1;; *) exit 255;; esac'"
    )
