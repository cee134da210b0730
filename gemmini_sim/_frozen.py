"""Frozen dataclasses for the classes that a binary's run needs.

Importing `dataclasses` and making a dozen of them takes a fifth of a short run. A `Frozen` class
behaves as one, and makes the real thing only if `dataclasses` or `inspect` asks about it.
"""

from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

_REQUIRED = object()


class _Field(NamedTuple):
    default: Any
    metadata: Mapping[str, Any]
    is_hidden: bool


def field(*, default: Any, is_hidden: bool = False, **metadata: Any) -> Any:
    """A field with metadata. A hidden one is left out of `==`, `hash` and `repr`."""
    return _Field(default, metadata, is_hidden)


@cache
def _dataclass(cls: Any) -> Any:
    import dataclasses

    def real(each: _Field) -> Any:
        shown = not each.is_hidden
        default = dataclasses.MISSING if each.default is _REQUIRED else each.default
        return dataclasses.field(default=default, compare=shown, repr=shown, metadata=each.metadata)

    kinds = {k: v for base in cls.__mro__[-3::-1] for k, v in base.__annotations__.items()}
    fields = [(name, kinds[name], real(each)) for name, each in fields_of(cls).items()]
    positional = [each for each in fields if each[0] in cls.__match_args__]
    rest: list[Any] = [("_", dataclasses.KW_ONLY), *fields[len(positional) :]]
    return dataclasses.make_dataclass(cls.__name__, [*positional, *rest], frozen=True)


class _OfDataclass:
    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, _instance: object, cls: Any) -> Any:
        if cls is Frozen:
            raise AttributeError(self._name)
        if self._name == "__signature__":
            import inspect

            return inspect.signature(_dataclass(cls))
        return getattr(_dataclass(cls), self._name)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """As `@dataclass(frozen=True)`. A subclass takes `kw_only`, and may have `__post_init__`."""

    _declared: ClassVar[dict[str, _Field]] = {}
    _compared: ClassVar[Any]
    if not TYPE_CHECKING:
        __match_args__ = ()
        __dataclass_fields__ = _OfDataclass()
        __dataclass_params__ = _OfDataclass()
        __signature__ = _OfDataclass()

    def __init_subclass__(cls: Any, kw_only: bool = False) -> None:
        cls._declared = declared = dict(cls._declared)
        for name in cls.__annotations__:
            given = vars(cls).get(name, _REQUIRED)
            declared[name] = given if isinstance(given, _Field) else _Field(given, {}, False)
            if given is not _REQUIRED:
                setattr(cls, name, declared[name].default)
        if not kw_only:
            cls.__match_args__ += tuple(cls.__annotations__)  # type: ignore[misc]
        cls._defaults = {name: each.default for name, each in declared.items()}
        cls._compared = attrgetter(*(name for name, each in declared.items() if not each.is_hidden))

    def __init__(self: Any, /, *values: Any, **named: Any) -> None:
        given = dict(zip(self.__match_args__, values, strict=False)) | named
        (fields := vars(self)).update(self._defaults | given)
        is_wrong = len(given) < len(values) + len(named) or len(fields) > len(self._defaults)
        if is_wrong or any(value is _REQUIRED for value in fields.values()):
            _dataclass(self.__class__)(*values, **named)  # It raises Python's usual TypeError.
        self.__post_init__()

    def __post_init__(self) -> None:
        """Check the fields."""

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return bool(self._compared(self) == self._compared(other))

    def __hash__(self) -> int:
        return hash(self._compared(self))

    def __repr__(self) -> str:
        shown = (name for name, each in self._declared.items() if not each.is_hidden)
        return f"{type(self).__name__}({', '.join(f'{k}={getattr(self, k)!r}' for k in shown)})"

    def __setattr__(self, name: str, value: object = None) -> None:
        from dataclasses import FrozenInstanceError

        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    __delattr__ = __setattr__

    def __replace__(self: Any, /, **changes: Any) -> Any:
        return type(self)(**vars(self) | changes)


F = TypeVar("F", bound=Frozen)


def fields_of(cls: type[Frozen]) -> Mapping[str, _Field]:
    return cls._declared


def replace(original: F, /, **changes: Any) -> F:
    changed: F = Frozen.__replace__(original, **changes)
    return changed
