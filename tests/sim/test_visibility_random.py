"""The compiled reader against the definition, access by access, on random streams."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest

from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._visibility.findings import Race
from tests.sim import visibility_driver as d
from tests.sim.visibility_model import Model, Step


class Stream:
    """Makes up accesses, and gives each to the reader as words and to the model as sets."""

    def __init__(self, seed, dim):
        self.random = pick = random.Random(seed)
        self.dim = dim
        self.sizes = {0: dim * pick.choice([2, 8, 32]), d.ACCUMULATOR: dim * pick.choice([1, 4, 8])}
        config = Config(
            dim=dim,
            scratchpad_banks=1,
            scratchpad_bank_rows=self.sizes[0],
            accumulator_banks=1,
            accumulator_bank_rows=self.sizes[d.ACCUMULATOR],
        )
        self.driver, self.model, self.seen = d.Driver(config), Model(), Counter()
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

    def check(self, expected, errors):
        findings = self.driver.visibility.state.findings
        filed = np.add.reduce(findings.kept["count"].reshape(len(Race), -1), axis=1)
        self.seen.update(expected.keys())
        kinds = (race.name.lower().replace("_", "-") for race in Race)
        assert Counter(dict(zip(kinds, filed, strict=True))) == self.seen
        assert errors == len(expected.keys() - {"load-after-load"})
        if expected:
            kind = Race(findings.current.race).name.lower().replace("_", "-")
            assert findings.current.first.index in expected[kind]

    def issue(self, commands, queue, **sets):
        errors = self.driver.run(commands)
        self.check(self.model.command(Step(queue, self.driver.door.taken - 1, **sets)), errors)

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
        self.issue(commands, "load", dram=dram, writes=cells, adds=adds and memory != 0)

    def store(self):
        memory, row, rows, columns, size = self.move()
        address, stride = self.random.choice(self.addresses), self.stride() % 2**32
        pooling, sources, targets = 0, range(rows), range(rows)
        if self.random.random() < 0.2:
            columns, size = min(columns, self.dim), 1
            pooling, sources, targets = self.pooling()
        cells = {
            self.cell(memory, row + r + c // self.dim * self.dim, c % self.dim)
            for r, c in product(sources, range(columns))
        }
        dram = {(address + r * stride + c) % 2**64 for r in targets for c in range(columns * size)}
        local = memory | d.FULL * (size == 4) | row
        commands = [d.config_store(stride, pooling), d.mvout(address, local, columns, rows)]
        self.issue(commands, "store", dram=dram, reads=cells)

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

    def operand(self, memory=0, transposed=False, stride=1, offset=0, flags=0):
        if self.random.random() < 0.3:
            return e.operand(e.GARBAGE, self.dim, self.dim), set()
        row, rows, columns = self.row(memory), self.size(), self.size()
        pairs = product(range(rows), range(columns))
        stored = [(k, i) if transposed else (i, k) for i, k in pairs]
        cells = {self.cell(memory, row + offset + r * stride, c) for r, c in stored}
        return e.operand(memory | flags | row, columns, rows), cells

    def execute(self):
        ws, flip_a, flip_b, adds = (self.random.random() < 0.5 for _ in range(4))
        a_stride, c_stride = self.either(1, 0, 1, 2, 7), self.either(1, 0, 1, 2, 7)
        self.driver.run([d.config_execute(ws, flip_a, flip_b, a_stride, c_stride)])
        memory, written = self.random.choice([0, d.ACCUMULATOR, d.ACCUMULATOR]), set()
        if self.random.random() < 0.9:
            stationary, cells = self.operand(transposed=ws and flip_b)
            offset = 0 if ws else (self.dim - 1) * (1 - c_stride)
            c, written = self.operand(memory, False, c_stride, offset, d.ADD * adds)
            self.issue([(Funct.PRELOAD, stationary, c)], "execute", reads=cells)
        a, cells = self.operand(transposed=flip_a, stride=a_stride)
        streamed, more = self.operand(transposed=flip_b and not ws)
        commands = [(Funct.COMPUTE_PRELOADED, a, streamed)]
        self.issue(
            commands, "execute", reads=cells | more, writes=written, adds=adds and memory != 0
        )

    def host(self):
        address = self.random.choice(self.addresses) + self.random.randint(-9, 70)
        rows, size, stride = self.size(3), self.random.choice([1, 8, 130]), self.stride()
        is_store = self.random.random() < 0.5
        errors = self.driver.host(address, size, is_store, rows, stride)
        self.check(self.model.host(rectangle(address, rows, size, stride), is_store), errors)

    def fence(self):
        self.driver.run([d.FENCE])
        self.model.fence()

    def run(self, length):
        actions = [self.load, self.store, self.execute, self.host, self.fence]
        weights = [10, *(self.random.choice([1, 4, 10]) for _ in range(3)), self.random.random()]
        for action in self.random.choices(actions, weights, k=length):
            action()
        assert self.driver.counts() == self.seen
        return self.seen


def rectangle(address, rows, row_bytes, stride):
    return {(address + r * stride + c) % 2**64 for r in range(rows) for c in range(row_bytes)}


@pytest.mark.parametrize(("dim", "streams", "length"), [(4, 150, 120), (16, 20, 80), (64, 5, 40)])
def test_every_access_has_the_findings_of_the_definition(dim, streams, length):
    seen = Counter()
    for seed in range(streams):
        seen += Stream(seed, dim).run(length)
    assert len(seen) == len(Race)
