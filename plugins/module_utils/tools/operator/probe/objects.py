"""Kubernetes objects, as kubectl prints them, to state."""

from __future__ import annotations

from collections import Counter
from datetime import datetime, timezone
from typing import Any, Mapping, Sequence

from .. import catalog, state
from ..state import Requirement, Selector

MONITOR_FIELDS = {"ServiceMonitor": "serviceMonitor", "PodMonitor": "podMonitor"}
REMINDERS = ("Back-off ", "Error: ImagePullBackOff", "Error: ErrImagePull")


def _at(tree: Any, *keys: str) -> Any:
    """A nested field. One that is absent or null reads as an empty mapping."""
    for key in keys:
        tree = tree.get(key) or {}
    return tree


def _time(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp[:19]).replace(tzinfo=timezone.utc).timestamp() if stamp else 0


def _condition(item: Any, kind: str) -> Any:
    return next((each for each in _at(item, "status", "conditions") if each["type"] == kind), {})


def _gpus(quantities: Mapping[str, str]) -> dict[str, int]:
    # The API server writes 1000 as 1k, which time-slicing can reach.
    return {
        name: int(float(count.replace("k", "e3")))
        for name, count in quantities.items()
        if name.startswith((catalog.GPU, catalog.MIG_DEVICE)) and count.rstrip("k").isdigit()
    }


def _equal_to(labels: Mapping[str, str]) -> list[Requirement]:
    return [Requirement(key, "In", (value,)) for key, value in labels.items()]


def _expressions(term: Any) -> list[Requirement]:
    listed = (*_at(term, "matchExpressions"), *_at(term, "matchFields"))
    return [Requirement(each["key"], each["operator"], tuple(_at(each, "values"))) for each in listed]


def _selector(selector: Any) -> Selector:
    return _equal_to(_at(selector, "matchLabels")) + _expressions(selector)


def _placement(spec: Any) -> state.Placement:
    required = _at(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    terms = [
        _equal_to(_at(spec, "nodeSelector")) + _expressions(each) for each in required.get("nodeSelectorTerms", [{}])
    ]
    tolerations = [
        state.Toleration(
            each.get("key", ""),
            None if each.get("operator") == "Exists" else each.get("value", ""),
            each.get("effect", ""),
        )
        for each in _at(spec, "tolerations")
    ]
    return state.Placement(terms, tolerations)


def _part(labels: Mapping[str, str]) -> catalog.Part | None:
    app = labels.get("app", "")
    # Precompiled drivers, OpenShift and NVIDIADriver objects each give the driver's DaemonSets other names.
    if labels.get("app.kubernetes.io/component") == "nvidia-driver" or app.startswith(catalog.DRIVER.app):
        return catalog.DRIVER
    if labels.get("app.kubernetes.io/name") == "node-feature-discovery":
        app = f"nfd-{labels.get('role')}"
    return catalog.BY_APP.get(app)


def node(item: Any) -> state.Node:
    ready = _condition(item, "Ready")
    # The scheduler takes a cordon for this taint, whether or not a controller has added it yet.
    taints = [{"key": state.CORDON, "effect": "NoSchedule"}] if _at(item, "spec", "unschedulable") else []
    taints += [each for each in _at(item, "spec", "taints") if each["key"] != state.CORDON]
    return state.Node(
        item["metadata"]["name"],
        _at(item, "metadata", "labels"),
        [state.Taint(each["key"], each.get("value", ""), each["effect"]) for each in taints],
        ready.get("status") == "True",
        ready.get("message", ""),
        _time(item["metadata"].get("creationTimestamp")),
        _gpus(_at(item, "status", "capacity")),
        _gpus(_at(item, "status", "allocatable")),
    )


def _container(status: Any) -> state.Container:
    kind = next(iter(_at(status, "state")), state.WAITING)
    now = _at(status, "state", kind)
    ended = now if kind == state.TERMINATED else _at(status, "lastState", state.TERMINATED)
    return state.Container(
        status["name"],
        kind,
        status.get("ready", False),
        now.get("reason", "") if kind == state.WAITING else "",
        now.get("message", "") if kind == state.WAITING else "",
        _time(now.get("startedAt")),
        status.get("restartCount", 0),
        ended.get("reason", ""),
        ended.get("message", ""),
        ended.get("exitCode", 0),
    )


def _requests(spec: Any) -> dict[str, int]:
    # Init containers run one at a time, before the others; sidecars run beside them.
    together: Counter[str] = Counter()
    alone: Counter[str] = Counter()
    for kind in ("containers", "initContainers"):
        for each in _at(spec, kind):
            asked = Counter(_gpus(_at(each, "resources", "limits")))
            if kind == "containers" or each.get("restartPolicy") == "Always":
                together += asked
            else:
                alone |= asked
    return dict(together | alone)


def pod(item: Any) -> state.Pod:
    metadata, status = item["metadata"], _at(item, "status")
    ready, scheduled = _condition(item, "Ready"), _condition(item, "PodScheduled")
    why = scheduled if scheduled.get("status") == "False" else status
    return state.Pod(
        metadata["namespace"],
        metadata["name"],
        metadata.get("uid", ""),
        _part(_at(metadata, "labels")),
        _at(metadata, "labels"),
        _at(item, "spec").get("nodeName", ""),
        ready.get("status") == "True",
        status.get("phase") == "Succeeded",
        "deletionTimestamp" in metadata,
        _time(
            metadata.get("deletionTimestamp") or ready.get("lastTransitionTime") or metadata.get("creationTimestamp")
        ),
        why.get("reason", ""),
        why.get("message", ""),
        [_container(each) for each in (*_at(status, "initContainerStatuses"), *_at(status, "containerStatuses"))],
        _placement(_at(item, "spec")),
        _requests(_at(item, "spec")),
    )


def daemonset(item: Any) -> state.DaemonSet:
    metadata, template = item["metadata"], item["spec"]["template"]
    part = _part(_at(template, "metadata", "labels"))
    return state.DaemonSet(metadata["name"], metadata.get("uid", ""), part, _placement(template["spec"]))


def policy(item: Any) -> state.Policy:
    spec, status, error = _at(item, "spec"), _at(item, "status"), _condition(item, "Error")
    return state.Policy(
        item["metadata"]["name"],
        status.get("namespace", ""),
        status.get("state", ""),
        # The other reasons only repeat what the pods say.
        error.get("message", "") if (error.get("status"), error.get("reason")) == ("True", "ReconcileFailed") else "",
        [part for part in catalog.OPERANDS if _at(spec, part.section).get("enabled", True)],
        bool(_at(spec, "driver", "useNvidiaDriverCRD")),
        _at(spec, "mig").get("strategy", ""),
        _at(spec, "dcgmExporter", "config").get("name", ""),
    )


def warnings(events: Sequence[Any]) -> dict[str, str]:
    """The latest warning of each object, but not the kubelet's reminders, which come last and give no cause."""
    telling = (each for each in events if each.get("message") and not each["message"].startswith(REMINDERS))
    in_order = sorted(telling, key=lambda each: each.get("lastTimestamp") or each.get("eventTime") or "")
    return {_at(each, "involvedObject").get("uid", "?"): each["message"] for each in in_order}


def service(item: Any) -> state.Service:
    return state.Service(
        item["metadata"]["name"], _at(item, "metadata", "labels"), _equal_to(_at(item, "spec", "selector"))
    )


def _monitor(item: Any) -> state.Monitor:
    metadata, where = item["metadata"], _at(item, "spec", "namespaceSelector")
    return state.Monitor(
        item["kind"],
        metadata["namespace"],
        metadata["name"],
        _at(metadata, "labels"),
        _selector(_at(item, "spec", "selector")),
        None if where.get("any") else where.get("matchNames") or [metadata["namespace"]],
    )


def _prometheus(item: Any) -> state.Prometheus:
    spec = _at(item, "spec")

    def selectors(ending: str) -> dict[str, Selector]:
        given = {kind: spec.get(start + ending) for kind, start in MONITOR_FIELDS.items()}
        return {kind: _selector(each) for kind, each in given.items() if each is not None}

    return state.Prometheus(
        item["metadata"]["namespace"],
        item["metadata"]["name"],
        selectors("Selector"),
        selectors("NamespaceSelector"),
        bool(spec.get("additionalScrapeConfigs")),
    )


def monitoring(items: Sequence[Any]) -> state.Monitoring:
    return state.Monitoring(
        [_prometheus(each) for each in items if each["kind"] == "Prometheus"],
        [_monitor(each) for each in items if each["kind"] in MONITOR_FIELDS],
        {each["metadata"]["name"]: _at(each, "metadata", "labels") for each in items if each["kind"] == "Namespace"},
    )
