"""Frozen dataclasses that are cheap to define, for the many that every command imports."""

import dataclasses
import operator
from typing import TYPE_CHECKING, Any, TypeVar

_T = TypeVar("_T")


def _frozen(cls: Any) -> Any:
    """Like `dataclass(frozen=True)`, which compiles six methods for each class. This compiles none.

    Instances are equal if their classes and their fields are.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or else one is derived from the signature, slowly.
    cls = dataclasses.dataclass(init=False, eq=False, repr=False)(cls)
    fields = dataclasses.fields(cls)
    defaults = {x.name: x.default for x in fields}
    positional = [x.name for x in fields if not x.kw_only]
    factories = {x.name: x.default_factory for x in fields if callable(x.default_factory)}
    required = {x.name for x in fields if x.default is dataclasses.MISSING} - factories.keys()
    identity = operator.attrgetter("__class__", *defaults)

    def initialize(self: Any, /, *values: Any, **named: Any) -> None:
        given = dict(zip(positional, values, strict=False), **named)
        if len(given) < len(values) + len(named) or not required <= given.keys() <= defaults.keys():
            raise TypeError(f"{type(self).__name__} takes {', '.join(defaults) or 'nothing'}")
        made = {name: make() for name, make in factories.items() if name not in given}
        self.__dict__.update(defaults | made | given)

    def equals(self: Any, other: Any) -> bool:
        return type(other) is type(self) and identity(self) == identity(other)

    def describe(self: Any) -> str:
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in defaults)
        return f"{type(self).__qualname__}({values})"

    def refuse(self: Any, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    cls.__init__, cls.__repr__, cls.__setattr__ = initialize, describe, refuse
    cls.__eq__, cls.__hash__ = equals, lambda self: hash(identity(self))
    return cls


if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
    def frozen(cls: type[_T]) -> type[_T]: ...
else:
    frozen = _frozen
