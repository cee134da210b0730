"""Tile sizes, scratchpad residency and the cycle estimate, shared by matmul and convolution.

Both compute a grid of tiles in the accumulator. A tile is a sum over chunks: the parts that are
loaded at one time of the left operand, whose rows stream through the array, and of the right one,
the weights. A panel is all of an operand's chunks for one tile. The estimate only decides which
schedules the tuner simulates.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, Var
from gemmini_compiler._language import Stage
from gemmini_compiler._tuning import Candidate, Choice
from gemmini_sim import Config
from gemmini_sim._riscv import latencies

Options = tuple[dict[str, Any], dict[str, Any]]

LINE = latencies.LINE_BYTES
_LEAST_MOVE_CYCLES = 10
_MOST_UNROLLED = 48
_SHARE_OF_A_MOVE = 0.5
"""The host's time for a one-row store, when several are issued together."""


def ceil_div(total: int, size: int) -> int:
    return -(-total // size)


def even_share(total: int, most: int) -> int:
    """The part size that splits `total` most evenly into the fewest parts of at most `most`."""
    return ceil_div(total, ceil_div(total, most))


def halvings(most: int, count: int) -> list[int]:
    return [most >> n for n in range(count) if most >> n]


def move_blocks(config: Config) -> int:
    """The width of the widest int8 move, in blocks of DIM."""
    return max(config.dma_max_bytes // config.dim, 1)


def parts(total: int, size: int) -> Counter[int]:
    """Split `total` into parts of `size` and a remainder, and count the parts of each size."""
    return +Counter({size: total // size}) + Counter([total % size] if total % size else [])


def lines_of(row_bytes: int, pitch: int) -> float:
    """The cache lines that a row touches, on average."""
    alignment = math.gcd(pitch, LINE)
    return ceil_div(row_bytes, LINE) if alignment == LINE else (row_bytes + LINE - alignment) / LINE


def sum_moves(width: int, columns: int, dtype: str, biased: bool, config: Config) -> float:
    """The bias and result moves for one compute's rows, across `width` in tiles of `columns`."""
    blocks = ceil_div(width, config.dim)
    stores = blocks if dtype == "int32" else ceil_div(width, min(columns, config.dma_max_bytes))
    # Bias moves are issued several at a time, so each counts as half.
    return stores + biased * blocks / 2


def unroll_computes(stage: Stage, *loops: Var) -> None:
    """Unroll the innermost of the loops over computes, so that their operands become constants."""
    copies = 1
    for loop in reversed(loops):
        copies *= loop.extent
        if copies <= _MOST_UNROLLED:
            stage.unroll(loop)


def store_path(total: Expr, dtype: str, scale: float | Expr, relu: bool) -> Expr:
    """The expression for what an mvout from the accumulator does: ReLU, scale and convert."""
    total = gc.maximum(total, 0) if relu else total
    if dtype == "int8":
        return gc.requantize(total, scale)
    return (total if scale == 1 else total * scale).astype(dtype)


@dataclass(frozen=True)
class ChannelScales:
    """An offset for each output channel's sums, and a scale. Both are compiled in.

    A store has one scale, so each channel needs accumulator rows of its own: the weights stream
    through the array, and the result has its channels outermost.
    """

    offsets: tuple[int, ...] = (0,)
    scales: tuple[float, ...] = (1.0,)
    """One value stands for all the channels."""

    def store_path(self, channels: int, relu: bool) -> Callable[[Expr, Expr], Expr]:
        """The stored value, as a function of a sum and its channel."""
        offsets = gc.constant(np.full(channels, self.offsets, np.int32), "offsets")
        scales = gc.constant(np.full(channels, self.scales, np.float32), "scales")
        return lambda total, n: store_path(total + offsets[n], "int8", scales[n], relu)


def by_channel(grid: "Grid", blocks: float, buffers: int, config: Config) -> "Grid":
    """A grid with the added work of `ChannelScales`, for a result of so many blocks."""
    moves = grid.stored_lines * _SHARE_OF_A_MOVE + blocks
    offsets = blocks * config.dim * config.dim * 4 / LINE
    # With one buffer, the array waits while a tile is stored and filled again.
    waits = (offsets + 2 * grid.stored_lines) * LINE // config.dma_bus_bytes * (buffers == 1)
    cycles = grid.array_cycles + int(waits)
    return replace(grid, array_cycles=cycles, sum_moves=moves, offset_lines=offsets)


class Operand(NamedTuple):
    """How one operand of a tiling is loaded."""

    chunk_rows: int
    """The scratchpad rows of one chunk."""
    chunks: int
    """The chunks in one panel."""
    tiles: int
    """The number of different panels."""
    chunk_moves: float
    chunk_requests: float
    lines: float
    """The cache lines of the whole operand."""


class Residency(NamedTuple):
    rows_outer: bool
    left: str
    right: str
    """Each is "stream", "panel", "two panels" or "all"; or "single", which needs least room."""


@dataclass(frozen=True, kw_only=True)
class Details:
    """The choices that the estimate ignores. The tuner varies them on the best tiling."""

    sum_buffers: int = 2
    load_columns: int | None = None
    """The most columns in one mvin of the left operand."""
    store_columns: int | None = None
    left_banks: int = 0
    """The left operand's scratchpad banks; the right has the rest. With 0 the compiler decides."""
    pipeline_at: int = 0
    """Moves go between blocks of weights (0), rows of those blocks (1) or computes (2)."""

    def variations(self, config: Config) -> Iterator[Self]:
        if self.sum_buffers == 1:
            return
        half, banks = max(move_blocks(config) // 2, 1) * config.dim, config.scratchpad_banks
        changes: list[dict[str, Any]] = [
            {"left_banks": banks - 1},
            {"pipeline_at": 2},
            {"pipeline_at": 1},
            {"store_columns": half},
            {"load_columns": half},
            {"store_columns": config.dim},
            {"left_banks": 1},
        ]
        for change in changes if banks > 1 else changes[1:-1]:
            yield replace(self, **change)

    def staging(self, modes: tuple[str, str], outer: Var, inner: Var, config: Config) -> Options:
        """The options of `Stage.stage` for the left operand and for the right.

        `outer` and `inner` are the outermost loop over tiles in each of the grid's two directions.
        """
        options: dict[str, dict[str, Any]] = {
            "single": {},
            "stream": {"buffers": 2},
            "panel": {"keep": inner},
            "two panels": {"keep": inner, "buffers": 2},
            "all": {"keep": outer},
        }
        left, right = (dict(options[mode]) for mode in modes)
        if self.left_banks:
            banks = tuple(range(config.scratchpad_banks))
            left["banks"], right["banks"] = banks[: self.left_banks], banks[self.left_banks :]
        return left | {"move_columns": self.load_columns}, right


@dataclass(frozen=True)
class Grid:
    """One tiling of a problem."""

    left: Operand
    right: Operand
    array_cycles: int
    groups: int
    """How many times the array takes new weights."""
    sum_moves: float
    """The total moves of biases and results."""
    stored_lines: float
    whole_lines: bool
    """Whether stores overwrite whole cache lines, which then need not be fetched."""
    repeats: float = 1
    """The number of independent problems of this shape."""
    offset_lines: float = 0
    """The cache lines of offsets that are loaded, nearly all from L2."""
    pitch_varies: bool = False
    """Whether tiles differ in their line pitch, so that the host multiplies for each compute."""

    def residencies(self, config: Config) -> Iterator[tuple[Residency, float]]:
        """Each residency that fits in the scratchpad, with its estimated cycles."""
        for rows_outer in (True, False)[: 1 + (self.left.tiles > 1 and self.right.tiles > 1)]:
            outer, inner = (self.left, self.right)[:: 1 if rows_outer else -1]
            firsts = [("stream", 2)]
            if inner.tiles > 1:
                panels = 1 if outer.chunks > 1 or outer.tiles == 1 else 2
                firsts.append(("panel" if panels == 1 else "two panels", panels * outer.chunks))
            seconds = [("stream", 2)] + [("all", inner.chunks * inner.tiles)] * (outer.tiles > 1)
            for pair in product(firsts, seconds):
                (left, lefts), (right, rights) = pair[:: 1 if rows_outer else -1]
                need = lefts * self.left.chunk_rows, rights * self.right.chunk_rows
                banks = [ceil_div(rows, config.scratchpad_bank_rows) for rows in need]
                if sum(need) <= config.scratchpad_rows:
                    residency = Residency(rows_outer, left, right)
                    yield residency, self._estimate(residency, banks, config)

    def _estimate(self, residency: Residency, banks: list[int], config: Config) -> float:
        left, right = self.left, self.right
        latency = (config.dram_latency + 14) / config.l2_mshrs
        miss = max(LINE / config.dram_bus_bytes, latency) * 1.12
        hit = LINE / config.dma_bus_bytes
        tiles = left.tiles * right.tiles
        memory = self.stored_lines * (2 if self.whole_lines else miss) + self.offset_lines * hit
        host = latencies.ISSUE_MOVE * self.sum_moves
        host += self.pitch_varies * latencies.VARYING_PITCH * self.array_cycles / config.dim
        loaded_rows = []
        for own, other, mode, is_outer in (
            (left, right, residency.left, residency.rows_outer),
            (right, left, residency.right, not residency.rows_outer),
        ):
            sweeps = other.tiles if mode == "stream" else 1
            chunks = own.chunks * own.tiles * sweeps
            between = own.lines / (own.tiles if is_outer else 1) + other.lines / other.tiles
            missed = 1 - math.exp(-((between / (1.2 * config.l2_sets * config.l2_ways)) ** 1.5))
            fetched = own.lines * (1 + (sweeps - 1) * missed)
            requests = max(chunks * own.chunk_requests, fetched)
            streaming = fetched * miss + (requests - fetched) * hit
            moving = chunks * own.chunk_moves * _LEAST_MOVE_CYCLES
            memory += max(streaming, moving, chunks * own.chunk_rows)
            host += chunks * (own.chunk_moves * latencies.ISSUE_MOVE + latencies.ISSUE_CHUNK)
            loaded_rows.append(chunks * own.chunk_rows)

        # The queues hide most of the host's time for moves, but not each burst.
        array = self.array_cycles + 0.1 * host
        issuing_computes = latencies.ISSUE_COMPUTE * self.array_cycles / config.dim
        host += latencies.ISSUE_WEIGHTS * self.groups + issuing_computes
        if sum(banks) > config.scratchpad_banks:
            array += 0.2 * self.array_cycles
        elif max(banks[0], config.scratchpad_banks - banks[1]) == 1:
            # A load into the bank that the array streams from takes a cycle from it for each row.
            array += loaded_rows[0]
        steady: float = (array**6 + memory**6 + host**6) ** (1 / 6)
        ends = (left.chunk_requests + right.chunk_requests + self.stored_lines / tiles) * miss
        return steady * self.repeats + ends


def with_hardware_loops(
    found: list[Candidate[Choice]], loops: Iterable[Choice], bound: int
) -> list[Candidate[Choice]]:
    """Insert the hardware loops near the front. They have no estimate, so they get the best one."""
    estimate = found[0].estimate if found else bound
    rivals = [Candidate(choice, estimate, bound) for choice in dict.fromkeys(loops)]
    return [*found[:2], *rivals[:1], *found[2:4], *rivals[1:], *found[4:]]


def ranked(
    candidates: Iterable[Candidate[Choice]], family: Callable[[Choice], Hashable]
) -> list[Candidate[Choice]]:
    """Sort by estimate, with a growing penalty within each family so that the trials differ."""
    seen: Counter[Hashable] = Counter()
    order: list[tuple[float, int, Candidate[Choice]]] = []
    for candidate in sorted(dict.fromkeys(candidates), key=lambda each: each.estimate):
        kind = family(candidate.choice)
        order.append((candidate.estimate * (1 + 0.03 * seen[kind]), len(order), candidate))
        seen[kind] += 1
    return [candidate for *_, candidate in sorted(order)]
