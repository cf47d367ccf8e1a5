"""Reads containerd's files as its releases do, and checks what its CRI plugin and its runtimes make of them.

`containerd config dump` checks neither. The rules follow LoadConfig in its server/config/config.go, and the CRI
plugin's ValidatePluginConfig (1.7) and ValidateRuntimeConfig (2.3).
"""

from __future__ import annotations

from typing import Iterator

from .....base import toml_values
from .....base.host import Host
from .....base.text import is_before
from .....base.toml_values import Table, merged, setting, table_at, text_at, texts_at
from ... import catalog
from ...catalog import CRI_2, CRI_3, CRI_NAMES, MAX_FILES, RUNC, RUNC_V2, RUNTIME
from ...state import NO_CONTAINERS, NO_GPU, EngineFault
from .launch import Files, Programs, is_missing, matching, shim_of

LINUX_V1 = "io.containerd.runtime.v1.linux"
# One release for each way of reading the files, for an image that does not say which it has.
RELEASES = ("2.3", "2.1", "1.7")
BUILT_IN: Table = {RUNC: {"runtime_type": RUNC_V2}}


def _imports(host: Host, path: str, config: Table, version: str) -> Iterator[str]:
    for each in texts_at(config, "imports"):
        pattern = catalog.import_pattern(path, each, version)
        yield from matching(host, pattern) if "*" in each else [pattern]


def load(host: Host, main: str, version: str) -> Files:
    files = Files(by_spelling=not version or is_before(version, "2"))
    pending = [] if is_missing(host, main) else [(main, "")]
    for path, importer in pending:
        if path in files.configs:
            continue
        if is_missing(host, path):
            files.missing_import = f"{importer} imports {path}, which does not exist"
            break
        if len(files.configs) >= MAX_FILES or not files.read(host, path):
            break
        pending += [(each, path) for each in _imports(host, path, files.configs[path], version)]
    return files


def _version(config: Table) -> int:
    version = setting(config, "version")
    return version if isinstance(version, int) else 0


def _last_version(files: Files) -> int:
    return next(filter(None, map(_version, reversed(list(files.configs.values())))), 0)


def rejection(files: Files, version: str) -> str:
    """Why that release would not load the files, if it would not."""
    newest = 2 if is_before(version, "2") else 3 if is_before(version, catalog.MIGRATES_EACH_FILE) else 4
    main = next(filter(None, map(_version, files.configs.values())), 0)
    for path, config in files.configs.items():
        own = _version(config)
        if not isinstance(setting(config, "version") or 0, int):
            return f"{path}: version must be a number without quotes"
        # 1.6 reads any version as 2, and what comes after the known releases is not known.
        if own == _last_version(files) > newest and not is_before(version, "1.7") and is_before(version, "2.4"):
            return f"{path} is version {own}, which this containerd cannot read"
        if own > main and newest > 3:
            return f"{path} is version {own}, higher than the main file's version {main}"
        names = [*texts_at(config, "disabled_plugins"), *texts_at(config, "required_plugins")]
        names += table_at(config, "plugins") if newest == 2 else ()
        short = [each for each in names if "." not in each]
        if short and (_last_version(files) if newest == 2 else own) > 1:
            return f'{path} has the plugin name "{short[0]}" of version 1, which a later version does not take'
    return files.error


def _migrated(plugins: Table) -> Table:
    old, new = table_at(plugins, CRI_2), table_at(plugins, CRI_3)
    return {**old, **new, "containerd": {**table_at(old, "containerd"), **table_at(new, "containerd")}}


def cri_settings(files: Files, version: str) -> Table:
    """The CRI plugin's settings for that release, with the runtime that is built in."""
    plugins: Table = {}
    each_migrated = not is_before(version, catalog.MIGRATES_EACH_FILE)
    for config in files.configs.values():
        own = table_at(config, "plugins")
        if each_migrated and _version(config) < 4:
            own = {CRI_3: _migrated({CRI_2: own.get("cri"), **own} if _version(config) < 2 else own)}
        plugins = {**plugins, **own} if is_before(version, catalog.MERGES_IMPORTS) else merged(plugins, own)
    if is_before(version, "2"):
        cri = table_at(plugins, CRI_2 if _last_version(files) > 1 else "cri")
        # The first runtime in a file displaces the built-in one.
        built_in = {} if table_at(cri, "containerd", "runtimes") else BUILT_IN
    else:
        cri, built_in = _migrated(plugins) if _last_version(files) == 2 else table_at(plugins, CRI_3), BUILT_IN
    return merged({"containerd": {"runtimes": built_in}}, cri)


def cri_settings_in(printed: str) -> Table:
    """The CRI plugin's settings in `containerd config dump`, or none if that cannot be read."""
    plugins = table_at(toml_values.load_if_valid(printed), "plugins")
    return table_at(plugins, CRI_3) or table_at(plugins, CRI_2)


def disables_cri(files: Files) -> bool:
    return any(each in CRI_NAMES for config in files.configs.values() for each in texts_at(config, "disabled_plugins"))


def runtimes(cri: Table) -> Table:
    return table_at(cri, "containerd", "runtimes")


def default_runtime(cri: Table) -> str:
    return text_at(cri, "containerd", "default_runtime_name") or RUNC


def nvidia_program(cri: Table) -> str:
    return text_at(runtimes(cri).get(RUNTIME), "options", "BinaryName")


def _holders(files: Files, name: str) -> list[str]:
    """The files that have that runtime, under any of the plugin's names."""
    return [
        path
        for path, config in files.configs.items()
        if any(name in runtimes(table_at(config, "plugins", plugin)) for plugin in CRI_NAMES)
    ]


def _refused_by_1x(file: str, cri: Table, default: Table) -> Iterator[EngineFault]:
    def refused(what: str, remedy: str) -> EngineFault:
        return EngineFault(NO_CONTAINERS, f"{file} has {what}, so the CRI plugin does not load", remedy)

    for key, option in (("systemd_cgroup", "SystemdCgroup"), ("no_pivot", "NoPivotRoot")):
        if setting(cri, key) is True and text_at(default, "runtime_type") != LINUX_V1:
            yield refused(f"the obsolete {key} = true", f"Take it out, and set {option} in each runtime's options.")
    for name, entry in runtimes(cri).items():
        for key in ("runtime_engine", "runtime_root"):
            if text_at(entry, key) and text_at(entry, "runtime_type") != LINUX_V1:
                yield refused(f"the obsolete {key} for the runtime {name}", f"Take {key} out.")
    if text_at(cri, "registry", "config_path") and table_at(cri, "registry", "mirrors"):
        yield refused("registry.mirrors beside registry.config_path", "Move the mirrors into that directory.")


def _runtime_faults(
    file: str, name: str, entry: Table, effect: str, programs: Programs, bundled: bool
) -> Iterator[EngineFault]:
    subject, kind = f"the {name} runtime in {file}", text_at(entry, "runtime_type")
    shim, program = text_at(entry, "runtime_path") or shim_of(kind), text_at(entry, "options", "BinaryName")
    remedy = f'Give it runtime_type = "{RUNC_V2}".'
    if not kind:
        yield EngineFault(effect, f"{subject} has no runtime_type", "" if name in (RUNC, RUNTIME) else remedy)
    elif not shim:
        yield EngineFault(effect, f'{subject} has the runtime_type "{kind}", which names no shim', remedy)
    elif not bundled:
        yield from programs.needed(effect, subject, "containerd-shim" if kind == LINUX_V1 else shim)
    if kind == RUNC_V2 and name == RUNTIME:
        yield from programs.of_nvidia(file, program, effect, (RUNC,) if bundled else ())
    elif kind == RUNC_V2 and (program or not bundled):
        yield from programs.needed(effect, subject, program or RUNC)


def cri_faults(
    files: Files, cri: Table, programs: Programs, version: str, bundled: bool = False
) -> Iterator[EngineFault]:
    """What keeps pods from running. A `bundled` containerd brings its own shim and runc."""
    entries, default, is_1x = runtimes(cri), default_runtime(cri), is_before(version, "2")
    main = next(iter(files.configs), "containerd's settings")
    obsolete_default = table_at(cri, "containerd", "default_runtime")
    if is_1x and text_at(obsolete_default, "runtime_type"):  # it takes the place of the one that is named
        default = ""
    elif default not in entries:
        detail = f"the default runtime {default} is not among the runtimes of {main}, so the CRI plugin does not load"
        remedy = "" if default in (RUNC, RUNTIME) else "Define that runtime, or correct default_runtime_name."
        yield EngineFault(NO_CONTAINERS, detail, remedy)
    if is_1x:
        yield from _refused_by_1x(main, cri, entries.get(default, obsolete_default))
    if RUNTIME not in entries and (ignored := _holders(files, RUNTIME)):
        why = "its plugin's name does not fit the file's version, or a later import replaces that plugin's table"
        yield EngineFault(NO_GPU, f"containerd ignores the {RUNTIME} runtime in {ignored[-1]}: {why}")
    for name in dict.fromkeys((default, RUNTIME)):
        if name in entries:
            effect = NO_CONTAINERS if name == default else NO_GPU
            file = [main, *_holders(files, name)][-1]
            yield from _runtime_faults(file, name, entries[name], effect, programs, bundled)
