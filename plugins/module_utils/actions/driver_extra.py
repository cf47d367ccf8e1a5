"""Adds a package that the distribution splits off its driver, such as Debian's MPS."""

from __future__ import annotations

from ..catalog.platforms import DISTRO
from ..errors import NodeError
from ..host import Host
from ..plans.driver.order import Order
from ..plans.driver.transactions import Transaction
from ..probes import machine
from .driver.runfile import Fetch
from .held_packages import HeldPackages


def install(host: Host, fetch: Fetch, check_mode: bool, name: str, version: str, held: bool) -> list[str]:
    steps = [f"install {name} {version}"]
    if check_mode:
        return steps
    packages = HeldPackages(host, machine.installation(host), Order(DISTRO), fetch)
    have = packages.look_when_settled().platform.packages
    planned, complaints = Transaction(version, install=((name, version),)), packages.manager.refresh()
    outcome = packages.manager.simulate(planned)
    if outcome.error:
        raise NodeError(f"{name} {version} cannot be installed: {outcome.error} {complaints}".strip())
    # The transaction overrides holds, and must not move the driver.
    moved = [
        *outcome.removes,
        *(each for each in outcome.installs if each != name and each in have and have[each].held),
    ]
    if moved:
        raise NodeError(f"{name} {version} would change or remove {', '.join(moved)}. Install it yourself first.")
    packages.manager.download(planned)
    packages.apply(planned, name, name)
    if held:
        packages.hold([name])
    return steps
