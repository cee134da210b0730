"""What cannot be compiled is refused with its cause."""

import pytest

import gemmini_compiler as gc
from gemmini_sim import Config

A, B = gc.placeholder((32, 32), "int8", "A"), gc.placeholder((32, 32), "int8", "B")
K = gc.reduce_axis(32)


def wide(element):
    return element.astype("int32")


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: gc.placeholder((0, 4)), "positive integer"),
        (lambda: gc.placeholder((4,), "complex64"), "must be one of int8"),
        (lambda: gc.placeholder((4,), name="a b"), "not a name"),
        (lambda: gc.placeholder((1 << 30, 1 << 30)), "at most"),
        (lambda: gc.compute((32,), lambda y: A[y]), "2 dimensions"),
        (lambda: gc.compute((32, 32), lambda y: A[y, y]), "its function takes"),
        (lambda: gc.compute((32,), lambda y: A[y + 1, 0]), r"y \+ 1 reaches 32"),
        (lambda: gc.compute((32,), lambda y: A[y, K]), "outside a sum"),
        (lambda: gc.compute((32,), lambda y: gc.sum(A[y, y], y)), "reduce_axis"),
        (lambda: gc.compute((32,), A), "needs a function"),
        (lambda: gc.compute((32,), lambda y: A[(3 - y) % 32, 0]), "dividend may be negative"),
        (lambda: gc.compute((32,), lambda y: A[7 // y, 0]), "divisor not positive"),
        (
            lambda: gc.compute((40,), lambda y: gc.select(y < 32, gc.sum(A[y, K], K), 0)),
            "put the select inside the reduction",
        ),
        (lambda: A[0, 0] + wide(B[0, 0]), "astype"),
        (lambda: gc.requantize(wide(A[0, 0]), float("nan")), "scale"),
        (lambda: gc.lower(None, None, "default"), "must be a Config"),
        (lambda: gc.create_schedule(A), "result of a compute"),
        (lambda: gc.register_extern("gemmini_fence", print), "built in"),
    ],
)
def test_bad_expressions(attempt, cause):
    with pytest.raises(gc.CompileError, match=cause):
        attempt()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda c: c.stage.pragma(c.yi, "prologue", "gemmini_fence"), "yi, which tensorize"),
        (lambda c: c.stage.pragma(c.ki, "epilogue", "gemmini_fence"), "ki, which tensorize"),
        (lambda c: c.stage.pragma(c.yo, "epilogue", "absent"), "no function is called 'absent'"),
        (lambda c: c.stage.pragma(c.yo, "after", "gemmini_fence"), '"prologue" or "epilogue"'),
        (lambda c: c.stage.split(K, 2), "k is not a loop of C"),
        (lambda c: c.stage.split(c.yo, 0), "positive integer"),
        (lambda c: c.stage.split(c.ko, 2), "ko carries the tile of A"),
        (lambda c: c.stage.split(c.ki, 2), "nest of 3 loops"),
        (lambda c: c.stage.reorder(c.yo, c.yo), "twice"),
        (lambda c: c.stage.reorder(c.ko, c.xo), "outside the reduction loop ko"),
        (lambda c: c.stage.stage(A, c.yo), "no sum that reads"),
        (lambda c: c.s[c.tensors], "does not compute"),
        (lambda c: c.stage.transform_layout(c.tensors[0], lambda *i: i[2]), "must take 2 indices"),
        (lambda c: c.stage.transform_layout(c.tensors[0], lambda y, k: (A[y, k],)), "values"),
        (lambda c: c.tensors.pop(0), "arguments lack A"),
    ],
)
def test_bad_steps(kit, step, cause):
    case = kit.tiled_matmul()
    with pytest.raises(gc.CompileError, match=cause):  # noqa: PT012
        step(case)
        gc.build(case.s, case.tensors)


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        (lambda y, x: gc.sum(wide(A[y, K]) + wide(B[K, x]), K), "not the intrinsic"),
        (lambda y, x: gc.sum(wide(A[y, K] * B[K, x]), K), "not the intrinsic"),
        (lambda y, x: gc.sum(A[y, K] * B[K, x], K), "not the intrinsic"),
        (lambda y, x: gc.sum(wide(A[y, K]) * wide(B[y, x]), K), "not the intrinsic"),
        (lambda y, x: gc.sum(wide(A[y, K]) * wide(B[K, x]) * 2, K), "not the intrinsic"),
        (lambda y, x: gc.sum(wide(A[K, y]) * wide(B[x, K]), K), "both transposed"),
        (lambda y, x: gc.sum(wide(A[y // 2, K]) * wide(B[K, x]), K), "cannot be staged"),
        (lambda y, x: gc.sum(wide(A[y, K]) * wide(B[K, x]), K) * 2, "in loop xo .* cannot store"),
    ],
)
def test_what_the_accelerator_does_not_compute(kit, element, cause):
    c = gc.compute((32, 32), element, "C")
    s = gc.create_schedule(c)
    kit.tile(s[c], A, B)
    with pytest.raises(gc.CompileError, match=cause):
        gc.lower(s, [A, B, c])


def test_each_missing_step_is_named(kit):
    c = kit.product(A, B)
    s = gc.create_schedule(c)
    loops = kit.split_and_order(s[c])
    s[c].tensorize(loops.yi)
    for cause, step in (
        ("C_sum is not in the accumulator", lambda: s[c].accumulate(loops.xo)),
        ("A is not in the scratchpad", lambda: s[c].stage(A, loops.ko)),
        ("B is not in the scratchpad", lambda: s[c].stage(B, loops.ko)),
    ):
        with pytest.raises(gc.CompileError, match=cause):
            gc.build(s, [A, B, c])
        step()
    with pytest.raises(gc.CompileError, match="16 steps, and the array takes at most 8"):
        gc.build(s, [A, B, c], Config(dim=8))


def test_a_tile_that_does_not_fit(kit):
    case = kit.tiled_matmul()
    cause = "need 32 scratchpad rows, and there are 16: A_tile at loop ko takes 16"
    with pytest.raises(gc.CompileError, match=cause):
        gc.lower(case.s, case.tensors, Config(scratchpad_banks=1, scratchpad_bank_rows=16))


def test_a_host_stage_has_no_pipeline(kit):
    c = kit.product(A, B)
    s = gc.create_schedule(c)
    s[c].pipeline(s[c].axes[1])
    with pytest.raises(gc.CompileError, match="runs on the host, so the pipeline at loop x"):
        gc.lower(s)


def test_compute_at_stays_in_one_schedule(kit):
    first = gc.compute((32, 32), lambda y, x: A[x, y], "first")
    c = kit.product(first, B)
    s, other = gc.create_schedule(c), gc.create_schedule(c)
    s[first].compute_at(other[c], other[c].axes[0])
    with pytest.raises(gc.CompileError, match="loop y of another schedule"):
        gc.lower(s)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda stage, y, x, c: stage.pragma(x, "epilogue", "gemmini_fence"), "loop x carries"),
        (lambda stage, y, x, c: stage.pipeline(c), "loop c carries"),
        (lambda stage, y, x, c: stage.split(x, 2), "cover the tile's width"),
        (lambda stage, y, x, c: stage.fuse(y, x), "cannot be fused"),
    ],
)
def test_steps_that_break_a_pooling_store(step, cause):
    image = gc.placeholder((8, 8, 16), "int8", "image")
    r, q = gc.reduce_axis(2, "r"), gc.reduce_axis(2, "q")
    out = gc.compute((4, 4, 16), lambda y, x, c: gc.max(image[2 * y + r, 2 * x + q, c], [r, q]))
    s = gc.create_schedule(out)
    y, x, c, _, _ = s[out].axes
    yo, yi = s[out].split(y, 2)
    s[out].stage(image, yo)
    step(s[out], yi, x, c)
    with pytest.raises(gc.CompileError, match=f"loop yi.* is not a pooling store: .*{cause}"):
        gc.lower(s)
