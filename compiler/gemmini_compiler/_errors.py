"""The compiler's exception, and the checks that several entry points share."""

from typing import Any

from gemmini_sim import GemminiError


class CompileError(GemminiError):
    """A tensor expression or a schedule that cannot be compiled."""


def positive(value: Any, what: str) -> int:
    """`value` as an int, if it is a whole number above zero."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise CompileError(f"{what} is {value!r}; it must be a positive integer")
    return int(value)


def identifier(name: Any) -> str:
    """`name`, if it is valid in the IR's text and in generated code."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise CompileError(f"{name!r} is not a name: use ASCII letters, digits and underscores")
    return name
