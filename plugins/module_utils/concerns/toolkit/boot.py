"""What gpunode-cdi.service runs, and NVIDIA's units after a change of driver, toolkit or MIG layout."""

from concurrent.futures import ThreadPoolExecutor

from ...base.host import Host
from ...base.output import say
from .catalog import SPEC
from .engines.probe import versions


def make_spec(host: Host) -> int:
    with ThreadPoolExecutor() as pool:
        # The engines take as long to tell their versions as these take to import.
        engines = versions.all_installed(host, pool.map)
        from .cdi import apply
        from .cdi.probe import is_ours

        state = apply.gather_facts(host, engines=engines)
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
