"""The GPU Operator's Helm values and the RuntimeClass that fit a node."""

from __future__ import annotations

import json
import re

from ...base.errors import NodeError
from ...base.layout import GKE_ROOT, OPERATOR_DIRECTORY, OPERATOR_ROOT
from ...base.text import is_before
from ...concerns.toolkit.catalog import CONTAINERD, CRIO, K3S, KINDS, RANCHER, RKE2, RUNTIME
from ...concerns.toolkit.state import Engine
from ...node_state import State

# k3s and RKE2 first: a containerd beside them is Docker's.
ENGINES = (RKE2, K3S, CRIO, CONTAINERD)
RANCHER_SOCKET = "/run/k3s/containerd/containerd.sock"  # on RKE2 too
RANCHER_HAS_CDI = "1.32.2"  # from here, every release has containerd 2
ROLE = "Run the role gpunode.core.nvidia_container_toolkit"


def engine_of(state: State, named: str = "") -> Engine:
    """The engine that Kubernetes uses. One that is named need not be installed yet."""
    if named:
        return state.engine_details.get(named, Engine(named))
    present = [state.engine_details[name] for name in ENGINES if name in state.engine_details]
    if not present:
        raise NodeError(f"This node has no engine for Kubernetes yet. Name it with --engine: {', '.join(ENGINES)}.")
    return next((each for each in present if each.running and not each.only_for_docker), present[0])


def _driver(state: State) -> list[str]:
    root = state.driver.root
    if not state.driver.library_version:
        raise NodeError("This node has no NVIDIA driver to hand over. Run the playbook gpunode.core.provision first.")
    if root == OPERATOR_ROOT:
        return [f"# The driver under {root} is the Operator's own.", "driver:", "  enabled: true"]
    lines = [
        f"# The host has driver {state.driver.library_version}. `enabled: true` would not replace it:",
        "# the Operator would find it and label the node nvidia.com/gpu.deploy.driver=pre-installed.",
        "driver:",
        "  enabled: false",
    ]
    return lines if root == "/" else [*lines, "hostPaths:", f"  driverInstallDir: {json.dumps(root)}"]


def _require_usable(engine: Engine, on_host: bool) -> None:
    title = KINDS[engine.name].title
    if engine.config_error:
        raise NodeError(f"{title}'s configuration is broken: {engine.config_error}")
    if engine.cri_disabled:
        raise NodeError(f"{engine.config_file} disables CRI, so Kubernetes cannot use this {title}.")
    # With no toolkit of the Operator's, nothing else gives the engine the runtime that its pods ask for.
    comes_with_restart = engine.name in RANCHER and engine.restart_due
    if on_host and engine.inspected and not engine.runtime_configured and not comes_with_restart:
        by_name = f" with nvidia_container_toolkit_engines: [auto, {engine.name}]" if engine.only_for_docker else ""
        raise NodeError(f"{title} has no {RUNTIME} runtime, though the host has the toolkit. {ROLE}{by_name}.")


def _host_toolkit(engine: Engine) -> list[str]:
    title = KINDS[engine.name].title
    lines = [f"# The host has the container toolkit, and a second one would rewrite {title}'s configuration."]
    if engine.restart_due:
        lines.append(f"# Restart {title} first: it has not read its {RUNTIME} runtime yet.")
    elif not engine.inspected and engine.name in RANCHER:
        lines.append(f"# {title} finds the {RUNTIME} runtime when it starts.")
    elif not engine.inspected:
        lines.append(f"# {title} was not seen to have the {RUNTIME} runtime. {ROLE} once it is installed.")
    return [*lines, "toolkit:", "  enabled: false"]


def _toolkit(state: State, engine: Engine, on_host: bool) -> list[str]:
    lines = ["# The Operator installs the container toolkit.", "toolkit:", "  enabled: true"]
    lines = _host_toolkit(engine) if on_host else lines
    if state.driver.root == GKE_ROOT and not on_host:  # the one place there that is writable and lasts
        lines.append(f"  installDir: {json.dumps(GKE_ROOT)}")
    if engine.name in RANCHER:
        if on_host:
            lines.append("  # Read only if the Operator's toolkit is enabled.")
        lines += ["  env:", "    - name: CONTAINERD_SOCKET", f"      value: {json.dumps(RANCHER_SOCKET)}"]
    return lines


def _has_cdi(engine: Engine, on_host: bool, settings: str) -> bool:
    if engine.name != CONTAINERD:
        return engine.name == CRIO or not is_before(engine.version, RANCHER_HAS_CDI)
    if not on_host:  # the Operator's toolkit switches it on
        return not is_before(engine.version, KINDS[CONTAINERD].cdi_since)
    stated = re.search(r"^ *enable_cdi = (true|false)", settings, re.MULTILINE)
    return stated.group(1) == "true" if stated else bool(engine.version) and not is_before(engine.version, "2")


def _cdi(engine: Engine, on_host: bool, settings: str) -> list[str]:
    if _has_cdi(engine, on_host, settings):
        return ["cdi:", "  enabled: true"]
    lines = [f"# {KINDS[engine.name].title} is not known to have CDI switched on."]
    if on_host and engine.default_runtime != RUNTIME:
        lines.append(f"# So a pod gets its GPUs only with `runtimeClassName: {RUNTIME}`.")
    return [*lines, "cdi:", "  enabled: false"]


def _mig(state: State) -> list[str]:
    if not any(gpu.mig for gpu in state.smi.gpus):
        return []
    return [
        "# MIG is set up on the host, and the Operator's manager would start by switching it off.",
        "migManager:",
        "  enabled: false",
        "# Pods ask for nvidia.com/mig-PROFILE. If all slices are alike, `single` offers them as nvidia.com/gpu.",
        "mig:",
        "  strategy: mixed",
    ]


def operator_values(state: State, engine: Engine, settings: str = "") -> list[str]:
    """The values, in YAML. `settings` is what containerd prints of its configuration."""
    runtime = state.toolkit.runtime
    on_host = bool(runtime) and not runtime.startswith(OPERATOR_DIRECTORY)
    _require_usable(engine, on_host)
    heading = f"# Helm values of the NVIDIA GPU Operator, for nodes like this one with {KINDS[engine.name].title}."
    return [heading, *_driver(state), *_toolkit(state, engine, on_host), *_cdi(engine, on_host, settings), *_mig(state)]


def runtime_class() -> list[str]:
    return [
        "# For a cluster without the GPU Operator, which makes this itself. k3s does too.",
        "apiVersion: node.k8s.io/v1",
        "kind: RuntimeClass",
        "metadata:",
        f"  name: {RUNTIME}",
        f"handler: {RUNTIME}",
    ]
