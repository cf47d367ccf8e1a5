"""The role's variables, checked. Those of NVIDIA's role nvidia.nvidia_docker are translated, or refused."""

from __future__ import annotations

import re
from typing import Any, Iterator

from ...base import values
from ...base.errors import NodeError
from ...base.frozen import frozen
from ...base.toml_values import merged
from ...system.packages.catalog.platforms import DISTRO, EXISTING, NVIDIA
from .catalog import ROLE

PREFIX = f"{ROLE}_"
AUTO = "auto"
VERSION = r"[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}"
OPTIONS = f"{PREFIX}config"
MAX_NESTING = 8

OLD_URL = "https://nvidia.github.io/nvidia-docker"
WRAPPER = "The wrapper is obsolete: use `docker run --gpus all`"
# Name -> its default there, which asks for nothing, and what to do instead.
REFUSED = {
    "nvidia_docker_repo_base_url": (OLD_URL, f"Use {PREFIX}repository_url, a libnvidia-container mirror"),
    "nvidia_docker_repo_gpg_url": (
        f"{OLD_URL}/gpgkey",
        "The key comes from nvidia_container_toolkit_repository_url and is checked against its fingerprint",
    ),
    "nvidia_docker_wrapper_url": (
        "https://raw.githubusercontent.com/NVIDIA/nvidia-docker/master/nvidia-docker",
        WRAPPER,
    ),
}


@frozen
class PackageConfig:
    """Which toolkit to have, and from where."""

    source: str
    version: str  # a number, `latest`, or empty to keep what is installed
    minimum: str
    manage_repository: bool
    url: str  # empty for the one that the node has from us
    fingerprint: str


def _refuse(name: str, replacement: str) -> NodeError:
    return NodeError(f"{name} belongs to the role nvidia.nvidia_docker and has no such meaning here. {replacement}.")


def translated(variables: dict[str, Any]) -> dict[str, Any]:
    """Our variables, without their prefix, with what the old role's say."""
    old = variables.get("legacy", {})
    given = {name[len(PREFIX) :]: value for name, value in variables.items() if name.startswith(PREFIX)}
    for name, (default, replacement) in REFUSED.items():
        if values.text(old.get(name)).rstrip("/") not in ("", default):
            raise _refuse(name, replacement)

    def switch(name: str) -> bool | None:
        return values.switch(f"nvidia_docker_{name}", old.get(f"nvidia_docker_{name}"))

    if switch("install_wrapper"):
        raise _refuse("nvidia_docker_install_wrapper", WRAPPER)
    if switch("add_repo") is False:
        given["manage_repository"] = False
    skip = switch("skip_docker_restart")
    if skip or (skip is None and switch("skip_docker_reload")):
        if values.text(given["restart"]).lower() == "always":
            raise NodeError("nvidia_docker_skip_docker_restart contradicts nvidia_container_toolkit_restart. Unset it.")
        given["restart"] = "never"
    settings = old.get("docker_daemon_json") or {}
    if not isinstance(settings, dict):
        raise NodeError("docker_daemon_json must be a mapping of daemon.json's settings.")
    given["docker_settings"] = merged(settings, given["docker_settings"] or {})
    return given


def _version(name: str, value: Any, pattern: str, expected: str) -> str:
    return values.matching(PREFIX + name, values.text(value).lower().lstrip("v"), pattern, expected)


def package_config(given: dict[str, Any]) -> PackageConfig:
    return PackageConfig(
        source=values.choice(f"{PREFIX}source", given["source"], (AUTO, EXISTING, NVIDIA, DISTRO)),
        version=_version("version", given["version"], rf"({VERSION}(-[\w.]+)?|latest)?", "latest, or as in 1.20.0"),
        minimum=_version("minimum_version", given["minimum_version"], f"{VERSION}|0", "a version such as 1.19.1, or 0"),
        manage_repository=values.switch(f"{PREFIX}manage_repository", given["manage_repository"]) is not False,
        url=values.text(given["repository_url"]) and values.url(f"{PREFIX}repository_url", given["repository_url"]),
        fingerprint=values.fingerprint(f"{PREFIX}key_fingerprint", given["key_fingerprint"]),
    )


def _option_text(key: str, value: Any, pattern: str, expected: str) -> str:
    """The value as text. The refusal does not quote it, since it may be a secret."""
    text = values.text(value)
    if isinstance(value, (dict, list)) or not re.fullmatch(pattern, text):
        raise NodeError(f"In {OPTIONS}, {key} must be {expected}.")
    return text


def _option_value(key: str, value: Any) -> str | None:
    """The value for nvidia-ctk, which splits any at commas and a list at colons. None removes the option."""
    if value is None or value == []:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        plain = "a list of texts without commas or colons"
        return ":".join(_option_text(key, each, r"[^,:\x00-\x1f]+", plain) for each in value)
    return _option_text(key, value, r"[^,\x00-\x1f]*", "one line without commas")


def flattened(given: Any, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    """config.toml's options, from nested mappings or dotted keys, as `nvidia-ctk config --set` takes them."""
    if not isinstance(given, dict) or prefix.count(".") > MAX_NESTING:
        raise NodeError(f"{OPTIONS} must be a mapping such as {{nvidia-container-runtime.log-level: debug}}.")
    for name, value in given.items():
        key = prefix + values.matching(f"A key of {OPTIONS}", name, r"\w[\w.-]*", "the name of an option").lower()
        yield from flattened(value, f"{key}.") if isinstance(value, dict) else [(key, _option_value(key, value))]
