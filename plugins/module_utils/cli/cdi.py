"""What gpunode-cdi.service runs, and NVIDIA's units after a change of driver, toolkit or MIG layout."""

from __future__ import annotations

from ..catalog.toolkit import BOOT_SPECS, SPEC
from ..host import Host
from .output import say


def make_spec(host: Host) -> int:
    from ..actions import cdi  # here, so that the other steps do not load it
    from ..probes.cdi import STAMP

    state = cdi.look(host)
    reason = cdi.obstacle(state)
    if reason:
        say(f"No CDI spec is made: {reason}")
        return 0
    changed = cdi.generate(host, state)
    if host.read(SPEC, len(STAMP)) == STAMP:
        say(f"{SPEC} {'is written' if changed else 'was up to date'}.")
    else:
        say(f"No CDI spec is made: a hand-made one in {BOOT_SPECS} would lose devices to it.")
    return 0


STEPS = {"cdi": make_spec}
