"""The compiled model against the definition, access by access, on random streams."""

import random
from collections import Counter
from itertools import product

import pytest

from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._native.records import as_numpy
from gemmini_sim._visibility.messages import KINDS
from tests.sim import visibility_driver as d
from tests.sim.visibility_model import LeastOrder, MostOrder, Step

DEFINED = set(KINDS[:8]) - {"stale-translation", "page-fault"}
"""The kinds after these are within the array or the accumulator: recordings test them."""


class Stream:
    """Makes up accesses, and gives each to the model as words and to the definition as sets."""

    def __init__(self, seed, dim):
        self.random = pick = random.Random(seed)
        self.dim, self.has_ended = dim, False
        self.sizes = {0: dim * pick.choice([2, 8, 32]), d.ACCUMULATOR: dim * pick.choice([1, 4, 8])}
        config = Config(
            dim=dim,
            scratchpad_banks=1,
            scratchpad_bank_rows=self.sizes[0],
            accumulator_banks=1,
            accumulator_bank_rows=self.sizes[d.ACCUMULATOR],
        )
        self.driver, self.models = d.Driver(config), (MostOrder(), LeastOrder())
        self.seen, self.required = Counter(), Counter()
        self.tidy = pick.choice([0, 0.7, 1])
        span = dim * dim * pick.choice([1, 8, 64])
        origins = [pick.choice([1 << 31, 2**63 - span // 2, -span // 2, 1 << 40]) for _ in range(2)]
        self.addresses = [
            (pick.choice(origins) + pick.randrange(span)) % 2**64
            for _ in range(pick.choice([3, 12, 100]))
        ]

    def either(self, usual, *others):
        return usual if self.random.random() < self.tidy else self.random.choice(others)

    def size(self, most=None):
        most = most or self.dim
        return self.either(most, 1, 2, self.random.randint(1, most))

    def row(self, memory):
        row = self.random.randrange(self.sizes[memory])
        return self.either(row & -self.dim, row)

    def stride(self):
        return self.either(4 * self.dim, 0, 1, 3, self.dim, 64, 200, -5, -64, 2**63, 2**62 + 1)

    def cell(self, memory, row, column):
        return memory, row % self.sizes[memory], column

    def claim(self, memory, row, rows):
        """The rows that are surely claimed, and those that may be. A far wrap is left open."""
        end = min(row + max(rows, 1), self.sizes[memory])
        held = {(memory, each) for each in range(row, end)}
        return (held if 0 < rows < 2 * self.sizes[memory] - row else set()), held

    def check(self, required, allowed, errors):
        findings = self.driver.visibility.state.findings
        filed = as_numpy(findings.kept)["count"].reshape(len(KINDS), -1).sum(axis=1)
        new = Counter(dict(zip(KINDS, filed, strict=True))) - self.seen
        self.seen += new
        self.required.update(required.keys())
        assert bool(errors) == bool(new.keys() - {"load-after-load"})
        assert new.keys() & DEFINED <= allowed.keys()
        if "unclaimed-rows" in required.keys() | new.keys():
            # The check takes the two to be in order from here on, so the models no longer apply.
            assert new.keys() & {"unclaimed-rows", "load-after-load"}
            self.has_ended = True
            return
        assert required.keys() <= new.keys()
        if len(new) == 1 and (kind := next(iter(new))) in DEFINED:
            assert findings.current.first.command.index in allowed[kind]

    def issue(self, commands, queue, claims, **sets):
        if self.has_ended:
            return
        errors = self.driver.run(commands)
        claimed, may_claim = (set().union(*each) for each in zip(*claims, strict=True))
        index = self.driver.dispatch.taken - 1
        step = Step(queue, index, claimed=claimed, may_claim=may_claim, **sets)
        self.check(*(model.command(step) for model in self.models), errors)

    def move(self):
        memory = self.random.choice([0, 0, d.ACCUMULATOR])
        wide = memory != 0 and self.random.random() < 0.5
        columns = self.size(self.dim * (1 if wide else self.random.choice([1, 1, 3])))
        return memory, self.row(memory), self.size(), columns, 4 if wide else 1

    def load(self):
        memory, row, rows, columns, size = self.move()
        address, stride = self.random.choice([0, *self.addresses]), self.stride()
        step = self.either(self.dim, rows, rows + 3, self.sizes[memory])
        repeats = 1 if memory else self.random.randint(1, max(self.dim // columns, 1))
        adds = self.random.random() < 0.5
        cells = set()
        for r, c, p in product(range(rows), range(columns), range(repeats)):
            _, to, column = self.cell(memory, row + r + c // self.dim * step, c % self.dim)
            if to % (self.sizes[0] // 2) >= p:
                cells.add((memory, to - p, column + p * columns))
        commands = [
            d.config_load(stride, step, repeats, size == 1),
            d.mvin(address, memory | d.ADD * adds | row, columns, rows),
        ]
        dram = rectangle(address, rows, columns * size, stride) if address else set()
        half = self.sizes[0] // 2
        first = row if memory else max(row - repeats + 1, half if row > half else 0)
        claims = [self.claim(memory, first, (columns - 1) // self.dim * step + rows)]
        self.issue(commands, "load", claims, dram=dram, writes=cells, adds=adds and memory != 0)

    def store(self):
        memory, row, rows, columns, size = self.move()
        address, stride = self.random.choice(self.addresses), self.stride() % 2**32
        pooling, sources, targets = 0, range(rows), range(rows)
        if self.random.random() < self.either(0, 0.2):
            columns, size = min(columns, self.dim), 1
            pooling, sources, targets = self.pooling()
        cells = {
            self.cell(memory, row + r + c // self.dim * self.dim, c % self.dim)
            for r, c in product(sources, range(columns))
        }
        dram = {(address + r * stride + c) % 2**64 for r in targets for c in range(columns * size)}
        local = memory | d.FULL * (size == 4) | row
        commands = [d.config_store(stride, pooling), d.mvout(address, local, columns, rows)]
        claim = self.claim(memory, row, (columns - 1) // self.dim * self.dim + rows)
        if e.get(pooling, e.POOL_STRIDE):
            claim = set(), self.claim(memory, row, self.sizes[memory])[1]
        self.issue(commands, "store", [claim], dram=dram, reads=cells)

    def pooling(self):
        limits = {
            e.POOL_STRIDE: (0, 3),
            e.POOL_SIZE: (1, 3),
            e.POOL_TOP: (0, 3),
            e.POOL_LEFT: (0, 3),
            e.POOL_IMAGE_COLUMNS: (1, 6),
            e.POOLED_ROWS: (1, 3),
            e.POOLED_COLUMNS: (1, 3),
            e.TILE_ROWS: (1, 6),
            e.TILE_COLUMNS: (1, 6),
        }
        values = [self.random.randint(*limit) for limit in limits.values()]
        stride, size, top, left, image, out_rows, out_columns, rows, columns = values
        if stride == 0:
            stride, size, top, left, out_rows, out_columns = 1, 1, 0, 0, rows, columns
        outputs = list(product(range(out_rows), range(out_columns)))
        pixels = {
            (y * stride + wy - top, x * stride + wx - left)
            for (y, x), wy, wx in product(outputs, range(size), range(size))
        }
        sources = [y * columns + x for y, x in pixels if 0 <= y < rows and 0 <= x < columns]
        return sum(map(e.put, limits, values)), sources, [y * image + x for y, x in outputs]

    def operand(self, memory=0, transposed=False, stride=1, offset=0, flags=0, is_a=False):
        if self.random.random() < 0.3:
            return e.operand(e.GARBAGE, self.dim, self.dim), set(), (set(), set())
        row, rows, columns = self.row(memory), self.size(), self.size()
        pairs = product(range(rows), range(columns))
        stored = [(k, i) if transposed else (i, k) for i, k in pairs]
        cells = {self.cell(memory, row + offset + r * stride, c) for r, c in stored}
        claim = self.claim(memory, row, (columns if transposed and is_a else rows) * stride)
        return e.operand(memory | flags | row, columns, rows), cells, claim

    def execute(self):
        ws, flip_a, flip_b, adds = (self.random.random() < 0.5 for _ in range(4))
        a_stride, c_stride = self.either(1, 0, 1, 2, 7), self.either(1, 0, 1, 2, 7)
        self.check(
            {}, {}, self.driver.run([d.config_execute(ws, flip_a, flip_b, a_stride, c_stride)])
        )
        memory, written = self.random.choice([0, d.ACCUMULATOR, d.ACCUMULATOR]), set()
        of_c, held = (set(), set()), set()
        if self.random.random() < 0.9:
            stationary, cells, claim = self.operand(transposed=ws and flip_b)
            offset = 0 if ws else (self.dim - 1) * (1 - c_stride)
            c, written, of_c = self.operand(memory, False, c_stride, offset, d.ADD * adds)
            self.issue([(Funct.PRELOAD, stationary, c)], "execute", [claim, of_c], reads=cells)
            # A preload with a result holds its rows until the compute has ended.
            held = claim[1] if written else set()
        a, cells, of_a = self.operand(transposed=flip_a, stride=a_stride, is_a=True)
        streamed, more, claim = self.operand(transposed=flip_b and not ws)
        commands = [(Funct.COMPUTE_PRELOADED, a, streamed)]
        self.issue(
            commands,
            "execute",
            [of_a, claim, of_c, (set(), held)],
            reads=cells | more,
            writes=written,
            adds=adds and memory != 0,
        )

    def host(self):
        address = self.random.choice(self.addresses) + self.random.randint(-9, 70)
        rows, size, stride = self.size(3), self.random.choice([1, 8, 130]), self.stride()
        is_store = self.random.random() < 0.5
        errors = self.driver.host(address, size, is_store, rows, stride)
        touched = rectangle(address, rows, size, stride)
        self.check(*(model.host(touched, is_store) for model in self.models), errors)

    def fence(self):
        self.driver.run([d.FENCE])
        for model in self.models:
            model.fence()

    def run(self, length):
        actions = [self.load, self.store, self.execute, self.host, self.fence]
        weights = [10, *(self.random.choice([1, 4, 10]) for _ in range(3)), self.random.random()]
        for action in self.random.choices(actions, weights, k=length):
            if not self.has_ended:
                action()
        assert self.driver.counts() == self.seen
        return self.required


def rectangle(address, rows, row_bytes, stride):
    return {(address + r * stride + c) % 2**64 for r in range(rows) for c in range(row_bytes)}


@pytest.mark.parametrize(("dim", "streams", "length"), [(4, 400, 120), (16, 60, 80), (64, 15, 40)])
def test_every_access_has_the_findings_of_the_definition(dim, streams, length):
    seen = Counter()
    for seed in range(streams):
        seen += Stream(seed, dim).run(length)
    assert seen.keys() >= DEFINED - {"unclaimed-rows"}
    assert seen["unclaimed-rows"] or dim == 64
