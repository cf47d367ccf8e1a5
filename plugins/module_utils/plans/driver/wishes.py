"""The variables of nvidia_driver, cleaned and checked against each other."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ...catalog import branches, family, gpus, platforms
from ...errors import NodeError
from .. import values
from . import legacy
from .order import ABSENT

PREFIX = "nvidia_driver_"
LATEST = "latest"
SOURCES = ("auto", platforms.EXISTING, platforms.NVIDIA, platforms.DISTRO, platforms.RUNFILE)
PATH = r"(/[\w.+/-]+)?"


@dataclass(frozen=True)
class Wishes:
    absent: bool
    source: str
    branch: str  # digits, an alias, or empty
    version: str
    newest: bool
    module_type: str
    graphics: bool
    precompiled: bool | None
    hold_kernel: bool
    secure_boot: bool | None
    signing_key: str
    signing_certificate: str
    packages: tuple[str, ...]
    manage_repositories: bool
    repository_url: str  # empty for the one that the node has from us
    key_fingerprint: str
    runfile_url: str
    runfile_sha256: str


def runfile_address(name: str, given: object) -> str:
    """AWS names its GRID drivers by s3:// URL, and lets anyone read them."""
    typed = re.sub(r"^s3://([^/]+)/", r"https://\1.s3.amazonaws.com/", values.text(given))
    return typed and values.url(name, f"file://{typed}" if typed.startswith("/") else typed)


def runfile_checksum(name: str, given: object) -> str:
    pattern, expected = r"(?i)((sha256:)?[0-9a-f]{64})?", "the file's SHA-256, as 64 hex digits"
    return values.matching(name, given, pattern, expected)[-64:].lower()


def _version(given: object, runfile_url: str) -> str:
    typed = legacy.version_text(f"{PREFIX}version", given).lower()
    pattern, expected = f"({family.VERSION}|{LATEST})?", f"a version such as '580.126.09', or {LATEST}"
    version = values.matching(f"{PREFIX}version", typed, pattern, expected)
    named = re.search(rf"-({family.VERSION})(?:-[a-z-]+)?\.run$", runfile_url)
    if named and version not in ("", named.group(1)):
        raise NodeError(f"{PREFIX}version is {version}, but {PREFIX}runfile_url names {named.group(1)}. Unset one.")
    return named.group(1) if named else version


def _branch(given: object, version: str) -> str:
    aliases = "|".join(branches.ALIASES)
    typed = re.sub(r"^r(?=[0-9])", "", values.text(given).lower())
    expected = f"a number such as {branches.DEFAULT}, or one of: {', '.join(branches.ALIASES)}"
    branch = values.matching(f"{PREFIX}branch", "" if typed == "auto" else typed, f"([0-9]{{3}}|{aliases})?", expected)
    if version and branch and gpus.branch_of(version) not in (branches.ALIASES.get(branch) or (int(branch),)):
        raise NodeError(f"{PREFIX}version {version} is not of {PREFIX}branch {branch}. Unset one of them.")
    return str(gpus.branch_of(version)) if version else branch


def read(variables: dict[str, Any], package_manager: str, system_id: str) -> Wishes:
    given = {name[len(PREFIX) :]: value for name, value in variables.items() if name.startswith(PREFIX)}
    given.update(legacy.translate(variables, package_manager, system_id))

    def matching(name: str, pattern: str, expected: str) -> str:
        return values.matching(PREFIX + name, given[name], pattern, expected)

    def switch(name: str) -> bool | None:
        return values.switch(PREFIX + name, given[name])

    source = values.choice(f"{PREFIX}source", given["source"], SOURCES)
    runfile_url = runfile_address(
        f"{PREFIX}runfile_url", given["runfile_url"] if source in ("auto", platforms.RUNFILE) else ""
    )
    asked = _version(given["version"], runfile_url)
    version = "" if asked == LATEST else asked
    checksum = runfile_checksum(f"{PREFIX}runfile_checksum", given["runfile_checksum"])
    key, certificate = (matching(name, PATH, "a path on the node") for name in ("signing_key", "signing_certificate"))
    if bool(key) != bool(certificate):
        raise NodeError(f"{PREFIX}signing_key and {PREFIX}signing_certificate go together. Set both or neither.")
    return Wishes(
        absent=values.choice(f"{PREFIX}state", given["state"], ("present", ABSENT)) == ABSENT,
        source=platforms.RUNFILE if runfile_url else source,
        branch=_branch(given["branch"], version),
        version=version,
        newest=asked == LATEST,
        module_type=values.choice(f"{PREFIX}module_type", given["module_type"], ("auto", gpus.OPEN, gpus.PROPRIETARY)),
        graphics=bool(switch("graphics")),
        precompiled=switch("precompiled"),
        hold_kernel=bool(switch("hold_kernel")),
        secure_boot=switch("secure_boot"),
        signing_key=key,
        signing_certificate=certificate,
        packages=tuple(
            values.matching(f"{PREFIX}packages", name, r"\w[\w.+-]*\w", "a list of package names")
            for name in values.items(given["packages"])
        ),
        manage_repositories=switch("manage_repositories") is not False,
        repository_url=values.text(given["repository_url"])
        and values.url(f"{PREFIX}repository_url", given["repository_url"]),
        key_fingerprint=values.text(given["key_fingerprint"])
        and values.fingerprint(f"{PREFIX}key_fingerprint", given["key_fingerprint"]),
        runfile_url=runfile_url,
        runfile_sha256=checksum,
    )
