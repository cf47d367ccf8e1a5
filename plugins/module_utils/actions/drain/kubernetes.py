"""One node, through kubectl."""

from __future__ import annotations

import json
import time
from typing import Any, Callable, Sequence

from ...errors import NodeError
from ...host import Host
from ...plans.drain import kubernetes as plan
from ..perform import wait_until
from .kubectl import TIMEOUT, Kubectl, complaint

POLL_INTERVAL = 2
PATCH_ATTEMPTS = 5
# What the Operator's own upgrades allow. It holds also when the drain has used up its time.
OPERANDS_GRACE = 300
# A disruption budget, a pod that has gone or been replaced, and a namespace that is going. The next look tells.
PASSING_REFUSALS = ("(TooManyRequests)", "(NotFound)", "(Conflict)", "is being terminated")


class KubernetesNode:
    def __init__(self, host: Host, names: Sequence[str], context: str, options: Sequence[str]) -> None:
        self.kubectl, self.options, self.changed = Kubectl(host, context), options, False
        self.name = next((name for name in dict.fromkeys(map(str.lower, names)) if self._get(name)), "")
        if not self.name:
            raise NodeError(f"Kubernetes has no node named {' or '.join(names)}. Set gpunode_upgrade_node_name.")

    def _get(self, name: str) -> str:
        return self.kubectl.must("get", "node", name, "--ignore-not-found", "--show-managed-fields", "--output=json")

    def _standing(self) -> plan.Standing:
        shown = self._get(self.name)
        if not shown:
            raise NodeError(f"The node {self.name} has left the cluster.")
        return plan.standing(json.loads(shown))

    def _pods(self) -> list[Any]:
        here = ("--all-namespaces", f"--field-selector=spec.nodeName={self.name}", "--output=json")
        return list(json.loads(self.kubectl.must("get", "pods", *here))["items"])

    def _change(self, decide: Callable[[plan.Standing], dict[str, Any]], dry_run: bool = False) -> None:
        how = ("--type=merge", f"--field-manager={plan.MANAGER}", f"--dry-run={'server' if dry_run else 'none'}")
        for _attempt in range(PATCH_ATTEMPTS):
            patch = decide(self._standing())
            if not patch:
                return
            result = self.kubectl.run("patch", "node", self.name, *how, f"--patch={json.dumps(patch)}")
            if result.ok:
                self.changed = self.changed or not dry_run
                return
            if "(Conflict)" not in result.err:
                break
        raise NodeError(f"`kubectl patch node {self.name}` failed: {complaint(result)}")

    def _to_evict(self) -> dict[str, Any]:
        """The pods that `kubectl drain` would evict, by their uid. A real drain would cordon the node."""
        result = self.kubectl.run("drain", self.name, "--ignore-daemonsets", *self.options, "--dry-run=client")
        if not result.ok:
            raise NodeError(
                f"kubectl would not drain it: {complaint(result)}. "
                "Its options go in gpunode_upgrade_kubectl_drain_options."
            )
        return plan.named_by_drain(self._pods(), result.out)

    def describe(self) -> dict[str, Any]:
        now = self._standing()
        return {"ours": now.is_ours, "held_for": now.held_for}

    def rehearse(self) -> None:
        """Whether we may change the node, and whether it has pods that a drain would refuse."""
        self._change(lambda now: plan.mark(now, "a dry run"), dry_run=True)
        self._to_evict()

    def mark(self, why: str) -> None:
        self._change(lambda now: plan.mark(now, why))

    def keep(self, why: str) -> None:
        self._change(lambda now: plan.keep(now, why))

    def _evict(self, api: str, pod: Any, timeout: float) -> str:
        """Asks for the pod's eviction, and says why it may still be there."""
        if "deletionTimestamp" in pod["metadata"]:
            return "it has not ended"
        path = "{api}/namespaces/{namespace}/pods/{name}/eviction".format(api=api, **pod["metadata"])
        body = json.dumps(plan.eviction(pod, self.options))
        result = self.kubectl.run("create", f"--raw={path}", "--filename=-", timeout=timeout, stdin=body)
        if result.ok:
            self.changed = True
            return "it has not ended"
        if not result.timed_out and not any(words in result.err for words in PASSING_REFUSALS):
            raise NodeError(f"The pod {plan.pod_name(pod)} cannot be evicted: {complaint(result)}")
        return complaint(result)

    def _evict_all(self, timeout: int) -> None:
        """Like kubectl, it awaits only the pods that were there at first: one that tolerates the taint may return."""
        deadline, api = time.monotonic() + timeout, self.kubectl.api_path(self.name)
        pods = self._to_evict()
        reasons: dict[str, str] = {}
        while pods:
            if reasons and time.monotonic() >= deadline:
                left = "; ".join(f"{plan.pod_name(pod)}: {reasons[uid].rstrip('.')}" for uid, pod in pods.items())
                raise NodeError(f"The drain failed, with gpunode_upgrade_drain_timeout at {timeout} s. {left}.")
            reasons = {uid: self._evict(api, pod, min(TIMEOUT, max(timeout, 10))) for uid, pod in pods.items()}
            time.sleep(POLL_INTERVAL)
            pods = {uid: pod for uid, pod in self._to_evict().items() if uid in reasons}

    def _lingering(self, paused: Sequence[str]) -> list[str]:
        return plan.lingering(self._pods(), paused) if paused else []

    def _pause(self, last: bool, deadline: float) -> None:
        self._change(lambda now: plan.pause(now, last))
        paused = self._standing().paused
        if not wait_until(lambda: not self._lingering(paused), deadline - time.monotonic(), POLL_INTERVAL):
            raise NodeError(f"These pods did not end when they were paused: {', '.join(self._lingering(paused))}.")

    def _require_taint(self, when: str) -> None:
        if not self._standing().tainted:
            raise NodeError(f"Someone took the taint {plan.MARK} off {self.name} {when} its pods were evicted.")

    def empty(self, timeout: int) -> None:
        self._require_taint("before")
        self._evict_all(timeout)
        deadline = time.monotonic() + OPERANDS_GRACE
        self._pause(False, deadline)
        self._pause(True, deadline)
        self._require_taint("while")

    def release(self) -> None:
        self._change(plan.release)
