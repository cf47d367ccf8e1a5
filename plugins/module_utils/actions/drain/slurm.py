"""One node, through scontrol."""

from __future__ import annotations

import os
import re
from typing import Any, Sequence

from ...errors import NodeError
from ...host import SYSTEM_PATH, Host, Result
from ...plans.drain import power_saving
from ...plans.drain import slurm as plan
from ...plans.slurm_node import BUSY, GOING_DOWN, Standing, standing
from ..perform import wait_until

ELSEWHERE = ("/opt/slurm/bin",)  # AWS ParallelCluster's
POLL_INTERVAL = 5
# scontrol itself tries for a minute to reach a controller, and then the backup.
TIMEOUT = 150


class SlurmNode:
    def __init__(self, host: Host, names: Sequence[str]) -> None:
        self.host, self.changed = host, False
        self.program = host.which("scontrol", (*os.get_exec_path(), *SYSTEM_PATH, *ELSEWHERE))
        if not self.program:
            raise NodeError(
                "scontrol was not found. Name a host that has it in gpunode_upgrade_drain_host, "
                "or give a PATH in gpunode_upgrade_drain_environment."
            )
        self.name = self._find(names)

    def _run(self, *words: str) -> Result:
        return self.host.run([self.program, *words], TIMEOUT)

    def _must(self, *words: str) -> str:
        result = self._run(*words)
        if not result.ok:
            raise NodeError(f"`scontrol {' '.join(words[:3])}` failed: {result.complaint}")
        return result.out

    def _find(self, names: Sequence[str]) -> str:
        """Each may be a NodeName or a NodeHostname."""
        for name in names:
            shown = self._run("show", "node", name)
            if shown.ok and re.findall(r"(?m)^NodeName=(\S+)", shown.out) == [name]:
                return name
            if not shown.ok and f"{name} not found" not in shown.complaint:
                raise NodeError(f"`scontrol show node {name}` failed: {shown.complaint}")
            aliases = self._run("show", "aliases", name).out.split()
            if len(aliases) == 1:
                return aliases[0]
        raise NodeError(f"Slurm has no node named {' or '.join(names)}. Set gpunode_upgrade_node_name.")

    def _standing(self) -> Standing:
        return standing(self._must("show", "node", self.name))

    def _update(self, update: Sequence[str]) -> None:
        if update:
            self._must("update", f"NodeName={self.name}", *update)
            self.changed = True

    def describe(self) -> dict[str, Any]:
        now = self._standing()
        return {"ours": plan.is_ours(now), "held_for": plan.held_for(now)}

    def _staying_up(self) -> Standing:
        """slurmctld waits for the node to be idle as we do, and would then cut the swap short."""
        now = self._standing()
        if now.states & GOING_DOWN:
            raise NodeError(f"Slurm is about to reboot or power down {self.name}. Run again when that is over.")
        return now

    def _would_be_suspended(self) -> bool:
        config = power_saving.settings(self._must("show", "config"))
        if "SuspendProgram" not in config:
            return False
        spared = power_saving.always_spared(config)
        if spared and self.name in self._must("show", "hostnames", spared).split():
            return False
        listed = "".join(re.findall(r"(?m)^ +Partitions=(\S+)", self._must("show", "node", self.name)))
        partitions = {name: self._must("show", "partition", name) for name in listed.split(",") if name}
        return power_saving.suspends_drained(config, partitions)

    def rehearse(self) -> None:
        """Refuses a node that would not stay up for the swap. scontrol has no dry run."""
        self._staying_up()
        if self._would_be_suspended():
            raise NodeError(
                f"Slurm's power saving could switch {self.name} off in mid-swap. Add DRAIN to SuspendExcStates, "
                "or the node's own name to SuspendExcNodes."
            )

    def mark(self, why: str) -> None:
        self._update(plan.mark(self._staying_up(), why))

    def keep(self, why: str) -> None:
        self._update(plan.mark(self._standing(), why))

    def _is_idle(self) -> bool:
        now = self._staying_up()
        if not now.is_closed:
            raise NodeError(f"Someone returned {self.name} to service while its jobs were awaited.")
        self._update(plan.follow(now))
        return not now.states & BUSY

    def empty(self, timeout: int) -> None:
        if not wait_until(self._is_idle, timeout, min(POLL_INTERVAL, timeout)):
            raise NodeError(
                f"Slurm's jobs did not end within {timeout} s, and none was cancelled. "
                "Run again later, or raise gpunode_upgrade_drain_timeout."
            )

    def release(self) -> None:
        self._update(plan.release(self._standing()))
        now = self._standing()
        if plan.is_ours(now):
            raise NodeError(f"Slurm has it as {'+'.join(sorted(now.states))}. Run again when that is over.")
