"""Reads a cluster with the user's kubectl, held to reading, in a number of calls that does not depend on its size."""

from __future__ import annotations

import json
import os
import re
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Sequence

from ....base.errors import NodeError
from ....base.host import Host, Result
from .. import catalog, state
from ..state import Cluster, Log, LogSource, Policy
from . import objects

# A failed build's first error can be hundreds of lines from the end, and the limit in bytes cuts the end off.
LOG_LINES = 1000
LOG_BYTES = 2 * 1024 * 1024
# The kubelet sends this in place of a log that is gone, and kubectl succeeds.
LOG_IS_GONE = "unable to retrieve container logs for "
IF_SLOW = " Check that kubectl works without asking you to log in, or raise --timeout."
AT_ONCE = 4
EVERYWHERE = "--all-namespaces"
MONITORING = ",".join(
    [*(f"{kind}.monitoring.coreos.com" for kind in ("prometheuses", "servicemonitors", "podmonitors")), "namespaces"]
)


@dataclass(frozen=True)
class Listing:
    items: Sequence[Any] = ()
    refusal: str = ""


def _complaint(result: Result) -> str:
    """kubectl's own last line. Its libraries log each retry before them."""
    return Result(result.rc, err="\n".join(result.err.strip().splitlines()[-1:])).complaint


class Kubectl:
    def __init__(self, host: Host, context: str, timeout: float) -> None:
        # The user's PATH, on which kubectl also finds the programs that log in to a cloud.
        self.path = os.environ.get("PATH", os.defpath)
        self.program = host.which("kubectl", [os.path.abspath(each) for each in self.path.split(os.pathsep)])
        if not self.program:
            raise NodeError("kubectl is not on PATH. Run --cluster where you use kubectl; that need not be a node.")
        self.host, self.context, self.timeout = host, context, timeout
        self.as_typed = f"kubectl --context {shlex.quote(context)}" if context else "kubectl"

    def run(self, *words: str) -> Result:
        # Not --request-timeout: it bounds no login program, and keeps kubectl from using a pod's service account.
        context = [f"--context={self.context}"] if self.context else []
        return self.host.run([self.program, *context, *words], self.timeout, {"PATH": self.path})

    def get(self, kinds: str, *options: str) -> Listing:
        """Lists objects, of which an unknown kind has none. Any failure but a refusal raises."""
        result = self.run("get", kinds, *options, "--output=json")
        if "(Forbidden)" in result.err and not result.ok:
            return Listing(refusal=_complaint(result))
        if "doesn't have a resource type" in result.err:
            return Listing()
        if not result.ok:
            patience = IF_SLOW if result.timed_out else ""
            raise NodeError(f"`{self.as_typed} get {kinds}` failed: {_complaint(result).rstrip('.')}.{patience}")
        try:
            return Listing(json.loads(result.out)["items"])
        except (ValueError, KeyError, TypeError) as error:
            raise NodeError(f"`{self.as_typed} get {kinds}` did not print a list in JSON: {error}") from error

    def text(self, *words: str) -> Log:
        result = self.run(*words)
        return Log(result.out) if result.ok else Log(error=_complaint(result))

    def log(self, namespace: str, source: LogSource) -> Log:
        options = [] if source.from_start else [f"--tail={LOG_LINES}"]
        if source.previous:
            options.append("--previous")
        where = (f"--namespace={namespace}", f"--container={source.container}")
        found = self.text("logs", source.pod, *where, f"--limit-bytes={LOG_BYTES}", *options)
        return Log(error=found.text.strip()) if found.text.startswith(LOG_IS_GONE) else found


def _policy(kubectl: Kubectl) -> tuple[Policy | None, str]:
    """The ClusterPolicy in force, or why that is unknown."""
    listing = kubectl.get("clusterpolicies.nvidia.com")
    policies = sorted(map(objects.policy, listing.items), key=lambda each: each.state == "ignored")
    if not policies and not listing.refusal and kubectl.get("gpuclusters.nvidia.com").items:
        raise NodeError("This Operator serves GPUs through DRA (a GPUCluster). Only a ClusterPolicy can be diagnosed.")
    return next(iter(policies), None), listing.refusal


def _namespace(kubectl: Kubectl, policy: Policy | None, given: str) -> str:
    stated = policy.namespace if policy else ""
    if given and stated and given != stated:
        raise NodeError(f"The GPU Operator is in the namespace {stated}, not in {given}. Leave --namespace out.")
    if given or stated:
        return given or stated
    found = kubectl.get("pods", EVERYWHERE, f"--selector=app={catalog.CONTROLLER.app}").items
    return objects.pod(found[0]).namespace if found else catalog.NAMESPACE


def _listings(kubectl: Kubectl, namespace: str) -> dict[str, Listing]:
    here = f"--namespace={namespace}"
    calls = {
        state.NODES: ("nodes",),
        state.PODS: ("pods", here),
        state.DAEMONSETS: ("daemonsets.apps", here),
        state.EVENTS: ("events", here, "--field-selector=type=Warning"),
        state.SERVICES: ("services", here),
        state.WORKLOADS: ("pods", EVERYWHERE, "--field-selector=status.phase=Pending"),
        state.MONITORS: (MONITORING, EVERYWHERE),
    }

    def get(what: str) -> Listing:
        try:
            return kubectl.get(*calls[what])
        except NodeError as error:
            if what in (state.NODES, state.PODS):
                raise
            return Listing(refusal=str(error))

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(calls, pool.map(get, calls)))


def _sandbox_events(kubectl: Kubectl) -> Sequence[object]:
    try:
        return kubectl.get("events", EVERYWHERE, "--field-selector=reason=FailedCreatePodSandBox").items
    except NodeError:  # they would only have added a line of evidence
        return ()


def _require_subject(cluster: Cluster) -> None:
    unread = cluster.unread
    if state.NODES in unread and state.PODS in unread:
        raise NodeError(
            f"You may list neither the nodes nor the pods of {cluster.namespace}. If the Operator is elsewhere, "
            f"name its --namespace. {unread[state.PODS]}"
        )
    has_its_pods = any(pod.part in (catalog.CONTROLLER, catalog.VALIDATOR) for pod in cluster.pods)
    if not cluster.policy and state.PODS not in unread and not has_its_pods:
        raise NodeError(
            f"Found no GPU Operator in the context {cluster.context or 'of this pod'}: no ClusterPolicy, and none of "
            f"its pods in {cluster.namespace}. Check --context and --namespace."
        )
    known = {node.name for node in cluster.nodes} | {pod.node for pod in cluster.pods}
    if cluster.focus and cluster.focus not in known:
        raise NodeError(f"Found no node named {cluster.focus}. `{cluster.kubectl} get nodes` lists the names.")


def read_cluster(kubectl: Kubectl, namespace: str = "", focus: str = "") -> Cluster:
    context = kubectl.context or kubectl.run("config", "current-context").out.strip()
    # Alone, so that a cluster that does not answer costs one time-out, and a login program runs once.
    policy, refusal = _policy(kubectl)
    namespace = _namespace(kubectl, policy, namespace)
    found = _listings(kubectl, namespace)
    pending = map(objects.pod, found[state.WORKLOADS].items)
    workloads = [pod for pod in pending if pod.requests and not pod.part and not pod.deleting]
    events = [*found[state.EVENTS].items, *(_sandbox_events(kubectl) if any(pod.node for pod in workloads) else ())]
    refusals = {state.POLICY: refusal, **{what: listing.refusal for what, listing in found.items()}}
    cluster = Cluster(
        time.time(),
        namespace,
        context,
        kubectl.as_typed,
        focus,
        policy,
        nodes=[objects.node(each) for each in found[state.NODES].items],
        pods=[objects.pod(each) for each in found[state.PODS].items],
        daemonsets=[objects.daemonset(each) for each in found[state.DAEMONSETS].items],
        warnings=objects.warnings(events),
        workloads=workloads,
        services=[objects.service(each) for each in found[state.SERVICES].items],
        monitoring=objects.monitoring(found[state.MONITORS].items),
        unread={what: why for what, why in refusals.items() if why},
    )
    _require_subject(cluster)
    return cluster


def with_details(kubectl: Kubectl, cluster: Cluster, sources: Sequence[LogSource], metrics_path: str) -> Cluster:
    """Adds the logs, and the metrics of one exporter."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        scrape = pool.submit(kubectl.text, "get", f"--raw={metrics_path}") if metrics_path else None
        logs = dict(zip(sources, pool.map(lambda source: kubectl.log(cluster.namespace, source), sources)))
    page = scrape.result() if scrape else state.Log()
    return replace(
        cluster,
        logs=logs,
        metrics=sorted(set(re.findall(r"^DCGM_\w+", page.text, re.MULTILINE))),
        unread={**cluster.unread, **({state.METRICS: page.error} if page.error else {})},
    )
