"""What gpunode-mig.service runs."""

from ...base.errors import NodeError
from ...base.host import Host
from ...base.output import say
from ...system.stored_config.catalog import MIG, config_path
from ...system.stored_config.probe import read_stored
from .config import parse_layout


def restore(host: Host) -> int:
    from .apply import Partitioner  # here, so that the other steps do not load every check

    entries = parse_layout(config_path(MIG), read_stored(host, MIG).get("layout", []))
    if not entries:
        say("No MIG layout is stored.")
        return 0
    gpus = Partitioner(host, entries)
    gpus.apply(at_boot=True)
    say("\n".join([*gpus.done, *gpus.warnings, *gpus.after]) or "The layout chooses no GPU here that has MIG.")
    if gpus.reboot_reasons:
        raise NodeError(f"A reboot is due: {gpus.reboot_reasons[0]}.")
    return 0


STEPS = {MIG: restore}
