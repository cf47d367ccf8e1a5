"""`@frozen` does what `@dataclass(frozen=True)` does, without compiling six methods for each class.

The command makes over 200 such classes whenever it starts. These share one set of methods instead. Such a class may
not inherit from one that `@dataclass(frozen=True)` has made, nor the other way round.
"""

from __future__ import annotations

import dataclasses
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, fields
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Callable, TypeVar

T = TypeVar("T")

if TYPE_CHECKING:
    from typing import dataclass_transform
else:  # Python has it from 3.11, and only type checkers read it

    def dataclass_transform(**options: Any) -> Callable[[T], T]:
        return lambda decorator: decorator


_fields: Callable[[type], tuple[Field[Any], ...]] = lru_cache(None)(fields)


def field(**options: Any) -> Any:
    """`dataclasses.field`, which the pylint of Ansible's sanity tests allows only under `@dataclass`."""
    return dataclasses.field(**options)  # pylint: disable=invalid-field-call


def _init(self: Any, /, *given: Any, **named: Any) -> None:
    kind, values, positional = type(self), {}, list(given)
    for each in _fields(kind):
        if each.init and positional:
            values[each.name] = positional.pop(0)
        elif each.init and each.name in named:
            values[each.name] = named.pop(each.name)
        elif each.default is not MISSING:
            values[each.name] = each.default
        elif each.default_factory is not MISSING:
            values[each.name] = each.default_factory()
        else:
            raise TypeError(f"{kind.__name__}() is missing the argument {each.name!r}")
    if positional:
        raise TypeError(f"{kind.__name__}() got too many arguments")
    if named:
        raise TypeError(f"{kind.__name__}() got an unexpected or repeated argument {next(iter(named))!r}")
    vars(self).update(values)


def _compared(self: Any) -> tuple[Any, ...]:
    return tuple([getattr(self, each.name) for each in _fields(self.__class__) if each.compare])


def _eq(self: Any, other: Any) -> Any:
    return _compared(self) == _compared(other) if other.__class__ is self.__class__ else NotImplemented


def _hash(self: Any) -> int:
    return hash(_compared(self))


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in _fields(self.__class__) if each.repr)
    return f"{self.__class__.__qualname__}({', '.join(shown)})"


def _refuse(self: Any, name: str, value: Any = None) -> None:
    raise FrozenInstanceError(f"cannot change field {name!r}")


METHODS = {
    "__init__": _init,
    "__eq__": _eq,
    "__hash__": _hash,
    "__repr__": _repr,
    "__setattr__": _refuse,
    "__delattr__": _refuse,
}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    """Makes the class a dataclass whose instances cannot be changed. Methods that it defines itself stay."""
    for name, method in METHODS.items():
        if name not in vars(kind):
            setattr(kind, name, method)
    kind.__doc__ = kind.__doc__ or kind.__name__  # or `dataclass` would work one out, slowly
    return dataclass(init=False, repr=False, eq=False)(kind)
