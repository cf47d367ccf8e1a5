"""What the installed command answers in place of the modules that only read. `plugin_utils/installed.py` asks.

Importing is most of the time, so each answer imports its own. Each is given `check_mode`, as a module is.
"""

from __future__ import annotations

import json
import sys
from typing import Any, Callable, Sequence

from ..base.host import Host


def gpu_facts(host: Host, driver_root: str | None = None, check_mode: bool = False) -> dict[str, Any]:
    from ..base import values
    from ..registry import probes
    from .plan_facts import for_plans

    state = probes.everything(host, values.optional_driver_root(driver_root))
    return {"ansible_facts": {"gpunode": for_plans(host, state)}}


def doctor_info(host: Host, **arguments: Any) -> dict[str, Any]:
    from ..workflows.doctor.probe.full_probe import diagnose

    return diagnose(host, **arguments)


def node_engine(host: Host, engine: str, find: Sequence[str] = (), check_mode: bool = False) -> dict[str, Any]:
    from ..concerns.toolkit.engines.probe import reading

    return reading.report(host, engine, find)


def in_effect(host: Host, driver_root: str, check_mode: bool = True) -> dict[str, Any]:
    from ..registry import probes
    from . import steady

    return {"in_effect": steady.in_effect(host, probes.everything(host, driver_root))}


def steady(host: Host, driver_root: str | None = None, check_mode: bool = False) -> dict[str, Any]:
    from ..base import values
    from .steady import answer

    return answer(host, values.optional_driver_root(driver_root), check_mode)


ANSWERS: dict[str, Callable[..., dict[str, Any]]] = {
    "gpu_facts": gpu_facts,
    "doctor_info": doctor_info,
    "node_engine": node_engine,
    "in_effect": in_effect,
    "steady": steady,
}


def main(module: str, arguments: str) -> None:
    """Prints the answer at the start of a line. After any failure the module runs, and words it."""
    answer = ANSWERS[module](Host(), **json.loads(arguments))
    sys.stdout.buffer.write(b"\n" + json.dumps(answer, ensure_ascii=False).encode())
