"""The rules that a command must obey.

A command that breaks a rule would assert, hang or corrupt data in hardware. No model sees one, so
the models may rely on every limit here. `explain` has the message for each rule.
"""

from enum import IntEnum

from gemmini_sim._config import Config
from gemmini_sim._isa import array_rules, claims, extent
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.claims import Claim, meet
from gemmini_sim._isa.decode import LOAD_SLOTS, Kind, Op, Operand, Space, selects_weight_stationary
from gemmini_sim._isa.encoding import Activation, Funct, get
from gemmini_sim._isa.lint import Lint, lint_command
from gemmini_sim._isa.native_config import Element
from gemmini_sim._native import Record, Span, attach_zeros, compiled, inlined, items, outlined

MAX_GAP = 2**32
"""The longest pause of the host, in cycles. It keeps every clock far from overflow."""


class Rule(IntEnum):
    NONE = 0
    GAP = 1
    FUNCT = 2
    NORMALIZATION = 3
    LOAD_SLOT = 4
    TRANSPOSES = 5
    OPERAND_SPACE = 6
    OPERAND_SHAPE = 7
    LOAD_ROWS = 8
    STORE_ROWS = 9
    MOVE_COLUMNS = 10
    LOAD_GARBAGE = 11
    BLOCK_STRIDE = 12
    SHRUNK_ZEROS = 13
    ACCUMULATOR_REPEATS = 14
    REPEAT_WIDTH = 15
    POOL_WIDE = 16
    POOL_SHAPE = 17
    STORE_AFTER_PRELOAD = 18
    LOAD_BEHIND_PRELOAD = 19
    COMPUTE_BEHIND_LOAD = 20
    ACTIVATION = 21
    DATAFLOW = 22
    D_OPERAND = 23
    SCRATCHPAD_RESULT = 24
    FULL_WIDTH_READ = 25
    PIXEL_REPEATS = 26
    POOLING = 27
    NONLINEAR_ACTIVATION = 28
    SPLIT_ELEMENT = 29
    LOAD_OVER_RESULT = 30
    ADDS_TOO_SOON = 31
    STATE_LOST = 32
    SUM_LEFT = 33
    SCRATCHPAD_STORE = 34
    EARLY_ROW = 35


class BlockedLoad(Record):
    """The claim of a load command that is waiting for a preload."""

    first: int
    end: int


class History(Record):
    """What the rules need to know of earlier commands."""

    preload_waits: bool
    """The last execute command was a preload, which starts only when another follows it."""
    blocked_loads: int
    """The load commands that cannot issue until that preload has run."""
    blocked: Span[BlockedLoad]
    load_station_entries: int
    lacks_dataflow: bool
    """Whether the latest execute CONFIG asked for a dataflow that the hardware lacks."""
    array: array_rules.ArrayHistory
    lint: Lint


def prepare(history: History, config: Config, *, warns: bool = True) -> None:
    """Set up a zeroed `History`. Without `warns`, lint is off."""
    history.load_station_entries = config.load_station_entries
    attach_zeros(history.blocked, config.load_station_entries)
    lint = history.lint
    lint.scratchpad_rows, lint.accumulator_rows = config.scratchpad_rows, config.accumulator_rows
    if warns:
        rows = config.scratchpad_rows + config.accumulator_rows
        attach_zeros(lint.written, -(-rows // 64))


@compiled
def column_limit(op: Op) -> int:
    """The most columns that the current move may have."""
    if op.kind == Kind.STORE and (op.is_wide or extent.is_image_store(op)):
        return op.config.dim
    # For an element of 1, 2 or 4 bytes, `bytes >> 1` is log2(bytes).
    return max(op.config.dim, op.config.dma_max_bytes >> (op.element_bytes >> 1))


@compiled
def misshapen(operand: Operand, dim: int) -> bool:
    fits = 1 <= operand.rows <= dim and operand.columns <= dim
    return operand.space != Space.GARBAGE and not fits


@outlined
def _waits_for_blocked_load(history: History, op: Op) -> bool:
    """Whether a compute claims rows of a load that is waiting for that compute's own preload."""
    for index in range(min(history.blocked_loads, history.blocked.length)):
        load = items(history.blocked)[index]
        claim = Claim(load.first, load.end)
        if meet(claim, claims.claim_of_a(op)) or meet(
            claim, claims.claim_of_b_or_d(op, op.streamed)
        ):
            return True
    return False


@inlined
def _check_execute(history: History, op: Op, first: Operand, second: Operand) -> int:
    config, is_compute = op.config, op.kind == Kind.COMPUTE
    if history.lacks_dataflow:
        return Rule.DATAFLOW
    if first.space == Space.ACCUMULATOR or (is_compute and second.space == Space.ACCUMULATOR):
        return Rule.OPERAND_SPACE
    if misshapen(first, config.dim) or misshapen(second, config.dim):
        return Rule.OPERAND_SHAPE
    # D comes with the compute in WS, and with the preload in OS.
    names_d = is_compute == op.execute.weight_stationary
    d_space = second.space if is_compute else first.space
    if not config.has_d_operand and names_d and d_space != Space.GARBAGE:
        return Rule.D_OPERAND
    if array_rules.leaves_a_sum(history.array, op):
        return Rule.SUM_LEFT
    if not is_compute:
        if second.space != Space.SCRATCHPAD:
            return Rule.ADDS_TOO_SOON if array_rules.adds_too_soon(history.array, op) else Rule.NONE
        if op.execute.activation != Activation.NONE and not config.has_nonlinear_activations:
            return Rule.NONLINEAR_ACTIVATION
        return Rule.NONE if config.has_scratchpad_results else Rule.SCRATCHPAD_RESULT
    if history.blocked_loads != 0 and _waits_for_blocked_load(history, op):
        return Rule.COMPUTE_BEHIND_LOAD
    return Rule.STATE_LOST if array_rules.lost_its_state(history.array, op) else Rule.NONE


@outlined
def _splits_an_element(op: Op) -> bool:
    """Whether a row of a load is split between two bus requests in the middle of an element."""
    window = op.config.dma_max_bytes
    for row in range(op.local.rows):
        within = (op.address + row * op.stride) & (window - 1)
        if within % op.element_bytes != 0 and within + op.local.columns * op.element_bytes > window:
            return True
    return False


@compiled
def _check_load(history: History, op: Op) -> int:
    local, slot = op.local, op.loads[op.slot]
    if not 1 <= local.rows <= op.config.dim:
        return Rule.LOAD_ROWS
    if local.space == Space.GARBAGE:
        return Rule.LOAD_GARBAGE
    if not 1 <= local.columns <= column_limit(op):
        return Rule.MOVE_COLUMNS
    if op.blocks > 1 and slot.block_stride & (extent.block_stride_limit(op) - 1) < local.rows:
        return Rule.BLOCK_STRIDE
    if slot.pixel_repeats > 1 and not op.config.has_first_layer_optimizations:
        return Rule.PIXEL_REPEATS
    if local.space == Space.SCRATCHPAD:
        if slot.pixel_repeats > 1 and slot.pixel_repeats * local.columns > op.config.dim:
            return Rule.REPEAT_WIDTH
    elif slot.shrunk and op.address == 0:
        return Rule.SHRUNK_ZEROS
    elif slot.pixel_repeats > 1 and (slot.shrunk or op.address == 0):
        return Rule.ACCUMULATOR_REPEATS
    if op.address != 0 and (op.address | op.stride) & (op.element_bytes - 1) != 0:
        adds = local.accumulates and local.space == Space.ACCUMULATOR
        scales = slot.scale != e.ONE and op.config.element != Element.INT8
        if (adds or scales) and _splits_an_element(op):
            return Rule.SPLIT_ELEMENT
    if history.preload_waits and extent.meets_c(op, extent.load_extent(op)):
        return Rule.LOAD_OVER_RESULT
    return Rule.NONE


@compiled
def _meets_preload(op: Op, claim: Claim) -> bool:
    source = claims.claim_of_b_or_d(op, op.stationary)
    return meet(claim, source) or meet(claim, claims.claim_of_c(op))


@outlined
def _check_store(history: History, op: Op) -> int:
    pooling, is_wide = op.store.pooling, op.is_wide
    if op.funct == Funct.MVOUT_SPAD:
        if extent.is_image_store(op) or get(op.rs1, e.IN_ACCUMULATOR) != 0:
            return Rule.SCRATCHPAD_STORE
        if history.preload_waits and _meets_preload(op, claims.claim_of_destination(op)):
            return Rule.STORE_AFTER_PRELOAD
    if extent.is_image_store(op):
        if pooling.stride != 0 and not op.config.has_max_pool:
            return Rule.POOLING
        if is_wide and pooling.stride != 0:
            return Rule.POOL_WIDE
        pixels, limit = extent.store_extent(op), extent.memory_rows(op)
        if pooling.size == 0 or not (1 <= pixels <= limit and 1 <= extent.stored_rows(op) <= limit):
            return Rule.POOL_SHAPE
    elif not 1 <= op.local.rows < 2 * op.config.dim:
        return Rule.STORE_ROWS
    if not 1 <= op.local.columns <= column_limit(op):
        return Rule.MOVE_COLUMNS
    if op.local.space == Space.SCRATCHPAD and op.config.loses_stored_rows:
        return Rule.EARLY_ROW
    if op.local.space == Space.ACCUMULATOR:
        if is_wide and not op.config.has_full_width_reads:
            return Rule.FULL_WIDTH_READ
        activates = not is_wide and op.store.activation != Activation.NONE
        if activates and not op.config.has_nonlinear_activations:
            return Rule.NONLINEAR_ACTIVATION
        if activates and op.store.activation != Activation.RELU:
            if not op.config.has_normalizations:
                return Rule.NORMALIZATION
            if op.store.activation > Activation.SOFTMAX:
                return Rule.ACTIVATION
    if history.preload_waits and (
        extent.meets_c(op, extent.store_extent(op))
        or meet(claims.claim_of_store(op), claims.claim_of_c(op))
    ):
        return Rule.STORE_AFTER_PRELOAD
    return Rule.NONE


@outlined
def _check_transposes(op: Op) -> int:
    rs1 = op.rs1
    if get(rs1, e.STRIDES_ONLY) != 0 or get(rs1, e.TRANSPOSE_B) == 0:
        return Rule.NONE
    # There is one transposer. OS needs it for an A that is not transposed, WS for one that is.
    shared = (get(rs1, e.TRANSPOSE_A) != 0) == selects_weight_stationary(op.config, rs1)
    return Rule.TRANSPOSES if shared else Rule.NONE


@inlined
def broken_rule(history: History, op: Op) -> int:
    """The rule that the current command breaks, or `Rule.NONE`. It has no side effect."""
    if op.kind == Kind.PRELOAD:
        return _check_execute(history, op, op.stationary, op.c)
    if op.kind == Kind.COMPUTE:
        return _check_execute(history, op, op.a, op.streamed)
    if op.kind == Kind.STORE:
        return _check_store(history, op)
    if op.kind == Kind.LOAD or op.kind == Kind.CONFIG_LOAD:
        if history.blocked_loads >= history.load_station_entries:
            return Rule.LOAD_BEHIND_PRELOAD
        if op.kind == Kind.LOAD:
            return _check_load(history, op)
        return Rule.LOAD_SLOT if get(op.rs1, e.LOAD_SLOT) >= LOAD_SLOTS else Rule.NONE
    if op.kind == Kind.CONFIG_EXECUTE:
        return _check_transposes(op)
    if op.kind == Kind.CONFIG_NORM and not op.config.has_normalizations:
        return Rule.NORMALIZATION
    if op.kind == Kind.FENCE and history.blocked_loads != 0:
        return Rule.LOAD_BEHIND_PRELOAD
    if op.kind == Kind.OTHER and op.funct != Funct.FLUSH and op.funct != Funct.CLKGATE_EN:
        return Rule.FUNCT
    return Rule.NONE


@outlined
def _is_blocked(history: History, op: Op) -> bool:
    """Load commands issue in order, so one that waits for the preload holds up all later ones."""
    if history.blocked_loads != 0:
        return op.kind == Kind.LOAD or op.kind == Kind.CONFIG_LOAD
    return op.kind == Kind.LOAD and _meets_preload(op, claims.claim_of_load(op))


@outlined
def _block(history: History, op: Op) -> None:
    if history.blocked_loads < history.blocked.length:
        load = items(history.blocked)[history.blocked_loads]
        load.first, load.end = claims.claim_of_load(op) if op.kind == Kind.LOAD else Claim(-1, -1)
    history.blocked_loads += 1


@inlined
def remember(history: History, op: Op) -> None:
    """Add the current command, which has been accepted, to the history."""
    if history.lint.written.length != 0:
        lint_command(history.lint, op, history.preload_waits)
    if op.kind == Kind.PRELOAD or op.kind == Kind.COMPUTE or op.kind == Kind.CONFIG_EXECUTE:
        if op.kind == Kind.COMPUTE:
            array_rules.remember_compute(history.array, op, history.preload_waits)
        elif op.kind == Kind.CONFIG_EXECUTE:
            history.array.c_rows = 0
        history.preload_waits = op.kind == Kind.PRELOAD
        history.blocked_loads = 0
        if op.kind == Kind.CONFIG_EXECUTE and get(op.rs1, e.STRIDES_ONLY) == 0:
            asked = get(op.rs1, e.WEIGHT_STATIONARY) != 0
            history.lacks_dataflow = asked != selects_weight_stationary(op.config, op.rs1)
    elif op.kind == Kind.FENCE:
        history.array.c_rows = 0
    elif history.preload_waits and _is_blocked(history, op):
        _block(history, op)
