"""Has Ansible pack a first run's next modules while the controller would only wait for the node.

Ansible packs a module when a run first uses it, and keeps it for that run. With the core, each takes over a second.
"""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
from typing import Any, Iterator, Sequence

# With this, packing asks no node where its Python is. The interpreter is no part of what Ansible keeps.
ANY_PYTHON = {"ansible_python_interpreter": "/usr/bin/python3"}


def after_facts(task_vars: Any) -> list[str]:
    """The modules that are likely to come next, on a node whose command gave no answer."""
    roles = task_vars.get("__gpunode_common_roles", ())
    if roles == ["image_seal"]:
        return ["node_seal"]
    return ["node_driver"] if roles == ["all"] else []


def after_packages(task_vars: Any) -> list[str]:
    """The modules that the run's plan will use once its packages are there."""
    roles = task_vars.get("__gpunode_common_plan", {}).get("roles", {})
    modules = ["node_files", "node_activate"] if roles else []
    if "nvidia_container_toolkit" in roles.get("prepare", ()):
        modules += ["node_toolkit", "node_cdi", "node_engine"]
    if "__image_seal_plan" in task_vars:
        modules.append("node_manifest")
    return modules


def _packs(action: Any, task_vars: Any) -> bool:
    """One host packs for all. In a delegated task, Ansible would pass over ANY_PYTHON."""
    return task_vars["inventory_hostname"] in task_vars["ansible_play_batch"][:1] and not action._task.delegate_to


def _pack(action: Any, modules: Sequence[str], task_vars: Any) -> None:
    # Before ansible-core 2.19, a traceback would reach the terminal. The task that needs the module reports any error.
    with contextlib.suppress(Exception, KeyboardInterrupt):
        for module in modules:
            action._configure_module(f"gpunode.core.{module}", {}, {**task_vars, **ANY_PYTHON})


@contextlib.contextmanager
def ahead(action: Any, modules: Sequence[str], task_vars: Any) -> Iterator[None]:
    """Packs these modules in another process during the block. Should that fail, Ansible packs them when it is due."""
    with contextlib.ExitStack() as stack:
        gc.disable()  # a quarter of the packing would be searches for garbage in syntax trees
        stack.callback(gc.enable)
        if modules and _packs(action, task_vars):
            packer = multiprocessing.get_context("fork").Process(target=_pack, args=(action, modules, task_vars))
            packer.start()
            stack.callback(packer.join)
        yield
