"""What a GPU can be cut into, how it is cut now, and how it is to be."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...system.gpus.state import Holder, SmiGpu


@frozen
class Profile:
    """A kind of GPU instance. It takes `size` places of the GPU's memory, from one of `starts` on."""

    name: str
    id: int
    most: int
    starts: tuple[int, ...]
    size: int
    engines: tuple[int, ...] = ()  # decoders, encoders, JPEG and optical flow


@frozen
class Instance:
    """A GPU instance, with the slices of each compute instance in it. Only one that exists has an id."""

    profile: str
    profile_id: int
    start: int
    compute: tuple[int, ...] = ()
    id: int | None = None


@frozen
class Board:
    """A GPU as a change of layout must know it."""

    gpu: SmiGpu
    index: int
    device_id: str = ""
    profiles: tuple[Profile, ...] = ()  # empty when the GPU does not tell
    instances: tuple[Instance, ...] = ()
    jobs: tuple[Holder, ...] = ()  # what nvidia-smi lists
    holders: tuple[Holder, ...] = ()  # whatever has it open
    mps_clients: tuple[Holder, ...] = ()

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.gpu.address})"


@frozen
class Entry:
    """One line of a layout."""

    gpus: tuple[str, ...] = ("all",)
    enabled: bool = True
    devices: dict[str, int] = field(default_factory=dict)
    device_filter: tuple[str, ...] = ()  # PCI ids, as `device` or `device:subsystem`
