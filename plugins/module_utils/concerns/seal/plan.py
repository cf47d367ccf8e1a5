"""The seal's plan: what its variables ask for, if the node may be sealed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from ...base import changes, values
from ...base.errors import NodeError
from ...base.plan import Plan
from ...base.redact import quoted
from ...node_state import State
from ...system.role_variables import RoleVariables, Values
from . import catalog, ssh_keys
from .refusals import KEEP, REMOVE, answers, require_image


@dataclass(frozen=True)
class SealPlan(Plan):
    keep: Sequence[str] = ()
    builder_keys: Sequence[str] = ()
    proxies: Sequence[str] = ()
    signing_keys: Sequence[str] = ()
    keep_credentials: Sequence[str] = ()
    remove_credentials: Sequence[str] = ()
    output: str = ""


def _fingerprint(name: str, entry: str) -> str:
    if key := ssh_keys.parse(entry):
        return key.fingerprint
    # Also the whole line that `ssh-keygen -l` prints.
    found = re.search(rf"(?<!\S){ssh_keys.FINGERPRINT}(?=[=\s]|$)", entry)
    if not found:  # not quoted: it may be a private key
        raise NodeError(
            f"{name} has an entry that is neither a public key (`ssh-ed25519 AAAA...`) nor a fingerprint "
            "(`SHA256:...`). For a file, give its content: lookup('file', 'id_ed25519.pub')."
        )
    return found.group()


def fingerprints(name: str, value: Any) -> list[str]:
    """The fingerprints of keys, from a list, or the text of an authorized_keys file."""
    entries = value if isinstance(value, (list, tuple)) else [value]
    lines = (line.strip("\ufeff \t") for entry in entries for line in values.text(entry).splitlines())
    return list(dict.fromkeys(_fingerprint(name, line) for line in lines if line and not line.startswith("#")))


def proxy_addresses(environment: dict[str, Any]) -> list[str]:
    """Each proxy as host:port alone, so that no password reaches the node's log."""
    urls = (values.text(url) for name, url in environment.items() if re.fullmatch(r"(?i)(https?|all)_proxy", name))
    return sorted({url.split("://")[-1].rpartition("@")[2].rstrip("/").lower() for url in urls if url})


def _output(value: Any) -> str:
    # Checked here, since the directory is first used after the driver's long build.
    path = values.text(value or "")
    is_path = not (value and isinstance(value, (bool, list, tuple, dict))) and "\0" not in path
    if not is_path:
        raise NodeError(f"image_seal_output is {quoted(value)}, but must be the path of a directory on the controller.")
    return path


def kept_kinds(given: object) -> list[str]:
    kinds = (each.replace("-", "_") for each in values.items(given))
    return [values.choice("An entry of image_seal_keep", each, catalog.KINDS) for each in kinds]


def plan(_state: State, variables: Values) -> SealPlan:
    require_image(variables["image"])
    keep = kept_kinds(variables["image_seal_keep"])
    kept_keys = fingerprints("image_seal_keep_keys", variables["image_seal_keep_keys"])
    builder_keys = fingerprints("image_seal_remove_keys", variables["image_seal_remove_keys"])
    for key in set(kept_keys).intersection(builder_keys):
        raise NodeError(f"{key} is in both image_seal_keep_keys and image_seal_remove_keys. Take it out of one.")
    unit = catalog.HOST_KEYS_SERVICE
    signing_key = values.text(variables.get("nvidia_driver_signing_key"))
    return SealPlan(
        keep=[*dict.fromkeys(keep), *kept_keys],
        builder_keys=builder_keys,
        proxies=proxy_addresses(variables["environment"]),
        signing_keys=[values.normal_path(signing_key)] if signing_key.startswith("/") else [],
        keep_credentials=answers(KEEP, variables[KEEP]),
        remove_credentials=answers(REMOVE, variables[REMOVE]),
        output=_output(variables["image_seal_output"]),
        files=[
            changes.rendered(changes.unit_path(unit), f"{unit}.j2", keys=catalog.HOST_KEY_FILES),
            changes.enabled(unit),
        ],
    )


class Variables(RoleVariables):
    def extras(self, play: Mapping[str, Any]) -> Values:
        return {
            "nvidia_driver_signing_key": play.get("nvidia_driver_signing_key", ""),
            "environment": play["__gpunode_common_environment"],
        }
