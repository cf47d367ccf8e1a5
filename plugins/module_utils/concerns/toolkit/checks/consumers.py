"""Checks that what the toolkit, the CDI specs and containerd have on record is true of the node."""

from __future__ import annotations

import json
import posixpath
import shlex
from typing import Iterator, Sequence

from ....base.check import Needs, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....base.setting import Setting, comment_out
from ....base.text import is_before
from ....base.unreadable import is_recorded
from ....node_state import State, setup_of
from ....system.permissions.state import open_up
from ...modules.checks.permissions import CONTROL, READ_WRITE
from .. import catalog
from ..state import CdiPath
from .cdi import remake, severity

NO_CONFIG = "The container toolkit is not installed, or has no config.toml."
SHOWN = 8
UVM = "/dev/nvidia-uvm"


def set_option(state: State, name: str, value: str | list[str]) -> str:
    """The fix that sets one option of config.toml.

    It edits a line, because `nvidia-ctk config --in-place` drops the file's comments and, before 1.20, other values.
    """
    config = setup_of(state).toolkit
    lines = config.lines if is_recorded(state.gaps, "setup.toolkit.lines") else {}
    table, __, key = name.partition(".")
    setting = f"{key} = {json.dumps(value, ensure_ascii=False)}"
    line = lines.get(name, lines.get(table))
    if not line:
        return f"In {config.file or catalog.CONFIG}, set {setting} in the table [{table}]."
    # A former value stays as a comment, and so does any remark on its line.
    former = ["-e", f"{line}s/^/#/"] if name in lines else []
    added = setting.replace("\\", "\\\\")
    return f"Run `{shlex.join(['sed', '-i', '--follow-symlinks', *former, '-e', f'{line}a {added}', config.file])}`."


def _take_out(settings: Sequence[Setting]) -> str:
    if all(each.line for each in settings):
        return f"Run `{comment_out(settings)}`."
    return f"Take {' and '.join(each.key for each in settings)} out of {settings[0].file}."


@check(
    "toolkit.broken_config",
    explains=["toolkit.config_paths", "driver.unfinished_packages", "cdi.spec", "boot.failed_unit"],
    seen_as=["unable to create config", "error processing package nvidia-container-toolkit-base (--configure)"],
)
def broken_config(state: State) -> Outcome:
    """The toolkit cannot read its `config.toml`."""
    config = setup_of(state).toolkit
    if not config.file or not state.toolkit.version:
        return Outcome(SKIP, "There is no config.toml, or no nvidia-ctk to read it.")
    if not config.error:
        return Outcome(PASS, "nvidia-ctk has no complaint about its config.toml.")
    file = shlex.quote(config.file)
    anew = f"mv {file} {file}.broken && nvidia-ctk config --config-file {file} --in-place"
    fix = f"Correct the file, or go back to the defaults: `{anew}`."
    return Outcome(FAIL, "The toolkit's config.toml is broken.", [config.file, config.error], fix)


@check("toolkit.no_runc", seen_as=["no runtime binary found from candidate list"])
def no_runc(state: State) -> Outcome:
    """CRI-O has the `nvidia` runtime, which cannot find the crun or runc that CRI-O keeps off the path."""
    config, engine = setup_of(state).toolkit, state.engine_details.get(catalog.CRIO)
    if config.file != catalog.CONFIG or not engine or not engine.runtime_configured:
        return Outcome(SKIP, "No CRI-O uses the node's own toolkit.")
    if not config.lacks_runc:
        return Outcome(PASS, "The nvidia runtime can find crun or runc.")
    found = state.toolkit.runtimes_off_path
    fix = set_option(state, catalog.RUNTIMES_OPTION, ["runc", "crun", *found])
    evidence = ["neither crun nor runc is on the path", f"{config.file} does not name {' or '.join(found)}"]
    return Outcome(FAIL, "The nvidia runtime has no crun or runc to hand containers to.", evidence, fix)


@check(
    "toolkit.config_paths",
    needs=Needs.FILES,
    seen_as=[
        "nvidia-container-cli: initialization error: load library failed: libnvidia-ml.so.1",
        "nvidia-container-cli: initialization error: change root failed",
        "nvidia-container-cli: ldcache error: open failed: /sbin/ldconfig.real",
    ],
)
def config_paths(state: State) -> Outcome:
    """The toolkit's `config.toml` names a driver root that the driver is not in, or a program that is missing. If it
    names no root although the driver has one, that is a warning.
    """
    config, driver = setup_of(state).toolkit, state.driver
    # Until a container has brought the driver, its root is empty.
    if not config.file or not driver.library_version:
        return Outcome(SKIP, NO_CONFIG if driver.library_version else "There is no driver.")
    set_root = set_option(state, catalog.ROOT_OPTION, driver.root)
    has_root = any(each.key == "root" for each in config.settings)
    unnamed = driver.root != "/" and config.file == catalog.CONFIG and not has_root
    if unnamed and not config.lost and any(each.runtime_configured for each in state.engine_details.values()):
        evidence = [f"{config.file} has no root; the driver is under {driver.root}"]
        return Outcome(WARN, "The toolkit's runtime looks for the driver on the host.", evidence, set_root)
    if not config.lost:
        return Outcome(PASS, "The paths in the toolkit's config.toml lead to the driver and to programs.")
    reasons = {"root": f"the driver is under {driver.root}"}
    evidence = [f"{each}; {reasons.get(each.key, 'there is no such file')}" for each in config.lost]
    fix = _take_out(config.lost)
    if config.file == catalog.OPERATOR_CONFIG:
        fix = "The GPU Operator writes this file: match its driver.enabled to the node, and restart its toolkit pod."
    elif driver.root != "/" and any(each.key == "root" for each in config.lost):
        fix = set_root
    return Outcome(FAIL, "The toolkit's config.toml names a path that is wrong.", evidence, fix)


@check("toolkit.no_cgroups", seen_as=["Failed to initialize NVML: Unknown Error"])
def no_cgroups(state: State) -> Outcome:
    """`no-cgroups`, which rootless engines need, is set for an engine that runs as root, whose containers then may not
    open their GPUs (a warning).
    """
    config = setup_of(state).toolkit
    if not config.file:
        return Outcome(SKIP, NO_CONFIG)
    setting = [each for each in config.settings if (each.key, each.value) == ("no-cgroups", "true")]
    units = [each.unit for each in state.engine_details.values() if each.running and each.name != catalog.PODMAN]
    # An LXC guest may not set device rules, and its host has set them.
    if not setting or not units or config.in_lxc:
        return Outcome(PASS, "no-cgroups keeps no engine's containers from their GPUs.")
    fix = f"{_take_out(setting)} Rootless containers can use CDI, which does not need it."
    evidence = [*map(str, setting), f"running as root: {', '.join(units)}"]
    return Outcome(WARN, "Containers started with --gpus may not open their GPUs.", evidence, fix)


@check(
    "toolkit.cgroup_driver",
    seen_as=["GPU pods are killed a few seconds after they start", "devices.allow: no such file or directory"],
)
def cgroup_driver(state: State) -> Outcome:
    """containerd's `nvidia` runtime has another cgroup driver than the kubelet or than runc (a warning)."""
    engine = state.engine_details.get(catalog.CONTAINERD)
    if not state.setup or not engine or catalog.RUNTIME not in engine.systemd_cgroup or engine.only_for_docker:
        return Outcome(SKIP, "No containerd serves Kubernetes with the nvidia runtime.")
    ours, kubelet = engine.systemd_cgroup[catalog.RUNTIME], state.setup.kubelet_cgroups
    # From 2.0, containerd tells the kubelet its driver, and the kubelet's own setting may not count.
    if kubelet and is_before(engine.version, "2"):
        wanted, source = kubelet.value == "systemd", str(kubelet)
    else:
        wanted = engine.systemd_cgroup.get("runc", ours)
        source = f"the runc runtime has SystemdCgroup = {str(wanted).lower()}"
    if ours == wanted:
        return Outcome(PASS, "The nvidia runtime has the node's cgroup driver.")
    evidence = [f"the nvidia runtime has SystemdCgroup = {str(ours).lower()}", source]
    fix = (
        f"Set SystemdCgroup = {str(wanted).lower()} in the nvidia runtime's options, in {engine.config_file} or a file "
        "that it imports. Then drain the node and run `systemctl restart containerd`."
    )
    return Outcome(WARN, "The nvidia runtime and the kubelet manage cgroups in different ways.", evidence, fix)


def _spec_faults(state: State, paths: Sequence[CdiPath]) -> Iterator[str]:
    for each in paths:
        if not each.exists:
            yield f"{each.path} does not exist"
        elif each.is_renumbered:
            yield f"{each.path} is {each.found}, and the spec has {each.recorded}"
    names = {posixpath.basename(each.path) for each in paths}
    if "nvidiactl" in names and "nvidia-uvm" not in names and any(each.path == UVM for each in state.devices):
        yield f"{UVM} is left out"


@check(
    "cdi.devices",
    mended_by="write the CDI spec",
    seen_as=[
        "failed to stat CDI host device",
        "error executing hook `/usr/bin/nvidia-cdi-hook`",
        "nvidia-smi works in a container, and CUDA fails with error 999",
    ],
)
def cdi_devices(state: State) -> Outcome:
    """A CDI spec names a device node or a hook that is missing, has other device numbers than the host, or leaves out
    `/dev/nvidia-uvm`.
    """
    paths = setup_of(state).cdi_paths
    if not paths:
        return Outcome(SKIP, "There is no CDI spec with device nodes.")
    specs = dict.fromkeys(each.spec for each in paths)
    for spec in sorted(specs, key=lambda path: severity(state, path) != FAIL):
        if faults := list(_spec_faults(state, [each for each in paths if each.spec == spec])):
            summary = "A CDI spec does not match the host's devices, so containers cannot use it."
            return Outcome(severity(state, spec), summary, [spec, *faults[:SHOWN]], remake(state, spec))
    return Outcome(PASS, "The CDI spec's device nodes and hooks are the host's.")


@check(
    "toolkit.permissions",
    needs=Needs.FILES,
    seen_as=["unresolvable CDI devices nvidia.com/gpu=0, but only without sudo"],
)
def toolkit_files(state: State) -> Outcome:
    """Only root can reach a CDI spec or the toolkit's `config.toml`, so rootless engines cannot (a warning)."""
    closed = setup_of(state).permissions.toolkit
    if not state.setup or not (state.cdi.specs or state.setup.toolkit.file):
        return Outcome(SKIP, "There is no CDI spec and no config.toml.")
    if not closed:
        return Outcome(PASS, "Every user can reach the toolkit's files.")
    summary = "Rootless containers cannot read a file of the toolkit."
    return Outcome(WARN, summary, list(map(str, closed)), f"Run `{open_up(closed)}`.")


@check(
    "toolkit.device_access",
    seen_as=["nvidia-container-cli: initialization error: nvml error: insufficient permissions"],
)
def hook_user(state: State) -> Outcome:
    """The device nodes are for one group, and the toolkit's hook, which drops its privileges, is not told to join it (a
    warning).
    """
    setup = setup_of(state)
    control = next((each for each in setup.permissions.nodes if each.path == CONTROL), None)
    if not control or not state.toolkit.hook:
        return Outcome(SKIP, "There are no device nodes, or the toolkit has no hook.")
    if control.mode & READ_WRITE == READ_WRITE or any(each.key == "user" for each in setup.toolkit.settings):
        return Outcome(PASS, "The device nodes are open to all, or the toolkit's hook is given a user.")
    file = setup.toolkit.file or catalog.CONFIG
    fix = set_option(state, catalog.USER_OPTION, f"root:{control.gid}")
    summary = "The toolkit's hook runs as nobody, who may not open the GPUs."
    return Outcome(WARN, summary, [str(control), f"{file} sets no user"], fix)
