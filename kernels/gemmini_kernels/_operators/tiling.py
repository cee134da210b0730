"""What matmul and convolution share: tile sizes, what stays resident, and an estimate to rank by.

Both are a grid of accumulator tiles. Each tile sums over chunks of a left operand, which gives the
array its rows, and of a right one, the weights. The estimate only picks what to simulate.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Self

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, Var
from gemmini_compiler._language import Stage
from gemmini_compiler._tuning import Candidate, Choice
from gemmini_sim import Config
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.latencies import LINE_BYTES

Options = tuple[dict[str, Any], dict[str, Any]]

LINE = LINE_BYTES
_MOVE = 10
"""The cycles of the smallest move."""
_MOST_UNROLLED = 48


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


def keep(mode: str, outer: Var, inner: Var) -> dict[str, Any]:
    """The options of `stage` for a mode, given the outermost of each kind of loop over tiles."""
    options: dict[str, dict[str, Any]] = {
        "single": {},
        "stream": {"buffers": 2},
        "panel": {"keep": inner},
        "two panels": {"keep": inner, "buffers": 2},
        "all": {"keep": outer},
    }
    return options[mode]


@dataclass(frozen=True, kw_only=True)
class Details:
    """What the estimate cannot tell apart. The tuner varies these on the best tiling."""

    sum_buffers: int = 2
    load_columns: int | None = None
    """The most in one move of the left operand."""
    store_columns: int | None = None
    left_banks: int = 0
    """How many banks the left operand has; the right one has the rest. With 0 they go by need."""
    pipeline_at: int = 0
    """Moves go between blocks of weights (0), rows of those blocks (1) or passes (2)."""

    def variations(self, config: Config) -> Iterator[Self]:
        if self.sum_buffers == 1:
            return
        half, banks = (
            max(config.dma_max_bytes // config.dim // 2, 1) * config.dim,
            config.scratchpad_banks,
        )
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
        """The options of `stage` for the left operand and for the right."""
        left, right = (keep(mode, outer, inner) for mode in modes)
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
    """Of biases and results, in all."""
    stored_lines: float
    whole_lines: bool
    """Whether its stores overwrite lines, which then need not be fetched."""
    repeats: int = 1
    """Independent problems of this shape."""
    pitch_varies: bool = False
    """Whether tiles differ in the step between their lines, so that each pass needs a product."""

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
            memory += max(streaming, chunks * own.chunk_moves * _MOVE, chunks * own.chunk_rows)
            host += chunks * (own.chunk_moves * latencies.ISSUE_MOVE + latencies.ISSUE_CHUNK)
            loaded_rows.append(chunks * own.chunk_rows)

        # The queues hide most of the host's time for moves, but not each burst.
        array = self.array_cycles + 0.1 * host
        host += (
            latencies.ISSUE_WEIGHTS * self.groups
            + latencies.ISSUE_COMPUTE * self.array_cycles / config.dim
        )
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
    """Nothing estimates the hardware loops, so they count as good as the best until tried."""
    estimate = found[0].estimate if found else bound
    rivals = [Candidate(choice, estimate, bound) for choice in dict.fromkeys(loops)]
    return [*found[:2], *rivals[:1], *found[2:4], *rivals[1:], *found[4:]]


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
