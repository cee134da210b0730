"""What matmul and convolution share: tile sizes, what stays resident, and an estimate to rank by.

Both are a grid of accumulator tiles. Each tile sums over chunks of a left operand, which gives the
array its rows, and of a right one, the weights. The estimate only picks what to simulate.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import gemmini_compiler as gc
from gemmini_compiler._ir.expressions import Expr, Var
from gemmini_compiler._language.schedule import Stage
from gemmini_compiler._tuner import Candidate, Choice
from gemmini_sim import Config

LINE = 64
"""The bytes of a cache line."""
_SHORTEST_PASS = 8
"""Cycles. The mesh holds few passes at once, and the host needs about as long to issue one."""
_MOVE = 10
"""The cycles of the smallest move."""
_MOST_UNROLLED = 16
# The host's cycles for a pass, for each new block of weights, for a move and for a chunk.
_HOST_PASS, _HOST_GROUP, _HOST_MOVE, _HOST_CHUNK = 4, 12, 35, 50


def ceil_div(total: int, size: int) -> int:
    return -(-total // size)


def even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most`, so that the last is no sliver."""
    return ceil_div(total, ceil_div(total, most))


def halvings(most: int, count: int) -> list[int]:
    return [most >> n for n in range(count) if most >> n]


def parts(total: int, size: int) -> Counter[int]:
    """How many parts there are of each size."""
    return +Counter({size: total // size}) + Counter([total % size] if total % size else [])


def group_cycles(rows: int, height: int, dim: int, lines: int = 1) -> int:
    """The passes of `lines` runs of `rows` rows, `height` at a time, over one block of weights.

    The last pass takes DIM cycles whatever its rows, as the next weights enter beside it.
    """
    shortest = min(_SHORTEST_PASS, dim)
    line = sum(max(size, shortest) * count for size, count in parts(rows, height).items())
    return line * lines + dim - max(rows % height or height, shortest)


def lines_of(row_bytes: int, pitch: int) -> float:
    """The cache lines that a row touches, on average."""
    alignment = math.gcd(pitch, LINE)
    return ceil_div(row_bytes, LINE) if alignment == LINE else (row_bytes + LINE - alignment) / LINE


def sum_moves(width: int, columns: int, dtype: str, biased: bool, config: Config) -> float:
    """The moves for the biases and results of one pass's rows, in tiles of `columns`."""
    blocks = ceil_div(width, config.dim)
    stores = blocks if dtype == "int32" else ceil_div(width, min(columns, config.dma_max_bytes))
    # Biases go several to a step, which is cheaper.
    return stores + biased * blocks / 2


def unroll_passes(stage: Stage, *loops: Var) -> None:
    """Unroll the innermost of the loops over passes, so that their operands become constants."""
    copies = 1
    for loop in reversed(loops):
        copies *= loop.extent
        if copies <= _MOST_UNROLLED:
            stage.unroll(loop)


def store_path(total: Expr, dtype: str, scale: float, relu: bool) -> Expr:
    """What the accumulator's store does to a sum to make it a `dtype`."""
    total = gc.maximum(total, 0) if relu else total
    if dtype == "int8":
        return gc.requantize(total, scale)
    return (total if scale == 1 else total * scale).astype(dtype)


class Operand(NamedTuple):
    chunk_rows: int
    """The scratchpad rows of one chunk."""
    chunks: int
    """For one accumulator tile."""
    tiles: int
    """How many different sets of chunks there are."""
    chunk_moves: float
    chunk_requests: float
    lines: float
    """Of the whole operand in DRAM."""


class Residency(NamedTuple):
    rows_outer: bool
    left: str
    right: str
    """Each is "stream", "panel", "two panels" or "all"; or "single" to save all the room."""


def keep(mode: str, outer: Var, inner: Var, buffers: int = 2) -> dict[str, Any]:
    """The options of `stage` for a mode, given the outermost of each kind of loop over tiles."""
    options: dict[str, dict[str, Any]] = {
        "single": {},
        "stream": {"buffers": buffers},
        "panel": {"keep": inner},
        "two panels": {"keep": inner, "buffers": 2},
        "all": {"keep": outer},
    }
    return options[mode]


@dataclass(frozen=True)
class Grid:
    """One tiling of a problem."""

    left: Operand
    right: Operand
    array_cycles: int
    groups: int
    """How many times the array takes new weights."""
    sum_moves: float
    """Of biases and results, in all."""
    stored_lines: float
    whole_lines: bool
    """Whether its stores overwrite lines, which then need not be fetched."""
    repeats: int = 1
    """Independent problems of this shape."""

    def residencies(self, config: Config) -> Iterator[tuple[Residency, float]]:
        """Each arrangement that fits, with its estimate."""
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
        miss = (
            max(LINE / config.dram_bus_bytes, (config.dram_latency + 14) / config.l2_mshrs) * 1.12
        )
        hit = LINE / config.dma_bus_bytes
        tiles = left.tiles * right.tiles
        memory = self.stored_lines * (2 if self.whole_lines else miss)
        host = _HOST_MOVE * self.sum_moves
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
            memory += max(streaming, chunks * own.chunk_moves * _MOVE, chunks * own.chunk_rows)
            host += chunks * (own.chunk_moves * _HOST_MOVE + _HOST_CHUNK)
            loaded_rows.append(chunks * own.chunk_rows)

        # The queues hide most of the host's time for moves, but not each burst.
        array = self.array_cycles + 0.1 * host
        host += _HOST_GROUP * self.groups + _HOST_PASS * self.array_cycles / config.dim
        if sum(banks) > config.scratchpad_banks:
            array += 0.2 * self.array_cycles
        elif max(banks[0], config.scratchpad_banks - banks[1]) == 1:
            # A load into the bank that the array streams from takes a cycle from it for each row.
            array += loaded_rows[0]
        steady: float = (array**6 + memory**6 + host**6) ** (1 / 6)
        ends = (left.chunk_requests + right.chunk_requests + self.stored_lines / tiles) * miss
        return steady * self.repeats + ends


def ranked(
    candidates: Iterable[Candidate[Choice]], family: Callable[[Choice], Hashable]
) -> list[Candidate[Choice]]:
    """By estimate, but with each further member of a family set back, so that trials differ."""
    seen: Counter[Hashable] = Counter()
    order: list[tuple[float, int, Candidate[Choice]]] = []
    for candidate in sorted(dict.fromkeys(candidates), key=lambda each: each.estimate):
        kind = family(candidate.choice)
        order.append((candidate.estimate * (1 + 0.03 * seen[kind]), len(order), candidate))
        seen[kind] += 1
    return [candidate for *_, candidate in sorted(order)]
