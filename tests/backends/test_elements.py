"""Every operation on elements gives numpy's bits, on every back end."""

import math
from functools import partial

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler import _driver
from gemmini_compiler._codegen import elf
from gemmini_compiler._codegen.toolchain import find_toolchain
from gemmini_compiler._driver import Example, Pipeline, emit_module
from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.interpreter import evaluate, interpret
from gemmini_sim import Config, Machine

COUNT = 96
INTEGERS = "int8", "uint8", "int16", "int32", "int64"
FLOATS = "float32", "float64"
FUNCTIONS = [(f, t) for f in ("exp", "log", "tanh") for t in FLOATS] + [("erf", "float32")]
EDGES = 0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -0.3, 127.5, -128.5, 255.9, 2.0**31, -(2.0**63), 2.0**23 + 1


def samples(dtype, random):
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, COUNT, dtype)
        values[:3] = limits.min, limits.max, 0
    else:
        values = (random.standard_normal(COUNT) * 10.0 ** random.integers(-2, 12, COUNT)).astype(
            dtype
        )
        edges = *EDGES, np.inf, -np.inf, np.nan, 1e-42, 1.00390625, 1.01171875, 2049, 2051, 65520
        values[: len(edges)] = edges
    return random.permutation(values)


def convert(values, dtype):
    if values.dtype.kind != "f" or dtype in FLOATS:
        return values.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0 if v != v else int(min(max(v, low), high)) for v in values.tolist()], dtype)


def to_bfloat16(values):
    """The nearer of the two neighbours, or the even one."""
    down = (values.view(np.uint32) & 0xFFFF0000).view(np.float32)
    rest, odd = values.view(np.uint32) & 0xFFFF, values.view(np.uint32) >> 16 & 1
    up = (down.view(np.uint32) + 0x10000).view(np.float32)
    return np.where(np.isnan(values), np.nan, np.where(rest + odd > 0x8000, up, down))


def lesser_zero(u, v):
    return np.where(np.isnan(u + v), np.nan, np.where(np.signbit(u), u, v))


def interpreted(make, *arrays):
    rows = zip(*(each.tolist() for each in arrays), strict=True)
    dtype = arrays[0].dtype.name
    return np.array([evaluate(make(*(x.Real(n, dtype) for n in row)), {}) for row in rows])


def cases(dtype, a, b, u, v):
    """Pairs of an expression of `a` and `b`, and its value for the arrays `u` and `v`."""
    yield a, u
    yield a * b + a - b, u * v + u - v
    yield x.minimum(a, b), np.where(u == v, np.where(np.signbit(u), u, v), np.minimum(u, v))
    yield x.maximum(a, b), np.where(u == v, np.where(np.signbit(u), v, u), np.maximum(u, v))
    yield x.select(a <= b, a + 1, b * 3), np.where(u <= v, u + 1, v * 3)
    for other in sorted({*INTEGERS, *FLOATS} - {dtype}):
        yield a.astype(other), convert(u, other)
    if dtype in INTEGERS:
        count = v & (8 * v.itemsize - 1)
        for name, expected in zip(
            x.BITWISE, (u & v, u | v, u ^ v, u << count, u >> count), strict=True
        ):
            yield x.binary(name, a, b), expected
    if dtype in FLOATS:
        yield x.MultiplyAdd(a, b, -(a * b)), interpreted(x.MultiplyAdd, u, v, -(u * v))
        for name in [name for name, kind in FUNCTIONS if kind == dtype]:
            yield x.Unary(name, a), interpreted(partial(x.Unary, name), u)
        power = interpreted(lambda n: gc.exp(gc.log(gc.tanh(n))), u)
        yield x.select(a < b, gc.exp(gc.log(gc.tanh(a))), b), np.where(u < v, power, v)
        yield a / b, u / v
        yield a / 3.0, u / 3
        yield (a + 1e10) - 1e10 + (b - b) + a * 0.0, (u + 1e10) - 1e10 + (v - v) + u * 0
        yield a * -0.0 + 0.0, u * -0.0 + 0
        yield x.minimum(a * 0.0, b * 0.0), lesser_zero(u * 0, v * 0)
        yield x.maximum(a * 0.0, 0.0), u * 0 + 0
        yield x.select(a <= a, x.as_expr(-np.inf, dtype), np.nan), np.where(u == u, -np.inf, np.nan)
        yield x.select(a < np.inf, x.as_expr(-0.0, dtype), 0.0), np.where(u < np.inf, -0.0, 0.0)
        for name, function in ("sqrt", np.sqrt), ("round", np.rint), ("floor", np.floor):
            yield x.Unary(name, a), function(u)
    if dtype == "float32":
        yield a.astype("bfloat16").astype("float32"), to_bfloat16(u)
        nearest = np.rint(np.fmin(np.fmax(u, -128), 1000))
        yield x.Nearest(a, -128, 1000), nearest
        for factor in map(np.float32, (1, 1e-4, 1e-7)):
            half = (u * factor).astype(np.float16)
            yield (a * float(factor)).astype("float16").astype("float32"), half
    if dtype in ("int8", "int32"):
        scale = 0.5 if dtype == "int8" else 2.0**-23
        yield x.Requantize(a, scale), convert(np.rint(u.astype(np.float32) * scale), "int8")


@pytest.fixture(scope="module")
def everything():
    """A host function with an output for each case, and an example of its work."""
    random, i = np.random.default_rng(5), x.Var("i", COUNT)
    parameters, body, example = [], [], Example({}, {})

    def declare(dtype, array, group):
        group[len(parameters)] = array
        parameters.append(x.Buffer(f"p{len(parameters)}", (COUNT,), dtype))
        return parameters[-1]

    for dtype in INTEGERS + FLOATS:
        arrays = [samples(dtype, random) for _ in "ab"]
        loads = [x.Load(declare(dtype, each, example.given), (i,)) for each in arrays]
        with np.errstate(all="ignore"):
            for value, expected in cases(dtype, *loads, *arrays):
                expected = expected.astype(value.dtype)
                expected[expected != expected] = np.nan if value.dtype in FLOATS else 0
                store = s.Store(declare(value.dtype, expected, example.expected), (i,), value)
                body.append(s.For(i, x.Const(COUNT), (store,)))
    function = s.Function("all", tuple(parameters), (), tuple(body), target=s.Target.HOST)
    entry = s.Function("main", function.parameters, (), (s.CallKernel("all", function.parameters),))
    return s.Module((function, entry)), example


@pytest.mark.parametrize("optimize", [True, False])
def test_in_the_jit(everything, optimize):
    module, example = everything
    kernel = Pipeline(Config(), optimize=optimize).build(module)
    results = kernel.run_on(Machine(), example.given)
    assert results.keys() == example.expected.keys()
    for n, expected in example.expected.items():
        assert results[n].tobytes() == expected.tobytes(), f"p{n}: {results[n]} {expected}"


def test_in_the_interpreter(everything):
    module, example = everything
    arrays = {**example.given, **{n: np.zeros_like(a) for n, a in example.expected.items()}}
    interpret(module, [arrays[n] for n in sorted(arrays)], meaning)
    for n, expected in example.expected.items():
        np.testing.assert_array_equal(arrays[n], expected, f"p{n}")
        assert (np.signbit(arrays[n]) == np.signbit(expected))[expected == 0].all(), f"p{n}"


@pytest.mark.parametrize(
    ("optimize", "options", "is_clang"),
    [
        (True, "-O2", False),
        (False, "-O2", False),
        (True, "-O0 -ffast-math", False),
        (True, "-O1 -ffp-contract=fast", False),
        (True, "-O2 -ffast-math", False),
        (True, "-O3 -ffast-math -ffp-contract=fast", False),
        (True, "-O3 -ffast-math -ffp-contract=fast", True),
    ],
)
def test_on_riscv(everything, optimize, options, is_clang, via, cli, tmp_path, monkeypatch):
    module, example = everything
    monkeypatch.setattr(elf, "_OPTIONS", options.split())
    if is_clang:
        if via == "c":
            pytest.importorskip("ziglang")
        monkeypatch.setattr(_driver, "find_toolchain", lambda **_: find_toolchain(reads_llvm=True))
    pipeline = Pipeline(Config(), optimize=optimize)
    (tmp_path / "all.elf").write_bytes(
        emit_module(module, pipeline, "elf", via=via, example=example)
    )
    status, output, _ = cli("run", "all.elf")
    assert (status, output.splitlines()[1:]) == (0, ["verified"]), output


@pytest.mark.parametrize(("name", "dtype"), FUNCTIONS)
def test_functions_are_within_three_ulp(name, dtype):
    random, count = np.random.default_rng(0), 100_000
    bits = random.integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    near = random.standard_normal((4, count)) * [[0.3], [2], [40], [300]]
    values = np.concatenate([bits, near.ravel(), [np.inf, -np.inf, 0, 1]], dtype=dtype)
    given = gc.placeholder(values.shape, dtype)
    result = gc.compute(values.shape, lambda i: getattr(gc, name)(given[i]))
    kernel = Pipeline(Config()).build(
        _driver.to_module(gc.create_schedule(result), [given, result])
    )
    (found,) = kernel.run_on(Machine(), {0: values}).values()
    with np.errstate(all="ignore"):
        exact = getattr(np, name, np.vectorize(math.erf))(values.astype(np.longdouble))
        nearest = exact.astype(dtype)
    is_finite = np.isfinite(nearest)
    np.testing.assert_array_equal(found[~is_finite], nearest[~is_finite])
    np.testing.assert_array_equal(found[np.isinf(values)], nearest[np.isinf(values)])
    errors = np.abs(found[is_finite] - exact[is_finite]) / np.spacing(np.abs(nearest[is_finite]))
    print(f"{name} of {dtype}: {errors.max():.2f} ulp")
    assert errors.max() <= 3
