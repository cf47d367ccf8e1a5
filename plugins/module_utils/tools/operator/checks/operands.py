"""The links that the Operator's pods on a node make."""

from __future__ import annotations

from dataclasses import replace

from ....base.check import check
from ....base.finding import FAIL, WARN
from ....system.gpus.catalog.daemons import DEPLOY_LABEL, PAUSED_FOR
from .. import catalog
from ..catalog import EFFECTS, ON_NODE
from ..state import LogSource
from .site import Break, Site, has_failed, has_run, log_command, part_break, pod_break, stage


def _from_log(site: Site, part: catalog.Part, found: Break) -> Break:
    """The break for a fault that leaves the pod running, and shows only in its log."""
    pod = site.pod(part)
    if not pod:
        return replace(found, command=site.describe_command)
    log = LogSource(pod.name, part.container)
    return replace(found, pod=pod, log=log, command=log_command(site.cluster, log))


def _crash(site: Site, part: catalog.Part) -> Break | None:
    """The break of a pod in which a container has failed. One that only waits does not count."""
    pod = site.pod(part)
    container = stage(pod)
    return pod_break(site, pod) if pod and not pod.deleting and container and has_failed(container) else None


def _why_no_driver(site: Site) -> tuple[str, str]:
    policy, on_node = site.cluster.policy, ON_NODE.format(node=site.node.name)
    if site.pod(catalog.DRIVER):
        return "The driver's pod is ready, but nvidia-smi fails", f"To find out why, {on_node}."
    if policy and policy.driver_resources and site.label(DEPLOY_LABEL + catalog.DRIVER.deploy) == "true":
        fix = f"Correct a nodeSelector: `{site.cluster.kubectl} get nvidiadrivers`."
        return "No NVIDIADriver selects the node", fix
    fix = f"To see which, {on_node}. The playbook gpunode.core.provision installs one."
    return "The Operator relies on the host's driver, which is missing or broken", fix


@check(
    "operator.driver_failing",
    explains=EFFECTS,
    seen_as=[
        "nvidia-driver-daemonset is in CrashLoopBackOff, ImagePullBackOff or Init:Error",
        "The GPU Operator's pods are stuck in Init:0/1",
        "Could not resolve Linux kernel version",
        "failed to validate the driver, retrying",
    ],
)
def driver(site: Site) -> Break | None:
    """The driver's pod on a node does not become ready, or the host's driver that stands in for it does not work.
    A warning while it builds."""
    if found := part_break(site, catalog.DRIVER):
        return found
    for pod in (site.pod(catalog.TOOLKIT), site.pod(catalog.VALIDATOR)):
        container = stage(pod)
        found = pod_break(site, pod)
        if found and container and container.name == catalog.DRIVER_STAGE and has_run(container):
            cause, fix = _why_no_driver(site)
            return replace(found, cause=cause, fix=fix)
    return None


@check(
    "operator.toolkit_failing",
    explains=EFFECTS,
    seen_as=[
        'failed to get sandbox runtime: no runtime for "nvidia" is configured',
        "toolkit-validation does not finish",
    ],
)
def toolkit(site: Site) -> Break | None:
    """Containers on a node do not get the driver: the toolkit's pod fails, or the engine lacks its runtime."""
    container = stage(site.pod(catalog.VALIDATOR))
    # The other pods wait for a file that the validator writes.
    validated = container and container.name not in (catalog.DRIVER_STAGE, catalog.TOOLKIT_STAGE)
    return part_break(site, catalog.TOOLKIT) or (None if validated else part_break(site, catalog.VALIDATOR))


def _mig_attempt(site: Site, layout: str) -> Break | None:
    state = site.label(catalog.MIG_STATE)
    found = Break(FAIL, site.node.name, f"{catalog.MIG_CONFIG}={layout} is in the state {state or 'unset'}")
    if state in ("pending", "rebooting"):
        fix = "The change is under way. If it stays so, the log says what it waits for."
        found = replace(found, status=WARN, fix=fix)
    elif state != "failed":
        return None
    return _from_log(site, catalog.MIG_MANAGER, found)


def _mig_unmanaged(site: Site, layout: str) -> Break | None:
    if layout in ("", catalog.MIG_OFF) or site.label(catalog.MIG_STATE) == "success":
        return None
    name, kubectl = site.node.name, site.cluster.kubectl
    what = f"it asks for {catalog.MIG_CONFIG}={layout} and has no MIG manager"
    if site.label(catalog.MIG_CAPABLE) == "false":
        command = f"{kubectl} label node {name} {catalog.MIG_CONFIG}-"
        return Break(FAIL, name, what, "Remove the label.", command, "These GPUs have no MIG")
    if site.label(catalog.MIG_CAPABLE) != "true":  # a later link has yet to tell
        return None
    fix = f"It needs migManager.enabled=true and the node's label {DEPLOY_LABEL}{catalog.MIG_MANAGER.deploy}=true."
    return Break(site.overdue(), name, what, fix, site.describe_command, "The MIG manager is switched off")


@check(
    "operator.mig_failed",
    explains=EFFECTS,
    seen_as=[
        "nvidia.com/mig.config.state=failed",
        "selected mig-config not present",
        "nvidia.com/gpu.product=*-MIG-INVALID",
    ],
)
def mig(site: Site) -> Break | None:
    """A node's MIG layout was not applied, or does not suit the cluster's MIG strategy. A warning while it changes."""
    layout, product = site.label(catalog.MIG_CONFIG), site.label(catalog.PRODUCT)
    check_layout = _mig_attempt if site.should_run(catalog.MIG_MANAGER) else _mig_unmanaged
    found = part_break(site, catalog.MIG_MANAGER) or check_layout(site, layout)
    if found or "-MIG-INVALID" not in product:
        return found
    return Break(
        FAIL,
        site.node.name,
        f"it has the label {catalog.PRODUCT}={product}",
        f"Set the Helm value mig.strategy=mixed, or set {catalog.MIG_CONFIG} to a layout "
        "with one profile on every GPU.",
        site.describe_command,
        "The node's GPUs are not split alike, which mig.strategy=single forbids",
    )


@check("operator.operands_paused", explains=EFFECTS, seen_as=["paused-for-driver-upgrade", "paused-for-mig-change"])
def resumed(site: Site) -> Break | None:
    """A driver upgrade or a MIG change took the Operator's pods off a node, and ended without putting them back."""
    keys = (DEPLOY_LABEL + part.deploy for part in catalog.OPERANDS)
    paused = [key for key in keys if PAUSED_FOR in site.label(key)]
    if not paused:
        return None
    name = site.node.name
    more = f", and {len(paused) - 1} more labels" if len(paused) > 1 else ""
    return Break(
        site.overdue(),
        name,
        f"{paused[0]}={site.label(paused[0])}{more}",
        "If no upgrade or MIG change is under way, set the labels back.",
        f"{site.cluster.kubectl} label --overwrite node {name} {' '.join(f'{key}=true' for key in paused)}",
    )


@check(
    "operator.plugin_failing",
    explains=EFFECTS,
    seen_as=["nvidia-device-plugin-daemonset is in CrashLoopBackOff", "Incompatible strategy detected"],
)
def plugin(site: Site) -> Break | None:
    """The device plugin's pod on a node does not become ready, though the driver and the toolkit are."""
    # While the plugin only waits for the MPS daemon, the error is in that one's pod.
    return _crash(site, catalog.MPS_DAEMON) or part_break(site, catalog.PLUGIN)


@check(
    "operator.gpus_not_offered",
    explains=EFFECTS,
    seen_as=["No devices found. Waiting indefinitely.", "nvidia.com/gpu: 0"],
)
def offered(site: Site) -> Break | None:
    """A node has the device plugin, and its kubelet has been told of no GPU."""
    if any(site.node.capacity.values()) or not site.should_run(catalog.PLUGIN):
        return None
    what = f"it has no capacity of {catalog.GPU} or {catalog.MIG_DEVICE}*"
    return _from_log(site, catalog.PLUGIN, Break(site.overdue(), site.node.name, what))


@check("operator.gpus_unhealthy", explains=EFFECTS, seen_as=["'nvidia.com/gpu' device marked unhealthy"])
def healthy(site: Site) -> Break | None:
    """The device plugin has withdrawn some of a node's GPUs, as it does after an Xid."""
    node = site.node
    short = [
        f"{node.allocatable.get(resource, 0)} of {count} {resource} are allocatable"
        for resource, count in node.capacity.items()
        if node.allocatable.get(resource, 0) < count
    ]
    if not short:
        return None
    # The kubelet also counts a resource so for five minutes after a plugin has stopped serving it.
    fix = f"To see the GPUs' health, {ON_NODE.format(node=node.name)}."
    return _from_log(site, catalog.PLUGIN, Break(site.overdue(), node.name, "; ".join(short), fix))


@check(
    "operator.validation_failing",
    explains=EFFECTS,
    seen_as=["nvidia-cuda-validator is in Init:CrashLoopBackOff", "error code system not yet initialized"],
)
def validated(site: Site) -> Break | None:
    """The Operator's test workloads do not run on a node whose driver, toolkit and device plugin are up."""
    found, container = part_break(site, catalog.VALIDATOR), stage(site.pod(catalog.VALIDATOR))
    if not found or not container:
        return found
    # The validator only waits for the test. The error is in the test's own pod.
    test = site.pod(catalog.CUDA_TEST if container.name == catalog.CUDA_STAGE else catalog.PLUGIN_TEST)
    own = pod_break(site, test)
    return own if own and own.status == FAIL else found


@check("operator.upgrade_failed", explains=EFFECTS, seen_as=["nvidia.com/gpu-driver-upgrade-state=upgrade-failed"])
def upgraded(site: Site) -> Break | None:
    """The Operator has given up a driver upgrade on a node, which may stay cordoned and hold back the other nodes."""
    if site.label(catalog.UPGRADE_STATE) != "upgrade-failed":
        return None
    kubectl, name = site.cluster.kubectl, site.node.name
    return Break(
        FAIL,
        name,
        f"it has the label {catalog.UPGRADE_STATE}=upgrade-failed",
        f"Its pods work, so look for a drain that failed (`{site.describe_command}`), then ask for another try.",
        f"{kubectl} label --overwrite node {name} {catalog.UPGRADE_STATE}=upgrade-required",
    )


@check("operator.feature_discovery_failing", seen_as=["gpu-feature-discovery is in CrashLoopBackOff"])
def features(site: Site) -> Break | None:
    """GPU Feature Discovery does not run on a node, so labels such as `nvidia.com/gpu.product` are missing or old."""
    return part_break(site, catalog.FEATURES)


@check(
    "operator.exporter_failing",
    seen_as=["nvidia-dcgm-exporter is in CrashLoopBackOff", "Failed to connect to remote hostengine"],
)
def exporter(site: Site) -> Break | None:
    """The DCGM exporter, or the DCGM that it reads, does not run on a node whose driver and toolkit are up."""
    return part_break(site, catalog.DCGM) or part_break(site, catalog.EXPORTER)


@check("operator.optional_pod_failing", seen_as=["nvidia-vfio-manager is in CrashLoopBackOff"])
def optional(site: Site) -> Break | None:
    """A container fails in a pod for virtual machines, such as the vGPU or VFIO manager, or in the status exporter."""
    return next(filter(None, (_crash(site, part) for part in catalog.OPTIONAL)), None)
