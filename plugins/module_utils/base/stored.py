"""A state as plain data, and back."""

from __future__ import annotations

import dataclasses
import sys
import typing
from functools import lru_cache
from typing import Any, Callable, Dict, Tuple, TypeVar

T = TypeVar("T")
SCALARS = (str, bool, int, float)


def as_unicode(text: str) -> str:
    """The text as valid UTF-8, which Ansible demands of facts and a file's name need not be."""
    return text.encode(errors="replace").decode()


def with_texts(state: T, change: Callable[[str], str]) -> T:
    """A copy in which every text, however deep, is changed."""
    once = lru_cache(None)(change)

    def copy(value: Any) -> Any:
        if isinstance(value, str):
            return once(value)
        if isinstance(value, (tuple, list)):
            return tuple(map(copy, value))
        if isinstance(value, dict):
            return {copy(key): copy(each) for key, each in value.items()}
        if hasattr(value, "__dataclass_fields__"):
            return value.__class__(**{name: copy(getattr(value, name)) for name in value.__dataclass_fields__})
        return value

    return typing.cast(T, copy(state))


@lru_cache(None)
def _kind(module: str, annotation: str) -> Any:
    """The type that an annotation names. Python 3.8 can evaluate neither `tuple[X]` nor `X | None`."""
    holder = type("Holder", (), {"__annotations__": {"field": annotation.replace(" | None", "")}})
    return typing.get_type_hints(holder, vars(sys.modules[module]), {"tuple": Tuple, "dict": Dict})["field"]


class Restorer:
    """Builds dataclasses from plain data, or raises ValueError. Fields that the data lacks are listed in `absent`."""

    def __init__(self) -> None:
        self.absent: dict[str, None] = {}

    def restore(self, kind: type[T], data: Any, path: str = "") -> T:
        if not isinstance(data, dict):
            raise ValueError(f"{path.rstrip('.') or 'the state'} is not an object")
        values = {}
        for field in dataclasses.fields(typing.cast(Any, kind)):
            annotation = str(field.type)
            if field.name in data:
                wanted = _kind(kind.__module__, annotation)
                values[field.name] = self._value(wanted, data[field.name], path + field.name, "None" in annotation)
            else:
                self.absent[path + field.name] = None
                if field.default is field.default_factory:  # neither is given
                    values[field.name] = "" if annotation == "str" else None
        return kind(**values)

    def _value(self, kind: Any, data: Any, path: str, optional: bool) -> Any:
        origin, inner = typing.get_origin(kind), typing.get_args(kind)
        if (data is None and optional) or (kind in SCALARS and isinstance(data, kind)):
            return data
        if kind in SCALARS and (data is None or isinstance(data, SCALARS)):  # as some JSON on the node had it
            return kind(data or kind())
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            return self.restore(kind, data, f"{path}.")
        if origin is tuple and isinstance(data, (list, tuple)):
            kinds = inner[:1] * len(data) if inner[-1] is Ellipsis else inner
            return tuple(self._value(each, value, path, optional) for each, value in zip(kinds, data))
        if origin is dict and isinstance(data, dict):
            return {inner[0](key): self._value(inner[1], each, path, optional) for key, each in data.items()}
        raise ValueError(f"{path} has the wrong type")
