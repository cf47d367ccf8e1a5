"""Says on which machines an image will not work."""

from __future__ import annotations

from ..plans import image_limits
from ..state.node import State
from .finding import LIMITS, PASS, SKIP, Finding
from .registry import finds


@finds(LIMITS, seen_as=["Error 802: system not yet initialized", "Key was rejected by service"])
def limits(state: State) -> Finding:
    """The image will not work on machines with NVSwitches, Secure Boot or certain GPUs. Nobody knows where it will
    boot, so this is `skip`, and the verdict names those machines.
    """
    if not image_limits.has_own_driver(state):
        return Finding(LIMITS, SKIP, "The image has no driver of its own.")
    found = image_limits.of(state)
    if not found:
        return Finding(LIMITS, PASS, "No machine is known on which the image will not work.")
    summary = f"Not for {image_limits.machines(found)}."
    return Finding(LIMITS, SKIP, summary, [each.reason for each in found], " ".join(each.remedy for each in found))
