"""Whether the hosts of a play were meant as builders, which the seal may erase."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import Iterable

from ..errors import NodeError

MOST_NAMED = 5


@dataclass(frozen=True)
class Target:
    name: str
    mark: str  # its gpunode_mode in the inventory, whatever -e or the play says; empty for none
    typed: bool  # named on the command line, as in `-i builder,`


@dataclass(frozen=True)
class Play:
    size: int
    has_bystanders: bool  # the inventory has hosts that the play leaves out
    asks_for_image: bool  # the user set the mode for the whole run or play


def is_builder(target: Target, play: Play) -> bool:
    if target.mark:
        return target.mark == "image"
    if play.size == 1:
        return target.typed or play.asks_for_image or not play.has_bystanders
    # A file of variables that sets the mode, given with the wrong inventory, must not mark a fleet.
    return target.typed and play.asks_for_image


def require_builders(targets: Iterable[Target], play: Play) -> None:
    """Refuse the whole play for one host that is no builder. It reads no more targets than it names."""
    strangers = list(islice((each for each in targets if not is_builder(each, play)), MOST_NAMED + 1))
    if not strangers:
        return
    names = [f"{each.name} ({each.mark or 'not marked'})" for each in strangers[:MOST_NAMED]]
    if len(strangers) > MOST_NAMED:
        names.append("and more")
    raise NodeError(
        f"Sealing deletes a machine's identity, SSH keys and logs, and these are not marked as builders: "
        f"{', '.join(names)}. Give one builder alone, as in `-i builder,`. Or set gpunode_mode: image for each builder "
        "in the inventory, and leave the other hosts out with --limit. Neither -e nor a play's variables mark the "
        "hosts of a whole inventory, or one that it calls live."
    )
