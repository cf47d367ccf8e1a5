"""Which ports are in use, which are slower than they can be, and how their counters have grown."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import Iterator, Mapping, NamedTuple, Sequence

from ...system.adapters.catalog import INFINIBAND
from ...system.adapters.state import Adapters, Device, Port, card
from . import catalog
from .state import Ports, Reading

# No adapter of a GPU node is made for these. A link falls back to them when it cannot train.
# Old kernels do not name SDR.
FALLBACK_RATE = re.compile(r"\(1X (?!NDR|XDR)|\(\d+X [SD]DR\)|\(\d+X\)")


class Link(NamedTuple):
    device: Device
    port: Port

    @property
    def label(self) -> str:
        return self.device.label(self.port)

    @property
    def card(self) -> str:
        return card(self.device.address) or self.device.name

    def __str__(self) -> str:
        return f"{self.label} ({self.device.address})" if self.device.address else self.label


def links(adapters: Adapters) -> list[Link]:
    return [Link(device, port) for device in adapters.physical for port in device.ports]


def _by_board(found: Sequence[Link]) -> Iterator[list[Link]]:
    """The rails of a node are cards of one model. Its storage and its login network mostly have others."""
    groups = defaultdict(list)
    for each in found:
        if each.device.board:
            groups[each.device.board].append(each)
    yield from groups.values()


def _lacks_some(rails: int, usual: int, gpus: int) -> bool:
    """Nodes are built with one rail for each GPU, or for each two or four. This count is most of such a number."""
    return usual / 2 < rails < gpus and gpus % rails != 0


def _lacks_a_twin(good: int, ports: int, gpus: int) -> bool:
    """Others have two ports for each GPU. This count is nearly that."""
    return 1.5 * gpus < good < ports == 2 * gpus


def dead_rails(found: Sequence[Link], gpus: int) -> Iterator[Link]:
    """The ports of the cards that have no link, although most of their kind have one and the GPUs have too few."""
    for alike in _by_board(found):
        linked = {each.card for each in alike if each.port.has_link}
        if _lacks_some(len(linked), min(gpus, len({each.card for each in alike})), gpus):
            yield from (each for each in alike if each.card not in linked)
        elif _lacks_a_twin(sum(each.port.has_link for each in alike), len(alike), gpus):
            yield from (each for each in alike if not each.port.has_link)


def in_wrong_mode(link: Link, found: Sequence[Link]) -> bool:
    """Whether every port of its model that has a link has the other link layer."""
    layers = {each.port.link_layer for each in found if each.device.board == link.device.board and each.port.has_link}
    return bool(layers) and link.port.link_layer not in layers


def missing_rail(adapters: Adapters, gpus: int) -> Sequence[Link]:
    """A port of each card of one model, if they are one short of eight or more GPUs.

    Fewer may be four rails and storage. A card that is on the bus may be a guest's or a pod's, or lack its driver.
    """
    models = {card(each.address): each.device_id for each in adapters.functions}
    for alike in _by_board(links(adapters)):
        cards = {each.card: each for each in alike}
        unserved = models.keys() - {card(each.address) for each in adapters.devices if each.ports}
        if len(cards) == gpus - 1 >= 7 and models.get(alike[0].card) not in {models[each] for each in unserved}:
            return list(cards.values())
    return ()


def slow_links(found: Sequence[Link], gpus: int) -> Iterator[tuple[Link, str]]:
    """Each active port that is slower than it can be, with the rate of its like if they show that."""
    active = [each for each in found if each.port.is_active and each.port.gbps]
    usual = {}
    for alike in _by_board(active):
        for layer in {each.port.link_layer for each in alike}:
            ports = [each for each in alike if each.port.link_layer == layer]
            best, count = Counter(each.port.gbps for each in ports).most_common(1)[0]
            rate = min(each.port.rate for each in ports if each.port.gbps == best)
            if _lacks_some(count, len(ports), gpus) or _lacks_a_twin(count, len(ports), gpus):
                usual.update({each: rate for each in ports if each.port.gbps < best})
    for each in active:
        if each in usual or (each.port.link_layer == INFINIBAND and FALLBACK_RATE.search(each.port.rate)):
            yield each, usual.get(each, "")


def growth(ports: Ports, label: str, limits: Mapping[str, int]) -> dict[str, int]:
    """By how much each counter has grown, if that is its limit or more. One that has shrunk was reset."""
    now, before = ports.now.counters.get(label, {}), (ports.earlier or Reading()).counters.get(label, {})
    both = (name for name in limits if name in now and name in before)
    grown = {name: now[name] - (before[name] if before[name] <= now[name] else 0) for name in both}
    return {name: amount for name, amount in grown.items() if amount >= limits[name]}


def still_useful(kept: Sequence[Reading], now: Reading) -> list[Reading]:
    """The readings of the last day. Until one is an hour old, also the newest older one: a run may look twice."""
    past = [each for each in kept if each.uptime <= now.uptime and each.counters.keys() & now.counters.keys()]
    older = [each for each in past if now.uptime - each.uptime > catalog.READING_LIFE]
    recent = [each for each in past if each not in older]
    return recent if recent and now.uptime - recent[0].uptime >= catalog.READING_INTERVAL else [*older[-1:], *recent]


def with_reading(kept: Sequence[Reading], now: Reading) -> list[Reading]:
    useful = still_useful(kept, now)
    return useful if useful and now.uptime - useful[-1].uptime < catalog.READING_INTERVAL else [*useful, now]
