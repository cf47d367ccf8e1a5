"""From a running DCGM exporter to Prometheus."""

from __future__ import annotations

import re
from typing import Sequence

from ....base.check import check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....base.log_lines import plain
from .. import catalog
from ..state import METRICS, MONITORS, PODS, SERVICES, Cluster, Log, LogSource, Monitor, Pod, Prometheus
from . import chain, placement
from .chain import Walk
from .site import log_command

MISSING = "operator.metrics_missing"


def sample(walked: Sequence[Walk]) -> Pod | None:
    """One ready exporter, which stands for all, since they share their configuration."""
    pods = (walk.site.pod(catalog.EXPORTER) for walk in walked if not walk.obstacle)
    return next((pod for pod in pods if pod and pod.ready), None)


def log_source(exporter: Pod) -> LogSource:
    return LogSource(exporter.name, catalog.EXPORTER.container, from_start=True)


def page_path(exporter: Pod) -> str:
    return f"/api/v1/namespaces/{exporter.namespace}/pods/{exporter.name}:{catalog.METRICS_PORT}/proxy/metrics"


def _no_exporter(cluster: Cluster) -> Outcome:
    off = cluster.policy and catalog.EXPORTER not in cluster.policy.enabled
    reason = "The ClusterPolicy has dcgmExporter.enabled=false." if off else "No exporter is ready on a working node."
    return chain.skipped(cluster, PODS) or Outcome(SKIP, reason)


@check(MISSING, seen_as=["Not collecting DCP metrics", "metric not enabled", "No DCGM_FI_PROF_*"])
def served(cluster: Cluster, exporter: Pod | None) -> Outcome:
    """A running DCGM exporter serves no GPU metric. A warning when it leaves out some from a list of your own."""
    if not exporter:
        return _no_exporter(cluster)
    source, path = log_source(exporter), page_path(exporter)
    log = cluster.logs.get(source, Log()).text
    dropped = re.findall(r"\('(\w+)'\): metric not enabled", log)
    evidence = [f"{exporter.name} leaves out {chain.listed(dropped)}"] if dropped else []
    evidence += [f"log: {plain(line)}" for line in re.findall(r"Not collecting DCP metrics.*", log)[:1]]
    command = f"Next: `{log_command(cluster, source)}`"
    if not cluster.metrics and METRICS not in cluster.unread:
        evidence.insert(0, f"`{cluster.kubectl} get --raw {path}` has no line that starts with DCGM_")
        fix = f"Check the list of metrics (dcgmExporter.config), and that the exporter finds GPUs.\n{command}"
        return Outcome(FAIL, f"The exporter on {exporter.node} serves no GPU metric.", evidence, fix)
    # The stock list has profiling metrics too, which many healthy GPUs lack.
    if dropped and cluster.policy and cluster.policy.own_metrics:
        fix = (
            "Profiling metrics need a data centre GPU from Volta on, and no other profiler at work. "
            f"Where that is not so, take them out of the ConfigMap {cluster.policy.own_metrics}.\n{command}"
        )
        return Outcome(WARN, f"The exporter on {exporter.node} leaves out metrics that you list.", evidence, fix)
    but = f" It leaves out {chain.listed(dropped)}." if dropped else ""
    if METRICS in cluster.unread:
        summary = f"The exporter on {exporter.node} is ready, but its page could not be read.{but}"
        return Outcome(SKIP, summary, [plain(cluster.unread[METRICS]), *evidence])
    return Outcome(PASS, f"The exporter on {exporter.node} serves {len(cluster.metrics)} metrics.{but}", evidence)


def _watches(cluster: Cluster, monitor: Monitor, exporter: Pod) -> bool:
    if monitor.namespaces is not None and cluster.namespace not in monitor.namespaces:
        return False
    if monitor.kind == "PodMonitor":
        return placement.matches(monitor.selector, exporter.labels)
    return any(
        service.selector
        and placement.matches(service.selector, exporter.labels)
        and placement.matches(monitor.selector, service.labels)
        for service in cluster.services
    )


def _why_ignored(cluster: Cluster, server: Prometheus, monitor: Monitor) -> str:
    """Why the server does not take the monitor. Empty if it does."""
    wanted, where = server.monitors.get(monitor.kind), server.namespaces.get(monitor.kind)
    if wanted is None:
        return f"takes no {monitor.kind}"
    if where is None and monitor.namespace != server.namespace:
        return f"takes a {monitor.kind} only from its own namespace"
    if where and not placement.matches(where, cluster.monitoring.namespace_labels.get(monitor.namespace, {})):
        return f"takes a {monitor.kind} only from namespaces with {placement.selector_text(where)}"
    if not placement.matches(wanted, monitor.labels):
        return f"takes a {monitor.kind} only with {placement.selector_text(wanted)}, which {monitor.name} lacks"
    return ""


def _unwatched(cluster: Cluster, exporter: Pod) -> tuple[str, str]:
    """The evidence and the fix when no monitor leads to the exporter."""
    here = f"{cluster.kubectl} -n {cluster.namespace}"
    if not any(each.selector and placement.matches(each.selector, exporter.labels) for each in cluster.services):
        fix = f"The Operator makes the Service {catalog.EXPORTER.app}.\nNext: `{here} get services -o wide`"
        return f"no Service in {cluster.namespace} selects {exporter.name}", fix
    fix = f"Set the Helm value dcgmExporter.serviceMonitor.enabled=true.\nNext: `{here} get servicemonitors`"
    return "no ServiceMonitor or PodMonitor leads to the exporter", fix


@check("operator.metrics_not_scraped", seen_as=["Prometheus has no DCGM_FI_DEV_GPU_UTIL"])
def scraped(cluster: Cluster, exporter: Pod | None) -> Outcome:
    """The cluster has a Prometheus of the Prometheus Operator's, and none takes a monitor that leads to the DCGM
    exporter (a warning)."""
    servers = cluster.monitoring.servers
    if not exporter:
        return _no_exporter(cluster)
    unread = chain.skipped(cluster, SERVICES, MONITORS)
    if unread or not servers:
        return unread or Outcome(SKIP, "There is no Prometheus object, so what scrapes the exporter is unknown.")
    monitors = [each for each in cluster.monitoring.monitors if _watches(cluster, each, exporter)]
    reasons = [(server, _why_ignored(cluster, server, monitor)) for server in servers for monitor in monitors]
    if any(not reason for __, reason in reasons):
        return Outcome(PASS, "A Prometheus takes a monitor that leads to the exporter.")
    if any(server.own_jobs for server in servers):
        return Outcome(SKIP, "No monitor is taken, but Prometheus has additionalScrapeConfigs, which are secret.")
    summary = "No Prometheus is set to scrape the DCGM exporter."
    if not monitors:
        evidence, fix = _unwatched(cluster, exporter)
        return Outcome(WARN, summary, [evidence], fix)
    fix = (
        "Give the monitor (dcgmExporter.serviceMonitor.additionalLabels) or its namespace the labels that Prometheus "
        f"selects, or widen its selectors.\nNext: `{cluster.kubectl} -n {servers[0].namespace} "
        f"get prometheus {servers[0].name} -o yaml | grep -A4 'Monitor.*Selector'`"
    )
    lines = [f"Prometheus {server.namespace}/{server.name} {reason}" for server, reason in reasons]
    return Outcome(WARN, summary, lines[: chain.SHOWN], fix)
