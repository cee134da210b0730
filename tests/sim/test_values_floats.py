"""Float configurations against numpy, with exact arithmetic where rounding is the point."""

from fractions import Fraction

import numpy as np
import pytest

from gemmini_sim import Config, Machine, Program

GARBAGE, acc = Program.GARBAGE, Program.acc
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -3e-39, 3.3e38, -3.4e38, 1e-20]
PRECISION = {"fp32": 24, "bf16": 8, "fp16": 11}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def rounded(values, precision, excess=0.0):
    """float64 to `precision` bits. `excess` is what the float64 itself lacks: it breaks ties."""
    values = np.asarray(values, np.float64)
    unit = np.ldexp(
        1.0, np.maximum(np.frexp(values)[1], -13 if precision == 11 else -125) - precision
    )
    units = values / unit
    is_false_tie = (units % 1 == 0.5) & (excess != 0)
    units = np.where(is_false_tie, units + np.sign(excess) / 4, units)
    result = (np.rint(units) * unit).astype(np.float16 if precision == 11 else np.float32)
    result = result.astype(np.float32)
    return np.where(np.isnan(result), np.float32(np.nan), result)


def fused(a, b, c, precision):
    product, c = np.broadcast_arrays(a.astype(np.float64) * b, c.astype(np.float64))
    total = product + c
    big, small = np.where(abs(product) > abs(c), (product, c), (c, product))
    return rounded(total, precision, small - (total - big))


def matmul(a, b, sums, precision):
    for term in range(len(b)):
        sums = fused(a[:, term, None], b[term], sums, precision)
    return sums


def relu(values):
    return np.where(np.signbit(values) & (values != 0), np.float32(0), values)


def assert_same_bits(actual, expected):
    if actual.dtype == np.uint16:
        actual = (actual.astype(np.uint32) << 16).view(np.float32)
    np.testing.assert_array_equal(
        actual.astype(np.float32).view(np.uint32), expected.view(np.uint32)
    )


class Bench:
    def __init__(self, element, dim):
        self.dim, self.precision = dim, PRECISION[element]
        self.random = np.random.default_rng([dim, self.precision])
        self.config = Config(dim=dim, element=element)
        self.machine = Machine(self.config, hazards="off", timing=False)

    def noise(self, *shape, wide=False, special=0.05):
        values = self.random.normal(size=shape) * 2.0 ** self.random.integers(-6, 6, shape)
        is_special = self.random.random(shape) < special
        values = np.where(is_special, self.random.choice(SPECIAL, shape), values)
        return rounded(values, 24 if wide else self.precision)

    def array(self, values, wide=False):
        if self.precision == 8 and not wide:
            values = (values.view(np.uint32) >> 16).astype(np.uint16)
        if self.precision == 11 and not wide:
            values = values.astype(np.float16)
        return self.machine.array(values)

    def load(self, program, values, local, wide=False, **settings):
        buffer = self.array(values, wide)
        program.config_ld(buffer, **settings)
        program.mvin(buffer, local, values.shape[1], len(values))

    def size(self):
        return int(self.random.choice([self.dim, self.random.integers(1, self.dim + 1)]))

    def flip(self):
        return bool(self.random.integers(2))

    def padded(self, values):
        return np.pad(values, [(0, self.dim - size) for size in values.shape])


@pytest.fixture(
    params=[(element, dim) for element in PRECISION for dim in (4, 8, 16, 32, 64)], ids=str
)
def bench(request):
    return Bench(*request.param)


@pytest.mark.parametrize("precision", [8, 24])
def test_the_model_rounds_as_exact_arithmetic_does(precision):
    random = np.random.default_rng(0)
    a, b = (rounded(random.integers(1, 2 ** (precision // 2 + 1), 500), precision) for _ in "ab")
    c = rounded(random.normal(size=500) * 2.0 ** random.integers(-70, -1, 500), precision)
    for *terms, result in zip(a, b, c, fused(a, b, c, precision), strict=True):
        x, y, z = (Fraction(float(term)) for term in terms)
        unit = Fraction(2) ** (int(np.frexp(float(x * y + z))[1]) - precision)
        assert float(round((x * y + z) / unit) * unit) == result


@pytest.mark.parametrize("dataflow", ["ws", "os"])
def test_products(bench, dataflow):
    dim, machine, is_ws = bench.dim, bench.machine, dataflow == "ws"
    for trial in range(16):
        rows, depth, columns = bench.size(), bench.size(), bench.size()
        special = trial % 2 * 0.2 / dim
        shapes = [(rows, depth), (depth, columns), (rows, columns)]
        a, b, d = (bench.noise(*shape, special=special) for shape in shapes)
        old = bench.noise(dim, dim, wide=True)
        a_transpose, to_accumulator, adds, has_relu = (bench.flip() for _ in range(4))
        b_transpose = bench.flip() and a_transpose != is_ws
        shift = int(bench.random.choice([0, 3, 31]))
        program = Program(bench.config)
        bench.load(program, a.T.copy() if a_transpose else a, 0)
        bench.load(program, b.T.copy() if b_transpose else b, dim)
        bench.load(program, d, 2 * dim)
        bench.load(program, old, acc(0), wide=True)
        program.config_ex(
            dataflow,
            activation="relu" if has_relu else None,
            shift=shift,
            a_transpose=a_transpose,
            b_transpose=b_transpose,
        )
        c = acc(0, add=adds) if to_accumulator else 3 * dim
        a, b, d = map(bench.padded, (a, b, d))
        if is_ws:
            program.preload(dim, c, columns, depth, columns, rows)
            program.compute_preloaded(0, 2 * dim, depth, rows, columns, rows)
            result = matmul(a, b, d, bench.precision)
        else:
            program.preload(2 * dim, GARBAGE, columns, rows)
            program.compute_preloaded(0, dim, depth, rows, columns, depth)
            program.preload(GARBAGE, c, c_cols=columns, c_rows=rows)
            program.compute_accumulated(0, dim, depth, rows, columns, depth)
            sums = matmul(a, b, matmul(a, b, d, 24), 24)
            result = rounded(sums * np.float32(2.0**-shift), bench.precision)
        machine.run(program)
        result = result[:rows, :columns]
        if to_accumulator:
            old[:rows, :columns] = rounded(old[:rows, :columns] + result, 24) if adds else result
            assert_same_bits(machine.accumulator[:dim], old)
        else:
            assert_same_bits(
                machine.scratchpad[3 * dim :][:rows, :columns], relu(result) if has_relu else result
            )


@pytest.mark.parametrize("scale", [1.0, 0.3, -1e30, 1e-38, 0.0])
def test_loads_and_stores_scale(bench, scale):
    machine, program, precision = bench.machine, Program(bench.config), bench.precision
    if precision == 11:
        scale = float(np.float16(np.clip(scale, -6e4, 6e4) if scale != 1e-38 else 1e-7))
    rows, columns = bench.size(), bench.size()
    narrow, wide = bench.noise(rows, columns), bench.noise(rows, columns, wide=True)
    bench.load(program, narrow, 5, scale=scale)
    bench.load(program, wide, acc(3), wide=True, scale=scale)
    bench.load(program, narrow, acc(3, add=True), scale=scale, shrunk=True)
    margin = np.ones((rows, columns + 1), np.float32)
    outputs = [bench.array(margin), bench.array(margin, wide=True), bench.array(margin)]
    for output, local in zip(outputs, (5, acc(3, full=True), acc(3)), strict=True):
        program.config_st(output, activation="relu", scale=-0.7)
        program.mvout(output, local, columns, rows)
    machine.run(program)
    loaded = rounded(narrow.astype(np.float64) * rounded(np.float32(scale), precision), precision)
    sums = rounded(wide * np.float32(scale) + loaded, 24)
    activated = rounded(relu(sums) * np.float32(-0.7), precision)
    for output, expected in zip(outputs, (loaded, sums, activated), strict=True):
        margin[:, :columns] = expected
        assert_same_bits(output.numpy(), margin)


def test_pooling_pads_with_zero(bench):
    program, channels = Program(bench.config), bench.size()
    image = bench.noise(4, 4, channels, wide=True, special=0)
    for y in range(4):
        bench.load(program, image[y], acc(4 * y), wide=True)
    output = bench.array(np.ones((2, 2, channels), np.float32))
    shape = {"pool_out_dim": 2, "porows": 2, "pocols": 2, "orows": 4, "ocols": 4}
    program.config_st(output, scale=0.3, pool_stride=2, pool_size=3, upad=1, lpad=1, **shape)
    program.mvout(output, acc(0), channels)
    bench.machine.run(program)
    pixels = np.pad(rounded(image * np.float32(0.3), bench.precision), [(1, 0), (1, 0), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (3, 3), (0, 1))[::2, ::2]
    assert_same_bits(output.numpy(), windows.max((3, 4)))


def test_pixel_repeats_move_whole_elements(bench):
    program, pixels = Program(bench.config), bench.noise(4, 2)
    bench.load(program, pixels, 0, pixel_repeats=2)
    bench.machine.run(program)
    assert_same_bits(bench.machine.scratchpad[:3, :4], np.hstack([pixels[:3], pixels[1:]]))


@pytest.mark.parametrize(("bias", "expected"), [(2.0**-100, 290), (0, 288), (-(2.0**-100), 288)])
def test_a_bf16_sum_rounds_only_once(bias, expected):
    bench = Bench("bf16", 4)
    program = Program(bench.config)
    for row, value in enumerate((17, 17, bias)):
        bench.load(program, np.full((1, 1), value, np.float32), row)
    program.config_ex("ws")
    program.preload(1, acc(0), 1, 1, 1, 1)
    program.compute_preloaded(0, 2, 1, 1, 1, 1)
    bench.machine.run(program)
    assert bench.machine.accumulator[0, 0] == expected


@pytest.mark.parametrize(
    ("element", "size", "a", "b", "expected"),
    [
        ("fp32", 24, np.float32(0.5), np.float32(2), 24.0),
        ("bf16", 8, np.uint16(0x3F80), np.uint16(0x4000), 0x4180),
    ],
    ids=["gemmini-341", "gemmini-357"],
)
def test_the_tiled_products_that_users_reported(element, size, a, b, expected):
    config = Config(dim=8, element=element)
    machine, program = Machine(config), Program(config)
    left, right, c = (machine.array(np.full((size, size), value)) for value in (a, b, a))
    program.config_ex("ws")
    program.config_ld(left)
    program.config_st(c)
    for i, j, k in np.ndindex(*[size // 8] * 3):
        program.mvin(left.address_of(8 * i, 8 * k), 0)
        program.mvin(right.address_of(8 * k, 8 * j), 8)
        program.preload(8, acc(0, add=k > 0))
        program.compute_preloaded(0)
        if k == size // 8 - 1:
            program.mvout(c.address_of(8 * i, 8 * j), acc(0))
    program.fence()
    machine.run(program)
    assert (c.numpy() == expected).all()
    assert (machine.scratchpad.dtype, machine.accumulator.dtype) == (a.dtype, np.float32)
