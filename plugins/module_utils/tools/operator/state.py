"""A Kubernetes cluster, as far as the GPU Operator's work shows in it. Times are seconds since the epoch."""

from __future__ import annotations

from typing import Mapping, Sequence

from ...base.frozen import field, frozen
from .catalog import Part

# What is read in a call of its own, and so may be forbidden alone.
POLICY, NODES, PODS, DAEMONSETS, EVENTS = "ClusterPolicy", "nodes", "pods", "DaemonSets", "events"
WORKLOADS, SERVICES, MONITORS, METRICS = "workloads", "Services", "Prometheus objects", "metrics"
WAITING, RUNNING, TERMINATED = "waiting", "running", "terminated"
NAME_FIELD = "metadata.name"
CORDON = "node.kubernetes.io/unschedulable"


@frozen
class Requirement:
    key: str
    operator: str = "In"
    values: Sequence[str] = ()


Selector = Sequence[Requirement]


@frozen
class Taint:
    key: str
    value: str
    effect: str


@frozen
class Toleration:
    """A pod's toleration. An empty key or effect stands for any, and so does a value of None."""

    key: str = ""
    value: str | None = None
    effect: str = ""


@frozen
class Placement:
    terms: Sequence[Selector] = ((),)  # a node must match one
    tolerations: Sequence[Toleration] = ()


@frozen
class Node:
    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Taint] = ()
    ready: bool = True
    condition: str = ""
    created: float = 0
    capacity: Mapping[str, int] = field(default_factory=dict)  # of GPUs and MIG devices, as is the next
    allocatable: Mapping[str, int] = field(default_factory=dict)


@frozen
class Container:
    name: str
    state: str
    ready: bool = False  # an init container is ready when it is done
    reason: str = ""
    message: str = ""
    started: float = 0
    restarts: int = 0
    last_reason: str = ""  # why it last ended, as are the next
    last_message: str = ""
    exit_code: int = 0


@frozen
class Pod:
    namespace: str
    name: str
    uid: str = ""
    part: Part | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    node: str = ""
    ready: bool = False
    done: bool = False
    deleting: bool = False
    since: float = 0  # of its readiness, or of the lack of it
    reason: str = ""  # why it is not scheduled, or was evicted
    message: str = ""
    containers: Sequence[Container] = ()  # init containers first
    placement: Placement = Placement()
    requests: Mapping[str, int] = field(default_factory=dict)


@frozen
class DaemonSet:
    name: str
    uid: str
    part: Part | None
    placement: Placement


@frozen
class Policy:
    name: str
    namespace: str = ""
    state: str = ""
    error: str = ""
    enabled: Sequence[Part] = ()
    driver_resources: bool = False  # NVIDIADriver objects make the driver's DaemonSets
    mig_strategy: str = ""
    own_metrics: str = ""  # the ConfigMap with the user's list


@frozen
class Service:
    name: str
    labels: Mapping[str, str]
    selector: Selector


@frozen
class Monitor:
    """A ServiceMonitor or a PodMonitor."""

    kind: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    selector: Selector
    namespaces: Sequence[str] | None  # None: all


@frozen
class Prometheus:
    namespace: str
    name: str
    monitors: Mapping[str, Selector]  # by kind; it takes none of a kind that is not here
    namespaces: Mapping[str, Selector]  # by kind; only its own for a kind that is not here
    own_jobs: bool = False


@frozen
class Monitoring:
    servers: Sequence[Prometheus] = ()
    monitors: Sequence[Monitor] = ()
    namespace_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


@frozen
class LogSource:
    pod: str
    container: str
    previous: bool = False
    from_start: bool = False


@frozen
class Log:
    text: str = ""
    error: str = ""


@frozen
class Cluster:
    now: float
    namespace: str
    context: str = ""
    kubectl: str = "kubectl"  # how the user's own commands start
    focus: str = ""  # the node that was asked about
    policy: Policy | None = None
    nodes: Sequence[Node] = ()
    pods: Sequence[Pod] = ()  # of the Operator's namespace
    daemonsets: Sequence[DaemonSet] = ()
    warnings: Mapping[str, str] = field(default_factory=dict)  # an object's uid -> its latest warning event
    workloads: Sequence[Pod] = ()  # Pending, and asking for GPUs
    services: Sequence[Service] = ()
    monitoring: Monitoring = Monitoring()
    logs: Mapping[LogSource, Log] = field(default_factory=dict)
    metrics: Sequence[str] = ()  # the names that one exporter serves
    unread: Mapping[str, str] = field(default_factory=dict)  # what -> why
