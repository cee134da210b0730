"""The array's product on every kind of build, and intrinsics that users declare."""

import re
from pathlib import Path

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._driver import Pipeline, to_module
from gemmini_compiler._intrinsics import INTRINSICS, meaning
from gemmini_compiler._ir.statements import Command, For, If
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._runtime.kernel import Executable, Kernel
from gemmini_sim import Config, Machine
from gemmini_sim._isa.encoding import Funct

TYPES = {
    "int8": ("int8", "int32"),
    "fp32": ("float32",) * 2,
    "bf16": ("bfloat16", "float32"),
    "fp16": ("float16", "float32"),
}


@pytest.fixture(autouse=True)
def _forget_declarations():
    known = dict(INTRINSICS)
    yield
    INTRINSICS.clear()
    INTRINSICS.update(known)


def product(m, n, k, transposed="", element="int8", stride=1):
    narrow, wide = TYPES[element]
    a = gc.placeholder((k, m) if "a" in transposed else (m * stride, k), narrow, "A")
    b = gc.placeholder((n, k) if "b" in transposed else (k, n), narrow, "B")
    r = gc.reduce_axis(k)

    def total(y, x):
        left = a[r, y] if "a" in transposed else a[y * stride, r]
        right = b[x, r] if "b" in transposed else b[r, x]
        return gc.sum(left.astype(wide) * right.astype(wide), r)

    return [a, b, gc.compute((m, n), total, "C")]


def scheduled(tensors, dim, intrinsic="matmul", blocks=3):
    """Several blocks of rows for each block of weights."""
    a, b, c = tensors
    s = gc.create_schedule(c)
    (yo, yi), (xo, xi), (ko, ki) = (s[c].split(axis, dim) for axis in s[c].axes)
    if intrinsic == "loop_ws":
        s[c].reorder(yo, xo, ko, yi, xi, ki)
    else:
        yo, ym = s[c].split(yo, blocks)
        s[c].reorder(yo, xo, ko, ym, yi, xi, ki)
        s[c].stage(a, ko)
        s[c].stage(b, ko)
    s[c].accumulate(xo)
    s[c].tensorize(yi, intrinsic)
    return s


def lower(s, tensors, config):
    return Pipeline(config).lower(to_module(s, tensors))


def simulate(s, tensors, config, random):
    """Whole numbers so small that every float type holds their sums exactly."""
    machine, limit = Machine(config), 128 if config.element == "int8" else 2
    arrays = [random.integers(-limit, limit, tensor.shape) for tensor in tensors[:2]]
    held = [array.astype("int8" if config.element == "int8" else "float32") for array in arrays]
    if config.element == "bf16":
        held = [(array.view(np.uint32) >> 16).astype(np.uint16) for array in held]
    elif config.element == "fp16":
        held = [array.astype(np.float16) for array in held]
    result = machine.alloc(tensors[2].shape, tensors[2].dtype)
    lowered = lower(s, tensors, config)
    Kernel(Executable(lowered, Pipeline(config).to_commands(lowered), config))(
        machine, *map(machine.array, held), result
    )
    values = result.numpy()
    assert machine.report().hazards == []
    return *arrays, values


@pytest.mark.parametrize("seed", range(60))
def test_products_equal_numpy(seed):
    random = np.random.default_rng(seed)
    dim, element = int(random.choice([4, 8, 16, 32])), [*TYPES, "int8", "int8"][seed % 6]
    intrinsic, dataflow, transposes = [
        ("matmul", "both", ["", "a", "b"]),
        ("matmul", "ws", ["", "a", "b"]),
        ("matmul", "os", ["", "a", "ab"]),
        ("matmul_os", "both", ["", "a", "ab"]),
        ("loop_ws", "both", ["", "a", "b"]),
    ][seed % 5]
    transposed = str(random.choice(transposes))
    shape = [1 if random.random() < 0.15 else int(random.integers(2, 4 * dim)) for _ in "mnk"]
    tensors = product(*shape, transposed, element)
    config = Config(dim=dim, element=element, dataflow=dataflow, has_d_operand=dataflow == "both")
    a, b, c = simulate(scheduled(tensors, dim, intrinsic), tensors, config, random)
    wanted = (a.T if "a" in transposed else a) @ (b.T if "b" in transposed else b)
    np.testing.assert_array_equal(c, wanted)


@pytest.mark.parametrize("intrinsic", ["matmul", "matmul_os"])
def test_rows_with_a_stride(intrinsic):
    """The array takes every third row of a tile, from A and, weight-stationary, of C."""
    a, b, c = tensors = product(90, 20, 30)
    s = gc.create_schedule(c)
    y, (xo, xi), (ko, ki) = s[c].axes[0], *(s[c].split(axis, 16) for axis in s[c].axes[1:])
    yo, yi = s[c].split(y, 48)
    row, phase = s[c].split(yi, 3)
    inside = intrinsic == "matmul"
    s[c].reorder(yo, xo, *((ko, phase) if inside else (phase, ko)), row, xi, ki)
    s[c].accumulate(xo if inside else phase)
    s[c].stage(a, ko if inside else yo)
    s[c].stage(b, ko)
    s[c].tensorize(row, intrinsic)
    left, right, result = simulate(s, tensors, Config(), np.random.default_rng(0))
    np.testing.assert_array_equal(result, left @ right)
    settings = find(Pipeline(Config()).to_commands(gc.lower(s, tensors)).entry.body, Command)
    (execute,) = (c for c in settings if c.funct == Funct.CONFIG and c.rs1.value % 4 == 0)
    assert (execute.rs1.value >> 16 & 0xFFFF, execute.rs2.value >> 48) == (3, 3 if inside else 1)


def test_the_innermost_loop_keeps_its_weights_without_a_test():
    tensors = product(128, 16, 32)
    lowered = gc.lower(scheduled(tensors, 16, blocks=8), tensors)
    body = Pipeline(Config()).to_commands(lowered).entry.body
    (rows,) = (loop for loop in find(body, For) if loop.var.name == "yoi")
    assert [each.funct for each in rows.body] == [Funct.PRELOAD, Funct.COMPUTE_ACCUMULATED]
    assert not list(find(body, If))


@pytest.mark.parametrize(
    ("tensors", "intrinsic", "config", "cause"),
    [
        (product(32, 32, 32, "ab"), "matmul", Config(), "both transposed, which only output-st"),
        (product(32, 32, 32, "b"), "matmul_os", Config(), "only weight-stationary allows"),
        (product(32, 32, 32), "matmul_os", Config(dataflow="ws"), "only the weight-stationary"),
        (product(32, 32, 32), "loop_ws", Config(dataflow="os"), "loop is weight-stationary"),
        (product(32, 32, 32), "matmul", Config(element="fp32"), r"\(int32\), but .*\(float32\)"),
    ],
)
def test_what_the_array_cannot_do_is_refused(tensors, intrinsic, config, cause):
    with pytest.raises(gc.CompileError, match=cause):
        lower(scheduled(tensors, 16, intrinsic), tensors, config)


def pair(p, c, a, b):
    (rows, columns), depth = c.shape, a.shape[1]
    p.config_ex(a_stride=a.strides[0], c_stride=c.strides[0])
    p.preload(b.address, c.address, columns, depth, c_cols=columns, c_rows=rows)
    p.compute_preloaded(a.address, a_cols=depth, a_rows=rows)


def declare(emit=pair, size=16):
    a, b, c = product(size, size, size)
    gc.register_intrinsic("pair", {c: "accumulator", a: "scratchpad", b: "scratchpad"}, emit)


def test_a_declared_product():
    declare()
    tensors = product(50, 21, 40)
    a, b, c = simulate(scheduled(tensors, 16, "pair"), tensors, Config(), np.random.default_rng(0))
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("adds", [0, 1])
def test_a_declared_meaning_follows_from_the_expression(adds):
    declare()
    random = np.random.default_rng(0)
    a, b = (random.integers(-128, 128, shape, np.int8) for shape in ((3, 5), (5, 4)))
    c = np.full((3, 4), 7, np.int32)
    meaning("pair")([c, a, b], {"adds": adds})
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b + 7 * adds)


@pytest.mark.parametrize(
    ("emit", "size", "transposed", "cause"),
    [
        (pair, 8, "", "loop yi has 16 steps, and the intrinsic takes at most 8"),
        (pair, 16, "a", "columns of A_tile are not adjacent"),
        (lambda p, c, a, b: p.config_ex(a_stride=a.shape), 16, "", "intrinsic pair: a_stride is"),
        (lambda p, c, a, b: p.mvin("A", 0), 16, "", "intrinsic pair: rs1 is 'A'"),
    ],
)
def test_misuse_of_a_declared_intrinsic(emit, size, transposed, cause):
    declare(emit, size)
    tensors = product(32, 32, 32, transposed)
    with pytest.raises(gc.CompileError, match=cause):
        gc.build(scheduled(tensors, 16, "pair"), tensors)


A, B, C = product(16, 16, 16)
SHIFTED = gc.compute((15, 16), lambda i, j: A[i + 1, j])


@pytest.mark.parametrize(
    ("name", "operands", "cause"),
    [
        ("matmul", {}, "built in"),
        ("mine", [C, A, B], "must map tensors to scopes"),
        ("mine", {A: "scratchpad", C: "accumulator"}, "first operand is its result"),
        ("mine", {C: "accumulator", A: "scratchpad"}, "must be just those tensors"),
        ("mine", {C: "dram", A: "dram", B: "dram"}, "must be in the accumulator"),
        ("mine", {C: "accumulator", A: "sram", B: "dram"}, "scope of A is 'sram'"),
        ("mine", {SHIFTED: "dram", A: "dram"}, "an axis of its own"),
    ],
)
def test_bad_declarations(name, operands, cause):
    with pytest.raises(gc.CompileError, match=cause):
        gc.register_intrinsic(name, operands, pair)


def test_the_code_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "compiler.md").read_text("utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    random, machine = np.random.default_rng(0), Machine()
    a, b, bias, x = (
        random.integers(-128, 128, names[name].shape).astype(names[name].dtype)
        for name in ("A", "B", "bias", "X")
    )
    c, y = (machine.alloc(names[name].shape, np.int8) for name in "CY")
    names["layer"](machine, *map(machine.array, (a, b, bias)), c)
    names["halving"](machine, machine.array(x), y)
    total = a.astype(np.int32) @ b + bias
    np.testing.assert_array_equal(c.numpy(), np.clip(np.rint(total / 256), 0, 127))
    np.testing.assert_array_equal(y.numpy(), np.rint(x / 2))
    assert machine.report().hazards == []

    other = gc.compute(x.shape, lambda y, x: gc.requantize(names["X"][y, x], 0.25))
    s = gc.create_schedule(other)
    s[other].tensorize(s[other].axes[0], "halve")
    with pytest.raises(gc.CompileError, match=r"body puts .*0\.25.* intrinsic puts .*0\.5"):
        gc.lower(s, [names["X"], other])
