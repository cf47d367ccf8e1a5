"""A node with the Operator's pods on it, and what can be wrong with such a pod."""

from __future__ import annotations

from collections import defaultdict
from typing import Sequence

from ....base.finding import FAIL, WARN
from ....base.frozen import frozen
from ....system.gpus.catalog.daemons import DEPLOY_LABEL
from ..catalog import CONTROLLER, NFD_MASTER, PATIENCE, Part
from ..state import NODES, PODS, RUNNING, TERMINATED, WAITING, Cluster, Container, DaemonSet, LogSource, Node, Pod
from . import placement

STARTING = ("", "PodInitializing", "ContainerCreating")
# How a container ends when its node reboots.
INTERRUPTED = ("", "Unknown", "ContainerStatusUnknown", "Completed")
NOT_STARTED = ("StartError", "ContainerCannotRun")


@frozen
class Break:
    """A broken link. A known error in `said` or in the log overrides `cause` and `fix`."""

    status: str
    subject: str  # a node, or else the pod
    what: str
    fix: str = ""
    command: str = ""  # the next one to run
    cause: str = ""
    said: Sequence[str] = ()  # by Kubernetes
    pod: Pod | None = None
    log: LogSource | None = None
    awaits: Sequence[str] = ()  # the ids of the broken links that it follows from


@frozen
class Site:
    cluster: Cluster
    node: Node
    pods: Sequence[Pod]

    @property
    def named(self) -> bool:
        return self.cluster.focus == self.node.name

    @property
    def describe_command(self) -> str:
        return f"{self.cluster.kubectl} describe node {self.node.name}"

    def label(self, key: str) -> str:
        return self.node.labels.get(key, "")

    def daemonset(self, part: Part) -> DaemonSet | None:
        """The DaemonSet of this kind that selects the node."""
        ours = (each for each in self.cluster.daemonsets if each.part is part)
        found = next((each for each in ours if not placement.unmet(each.placement, self.node)), None)
        return None if NODES in self.cluster.unread else found

    def pod(self, part: Part) -> Pod | None:
        """The best pod of this kind. One on its way out counts only while it keeps its successor waiting."""
        pods = [each for each in self.pods if each.part is part and (not each.deleting or self.daemonset(part))]
        return min(pods, key=lambda each: (each.deleting, not each.ready, -each.since), default=None)

    def should_run(self, part: Part) -> bool:
        """Whether the node should have a pod of this kind, by whatever could be read."""
        policy = self.cluster.policy
        asked_for = policy and part in policy.enabled and self.label(DEPLOY_LABEL + part.deploy) == "true"
        return bool(asked_for or self.daemonset(part) or self.pod(part))

    def overdue(self, since: float = 0, patience: int = PATIENCE) -> str:
        """The status of a break: FAIL once nothing has moved on this node for a while, and WARN until then."""
        moved = max(since, self.node.created, *(each.since for each in self.pods if each.ready))
        return FAIL if self.cluster.now - moved > patience else WARN


def sites(cluster: Cluster) -> list[Site]:
    pods: dict[str, list[Pod]] = defaultdict(list)
    for pod in cluster.pods:
        if pod.part and pod.part not in (CONTROLLER, NFD_MASTER):
            pods[pod.node or placement.pinned_to(pod.placement)].append(pod)
    nodes = [Node(name) for name in sorted(pods) if name] if NODES in cluster.unread else cluster.nodes
    return [Site(cluster, node, pods.get(node.name, ())) for node in nodes]


def stage(pod: Pod | None) -> Container | None:
    """The first container that is not ready or done."""
    return next((each for each in pod.containers if not each.ready), None) if pod else None


def has_failed(container: Container) -> bool:
    if container.state == WAITING:
        return container.reason not in STARTING
    return container.last_reason not in INTERRUPTED


def has_run(container: Container) -> bool:
    """Whether its program got to start, and so left a log."""
    if container.state == RUNNING:
        return True
    ended = container.state == TERMINATED or container.reason == "CrashLoopBackOff"
    return ended and container.last_reason not in NOT_STARTED


def duration(seconds: float) -> str:
    minutes = max(int(seconds), 0) // 60
    return f"{minutes // 60} h" if minutes >= 120 else f"{minutes} min"


def log_command(cluster: Cluster, log: LogSource) -> str:
    command = f"{cluster.kubectl} -n {cluster.namespace} logs {log.pod} -c {log.container}"
    return f"{command} --previous" if log.previous else command


def describe_command(cluster: Cluster, pod: Pod) -> str:
    return f"{cluster.kubectl} -n {pod.namespace} describe pod {pod.name}"


def _condition(cluster: Cluster, pod: Pod, container: Container | None) -> str:
    waited = duration(cluster.now - pod.since)
    if pod.deleting:
        return f"has been terminating for {waited}"
    if not pod.node:
        return f"has found no node for {waited}"
    if not container:
        return f"has not been ready for {waited}"
    if not has_failed(container):
        return f"has been waiting {'at' if container.state == RUNNING else 'to start'} {container.name} for {waited}"
    ended = f"{container.last_reason}, exit {container.exit_code}" if container.last_reason else ""
    details = filter(None, (container.reason, ended, f"{container.restarts} restarts" if container.restarts else ""))
    return f"fails in {container.name} ({', '.join(details)})"


def said_of(cluster: Cluster, pod: Pod) -> list[str]:
    container = stage(pod)
    said = [f"{pod.reason}: {pod.message}"] if pod.message else []
    if container and container.message and container.reason != "CrashLoopBackOff":
        said.append(f"{container.reason}: {container.message}")
    if container and container.last_message:
        said.append(f"{container.last_reason}: {container.last_message}")
    # Events outlive their cause, so only a container that never ran is explained by them.
    if pod.uid in cluster.warnings and pod.node and not (container and has_run(container)):
        said.append(cluster.warnings[pod.uid])
    return said


def pod_break(site: Site, pod: Pod | None) -> Break | None:
    if not pod or pod.done or (pod.ready and not pod.deleting):
        return None
    cluster, container = site.cluster, stage(pod)
    failed = bool(container and has_failed(container)) and not pod.deleting
    log = None
    if container and has_run(container):
        log = LogSource(pod.name, container.name, previous=failed and container.state == RUNNING)
    since = max(pod.since, container.started if container else 0)
    status = FAIL if failed else site.overdue(since, pod.part.patience if pod.part else PATIENCE)
    return Break(
        status,
        site.node.name or pod.name,
        f"pod {pod.name} {_condition(cluster, pod, container)}",
        command=log_command(cluster, log) if log else describe_command(cluster, pod),
        said=said_of(cluster, pod),
        pod=pod,
        log=log,
    )


def part_break(site: Site, part: Part) -> Break | None:
    """The break of a pod of this kind that is not ready, or is missing."""
    cluster, pod, daemonset = site.cluster, site.pod(part), site.daemonset(part)
    if pod or not daemonset or PODS in cluster.unread:
        return pod_break(site, pod)
    return Break(
        site.overdue(),
        site.node.name,
        f"DaemonSet {daemonset.name} has no pod here",
        command=f"{cluster.kubectl} -n {cluster.namespace} describe daemonset {daemonset.name}",
        said=[cluster.warnings[daemonset.uid]] if daemonset.uid in cluster.warnings else [],
    )


def lone_break(cluster: Cluster, part: Part) -> Break | None:
    """The break of a Deployment that has pods, of which none is ready."""
    pods = [each for each in cluster.pods if each.part is part and not each.deleting and not each.done]
    return pod_break(Site(cluster, Node(""), ()), max(pods, key=lambda each: (each.ready, each.since), default=None))
