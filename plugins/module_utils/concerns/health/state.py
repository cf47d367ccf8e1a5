"""The hardware's health, which only the doctor and readiness look at."""

from __future__ import annotations

from ...base.frozen import field, frozen

LOG_IS_CUT = "The kernel log no longer reaches back to the loading of the driver."


@frozen
class Event:
    """The last of the kernel's messages of one kind and code about one device."""

    kind: str
    text: str
    address: str = ""
    code: int = 0
    fatal: bool = False  # by the message's own words
    count: int = 1
    order: int = 0
    seconds: float | None = None  # since the boot


@frozen
class KernelLog:
    unread: str = "The kernel log was not read."
    events: tuple[Event, ...] = ()
    whole: bool = True  # it reaches back to the boot
    uptime: float | None = None


@frozen
class Attempt:
    """How far the CUDA check came on one GPU or, with no address, before it came to any.

    `outcome` is ok, error (with `code`), wrong, hung, crashed or no_library.
    """

    address: str
    outcome: str
    call: str = ""
    code: int = 0
    detail: str = ""


@frozen
class CudaRun:
    not_run: str = "The CUDA check was not run."
    attempts: tuple[Attempt, ...] = ()
    spared: dict[str, str] = field(default_factory=dict)  # address -> why


@frozen
class Sharing:
    """Who shares or holds the GPUs. It is read only when a GPU's mode calls for it."""

    mps_runs: bool = False
    mode_set_by: tuple[str, ...] = ()  # units that set a compute mode at boot
    holders: tuple[str, ...] = ()  # programs with a GPU open


@frozen
class Inforom:
    """What nvidia-smi's plain table says of the GPUs' infoROMs."""

    unread: str = "There is no report from nvidia-smi."
    warnings: tuple[str, ...] = ()


@frozen
class Health:
    log: KernelLog = field(default_factory=KernelLog)
    cuda: CudaRun = field(default_factory=CudaRun)
    machine_type: str = ""
    silent: tuple[str, ...] = ()  # GPUs that do not answer on the bus
    slot_widths: dict[str, int | None] = field(default_factory=dict)
    sharing: Sharing = field(default_factory=Sharing)
    inforom: Inforom = field(default_factory=Inforom)
