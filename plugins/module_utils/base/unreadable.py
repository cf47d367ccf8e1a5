"""What the probes could not read, and a way to tell who relies on it."""

from __future__ import annotations

from typing import Any, Generic, Sequence, TypeVar

from .frozen import frozen

# The field holds what could be seen without the file or command; or it holds only its default.
DENIED, FAILED, UNRECORDED = "denied", "failed", "unrecorded"
NO_PROGRAM = "no_program"  # the machine that examines an image lacks it, which is no fault of the image's
T = TypeVar("T")


@frozen
class Unreadable:
    cause: str
    detail: str
    fields: tuple[str, ...] = ()  # of the state, such as `kernels` or `smi.gpus.name`


class AccessTracker(Generic[T]):
    """Holds a copy of a state that notes each use of an unreadable field, so that no check has to ask."""

    def __init__(self, state: T, gaps: Sequence[Unreadable]) -> None:
        self._met: dict[Unreadable, None] = {}
        self.state: T = self._tracked(state, [(name.split("."), gap) for gap in gaps for name in gap.fields])

    def met(self) -> list[Unreadable]:
        """What was relied on and is unreadable, since the last call."""
        found = list(self._met)
        self._met.clear()
        return found

    def _tracked(self, value: Any, paths: Sequence[tuple[list[str], Unreadable]]) -> Any:
        if paths and isinstance(value, tuple):
            return tuple(self._tracked(each, paths) for each in value)
        if paths and isinstance(value, dict):
            return {key: self._tracked(each, paths) for key, each in value.items()}
        if not paths or not hasattr(value, "__dataclass_fields__"):
            return value
        kind = type(value)
        here = {name: {gap: None for path, gap in paths if path == [name]} for name in vars(value)}

        def read(instance: object, name: str) -> Any:
            self._met.update(here.get(name, {}))
            # Comparisons and copies go by the class.
            return kind if name == "__class__" else object.__getattribute__(instance, name)

        copy: Any = object.__new__(type(kind.__name__, (kind,), {"__getattribute__": read}))
        for name, each in vars(value).items():
            below = [(path[1:], gap) for path, gap in paths if path[0] == name and path[1:]]
            object.__setattr__(copy, name, self._tracked(each, below))
        return copy


def is_recorded(gaps: Sequence[Unreadable], field: str) -> bool:
    """Whether the state has the field, which an older bundle may not.

    A check that can do without the field asks this first, or it would be skipped.
    """
    return not any(gap.cause == UNRECORDED and field in gap.fields for gap in gaps)
