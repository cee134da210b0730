"""The builder, host functions and shared workspace."""

from dataclasses import replace

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler import _driver
from gemmini_compiler._codegen.linkage import workspace_layout
from gemmini_compiler._ir import statements as s
from gemmini_sim import Config, Machine

SHAPE = 16, 16


@pytest.fixture
def builder(kit):
    case = kit.tiled_matmul(16, 16, 16, lambda total, y, x: gc.requantize(total))
    builder = gc.ModuleBuilder()
    builder.add("dense", case.s, case.tensors)
    return builder


def steps(module):
    return [call.name for call in gc.lower(module).entry.body]


def test_independent_kernels_overlap(builder):
    a, result = builder.input(SHAPE), builder.output(SHAPE)
    left, right = builder.workspace(SHAPE), builder.workspace(SHAPE)
    for arguments in ((a, a, left), (a, a, right), (left, right, result)):
        builder.call_kernel("dense", *arguments)
    assert steps(builder.finish()) == ["dense", "dense", "gemmini_fence", "dense", "gemmini_fence"]


def test_a_long_chain_needs_two_buffers_of_workspace(builder):
    shift = builder.constant(np.roll(np.eye(16, dtype=np.int8), 1, axis=1))
    values = [builder.input(SHAPE), *(builder.workspace(SHAPE) for _ in range(99))]
    for source, result in zip(values, [*values[1:], builder.output(SHAPE)], strict=True):
        builder.call_kernel("dense", source, shift, result)
    assert workspace_layout(gc.lower(builder.finish()).entry)[1] == 2 * 256
    machine, data = Machine(), np.arange(256).reshape(SHAPE).astype(np.int8)
    output = machine.alloc(SHAPE, np.int8)
    gc.build(builder.finish())(machine, machine.array(data), output)
    np.testing.assert_array_equal(output.numpy(), np.roll(data, 100, axis=1))
    assert machine.report().fences == 100


@pytest.mark.parametrize("name", ["C", "kernel"])
def test_a_named_tensor_or_function_runs_on_the_host(kit, name):
    case, machine = kit.tiled_matmul(20, 17, 33), Machine()
    a, b, result = kit.run(case.s, case.tensors, machine, host=[name])
    np.testing.assert_array_equal(result, a @ b)
    assert machine.report().commands == 0


def test_host_must_name_something(kit):
    case = kit.tiled_matmul()
    with pytest.raises(gc.CompileError, match="host names 'D', which is neither"):
        gc.lower(case.s, case.tensors, host=["D"])


def test_a_host_nest_keeps_only_its_outermost_pragmas(kit):
    case, log = kit.tiled_matmul(), []
    gc.register_extern("note", lambda: log.append(1))
    case.stage.pragma(case.yo, "epilogue", "note")
    kit.run(case.s, case.tensors, host=case.tensors[-1:])
    assert log == [1]
    case.stage.pragma(case.xo, "prologue", "note")
    with pytest.raises(gc.CompileError, match="loop xo runs on the host"):
        gc.lower(case.s, case.tensors, host=["C"])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m, a, c: m.call_kernel("softmax", a, c), "none is called softmax"),
        (lambda m, a, c: m.call_dps_packed("dense", [a], [c]), "only call_kernel calls it"),
        (lambda m, a, c: m.call_dps_packed("unknown", [a], [c]), "register_extern"),
        (lambda m, a, c: m.call_kernel("dense", a, a, a), "cannot take it twice"),
        (lambda m, a, c: m.call_kernel("dense", a, a, m.output(SHAPE, "int32")), "is int32"),
        (lambda m, a, c: m.call_kernel("dense", a, gc.placeholder(SHAPE), c), "not defined"),
        (lambda m, a, c: m.call_kernel("dense", a, np.zeros(SHAPE), c), "takes buffers"),
    ],
)
def test_a_wrong_call_is_refused(builder, call, cause):
    def attempt():
        call(builder, builder.input(SHAPE), builder.output(SHAPE))
        gc.lower(builder.finish())

    with pytest.raises(gc.CompileError, match=cause):
        attempt()


def test_a_pass_that_breaks_a_rule_is_named(kit):
    case = kit.tiled_matmul()
    forget = _driver.Pass("forget", lambda m, _: s.Module((replace(m.entry, parameters=()),)))
    with pytest.raises(gc.CompileError, match=r"after the pass forget, .* is not defined"):
        _driver.Pipeline(Config())._run(gc.lower(case.s, case.tensors), [forget])


def test_lowering_twice_changes_nothing(kit):
    case = kit.tiled_matmul(20, 40, 50)
    text = str(gc.lower(case.s, case.tensors))
    assert str(gc.lower(gc.parse_module(text))) == text
