"""As much of the C preprocessor as one header of constants needs."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gemmini_sim._config.expressions import MOST_NESTING, evaluate
from gemmini_sim._errors import GemminiError

_MOST_EXPANDED_TOKENS = 200_000

# A backslash and a newline join two lines. This marks the place until lines have been counted.
_SPLICE = "\0"
_COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?(\*/|\Z)|//[^\n]*|"(?:\\[^\n]|[^"\\\n])*"?|'(?:\\[^\n]|[^'\\\n])'""", re.DOTALL
)
_TOKEN = re.compile(r"[0-9][\w.]*|\w+|<<|>>|[<>=!]=|&&|\|\||\S")
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)(.*)")
_DEFINITION = re.compile(r"\s*([A-Za-z_]\w*)(?:\(([^)]*)\))?(.*)")
_DEFINED = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_IGNORED = {"", "include", "pragma", "warning", "line"}


@dataclass(frozen=True)
class Macro:
    body: list[str]
    parameters: list[str] | None
    line: int = field(compare=False)


@dataclass
class _Conditional:
    line: int
    active: bool
    settled: bool
    """No later branch can be taken."""


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Logical lines without comments, each with the number of its first line in the file."""

    def blank(match: re.Match[str]) -> str:
        if match[1] == "":
            line = 1 + sum(text.count(end, 0, match.start()) for end in ("\n", _SPLICE))
            raise GemminiError(f"line {line}: this comment is never closed")
        if match[0].startswith("/"):
            return " " + _SPLICE * (match[0].count("\n") + match[0].count(_SPLICE))
        return match[0]

    text, number = re.sub(r"\\[ \t]*\n", _SPLICE, text), 1
    for line in _COMMENT_OR_LITERAL.sub(blank, text).split("\n"):
        yield number, line.replace(_SPLICE, "")
        number += 1 + line.count(_SPLICE)


def _arguments(name: str, tokens: deque[str]) -> list[list[str]]:
    """Consume a macro call's bracketed arguments, and return the tokens of each."""
    arguments: list[list[str]] = [[]]
    tokens.popleft()
    depth = 0
    while tokens:
        token = tokens.popleft()
        depth += (token == "(") - (token == ")")
        if depth < 0:
            return arguments
        if token == "," and depth == 0:
            arguments.append([])
        else:
            arguments[-1].append(token)
    raise GemminiError(f"the call of {name} lacks ')'")


class Source:
    """A file's macros as they stand at its end, and the tokens of its active code."""

    def __init__(self, text: str) -> None:
        self.macros: dict[str, Macro] = {}
        self.redefined: set[str] = set()
        self.code: list[str] = []
        self._open: list[_Conditional] = []
        self._budget = _MOST_EXPANDED_TOKENS
        for number, line in _lines(text):
            if directive := _DIRECTIVE.match(line):
                try:
                    self._run_directive(directive[1], directive[2], number)
                except GemminiError as error:
                    raise GemminiError(f"line {number}: #{directive[1][:40]}: {error}") from error
            elif self._active:
                self.code += _TOKEN.findall(line)
        if self._open:
            raise GemminiError(f"line {self._open[-1].line}: no #endif closes this conditional")

    @property
    def _active(self) -> bool:
        return not self._open or self._open[-1].active

    def _run_directive(self, directive: str, rest: str, line: int) -> None:
        if directive in ("if", "ifdef", "ifndef"):
            self._open.append(_Conditional(line, active=False, settled=not self._active))
            self._branch(directive, rest)
        elif directive in ("elif", "elifdef", "elifndef", "else", "endif"):
            if not self._open:
                raise GemminiError("no #if comes before it")
            if directive == "endif":
                self._open.pop()
            else:
                self._branch(directive, rest)
        elif self._active and directive in ("define", "undef"):
            self._define(directive, rest, line)
        elif self._active and directive not in _IGNORED:
            raise GemminiError(rest.strip()[:200] if directive == "error" else "no such directive")

    def _branch(self, directive: str, condition: str) -> None:
        conditional = self._open[-1]
        conditional.active = not conditional.settled and self._holds(directive, condition)
        conditional.settled |= conditional.active

    def _holds(self, directive: str, condition: str) -> bool:
        if directive == "else":
            return True
        if directive.endswith("def"):
            return (condition.strip() in self.macros) != directive.endswith("ndef")
        condition = _DEFINED.sub(lambda m: f" {int((m[1] or m[2]) in self.macros)} ", condition)
        tokens = self.expand(_TOKEN.findall(condition))
        return bool(evaluate("0" if token.isidentifier() else token for token in tokens))

    def _define(self, directive: str, rest: str, line: int) -> None:
        if not (match := _DEFINITION.match(rest)):
            raise GemminiError("the macro has no name")
        name, parameters, body = match.groups()
        earlier = self.macros.pop(name, None)
        if directive == "define":
            names = None if parameters is None else [p.strip() for p in parameters.split(",")]
            self.macros[name] = Macro(_TOKEN.findall(body), names, line)
            if earlier not in (None, self.macros[name]):
                self.redefined.add(name)

    def _count_tokens(self, tokens: int) -> None:
        self._budget -= tokens
        if self._budget < 0:
            raise GemminiError(f"macros expand to more than {_MOST_EXPANDED_TOKENS:,} tokens")

    def expand(self, tokens: Sequence[str], inside: tuple[str, ...] = ()) -> list[str]:
        """Expand macros as C does. `inside` names those that are already being expanded."""
        if len(inside) > MOST_NESTING:
            raise GemminiError(f"macros are nested more than {MOST_NESTING} deep")
        self._count_tokens(len(tokens))
        pending, result = deque(tokens), []
        while pending:
            name = pending.popleft()
            macro = None if name in inside else self.macros.get(name)
            if macro and macro.parameters is None:
                result += self.expand(macro.body, (*inside, name))
            elif macro and pending and pending[0] == "(":
                body = self._substitute(name, _arguments(name, pending), inside)
                result += self.expand(body, (*inside, name))
            else:
                result.append(name)
        return result

    def _substitute(
        self, name: str, arguments: list[list[str]], inside: tuple[str, ...]
    ) -> list[str]:
        macro = self.macros[name]
        parameters = macro.parameters or []
        if len(arguments) != len(parameters):
            raise GemminiError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        # An argument may call the same macro, so it adds a nesting level with no name.
        values = {
            parameter: self.expand(argument, (*inside, ""))
            for parameter, argument in zip(parameters, arguments, strict=True)
        }
        pieces = [values.get(token, [token]) for token in macro.body]
        self._count_tokens(sum(len(piece) + 1 for piece in pieces))
        return [token for piece in pieces for token in piece]
