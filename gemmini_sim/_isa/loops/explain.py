"""The message for each broken loop rule: what the rule demands, and the likely cause."""

from gemmini_sim._isa.decode import Op
from gemmini_sim._isa.loops.rules import MOST_CONV_ROWS, LoopRule, accumulator_room
from gemmini_sim._isa.loops.state import SLOTS, Loop

_FIXED = {
    LoopRule.EMPTY: (
        "every size of a loop is at least 1; the hardware does not finish an empty one",
        "is this an empty edge tile, or is a setup command missing?",
    ),
    LoopRule.HALF_ID: (
        "a scratchpad half id is 1 or 2, or 0 for the loop's own half",
        "a_spad_id or b_spad_id is 3",
    ),
    LoopRule.DATAFLOW: (
        "a loop needs the array in WS; in OS its product is wrong",
        "a loop configures nothing: is config_ex missing, or left over from an OS kernel?",
    ),
    LoopRule.TRANSPOSES: (
        "a loop's transposes are those of config_ex",
        "a loop configures nothing: is config_ex left over from another layer?",
    ),
    LoopRule.STRIDES: (
        "LOOP_WS needs A and C strides of 1",
        "is config_ex left over from a convolution?",
    ),
    LoopRule.BLOCK_STRIDE: (
        "LOOP_WS loads several tiles at once, and needs a block stride of DIM in its load slots",
        "is a config_ld missing after a convolution, which overwrites all three slots?",
    ),
    LoopRule.SHRUNK: (
        "slot 2 is shrunk exactly when low_D is set, and a residual add needs slots 0 and 1 shrunk",
        "a loop configures nothing: check the shrunk flag of each config_ld",
    ),
    LoopRule.PIXELS: (
        "the pixels that share a row must fit in DIM columns",
        "max_pixels_per_row is at most DIM divided by the tile's input channels",
    ),
    LoopRule.TRAINING: (
        "transposed layouts, rotated weights and a dilated input need has_training_convs",
        "this configuration lacks it, and would ignore those flags",
    ),
    LoopRule.POOLING: (
        "pooling has a window of 1 to 3, a stride and padding up to 3, and sides up to 255",
        "larger values are cut short by the fields of config_st",
    ),
    LoopRule.ALL_SKIPPED: (
        "a loop cannot skip all five stages; the hardware never finishes it",
        "leave the loop out",
    ),
    LoopRule.WORK: (
        f"one convolution loop multiplies and pools at most {MOST_CONV_ROWS:,} rows",
        "this is the simulator's limit, not the hardware's: use smaller tiles",
    ),
}
_BUILT_FOR = (
    "was it tiled for a Gemmini with larger memories, or without leaving room for two loops?"
)


def explain_loop(rule: LoopRule, loop: Loop, op: Op) -> tuple[str, str]:
    config = op.config
    match rule:
        case LoopRule.ACCUMULATOR:
            has = accumulator_room(loop, config.accumulator_rows)
            return f"this loop needs {loop.c_rows:,} accumulator rows, and has {has:,}", _BUILT_FOR
        case LoopRule.SCRATCHPAD:
            needs, has = loop.a_rows + loop.b_rows, config.scratchpad_rows // SLOTS
            return f"this loop needs {needs:,} scratchpad rows, and has {has:,}", _BUILT_FOR
        case LoopRule.PLACEMENT:
            return (
                f"A and B lie apart, within the scratchpad's {config.scratchpad_rows:,} rows",
                f"A has {loop.a_rows:,} rows from {loop.a_read_row:,}, and B {loop.b_rows:,} from "
                f"{loop.b_read_row:,}: loop_ws_spad_ab takes the row after B's last, and stays "
                "in force for every second loop",
            )
        case LoopRule.PADDING if loop.is_conv:
            return "a tile's padding is no larger than its input", "are the pads the whole image's?"
        case LoopRule.PADDING:
            pad = max(loop.matmul.pad_i, loop.matmul.pad_j, loop.matmul.pad_k)
            return (
                "a pad is the unused part of the last tile, so it is less than DIM",
                f"a pad of {pad} on a DIM {config.dim} machine: was this built for a larger DIM?",
            )
    return _FIXED[rule]
