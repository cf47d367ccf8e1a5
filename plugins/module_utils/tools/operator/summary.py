"""A cluster and its findings, in lines for people."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from ...base.finding import PASS, SKIP, Finding, verdict
from ...base.log_lines import plain
from ...base.report import page, problems, tally
from ...workflows.doctor import summary
from .checks import chain, metrics
from .checks.detection import has_nfd_labels, is_gpu_node
from .state import METRICS, NODES, Cluster


def _nodes(cluster: Cluster) -> dict[str, str]:
    if NODES in cluster.unread:
        return {"Nodes": cluster.focus or summary.UNKNOWN}
    nodes = [node for node in cluster.nodes if cluster.focus in ("", node.name)]
    offers: Counter[str] = Counter()
    for node in nodes:
        offers.update(node.allocatable)
    unseen = [node.name for node in nodes if not has_nfd_labels(node) and not is_gpu_node(node)]
    counted = f"{len(nodes)}, {sum(map(is_gpu_node, nodes))} with GPUs"
    if unseen:
        counted += f"; Node Feature Discovery has not seen {chain.listed(unseen)}"
    return {"Nodes": cluster.focus or counted, "Allocatable": chain.amounts(offers)}


def describe(cluster: Cluster, findings: Sequence[Finding]) -> list[str]:
    policy = cluster.policy
    stated = f", ClusterPolicy {policy.name} ({policy.state or 'no state'})" if policy else ""
    rows = {
        "Context": cluster.context,
        "Operator": f"in {cluster.namespace}{stated}",
        **_nodes(cluster),
        # Also when all is well, since metrics may be absent by choice or for want of hardware.
        "Metrics": " ".join(
            each.summary for each in findings if each.id == metrics.MISSING and each.status in (PASS, SKIP)
        ),
        "Checks": f"{verdict(findings).upper()} ({tally(findings)})",
    }
    unread = [f"SKIP the {what}: {plain(why)}" for what, why in cluster.unread.items() if what != METRICS]
    return page({label: text for label, text in rows.items() if text}, [*problems(findings), *unread])
