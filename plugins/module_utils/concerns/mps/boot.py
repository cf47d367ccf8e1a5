"""What gpunode-mps.service runs."""

from ...base.host import Host
from ...base.output import say
from ...system.gpus.catalog.daemons import MPS_CONTROL
from ...system.gpus.probe import hardware
from . import apply, catalog, probe


def start(host: Host) -> int:
    say(*apply.start(host))
    return 0


def quit_daemon(host: Host) -> int:
    """Tells the daemon to end once its clients have had time to. After a crash, systemd ends what is left."""
    session, control = probe.session(host), hardware.gather_facts(host).driver.programs.get(MPS_CONTROL)
    if session and control:
        probe.tell(host, control, session.pipe_directory, [f"quit -t {catalog.QUIT_TIMEOUT}"], catalog.QUIT_TIMEOUT)
    return 0


def restore(host: Host) -> int:
    say("\n".join(apply.restore(host)) or "No compute mode was to be restored.")
    return 0


STEPS = {"mps": start, "mps-quit": quit_daemon, "mps-restore": restore}
