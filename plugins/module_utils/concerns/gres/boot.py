"""What gpunode-gres.service runs."""

from ...base.host import Host
from ...base.output import say
from ...system.stored_config.catalog import GRES
from ...system.stored_config.probe import read_stored
from . import apply
from .config import read_config


def write(host: Host) -> int:
    stored = read_stored(host, GRES)
    if not stored:
        say("No gres.conf is asked for.")
        return 0
    change = apply.write(host, read_config(stored))
    say(f"{change.path} {'is written' if change.changed else 'was up to date'}: Gres={change.gres}")
    if change.backup_file:
        say(f"The former file is kept as {change.backup_file}.")
    return 0


STEPS = {GRES: write}
