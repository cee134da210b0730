"""Encode moves and fences as commands. Each move follows the CONFIG that it needs."""

from dataclasses import replace

from gemmini_compiler._externs import FENCE
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import operands
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import types_of
from gemmini_compiler._ir.expressions import Const, Expr
from gemmini_compiler._ir.operands import dram_address, dram_stride, element_stride, word
from gemmini_compiler._ir.statements import Block, Command, Invoke
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_sim import Config
from gemmini_sim import _isa as isa
from gemmini_sim._isa import Funct, Selector

_LOADS = Funct.MVIN, Funct.MVIN2, Funct.MVIN3
_Setting = tuple[Expr, Expr]


def encode_moves(function: s.Function, config: Config) -> s.Function:
    nests = (rewrite((nest,), _Encoder(nest, config).rule) for nest in function.body)
    return replace(function, body=tuple(step for nest in nests for step in nest))


def flush_tlb(module: s.Module) -> s.Module:
    """Start with a FLUSH: Gemmini's TLB keeps its entries when the host changes a mapping."""
    commands = (each for function in module.functions for each in find(function.body, Command))
    flush, entry = Command(Funct.FLUSH), module.entry
    if entry.body[:1] == (flush,) or all(each.funct == Funct.FENCE for each in commands):
        return module
    return s.Module((*module.functions[:-1], replace(entry, body=(flush, *entry.body))))


def _scale(call: Invoke) -> float:
    scale = dict(call.options).get("scale", 1.0)
    assert isinstance(scale, float)
    return scale


class _Encoder:
    """Encodes one nest. Each distinct load setting gets a load slot, until the slots run out."""

    def __init__(self, nest: s.Stmt, config: Config) -> None:
        self._config = config
        self._narrow = types_of(config)[0]
        self._allocs = {each.buffer: each for each in find(nest, s.Allocate)}
        self._slots: dict[_Setting, int] = {}
        # A zero fill reads nothing, so it can borrow the setting of a plain load to its buffer.
        loads = (call for call in find(nest, Invoke) if call.name == "mvin")
        self._borrowed = {
            call.tiles[0].buffer: self._setting(call)
            for call in loads
            if call.tiles[0].buffer.dtype == call.tiles[1].buffer.dtype
        }

    def rule(self, statement: s.Stmt) -> Block | None:
        match statement:
            case s.Call(name, site) if name == FENCE:
                return (Command(Funct.FENCE, site=site),)
            case Invoke("mvin", (_, source)):
                return self._load(statement, self._setting(statement), dram_address(source))
            case Invoke("zero", (target,)):
                setting = self._borrowed.get(target.buffer) or self._setting(statement)
                return self._load(statement, setting, x.ZERO)
            case Invoke("mvout"):
                return self._store(statement, x.ZERO, x.ZERO)
            case Invoke("pool"):
                return self._pool(statement)
        return None

    def _setting(self, call: Invoke) -> _Setting:
        target, *sources = call.tiles
        layout = self._allocs[target.buffer].layout
        assert layout is not None
        has_blocks = target.buffer.shape[layout.column_dimension] > layout.block_columns
        block_stride = layout.strides[layout.column_dimension] if has_blocks else self._config.dim
        rs1 = word(
            (isa.SELECTOR, Selector.LOAD),
            (isa.SHRUNK, any(source.buffer.dtype != target.buffer.dtype for source in sources)),
            (isa.PIXEL_REPEATS, target.spans[0].count if len(target.spans) > 2 else 0),
            (isa.BLOCK_STRIDE, block_stride),
        )
        rs1 += isa.load_scale_field(_scale(call), self._config)
        return rs1, Const(dram_stride(sources[0]) if sources else 0)

    def _load(self, call: Invoke, setting: _Setting, address: Expr) -> Block:
        slot = self._slots.setdefault(setting, min(len(self._slots), len(_LOADS) - 1))
        operand = operands.local_operand(call.tiles[0], self._allocs[call.tiles[0].buffer])
        return (
            Command(Funct.CONFIG, setting[0] + word((isa.LOAD_SLOT, slot)), setting[1], call.site),
            Command(_LOADS[slot], address, operand, call.site),
        )

    def _store(self, call: Invoke, pooling: Expr, unused: Expr) -> Block:
        target, source = call.tiles
        activation = call.index_option("relu") * isa.Activation.RELU
        rs1 = word((isa.SELECTOR, Selector.STORE), (isa.STORE_ACTIVATION, activation)) + pooling
        scale = dict(call.options).get("scale_bits", operands.float_bits(_scale(call)))
        assert not isinstance(scale, float)
        rs2 = word((isa.STORE_STRIDE, dram_stride(target)), (isa.STORE_SCALE, scale))
        operand = operands.local_operand(source, self._allocs[source.buffer]) - unused
        operand += word((isa.FULL_WIDTH, target.buffer.dtype != self._narrow))
        return (
            Command(Funct.CONFIG, rs1, rs2, call.site),
            Command(Funct.MVOUT, dram_address(target), operand, call.site),
        )

    def _pool(self, call: Invoke) -> Block:
        target, source = call.tiles
        layout = self._allocs[source.buffer].layout
        assert layout is not None
        single = x.bounds(target.spans[0].count)[1] == 1
        width = 0 if single else element_stride(target, 0) // element_stride(target, 1)
        pooling = word(
            (isa.POOL_STRIDE, call.index_option("stride")),
            (isa.POOL_SIZE, call.index_option("size")),
            (isa.POOL_TOP, call.index_option("top")),
            (isa.POOL_LEFT, call.index_option("left")),
            (isa.POOL_IMAGE_COLUMNS, width),
            (isa.POOLED_ROWS, target.spans[0].count),
            (isa.POOLED_COLUMNS, target.spans[1].count),
            (isa.TILE_ROWS, source.spans[0].count),
            (isa.TILE_COLUMNS, layout.strides[-3]),
        )
        return self._store(call, pooling, unused=word((isa.ROWS, source.rows.count)))
