"""The depths of the hardware's fixed pipelines and buffers. Configurable sizes are in `Config`.

Each is a count of registers or of queue entries in the RTL: a latency is in cycles, and a depth is
in whatever the queue holds. "The bus" is the port at which Gemmini meets the system bus.
"""

# Front end. The first three queues are the router's, the raw command queue and the convolution
# unit's. The other two are the matmul unit's and the queue of unrolled commands.
FRONT_QUEUE_DEPTH = 2
HOST_QUEUES = 3
FRONT_QUEUES = 5
CONV_GENERATOR_STAGES = 2
LOOP_RETIREMENT = 2
"""A loop's phases are marked complete, and then its slot is reset."""
COUNTER_RESPONSE = 2
"""The result register, and the router's queue back to the core."""

# Execute.
TRANSPOSE_UNROLLER_DEPTH = 2
"""Commands that wait between the station and the execute queue."""
ISSUE_TO_EXECUTE = 2
ARRAY_INPUT = 1
MIN_COMPUTE_ROWS = 4
"""Two additions to one accumulator row must be this many rows apart."""

# Both DMA engines.
DMA_TO_BUS = 4
"""Two stages of address translation and two buffers."""
BUS_TO_DMA = 2

# Translation.
PAGE_BITS = 12
PAGE_LEVELS = 3
LEVEL_BITS = 9
TLB_SECTORS = 4
"""The pages that share an entry's tag."""
SUPERPAGES = 4
WALK_HANDOVER = 3
"""From a miss to the walker, and from its answer into the TLB. A cached level adds a cycle."""
WALK_READ = 3
"""The walker's read of an entry in the L1."""
WALK_REFILL = 6
"""From a line's last beat until the walker's repeated read has it."""

# Loads.
RESPONSE_BUFFER_BEATS = 8
"""Beats between L2's data array and the DMA."""
LOAD_SCALE_SLOTS = 3
"""Rows in a scaler whose multipliers are shared."""
SCALER_QUEUE_DEPTH = 2
"""Master has a queue ahead of each scaler."""

# Stores.
STORE_DISPATCH_DEPTH = 2
ACCUMULATOR_READ = 2
"""The SRAM and the normaliser's bypass queue."""
ACCUMULATOR_READ_DEPTH = 3
STORE_QUEUES = 3
"""Those that a row's description passes on its way to the DMA, beside the row."""
PUT_BUFFER_BEATS = 9
"""Beats between the DMA and L2."""
BUS_BUFFER_BEATS = 7
"""Those of them that follow translation, where Gets wait too."""

# The normaliser. Its dividers make two bits of a quotient a cycle.
NORM_LANES = 4
"""The stages that sum a row, or find its maximum."""
NORM_DIVIDE = 18
NORM_ROOT = 17
NORM_RECIPROCAL = 14
NORM_MULTIPLY = 2

# L2.
LINE_BITS = 6
LINE_BYTES = 1 << LINE_BITS
BUS_TO_L2 = 1
DMA_TO_L2 = DMA_TO_BUS + BUS_TO_L2
DATA_BANKS = 4
"""Each is one beat of the bus wide, and they take beats in turn."""
DIRECTORY_READ = 2
DIRECTORY_WRITE = 2
L2_TO_BUS = 3
"""Counted from the read of the data array."""
L2_TO_DMA = L2_TO_BUS + BUS_TO_DMA
RESERVED_MSHRS = 2
"""Those kept for probes and releases."""
HOST_WAYS = 8
"""The most in a set of the host's L1. With fewer, the rest stay empty."""
HOST_PROBE = 10
"""From L2 to the host's L1 and back. The L1 answers one probe at a time."""
VICTIM_READ = 3
MSHR_TO_DRAM = 2
DRAM_TO_L2 = 1
LOCAL_ROUND_TRIP = 3
"""The round trip of a message that is answered just outside L2."""
PERMISSION_TURNS = 3
"""L2's scheduler serves one MSHR a cycle: to ask, to answer, and to write the directory."""
PERMISSION_QUEUE_DEPTH = 2
RELEASE_QUEUE_DEPTH = 4
"""Two in L2's sender, and two in the unit that answers."""
