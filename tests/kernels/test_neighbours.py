"""A kernel leaves nothing that races with an independent one straight after it."""

import pytest

import gemmini_compiler as gc
from gemmini_compiler._ir.statements import CallKernel, Function, Module
from gemmini_kernels._conv_choices import Conv
from gemmini_kernels._matmul_schedule import Matmul
from gemmini_kernels._max_pool import MaxPool
from gemmini_kernels._windows import Window
from gemmini_sim import Config, Machine

CONFIG = Config()
STEM = Conv(size=(32, 32), cin=3, cout=16, window=Window.of(7, 2, 3))
STRIDED = Conv(size=(15, 15), cin=16, cout=16, window=Window.of(3, 2, 1))


def kernel(problem, form):
    choices = (each.choice for each in problem.candidates(CONFIG))
    choice = next(each for each in choices if getattr(each, "form", None) == form)
    return problem.define(choice, CONFIG).entry


@pytest.mark.parametrize(
    ("problem", "form", "fences"),
    [
        (STEM, "repeats", 2),
        (STRIDED, "lines", 1),
        (STRIDED, "flat", 1),
        (MaxPool((1, 14, 14, 16), Window.of(2, 3)), None, 2),
        (MaxPool((1, 14, 14, 16), Window.of(3, 2, 1)), None, 1),
    ],
)
def test_only_unread_rows_need_a_fence_before_the_next_kernel(problem, form, fences):
    functions = kernel(problem, form), kernel(Matmul(m=1, n=16, k=4096), None)
    calls = tuple(CallKernel(each.name, each.parameters) for each in functions)
    parameters = tuple(buffer for each in functions for buffer in each.parameters)
    module = Module((*functions, Function("main", parameters, (), calls)))

    def run(mode):
        machine = Machine(hazards="warn")
        buffers = (machine.alloc(each.shape, each.dtype) for each in parameters)
        gc.build(module, fences=mode)(machine, *buffers)
        return machine.report()

    report = run("auto")
    assert (report.hazards, report.fences) == ([], fences)
    assert {each.kind for each in run("none").hazards} == (
        {"load-after-load"} if fences > 1 else set()
    )
