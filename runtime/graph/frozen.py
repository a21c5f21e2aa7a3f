"""Frozen dataclasses that are cheap to define, for the many that every command imports."""

import dataclasses
import operator
from typing import TYPE_CHECKING, Any, TypeVar

_T = TypeVar("_T")


def _frozen(cls: Any) -> Any:
    """Like `dataclass(frozen=True)`, which compiles six methods for each class. This compiles one.

    Instances are equal if their classes and their fields are.
    """
    cls = dataclasses.dataclass(eq=False, repr=False)(cls)
    names = [field.name for field in dataclasses.fields(cls)]
    identity = operator.attrgetter("__class__", *names)

    def equals(self: Any, other: Any) -> bool:
        return type(other) is type(self) and identity(self) == identity(other)

    def describe(self: Any) -> str:
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__qualname__}({values})"

    def set_once(self: Any, name: str, value: Any) -> None:
        if name not in names or name in self.__dict__:
            raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
        self.__dict__[name] = value

    cls.__eq__, cls.__hash__ = equals, lambda self: hash(identity(self))
    cls.__repr__, cls.__setattr__ = describe, set_once
    return cls


if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
    def frozen(cls: type[_T]) -> type[_T]: ...
else:
    frozen = _frozen
