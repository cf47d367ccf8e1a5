"""The role's variables, checked."""

from __future__ import annotations

import contextlib
import json
import re
import shlex
from dataclasses import asdict
from typing import Any, Mapping, Sequence

from ...base import values
from ...base.errors import NodeError
from ...base.frozen import field, frozen
from ...base.redact import quoted, scrubbed
from ...system.packages import releases
from ...system.packages.catalog.platforms import EXISTING
from ..toolkit import config as toolkit
from . import catalog, conf

SETTINGS = "enroot_config"


@frozen
class EnrootConfig:
    version: str = ""  # empty to keep what is installed
    take_over: bool = False
    caps: bool = True
    download_url: str = catalog.RELEASES_URL
    file_checksums: Mapping[str, str] = field(default_factory=dict)
    storage: str = ""
    settings: Mapping[str, str | None] = field(default_factory=dict)
    pmi_hook: bool | None = None
    pyxis: bool | None = None
    pyxis_version: str = ""  # empty to keep what was built
    pyxis_download_url: str = catalog.PYXIS_URL
    pyxis_checksum: str = ""
    pyxis_options: Sequence[str] = ()
    toolkit: Mapping[str, Any] = field(default_factory=dict)  # its packages' config. Empty where no GPU is served
    image: bool = False


def _pairs(given: Any) -> list[tuple[Any, Any]]:
    """From a mapping, from JSON as -e gives it, or from the file's own lines, as DeepOps has them."""
    if isinstance(given, str):
        given = given.lstrip("\ufeff").strip()
        with contextlib.suppress(ValueError):
            given = json.loads(given)
    if isinstance(given, Mapping):
        return list(given.items())
    if given and not isinstance(given, str):
        raise NodeError(f"{SETTINGS} must be a mapping such as {{ENROOT_MOUNT_HOME: true}}, or lines of enroot.conf.")
    lines = (line.strip() for line in (given or "").splitlines())
    rows = (re.split(r"\s*=\s*|\s+", line, maxsplit=1) for line in lines if line and not line.startswith("#"))
    return [(row[0], "".join(row[1:])) for row in rows][::-1]  # as in the file, the first of a key wins


def _value(key: str, given: Any) -> str | None:
    if isinstance(given, bool):
        return "yes" if given else "no"
    value = values.text(given)
    if isinstance(given, (Mapping, list)) or re.search(r"[\x00-\x08\x0a-\x1f]|^=", value):
        raise NodeError(f"In {SETTINGS}, {key} must be one line of text.")
    if scrubbed(value) != value:
        raise NodeError(f"In {SETTINGS}, {key} seems to hold a secret, and every user can read enroot.conf.")
    try:
        shlex.split(value)
    except ValueError as error:
        raise NodeError(f"In {SETTINGS}, {key} is not what bash can evaluate: {str(error).lower()}.") from error
    return value or None


def _settings(given: Any) -> dict[str, str | None]:
    found = {}
    for name, value in _pairs(given):
        typed = values.text(name)
        key = typed.lower() if typed.lower().endswith("_proxy") else typed.upper()
        if not re.fullmatch(conf.KEY, key, re.ASCII):
            raise NodeError(
                f"{SETTINGS} has {quoted(typed)}, which enroot does not read. "
                "Its settings start with ENROOT_, NVIDIA_, MELLANOX_ or SSL_CERT_, or end with _proxy."
            )
        found[key] = _value(key, value)
    return dict(sorted(found.items()))


def _pyxis_options(given: Any) -> list[str]:
    words = (word for each in values.items(given) for word in each.split())
    pattern = r"(?!runtime_path=[^/])\w+=[^#]+"
    expected = "a list such as [container_scope=job], with an absolute path for any runtime_path"
    return [values.matching("enroot_pyxis_options", word, pattern, expected) for word in words]


def _toolkit(variables: Mapping[str, Any]) -> dict[str, Any]:
    wanted = toolkit.package_config(toolkit.translated(dict(variables)))
    return {} if wanted.source == EXISTING else asdict(wanted)


def read_config(variables: Mapping[str, Any], with_gpus: bool) -> EnrootConfig:
    def checked(check: Any, name: str) -> Any:
        return check(f"enroot_{name}", variables[f"enroot_{name}"])

    def optional(check: Any, name: str) -> Any:
        return values.text(variables[f"enroot_{name}"]) and checked(check, name)

    expected = "an absolute path of letters, digits and ._+-"
    root = values.matching("enroot_storage_root", variables["enroot_storage_root"], r"/[\w.+/-]*", expected)
    return EnrootConfig(
        version=checked(releases.version, "version"),
        take_over=bool(checked(values.switch, "take_over")),
        caps=checked(values.switch, "caps") is not False,
        download_url=optional(values.url, "download_url") or catalog.RELEASES_URL,
        file_checksums=checked(releases.checksums, "file_checksums"),
        storage=values.normal_path(f"{root}/{catalog.STORAGE}"),
        settings=_settings(variables[SETTINGS]),
        pmi_hook=checked(values.switch, "pmi_hook"),
        pyxis=checked(values.switch, "pyxis"),
        pyxis_version=checked(releases.version, "pyxis_version"),
        pyxis_download_url=optional(values.url, "pyxis_download_url") or catalog.PYXIS_URL,
        pyxis_checksum=optional(releases.checksum, "pyxis_checksum"),
        pyxis_options=_pyxis_options(variables["enroot_pyxis_options"]),
        toolkit=_toolkit(variables) if with_gpus else {},
        image=variables["image"],
    )
