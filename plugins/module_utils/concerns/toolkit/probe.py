"""The toolkit's programs and settings, and what the CDI specs and the kubelet have on record about the node."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from ...base import records, toml_edit, values
from ...base.errors import NodeError
from ...base.host import Host, Result
from ...base.layout import OPERATOR_DIRECTORY
from ...base.redact import scrubbed
from ...base.setting import Setting
from ...base.text import is_before
from ...node_state import Setup, State
from ...system.gpus.probe import driver
from ...system.permissions.probe import closed
from . import catalog
from .catalog import KINDS, MAX_SIZE, RUNTIME_PROGRAM, SPELLINGS
from .cdi import probe as cdi
from .engines.probe.launch import toolkit_program
from .state import Toolkit, ToolkitConfig

# Each of these keys means the same in every table.
SETTING_KEYS = ("root", "path", "ldconfig", "no-cgroups", "user")
KUBELET_CONFIGS = ("/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet/config.json")
KUBELET_KEY = re.compile(r"""[ \t]*"?(cgroupDriver)"?:[ \t]*["']?(\w+)""")
COMPAT_OFF = re.compile(
    r"""^[ \t]*(cuda-compat-mode *= *["']disabled["']|disable-cuda-compat-lib-hook *= *true)""", re.MULTILINE
)


def _settings(file: str, text: str, printed: str) -> tuple[Setting, ...]:
    """The SETTING_KEYS, with their lines from the file and their values from `printed`, nvidia-ctk's rendering.

    Before 1.20, nvidia-ctk comments out a value that equals its own example, such as the GPU Operator's root. Such a
    value is taken as it is written, and so are all where nvidia-ctk cannot be asked.
    """
    try:
        entries, rendered = toml_edit.entries(text), toml_edit.values(printed)
    except RecursionError:  # nested deeper than any setting of the toolkit's
        return ()
    found, line, counted = [], 1, 0
    for entry in entries:
        if entry.is_header or not entry.key or entry.key[-1] not in SETTING_KEYS:
            continue
        line, counted = line + text.count("\n", counted, entry.start), entry.start
        written = text[entry.value_start : entry.end]
        value = toml_edit.unquoted(rendered.get(entry.key, written))
        has_own_line = not entry.inline and "\n" not in written
        if value:
            found.append(Setting(file, line if has_own_line else 0, entry.key[-1], value))
    return tuple(found)


def line_numbers(text: str) -> dict[str, int]:
    """The lines of the options that a printed fix sets, and of their tables."""
    wanted = {*catalog.FIXED_OPTIONS, *(each.partition(".")[0] for each in catalog.FIXED_OPTIONS)}
    found = {}
    for name, entry in {".".join(each.key): each for each in toml_edit.entries_if_shallow(text)}.items():
        if name in wanted:
            plain = entry.is_header or (entry.depth == 1 and not entry.inline)
            one_line = "\n" not in text[entry.start : entry.end]
            found[name] = text.count("\n", 0, entry.start) + 1 if plain and one_line else 0
    return found


def _unmet_demand(name: str, written: str, needs_host_ldconfig: bool) -> str:
    for expected, start, options in catalog.OPTION_TYPES:
        if re.fullmatch(options, name) and not re.match(start, written):
            return f"be {expected}"
    if name == catalog.LDCONFIG_OPTION and needs_host_ldconfig and not written.lstrip("\"'\r\n").startswith("@"):
        return f"start with @, unless {catalog.ANY_LDCONFIG_OPTION} is true"
    return ""


def runtime_objection(text: str, version: str) -> str:
    """Why nvidia-container-runtime and its hook would reject the file. `nvidia-ctk config` checks only its syntax."""
    pairs = {".".join(each.key): each for each in toml_edit.entries_if_shallow(text) if not each.is_header}
    written = {name: text[each.value_start : each.end] for name, each in pairs.items()}
    allowed = written.get(catalog.ANY_LDCONFIG_OPTION, "").startswith("true")
    needs_host_ldconfig = not allowed and not is_before(version, catalog.WANTS_HOST_LDCONFIG)
    for name, entry in pairs.items():
        if demand := _unmet_demand(name, written[name], needs_host_ldconfig):
            line = text.count("\n", 0, entry.start) + 1
            return f"line {line}: {name} must {demand}"
    return ""


def _recorded(host: Host, name: str) -> Any:
    """A variable that the role was last given."""
    try:
        return records.role_variables(host, catalog.ROLE).get(f"{catalog.ROLE}_{name}", "auto")
    except NodeError:  # there is no record, or a damaged one, which the next run names
        return "auto"


def installed_toolkit(host: Host) -> Toolkit:
    ctk = host.which("nvidia-ctk")
    version = re.search(r"version (\S+)", host.run([ctk, "--version"]).out) if ctk and host.live else None
    compat_off = COMPAT_OFF.search(host.read(catalog.CONFIG, MAX_SIZE))
    engines = {SPELLINGS.get(each, each) for each in map(str.lower, values.items(_recorded(host, "engines")))}
    on_path = host.which("runc") or host.which("crun")
    return Toolkit(
        runtime=toolkit_program(host, RUNTIME_PROGRAM),
        version=version.group(1) if version else "",
        ctk=ctk,
        hook=toolkit_program(host, f"{RUNTIME_PROGRAM}-hook"),
        managed=any(map(host.exists, (catalog.RECORD, catalog.APT_REPOSITORY))),
        compat_disabled_by=compat_off.group(1) if compat_off else "",
        runtimes_off_path=() if on_path else tuple(filter(host.exists, catalog.CRIO_RUNTIMES)),
        left_alone=() if "auto" in engines else tuple(each for each in KINDS if each not in engines),
        cdi_declined=values.SWITCH.get(values.text(_recorded(host, "cdi")).lower()) is False,
    )


def _is_lost(host: Host, setting: Setting, version: str) -> bool:
    path = setting.value
    if setting.key == "root":
        return not driver.probe_library(host, path)[1]
    if setting.key == "ldconfig":
        # Without the @, it is the container's. Later toolkits try the host's with and without .real.
        plain = re.sub(r"^@|\.real$", "", path)
        tried = [path[1:]] if is_before(version, catalog.FINDS_LDCONFIG) else [plain, f"{plain}.real"]
        return path.startswith("@") and not any(map(host.exists, tried))
    return setting.key == "path" and path.startswith("/") and not host.exists(path)


def _asked(host: Host, state: State, file: str) -> Result | None:
    """nvidia-ctk's reading of the file, if it can be asked. Without --in-place, the command only prints."""
    version = state.toolkit.version
    if not version or is_before(version, catalog.HAS_CONFIG_COMMAND) or not host.read_bytes(file, 1):
        return None
    return host.run([state.toolkit.ctk, "config", "--config-file", file], 10)


def toolkit_config(host: Host, state: State) -> ToolkitConfig:
    by_operator = state.toolkit.runtime.startswith(OPERATOR_DIRECTORY)
    file = catalog.OPERATOR_CONFIG if by_operator else catalog.CONFIG
    if not state.toolkit.runtime:
        return ToolkitConfig()
    text, answer, off_path = host.read(file, MAX_SIZE), _asked(host, state, file), state.toolkit.runtimes_off_path
    settings = _settings(file, text, answer.out if answer and answer.ok else "")
    complaint = scrubbed(answer.complaint) if answer and answer.rc == 1 else ""
    return ToolkitConfig(
        file=file if host.exists(file) else "",
        settings=settings,
        lost=tuple(each for each in settings if _is_lost(host, each, state.toolkit.version)),
        error=complaint or runtime_objection(text, state.toolkit.version),
        lacks_runc=bool(off_path) and not any(each in text for each in off_path),
        in_lxc=host.read("/run/systemd/container").startswith("lxc"),
        lines=line_numbers(text),
    )


def kubelet_cgroups(host: Host) -> Setting | None:
    for path in KUBELET_CONFIGS:
        for number, line in enumerate(host.read(path, MAX_SIZE).split("\n"), 1):
            if found := KUBELET_KEY.match(line):
                return Setting(path, number, *found.groups())
    return None


def add_to_setup(host: Host, state: State, setup: Setup) -> Setup:
    config, specs = toolkit_config(host, state), [each.path for each in state.cdi.specs]
    files = [*specs, config.file] if config.file == catalog.CONFIG else specs
    paths = (path for spec in specs if host.live for path in cdi.paths(host, spec, host.read(spec, cdi.MAX_SIZE)))
    return replace(
        setup,
        toolkit=config,
        permissions=replace(setup.permissions, toolkit=closed(host, files)),
        kubelet_cgroups=kubelet_cgroups(host),
        cdi_paths=tuple(paths),
    )
