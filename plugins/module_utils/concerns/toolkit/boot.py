"""What gpunode-cdi.service runs, and NVIDIA's units after a change of driver, toolkit or MIG layout."""

from ...base.host import Host
from ...base.output import say
from .catalog import SPEC
from .cdi import apply
from .cdi.probe import is_ours


def make_spec(host: Host) -> int:
    # Only nodes for graphics usually make a spec that an old engine cannot read.
    state = apply.gather_facts(host, ask_engines=host.exists("/sys/module/nvidia_drm"))
    if reason := apply.obstacle(state):
        say(f"No CDI spec is made: {reason}")
        return 0
    changed = apply.generate(host, state)
    if is_ours(host, SPEC):
        say(f"{SPEC} {'is written' if changed else 'was up to date'}.")
    elif any(each.hand_made for each in state.cdi.specs):
        say("No CDI spec is made: it would have no device, or a hand-made one would lose devices to it.")
    else:
        say("No CDI spec is made: every GPU is in MIG mode with no instance.")
    return 0


STEPS = {"cdi": make_spec}
