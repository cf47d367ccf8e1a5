"""Why pods that ask for GPUs stay Pending."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Mapping, Sequence

from ....base.check import check
from ....base.finding import FAIL, PASS, WARN, Outcome
from .. import catalog
from ..state import CORDON, NODES, WORKLOADS, Cluster, Node, Pod
from . import chain, placement
from .chain import Walk
from .site import Break, describe_command, duration, has_failed, said_of, stage

PENDING = "operator.workload_pending"
# A younger pod is simply on its way.
SETTLING = 60


@dataclass(frozen=True)
class Reason:
    status: str
    cause: str
    fix: str
    detail: str = ""
    command: str = ""
    behind: Sequence[str] = ()  # the broken nodes that it waits for
    links: Sequence[str] = ()  # what is broken on them


def _fits(requests: Mapping[str, int], offers: Mapping[str, int]) -> bool:
    return all(offers.get(resource, 0) >= count for resource, count in requests.items())


def _would_take(pod: Pod, walk: Walk) -> bool:
    """Whether this broken node would take the pod once it is mended, as it does not now."""
    node = walk.site.node
    unmet, taints = placement.unmet(pod.placement, node), placement.untolerated(pod.placement, node)
    if not unmet and not taints and _fits(pod.requests, node.allocatable) and node.allocatable == node.capacity:
        return False
    # A node that offers nothing has yet to learn its GPUs and their labels. A change of MIG changes both.
    changing = walk.site.label(catalog.MIG_STATE) not in ("", "success")
    unknown = changing or not any(node.capacity.values())
    to_come = all(
        unknown and each.key.startswith((catalog.VENDOR, catalog.NFD)) and (changing or each.key not in node.labels)
        for each in unmet
    )
    return to_come and not placement.lasting(taints) and (unknown or _fits(pod.requests, node.capacity))


def _behind(broken: Sequence[Walk]) -> Reason:
    obstacles = {walk.site.node.name: walk.obstacle for walk in broken if walk.obstacle}
    status = FAIL if any(found.status == FAIL for __, found in obstacles.values()) else WARN
    detail = "it waits for " + chain.listed([f"{node} ({link})" for node, (link, __) in obstacles.items()])
    links = [link for link, __ in obstacles.values()]
    return Reason(status, "", "Mend the nodes.", detail, behind=list(obstacles), links=links)


def _not_offered(cluster: Cluster, resource: str) -> Reason:
    offers = sorted({name for node in cluster.nodes for name, count in node.allocatable.items() if count})
    strategy = cluster.policy.mig_strategy if cluster.policy else ""
    fix = "Ask for a resource that a node offers."
    if resource.startswith(catalog.MIG_DEVICE) and strategy in ("single", "none"):
        fix = f"With mig.strategy={strategy}, pods ask for {catalog.GPU}. Do so, or set mig.strategy=mixed."
    elif resource.startswith(catalog.MIG_DEVICE):
        fix = f"Ask for a profile that is offered, or give a node this one through its label {catalog.MIG_CONFIG}."
    elif not offers:
        fix = "Add a GPU node, or switch the device plugin on."
    detail = f"on offer: {', '.join(offers) or 'nothing'}"
    return Reason(FAIL if offers else WARN, f"No node offers {resource}", fix, detail)


def _kept_out(cluster: Cluster, pod: Pod, nodes: Sequence[Node]) -> Reason:
    node = min(nodes, key=lambda each: len(placement.untolerated(pod.placement, each)))
    taints = placement.untolerated(pod.placement, node)
    if [taint.key for taint in taints] == [CORDON]:
        command = f"{cluster.kubectl} uncordon {node.name}"
        fix = "Uncordon one when its maintenance is over."
        return Reason(WARN, "The nodes that fit are cordoned", fix, command=command)
    detail = f"{node.name} has the taint {', '.join(map(placement.taint_text, taints))}"
    return Reason(FAIL, "The pod does not tolerate the GPU nodes' taints", "Add the toleration to the pod.", detail)


def _crowded(cluster: Cluster, pod: Pod, open_nodes: Sequence[Node]) -> Reason:
    # The scheduler counts nodes without GPUs as short of them too, so the words alone prove nothing.
    counts = re.findall(r"\b(\d{1,9}) Insufficient nvidia\.com/", pod.message.partition("preemption:")[0])
    if sum(map(int, counts)) >= len(open_nodes):
        node = next(each for each in open_nodes if _fits(pod.requests, each.allocatable))
        fix, command = "Wait for a GPU pod to end, or add a node.", f"{cluster.kubectl} describe node {node.name}"
        return Reason(WARN, "The GPUs that fit are all taken", fix, command=command)
    if not pod.message:
        fix = "Check its schedulerName, and that scheduler's queue."
        return Reason(WARN, "No scheduler has looked at the pod", fix)
    return Reason(WARN, "Something other than GPUs keeps it off the nodes", "The scheduler's message says what.")


def _unscheduled(cluster: Cluster, pod: Pod, broken: Sequence[Walk]) -> Reason:
    if awaited := [walk for walk in broken if _would_take(pod, walk)]:
        return _behind(awaited)
    nodes = cluster.nodes
    for resource in pod.requests:
        if not any(node.allocatable.get(resource) for node in nodes):
            return _not_offered(cluster, resource)
    large = [node for node in nodes if _fits(pod.requests, node.allocatable)]
    if not large:
        most = {resource: max(node.allocatable.get(resource, 0) for node in nodes) for resource in pod.requests}
        fix = "A pod's GPUs must all be on one node. Ask for fewer, or add a larger node."
        return Reason(FAIL, "No node has that many", fix, f"the most on one node: {chain.amounts(most)}")
    selected = [node for node in large if not placement.unmet(pod.placement, node)]
    if not selected:
        node = min(large, key=lambda each: len(placement.unmet(pod.placement, each)))
        detail = f"{node.name} does not match {placement.selector_text(placement.unmet(pod.placement, node))}"
        command = f"{cluster.kubectl} get node {node.name} --show-labels"
        fix = "Correct its nodeSelector or affinity."
        return Reason(FAIL, "The pod selects no node that fits", fix, detail, command)
    if all(placement.untolerated(pod.placement, node) for node in selected):
        return _kept_out(cluster, pod, selected)
    admitting = (node for node in nodes if not placement.untolerated(pod.placement, node))
    return _crowded(cluster, pod, [node for node in admitting if not placement.unmet(pod.placement, node)])


def _has_regression(node: Node) -> bool:
    kinds = {resource.startswith(catalog.MIG_DEVICE) for resource, count in node.capacity.items() if count}
    return len(kinds) == 2 and node.labels.get(catalog.DRIVER_VERSION) in catalog.MIXED_MIG_REGRESSION


def _unstarted(cluster: Cluster, pod: Pod, walk: Walk | None) -> Reason | None:
    container = stage(pod)
    if container and container.started:  # an init container is at work
        return None
    if walk and walk.obstacle and not (container and "Image" in container.reason):
        return _behind([walk])
    if walk and _has_regression(walk.site.node):
        cause = f"Driver {walk.site.label(catalog.DRIVER_VERSION)} starts no pod on a node with MIG and whole GPUs"
        return Reason(FAIL, cause, "Change the driver (570.86.15 predates the fault), or use MIG on all GPUs or none.")
    if pod.uid in cluster.warnings or (container and has_failed(container)):
        return Reason(FAIL, "The node cannot start it", "")
    return None  # large images take long to pull


def _concerns(cluster: Cluster, pod: Pod, reason: Reason, focused: Walk | None) -> bool:
    if not focused:
        return True
    if pod.node or reason.behind:
        return cluster.focus in (pod.node, *reason.behind)
    return not placement.unmet(pod.placement, focused.site.node)


def stuck(cluster: Cluster, walked: Sequence[Walk]) -> dict[str, list[Break]]:
    """The Pending pods, by the id of their finding."""
    by_name = {walk.site.node.name: walk for walk in walked}
    broken = [walk for walk in walked if walk.obstacle]
    found: dict[str, list[Break]] = {PENDING: [], catalog.WORKLOAD_BLOCKED: []}
    # A queue holds thousands of pods of a few shapes, and each shape costs a pass over the nodes.
    shapes: dict[str, Reason] = {}
    for pod in cluster.workloads:
        if cluster.now - pod.since < SETTLING or pod.reason == "SchedulingGated":
            continue
        shape = repr((pod.requests, pod.placement, pod.message))
        if not pod.node and shape not in shapes:
            shapes[shape] = _unscheduled(cluster, pod, broken)
        reason = _unstarted(cluster, pod, by_name.get(pod.node)) if pod.node else shapes[shape]
        if reason and _concerns(cluster, pod, reason, by_name.get(cluster.focus)):
            found[catalog.WORKLOAD_BLOCKED if reason.behind else PENDING].append(_as_break(cluster, pod, reason))
    return found


def _as_break(cluster: Cluster, pod: Pod, reason: Reason) -> Break:
    where = f" on {pod.node}" if pod.node else ""
    what = f"asks for {chain.amounts(pod.requests)}, Pending{where} for {duration(cluster.now - pod.since)}"
    said = [reason.detail, *said_of(cluster, pod)] if reason.detail else said_of(cluster, pod)
    command = reason.command or describe_command(cluster, pod)
    subject = f"{pod.namespace}/{pod.name}"
    return Break(reason.status, subject, what, reason.fix, command, reason.cause, said, pod, awaits=reason.links)


def _outcome(cluster: Cluster, found: Sequence[Break], broken: str, whole: str) -> Outcome:
    unread = chain.skipped(cluster, WORKLOADS, NODES)
    return unread or (chain.finding(cluster, broken, found) if found else Outcome(PASS, whole))


@check(
    PENDING, seen_as=["Insufficient nvidia.com/gpu", "didn't match Pod's node affinity/selector", "untolerated taint"]
)
def pending(cluster: Cluster, found: Mapping[str, Sequence[Break]]) -> Outcome:
    """A pod asks for a GPU resource, a number or a node that does not exist, lacks a toleration, or cannot be started.
    A warning when it only waits its turn."""
    return _outcome(cluster, found[PENDING], "Pending: {}.", "No GPU pod is Pending for a reason of its own.")


@check(catalog.WORKLOAD_BLOCKED, seen_as=["Insufficient nvidia.com/gpu"])
def blocked(cluster: Cluster, found: Mapping[str, Sequence[Break]]) -> Outcome:
    """A pod that asks for GPUs is Pending, and a node that could run it has a broken link."""
    broken, whole = "Pending for want of a working node: {}.", "No GPU pod waits for a broken node."
    return _outcome(cluster, found[catalog.WORKLOAD_BLOCKED], broken, whole)
