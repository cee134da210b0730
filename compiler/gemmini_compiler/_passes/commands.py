"""Encode the moves and the fence as commands, each move after the configuration that it needs."""

from dataclasses import replace

from gemmini_compiler._externs import FENCE
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Const, Expr
from gemmini_compiler._ir.operands import dram_address, dram_stride, float_bits, local_operand, word
from gemmini_compiler._ir.statements import Block, Command, Invoke
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct, Selector

_LOADS = Funct.MVIN, Funct.MVIN2, Funct.MVIN3


def encode_moves(function: s.Function, config: Config) -> s.Function:
    body = tuple(step for nest in function.body for step in _Encoder(nest).encode())
    return replace(function, body=body)


class _Encoder:
    def __init__(self, nest: s.Stmt) -> None:
        self._nest = nest
        self._homes = {each.buffer: each for each in find(nest, s.Allocate)}
        self._slots: dict[tuple[Expr, Expr], int] = {}

    def encode(self) -> Block:
        return rewrite((self._nest,), self._rule)

    def _rule(self, statement: s.Stmt) -> Block | None:
        match statement:
            case s.Call(name, site) if name == FENCE:
                return (Command(Funct.FENCE, site=site),)
            case Invoke("mvin"):
                return self._load(statement)
            case Invoke("mvout"):
                return self._store(statement)
        return None

    def _load(self, call: Invoke) -> Block:
        target, source = call.tiles
        home = self._homes[target.buffer]
        assert home.layout is not None
        rs1 = word(
            (e.SELECTOR, Selector.LOAD),
            (e.BLOCK_STRIDE, home.layout.strides[home.layout.column_dimension]),
            (e.LOAD_SCALE, e.ONE),
        )
        rs2 = Const(dram_stride(source))
        slot = self._slots.setdefault((rs1, rs2), min(len(self._slots), len(_LOADS) - 1))
        return (
            Command(Funct.CONFIG, rs1 + word((e.LOAD_SLOT, slot)), rs2, call.site),
            Command(_LOADS[slot], dram_address(source), local_operand(target, home), call.site),
        )

    def _store(self, call: Invoke) -> Block:
        target, source = call.tiles
        scale = dict(call.options).get("scale", 1.0)
        assert isinstance(scale, float)
        activation = call.index_option("relu") * e.Activation.RELU
        rs1 = word((e.SELECTOR, Selector.STORE), (e.STORE_ACTIVATION, activation))
        rs2 = word((e.STORE_STRIDE, dram_stride(target)), (e.STORE_SCALE, float_bits(scale)))
        operand = local_operand(source, self._homes[source.buffer])
        operand += word((e.FULL_WIDTH, int(target.buffer.dtype == "int32")))
        return (
            Command(Funct.CONFIG, rs1, rs2, call.site),
            Command(Funct.MVOUT, dram_address(target), operand, call.site),
        )
