"""The message for each broken rule: what the rule demands, and the likely cause."""

from gemmini_sim._isa.decode import Kind, LoadSlot, Op, Space
from gemmini_sim._isa.encoding import Activation, Funct, Selector
from gemmini_sim._isa.extent import block_stride_limit, is_image_store, memory_rows
from gemmini_sim._isa.native_config import Dataflow, Element
from gemmini_sim._isa.rules import MAX_GAP, Rule, column_limit, misshapen
from gemmini_sim._native import view

_MAX_DIM = 64

_FIXED = {
    Rule.GAP: (
        f"a command comes 0 to {MAX_GAP:,} cycles after the one before",
        "is its gap an absolute cycle, or not a count of cycles at all?",
    ),
    Rule.LOAD_SLOT: ("the load slots are 0, 1 and 2", "mvin uses slot 0, mvin2 1 and mvin3 2"),
    Rule.TRANSPOSES: (
        "WS cannot transpose both A and B, and OS cannot transpose B alone",
        "the array has one transposer: use the other dataflow",
    ),
    Rule.OPERAND_SPACE: (
        "A, B and D must be in the scratchpad; the hardware hangs on one in the accumulator",
        "is bit 31 of an address set by mistake, or are two operands swapped?",
    ),
    Rule.LOAD_GARBAGE: (
        "an mvin cannot write to GARBAGE",
        "was a local address of -1 passed for an operand that is absent?",
    ),
    Rule.SHRUNK_ZEROS: (
        "a zero fill of the accumulator needs a load slot that is not shrunk",
        "is the DRAM address null by mistake, or the slot left over from a shrunk load?",
    ),
    Rule.ACCUMULATOR_REPEATS: (
        "pixel repeats cannot go to the accumulator",
        "is the load slot left over from a convolution's input?",
    ),
    Rule.POOL_WIDE: (
        "a pooling mvout stores the element type, such as int8, and not the accumulator's",
        "clear bit 29 of the address, or turn pooling off with config_st",
    ),
    Rule.STORE_AFTER_PRELOAD: (
        "an mvout of a preload's C cannot come before the compute: it hangs if none follows, "
        "and otherwise stores a result from later in the program",
        "is the compute missing, or after the mvout?",
    ),
    Rule.COMPUTE_BEHIND_LOAD: (
        "a compute hangs if it reads the rows of an mvin that is waiting for its own preload",
        "an mvin after the preload overwrites that preload's rows: move the mvins before it",
    ),
    Rule.ACTIVATION: (
        "the store activations are 0 to 4: none, ReLU, layernorm, iGELU and softmax",
        "softmax is config_st with activation 0, then CONFIG norm with the activation's top bit",
    ),
    Rule.D_OPERAND: (
        "D must be GARBAGE, because has_d_operand is false and the hardware would ignore it",
        "load the bias into the accumulator, and add the product to it",
    ),
    Rule.SCRATCHPAD_RESULT: (
        "C cannot be in the scratchpad, because has_scratchpad_results is false",
        "is bit 31 of its address missing? Write the result to the accumulator",
    ),
    Rule.FULL_WIDTH_READ: (
        "an mvout cannot read at full width, because has_full_width_reads is false",
        "clear bit 29 of the address, or use a configuration that has them",
    ),
    Rule.PIXEL_REPEATS: (
        "an mvin cannot repeat pixels, because has_first_layer_optimizations is false",
        "was this built with HAS_FIRST_LAYER_OPTIMIZATIONS?",
    ),
    Rule.POOLING: (
        "an mvout cannot pool, because has_max_pool is false",
        "pool on the host, or use a configuration that has it",
    ),
    Rule.NONLINEAR_ACTIVATION: (
        "there is no activation, because has_nonlinear_activations is false",
        "apply it on the host, or use a configuration that has them",
    ),
    Rule.SPLIT_ELEMENT: (
        "an mvin that adds or scales corrupts an element that lies across two bus requests",
        "align the address and the stride to the element's size",
    ),
    Rule.LOAD_OVER_RESULT: (
        "an mvin to a preload's C cannot come before the compute: it would land after the result",
        "move the mvin before the preload",
    ),
    Rule.ADDS_TOO_SOON: (
        "the array cannot add to an accumulator row that it wrote one or two cycles earlier; "
        "the hardware asserts, or drops the addition",
        "does C overlap the previous C by one or two rows, or is the C stride 0? "
        "Put a fence between the pairs",
    ),
    Rule.STATE_LOST: (
        "compute_accumulated cannot follow a compute in the other dataflow, "
        "which has overwritten the array's weights or sums",
        "start again with a preload and compute_preloaded",
    ),
    Rule.SUM_LEFT: (
        "WS cannot follow an OS compute whose C is GARBAGE: the array misses the next result, "
        "and hangs",
        "end the OS sum with a pair that has a real C",
    ),
    Rule.SCRATCHPAD_STORE: (
        "mvout_spad cannot write to the accumulator, or pool",
        "clear bit 31 of its destination, or turn pooling off with config_st",
    ),
    Rule.EARLY_ROW: (
        "on v0.7.2 with a scratchpad_read_delay of 1, an mvout from the scratchpad hangs",
        "store from the accumulator, or use master or a longer delay",
    ),
    Rule.LOAD_BEHIND_PRELOAD: (
        "an mvin to a preload's rows waits for it, and a preload waits for the next execute "
        "command, so a fence or a full load station between them hangs",
        "is the compute missing, or after the mvin?",
    ),
}


def _size_cause(count: int, unit: str, dim: int) -> str:
    if count == 0:
        return f"it has 0 {unit}: is this an empty edge tile, or an address with no size?"
    if count & (count - 1) == 0 and count <= _MAX_DIM:
        return f"{count} {unit} on a DIM {dim} machine: was this built for DIM {count}?"
    return f"{count} {unit} on a DIM {dim} machine: split it, or check that it is for this DIM"


def _funct(op: Op) -> tuple[str, str]:
    if op.funct not in set(Funct):
        return f"no command has function code {op.funct}", "is this for another accelerator?"
    return (
        f"{Funct(op.funct).name} (function code {op.funct}) came after v0.7.2",
        "use the preset chipyard, or set hardware_version to master",
    )


def _normalization(op: Op) -> tuple[str, str]:
    if op.kind == Kind.CONFIG_NORM and op.rs1 == Selector.NORM and op.rs2 == 0:
        return (
            "a CONFIG of type 3 is CONFIG norm, and has_normalizations is false",
            "an empty one is config_im2col from an old gemmini.h, such as onnxruntime-riscv's: "
            "rebuild with the header of Gemmini v0.7",
        )
    feature = "CONFIG norm" if op.kind == Kind.CONFIG_NORM else Activation(op.store.activation).name
    return (
        f"{feature} needs the normalisation unit, and has_normalizations is false",
        "was this built for a Gemmini with layernorm, iGELU and softmax?",
    )


def _operand_shape(op: Op) -> tuple[str, str]:
    dim = op.config.dim
    operands = (op.stationary, op.c) if op.kind == Kind.PRELOAD else (op.a, op.streamed)
    bad = next(operand for operand in operands if misshapen(operand, dim))
    size = (bad.columns, "columns") if 1 <= bad.rows <= dim else (bad.rows, "rows")
    return f"a matrix has 1 to {dim} rows and at most {dim} columns", _size_cause(*size, dim)


def _move_columns(op: Op) -> tuple[str, str]:
    columns, limit = op.local.columns, column_limit(op)
    is_wide, is_store = op.is_wide, op.kind == Kind.STORE
    element = Element(op.config.element).name.lower()
    wide_element = "int32" if op.config.element == Element.INT8 else "full-width fp32"
    move = "a pooling mvout" if is_store and is_image_store(op) else "a move"
    rule = f"{move} of {wide_element if is_wide else element} has 1 to {limit} columns"
    if columns == 0 or limit == op.config.dim:
        cause = _size_cause(columns, "columns", op.config.dim)
    else:
        cause = f"{columns} columns exceed the DMA's {op.config.dma_max_bytes} bytes a row"
    if is_wide and not is_store and columns > limit and op.element_bytes > op.config.element_bytes:
        cause += f" ({element} data for the accumulator needs a shrunk load slot)"
    return rule, cause


def _pool_shape(op: Op) -> tuple[str, str]:
    pooling = op.store.pooling
    memory = "scratchpad" if op.local.space == Space.SCRATCHPAD else "accumulator"
    return (
        f"pooling needs a window, and a tile and a result of 1 to {memory_rows(op)} pixels, "
        f"the size of the {memory}",
        f"config_st gave a window of {pooling.size}, a {pooling.tile_rows}x{pooling.tile_columns} "
        f"tile and a {pooling.pooled_rows}x{pooling.pooled_columns} result",
    )


def _dataflow(op: Op) -> tuple[str, str]:
    has, lacks = ("WS", "OS") if op.config.dataflow == Dataflow.WS else ("OS", "WS")
    return (
        f"config_ex chose the {lacks} dataflow, and this configuration has only {has}",
        f"the hardware would run it as {has}: use {has}, or configure dataflow 'both'",
    )


def _block_stride(op: Op, stride: int) -> tuple[str, str]:
    kept = stride % block_stride_limit(op)
    cut = "" if kept == stride else f", which the hardware's field cuts to {kept},"
    return (
        "an mvin's block stride is at least its rows, or its blocks overlap",
        f"config_ld gave slot {op.slot} a block stride of {stride}{cut} "
        f"for {op.local.rows} rows; it is normally DIM, {op.config.dim}",
    )


def explain(rule: Rule, op: Op) -> tuple[str, str]:
    """The rule that the current command breaks, and the likely cause."""
    dim, rows, slot = op.config.dim, op.local.rows, view(LoadSlot, op.loads, op.slot)
    match rule:
        case Rule.FUNCT:
            return _funct(op)
        case Rule.NORMALIZATION:
            return _normalization(op)
        case Rule.OPERAND_SHAPE:
            return _operand_shape(op)
        case Rule.MOVE_COLUMNS:
            return _move_columns(op)
        case Rule.POOL_SHAPE:
            return _pool_shape(op)
        case Rule.LOAD_ROWS:
            return f"an mvin has 1 to {dim} rows", _size_cause(rows, "rows", dim)
        case Rule.STORE_ROWS:
            return f"an mvout has 1 to {2 * dim - 1} rows", _size_cause(rows, "rows", dim)
        case Rule.DATAFLOW:
            return _dataflow(op)
        case Rule.BLOCK_STRIDE:
            return _block_stride(op, slot.block_stride)
        case Rule.REPEAT_WIDTH:
            return (
                f"repeated pixels must fit in one row of {dim} columns",
                f"slot {op.slot} repeats {op.local.columns} columns {slot.pixel_repeats} times: "
                "is it left over from a convolution's input?",
            )
    return _FIXED[rule]
