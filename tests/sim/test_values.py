"""Moves and matrix commands against numpy, on every DIM."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from gemmini_sim import Config, GemminiError, Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._native import generate, host
from gemmini_sim._values.dram import PAGE_BYTES
from gemmini_sim._values.model import execute

GARBAGE, acc = Program.GARBAGE, Program.acc
SCALES = [1.0, 1.0, 0.5, 1.5, -0.25, 1 / 41, 3e-8, 0.0, 1e30]
TRIALS = 60


def scaled(values, scale):
    with np.errstate(over="ignore"):
        return np.clip(np.rint(values.astype(np.float32) * np.float32(scale)), -128, 127)


class Bench:
    """A small machine whose local memories start full of noise."""

    def __init__(self, dim):
        self.dim, self.random = dim, np.random.default_rng(dim)
        self.rows = rows = 16 * max(dim, 16)
        self.config = Config(
            dim=dim, scratchpad_bank_rows=rows // 4, accumulator_bank_rows=rows // 2
        )
        self.machine = Machine(self.config, hazards="off", timing=False)
        self.refill()

    def refill(self):
        program, dim = Program(self.config), self.dim
        for dtype, base in ((np.int8, 0), (np.int32, acc(0))):
            noise = self.machine.array(self.noise((self.rows, dim), dtype))
            program.config_ld(noise)
            for row in range(0, self.rows, dim):
                program.mvin(noise.address_of(row), base + row)
        self.machine.run(program)

    def noise(self, shape, dtype):
        limits = np.iinfo(dtype)
        values = self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return values >> self.random.choice([0, 20, 23], shape).astype(dtype) * (dtype == np.int32)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def size(self, most):
        return self.pick(most, most, int(self.random.integers(1, most + 1)))

    def row(self):
        return self.pick(int(self.random.integers(self.rows)), self.rows - self.size(self.dim))

    def dram(self, length):
        """Noise, which often straddles two pages."""
        address = (1 << 40) + PAGE_BYTES - self.size(length)
        buffer = self.machine.buffer(address, length, np.int8)
        buffer[:] = data = self.noise(length, np.int8)
        return buffer, data

    def memories(self):
        return self.machine.scratchpad.copy(), self.machine.accumulator.copy()

    def check(self, program, scratchpad, accumulator):
        self.machine.run(program)
        np.testing.assert_array_equal(self.machine.scratchpad, scratchpad, str(program))
        np.testing.assert_array_equal(self.machine.accumulator, accumulator, str(program))

    def matrix(self, row, rows, columns, step=1, transposed=False):
        """An operand, padded with zeros."""
        stored = self.machine.scratchpad[(row + step * np.arange(self.dim)) % self.rows]
        padded = np.zeros((self.dim, self.dim), np.int64)
        if row != GARBAGE:
            padded[:rows, :columns] = (stored.T if transposed else stored)[:rows, :columns]
        return padded


@pytest.fixture(params=[4, 8, 16, 32, 64])
def bench(request):
    return Bench(request.param)


def test_mvin(bench):
    dim = bench.dim
    for _ in range(TRIALS):
        mode, scale = bench.pick("spad", "spad", "shrunk", "int32"), bench.pick(*SCALES)
        dtype, adds = np.dtype(np.int32 if mode == "int32" else np.int8), bench.pick(False, True)
        rows, columns = bench.size(dim), bench.size(max(dim, 64 // dtype.itemsize))
        stride, block_stride = bench.pick(0, 3, 256, 301), bench.pick(rows, dim, dim + 1)
        source, data = bench.dram(rows * stride + 260)
        if mode == "int32" and adds:
            stride, skew = stride & -4, -source.address % 4
            source, data = source.address + skew, data[skew:]
        is_fill, first = mode != "shrunk" and bench.pick(True, *[False] * 5), bench.row()
        tile = np.ndarray((rows, columns), dtype, data, strides=(stride, dtype.itemsize))
        tile = (tile if mode == "int32" else scaled(tile, scale).astype(np.int8)) * (not is_fill)
        scratchpad, accumulator = bench.memories()
        r, c = np.indices(tile.shape)
        cells = (first + r + c // dim * block_stride) % bench.rows, c % dim
        if mode == "spad":
            scratchpad[cells] = tile
        else:
            accumulator[cells] = tile + accumulator[cells] * adds
        program, slot = Program(bench.config), bench.pick(0, 1, 2)
        shrunk = mode == "shrunk"
        program.config_ld(stride, scale=scale, shrunk=shrunk, block_stride=block_stride, slot=slot)
        local = first if mode == "spad" else acc(first, add=adds)
        mvin = (program.mvin, program.mvin2, program.mvin3)[slot]
        mvin(0 if is_fill else source, local, columns, rows)
        bench.check(program, scratchpad, accumulator)


def test_pixel_repeats_stop_at_the_start_of_a_half(bench):
    half = bench.rows // 2
    for first in (0, 1, 9, half - 2, half, half + 1):
        repeats = bench.pick(2, 3, 4)
        rows, columns = bench.size(bench.dim), bench.size(bench.dim // repeats)
        pixels = bench.noise((rows, columns), np.int8)
        scratchpad, accumulator = bench.memories()
        for row, repeat in np.ndindex(rows, repeats):
            if (first + row) % half >= repeat:
                scratchpad[first + row - repeat, repeat * columns :][:columns] = pixels[row]
        program, source = Program(bench.config), bench.machine.array(pixels)
        program.config_ld(source, pixel_repeats=repeats)
        program.mvin(source, first)
        bench.check(program, scratchpad, accumulator)


def test_mvout_writes_exactly_its_bytes(bench):
    dim, (scratchpad, accumulator) = bench.dim, bench.memories()
    for _ in range(TRIALS):
        mode, scale = bench.pick("spad", "scaled", "int32"), bench.pick(*SCALES)
        rows, columns = bench.size(dim + 1), bench.size(dim if mode == "int32" else 64)
        stride, first = bench.pick(0, 3, columns, 256, 301), bench.row()
        activation = bench.pick(None, "relu")
        r, c = np.indices((rows, columns))
        cells = (first + r + c // dim * dim) % bench.rows, c % dim
        tile = (scratchpad if mode == "spad" else accumulator)[cells]
        if mode == "scaled":
            tile = scaled(np.maximum(tile, 0) if activation else tile, scale).astype(np.int8)
        target, expected = bench.dram(rows * stride + 300)
        for row, data in enumerate(np.ascontiguousarray(tile).view(np.int8)):
            expected[row * stride :][: len(data)] = data
        program = Program(bench.config)
        program.config_st(stride, activation=activation, scale=scale)
        local = first if mode == "spad" else acc(first, full=mode == "int32")
        program.mvout(target, local, columns, rows)
        bench.machine.run(program)
        np.testing.assert_array_equal(target.numpy(), expected, str(program))


def test_pooling_pads_with_zero(bench):
    for _ in range(TRIALS):
        size, stride, top, left = bench.size(3), bench.pick(0, 1, 2, 3), *bench.pick((0, 1), (2, 0))
        height, width, channels = bench.size(6), bench.size(5), bench.size(bench.dim)
        tile = scaled(bench.machine.accumulator[7 : 7 + height * width, :channels], 0.01)
        pooled = tile = tile.reshape(height, width, channels)
        if stride:
            padded = np.pad(tile, ((top, 12), (left, 12), (0, 0)))
            windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1))
            pooled = windows[::stride, ::stride][:3, :4].max((-1, -2))
        expected = np.zeros((6, 7, channels), np.int8)
        expected[: pooled.shape[0], : pooled.shape[1]] = pooled
        program, image = Program(bench.config), bench.machine.alloc(expected.shape, np.int8)
        window = {"pool_stride": stride, "pool_size": size, "upad": top, "lpad": left}
        shapes = {"pool_out_dim": 7, "porows": 3, "pocols": 4, "orows": height, "ocols": width}
        program.config_st(image, scale=0.01, **window, **shapes)
        program.mvout(image, acc(7), channels, 0)
        bench.machine.run(program)
        np.testing.assert_array_equal(image.numpy(), expected, str(program))


@pytest.mark.parametrize("dataflow", ["ws", "os"])
def test_a_pair_and_the_one_that_continues_it(bench, dataflow):
    dim, is_ws = bench.dim, dataflow == "ws"
    for _ in range(TRIALS):
        bench.refill()
        a_transpose, b_transpose = bench.pick(
            *[(False, False)] * 3, (True, False), (not is_ws, True)
        )
        a_stride, c_stride = bench.pick(1, 1, 2), bench.pick(1, 1, 1, 3)
        shift, activation = bench.pick(0, 1, 7, 31), bench.pick(None, "relu")
        program = Program(bench.config)
        program.config_ex(
            dataflow,
            activation=activation,
            shift=shift,
            a_stride=a_stride,
            c_stride=c_stride,
            a_transpose=a_transpose,
            b_transpose=b_transpose,
        )
        i, j, k, b_rows = (bench.size(dim) for _ in range(4))
        a, b, c, d = bench.row(), bench.row(), bench.row(), bench.pick(GARBAGE, bench.row())
        product = bench.matrix(a, i, k, a_stride, a_transpose) @ bench.matrix(
            b, b_rows, j, 1, b_transpose
        )
        result, c_columns = product + bench.matrix(d, i, j), bench.size(dim)
        to_accumulator, adds = bench.pick(False, True, True), bench.pick(False, True)
        local = acc(c, add=adds) if to_accumulator else c
        held, streamed = ((b, b_rows), (d, i)) if is_ws else ((d, i), (b, b_rows))
        continues = bench.pick(False, True)
        program.preload(held[0], GARBAGE if continues else local, j, held[1], c_columns, i)
        program.compute_preloaded(a, streamed[0], k, i, j, streamed[1])
        if continues:
            program.preload(bench.pick(GARBAGE, bench.row()), local, c_cols=c_columns, c_rows=i)
            program.compute_accumulated(a, streamed[0], k, i, j, streamed[1])
        if not is_ws:
            sums = result + product * continues
            result = np.rint(((sums + 2**19) % 2**20 - 2**19) / 2**shift).astype(np.int64)
            c += (dim - 1) * (1 - c_stride)
        scratchpad, accumulator = bench.memories()
        cells = (c + c_stride * np.arange(i)) % bench.rows, slice(c_columns)
        if to_accumulator:
            accumulator[cells] = result[:i, :c_columns] + accumulator[cells] * adds
        else:
            scratchpad[cells] = np.clip(result[:i, :c_columns], 0 if activation else -128, 127)
        bench.check(program, scratchpad, accumulator)


@pytest.mark.parametrize(
    ("then", "written"),
    [
        (lambda p: p.preload(0, GARBAGE), 10),
        (lambda p: p.preload(GARBAGE, GARBAGE), 6),
        (lambda p: (p.fence(), p.preload(0, GARBAGE)), 6),
        (lambda p: (p.config_ex(), p.preload(0, GARBAGE)), 6),
    ],
)
def test_a_short_a_shortens_the_write_unless_real_weights_follow(then, written):
    bench, program = Bench(16), Program()
    scratchpad, accumulator = bench.memories()
    accumulator[:written] = (bench.matrix(32, 6, 16) @ bench.matrix(0, 16, 16))[:written]
    program.config_ex()
    program.preload(0, acc(0), c_rows=10)
    program.compute_preloaded(32, a_rows=6)
    then(program)
    bench.check(program, scratchpad, accumulator)


def test_a_ragged_product_leaves_the_cells_around_it():
    bench = Bench(16)
    for _ in range(5 * TRIALS):
        rows, columns, a_columns, b_rows, b_columns = (bench.size(16) for _ in range(5))
        rows, adds = bench.pick(rows, 4, 8), bench.pick(False, True)
        a, b, c = bench.row(), bench.row(), bench.row()
        product = bench.matrix(a, rows, a_columns) @ bench.matrix(b, b_rows, b_columns)
        scratchpad, accumulator = bench.memories()
        cells = (c + np.arange(rows)) % bench.rows, slice(columns)
        accumulator[cells] = product[:rows, :columns] + accumulator[cells] * adds
        program = Program(bench.config)
        program.config_ex()
        program.preload(b, acc(c, add=adds), b_columns, b_rows, columns, rows)
        program.compute_preloaded(a, GARBAGE, a_columns, rows)
        bench.check(program, scratchpad, accumulator)


def test_unpaired_preloads_and_computes():
    bench, program = Bench(16), Program()
    scratchpad, accumulator = bench.memories()
    accumulator[:16] = accumulator[32:48] = 0
    accumulator[16:32] = bench.matrix(32, 16, 16) @ bench.matrix(0, 16, 16)
    program.config_ex()
    program.preload(0, acc(0))
    program.preload(0, acc(16))
    program.compute_preloaded(32)
    program.compute_preloaded(64)  # It writes nothing, and loses the weights.
    program.preload(GARBAGE, acc(32))
    program.compute_accumulated(32)
    bench.check(program, scratchpad, accumulator)


def test_an_mvout_of_garbage_wraps_into_the_accumulator():
    bench, program = Bench(16), Program()
    target = bench.machine.array(np.ones((4, 16), np.int32))
    program.config_st(target)
    program.mvout(target, GARBAGE)
    bench.machine.run(program)
    np.testing.assert_array_equal(target, np.pad(bench.machine.accumulator[:3], ((1, 0), (0, 0))))


def test_a_product_that_is_not_a_number_stores_127():
    machine, program = Machine(hazards="off", timing=False), Program()
    target = machine.alloc(16, np.int8)
    program.config_st(target, scale=np.inf)
    program.mvout(target, acc(0))
    machine.run(program)
    assert target.numpy().tolist() == [127] * 16


def test_dram_is_sparse_and_reading_allocates_nothing():
    machine = Machine(hazards="off", timing=False)
    addresses = np.random.default_rng(0).integers(0, 2**64 - 8, 500, np.uint64).tolist()
    cells = [machine.buffer(address, (), np.uint64) for address in addresses]
    assert not any(cell[()] for cell in cells)
    assert simulator_of(machine).data.state.dram.pages == 0
    for cell in cells:
        cell[()] = cell.address
    assert [cell[()] for cell in cells] == addresses


def test_running_out_of_memory_is_an_error():
    machine, program = Machine(hazards="off", timing=False), Program()
    simulator_of(machine).data.state.dram.page_limit = 4
    program.config_st(1 << 20)
    program.mvout(1 << 32, 0)
    with pytest.raises(GemminiError, match="out of memory part way through command 1"):
        machine.run(program)
    with pytest.raises(GemminiError, match="out of memory"):
        machine.array(np.ones(4, np.int8))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it looks for x86 instructions")
def test_the_tile_product_multiplies_pairs():
    machine = host.target_machine()
    assembly = machine.emit_assembly(generate.optimized_module(execute.function, machine))
    assert "pmaddwd" in assembly or "vpdpwssd" in assembly
    assert "pmulld" not in assembly


def test_a_processor_with_no_extensions_computes_the_same():
    tests = "not no_extensions and not tile_product"
    command = [sys.executable, "-m", "pytest", "-qx", "-pno:cacheprovider", __file__, "-k", tests]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
