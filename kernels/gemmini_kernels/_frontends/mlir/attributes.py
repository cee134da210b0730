"""Types and attributes, read by xdsl and turned into plain data.

Dense constants are read here instead: xdsl would spell out a splat of any size, and makes an object
of every element. Locations are skipped, since they may name aliases that come later.
"""

import re
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind as Token

from gemmini_compiler._ir import is_float, storage
from gemmini_kernels._frontends.mlir.syntax import Literal, Type
from gemmini_sim import GemminiError

_DENSE = re.compile(r'(?:"[^"\n]*"|//[^\n]*|[^">])*+')
_RESOURCE = re.compile(r'([\w.$-]+|"[^"\n]*")\s*:\s*"0x([0-9a-fA-F]*)"')
_ALIGNMENT_DIGITS = 8
"""A resource begins with its alignment, in four bytes."""
_SCALARS = builtin.IntegerType, builtin.IndexType, builtin.AnyFloat


class _Wrapped(Data[Any]):
    """Carries a `Literal` through xdsl's arrays, dictionaries and aliases."""

    name = "gemmini.literal"

    @classmethod
    def parse_parameter(cls, parser: Any) -> Any:
        raise TypeError("it has no syntax of its own")

    def print_parameter(self, printer: Any) -> None:
        printer.print_string(self.data.type.text)


class AttributeReader(Parser):
    def __init__(self, text: str, name: str) -> None:
        code, _, metadata = text.partition("\n{-#")
        self.text = code
        self._resources = {key.strip('"'): data for key, data in _RESOURCE.findall(metadata)}
        self._plain: dict[int, tuple[Attribute, Any]] = {}
        super().__init__(Context(allow_unregistered=True), code, name)

    @property
    def token(self) -> str:
        return self._current_token.text

    def accept(self, *words: str) -> str | None:
        """Take the next token if it is one of `words`."""
        return self._consume_token().text if self.token in words else None

    def skip(self) -> None:
        """Skip one token or, if it opens a bracket, everything through the closing bracket."""
        depth = 0
        while True:
            if self._current_token.kind == Token.EOF:
                self.raise_error("the file ends too soon")
            word = self._consume_token().text
            depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
            if depth <= 0:
                return

    def parse_optional_location(self) -> builtin.UnknownLoc | None:
        if not self.accept("loc"):
            return None
        self.skip()
        return builtin.UnknownLoc()

    def type(self) -> Type:
        start = self.pos
        parsed = _type(self.parse_type())
        return replace(parsed, text=parsed.text or self.text[start : self.pos].split("\n")[0][:80])

    def attribute(self) -> Any:
        return self._to_plain(self.parse_attribute())

    def dictionary(self) -> dict[str, Any]:
        """Parse an optional attribute dictionary."""
        entries = self.parse_optional_dictionary_attr_dict()
        return {key: self._to_plain(value) for key, value in entries.items()}

    def _to_plain(self, attribute: Attribute) -> Any:
        # Aliases may share one attribute any number of times.
        if id(attribute) not in self._plain:
            self._plain[id(attribute)] = attribute, self._convert(attribute)
        return self._plain[id(attribute)][1]

    def _convert(self, attribute: Attribute) -> Any:
        match attribute:
            case builtin.IntegerAttr() | builtin.FloatAttr():
                kind, number = _type(attribute.type), attribute.value.data
                return Literal(kind, lambda: _numbers([repr(number)], kind))
            case builtin.ArrayAttr():
                return [self._element(each) for each in attribute.data]
            case builtin.DenseArrayBase():
                return list(attribute.get_values())
            case builtin.SymbolRefAttr():
                return attribute.root_reference.data
            case builtin.UnregisteredAttr():
                return attribute.value.data.strip()
            case builtin.StringAttr() | builtin.AffineMapAttr() | _Wrapped():
                return attribute.data
        return None

    def _element(self, attribute: Attribute) -> Any:
        if isinstance(attribute, builtin.IntegerAttr):
            return attribute.value.data
        return self._to_plain(attribute)

    def _parse_builtin_dense_attr(self) -> Any:
        return _Wrapped(self.dense(None))

    def _parse_builtin_dense_resource_attr(self) -> Any:
        return _Wrapped(self.dense(None, is_resource=True))

    def dense(self, kind: Type | None, *, is_resource: bool = False) -> Literal:
        """Parse the `<...>` after `dense`, and then `: type` unless `kind` is given."""
        start = self.pos + 1
        found = _DENSE.match(self.text, start)
        if self.token != "<" or not found:
            self.raise_error("expected <")
        self._resume_from(found.end())
        self.parse_punctuation(">")
        if kind is None:
            self.parse_punctuation(":")
            kind = self.type()
        text, known = found[0].strip(), kind
        if not is_resource:
            return Literal(known, cache(lambda: _elements(text, known)))
        if data := self._resources.get(text.strip('"')):
            return Literal(known, cache(lambda: _bytes(data[_ALIGNMENT_DIGITS:], known)))
        return Literal(known, lambda: None)


def _type(parsed: Attribute) -> Type:
    if isinstance(parsed, _SCALARS):
        return Type(str(parsed), "scalar", str(parsed))
    if isinstance(parsed, builtin.UnrankedTensorType | builtin.UnrankedMemRefType):
        kind = "tensor" if isinstance(parsed, builtin.UnrankedTensorType) else "memref"
        return Type(str(parsed), kind, str(parsed.element_type), is_ranked=False)
    if not isinstance(parsed, builtin.TensorType | builtin.MemRefType | builtin.VectorType):
        return Type("", "other")
    is_memref = isinstance(parsed, builtin.MemRefType)
    layout = getattr(parsed, "layout" if is_memref else "encoding", builtin.NoneAttr())
    # A strided layout only describes a subview, whose elements its own operation gives.
    plain = isinstance(layout, builtin.NoneAttr | builtin.StridedLayoutAttr)
    if not (plain and isinstance(parsed.element_type, _SCALARS)):
        return Type("", "other")
    sizes = tuple(None if size < 0 else size for size in parsed.get_shape())
    kind, element = "memref" if is_memref else "tensor", str(parsed.element_type)
    text = "".join(f"{'?' if size is None else size}x" for size in sizes)
    return Type(f"{kind}<{text}{element}>", kind, element, sizes)


def _elements(text: str, kind: Type) -> NDArray[Any]:
    if text.startswith('"0x'):
        return _bytes(text[3:-1], kind)
    text = re.sub(r"//[^\n]*|\s+", "", text)
    words = text.replace("[", "").replace("]", "").split(",")
    shape = kind.shape() if "[" in text else ()
    if len(words) != prod(shape) or re.sub(r"[^][,]+", "", text) != _brackets(shape):
        raise GemminiError(f"its {len(words):,} elements do not have the shape of {kind.text}")
    return _numbers(words, kind)


def _brackets(shape: tuple[int, ...]) -> str:
    """A literal of this shape, without its numbers."""
    return f"[{','.join([_brackets(shape[1:])] * shape[0])}]" if shape else ""


def _bytes(digits: str, kind: Type) -> NDArray[Any]:
    count = prod(kind.shape())
    try:
        array = np.frombuffer(bytes.fromhex(digits), storage(kind.dtype))
    except ValueError:
        raise GemminiError(f"its hexadecimal data is not that of a {kind.text}") from None
    if kind.element == "i1" and array.size != count:
        array = np.unpackbits(array.view(np.uint8), bitorder="little")[:count]
    if array.size not in (1, count):
        raise GemminiError(f"it has {array.size:,} elements, and {kind.text} has {count:,}")
    return array.view(np.uint8) > 0 if kind.element == "i1" else array


def _numbers(words: list[str], kind: Type) -> NDArray[Any]:
    try:
        if is_float(kind.dtype):
            return _floats(words, kind.dtype)
        return _integers(words, kind)
    except (ValueError, OverflowError) as error:
        raise GemminiError(f"an element is not an {kind.element}: {str(error)[:100]}") from None


def _integers(words: list[str], kind: Type) -> NDArray[Any]:
    dtype, truths = storage(kind.dtype), {"true": "1", "false": "0"}
    bits = 1 if kind.element == "i1" else 8 * dtype.itemsize
    numbers = [int(truths.get(word, word), 16 if "x" in word else 10) for word in words]
    for number in (min(numbers), max(numbers)):
        # A signless integer may be written as signed or as unsigned.
        if not -(1 << bits - 1) <= number < 1 << bits:
            raise ValueError(number)
    return np.array([number % (1 << bits) for number in numbers], f"u{dtype.itemsize}").view(dtype)


def _floats(words: list[str], dtype: str) -> NDArray[Any]:
    """A hexadecimal word gives a float's bits."""
    with np.errstate(over="ignore"):
        wide = np.array([0 if "x" in word else float(word) for word in words])
        array = wide.astype("float32" if dtype == "bfloat16" else dtype)
    bits = array.view(f"u{array.itemsize}")
    if dtype == "bfloat16":
        array = bits = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
    for n, word in enumerate(words):
        if "x" in word:
            bits[n] = int(word, 16)
    return array
