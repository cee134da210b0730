"""Check that a tuned schedule computes what its plain loops do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._driver import Pipeline, to_module
from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.dtypes import is_float
from gemmini_compiler._ir.statements import Module
from gemmini_compiler._language.schedule import Schedule, unscheduled
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._runtime.example import seeded_inputs, simulated_example
from gemmini_sim import Config

_TOLERANCES = {"int8": 1e-4, "fp32": 1e-4, "fp16": 1e-2, "bf16": 6e-2}
"""By the array's type, as a share of the largest float result: its sums are in another order."""


def verify(
    definition: Module | tuple[Schedule, Sequence[Tensor]], config: Config, choice: object
) -> None:
    """Run both on seeded inputs. A module's plain form is all its functions on the host."""
    if isinstance(definition, Module):
        module = to_module(definition)
        plain = Pipeline(config, host={each.name for each in module.functions}).build(module)
    else:
        schedule, arguments = definition
        module = to_module(schedule, arguments)
        plain = Pipeline(config).build(to_module(unscheduled(schedule), arguments))
    inputs = seeded_inputs(plain)
    expected = simulated_example(plain, inputs, may_race=False).expected
    found = simulated_example(Pipeline(config).build(module), inputs, may_race=False).expected
    for number, right in expected.items():
        result = plain.parameters[number]
        ours, right = (_values(each, result.dtype) for each in (found[number], right))
        largest = np.abs(right[np.isfinite(right)]).max(initial=0) if is_float(result.dtype) else 0
        margin = _TOLERANCES[config.element] * largest
        agrees = np.isclose(ours, right, 0, margin, equal_nan=True) if margin else ours == right
        if wrong := np.argwhere(~agrees).tolist():
            raise CompileError(
                f"the fastest choice, {choice}, is wrong in {len(wrong):,} elements: on seeded "
                f"inputs {result.name}{wrong[0]} is {ours[*wrong[0]]}, and the unscheduled "
                f"computation gives {right[*wrong[0]]}"
            )


def _values(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    return (array.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else array
