"""What an image was baked with, what it holds of the machine that built it, and what runs there."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...system.gpus.state import Holder


@frozen
class Trace:
    kind: str
    path: str
    action: str  # remove, empty or edit
    detail: str = ""


@frozen
class Identity:
    # An image that is mounted or sealed. Any other system is a machine, or a builder, and rightly has an identity.
    finished: bool = False
    traces: tuple[Trace, ...] = ()


@frozen
class Seal:
    """What a seal is asked to do."""

    keep: tuple[str, ...] = ()  # kinds of traces, and fingerprints of authorised keys
    builder_keys: tuple[str, ...] = ()  # fingerprints
    proxies: tuple[str, ...] = ()  # host:port
    signing_keys: tuple[str, ...] = ()  # paths, beside those that DKMS knows
    keep_credentials: tuple[str, ...] = ()  # paths and patterns
    remove_credentials: tuple[str, ...] = ()


@frozen
class Manifest:
    present: bool = False
    error: str = ""
    created: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    kept: tuple[str, ...] = ()


@frozen
class Installed:
    """Any package, as an SBOM lists it."""

    format: str  # deb or rpm
    name: str
    version: str
    architecture: str
    source: str = ""


@frozen
class Workloads:
    gpu_work: tuple[Holder, ...] = ()
    containers: tuple[Holder, ...] = ()  # one process of each
    schedulers: tuple[tuple[str, Holder], ...] = ()  # the scheduler's name, and a daemon of it
