"""A kernel leaves nothing that races with an independent one straight after it."""

import pytest

import gemmini_compiler as gc
from gemmini_compiler._ir.statements import CallKernel, Function, Module
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.max_pool import MaxPool
from gemmini_kernels._operators.windows import Window
from gemmini_sim import Config, Machine

CONFIG = Config()
STEM = Conv(size=(32, 32), cin=3, cout=16, window=Window.of(7, 2, 3))
STRIDED = Conv(size=(15, 15), cin=16, cout=16, window=Window.of(3, 2, 1))


def kernel(problem, form):
    choices = (each.choice for each in problem.candidates(CONFIG))
    choice = next(each for each in choices if getattr(each, "form", None) == form)
    return problem.define(choice, CONFIG).entry


@pytest.mark.parametrize(
    ("problem", "form", "needs_fence"),
    [
        (STEM, "repeats", True),
        (STRIDED, "lines", False),
        (STRIDED, "flat", False),
        (MaxPool((1, 14, 14, 16), Window.of(2, 3)), None, True),
        (MaxPool((1, 14, 14, 16), Window.of(3, 2, 1)), None, True),
    ],
)
def test_only_unclaimed_rows_need_a_fence_before_the_next_kernel(problem, form, needs_fence):
    functions = kernel(problem, form), kernel(Matmul(m=1, n=16, k=4096), None)
    calls = tuple(CallKernel(each.name, each.parameters) for each in functions)
    parameters = tuple(buffer for each in functions for buffer in each.parameters)
    module = Module((*functions, Function("main", parameters, (), calls)))

    def run(module, mode):
        machine = Machine()
        buffers = (machine.alloc(each.shape, each.dtype) for each in module.entry.parameters)
        gc.build(module, fences=mode)(machine, *buffers)
        assert machine.report().hazards == []
        return machine.report().fences

    alone = run(Module(functions[:1]), "auto")
    assert run(module, "auto") == alone + needs_fence
    # Fences on the chip are not the user's to place.
    assert run(module, "none") == alone + needs_fence - 1
