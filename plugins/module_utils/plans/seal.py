"""Whether a node may be sealed, and what the variables ask of the seal."""

from __future__ import annotations

import re
from typing import Any

from .. import ssh_keys
from ..catalog import identity
from ..errors import NodeError
from ..redact import quoted
from ..state.node import State
from . import credentials, files, values


def _fingerprint(name: str, entry: str) -> str:
    key = ssh_keys.parse(entry)
    if key:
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
    """From a list, or the text of an authorized_keys file."""
    entries = value if isinstance(value, (list, tuple)) else [value]
    lines = (line.strip("\ufeff \t") for entry in entries for line in values.text(entry).splitlines())
    return list(dict.fromkeys(_fingerprint(name, line) for line in lines if line and not line.startswith("#")))


def proxy_addresses(environment: dict[str, Any]) -> list[str]:
    """host:port alone, so that no password reaches the node's log."""
    urls = (values.text(url) for name, url in environment.items() if re.fullmatch(r"(?i)(https?|all)_proxy", name))
    return sorted({url.split("://")[-1].rpartition("@")[2].rstrip("/").lower() for url in urls if url})


def _output(value: Any) -> str:
    """Checked here, since the directory is first used after the driver's long build."""
    path = values.text(value or "")
    is_path = not (value and isinstance(value, (bool, list, tuple, dict))) and "\0" not in path
    if not is_path:
        raise NodeError(f"image_seal_output is {quoted(value)}, but must be the path of a directory on the controller.")
    return path


def require_image(image: bool) -> None:
    if not image:
        raise NodeError(
            "Sealing deletes this machine's identity, SSH keys and logs, and gpunode_mode is live. "
            "If it is a builder whose disk becomes an image, set gpunode_mode: image."
        )


def kept_kinds(given: object) -> list[str]:
    kinds = (each.replace("-", "_") for each in values.items(given))
    return [values.choice("An entry of image_seal_keep", each, identity.KINDS) for each in kinds]


def plan(_state: State, wishes: dict[str, Any]) -> dict[str, Any]:
    require_image(wishes["image"])
    keep = kept_kinds(wishes["image_seal_keep"])
    kept_keys = fingerprints("image_seal_keep_keys", wishes["image_seal_keep_keys"])
    builder_keys = fingerprints("image_seal_remove_keys", wishes["image_seal_remove_keys"])
    for key in set(kept_keys).intersection(builder_keys):
        raise NodeError(f"{key} is in both image_seal_keep_keys and image_seal_remove_keys. Take it out of one.")
    unit = identity.HOST_KEYS_SERVICE
    signing_key = values.text(wishes.get("nvidia_driver_signing_key"))
    return {
        "keep": [*dict.fromkeys(keep), *kept_keys],
        "builder_keys": builder_keys,
        "proxies": proxy_addresses(wishes["environment"]),
        "signing_keys": [values.normal_path(signing_key)] if signing_key.startswith("/") else [],
        "keep_credentials": credentials.answers(credentials.KEEP, wishes[credentials.KEEP]),
        "remove_credentials": credentials.answers(credentials.REMOVE, wishes[credentials.REMOVE]),
        "output": _output(wishes["image_seal_output"]),
        "files": [
            files.rendered(files.unit_path(unit), f"{unit}.j2", keys=identity.HOST_KEY_FILES),
            files.enabled(unit),
        ],
    }
