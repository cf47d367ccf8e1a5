"""Checks k3s and RKE2, which write containerd's file from a template at every start (k3s: pkg/agent/containerd)."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterator

from .....base import toml_edit, toml_values
from .....base.host import Host
from .....base.text import is_before, numbers
from ...catalog import CRI_2, CRI_3, KINDS, MAX_SIZE, RUNC, RUNTIME, RUNTIME_PROGRAM
from ...state import STOPS, Engine, EngineFault
from .containerd import RELEASES, cri_faults, cri_settings, load, nvidia_program
from .launch import Launch, Programs

# In the order of precedence, each with the plugin under which its base defines the runtimes.
TEMPLATES = {"config-v3.toml.tmpl": CRI_3, "config.toml.tmpl": CRI_2}
# How the base of config.toml.tmpl writes the tables of runc and nvidia, and what it always sets in them.
BASE_HEADER = re.compile(rf'\[plugins\."{CRI_2}"\.containerd\.runtimes\.(?:{RUNC}|"{RUNTIME}")(?:\.options)?\]')
BASE_KEYS = ("runtime_type", "BinaryName")
BASE = re.compile(r'\{\{-?\s*template\s+"base"[^{}]*\}\}')
ACTION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
BRANCH = re.compile(r"\{\{-?\s*(?:if|range|with|define|block)\b")
SETTING = r"""^{}: *["']?([^\s"'#]+)"""


def _setting(host: Host, engine: Engine, launch: Launch, name: str, *short: str) -> str:
    text = "\n".join(host.read(path, MAX_SIZE) for path in (engine.config_file, *host.paths(engine.drop_ins)))
    return launch.option(f"--{name}", *short) or "".join(re.findall(SETTING.format(name), text, re.MULTILINE)[-1:])


def directory(host: Host, engine: Engine, launch: Launch) -> str:
    """Where containerd's file and its template are."""
    named = _setting(host, engine, launch, "data-dir", "-d")
    return f"{named if named.startswith('/') else f'/var/lib/rancher/{engine.name}'}/agent/etc/containerd"


def template(host: Host, folder: str) -> str:
    return next(filter(host.exists, (f"{folder}/{name}" for name in TEMPLATES)), "")


def leaves_out_runtimes(host: Host, engine: Engine, path: str) -> str:
    """The complaint about a template in which the toolkit's runtime can never appear."""
    if not path or re.search(rf'template\s+"base"|ExtraRuntimes|{RUNTIME_PROGRAM}', host.read(path, MAX_SIZE)):
        return ""
    return f'{path} leaves out the runtimes that {engine.name} finds. Start it with {{{{ template "base" . }}}}.'


def _releases(engine: Engine) -> tuple[str, ...]:
    """The ways in which its containerd may read its files. Containerd 2 came with 1.31.6 and 1.32.2."""
    if not engine.version:
        return RELEASES
    since = "1.32.2" if numbers(engine.version)[:2] == (1, 32) else "1.31.6"
    return tuple(each for each in RELEASES if is_before(each, "2") == is_before(engine.version, since))


def _repeats_base(engine: Engine, path: str, own: str) -> Iterator[EngineFault]:
    """Tables that the base has too. They count before the toolkit is installed, which would then stop the cluster."""
    tables = ("plugins", TEMPLATES[path.rpartition("/")[2]], "containerd", "runtimes")
    of_base = {(*tables, name, *more) for name in (RUNC, RUNTIME) for more in ((), ("options",))}
    entries = toml_edit.entries(own)
    headers = [each for each in entries if each.is_header and each.key in of_base]
    if CRI_2 in tables and any(is_before(each, "2") for each in _releases(engine)):
        # Containerd 1.x takes a table again in another spelling, as long as no key comes twice.
        holders = {each.key[:-1] for each in entries if not each.is_header and each.key[-1] in BASE_KEYS}
        headers = [each for each in headers if each.key in holders or BASE_HEADER.match(own, each.start)]
    if repeated := [f"[{toml_edit.dotted(each.key)}]" for each in headers]:
        detail = f"{path} repeats {' and '.join(repeated)} of the base template, and containerd refuses a table twice"
        finds = f"{KINDS[engine.name].title} adds the {RUNTIME} runtime itself once the toolkit is installed"
        yield EngineFault(STOPS, detail, f"Take what is repeated out of {path}: {finds}.")


def _in_template(engine: Engine, path: str, text: str) -> list[EngineFault]:
    """What can be told of a template without running it."""
    if BRANCH.search(text):
        return []
    own = ACTION.sub(lambda action: "\n" * action[0].count("\n"), BASE.sub("", text))
    try:
        if not ACTION.search(BASE.sub("", text)):
            toml_values.load(own, by_spelling=True)
        return list(_repeats_base(engine, path, own)) if BASE.search(text) else []
    except (toml_values.TomlError, RecursionError) as error:
        return [EngineFault(STOPS, f"{path}, {error}", f"Correct {path}.")]


def _in_generated(host: Host, engine: Engine, folder: str, release: str, programs: Programs) -> Iterator[EngineFault]:
    generated, path = f"{folder}/config.toml", template(host, folder)
    files = load(host, generated, release)
    # The next start replaces the file, so it tells only of a template that has not been edited since.
    current = bool(path) and host.mtime(path) <= host.mtime(generated)
    if files.error and files.configs:  # in a drop-in
        yield EngineFault(STOPS, files.error, "Correct that file.")
    elif files.error and current:
        remedy = f"Correct {path}, from which {KINDS[engine.name].title} writes that file at every start."
        yield EngineFault(STOPS, f"{files.error}; it is written from {path}", remedy)
    elif files.configs and not files.unreadable:
        cri = cri_settings(files, release)
        program = nvidia_program(cri)
        if current:
            for fault in cri_faults(files, cri, programs, release, bundled=True):
                # A restart finds the toolkit anew, unless the template names its place.
                found_anew = programs.lost(program) and program in fault.detail and program not in host.read(path)
                if not found_anew:
                    detail = fault.detail.replace(generated, path)
                    yield replace(fault, detail=detail, remedy=fault.remedy or f"Correct {path}.")
        elif program and not programs.lost(program):
            yield from programs.of_nvidia(generated, program, built_in=(RUNC,))


def faults(host: Host, engine: Engine, launch: Launch, folder: str, programs: Programs) -> list[EngineFault]:
    path = template(host, folder)
    found = _in_template(engine, path, host.read(path, MAX_SIZE)) if path else []
    readings = (list(_in_generated(host, engine, folder, each, programs)) for each in _releases(engine))
    # Where several releases are possible, it is taken for the one that fares best.
    found = found or min(readings, key=len)
    is_default = _setting(host, engine, launch, "default-runtime") == RUNTIME
    if is_default and programs.lack(programs.toolkit or RUNTIME_PROGRAM):
        title = KINDS[engine.name].title
        detail = f"{title} is to have {RUNTIME} as its default runtime, and finds no {RUNTIME_PROGRAM}"
        found.append(EngineFault(STOPS, detail))
    return found
