"""Encode intrinsics as RoCC commands. What is left is loops, calls and integer arithmetic."""

import struct
from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import FENCE
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Const, Expr, Scope
from gemmini_compiler._ir.statements import Block, Command, Invoke, Tile
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_compiler._passes.rows import block_grid
from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct, Selector

_LOADS = Funct.MVIN, Funct.MVIN2, Funct.MVIN3
_Words = tuple[Expr, Expr]


def encode_commands(function: s.Function, config: Config) -> s.Function:
    for store in find(function.body, s.Store):
        if store.buffer in (*function.parameters, *function.workspace):
            raise CompileError(
                f"{store.buffer.name} is computed by scalar loops, and only the accelerator runs "
                "kernels: stage its operands, accumulate its sum and tensorize its inner loops"
            )
    body = tuple(step for nest in function.body for step in _Encoder(nest, config).encode())
    return replace(function, body=body)


def _word(*fields: tuple[e.Field, Expr | int]) -> Expr:
    """Fields side by side. A sum, unlike an OR, folds with the address arithmetic inside it."""
    for field, value in fields:
        if isinstance(value, int) and value >> field.width:
            raise CompileError(f"a stride of {value} does not fit in its {field.width}-bit field")
    return x.affine((x.as_expr(value), 1 << field.low) for field, value in fields)


def _bytes(indices: tuple[Expr | int, ...], buffer: x.Buffer) -> Expr:
    return x.flatten(indices, buffer.shape) * x.ELEMENT_BYTES[buffer.dtype]


def _address(tile: Tile) -> Expr:
    return x.Address(tile.buffer) + _bytes(tile.origin, tile.buffer)


def _stride(tile: Tile) -> int:
    return x.bounds(_bytes(tile.row_step, tile.buffer))[0]


class _Encoder:
    """Encodes one nest. A register that keeps one setting throughout is set once, before it."""

    def __init__(self, nest: s.Stmt, config: Config) -> None:
        self._nest = nest
        self._garbage = _word(
            (e.LOCAL_ADDRESS, e.GARBAGE), (e.COLUMNS, config.dim), (e.ROWS, config.dim)
        )
        self._homes = {each.buffer: each for each in find(nest, s.Allocate)}
        loaded = [call.tiles[0].buffer for call in find(nest, Invoke) if call.name == "mvin"]
        self._slots = {buffer: min(n, len(_LOADS) - 1) for n, buffer in enumerate(loaded)}
        self._settings: dict[object, dict[_Words, Command]] = {}
        for call in find(nest, Invoke):
            register, words = self._setting(call)
            command = Command(Funct.CONFIG, *words, call.site)
            self._settings.setdefault(register, {})[words] = command

    def encode(self) -> Block:
        hoisted = [c for each in self._settings.values() if len(each) == 1 for c in each.values()]
        return *hoisted, *rewrite((self._nest,), self._rule)

    def _rule(self, statement: s.Stmt) -> Block | None:
        match statement:
            case s.Allocate(_, body):
                return body
            case s.Call(name, site) if name == FENCE:
                return (Command(Funct.FENCE, site=site),)
            case Invoke():
                register, words = self._setting(statement)
                settings = self._settings[register]
                setup = [settings[words]] if len(settings) > 1 else []
                return *setup, *self._commands(statement)
        return None

    def _setting(self, call: Invoke) -> tuple[object, _Words]:
        """The configuration register that an intrinsic depends on, and what it must hold."""
        target, source = call.tiles[:2]
        if call.name == "mvin":
            slot, layout = self._slots[target.buffer], self._homes[target.buffer].layout
            assert layout is not None
            rs1 = _word(
                (e.SELECTOR, Selector.LOAD),
                (e.LOAD_SLOT, slot),
                (e.BLOCK_STRIDE, layout.pitch),
                (e.LOAD_SCALE, e.ONE),
            )
            return (Selector.LOAD, slot), (rs1, Const(_stride(source)))
        if call.name == "mvout":
            (scale,) = struct.unpack("<I", struct.pack("<f", dict(call.options).get("scale", 1.0)))
            activation = call.index_option("relu") * e.Activation.RELU
            return Selector.STORE, (
                _word((e.SELECTOR, Selector.STORE), (e.STORE_ACTIVATION, activation)),
                _word((e.STORE_STRIDE, _stride(target)), (e.STORE_SCALE, scale)),
            )
        rs1 = _word(
            (e.SELECTOR, Selector.EXECUTE),
            (e.WEIGHT_STATIONARY, 1),
            (e.A_STRIDE, 1),
            (e.EXECUTE_SCALE, e.ONE),
        )
        return Selector.EXECUTE, (rs1, _word((e.C_STRIDE, 1)))

    def _commands(self, call: Invoke) -> Block:
        target, source = call.tiles[:2]
        if call.name == "mvin":
            funct = _LOADS[self._slots[target.buffer]]
            return (Command(funct, _address(source), self._operand(target), call.site),)
        if call.name == "mvout":
            raw = _word((e.FULL_WIDTH, int(target.buffer.dtype == "int32")))
            return (Command(Funct.MVOUT, _address(target), self._operand(source) + raw, call.site),)
        c, a, b = map(self._operand, call.tiles)
        c += _word((e.ACCUMULATE, call.index_option("adds")))
        kept, fresh = (
            (Command(Funct.PRELOAD, weights, c, call.site), Command(f, a, self._garbage, call.site))
            for weights, f in (
                (self._garbage, Funct.COMPUTE_ACCUMULATED),
                (b, Funct.COMPUTE_PRELOADED),
            )
        )
        return (s.If(call.index_option("keeps"), kept, fresh),)

    def _operand(self, tile: Tile) -> Expr:
        home = self._homes[tile.buffer]
        layout = home.layout
        assert layout is not None
        assert home.row is not None
        blocked = layout.row_dimension, layout.column_dimension
        top, left = (tile.origin[n] for n in blocked)
        others = [index for n, index in enumerate(tile.origin) if n not in blocked]
        grid = block_grid(tile.buffer, layout)
        down, within = (top // layout.block_rows, top % layout.block_rows)
        if grid[-2] == 1:
            down, within = x.ZERO, top
        block = x.flatten([*others, down, left // layout.block_columns], grid)
        return _word(
            (e.ROW, home.row + block * layout.pitch + within),
            (e.IN_ACCUMULATOR, int(tile.buffer.scope == Scope.ACCUMULATOR)),
            (e.COLUMNS, tile.columns),
            (e.ROWS, tile.rows),
        )
