"""How the modules are loaded, and what RDMA to a GPU's memory needs."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...base.setting import Setting


@frozen
class Peermem:
    wanted: bool = False  # whatever the hardware
    rdma: bool = False
    gpudirect: str = ""  # auto or peermem, if rdma_gpudirect has asked for the unit


@frozen
class Loading:
    options: tuple[Setting, ...] = ()  # the nvidia module's, in modprobe's order
    parameters: dict[str, str] = field(default_factory=dict)  # of the loaded module
    failed_units: dict[str, str] = field(default_factory=dict)  # unit -> its first error
