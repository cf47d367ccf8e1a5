"""Makes the CDI spec, and retires those that it replaces."""

from __future__ import annotations

import tempfile
from dataclasses import replace

from ..catalog import toolkit
from ..catalog.engines import KINDS, MAX_SIZE
from ..checks import usable
from ..errors import NodeError
from ..host import Host
from ..plans.files import unit_path
from ..plans.toolkit import cdi
from ..probes import cdi as cdi_probe
from ..probes import engines, environment, hardware, systemd
from ..state.node import State
from ..state.services import Cdi, Systemd
from .foreign_files import back_up


def look(host: Host, driver_root: str | None = None) -> State:
    """Asks no engine for more than its version: at boot, they are waiting for this."""
    state = replace(
        hardware.look(host, driver_root),
        systemd=Systemd(running=systemd.is_running(host)),
        toolkit=engines.toolkit(host),
        engine_details={name: engines.installed(host, name) for name in engines.names(host) if name in KINDS},
    )
    return replace(state, cdi=Cdi(cdi_probe.specs(host, state)))


def obstacle(state: State) -> str:
    """Why no spec can be made now. Others report these."""
    if not state.toolkit.ctk:
        return "nvidia-ctk is not installed."
    if not state.own_gpus:
        return "There is no NVIDIA GPU."
    return " ".join(each.summary for each in usable.obstacles(state))


def generate(host: Host, state: State) -> bool:
    """Says whether the spec changed. Engines watch the directory, so they only ever see a whole one."""
    settings = environment.assignments(host.read(toolkit.REFRESH_SETTINGS, MAX_SIZE))
    options = cdi.arguments(state, settings, host.exists(f"{state.driver.root}/dev/nvidiactl"))
    with tempfile.TemporaryDirectory() as scratch:
        argv = [state.toolkit.ctk, "cdi", "generate", f"--output={scratch}/nvidia.yaml", *options]
        result = host.run(argv, toolkit.GENERATE_TIMEOUT, settings)
        made = host.read_bytes(f"{scratch}/nvidia.yaml")
    if not result.ok or not made:
        raise NodeError(
            f"`nvidia-ctk cdi generate` failed: {result.complaint} "
            "To do without CDI, set nvidia_container_toolkit_cdi: false."
        )
    present = cdi.own_spec(state)
    if cdi.in_the_way(state, cdi_probe.device_names(made.decode(errors="replace"))):
        withdrawn = present is not None and not present.hand_made
        if withdrawn:
            host.remove(toolkit.SPEC)
        return withdrawn
    if present and present.hand_made:  # ours has all its names
        back_up(host, toolkit.SPEC, beside=False)
    spec = cdi_probe.stamp(state).encode() + made
    changed = spec != host.read_bytes(toolkit.SPEC)
    if changed:
        host.write(toolkit.SPEC, spec)
    return changed


def _tend_units(host: Host) -> list[str]:
    """With a good spec in place, earlier failures are over, and NVIDIA's path unit can start to watch for changes."""
    names = (toolkit.CDI_SERVICE, toolkit.REFRESH_SERVICE, toolkit.REFRESH_PATH)
    done = []
    for unit in systemd.show(host, names, "ActiveState", "UnitFileState"):
        name, status = unit["Id"], unit.get("ActiveState")
        watches = name == toolkit.REFRESH_PATH and status != "active" and unit.get("UnitFileState") == "enabled"
        for verb in [["reset-failed"]] * (status == "failed") + [["start", "--no-block"]] * watches:
            argv = ["systemctl", *verb, name]
            done += [" ".join(argv)] * host.run(argv).ok
    return done


def settle(host: Host, driver_root: str, image: bool, check_mode: bool) -> list[str]:
    """What was done. On a running node, the other specs go only once ours is there."""
    state, done = look(host, driver_root), []
    if not image:
        # A first check finds no toolkit or no device nodes, which the real run has provided by now.
        if obstacle(state) and not (check_mode and state.own_gpus and not host.exists(unit_path(toolkit.CDI_SERVICE))):
            return []
        if cdi.is_due(state) if check_mode else generate(host, state):
            done.append(f"{'write' if check_mode or host.exists(toolkit.SPEC) else 'remove'} {toolkit.SPEC}")
        if not check_mode:
            done += _tend_units(host)
            state = replace(state, cdi=Cdi(cdi_probe.specs(host, state)))
    for path in cdi.rivals(state, image):
        done.append(f"retire {path}")
        if not check_mode:
            back_up(host, path, beside=False)
            host.remove(path)
    return done
