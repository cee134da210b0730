"""Parsing operations, in the generic form and in their custom forms.

xdsl's own operations are not used. It lacks many of linalg's, stops at the first that it does not
know, and rejects a matmul from i8 to i32.
"""

import re
import struct
from collections.abc import Callable
from typing import TypeVar

from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.mlir_lexer import MLIRTokenKind as Token

from gemmini_kernels._frontends.mlir.attributes import AttributeReader
from gemmini_kernels._frontends.mlir.syntax import DYNAMIC, Block, Op, Type
from gemmini_sim import GemminiError

MOST_NESTING = 64
MOST_OPERATIONS = 200_000
FUNCTIONS = "func.func", "util.func"
_Item = TypeVar("_Item")
_SHORT = {"module": "builtin.module", "return": "func.return", "call": "func.call"}
_SHORT |= {"func": "func.func", "util.return": "func.return", "util.call": "func.call"}
_SIMPLE = "arith", "math", "tensor", "memref", "bufferization", "func", "linalg"
"""Dialects whose usual syntax is operands and keywords, a colon, and types."""
_ALSO_SIMPLE = "cf.assert", "tosa.apply_scale", "vector.print", "gemmini.print"
_ROUNDING = re.compile(r"{\s*rounding_mode\s*=\s*(\w+)\s*}")
"""A bare word, which no other attribute is."""
_SLICING = "static_offsets", "static_sizes", "static_strides"
_BRACKETS = re.compile(r'"(?:[^"\\\n\v\f]++|\\["\\nt]|\\[0-9a-fA-F]{2})*+"|//[^\n]*|[][(){}"]')
_NEXT = re.compile(r'[}^]|\Z|%[\w.$:%, -]+=|"\w+\.[\w.]+"\(|(?:\w+\.\w|return\b|call\b)')
"""Matches the start of a line that does not continue the previous operation."""
_XDSL_ERRORS = VerifyException, ValueError, ArithmeticError, NotImplementedError, struct.error


def parse(text: str, name: str) -> list[Op]:
    """The file's top-level operations. An unknown custom form keeps only its name and results."""
    _check_nesting(text, name)
    parser = None
    try:
        parser = _Parser(text, name)
        return parser.file()
    except ParseError as error:
        position, message = error.span.start, error.msg
    except _XDSL_ERRORS as error:
        position, message = parser.pos if parser else 0, str(error)
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    near = text[position : position + 40].split("\n")[0]
    place = f"at {near!r}" if near else "at the end of the line"
    cause = "".join(filter(str.isprintable, message[:200]))
    raise GemminiError(f"{name}:{line}:{column}: {cause}, {place}")


def _check_nesting(text: str, name: str) -> None:
    depth = 0
    for found in _BRACKETS.finditer(text):
        first = text[found.start()]
        depth += (first in "([{") - (first in ")]}")
        # xdsl's lexer takes exponential time over a string that it cannot end.
        is_open = first == '"' and found.end() == found.start() + 1
        if is_open or depth > MOST_NESTING:
            line = text.count("\n", 0, found.start()) + 1
            fault = f"brackets nest over the limit of {MOST_NESTING} deep"
            fault = "a string is not closed, or has a bad escape" if is_open else fault
            raise GemminiError(f"{name}:{line}: {fault}")


class _Parser(AttributeReader):
    _count = 0
    _counted = 0, 1
    """The position of the last operation and its line number, from which counting resumes."""

    def file(self) -> list[Op]:
        ops = []
        while self._current_token.kind != Token.EOF:
            if self.token[0] in "#!":
                self._parse_alias_def()  # type: ignore[no-untyped-call]
            else:
                ops.append(self._op())
        return ops

    def _op(self) -> Op:
        self._count += 1
        if self._count > MOST_OPERATIONS:
            self.raise_error(f"there are more than the limit of {MOST_OPERATIONS:,} operations")
        position, line = self._counted
        self._counted = self.pos, line + self.text.count("\n", position, self.pos)
        op = Op("", self._counted[1], self._results())
        if name := self.parse_optional_str_literal():
            op.name = _SHORT.get(name, name)
            self._generic(op)
        else:
            name = self.expect(self.parse_optional_identifier, "expected an operation")
            op.name = _SHORT.get(name, name)
            if "." not in op.name:
                self.raise_error("expected an operation", self._counted[0])
            self._custom(op)
        self.parse_optional_location()
        return op

    def _results(self) -> list[str]:
        names = []
        for span, count in self._parse_op_result_list():
            if count > MOST_NESTING:
                self.raise_error(f"an operation has at most {MOST_NESTING} results", span)
            names += [span.text + (f"#{n}" if n else "") for n in range(count)]
        return names

    def _operand(self) -> str:
        operand = self.parse_unresolved_operand()
        return operand.span.text + (f"#{operand.index}" if operand.index else "")

    def _list(self, item: Callable[[], _Item]) -> list[_Item]:
        return self.parse_comma_separated_list(self.Delimiter.NONE, item)

    def _bracketed(self, item: Callable[[], _Item]) -> list[_Item]:
        return self.parse_comma_separated_list(self.Delimiter.PAREN, item)

    def _result_types(self) -> list[Type]:
        return self._bracketed(self._decorated) if self.token == "(" else self._list(self.type)

    def _decorated(self) -> Type:
        """Parse a type, and discard any attributes after it."""
        kind = self.type()
        self.dictionary()
        return kind

    def _signature(self, op: Op) -> None:
        op.operand_types = self._bracketed(self.type)
        self.parse_punctuation("->")
        op.types = self._result_types()

    def _arguments(self) -> dict[str, Type]:
        def argument() -> tuple[str, Type]:
            # A declaration gives types alone.
            name = self._operand() if self.token.startswith("%") else ""
            if name:
                self.parse_punctuation(":")
            kind = self._decorated()
            self.parse_optional_location()
            return name, kind

        start = self.pos
        arguments = self._bracketed(argument)
        if len(dict(arguments)) < len(arguments) and arguments[0][0]:
            self.raise_error("two arguments have one name", start)
        return dict(arguments)

    def _region(self, arguments: dict[str, Type] | None = None) -> Block:
        """Parse a region as one block. Only a branch, which is refused, could reach later ones."""
        self.parse_punctuation("{")
        block = Block(arguments or {})
        while not self.accept("}"):
            if self._parse_optional_token(Token.CARET_IDENT):
                declared = self._arguments() if self.token == "(" else {}
                block.arguments = block.arguments if block.ops else declared
                self.parse_punctuation(":")
            else:
                block.ops.append(self._op())
        return block

    def _generic(self, op: Op) -> None:
        op.operands = self._bracketed(self._operand)
        if self.token == "[":
            self.skip()
        if self.accept("<"):
            op.attributes = self.dictionary()
            self.parse_punctuation(">")
        if self.token == "(":
            op.body = next(iter(self._bracketed(self._region)), None)
        op.attributes |= self.dictionary()
        self.parse_punctuation(":")
        self._signature(op)

    def _custom(self, op: Op) -> None:
        dialect, _, own = op.name.partition(".")
        if op.name == "builtin.module" or op.name in FUNCTIONS:
            self._symbol(op)
        elif op.name == "arith.constant":
            self.dictionary()
            op.attributes["value"] = self.attribute()
        elif op.name == "memref.global":
            self._global(op)
        elif dialect == "linalg" and own not in ("yield", "index", "pack", "unpack", "softmax"):
            self._structured(op)
        elif dialect in _SIMPLE or op.name in _ALSO_SIMPLE:
            self._simple(op)
        else:
            while not self._at_next():
                self.skip()

    def _at_next(self) -> bool:
        """Whether this token lies beyond the operation that is being read."""
        position = self.pos
        while position and self.text[position - 1] in " \t":
            position -= 1
        begins_line = self.text[position - 1 : position] == "\n"
        return self.token in ("}", "") or (begins_line and bool(_NEXT.match(self.text, self.pos)))

    def _symbol(self, op: Op) -> None:
        op.attributes["sym_visibility"] = self.accept("public", "private", "nested")
        if name := self.parse_optional_symbol_name():
            op.attributes["sym_name"] = name.data
        arguments = self._arguments() if op.name in FUNCTIONS else {}
        if self.accept("->"):
            self._result_types()
        if self.accept("attributes"):
            self.dictionary()
        if self.token == "{":
            op.body = self._region(arguments)

    def _global(self, op: Op) -> None:
        self.parse_optional_str_literal()
        self.accept("constant")
        op.attributes["sym_name"] = self.parse_symbol_name().data
        self.parse_punctuation(":")
        kind = self.type()
        if self.accept("=") and not self.accept("uninitialized"):
            word = self.parse_keyword_in(("dense", "dense_resource"))
            op.attributes["initial_value"] = self.dense(kind, is_resource=word != "dense")
        self.dictionary()

    def _structured(self, op: Op) -> None:
        counts = {"ins": 0, "outs": 0}
        while True:
            if word := self.accept(*counts):
                counts[word] = self._typed_operands(op)
            elif self.token == "{":
                self._braces(op)
            elif self.token == "(":
                op.body = self._region(self._arguments())
            elif self.accept("->"):
                op.types = self._result_types()
            elif re.compile(r"\w+\s*=").match(self.text, self.pos):
                key = self.parse_identifier()
                self.parse_punctuation("=")
                op.attributes |= self.dictionary() if key == "attrs" else {key: self.attribute()}
            else:
                op.attributes["operandSegmentSizes"] = list(counts.values())
                return

    def _typed_operands(self, op: Op) -> int:
        self.parse_punctuation("(")
        if self.accept(")"):
            return 0
        operands = self._list(self._operand)
        self.parse_punctuation(":")
        start = self.pos
        types = self._list(self.type)
        if len(types) != len(operands):
            self.raise_error(f"{len(operands)} operands have {len(types)} types", start)
        self.parse_punctuation(")")
        op.operands += operands
        op.operand_types += types
        return len(operands)

    def _braces(self, op: Op) -> None:
        """A region, a dictionary, or the one operation of `linalg.map { arith.addf }`."""
        start = self.pos
        self.parse_punctuation("{")
        first = self.token
        if first.startswith(("arith.", "math.")):
            op.attributes["payload"] = self.parse_identifier()
            self.dictionary()
            self.parse_punctuation("}")
            return
        self._resume_from(start)
        if first.startswith(("^", "%")) or first.endswith(".yield"):
            op.body = self._region()
        else:
            op.attributes |= self.dictionary()

    def _simple(self, op: Op) -> None:
        key = "words"
        while self.token != ":" and not self._at_next():
            if self.token.startswith("%"):
                op.operands.append(self._operand())
            elif mode := _ROUNDING.match(self.text, self.pos):
                op.attributes["rounding_mode"] = mode[1]
                self.skip()
            elif self.token == "{":
                self._braces(op)
            elif self.token == "[" and op.name.endswith(("_slice", ".subview")):
                op.attributes[next((n for n in _SLICING if n not in op.attributes), key)] = (
                    self._sizes(op)
                )
            elif self.token == "[":
                op.attributes[key] = self._sizes(op)
            elif op.name == "cf.assert" and self.token.startswith('"'):
                op.attributes["msg"] = self.parse_str_literal()
            elif self.token == "loc":
                return
            elif symbol := self.parse_optional_symbol_name():
                op.attributes["callee" if op.name == "func.call" else "name"] = symbol.data
            elif self._current_token.kind == Token.INTEGER_LIT:
                op.attributes["dim"] = self.parse_integer()
            else:
                word = self._consume_token().text
                op.attributes.setdefault("predicate", word.strip('"'))
                key = f"static_{word}"
        if self.accept(":"):
            self._simple_types(op)

    def _sizes(self, op: Op) -> list[object]:
        """Integers and lists of them. As in the generic form, an operand joins the others."""

        def item() -> object:
            if self.token == "[":
                return self._sizes(op)
            if not self.token.startswith("%"):
                return self.parse_integer()
            op.operands.append(self._operand())
            return DYNAMIC

        return self.parse_comma_separated_list(self.Delimiter.SQUARE, item)

    def _simple_types(self, op: Op) -> None:
        if self.token == "(":
            self._signature(op)
            return
        types = [self.type()]
        while self.accept(",", "to", "into", "->"):
            types.append(self.type())
        if op.name in ("func.return", "linalg.yield"):
            op.operand_types = types
        elif not op.name.endswith((".dim", ".extract", ".load")):
            op.types = types[-1:]
