"""Checks that the engines run and can give containers a GPU, and sums them up for the doctor's report."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from ....base.check import Needs, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome, verdict
from ....base.layout import DOCKER_SERVICE, GKE_ROOT
from ....base.text import is_before, numbers
from ....base.unreadable import is_recorded
from ....node_state import State
from ....system.systemd import unit_logs
from .. import catalog
from ..catalog import DOCKER, KINDS, PODMAN, RANCHER, RUNTIME, RUNTIME_PROGRAM, TOOLKIT_PACKAGES, start_command
from ..engines import rules
from ..packages import installed_version
from ..state import RISK, STOPS, Engine, EngineFault

LACKS_TOOLKIT = "Docker is configured for a container toolkit that is not installed."
CONFIGURE = "Run the role gpunode.core.nvidia_container_toolkit."
LEFT_OUT = "nvidia_container_toolkit_engines leaves {} alone."
NO_TOOLKIT = "The container toolkit is not installed, or does not say its version."


def _worst_of(outcomes: Sequence[Outcome]) -> Outcome:
    """One outcome for several engines, made of those with the worst status."""
    worst = [each for each in outcomes if each.status == verdict(outcomes)] or outcomes
    evidence = [line for each in worst for line in each.evidence]
    fix = "\n".join(dict.fromkeys(each.fix for each in worst))
    return Outcome(worst[0].status, " ".join(each.summary for each in worst), evidence, fix)


def _needs_no_runtime(state: State) -> bool:
    return state.driver.root == GKE_ROOT and not state.toolkit.runtime


def _correct(state: State, file: str, stopped_unit: str) -> str:
    if state.systemd.active.get(stopped_unit) in ("failed", "activating"):
        return f"Correct {file}, then run `{start_command(stopped_unit)}`."
    return f"Correct {file}."


def _lost(title: str, file: str, program: str) -> Outcome:
    return Outcome(FAIL, f"The nvidia runtime of {title} names a program that is gone.", [file, program], CONFIGURE)


def _faulty(state: State, engine: Engine, faults: Sequence[EngineFault], fails: bool = True) -> Outcome:
    """The finding for an engine's faults. It is a warning if the engine works, or was to be left alone."""
    harms = any(each.effect != RISK for each in faults) and not rules.is_left_alone(state, engine.name)
    steps = list(dict.fromkeys(each.remedy or CONFIGURE for each in faults))
    if state.systemd.active.get(engine.unit) in ("failed", "activating"):
        steps.append(f"Then run `{start_command(engine.unit)}`.")
    elif engine.running and any(each.effect == STOPS for each in faults):
        steps.append(f"Until then, do not restart {KINDS[engine.name].title} or reboot.")
    elif engine.running and any(each.remedy for each in faults):
        steps.append(f"A change to its files counts from `systemctl restart {engine.unit}`: drain the node first.")
    evidence = [*(each.detail for each in faults), *unit_logs.quoted(state, engine.unit)]
    summary = f"{rules.consequence(engine, faults)}."
    return Outcome(FAIL if harms and fails else WARN, summary, evidence, " ".join(steps))


def _explains_more(engine: Engine, faults: Sequence[EngineFault]) -> bool:
    """Whether the faults say more than that the nvidia runtime has lost its program."""
    return any(each.remedy or not engine.lost_program or engine.lost_program not in each.detail for each in faults)


@check(
    "toolkit.docker_config",
    mended_by=r"write \S*daemon.json|install the container toolkit",
    mended_if=lambda state, finding, action: action.startswith("write") or finding.summary == LACKS_TOOLKIT,
    needs=Needs.FILES,
    seen_as=[
        "unknown or invalid runtime name: nvidia",
        "unable to configure the Docker daemon with file /etc/docker/daemon.json",
        "the following directives are specified both as a flag and in the configuration file",
        "specified default runtime 'nvidia' does not exist",
    ],
)
def docker_config(state: State) -> Outcome:
    """Docker's `daemon.json` is broken, conflicts with dockerd's options, needs a toolkit or program that is missing,
    or has no `nvidia` runtime (a warning).
    """
    docker = state.docker
    if not docker.program:
        return Outcome(SKIP, "Docker is not installed.")
    if docker.config_error:
        fix = _correct(state, docker.config_file, "" if docker.running else DOCKER_SERVICE)
        evidence = [docker.config_error, *unit_logs.quoted(state, DOCKER_SERVICE)]
        return Outcome(FAIL, "Docker's configuration is broken.", evidence, fix)
    if not docker.config_readable:
        return Outcome(SKIP, f"Only root can read {docker.config_file}.")
    if docker.runtime_configured and not state.toolkit.runtime:
        return Outcome(FAIL, LACKS_TOOLKIT, [docker.config_file, "no nvidia-container-runtime"], CONFIGURE)
    engine = state.engine_details.get(DOCKER, Engine(DOCKER))
    faults = rules.faults_of(state, engine)
    if _explains_more(engine, faults):
        return _faulty(state, engine, faults)
    if docker.lost_program:
        return _lost("Docker", docker.config_file, docker.lost_program)
    if not docker.runtime_configured and _needs_no_runtime(state):
        return Outcome(SKIP, "GKE's device plugin gives containers the driver.")
    if not docker.runtime_configured and rules.is_left_alone(state, DOCKER):
        return Outcome(SKIP, LEFT_OUT.format("Docker"))
    if not docker.runtime_configured:
        installed = f"toolkit: {state.toolkit.runtime or 'not installed'}"
        return Outcome(WARN, "Docker has no nvidia runtime.", [docker.config_file, installed], CONFIGURE)
    return Outcome(PASS, "Docker is configured with the nvidia runtime.")


@check(
    "toolkit.docker_restart_due",
    mended_by="restart docker",
    seen_as=["unknown or invalid runtime name: nvidia", 'could not select device driver "" with capabilities: [[gpu]]'],
)
def docker_restart(state: State) -> Outcome:
    """Docker has not been restarted since its GPU set-up changed (a warning)."""
    docker = state.docker
    if not docker.answers or not docker.runtime_configured:
        return Outcome(SKIP, "No Docker with the nvidia runtime configured answers.")
    if RUNTIME in docker.runtimes and not state.pending.docker_restart:
        return Outcome(PASS, "The running Docker lists the nvidia runtime.")
    evidence = [f"runtimes now: {', '.join(docker.runtimes)}", f"running containers: {docker.running_containers}"]
    fix = "Run `systemctl restart docker` when its containers may stop."
    return Outcome(WARN, "Docker has not been restarted since its GPU set-up changed.", evidence, fix)


@check(
    "toolkit.docker_hook",
    mended_by="install the container toolkit",
    needs=Needs.FILES,
    seen_as=['could not select device driver "" with capabilities: [[gpu]]'],
)
def docker_hook(state: State) -> Outcome:
    """`docker run --gpus` cannot work, because Docker is the snap or the toolkit lacks its hook (a warning)."""
    fails = "`docker run --gpus` fails with `could not select device driver`"
    if rules.is_left_alone(state, DOCKER) and not state.docker.runtime_configured:
        return Outcome(SKIP, LEFT_OUT.format("Docker"))
    if "docker-snap" in state.engines and not state.docker.program:
        summary = f"Docker is the snap, which does not see the host's toolkit, so {fails}."
        return Outcome(WARN, summary, ["/snap/docker/current"], "Install Docker from packages.")
    if not state.docker.program or not state.toolkit.runtime:
        return Outcome(SKIP, "Docker or the container toolkit is not installed.")
    if state.toolkit.hook:
        return Outcome(PASS, "The hook behind `docker run --gpus` is installed.")
    fix = f"{CONFIGURE[:-1]} with nvidia_container_toolkit_source: nvidia."
    return Outcome(WARN, f"The toolkit lacks its hook, so {fails}.", [f"no {RUNTIME_PROGRAM}-hook"], fix)


def _cri_engines(state: State) -> list[Engine]:
    """The CRI engines in use, and any other that has the runtime."""
    found = (each for each in state.engine_details.values() if each.name not in (DOCKER, PODMAN))
    return [
        each
        for each in found
        if each.runtime_configured
        or _kubelet_lacks_cri(state, each)
        or not (rules.passed_over(state, each) or _needs_no_runtime(state) or rules.is_left_alone(state, each.name))
    ]


def _broken(state: State, engine: Engine, summary: str, status: str = FAIL) -> Outcome:
    evidence = [engine.config_file, engine.config_error, *unit_logs.quoted(state, engine.unit)]
    return Outcome(status, summary, evidence, _correct(state, "the file named", engine.unit))


def _as_dockers(state: State, engine: Engine) -> list[Outcome]:
    """What keeps a containerd that only Docker uses from starting. Its runtimes are not Docker's."""
    fails = not rules.is_left_alone(state, DOCKER)
    if engine.config_error:
        summary = "The configuration of containerd, which Docker needs, is broken."
        return [_broken(state, engine, summary, FAIL if fails else WARN)]
    stopping = [each for each in rules.faults_of(state, engine) if each.effect == STOPS]
    # The role's list leaves it out without anyone's having asked, so only Docker's place in it counts.
    return [replace(_faulty(state, engine, stopping), status=FAIL if fails else WARN)] if stopping else []


def _kubelet_lacks_cri(state: State, engine: Engine) -> bool:
    needed = is_recorded(state.gaps, "engine_details.serves_kubelet") and engine.serves_kubelet
    return needed and engine.cri_disabled and not rules.is_left_alone(state, engine.name)


def _without_cri(state: State, engine: Engine) -> Outcome:
    needed = engine.runtime_configured and _kubelet_lacks_cri(state, engine)
    summary = "containerd's CRI plugin is disabled, so it runs no pod, with the nvidia runtime or without."
    fix = (
        "For Kubernetes, take CRI off disabled_plugins. Then drain the node and run `systemctl restart containerd`. "
        "Docker and nerdctl do not need it."
    )
    evidence = [f"disabled_plugins, in {engine.config_file} or an import"]
    return Outcome(FAIL if needed else WARN, summary, evidence, fix)


def _engine_config(state: State, engine: Engine) -> Outcome:
    title, faults = KINDS[engine.name].title, rules.faults_of(state, engine)
    if engine.config_error:
        return _broken(state, engine, f"The configuration of {title} is broken.")
    if engine.runtime_configured and not state.toolkit.runtime:
        summary = f"{title} is configured for a container toolkit that is not installed."
        evidence = [engine.config_file, f"no {RUNTIME_PROGRAM}", *(each.detail for each in faults)]
        return Outcome(FAIL, summary, evidence, CONFIGURE)
    if _explains_more(engine, faults):
        return _faulty(state, engine, faults, fails=not engine.only_for_docker)
    if engine.cri_disabled and engine.only_for_docker:
        return Outcome(SKIP, "Only Docker uses containerd, and its CRI plugin is disabled.")
    if engine.cri_disabled:
        return _without_cri(state, engine)
    if engine.ignored_files:
        summary = f"{title} does not read the file that adds the nvidia runtime."
        return Outcome(FAIL, summary, [*engine.ignored_files, f"not loaded by {engine.config_file}"], CONFIGURE)
    if not engine.runtime_configured:
        where = f"the containerd settings of {title}'s last start" if engine.name in RANCHER else engine.config_file
        return Outcome(WARN, f"{title} has no nvidia runtime.", [where], CONFIGURE)
    if engine.lost_program:
        return _lost(title, engine.config_file, engine.lost_program)
    usage = "it is the default" if engine.default_runtime == RUNTIME else "pods need runtimeClassName: nvidia"
    return Outcome(PASS, f"{title} has the nvidia runtime, and {usage}.")


@check(
    "toolkit.engine_config",
    mended_by=r"write \S*(containerd|crio)/|restart (k3s|rke2)",
    needs=Needs.FILES,
    seen_as=[
        "drop-in config version 4 higher than root config version 2",
        'no runtime for "nvidia" is configured',
        "could not load NVML library",
        "no corresponding runtime configured in `containerd.runtimes`",
        "container.Runtime.Name required",
        "The following key was defined twice",
        'exec: "conmon": executable file not found in $PATH',
    ],
)
def engine_config(state: State) -> Outcome:
    """containerd, CRI-O, k3s or RKE2 rejects or ignores its settings, needs a program that is missing, or has no
    `nvidia` runtime (a warning). A containerd that only Docker uses counts if it cannot start.
    """
    dockers = filter(rules.is_dockers, state.engine_details.values())
    found = [each for engine in dockers for each in _as_dockers(state, engine)]
    in_use = [each for each in _cri_engines(state) if not (found and each.only_for_docker)]
    found += [_engine_config(state, each) for each in in_use if each.inspected or rules.faults_of(state, each)]
    if not found:
        return Outcome(SKIP, "No containerd, CRI-O, k3s or RKE2 in use shows its settings.")
    return _worst_of(found)


@check(
    "toolkit.engine_restart_due",
    mended_by="restart (containerd|cri-?o|k3s|rke2)",
    seen_as=['no runtime for "nvidia" is configured'],
)
def engine_restart(state: State) -> Outcome:
    """containerd, CRI-O, k3s or RKE2 has not been restarted since its GPU set-up changed (a warning)."""
    running = [each for each in _cri_engines(state) if each.running]
    if not running:
        return Outcome(SKIP, "No containerd, CRI-O, k3s or RKE2 in use is running.")
    due = [each.unit for each in running if each.restart_due]
    if not due:
        return Outcome(PASS, "No engine is waiting for a restart.")
    fix = f"Drain the node, then run `systemctl restart {' '.join(due)}`."
    return Outcome(WARN, "An engine has not been restarted since its GPU set-up changed.", due, fix)


@check("toolkit.version", mended_by="install the container toolkit", needs=Needs.FILES)
def version(state: State) -> Outcome:
    """The container toolkit has known vulnerabilities, or its packages differ in version (a warning)."""
    found = installed_version(state)
    if not found:
        return Outcome(SKIP, NO_TOOLKIT)
    packaged = {each: package.version for each, package in state.platform.packages.items() if each in TOOLKIT_PACKAGES}
    evidence = [f"{each} {number}" for each, number in packaged.items()] or [f"nvidia-ctk {found}"]
    fix = f"{CONFIGURE[:-1]} with nvidia_container_toolkit_version: latest."
    if is_before(found, catalog.SECURITY_FLOOR):
        summary = f"Container toolkit {found} has known vulnerabilities, which {catalog.SECURITY_FLOOR} closes."
        return Outcome(WARN, summary, evidence, fix)
    if len(set(map(numbers, packaged.values()))) > 1:
        return Outcome(WARN, "The toolkit's packages have different versions.", evidence, fix)
    return Outcome(PASS, f"The container toolkit is {found}.")


@check(
    "toolkit.forward_compatibility",
    needs=Needs.FILES,
    seen_as=["CUDA driver version is insufficient for CUDA runtime version"],
)
def forward_compatibility(state: State) -> Outcome:
    """The container toolkit is 1.17.4, or its `config.toml` turns forward compatibility off (a warning)."""
    found = installed_version(state)
    if not found:
        return Outcome(SKIP, NO_TOOLKIT)
    summary = "An image that needs its own, newer libcuda will get the host's."
    if found == catalog.WITHOUT_FORWARD_COMPATIBILITY:
        return Outcome(WARN, summary, [f"container toolkit {found}"], CONFIGURE)
    if state.toolkit.compat_disabled_by:
        evidence = [f"{catalog.CONFIG}: {state.toolkit.compat_disabled_by}"]
        return Outcome(WARN, summary, evidence, "Take that setting out, unless it is meant.")
    return Outcome(PASS, "Images may use their forward-compatibility libraries.")


@check("toolkit.reload_risk", seen_as=["Failed to initialize NVML: Unknown Error"])
def reload_risk(state: State) -> Outcome:
    """`systemctl daemon-reload` would take the GPUs from running containers (a warning)."""
    exposed = state.systemd.reload_would_break
    if not state.systemd.running:
        return Outcome(SKIP, "systemd is not running.")
    if not exposed:
        return Outcome(PASS, "No running container would lose its GPUs to `systemctl daemon-reload`.")
    fix = "Start them with `--device nvidia.com/gpu=all` (CDI) rather than `--gpus`."
    return Outcome(WARN, "`systemctl daemon-reload` would take the GPUs from running containers.", exposed, fix)


def _is_ours(state: State, engine: Engine) -> bool:
    return engine.runtime_configured and not rules.is_left_alone(state, engine.name)


def _up(state: State, engine: Engine) -> Outcome:
    cri_error = engine.cri_error if is_recorded(state.gaps, "engine_details.cri_error") else ""
    if engine.name == DOCKER and not state.docker.answers:
        return Outcome(SKIP, "Docker runs, and does not answer on its usual socket.")
    if cri_error is None:
        return Outcome(SKIP, "containerd runs, and `ctr` could not ask it about its CRI plugin.")
    if not cri_error:
        return Outcome(PASS, f"{KINDS[engine.name].title} runs.")
    status = FAIL if _is_ours(state, engine) and not engine.restart_due else WARN
    fix = f"Correct what the plugin names. Then run `systemctl restart {engine.unit}`, which leaves containers running."
    return Outcome(status, "containerd runs, and its CRI plugin did not load.", [cri_error], fix)


def _down(state: State, engine: Engine) -> Outcome:
    title, unit, status = KINDS[engine.name].title, engine.unit, state.systemd.active.get(engine.unit, "inactive")
    start = f"`{start_command(unit)}`"
    if engine.running:
        return _up(state, engine)
    if (status == "failed" or engine.keeps_failing) and (engine.enabled or engine.runtime_configured):
        what = "has failed" if status == "failed" else "fails at every start"
        fix = f"Run {start}, once what it complains of is mended. `journalctl -b -u {unit}` has its whole log."
        evidence = [f"{unit} is {status}", *unit_logs.quoted(state, unit)]
        return Outcome(FAIL if _is_ours(state, engine) else WARN, f"{title} {what}.", evidence, fix)
    if status != "inactive" or unit in state.systemd.jobs or engine.starts_on_demand or not engine.enabled:
        return Outcome(SKIP, f"{title} is not meant to run yet.")
    if not _is_ours(state, engine):
        return Outcome(SKIP, f"{title} is stopped.")
    fix = f"Run {start}, or `systemctl disable {unit}` if it is not to run."
    return Outcome(WARN, f"{title} is enabled, and does not run.", [f"{unit} is {status}"], fix)


@check("toolkit.engine_down", seen_as=["Cannot connect to the Docker daemon at unix:///var/run/docker.sock"])
def engine_down(state: State) -> Outcome:
    """A container engine has failed, or containerd runs without its CRI plugin. It is a warning if the engine is only
    stopped, or is not set up for GPUs.
    """
    engines = [each for each in state.engine_details.values() if each.unit]
    if not state.systemd.running or not engines:
        return Outcome(SKIP, "No container engine runs under systemd here.")
    found = [_down(state, each) for each in engines]
    worst = _worst_of(found)
    return worst if worst.status in (WARN, FAIL) else Outcome(worst.status, " ".join(each.summary for each in found))


def _other_summary(state: State, engine: Engine) -> str:
    reason = rules.passed_over(state, engine)
    if reason and not engine.runtime_configured:
        return f"left as it is: {reason}"
    if engine.name == PODMAN:
        return "CDI" if state.cdi.specs or state.cdi.managed else "no CDI spec"
    if engine.restart_due:
        return "restart due"
    if not engine.inspected:
        return "settings not known"
    default = ", the default" if engine.default_runtime == RUNTIME else ""
    return f"nvidia runtime{default}" if engine.runtime_configured else "no nvidia runtime"


def _engine_summary(state: State, name: str) -> str:
    docker = state.docker
    if name != DOCKER:
        engine = state.engine_details.get(name)
        return f"{name} ({_other_summary(state, engine) if engine else 'left as it is'})"
    if (
        docker.answers
        and docker.runtime_configured
        and (RUNTIME not in docker.runtimes or state.pending.docker_restart)
    ):
        return "docker (nvidia runtime after a restart)"
    default = ", the default" if docker.default_runtime == RUNTIME else ""
    return f"docker (nvidia runtime{default})" if docker.runtime_configured else "docker (no nvidia runtime)"


def summary_line(state: State) -> str:
    return ", ".join(_engine_summary(state, name) for name in state.engines) or "none"
