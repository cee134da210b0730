"""C's integer constant expressions, after macro expansion."""

import operator
import re
from collections import deque
from collections.abc import Callable, Iterable

from gemmini_sim._errors import GemminiError

MOST_NESTING = 64

_INTEGER = re.compile(r"(0x[0-9a-f]{1,16}|0b[01]{1,64}|0[0-7]{0,22}|[1-9][0-9]{0,19})[ul]{0,3}")
_INTEGER_TYPE = re.compile(r"int|long|unsigned|signed|size_t|u?int(32|64)_t")


def _divide(left: int, right: int) -> int:
    if right == 0:
        raise GemminiError("it divides by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _shift_count(count: int) -> int:
    if not 0 <= count < 64:
        raise GemminiError(f"it shifts by {count}")
    return count


_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << _shift_count(b), ">>": lambda a, b: a >> _shift_count(b)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - _divide(a, b) * b},
]
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}
_UNARY: dict[str, Callable[[int], int]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
}


class _Parser:
    """Evaluates as it parses. `live` is false in an operand that C would not evaluate."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = deque(tokens)

    def _peek(self) -> str:
        return self._tokens[0] if self._tokens else ""

    def expect(self, wanted: str) -> None:
        """Consume the token `wanted`. The empty string stands for the end of the expression."""
        if (found := self._peek()) != wanted:
            raise GemminiError(f"{found[:40]!r} is unexpected" if found else f"expected {wanted!r}")
        if wanted:
            self._tokens.popleft()

    def conditional(self, live: bool, depth: int) -> int:
        condition = self._binary(0, live, depth)
        if self._peek() != "?":
            return condition
        self.expect("?")
        chosen = self.conditional(live and bool(condition), depth + 1)
        self.expect(":")
        otherwise = self.conditional(live and not condition, depth + 1)
        return chosen if condition else otherwise

    def _binary(self, lowest: int, live: bool, depth: int) -> int:
        left = self._operand(live, depth)
        while (level := _PRECEDENCE.get(self._peek(), -1)) >= lowest:
            symbol = self._tokens.popleft()
            decided = symbol == ("||" if left else "&&")
            right = self._binary(level + 1, live and not decided, depth + 1)
            left = int(_LEVELS[level][symbol](left, right)) if live else 0
            if left.bit_length() > 64:
                raise GemminiError("it overflows 64 bits")
        return left

    def _operand(self, live: bool, depth: int) -> int:
        if depth > MOST_NESTING:
            raise GemminiError(f"it is nested more than {MOST_NESTING} deep")
        if not self._tokens:
            raise GemminiError("an operand is missing")
        token = self._tokens.popleft()
        if token in _UNARY:
            return int(_UNARY[token](self._operand(live, depth + 1)))
        if token == "(" and _INTEGER_TYPE.fullmatch(self._peek()):
            while _INTEGER_TYPE.fullmatch(self._peek()):
                self._tokens.popleft()
            self.expect(")")
            return self._operand(live, depth + 1)
        if token == "(":
            value = self.conditional(live, depth + 1)
            self.expect(")")
            return value
        if match := _INTEGER.fullmatch(token.lower()):
            return int(match[1], 8 if match[1].isdigit() and match[1][0] == "0" else 0)
        if token.isidentifier():
            raise GemminiError(f"{token[:40]} has no value in this file (#include is not followed)")
        raise GemminiError(f"{token[:40]!r} is not an integer")


def evaluate(tokens: Iterable[str]) -> int:
    parser = _Parser(tokens)
    value = parser.conditional(True, 0)
    parser.expect("")
    return value
