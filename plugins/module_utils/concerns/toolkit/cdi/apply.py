"""Makes the CDI spec, and retires those that it replaces."""

from __future__ import annotations

import json
import tempfile
from dataclasses import replace
from typing import Sequence

from ....base.actions import DELETE, WRITE, Action
from ....base.changes import unit_path
from ....base.errors import NodeError
from ....base.host import Host
from ....base.layout import CDI_SERVICE
from ....base.text import is_before
from ....node_state import State
from ....system.gpus.probe import hardware
from ....system.steps.apply.files import back_up
from ....system.systemd.probe import systemd
from ....system.systemd.probe.commands import file_variables
from ....system.systemd.state import Systemd
from ...modules.checks import usable
from .. import catalog
from ..engines.probe import versions
from ..probe import installed_toolkit
from ..state import Cdi
from . import plan, probe

NEW_SPEC = Action(WRITE, "the CDI spec")
RETIRE = "retire "


def gather_facts(host: Host, driver_root: str | None = None, ask_engines: bool = True) -> State:
    """What a spec depends on. No engine is asked for more than its version: at boot, they are waiting for this."""
    state = replace(
        hardware.gather_running(host, driver_root),
        systemd=Systemd(running=systemd.is_running(host)),
        toolkit=installed_toolkit(host),
        engine_details=versions.all_installed(host) if ask_engines else {},
    )
    return replace(state, cdi=Cdi(probe.specs(host, state)))


def obstacle(state: State) -> str:
    """Why no spec can be made now, if there is a reason. The doctor's checks report each."""
    if not state.toolkit.ctk:
        return "nvidia-ctk is not installed."
    if not state.own_gpus:
        return "There is no NVIDIA GPU."
    return " ".join(each.summary for each in usable.obstacles(state))


def _from_ctk(host: Host, state: State, form: str) -> dict[str, bytes]:
    """The specs that nvidia-ctk writes, by the paths that they get. With no device there is none."""
    settings = file_variables(host.read(catalog.REFRESH_SETTINGS, catalog.MAX_SIZE))
    options = plan.arguments(state, settings, host.exists(f"{state.driver.root}/dev/nvidiactl"), form)
    with tempfile.TemporaryDirectory() as scratch:
        argv = [state.toolkit.ctk, "cdi", "generate", f"--output={scratch}/nvidia.{form}", *options]
        result = host.run(argv, catalog.GENERATE_TIMEOUT, settings)
        written = {name: host.read_bytes(f"{scratch}/{name}") for name in host.names(scratch, f"*.{form}")}
    made = {f"{catalog.BOOT_SPECS}/{name[: -len(form)]}yaml": data for name, data in written.items() if data}
    if result.ok and catalog.SPEC in made:
        return made
    # nvidia-smi is asked only now, which spares a healthy boot its time.
    if not result.timed_out and plan.has_no_device(hardware.with_smi(host, state)):
        return {}
    raise NodeError(
        f"`nvidia-ctk cdi generate` failed: {result.complaint} "
        "To do without CDI, set nvidia_container_toolkit_cdi: false."
    )


def _readable(host: Host, state: State, form: str) -> dict[str, bytes]:
    """Specs that the engines read. Unless they were asked already, they are asked only for one that needs CDI 0.7."""
    made = _from_ctk(host, state, form)
    texts = (data.decode(errors="replace") for data in made.values())
    if state.engine_details or all(is_before(probe.version_of(each), "0.7") for each in texts):
        return made
    engines = versions.all_installed(host)
    return _from_ctk(host, replace(state, engine_details=engines), form) if plan.before_07(engines.values()) else made


def _ceded(host: Host, state: State) -> set[str]:
    """The names that ours must leave out. nvidia-ctk reads specs as the engines do, and so drops a broken one."""
    claimed = {name for each in state.cdi.specs for name in each.claims}
    if not claimed:
        return claimed
    listed = host.run([state.toolkit.ctk, "cdi", "list", f"--spec-dir={catalog.STATIC_SPECS}"])
    return {name for name in claimed if not listed.ok or f"{catalog.CDI_KIND}={name}" in listed.out.split()}


def _wanted(host: Host, state: State) -> dict[str, bytes]:
    ceded = _ceded(host, state)
    # JSON is YAML too, and a node has a library for it.
    made = _readable(host, state, "json" if ceded else "yaml")
    if ceded and made:
        spec = json.loads(made.pop(catalog.SPEC))
        spec["devices"] = [each for each in spec["devices"] if each["name"] not in ceded]
        if spec["devices"]:
            made[catalog.SPEC] = json.dumps(spec, indent=2).encode() + b"\n"
    if plan.in_the_way(state, probe.device_names(made.get(catalog.SPEC, b"").decode(errors="replace"))):
        return {}
    return made


def generate(host: Host, state: State) -> list[str]:
    """Brings our specs up to date, and says what changed. Engines watch the directory, and only see whole files."""
    wanted, present, done = _wanted(host, state), plan.own_spec(state), []
    if present and present.hand_made and catalog.SPEC in wanted:  # ours has all its names
        back_up(host, catalog.SPEC, beside=False)
    stamp = probe.stamp(state, state.cdi.specs).encode()
    for path, data in wanted.items():
        if stamp + data != host.read_bytes(path):
            host.write(path, stamp + data)
            done.append(f"write {path}")
    for path in host.paths(catalog.BOOT_SPECS, catalog.OWN_SPECS):
        generated = path == catalog.SPEC and present is not None and not present.hand_made
        if path not in wanted and (generated or probe.is_ours(host, path)):
            host.remove(path)
            done.append(f"remove {path}")
    return done


def follows_mig(host: Host) -> bool:
    """Whether a MIG step must make the spec again. At boot there is none yet, and its unit follows."""
    if host.exists(catalog.SPEC):
        return True
    units = [CDI_SERVICE] if host.exists(unit_path(CDI_SERVICE)) else []  # a layout with no instance leaves no spec
    with systemd.require_answers(host):
        shown = systemd.show(host, units, "ActiveState")
    return any(each.get("ActiveState") in ("active", "failed") for each in shown)


def follow_mig(host: Host, driver_root: str | None, changed: bool) -> list[str]:
    if not follows_mig(host):
        return []
    state = gather_facts(host, driver_root)
    return generate(host, state) if (changed or plan.is_due(state)) and not obstacle(state) else []


def _tend_units(host: Host) -> list[str]:
    """Once a good spec is in place, clear the units' earlier failures, and start NVIDIA's path unit."""
    names = (CDI_SERVICE, catalog.REFRESH_SERVICE, catalog.REFRESH_PATH)
    commands = []
    for unit in systemd.show(host, names, "ActiveState", "UnitFileState"):
        name, status = unit["Id"], unit.get("ActiveState")
        if status == "failed":
            commands.append(["systemctl", "reset-failed", name])
        if name == catalog.REFRESH_PATH and status != "active" and unit.get("UnitFileState") == "enabled":
            commands.append(["systemctl", "start", "--no-block", name])
    return [" ".join(argv) for argv in commands if host.run(argv).ok]


def settle(host: Host, driver_root: str, image: bool, check_mode: bool) -> list[str]:
    """Make our spec, then retire those that it replaces, and say what was done. An image gets none."""
    state, done = gather_facts(host, driver_root), []
    if not image:
        # A first check finds no toolkit or no device nodes, which the real run has provided by now.
        if obstacle(state) and not (check_mode and state.own_gpus and not host.exists(unit_path(CDI_SERVICE))):
            return []
        if check_mode:
            seen = state if obstacle(state) else hardware.with_smi(host, state)
            if plan.is_due(seen):
                done.append(f"{'remove' if plan.has_no_device(seen) else 'write'} {catalog.SPEC}")
        else:
            done += generate(host, state) + _tend_units(host)
            state = replace(state, cdi=Cdi(probe.specs(host, state)))
    retired = plan.rivals(state, image)
    for path in retired:
        done.append(RETIRE + path)
        if not check_mode:
            back_up(host, path, beside=False)
            host.remove(path)
    # A name that a retired spec shared with a hand-made one now resolves in that one.
    if retired and not image and not check_mode and any(each.claims for each in state.cdi.specs):
        done += generate(host, gather_facts(host, driver_root))
    return list(dict.fromkeys(done))


def actions(host: Host, done: Sequence[str], was_due: bool) -> list[Action]:
    """The actions of `settle`. A spec that was due when the run began may have been made by a unit that it started."""
    retired = [each[len(RETIRE) :] for each in done if each.startswith(RETIRE)]
    renewed = any(each.startswith(("write", "remove")) for each in done) or (was_due and host.exists(catalog.SPEC))
    return [*([NEW_SPEC] if renewed else ()), *(Action(DELETE, path, "a CDI spec; a backup stays") for path in retired)]
