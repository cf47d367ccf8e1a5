"""The order of the links on a node, and one finding for each. A node is reported under its first broken link."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Mapping, Sequence

from ....base.check import Check, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....base.frozen import frozen
from ....base.log_lines import ERROR, WARNING, Line, lines_of, plain, ranked, telling
from ....system.gpus.catalog.daemons import OPERANDS_LABEL
from .. import catalog
from ..catalog import KNOWN_ERRORS, KnownError
from ..state import DAEMONSETS, NODES, PODS, POLICY, Cluster, Log
from . import detection, operands
from .site import Break, Site, describe_command, sites, stage

SHOWN = 5
NAMED = 3
# The MIG manager's log holds every attempt. Only the last one counts.
NEW_ATTEMPT = "Updating to MIG config"
PROBE_FAILED = ("Liveness probe failed", "Startup probe failed")


def listed(names: Sequence[str]) -> str:
    named = ", ".join(names[:NAMED])
    return f"{named} and {len(names) - NAMED} more" if len(names) > NAMED else named


def amounts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {resource}" for resource, count in sorted(counts.items()) if count) or "nothing"


def skipped(cluster: Cluster, *needs: str) -> Outcome | None:
    """The finding of a check that could not see what it needs."""
    missed = [each for each in needs if each in cluster.unread]
    if not missed:
        return None
    return Outcome(SKIP, f"Could not read the {listed(missed)}.", [plain(cluster.unread[each]) for each in missed])


def _known(found: Break, before: str, lines: Sequence[str], why: Line) -> tuple[KnownError, re.Match[str], str] | None:
    """The first known error in what Kubernetes said or in the log, with its match and the log's line."""
    rules = [each for each in KNOWN_ERRORS if not each.parts or (found.pod and found.pod.part in each.parts)]
    # A warning that the program got past does not account for an error that no rule knows.
    unknown_error = why.rank >= ERROR and not any(re.search(each.pattern, why.text, re.I) for each in rules)
    text = "\n".join([before, *lines])
    for known in rules:
        for match in reversed(list(re.finditer(known.pattern, text, re.I))):
            number = text.count("\n", 0, match.start())
            line = lines[number - 1] if number else ""
            if not (unknown_error and line and ranked(line).rank == WARNING and not ranked(line).has_level):
                return known, match, line
    return None


def explained(cluster: Cluster, found: Break) -> Break:
    """The break with the lines of its log that matter, and with the cause and fix of a known error."""
    log = cluster.logs.get(found.log, Log()) if found.log else Log()
    # Short lines keep the patterns' time linear.
    lines = lines_of("".join(log.text.rpartition(NEW_ATTEMPT)[1:]))
    why = telling(lines)
    quoted = [why.text]
    if known := _known(found, " ".join([found.what, *map(plain, found.said)]), lines, why):
        error, match, line = known
        node = (found.pod and found.pod.node) or found.subject
        fix = error.fix.format(kubectl=cluster.kubectl, namespace=cluster.namespace, node=node, **match.groupdict())
        found = replace(found, cause=error.cause, fix=fix)
        quoted = [line, why.text] if why.rank >= ERROR else [line or why.text]
    said = [*found.said, *(f"log: {line}" for line in dict.fromkeys(quoted) if line)]
    if log.error:
        said.append(f"its log could not be read: {log.error}")
    # The kubelet ends a container whose probe fails, and its log then shows no error.
    warning = cluster.warnings.get(found.pod.uid, "") if found.pod and found.log and why.rank < ERROR else ""
    return replace(found, said=[*said, warning] if warning.startswith(PROBE_FAILED) else said)


def worst_first(breaks: Sequence[Break]) -> list[Break]:
    """The breaks in the order to show them: failures lead, and one of each kind comes before the second of any."""
    seen: dict[object, int] = {}
    ranked: list[tuple[bool, int, int]] = []
    for each in breaks:
        kind = (each.status, each.cause, each.log and each.log.container)
        seen[kind] = seen.get(kind, 0) + 1
        ranked.append((each.status != FAIL, seen[kind], len(ranked)))
    return [breaks[index] for *__, index in sorted(ranked)]


def _fix(shown: Sequence[Break]) -> str:
    """The advice, once for each cause."""
    distinct: dict[str, Break] = {}
    for each in shown:
        distinct.setdefault(each.cause, each)
    lines = []
    for each in distinct.values():
        heading = f"{each.subject}: " if len(distinct) > 1 else ""
        advice = f"{each.cause}. {each.fix}" if heading and each.cause else each.fix
        if not advice and each.status == WARN:
            advice = "It may only be starting: look again in a few minutes."
        steps = list(filter(None, (advice.strip(), f"Next: `{each.command}`" if each.command else "")))
        lines += [heading + steps[0], *steps[1:]]
    return "\n".join(lines)


def finding(cluster: Cluster, headline: str, breaks: Sequence[Break]) -> Outcome:
    """The breaks as one outcome. `headline` has a {} for the nodes or pods."""
    ordered = worst_first(breaks)
    shown = [explained(cluster, each) for each in ordered[:SHOWN]]
    # A log that was left unread says nothing against the causes that were found in the others.
    examined = [each for each in shown if each.cause or not each.log or each.log in cluster.logs] or shown
    causes = {each.cause for each in examined}
    summary = headline.format(listed([each.subject for each in ordered]))
    if len(causes) == 1 and examined[0].cause:
        where = f" ({listed([each.subject for each in examined])})" if len(examined) < len(ordered) else ""
        summary += f" {examined[0].cause}{where}."
    evidence = [f"{each.subject}: {plain(line)}" for each in shown for line in (each.what, *each.said)]
    if len(ordered) > SHOWN:
        evidence.append(f"and {len(ordered) - SHOWN} more")
    return Outcome(ordered[0].status, summary, evidence, _fix(examined))


@frozen
class Link:
    check: Check  # its function takes a Site, and returns a Break or None
    needs: Sequence[str]
    broken: str
    whole: str

    @property
    def id(self) -> str:
        return self.check.id


FOUNDATION = (
    Link(detection.ready, [NODES], "Not Ready: {}.", "The GPU nodes are Ready."),
    Link(detection.detected, [NODES], "No GPU is detected on {}.", "GPUs are detected where they are expected."),
    Link(detection.labelled, [NODES], "The Operator does not serve {}.", "The GPU nodes have their labels."),
    Link(detection.deployed, [NODES, POLICY, DAEMONSETS], "A DaemonSet is missing for {}.", "The DaemonSets exist."),
    Link(detection.tolerated, [NODES, PODS, DAEMONSETS], "Pods are missing on {}.", "No taint keeps pods away."),
    Link(operands.driver, [PODS], "The driver is not ready on {}.", "No driver fails."),
    Link(operands.toolkit, [PODS], "Containers do not get the driver on {}.", "No toolkit fails."),
    Link(operands.mig, [NODES], "MIG is not as asked on {}.", "No MIG layout has failed."),
    Link(operands.resumed, [NODES], "The Operator's pods are paused on {}.", "Nothing is paused."),
)
TO_WORKLOADS = (
    Link(operands.plugin, [PODS], "The device plugin is not ready on {}.", "No device plugin fails."),
    Link(operands.offered, [NODES], "No GPU is offered on {}.", "The nodes offer their GPUs."),
    Link(operands.healthy, [NODES], "GPUs are withdrawn on {}.", "No GPU is withdrawn."),
    Link(operands.validated, [PODS], "The Operator's validation does not pass on {}.", "No validation fails."),
    Link(operands.upgraded, [NODES], "The driver's upgrade has failed on {}.", "No driver upgrade has failed."),
)
ASIDE = (
    Link(operands.features, [PODS], "GPU Feature Discovery is not ready on {}.", "No GPU Feature Discovery fails."),
    Link(operands.exporter, [PODS], "No metrics come from {}.", "No DCGM exporter fails."),
    Link(operands.optional, [PODS], "An optional pod fails on {}.", "No optional pod fails."),
)
LINKS = (*FOUNDATION, *TO_WORKLOADS, *ASIDE)


@frozen
class Walk:
    """One node, followed link by link."""

    site: Site
    results: Mapping[str, Break | None]  # of the links that were reached
    obstacle: tuple[str, Break] | None  # the link that stands between its GPUs and workloads


def _follow(site: Site, links: Sequence[Link]) -> dict[str, Break | None]:
    results = {}
    for link in links:
        if not any(each in site.cluster.unread for each in link.needs):
            results[link.id] = link.check.function(site)
            if results[link.id]:
                break
    return results


def _walk(site: Site) -> Walk:
    results = _follow(site, FOUNDATION)
    founded = not any(results.values())
    if founded:
        results.update(_follow(site, TO_WORKLOADS))
    obstacle = next(((name, found) for name, found in results.items() if found), None)
    for link in ASIDE if founded else ():
        results.update(_follow(site, [link]))
    return Walk(site, results, obstacle)


def _is_ours(site: Site) -> bool:
    if site.named or NODES in site.cluster.unread:
        return site.named or any(pod.part in catalog.OPERANDS for pod in site.pods)
    opted_out = site.label(OPERANDS_LABEL) == "false"
    return not opted_out and (detection.is_gpu_node(site.node) or bool(detection.gpu_hint(site.node)))


def walks(cluster: Cluster) -> list[Walk]:
    """A walk for every node that has GPUs or should have."""
    return [_walk(site) for site in sites(cluster) if _is_ours(site)]


def breaks(link: Link, walked: Sequence[Walk]) -> list[Break]:
    return [found for found in (walk.results.get(link.id) for walk in walked) if found]


def outcome(cluster: Cluster, link: Link, walked: Sequence[Walk]) -> Outcome:
    unread, found = skipped(cluster, *link.needs), breaks(link, walked)
    if found:
        return finding(cluster, link.broken, found)
    unreached = [walk.site.node.name for walk in walked if link.id not in walk.results]
    if unread or len(unreached) == len(walked):
        return unread or Outcome(SKIP, "An earlier link is broken." if walked else "There is no GPU node.")
    return Outcome(PASS, link.whole, [f"not reached on {listed(unreached)}"] if unreached else [])


def held_up(cluster: Cluster, walked: Sequence[Walk]) -> list[Break]:
    """One entry for each node on which pods wait for a broken link."""
    held = []
    for walk in walked:
        blamed = {found.pod.name for found in walk.results.values() if found and found.pod}
        pods = [
            pod
            for pod in walk.site.pods
            if pod.part in catalog.OPERANDS and pod.name not in blamed and stage(pod) and not pod.deleting
        ]
        if pods and walk.obstacle:
            name, cause = walk.obstacle
            what = f"{', '.join(pod.name for pod in pods)} wait for {name}"
            command = describe_command(cluster, pods[0])
            held.append(Break(cause.status, walk.site.node.name, what, f"Mend {name}.", command, awaits=[name]))
    return held


@check(catalog.PODS_WAITING, seen_as=["Init:0/1", "Init:0/4"])
def waiting(cluster: Cluster, held: Sequence[Break]) -> Outcome:
    """Pods of the Operator's wait for an earlier link on their node, and have no known fault of their own."""
    if held:
        return finding(cluster, "Other pods of the Operator's wait on {}.", held)
    return skipped(cluster, PODS) or Outcome(PASS, "No pod waits for another.")
