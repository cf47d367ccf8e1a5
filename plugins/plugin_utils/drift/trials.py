"""The modules that the roles' tasks would run for a plan, and their arguments, to be run in check mode.

Left out are the preflights, which change nothing, and the tasks that come only with a change of a plan's files.
No module is told to spare a job: it would refuse, and not say what differs.
"""

from __future__ import annotations

from typing import Any, Iterator, Mapping, NamedTuple

from ...module_utils.base import changes
from ...module_utils.concerns.toolkit.catalog import DOCKER
from .. import rendering

Plan = Mapping[str, Any]


class Trial(NamedTuple):
    module: str
    arguments: dict[str, Any]


def files_in_doubt(run: Plan, checksums: Mapping[str, str]) -> list[changes.Change]:
    """Those that `node_files` must look at. MIG's plan keeps its stored layout apart, to write it last."""
    listed = (each for plan in run["plans"].values() for each in (*plan["files"], *plan.get("stored", ())))
    last_by_path = {each["path"]: changes.from_data(each) for each in listed}
    return [each for each in last_by_path.values() if not rendering.is_in_place(each, checksums)]


def of_activation(run: Plan, force_reload: bool) -> Trial:
    given = {name: run["shared"][name] for name in ("image", "driver_root")}
    given.update(plans=run["for_activation"], configuring=run["roles"]["configure"], force_reload=force_reload)
    return Trial("node_activate", {**given, "interrupt_jobs": True})


def of_packages(run: Plan) -> Iterator[Trial]:
    """None of these modules reads a repository in check mode. packages.py stands in for those that may."""
    plans, root = run["plans"], {"driver_root": run["shared"]["driver_root"]}
    if request := plans.get("rdma", {}).get("install"):
        yield Trial("node_rdma", {"request": request, **root})
    if package := plans.get("mps", {}).get("package"):
        yield Trial("node_package", {"package": package})
    if (plan := plans.get("gdrcopy")) and plan["action"]:
        given = {"action": plan["action"], "version": plan["version"], "image": run["shared"]["image"]}
        yield Trial("node_gdrcopy", {**given, **root})
    for name in ("enroot", "apptainer"):
        if plans.get(name, {}).get("has_work"):
            yield Trial(f"node_{name}", {"config": plans[name]["config"]})


def of_configs(run: Plan, toolkit: Mapping[str, Any], activates: bool) -> Iterator[Trial]:
    """Files that others own. `toolkit` has that role's variables, since its plan holds none that may be secret."""
    plans, shared = run["plans"], run["shared"]
    if settings := plans.get("nccl", {}).get("settings"):
        yield Trial("node_nccl", {"settings": settings})
    if not (plan := plans.get("toolkit")):
        return
    if plan["options"]:
        yield Trial("node_toolkit", {"options": plan["options"], "config": toolkit["config"] or {}})
    if plan["cdi"] and (plan["cdi_due"] or activates):
        given = {"image": shared["image"], "driver_root": shared["driver_root"], "was_due": plan["cdi_due"]}
        yield Trial("node_cdi", given)
    for engine in sorted(set(plan["engines"]) - {"podman"}):
        given = {"engine": engine, "default_runtime": plan["default_runtime"], "cdi": plan["cdi"], "restart": "never"}
        yield Trial("container_engine", {**given, "settings": toolkit["docker_settings"] if engine == DOCKER else {}})


def of_gpus(run: Plan) -> Iterator[tuple[str, Trial]]:
    """Each with its concern. These need GPUs that answer."""
    plans, root = run["plans"], {"driver_root": run["shared"]["driver_root"]}
    if (plan := plans.get("settings")) and plan["needs"]["configure"]:
        given = {"per_gpu": plan["rules"], "exclusive": True, "interrupt_jobs": True}
        yield "settings", Trial("nvidia_settings", {**given, **root})
    if layout := plans.get("mig", {}).get("layout"):
        yield "mig", Trial("nvidia_mig", {"layout": layout, "assume_idle": True, **root})
    if (plan := plans.get("mps")) and plan["config"]:
        yield "mps", Trial("node_mps", {"config": plan["config"], "planned": plan["neighbours"], "force": True, **root})
    if (plan := plans.get("gres")) and plan["config"]:
        given = {"restart": plan["restart"], "interrupt_jobs": True, "mig_layout": layout or []}
        yield "gres", Trial("slurm_gres", {**plan["config"], **given, **root})
    if plans.get("dcgm", {}).get("start"):
        yield "dcgm", Trial("node_dcgm", {"action": "start", **root})
