"""Can the engines give containers a GPU?"""

from __future__ import annotations

from ..catalog import toolkit
from ..catalog.engines import DOCKER, KINDS, PODMAN, RANCHER, RUNTIME, RUNTIME_PROGRAM, start_command
from ..catalog.layout import DOCKER_SERVICE, GKE_ROOT
from ..catalog.packages import TOOLKIT_PACKAGES
from ..catalog.versions import is_before, numbers
from ..plans.engines import choice
from ..plans.toolkit.packages import installed_version
from ..state.node import State
from ..state.services import Engine
from . import engine_units
from .finding import FAIL, PASS, SKIP, WARN, Finding, verdict
from .registry import finds

CONFIGURE = "Run the role gpunode.core.nvidia_container_toolkit."
LEFT_OUT = "nvidia_container_toolkit_engines leaves {} alone."
NO_DOCKER = "Docker is not installed."
NO_TOOLKIT = "The container toolkit is not installed, or does not say its version."


def _needs_no_runtime(state: State) -> bool:
    return state.driver.root == GKE_ROOT and not state.toolkit.runtime


def _correct(state: State, file: str, stopped_unit: str) -> str:
    if state.systemd.active.get(stopped_unit) in ("failed", "activating"):
        return f"Correct {file}, then run `{start_command(stopped_unit)}`."
    return f"Correct {file}."


def _lost(name: str, title: str, file: str, program: str) -> Finding:
    return Finding(
        name, FAIL, f"The nvidia runtime of {title} names a program that is gone.", [file, program], CONFIGURE
    )


@finds(
    "toolkit.docker_config",
    seen_as=[
        "unknown or invalid runtime name: nvidia",
        "unable to configure the Docker daemon with file /etc/docker/daemon.json",
    ],
)
def docker_config(state: State) -> Finding:
    """Docker's `daemon.json` is broken, names a toolkit or program that is missing, or has no `nvidia` runtime (a
    warning).
    """
    name, docker = "toolkit.docker_config", state.docker
    if not docker.program:
        return Finding(name, SKIP, NO_DOCKER)
    if docker.config_error:
        fix = _correct(state, docker.config_file, "" if docker.running else DOCKER_SERVICE)
        return Finding(name, FAIL, "Docker's configuration is broken.", [docker.config_error], fix)
    if not docker.config_readable:
        return Finding(name, SKIP, f"Only root can read {docker.config_file}.")
    if docker.runtime_configured and not state.toolkit.runtime:
        summary = "Docker is configured for a container toolkit that is not installed."
        return Finding(name, FAIL, summary, [docker.config_file, "no nvidia-container-runtime"], CONFIGURE)
    if docker.lost_program:
        return _lost(name, "Docker", docker.config_file, docker.lost_program)
    if not docker.runtime_configured and _needs_no_runtime(state):
        return Finding(name, SKIP, "GKE's device plugin gives containers the driver.")
    if not docker.runtime_configured and choice.is_left_alone(state, DOCKER):
        return Finding(name, SKIP, LEFT_OUT.format("Docker"))
    if not docker.runtime_configured:
        installed = f"toolkit: {state.toolkit.runtime or 'not installed'}"
        return Finding(name, WARN, "Docker has no nvidia runtime.", [docker.config_file, installed], CONFIGURE)
    return Finding(name, PASS, "Docker is configured with the nvidia runtime.")


@finds(
    "toolkit.docker_restart_due",
    seen_as=["unknown or invalid runtime name: nvidia", 'could not select device driver "" with capabilities: [[gpu]]'],
)
def docker_restart(state: State) -> Finding:
    """Docker has not been restarted since its GPU set-up changed (a warning)."""
    name, docker = "toolkit.docker_restart_due", state.docker
    if not docker.answers or not docker.runtime_configured:
        return Finding(name, SKIP, "No Docker with the nvidia runtime configured answers.")
    if RUNTIME in docker.runtimes and not state.pending.docker_restart:
        return Finding(name, PASS, "The running Docker lists the nvidia runtime.")
    evidence = [f"runtimes now: {', '.join(docker.runtimes)}", f"running containers: {docker.running_containers}"]
    fix = "Run `systemctl restart docker` when its containers may stop."
    return Finding(name, WARN, "Docker has not been restarted since its GPU set-up changed.", evidence, fix)


@finds("toolkit.docker_hook", seen_as=['could not select device driver "" with capabilities: [[gpu]]'])
def docker_hook(state: State) -> Finding:
    """`docker run --gpus` cannot work, because Docker is the snap or the toolkit lacks its hook (a warning)."""
    name, fails = "toolkit.docker_hook", "`docker run --gpus` fails with `could not select device driver`"
    if choice.is_left_alone(state, DOCKER) and not state.docker.runtime_configured:
        return Finding(name, SKIP, LEFT_OUT.format("Docker"))
    if "docker-snap" in state.engines and not state.docker.program:
        summary = f"Docker is the snap, which does not see the host's toolkit, so {fails}."
        return Finding(name, WARN, summary, ["/snap/docker/current"], "Install Docker from packages.")
    if not state.docker.program or not state.toolkit.runtime:
        return Finding(name, SKIP, "Docker or the container toolkit is not installed.")
    if state.toolkit.hook:
        return Finding(name, PASS, "The hook behind `docker run --gpus` is installed.")
    fix = f"{CONFIGURE[:-1]} with nvidia_container_toolkit_source: nvidia."
    return Finding(name, WARN, f"The toolkit lacks its hook, so {fails}.", [f"no {RUNTIME_PROGRAM}-hook"], fix)


def _cri_engines(state: State) -> list[Engine]:
    """Those in use, and any other that has the runtime."""
    found = (each for each in state.engine_details.values() if each.name not in (DOCKER, PODMAN))
    return [
        each
        for each in found
        if each.runtime_configured
        or not (choice.passed_over(state, each) or _needs_no_runtime(state) or choice.is_left_alone(state, each.name))
    ]


def _engine_config(state: State, engine: Engine) -> Finding:
    name, title = "toolkit.engine_config", KINDS[engine.name].title
    if engine.config_error:
        evidence = [engine.config_file, engine.config_error]
        fix = _correct(state, "the file named", engine.unit)
        return Finding(name, FAIL, f"The configuration of {title} is broken.", evidence, fix)
    if engine.ignored_files:
        summary = f"{title} does not read the file that adds the nvidia runtime."
        return Finding(name, FAIL, summary, [*engine.ignored_files, f"not loaded by {engine.config_file}"], CONFIGURE)
    if not engine.runtime_configured:
        where = f"the containerd settings of {title}'s last start" if engine.name in RANCHER else engine.config_file
        return Finding(name, WARN, f"{title} has no nvidia runtime.", [where], CONFIGURE)
    if not state.toolkit.runtime:
        summary = f"{title} is configured for a container toolkit that is not installed."
        return Finding(name, FAIL, summary, [engine.config_file, f"no {RUNTIME_PROGRAM}"], CONFIGURE)
    if engine.lost_program:
        return _lost(name, title, engine.config_file, engine.lost_program)
    usage = "it is the default" if engine.default_runtime == RUNTIME else "pods need runtimeClassName: nvidia"
    return Finding(name, PASS, f"{title} has the nvidia runtime, and {usage}.")


@finds(
    "toolkit.engine_config",
    seen_as=[
        "drop-in config version 4 higher than root config version 2",
        'no runtime for "nvidia" is configured',
        "could not load NVML library",
    ],
)
def engine_config(state: State) -> Finding:
    """containerd, CRI-O, k3s or RKE2 rejects or ignores its settings, names a program that is missing, or has no
    `nvidia` runtime (a warning).
    """
    found = [_engine_config(state, each) for each in _cri_engines(state) if each.inspected]
    if not found:
        return Finding("toolkit.engine_config", SKIP, "No containerd, CRI-O, k3s or RKE2 in use shows its settings.")
    worst = [each for each in found if each.status == verdict(found)]
    evidence = [line for each in worst for line in each.evidence]
    return Finding(worst[0].id, worst[0].status, " ".join(each.summary for each in worst), evidence, worst[0].fix)


@finds("toolkit.engine_restart_due", seen_as=['no runtime for "nvidia" is configured'])
def engine_restart(state: State) -> Finding:
    """containerd, CRI-O, k3s or RKE2 has not been restarted since its GPU set-up changed (a warning)."""
    name, running = "toolkit.engine_restart_due", [each for each in _cri_engines(state) if each.running]
    if not running:
        return Finding(name, SKIP, "No containerd, CRI-O, k3s or RKE2 in use is running.")
    due = [each.unit for each in running if each.restart_due]
    if not due:
        return Finding(name, PASS, "No engine is waiting for a restart.")
    fix = f"Drain the node, then run `systemctl restart {' '.join(due)}`."
    return Finding(name, WARN, "An engine has not been restarted since its GPU set-up changed.", due, fix)


@finds("toolkit.version")
def version(state: State) -> Finding:
    """The container toolkit has known vulnerabilities, or its packages differ in version (a warning)."""
    name, found = "toolkit.version", installed_version(state)
    if not found:
        return Finding(name, SKIP, NO_TOOLKIT)
    packaged = {each: package.version for each, package in state.platform.packages.items() if each in TOOLKIT_PACKAGES}
    evidence = [f"{each} {number}" for each, number in packaged.items()] or [f"nvidia-ctk {found}"]
    fix = f"{CONFIGURE[:-1]} with nvidia_container_toolkit_version: latest."
    if is_before(found, toolkit.SECURITY_FLOOR):
        summary = f"Container toolkit {found} has known vulnerabilities, which {toolkit.SECURITY_FLOOR} closes."
        return Finding(name, WARN, summary, evidence, fix)
    if len(set(map(numbers, packaged.values()))) > 1:
        return Finding(name, WARN, "The toolkit's packages have different versions.", evidence, fix)
    return Finding(name, PASS, f"The container toolkit is {found}.")


@finds("toolkit.forward_compatibility", seen_as=["CUDA driver version is insufficient for CUDA runtime version"])
def forward_compatibility(state: State) -> Finding:
    """The container toolkit is 1.17.4, or its `config.toml` turns forward compatibility off (a warning)."""
    name, found = "toolkit.forward_compatibility", installed_version(state)
    if not found:
        return Finding(name, SKIP, NO_TOOLKIT)
    summary = "An image that needs its own, newer libcuda will get the host's."
    if found == toolkit.WITHOUT_FORWARD_COMPATIBILITY:
        return Finding(name, WARN, summary, [f"container toolkit {found}"], CONFIGURE)
    if state.toolkit.compat_disabled_by:
        evidence = [f"{toolkit.CONFIG}: {state.toolkit.compat_disabled_by}"]
        return Finding(name, WARN, summary, evidence, "Take that setting out, unless it is meant.")
    return Finding(name, PASS, "Images may use their forward-compatibility libraries.")


@finds("toolkit.reload_risk", seen_as=["Failed to initialize NVML: Unknown Error"])
def reload_risk(state: State) -> Finding:
    """`systemctl daemon-reload` would take the GPUs from running containers (a warning)."""
    name, exposed = "toolkit.reload_risk", state.systemd.reload_would_break
    if not state.systemd.running:
        return Finding(name, SKIP, "systemd is not running.")
    if not exposed:
        return Finding(name, PASS, "No running container would lose its GPUs to `systemctl daemon-reload`.")
    fix = "Start them with `--device nvidia.com/gpu=all` (CDI) rather than `--gpus`."
    return Finding(name, WARN, "`systemctl daemon-reload` would take the GPUs from running containers.", exposed, fix)


ON_DISK = (docker_config, docker_hook, engine_config, version, forward_compatibility)
RUNNING = (engine_units.running, docker_restart, engine_restart, reload_risk)
