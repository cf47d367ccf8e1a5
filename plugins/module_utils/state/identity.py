"""What an image holds of the machine that built it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Trace:
    kind: str
    path: str
    action: str  # remove, empty or edit
    detail: str = ""


@dataclass(frozen=True)
class Identity:
    # An image that is mounted or sealed. Any other system is a machine, or a builder, and rightly has an identity.
    finished: bool = False
    traces: tuple[Trace, ...] = ()


@dataclass(frozen=True)
class Seal:
    """What a seal is asked to do."""

    keep: tuple[str, ...] = ()  # kinds of traces, and fingerprints of authorised keys
    builder_keys: tuple[str, ...] = ()  # fingerprints
    proxies: tuple[str, ...] = ()  # host:port
    signing_keys: tuple[str, ...] = ()  # paths, beside those that DKMS knows
    keep_credentials: tuple[str, ...] = ()  # paths and patterns
    remove_credentials: tuple[str, ...] = ()
