"""The GPU Operator's labels, pods and containers as of v26.7.0, and what its pods' errors mean."""

from __future__ import annotations

from typing import Sequence

from ...base.frozen import frozen

NAMESPACE = "gpu-operator"
VENDOR = "nvidia.com/"
GPU, MIG_DEVICE = "nvidia.com/gpu", "nvidia.com/mig-"

NFD = "feature.node.kubernetes.io/"
NFD_GPU_LABELS = tuple(f"{NFD}pci-{device}.present" for device in ("10de", "0302_10de", "0300_10de"))
PRESENT = "nvidia.com/gpu.present"
PRODUCT = "nvidia.com/gpu.product"
DRIVER_VERSION = "nvidia.com/cuda.driver-version.full"
UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
MIG_CAPABLE, MIG_CONFIG, MIG_STATE = "nvidia.com/mig.capable", "nvidia.com/mig.config", "nvidia.com/mig.config.state"
MIG_OFF = "all-disabled"
# With these, pods never start on a node that has both MIG devices and whole GPUs.
MIXED_MIG_REGRESSION = ("570.124.06", "570.133.20", "570.148.08", "570.158.01")
METRICS_PORT = 9400

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# Labels by which a cloud says that a node has a GPU, if the value names NVIDIA.
CLOUD_LABELS = (
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "kubernetes.azure.com/accelerator",
)

# Seconds for which something that has not failed counts as starting.
PATIENCE = 300


@frozen
class Part:
    """One kind of the Operator's pods."""

    title: str
    app: str
    container: str = ""
    deploy: str = ""  # the end of the node label that asks for it
    section: str = ""  # of the ClusterPolicy and the Helm values
    patience: int = PATIENCE


CONTROLLER = Part("Operator", "gpu-operator")
NFD_MASTER = Part("NFD master", "nfd-master")
NFD_WORKER = Part("NFD worker", "nfd-worker")
# Its start-up probe allows 21 minutes for the build.
DRIVER = Part("driver", "nvidia-driver-daemonset", "nvidia-driver-ctr", "driver", "driver", 1260)
TOOLKIT = Part(
    "toolkit", "nvidia-container-toolkit-daemonset", "nvidia-container-toolkit-ctr", "container-toolkit", "toolkit"
)
VALIDATOR = Part("validator", "nvidia-operator-validator", "nvidia-operator-validator", "operator-validator")
CUDA_TEST = Part("CUDA test", "nvidia-cuda-validator")
PLUGIN_TEST = Part("plugin test", "nvidia-device-plugin-validator")
PLUGIN = Part(
    "device plugin", "nvidia-device-plugin-daemonset", "nvidia-device-plugin", "device-plugin", "devicePlugin"
)
FEATURES = Part(
    "GPU Feature Discovery", "gpu-feature-discovery", "gpu-feature-discovery", "gpu-feature-discovery", "gfd"
)
DCGM = Part("DCGM", "nvidia-dcgm", "nvidia-dcgm-ctr", "dcgm", "dcgm")
EXPORTER = Part("DCGM exporter", "nvidia-dcgm-exporter", "nvidia-dcgm-exporter", "dcgm-exporter", "dcgmExporter")
MIG_MANAGER = Part("MIG manager", "nvidia-mig-manager", "nvidia-mig-manager", "mig-manager", "migManager")

OPERANDS = (DRIVER, TOOLKIT, VALIDATOR, PLUGIN, FEATURES, DCGM, EXPORTER, MIG_MANAGER)
# The device plugin waits for it on a node that shares its GPUs by MPS.
MPS_DAEMON = Part("MPS control daemon", "nvidia-device-plugin-mps-control-daemon")
# Off by default, and mostly for virtual machines. The chain to a GPU in a container does without them.
OPTIONAL = (
    Part("node status exporter", "nvidia-node-status-exporter"),
    Part("vGPU manager", "nvidia-vgpu-manager-daemonset", patience=DRIVER.patience),
    Part("vGPU device manager", "nvidia-vgpu-device-manager"),
    Part("VFIO manager", "nvidia-vfio-manager"),
    Part("confidential computing manager", "nvidia-cc-manager"),
    Part("Kata manager", "nvidia-kata-manager"),
    Part("sandbox validator", "nvidia-sandbox-validator"),
    Part("sandbox device plugin", "nvidia-sandbox-device-plugin-daemonset"),
    Part("Kata device plugin", "nvidia-kata-sandbox-device-plugin-daemonset"),
)
BY_APP = {
    part.app: part
    for part in (CONTROLLER, NFD_MASTER, NFD_WORKER, CUDA_TEST, PLUGIN_TEST, MPS_DAEMON, *OPERANDS, *OPTIONAL)
}

# The validator's init containers. The toolkit's pod has the first too.
DRIVER_STAGE, TOOLKIT_STAGE, CUDA_STAGE = "driver-validation", "toolkit-validation", "cuda-validation"


# The findings that follow from any broken link between a node and its GPUs.
PODS_WAITING, WORKLOAD_BLOCKED = "operator.pods_waiting", "operator.workload_blocked"
# No link explains another by its id: they may be broken on different nodes. chain.py orders them node by node.
EFFECTS = (PODS_WAITING, WORKLOAD_BLOCKED)


ON_NODE = "run `gpunode doctor` as root on {node}"
MIG_MAP = "{kubectl} -n {namespace} get configmaps | grep mig"


@frozen
class KnownError:
    pattern: str  # in any case, since mig-parted starts each error with a capital
    cause: str
    fix: str  # may name {kubectl}, {namespace}, {node} and the pattern's groups
    parts: Sequence[Part] = ()  # empty: any


# The first row that matches wins, so the specific ones lead.
KNOWN_ERRORS = (
    KnownError(
        r"(ErrImagePull|ImagePullBackOff).*(not found|manifest unknown)",
        "No driver image has this tag",
        "The tag joins driver.version and the node's system, and its kernel too with driver.usePrecompiled. "
        "Choose a version that is published for them, or install the driver on the host and set driver.enabled=false.",
        [DRIVER],
    ),
    KnownError(
        r"ErrImagePull|ImagePullBackOff|InvalidImageName",
        "The image cannot be pulled",
        "Check the image's name, the imagePullSecrets, and that {node} reaches the registry.",
    ),
    KnownError(
        r"violates PodSecurity",
        "Pod Security admission refuses privileged pods",
        "Run `{kubectl} label --overwrite namespace {namespace} pod-security.kubernetes.io/enforce=privileged`.",
    ),
    KnownError(
        r"insufficient quota to match these scopes",
        "The namespace has no quota for critical pods",
        "Give {namespace} a ResourceQuota for the priority classes system-node-critical and system-cluster-critical.",
    ),
    KnownError(
        r"OOMKilled",
        "The Operator needs more memory for a cluster of this size",
        "Raise the Helm value operator.resources.limits.memory.",
        [CONTROLLER],
    ),
    KnownError(r"OOMKilled", "The container ran out of memory", "Raise its memory limit in the Helm values."),
    # inotify_init(2) fails with EMFILE, and inotify_add_watch(2) with ENOSPC.
    KnownError(
        r"(?:watcher|inotify).*too many open files",
        "The node has no inotify instance left",
        "On {node}, run `sysctl -w fs.inotify.max_user_instances=8192`, and put that setting into a file in "
        "/etc/sysctl.d for later boots. Running work is not disturbed, and the pod comes up at its next restart.",
    ),
    KnownError(
        r"(?:watcher|inotify).*no space left on device",
        "The node has no inotify watch left",
        "On {node}, run `sysctl -w fs.inotify.max_user_watches=1048576`, and put that setting into a file in "
        "/etc/sysctl.d for later boots. Running work is not disturbed, and the pod comes up at its next restart.",
    ),
    KnownError(
        r"no space left on device",
        "The node's disk is full",
        "Free space on {node}, in the file system of its container images.",
    ),
    KnownError(
        r"Killed signal terminated program cc1",
        "The driver's build ran out of memory",
        "Raise or remove the memory limit in driver.resources, or free memory on {node}.",
        [DRIVER],
    ),
    KnownError(
        r"Key was rejected by service|Required key not available",
        "Secure Boot refuses the unsigned module",
        "Use signed modules (driver.usePrecompiled, or the host's with driver.enabled=false), or turn Secure Boot off.",
        [DRIVER],
    ),
    KnownError(
        r"failed to unload nouveau|Nouveau kernel driver is currently in use",
        "nouveau holds the GPUs",
        "Block nouveau on {node}, as the role gpunode.core.nvidia_modules does, and reboot it.",
        [DRIVER],
    ),
    KnownError(
        r"cannot delete Pods (?:with local storage|not managed by|that declare no controller)",
        "The node cannot be drained for the driver's change",
        "Move or delete the pods that the message names, which ends their work and loses their emptyDir data. "
        "The driver's pod then goes on by itself.",
        [DRIVER],
    ),
    KnownError(
        r"driver is in use|failed to unload driver|until all GPU pods are drained",
        "The old driver is still in use",
        "Stop what uses the GPUs of {node}, pods and host services alike, or reboot it.",
        [DRIVER],
    ),
    KnownError(
        r"Waiting for MOFED to be installed.*\Z",
        "The driver waits for the network cards' driver, because of driver.rdma.enabled",
        "Install the Network Operator, or set driver.rdma.useHostMofed=true if the host has that driver.",
        [DRIVER],
    ),
    KnownError(
        r"GPL-incompatible module|\.[ch]:\d+:\d+: (?:fatal )?error: "
        r"|while performing the step: \"Building kernel|make.*: \*\*\* .*Error",
        "This driver does not build for the node's kernel",
        "Set a newer driver.version, or boot an older kernel.",
        [DRIVER],
    ),
    KnownError(
        r"could not insert 'nvidia'|Unable to load the kernel module",
        "The kernel refuses the module",
        f"The kernel's log says why: {ON_NODE}.",
        [DRIVER],
    ),
    # After those: apt only warns of a repository that is down, and may then get further.
    KnownError(
        r"Failed to update package cache|Failed to fetch|Temporary failure resolving|Failed to download metadata"
        r"|failed to reach RHEL package repositories",
        "The driver's pod cannot reach the package repositories",
        "Open its way out (DNS, firewall, or a proxy in driver.env), or name a mirror in driver.repoConfig.",
        [DRIVER],
    ),
    KnownError(
        r"Could not resolve Linux kernel version|Unable to locate package linux-|Unable to find a match: kernel",
        "The repositories have no headers for the node's kernel",
        "Update the kernel of {node}, or name a repository that still has its headers in driver.repoConfig.",
        [DRIVER],
    ),
    KnownError(
        r"RHEL entitlement may be improperly deployed",
        "The driver's pod has no entitlement to Red Hat's repositories",
        "Register {node} with subscription-manager, or name a mirror in driver.repoConfig.",
        [DRIVER],
    ),
    KnownError(
        r"dial unix \S*containerd\.sock",
        "The toolkit does not find containerd's socket",
        "Set CONTAINERD_SOCKET in toolkit.env. On k3s and RKE2 it is /run/k3s/containerd/containerd.sock.",
        [TOOLKIT],
    ),
    KnownError(
        r"no runtime for \"nvidia[\w-]*\" is configured|failed to find runtime handler nvidia",
        "The container engine has no nvidia runtime",
        "With toolkit.enabled=false, the role gpunode.core.nvidia_container_toolkit adds it. Otherwise the toolkit "
        f"may have written a file that the engine does not read (CONTAINERD_CONFIG in toolkit.env). Or {ON_NODE}.",
    ),
    KnownError(
        r"Failed to create symlinks under /dev/char",
        "The validator cannot make the links in /dev/char",
        "Set DISABLE_DEV_CHAR_SYMLINK_CREATION=true in validator.driver.env, and make the links on the host, "
        "as the role gpunode.core.nvidia_modules does.",
        [TOOLKIT, VALIDATOR],
    ),
    KnownError(
        r"system not yet initialized",
        "The GPUs wait for Fabric Manager",
        f"It must run, in the driver's version. Read the driver pod's log or, with a host driver, {ON_NODE}.",
    ),
    KnownError(
        r"CUDA driver version is insufficient|forward compatibility was attempted|unsatisfied condition: cuda>=",
        "The image needs a newer driver than the node has",
        "Upgrade the driver of {node}, or install a release of the Operator that supports this driver.",
    ),
    KnownError(
        r"Failed to allocate (?:device )?vector",
        "CUDA does not work in a container",
        f"To find out why, {ON_NODE}.",
    ),
    KnownError(
        r"driver/library version mismatch",
        "The loaded module and the driver's libraries differ",
        f"A reboot usually mends it. To be sure, {ON_NODE}.",
    ),
    KnownError(r"infoROM is corrupted", "A GPU's infoROM is corrupted", "Have that GPU of {node} replaced."),
    KnownError(
        r"unresolvable CDI devices",
        "The engine finds no CDI spec for the GPUs",
        f"To see which specs it has, {ON_NODE}.",
    ),
    KnownError(
        r"same migEnabled value|more than one MIG device type present",
        "The node's GPUs are not split alike, which mig.strategy=single forbids",
        "Set mig.strategy=mixed, or give {node} a layout that is the same on every GPU.",
    ),
    KnownError(
        r"has no MIG devices configured",
        "A GPU is in MIG mode and has no MIG devices",
        "Set the label nvidia.com/mig.config of {node} to a layout, or to all-disabled.",
        [PLUGIN],
    ),
    KnownError(
        r"Xid=\d+ on Device",
        "A GPU has raised an Xid",
        f"For its meaning, {ON_NODE}. The plugin offers the GPU again only once its pod has been restarted.",
        [PLUGIN],
    ),
    KnownError(
        r"Incompatible strategy detected|No devices found\. Waiting indefinitely|ERROR_LIBRARY_NOT_FOUND"
        r"|could not load NVML library|\"nvidia-smi\": executable file not found",
        "The driver was not injected into the container",
        f"Its runtime is not the toolkit's. To check the engine's configuration, {ON_NODE}.",
    ),
    KnownError(
        r"unable to load config",
        "The device plugin's configuration is wrong",
        "Correct the ConfigMap that devicePlugin.config.name names, as the message says.",
    ),
    KnownError(
        r"Could not register device plugin",
        "The plugin cannot reach the kubelet",
        "Check that the kubelet of {node} has its socket in /var/lib/kubelet/device-plugins.",
        [PLUGIN],
    ),
    KnownError(
        r"nvidia-container-cli\S*: initialization error|Failed to initialize NVML",
        "The driver does not answer",
        f"To find out why, {ON_NODE}.",
    ),
    KnownError(
        r"Failed to connect to remote hostengine|connect to remote hostengine.*\n.*level=error",
        "The exporter cannot reach DCGM",
        "Let it reach nvidia-dcgm:5555 (`{kubectl} -n {namespace} get networkpolicies`), or set dcgm.enabled=false.",
        [EXPORTER],
    ),
    KnownError(
        r"Error watching fields: .*(?:module of DCGM that is not currently loaded|Profiling)",
        "DCGM cannot collect the profiling metrics on this node",
        "Take the DCGM_FI_PROF_* fields out of the list of metrics, in a ConfigMap that dcgmExporter.config names.",
        [EXPORTER],
    ),
    KnownError(
        r"malformed CSV record|could not find DCGM field|could not find Prometheus metric type",
        "The list of metrics is wrong",
        "Correct the ConfigMap that dcgmExporter.config names.",
        [EXPORTER, DCGM],
    ),
    KnownError(
        r"selected mig-config not present",
        "The MIG manager has no layout of that name",
        f"Set the label nvidia.com/mig.config to a name from its ConfigMap: `{MIG_MAP}`.",
        [MIG_MANAGER],
    ),
    KnownError(
        r"error parsing config file|failed to read custom config|references non-existent config key",
        "The MIG manager cannot read its layouts",
        f"Its ConfigMap must have valid YAML under the key config.yaml: `{MIG_MAP}`.",
        [MIG_MANAGER],
    ),
    KnownError(
        r"in use by another client|ERROR_IN_USE",
        "A process still uses the GPUs",
        "Stop the GPU pods and host services of {node}, then have the MIG manager try again by deleting its pod.",
        [MIG_MANAGER],
    ),
    KnownError(
        r"error resetting all GPUs|did not take effect after rebooting|with MIG mode disabled",
        "The change of MIG mode needs a reset, which did not happen",
        "Reboot {node}, or let the MIG manager do so with WITH_REBOOT=true in migManager.env.",
        [MIG_MANAGER],
    ),
    KnownError(
        r"unsupported MIG Device specified (?P<given>[\w.+]+), expected (?P<expected>[\w.+]+) instead",
        "The MIG manager knows the layout's profile by another name on these GPUs",
        "Copy its ConfigMap, write {expected} in place of {given} there, and name the copy in migManager.config.name. "
        "Applying the layout stops the GPU pods of {node}, so drain it first.",
        [MIG_MANAGER],
    ),
    KnownError(
        r"not found on this GPU|Insufficient Resources|all orderings failed|on non MIG-capable GPU|not all GPUs match",
        "The layout does not fit the node's GPUs",
        f"Set the label nvidia.com/mig.config to a layout for this model: `{MIG_MAP}`.",
        [MIG_MANAGER],
    ),
)
