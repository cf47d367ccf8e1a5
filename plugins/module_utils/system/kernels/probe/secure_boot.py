"""Whether the kernel demands signed modules, and whose signatures it takes."""

from __future__ import annotations

import base64
import re

from ....base.host import Host
from ....base.text import fields
from ...packages.catalog.driver_files import SIGNING_CONFIG

EFI = "/sys/firmware/efi"
# Where DKMS keeps the pair that it makes itself: key -> certificate.
DKMS_KEYS = {
    "/var/lib/shim-signed/mok/MOK.priv": "/var/lib/shim-signed/mok/MOK.der",
    "/var/lib/dkms/mok.key": "/var/lib/dkms/mok.pub",
}
DKMS_SUBJECT = b"DKMS module signing key"
BEFORE_SERIAL = b"\xa0\x03\x02\x01\x02\x02"  # X.509 version 3, then an integer
MAX_SIZE = 1024 * 1024


def _variables(host: Host, name: str) -> bytes:
    paths = (*host.paths(f"{EFI}/efivars", f"{name}-*"), *host.paths(f"{EFI}/mok-variables", name))
    return b"".join(host.read_bytes(path, MAX_SIZE) or b"" for path in paths)


def enforced(host: Host) -> bool:
    # `mokutil --disable-validation` leaves Secure Boot on, and has the kernel treat it as off.
    booted = _variables(host, "SecureBoot").endswith(b"\1") and not _variables(host, "MokSBStateRT").endswith(b"\1")
    return booted or host.read("/sys/module/module/parameters/sig_enforce").strip() == "Y"


def certificate(host: Host, path: str) -> bytes:
    """A certificate in DER form, which the firmware's lists hold byte for byte."""
    data = host.read_bytes(path, MAX_SIZE) or b""
    pem = re.search(rb"-----BEGIN CERTIFICATE-----(.*?)-----", data, re.DOTALL)
    return base64.b64decode(pem.group(1) + b"==") if pem else data


def certificate_in_hex(host: Host, path: str) -> str:
    return certificate(host, path).hex().upper()


def is_enrolled(host: Host, path: str) -> bool:
    der = certificate(host, path)
    return bool(der) and any(der in _variables(host, name) for name in ("MokListRT*", "db"))


def distrusted(host: Host) -> dict[str, str]:
    """Serial number -> path, of DKMS's own certificates that are not enrolled. It signs with them all the same."""
    # Where the given key is gone, as on the clone of a sealed image, DKMS writes a pair of its own to the given paths.
    given = fields(host.read(SIGNING_CONFIG), "=").get("mok_certificate")
    replaced = [given] if given and DKMS_SUBJECT in certificate(host, given) else []
    paths = (path for path in (*DKMS_KEYS.values(), *replaced) if host.exists(path) and not is_enrolled(host, path))
    serials = ((path, certificate(host, path).partition(BEFORE_SERIAL)[2]) for path in paths)
    return {rest[1 : 1 + rest[0]].hex().upper().lstrip("0"): path for path, rest in serials if rest}


def enrolled_key(host: Host) -> tuple[str, ...]:
    return next((pair for pair in DKMS_KEYS.items() if host.exists(pair[0]) and is_enrolled(host, pair[1])), ())
