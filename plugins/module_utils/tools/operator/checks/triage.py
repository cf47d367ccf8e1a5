"""Every finding on a cluster, starting with the Operator and its ClusterPolicy, and the few logs that they need."""

from __future__ import annotations

from dataclasses import replace
from itertools import zip_longest
from typing import Sequence

from ....base.check import check
from ....base.finding import FAIL, PASS, WARN, Finding, Outcome
from ....base.log_lines import plain
from ....workflows.doctor import cautions
from .. import catalog
from ..state import NODES, PODS, POLICY, Cluster, LogSource
from . import chain, metrics, workloads
from .detection import has_nfd_labels, operator_log
from .site import Break, lone_break

LEFT_UNDONE = ["operator.node_not_labelled", "operator.daemonset_missing"]
MOST_LOGS = 12


@check(
    "operator.not_running",
    explains=["operator.policy_failing", *LEFT_UNDONE],
    seen_as=["gpu-operator is in CrashLoopBackOff"],
)
def running(cluster: Cluster) -> Outcome:
    """The GPU Operator's own pod is missing or not ready. What runs keeps running, but no new node is set up."""
    if found := lone_break(cluster, catalog.CONTROLLER):
        return chain.finding(cluster, "The Operator is not ready.", [found])
    if any(pod.part is catalog.CONTROLLER and pod.ready for pod in cluster.pods):
        return Outcome(PASS, "The Operator runs.")
    evidence = [f"{cluster.namespace} has no pod with the label app={catalog.CONTROLLER.app}"]
    fix = f"Next: `{cluster.kubectl} -n {cluster.namespace} describe deployment gpu-operator`"
    return chain.skipped(cluster, PODS) or Outcome(FAIL, "The Operator has no pod.", evidence, fix)


@check("operator.policy_failing", explains=LEFT_UNDONE, seen_as=["ReconcileFailed"])
def applied(cluster: Cluster) -> Outcome:
    """There is no ClusterPolicy, or the Operator reports an error in carrying it out."""
    policy = cluster.policy
    if not policy:
        evidence = [f"`{cluster.kubectl} get clusterpolicies.nvidia.com` lists none"]
        fix = (
            "Create one. The Helm chart does, and on OpenShift it is a step of its own.\n"
            f"Next: `helm -n {cluster.namespace} list --all`"
        )
        missing = Outcome(FAIL, "There is no ClusterPolicy, so the Operator does nothing.", evidence, fix)
        return chain.skipped(cluster, POLICY) or missing
    if not policy.error:
        return Outcome(PASS, f"The Operator reports no error in carrying out {policy.name}.")
    evidence = [f"ClusterPolicy {policy.name}: {plain(policy.error)}"]
    fix = f"Correct what the message names.\nNext: `{operator_log(cluster)}`"
    return Outcome(FAIL, "The Operator cannot carry out its ClusterPolicy.", evidence, fix)


@check("operator.no_gpu_nodes", seen_as=["No NFD labels found", "No GPU node found"])
def populated(cluster: Cluster, walked: Sequence[chain.Walk]) -> Outcome:
    """No node of the cluster is known to have a GPU: a warning, or a failure if Node Feature Discovery has labelled no
    node at all."""
    unread = chain.skipped(cluster, NODES)
    if unread or walked:
        return unread or Outcome(PASS, "There are nodes that have GPUs, or should have.")
    unlabelled = [node.name for node in cluster.nodes if not has_nfd_labels(node)]
    evidence = [f"none of {len(cluster.nodes)} nodes has {catalog.NFD_GPU_LABELS[0]} without being opted out"]
    if unlabelled:
        evidence.append(f"no labels of Node Feature Discovery on {chain.listed(unlabelled)}")
    fix = "If a node has GPUs, ask about it by name.\nNext: `gpunode doctor --cluster --node NAME`"
    if len(unlabelled) == len(cluster.nodes):
        return Outcome(FAIL, "Node Feature Discovery has labelled no node, so no GPU is found.", evidence, fix)
    return Outcome(WARN, "No node is known to have a GPU.", evidence, fix)


def _asked_about(cluster: Cluster, walked: Sequence[chain.Walk]) -> list[chain.Walk]:
    return [walk for walk in walked if walk.site.named or not cluster.focus]


def details_wanted(cluster: Cluster) -> tuple[list[LogSource], str]:
    """The logs to read, of which every broken link gets one before any gets a second, and the page of metrics."""
    walked = _asked_about(cluster, chain.walks(cluster))
    groups = [chain.worst_first(chain.breaks(link, walked))[: chain.SHOWN] for link in chain.LINKS]
    in_turn = [lone_break(cluster, catalog.CONTROLLER), *(each for turn in zip_longest(*groups) for each in turn)]
    logs = list(dict.fromkeys(each.log for each in in_turn if each and each.log))[:MOST_LOGS]
    exporter = metrics.sample(walked)
    return ([*logs, metrics.log_source(exporter)], metrics.page_path(exporter)) if exporter else (logs, "")


def _behind(finding: Finding, held: Sequence[Break]) -> Finding:
    """The finding, as an effect of only those links that are broken on its pods' own nodes."""
    awaited = {link for each in held for link in each.awaits}
    return replace(finding, unrelated=tuple(link.id for link in chain.LINKS if link.id not in awaited))


def diagnose(cluster: Cluster) -> list[Finding]:
    """One finding for every id. What could not be read is skipped, never passed."""
    everywhere = chain.walks(cluster)
    walked = _asked_about(cluster, everywhere)
    stuck, exporter = workloads.stuck(cluster, everywhere), metrics.sample(walked)
    held = chain.held_up(cluster, walked)
    found = [
        running(cluster),
        applied(cluster),
        populated(cluster, everywhere),
        *(chain.outcome(cluster, link, walked).named(link.id) for link in chain.LINKS),
        _behind(chain.waiting(cluster, held), held),
        _behind(workloads.blocked(cluster, stuck), stuck[catalog.WORKLOAD_BLOCKED]),
        workloads.pending(cluster, stuck),
        metrics.served(cluster, exporter),
        metrics.scraped(cluster, exporter),
    ]
    return cautions.added(found)
