"""Finds the change of environment that makes the loader take a library that works. Each is tried first."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from dataclasses import replace
from typing import Iterator

from ...base.finding import FAIL
from ...base.frozen import frozen
from ...base.text import numbers
from ...system.gpus.catalog import cuda
from . import state as found
from .rules import TOO_NEW, Fault, branch, faults, objection, taken, unmet
from .state import Library, Search, Subject, Target

FROM_ENVIRONMENT = (found.PRELOADED, found.VLLM, found.PATH)
NOT_FROM_FILES = (*FROM_ENVIRONMENT, found.MAPPED, found.NGC)


@frozen
class Change:
    """What a remedy adds to the environment. Entries that lead to an unsuitable library always go."""

    first: Library | None = None  # its directory, at the head of LD_LIBRARY_PATH
    append_driver: bool = False  # at the end, where it hides the least
    preload: Library | None = None


def _unwanted(subject: Subject, target: Target) -> set[tuple[str, str]]:
    met = (each for search in subject.searches for each in search.candidates if each.origin in FROM_ENVIRONMENT)
    return {(each.origin, each.setting) for each in met if objection(each, target)}


def _then_taken(subject: Subject, search: Search, change: Change, target: Target) -> Library | None:
    unwanted = _unwanted(subject, target)
    left = [each for each in search.candidates if (each.origin, each.setting) not in unwanted]
    order = (
        change.preload,
        *(each for each in left if each.origin in (found.PRELOADED, found.PRELOAD_FILE, found.VLLM)),
        change.first,
        *(each for each in left if each.origin in (found.PATH, found.NGC)),
        search.beside_driver if change.append_driver else None,
        *(each for each in left if each.origin != found.MAPPED),
    )
    return taken(list(filter(None, order)), target)


def _left(subject: Subject, change: Change, target: Target) -> list[Fault]:
    libraries = (_then_taken(subject, search, change, target) for search in subject.searches)
    return [fault for library in libraries for fault in faults(subject, found.AS_IS, library, target)]


def _driver_file(subject: Subject, target: Target) -> Library | None:
    """The host's libcuda, if one exact name serves every route."""
    drivers = {search.driver for search in subject.searches}
    return drivers.pop() if len(drivers) == 1 and "." in target.driver else None


def _driver_directories(subject: Subject, target: Target) -> list[str]:
    directories = [posixpath.dirname(each.driver.path) for each in subject.searches if each.driver]
    # CDI puts it where the host has it, and that host may be of either family.
    if not target.library_directory and any(each.route == found.CDI for each in subject.searches):
        directories += [f"/usr/lib/{subject.machine}-linux-gnu", "/usr/lib64"]
    return directories


def _changes(subject: Subject, target: Target) -> Iterator[Change]:
    """The changes to try, mildest first."""
    yield Change()
    yield Change(append_driver=True)
    yield from (Change(first=each) for each in subject.spare if not objection(each, target))
    yield Change(preload=_driver_file(subject, target))


def _variables(subject: Subject, change: Change, target: Target) -> dict[str, str]:
    unwanted, env = _unwanted(subject, target), subject.env
    old_path = re.split("[:;]", env[cuda.LIBRARY_PATH]) if env.get(cuda.LIBRARY_PATH) else []
    old_preload = re.findall(r"[^\s:]+", env.get(cuda.PRELOAD, ""))
    path = [posixpath.dirname(change.first.path)] if change.first else []
    path += [each for each in old_path if (found.PATH, each) not in unwanted]
    if change.append_driver:
        path += _driver_directories(subject, target)
    preload = [change.preload.path] if change.preload else []
    preload += [each for each in old_preload if (found.PRELOADED, each) not in unwanted]
    lists = {cuda.LIBRARY_PATH: (old_path, path), cuda.PRELOAD: (old_preload, preload)}
    variables = {name: ":".join(dict.fromkeys(new)) for name, (old, new) in lists.items() if old != new}
    return {**variables, cuda.VLLM_SWITCH: "0"} if (found.VLLM, "") in unwanted else variables


def _best(subject: Subject, target: Target) -> Change:
    def harm(change: Change) -> tuple[bool, ...]:
        left = _left(subject, change, target)
        return any(each.id != TOO_NEW for each in left), any(each.status == FAIL for each in left), bool(left)

    return min(_changes(subject, target), key=harm)


def _settings(variables: dict[str, str], subject: Subject) -> list[str]:
    words = [shlex.quote(f"{name}={value}") for name, value in variables.items()]
    if not words:
        return []
    if not subject.in_container:
        return [f"{f'In {found.LOGINS}:' if subject.name == found.LOGINS else 'Shell: export'} {' '.join(words)}"]
    # Kubernetes expands $(NAME) in a value.
    pod = [{"name": name, "value": value.replace("$(", "$$(")} for name, value in variables.items()]
    return [f"Docker: docker run {' '.join(f'-e {word}' for word in words)} ...", f"Pod: env: {json.dumps(pod)}"]


def _undo(library: Library) -> str:
    directory = posixpath.dirname(library.path)
    steps = {
        found.PRELOAD_FILE: f"take {library.setting} out of /etc/ld.so.preload",
        found.CONFIGURED: f"take {directory} out of {library.setting}, then run ldconfig",
        found.TOOLKIT: f"delete {posixpath.dirname(library.file)}",
        found.CACHE: "run ldconfig",
        found.DEFAULT: f"delete {' and '.join(dict.fromkeys((library.path, library.file)))}, then run ldconfig",
    }
    return steps[library.origin]


def _for_good(subject: Subject, target: Target) -> list[str]:
    """What to do about files that lead to an unsuitable library with any environment."""
    files = ([each for each in search.candidates if each.origin not in NOT_FROM_FILES] for search in subject.searches)
    wrong = (each for each in (taken(met, target) for met in files) if each and objection(each, target))
    # The toolkit writes a container's cache anew at every start.
    steps = dict.fromkeys(_undo(each) for each in wrong if each.origin != found.CACHE or not subject.in_container)
    return [f"{'In the image' if subject.in_container else 'On the host'}: {step}." for step in steps]


def _newer_driver(subject: Subject, target: Target) -> str:
    wanted = ".".join(map(str, (*numbers(subject.runtime), 0)[:2]))
    first = cuda.FIRST_BRANCH.get(wanted)
    driver = f"Use driver {first} or later" if first else f"Use a driver that has CUDA {wanted}"
    package = f"cuda-compat-{wanted.replace('.', '-')}"
    may_add = not subject.spare and not any(map(cuda.CONSUMER_GPU.search, target.gpus))
    compat = f", or on a data-centre GPU add {package}" if may_add else ""
    return f"{driver}, or build on an older CUDA{compat}."


def fix(subject: Subject, target: Target) -> str:
    """The remedy, with one line for each place where it can be made."""
    variables = {}
    legacy = [each for each in subject.searches if each.route == found.LEGACY]
    if legacy and not legacy[0].driver:
        variables[cuda.CAPABILITIES] = f"{subject.env.get(cuda.CAPABILITIES)},compute"
        subject = replace(subject, searches=tuple(each for each in subject.searches if each.route != found.LEGACY))
    if legacy and unmet(subject, target):
        variables[cuda.DISABLE_REQUIRE] = "1"
    change = _best(subject, target)
    left = _left(subject, change, target)
    works = not any(each.status == FAIL for each in left)
    lines = _settings({**_variables(subject, change, target), **variables}, subject) if works else []
    if works and change.first:
        lines.append(f"Take that out again before the driver passes branch {branch(change.first)}.")
    lines += _for_good(subject, target)
    if any(each.id == TOO_NEW for each in left):
        lines.append(_newer_driver(subject, target))
    if not lines and works:
        lines.append("Start it again: it loaded a library that its search no longer gives, or found it by RPATH.")
    absent = "Give the container a GPU." if subject.in_container else "Install the driver's libcuda."
    return "\n".join(lines or [absent])


def after_script(subject: Subject, target: Target) -> str:
    """What to do about an entrypoint that sets the path itself."""
    driver = _driver_file(subject, target)
    preload = _settings(_variables(subject, Change(preload=driver), target), subject) if driver else []
    return "\n".join([*preload, "In the image: add the directory only when its libcuda is newer than the driver."])
