"""The facts as the installed command gives them. Only a node that has this very command can be as `provision` wants it,
so the module `gpu_facts` lacks `in_place`.
"""

from __future__ import annotations

from typing import Any

from ..base.host import Host
from ..concerns.node.probe import own_files
from ..node_state import State
from ..workflows.provision import probe as kept
from ..workflows.provision.apply import is_needless
from ..workflows.provision.facts import as_facts


def for_plans(host: Host, state: State) -> dict[str, Any]:
    in_place = {"files": own_files(host), "activated": is_needless(host, state)}
    return {**as_facts(state), "kept": kept.probe(host), "in_place": in_place}
