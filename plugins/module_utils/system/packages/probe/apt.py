"""The machine's apt sources, in both formats of sources.list(5), and its pins, by the rules of apt_preferences(5)."""

from __future__ import annotations

import contextlib
import re
from email.parser import HeaderParser
from fnmatch import fnmatchcase
from typing import Iterator, Mapping, Sequence

from ....base.frozen import frozen
from ....base.host import Host
from ....base.redact import without_password
from ..catalog.family import driver_version
from ..state import AptSource, Package

ONE_LINE = re.compile(r"\s*deb\s+(?:\[([^\]]*)\]\s*)?(\S+)\s+(\S+)(.*)")

FALSE = ("no", "false", "without", "off", "disable", "0")
MAX_SIZE = 1024 * 1024
# apt passes over a file with any other ending.
PIN_FILE_NAME = re.compile(r"[\w:-]+|[\w:-][\w:.-]*\.pref", re.ASCII)
USUAL_PRIORITY = 500
ALL_VERSIONS = re.compile(r"(?:version\s+|release\s+(?:[aon]=)?)\*")


def one_line_sources(file: str, text: str) -> Iterator[AptSource]:
    for line in text.splitlines():
        if found := ONE_LINE.match(line.partition("#")[0]):
            options, uri, suite, components = found.groups("")
            key = re.search(r"signed-by=(\S+)", options)
            signed_by = key.group(1).replace(",", " ") if key else ""
            yield AptSource(file, without_password(uri).rstrip("/"), suite, tuple(components.split()), signed_by)


def deb822_sources(file: str, text: str) -> Iterator[AptSource]:
    uncommented = "\n".join(line.rstrip() for line in text.splitlines() if not line.startswith("#"))
    for paragraph in uncommented.split("\n\n"):
        stanza = HeaderParser().parsestr(paragraph.strip())
        types, uris, suites, components, key = (
            stanza.get(name, "").split() for name in ("Types", "URIs", "Suites", "Components", "Signed-By")
        )
        if "deb" in types and stanza.get("Enabled", "").lower() not in FALSE:
            for uri in uris:
                for suite in suites:
                    yield AptSource(file, without_password(uri).rstrip("/"), suite, tuple(components), " ".join(key))


def probe(host: Host) -> tuple[AptSource, ...]:
    sources: list[AptSource] = []
    for file in ("/etc/apt/sources.list", *host.paths("/etc/apt/sources.list.d", "*.list")):
        sources.extend(one_line_sources(file, host.read(file)))
    for file in host.paths("/etc/apt/sources.list.d", "*.sources"):
        sources.extend(deb822_sources(file, host.read(file)))
    return tuple(sources)


@frozen
class Pin:
    packages: tuple[str, ...]
    target: str
    priority: int


def _pins(host: Host) -> Iterator[Pin]:
    parts = (
        f"/etc/apt/preferences.d/{name}"
        for name in host.names("/etc/apt/preferences.d")
        if PIN_FILE_NAME.fullmatch(name)
    )
    for file in ("/etc/apt/preferences", *parts):
        lines = (line.rstrip() for line in host.read(file, MAX_SIZE).splitlines() if not line.startswith("#"))
        for stanza in (HeaderParser().parsestr(each.strip()) for each in "\n".join(lines).split("\n\n")):
            if re.fullmatch(r"[+-]?[0-9]{1,5}", priority := stanza.get("Pin-Priority", "").strip()):
                yield Pin(tuple(stanza.get("Package", "").split()), stanza.get("Pin", "").strip(), int(priority))


def _names(pin: Pin, name: str) -> bool:
    for pattern in pin.packages:
        with contextlib.suppress(re.error):
            is_expression = len(pattern) > 1 and pattern[0] == pattern[-1] == "/"
            if re.search(pattern[1:-1], name) if is_expression else fnmatchcase(name, pattern):
                return True
    return False


def _is_for_one_driver(pin: Pin, version: str) -> bool:
    """Whether the pin fixes one version of the driver. `version 580.*` still lets it move within its branch."""
    kind, __, pattern = pin.target.partition(" ")
    fixed = re.split(r"[*?\[]", pattern.strip())[0]
    matches = kind == "version" and fnmatchcase(version, pattern.strip())
    return matches and bool(driver_version(version)) and driver_version(version) in fixed


def _stays(pins: Sequence[Pin], name: str, version: str) -> bool:
    # A version takes the priority of the first pin that names its package and fits it, else of one for `*`.
    named = [pin for pin in pins if pin.packages != ("*",) and _names(pin, name)]
    for index, pin in enumerate(named):
        if pin.priority < 0 and ALL_VERSIONS.fullmatch(pin.target):
            return all(each.priority < 0 or _is_for_one_driver(each, version) for each in named[:index])
        if _is_for_one_driver(pin, version):
            rivals = (each for each in pins if each.packages == ("*",) or each in named)
            others = (each.priority for each in rivals if not _is_for_one_driver(each, version))
            if pin.priority > max([USUAL_PRIORITY, *others]):
                return True
    return False


def pinned_packages(host: Host, packages: Mapping[str, Package]) -> list[str]:
    """The installed packages for which apt will choose no other version."""
    pins = list(_pins(host))
    return [name for name, package in packages.items() if _stays(pins, name, package.version)]
