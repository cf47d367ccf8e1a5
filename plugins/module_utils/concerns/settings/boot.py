"""What gpunode-settings.service runs."""

from ...base.host import Host
from ...base.output import say
from ...system.steps.apply.perform import await_units
from . import apply, changes


def restore(host: Host) -> int:
    await_units(host)
    listed = apply.restore(host)
    done = [f"{each.gpu.address}: {each.setting} is now {each.wanted}" for each in listed if each.differs]
    due = [f"A reboot is due: {reason}." for reason in changes.reboot_reasons(changes.pending(listed))]
    say("\n".join([*(done or ["No setting had to change."]), *changes.unsupported(listed), *due]))
    return 0


STEPS = {"settings": restore}
