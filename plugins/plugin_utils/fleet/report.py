"""The results of `doctor_info` on many hosts, as one report. It is stored as JSON just as it is built here."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import Any, Dict, Iterator, Mapping, Sequence

from ...module_utils.base.causes import RANK
from ...module_utils.base.finding import FAIL, PASS, SKIP, WARN
from ...module_utils.base.redact import scrubbed
from ...module_utils.system.gpus.evidence import ADDRESS
from ...module_utils.workflows.doctor.check_runner import CRASHED, REASONS
from ..drift import difference
from . import drift
from .names import natural

# A check passes when its fault is absent, also on a node that lacks the whole area: a T4 has no degraded fabric.
# So an area, such as `driver` or `mig`, passes only if the checks that see it at work have passed.
# Area -> the checks that must pass; of those joined by `|`, one will do. Any other area needs all its checks.
PROOF = {
    "boot": ("failed_unit", "initramfs"),
    "cdi": ("spec",),
    "compat": ("host_library", "container_library"),
    "dcgm": ("not_running",),
    "devices": ("missing", "stale"),
    "driver": ("not_installed", "not_loaded", "version_mismatch"),
    "fabric": ("not_running|imex_not_running|not_registered", "degraded"),
    "health": ("smi_failed", "gpu_missing", "xid"),
    "image": ("no_kernel",),
    "mig": ("layout_differs",),
    "mps": ("not_running", "limits_differ"),
    "persistenced": ("not_running", "mode_off"),
    "rdma": ("port_down",),
    "toolkit": ("docker_config|engine_config|config_paths",),
}
UNREADABLE = (*REASONS.values(), CRASHED)
SCHEMA = 1
UNREACHABLE, ERROR, NO_GPU = "unreachable", "error", "no_gpu"
STATUSES = (FAIL, UNREACHABLE, ERROR, WARN, PASS, NO_GPU)
FAILS_THE_RUN = (FAIL, UNREACHABLE, ERROR)
MAX_ERROR = 600
# Evidence against one GPU starts with its address. Further on in a line, an address may be any device's.
BLAMED = re.compile(rf"(?:not on the bus: |no sample of )?({ADDRESS.pattern})")
NETWORK = ("rdma_ports", "rdma_rate", "rdma_firmware", "rdma_driver", "rdma_stack", "rdma_pcie", "rdma_settings")
# Each trait, and those that hosts must share to be compared by it. One T4 is as it should be beside eight H100s,
# an H100 on a PCIe card has half the power of one on a board, and each type of machine has its own adapters.
COMPARED: dict[str, tuple[str, ...]] = {
    "driver": (),
    "kernel": (),
    "toolkit": (),
    "gpu_count": ("gpu_model",),
    "mig_layout": ("gpu_product",),
    "power_limit": ("gpu_product",),
    **dict.fromkeys(NETWORK, ("gpu_model", "machine_type")),
}

Record = Dict[str, Any]
Results = Mapping[str, Mapping[str, Any]]  # by host


def _area_status(area: str, findings: Sequence[Mapping[str, Any]]) -> str:
    statuses = {each["id"].partition(".")[2]: each["status"] for each in findings}
    for problem in (FAIL, WARN):
        if problem in statuses.values():
            return problem
    proven = all(any(statuses.get(name) == PASS for name in names.split("|")) for names in PROOF.get(area, statuses))
    return PASS if proven and not any(each["summary"] in UNREADABLE for each in findings) else SKIP


def areas_of(findings: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    by_area = defaultdict(list)
    for finding in findings:
        by_area[finding["id"].partition(".")[0]].append(finding)
    return {area: _area_status(area, by_area[area]) for area in sorted(by_area)}


def error_of(result: Mapping[str, Any]) -> str:
    """Why a task did not run. Ansible's message may only point at the output, whose end has the cause."""
    output = str(result.get("module_stderr") or "").strip().splitlines()[-2:]
    if not output or output[-1].startswith("Shared connection"):  # with a terminal, it all comes on stdout
        output = str(result.get("module_stdout") or "").strip().splitlines()[-2:]
    said = " ".join(scrubbed(" ".join((str(result.get("msg") or "The doctor gave no result."), *output))).split())
    return said if len(said) <= MAX_ERROR else f"{said[: MAX_ERROR // 2]} ... {said[-MAX_ERROR // 2 :]}"


def _host(name: str, result: Mapping[str, Any]) -> Record:
    empty: Record = {"error": "", "node": None, "reboot_reasons": [], "areas": {}, "findings": []}
    if result.get("failed") or "findings" not in result:
        status = UNREACHABLE if result.get("unreachable") else ERROR
        return {"name": name, "status": status, **empty, "error": error_of(result)}
    findings, node = result["findings"], result["node"]
    status = NO_GPU if result["status"] == PASS and not node["gpu_count"] else result["status"]
    found = {"node": node, "reboot_reasons": list(result["reboot_reasons"]), "areas": areas_of(findings)}
    return {"name": name, "status": status, **empty, **found, "findings": findings}


def _drift(result: Mapping[str, Any]) -> Record | None:
    """None for a host that was not to be compared."""
    if "drift" in result:
        return dict(result["drift"])
    has_failed = result.get("failed") or result.get("unreachable")
    return difference.as_result(difference.UNKNOWN, cause=error_of(result)) if has_failed else None


def problems(host: Record) -> list[Record]:
    return [each for each in host["findings"] if each["status"] in (FAIL, WARN)]


def _blamed(finding: Record) -> list[str]:
    return sorted({found[1] for found in map(BLAMED.match, finding["evidence"]) if found})


def _causes(hosts: Sequence[Record]) -> list[Record]:
    """The fleet's causes, worst and widest first. One that fails here and only warns there is listed as both."""
    names: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    effects: dict[tuple[str, str], set[str]] = defaultdict(set)
    for host in hosts:
        found = problems(host)
        for cause in (each for each in found if not each["caused_by"]):
            key = cause["id"], cause["status"]
            names[key].setdefault(host["name"], []).extend(_blamed(cause))
            effects[key].update(each["id"] for each in found if each["caused_by"] == cause["id"])
    return [
        {
            "id": key[0],
            "status": key[1],
            "hosts": list(names[key]),
            "gpus": {name: addresses for name, addresses in names[key].items() if addresses},
            "effects": sorted(effects[key]),
        }
        for key in sorted(names, key=lambda key: (RANK[key[1]], -len(names[key]), key))
    ]


def _comparison(trait: str, hosts: Sequence[Record], among: str) -> Record:
    """The hosts that differ from the most common value. When two values tie for that, none is usual."""
    groups: dict[Any, list[str]] = defaultdict(list)
    for host in hosts:
        groups[host["node"][trait]].append(host["name"])
    ranked = [
        {"value": value, "hosts": groups[value]}
        for value in sorted(groups, key=lambda each: (-len(groups[each]), each))
    ]
    tied = len(ranked) > 1 and len(ranked[0]["hosts"]) == len(ranked[1]["hosts"])
    usual = None if tied else {"value": ranked[0]["value"], "count": len(ranked.pop(0)["hosts"])}
    return {"trait": trait, "among": among, "usual": usual, "odd": ranked}


def _comparisons(hosts: Sequence[Record]) -> Iterator[Record]:
    with_gpus = [host for host in hosts if host["node"] and host["node"]["gpu_count"]]
    for trait, shared in COMPARED.items():
        kinds: dict[str, list[Record]] = defaultdict(list)
        # A host that could not tell, or whose doctor is too old to, is not odd for that.
        for host in (each for each in with_gpus if each["node"].get(trait) is not None):
            kinds[", ".join(filter(None, map(host["node"].get, shared)))].append(host)
        for kind in sorted(kinds):
            if trait not in NETWORK or any(host["node"][trait] for host in kinds[kind]):
                yield _comparison(trait, kinds[kind], kind)


def build(results: Results, created: str, compared: Results | None = None) -> Record:
    """`compared` has the results of `node_drift`, which have no bearing on any status."""
    hosts = [
        {**_host(name, results[name]), "drift": _drift((compared or {}).get(name, {}))}
        for name in sorted(results, key=natural)
    ]
    counts = Counter(host["status"] for host in hosts)
    # A fleet in which no host has a GPU to examine is skipped.
    verdict = next((status for status in (WARN, PASS) if counts[status]), SKIP)
    return {
        "schema": SCHEMA,
        "created": created,
        "status": FAIL if any(counts[status] for status in FAILS_THE_RUN) else verdict,
        "counts": {status: counts[status] for status in STATUSES},
        "causes": _causes(hosts),
        "comparisons": list(_comparisons(hosts)),
        "drift": drift.summary(hosts),
        "hosts": hosts,
    }
