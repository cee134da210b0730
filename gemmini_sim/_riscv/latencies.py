"""Latencies in cycles on Rocket, a five-stage, single-issue core.

The simulated core, the compiler's estimates and the tuner all read them here. A latency runs from
an instruction's issue to the issue of one that uses its result. A penalty is the bubbles after an
instruction.
"""

from gemmini_sim._timing.latencies import LINE_BYTES as LINE_BYTES

# Instructions.
ALU = 1
"""This includes Zba, Zbb and Zbs."""
LOAD = 2
NARROW_LOAD = 3
"""A byte or halfword is extended after the bypass."""
CSR_READ = 3
FLOAT_LOAD = 4
"""Floats have no bypass, so a result is read only after the write-back stage."""
FLOAT_MOVE = 4
"""Sign injections, minima and maxima, and conversions and moves to a float."""
FLOAT_TO_INTEGER = 3
"""Comparisons, and conversions and moves to an integer."""
FLOAT_MULTIPLY_ADD = (4, 6)
"""Single and double precision. Halves are as singles. Sums and products use the same unit."""
FLOAT_MOVE_STAGES, FLOAT_MULTIPLY_ADD_STAGES = 2, (3, 4)
"""The float unit's pipelines. They share one write port."""
FLOAT_DIVIDER_STAGES = 4
"""The cycles to enter the float divider and to write back. Between, it makes one bit a cycle."""
FLOAT_DIVIDE = (FLOAT_DIVIDER_STAGES + 24, FLOAT_DIVIDER_STAGES + 53)
HALF_DIVIDE = FLOAT_DIVIDER_STAGES + 11
MULDIV_STAGES = 2
"""The cycles to enter the iterative multiplier and divider."""
MULTIPLIER_BITS = 8
"""The bits of the first operand that the multiplier consumes per cycle."""
DIVIDER_SETUP = 2
"""The steps that skip the quotient's leading zeros, and that make its spare top bit."""
WRITE_BACK = 3
"""From issue to the write-back stage."""
STORE_BUFFER = 3
"""The cycles from a store's issue until a load can read its bytes."""
ATOMIC = 3
"""The penalty for an AMO's read and write."""
DEVICE = 20
"""The penalty for an uncached access over the peripheral bus. It is not from a measurement."""

MISPREDICTION = 3
"""A branch resolves in the memory stage."""
LATE_TARGET = 1
"""A direct target that misses the branch target buffer is computed after the fetch."""
FLUSH = 4
"""A trap, a return from one, a CSR write and fence.i fetch again from the write-back stage."""
REPLAY = FLUSH + 1
"""An instruction that is refused after its issue is fetched again, and issues this much later."""
AFTER_FENCE = 3
"""A fence waits in the decode stage, three before the one that sends commands."""
WALKER_HIT, WALKER_READ = 1, 4
"""A level of a page-table walk, from the walker's own cache and through the L1. The access that
missed its TLB is then replayed."""
DIRTY_VICTIM = 12
"""Releasing a written line and hearing L2's answer, before a miss goes out."""
CODE_REFILL = 14
"""Detecting an instruction cache miss and refilling the pipeline, without L2's time."""

# Estimates, for code whose operands and history are not known.
LOOP = 2 * ALU
"""An increment, and a branch that is predicted."""
CALL = 4 * ALU
"""The jump, the return, and one register saved and restored."""
WIDE_CONSTANT = ALU + LOAD
"""A 64-bit constant is loaded from a pool."""
MIN_OR_MAX = 3 * ALU
"""A move, a branch and a move: RV64GC has no instruction for it."""
SHORTEST_MULTIPLY = MULDIV_STAGES + 2
MULTIPLY = MULDIV_STAGES + 3
"""With a first operand of two bytes."""
DIVIDE = MULDIV_STAGES + DIVIDER_SETUP + 6
"""With a quotient of six bits."""
DATA_BRANCH = 2
"""A branch on data, which is sometimes mispredicted."""
FLOAT_COMPARE = FLOAT_TO_INTEGER + ALU
"""A comparison, and a branch on its result."""
FLOAT_MIN_OR_MAX = FLOAT_COMPARE + FLOAT_MOVE
"""This includes the tests for NaN."""
FLOAT_ROUND = 18
"""Rounding to a whole number, for which RV64GC has no single instruction."""
BFLOAT16_ROUND = 8
FLOAT16_ROUND = 20
"""Rounding from float32, in integer instructions."""
MISS_TO_L2 = 12
"""A data miss that L2 answers. If L2 misses too, DRAM's latency and a line's beats are added."""
HOST_FUNCTION_CALL = 30
"""The call of a host function, with its arguments' descriptors."""
EXTERN_ELEMENT = 5
"""For each element of an external function's arguments, when its work is unknown."""

# Estimates of the code that issues a tiled product's commands, by which the tuner ranks schedules.
ISSUE_COMPUTE = 4
ISSUE_WEIGHTS = 12
"""For each new block of weights."""
ISSUE_MOVE = 35
ISSUE_CHUNK = 50
"""For each chunk of the reduction axis."""
VARYING_PITCH = 6
"""Added to each compute whose address needs a multiplication."""
