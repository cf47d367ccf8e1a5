"""Taking a Slurm node out of service for an upgrade, and giving it back. Each decision is for `scontrol update`."""

from __future__ import annotations

from ..slurm import MARK as HEALTH_MARK
from ..slurm_node import GOING_DOWN, NOTE, SILENT, Standing, as_reason, hand_over, hold, lift, slurms_own_reason

# Not the health check's mark, so the check leaves the node alone.
MARK = "gpunode upgrade: "
# The check would lift a drain of its own in mid-upgrade, and ReturnToService may return a node that is only down.
# So such a node gets our drain, and its reason is kept after this.
BORROWED = " ;; was: "


def _taken_by_slurm(now: Standing) -> str:
    if not now.bears(MARK) and not now.bears(HEALTH_MARK):
        return ""
    # Notes after a borrowed reason belong to that reason, and go back with it.
    return slurms_own_reason(Standing(now.states, now.text.partition(BORROWED)[0]))


def is_ours(now: Standing) -> bool:
    return now.bears(MARK) and not _taken_by_slurm(now)


def _borrowed(now: Standing) -> str:
    if is_ours(now):
        return now.text.partition(BORROWED)[2].replace(NOTE + SILENT, "")
    if now.states & {"DRAIN", "FAIL", "DOWN"} == {"DOWN"}:
        return now.text or "DOWN"
    return now.text if now.bears(HEALTH_MARK) else ""


def held_for(now: Standing) -> str:
    """Why someone else keeps the node out of service."""
    if is_ours(now) or not now.is_closed:
        return _borrowed(now)
    return _taken_by_slurm(now) or now.text or "+".join(sorted(now.states))


def mark(now: Standing, why: str) -> tuple[str, ...]:
    if _taken_by_slurm(now):
        return hand_over(now)
    borrowed = _borrowed(now)
    if now.is_closed and not is_ours(now) and not borrowed:
        return ()
    reason = as_reason(MARK + why.replace(";;", ";"))
    return hold(now, reason + BORROWED + borrowed if borrowed else reason)


def follow(now: Standing) -> tuple[str, ...]:
    """The update, if any, that keeps our hold right while the node's jobs end."""
    if _taken_by_slurm(now):
        return hand_over(now)
    return hold(now, now.text) if is_ours(now) else ()


def release(now: Standing) -> tuple[str, ...]:
    if _taken_by_slurm(now):
        return hand_over(now)
    # A node that someone has since told to reboot or power down relies on the drain.
    if not is_ours(now) or now.states & GOING_DOWN:
        return ()
    former = _borrowed(now)
    # UNDRAIN makes the node register, and with ReturnToService=2 that would return one that a person set down.
    if former not in ("", SILENT):
        return hold(now, former)
    if former and "DOWN" in now.states:
        return ("State=UNDRAIN", f"Reason={SILENT}")
    # DOWN under our reason is slurmctld's doing, when a reboot outlasts SlurmdTimeout. A person must give a reason.
    return lift(now)
