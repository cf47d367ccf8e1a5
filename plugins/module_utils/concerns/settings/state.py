"""A GPU's settings and limits, and what was done to them."""

from __future__ import annotations

from ...base.frozen import field, frozen


@frozen
class Tuning:
    """A GPU's settings and their ranges, from nvidia-smi. What it does not support is None or empty."""

    power_limit: float | None = None  # watts
    power_default: float | None = None
    power_min: float | None = None
    power_max: float | None = None
    application_clocks: str = ""  # memory,graphics in MHz
    application_default: str = ""
    application_removed: bool = False  # from this driver
    ecc: bool | None = None
    pending_ecc: bool | None = None
    graphics_mhz: int | None = None  # at this moment
    memory_mhz: int | None = None
    # Memory clock -> its graphics clocks. As text, since every plan restores the facts and a GPU has hundreds.
    offered: dict[str, str] = field(default_factory=dict)


@frozen
class Tuned:
    """What nvidia-smi cannot tell, by the GPUs' UUIDs."""

    owned: dict[str, tuple[str, ...]] = field(default_factory=dict)  # to give back when they are no longer wanted
    locks: dict[str, dict[str, str]] = field(default_factory=dict)  # as they were last sent
    declined: dict[str, tuple[str, ...]] = field(default_factory=dict)  # answered with `not supported`
    ecc_due: bool = False  # a pending mode is one that was asked of us
    ecc_before: dict[str, str] = field(default_factory=dict)
