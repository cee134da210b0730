"""Checks of users' arguments that several operators share."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gemmini_compiler._ir import storage, types_of
from gemmini_sim import Config, GemminiError, Machine

Shape = tuple[int, ...]


def machine_or_new(machine: Machine | None, config: Config | None = None) -> Machine:
    if not isinstance(machine, Machine | None):
        raise GemminiError(f"machine is {machine!r}; it must be a Machine")
    return machine or Machine(config or Config())


def int8_machine(machine: Machine | None, operator: str) -> Machine:
    machine = machine_or_new(machine)
    check_int8(machine.config, operator)
    return machine


def check_int8(config: Config, operator: str) -> None:
    if config.element != "int8":
        raise GemminiError(f"{operator} needs int8 elements; the configuration is {config.element}")


def shape_of(name: str, array: object, *dtypes: str) -> Shape:
    """The shape of a non-empty array that holds one of `dtypes`."""
    if not isinstance(array, np.ndarray):
        raise GemminiError(f"{name} is a {type(array).__name__}; it must be a numpy array")
    allowed = [storage(dtype).name for dtype in dtypes]
    if array.dtype.name not in allowed:
        raise GemminiError(f"{name} holds {array.dtype}; it must hold {' or '.join(allowed)}")
    if not (array.ndim and array.size):
        raise GemminiError(f"{name} has shape {array.shape}; it must be a non-empty array")
    return tuple(array.shape)


def image_shape(image: NDArray[Any]) -> Shape:
    shape = shape_of("the image", image, "int8")
    if len(shape) != 4:
        raise GemminiError(
            f"the image has shape {shape}; it must be (batch, height, width, channels)"
        )
    return shape


def as_scale(value: Any, name: str = "scale") -> float:
    """Check that `value` is a normal float32, the type of the hardware's scales."""
    limits = np.finfo(np.float32)
    number = isinstance(value, int | float | np.integer | np.floating)
    if not (number and float(limits.tiny) <= abs(value) <= float(limits.max)):
        raise GemminiError(f"{name} is {value!r}; it must be a finite float32 other than 0")
    return float(value)


def result_type(dtype: DTypeLike | None, scale: float, relu: bool, config: Config) -> str:
    """Check and name the result's type: the element type, or the accumulator's for raw sums."""
    narrow, wide = types_of(config)
    name = narrow if dtype is None else getattr(dtype, "__name__", str(dtype))
    if name not in (narrow, wide):
        allowed = " or ".join(dict.fromkeys((narrow, wide)))
        raise GemminiError(f"the element type is {name}; it must be {allowed}")
    if name != narrow and (relu or scale != 1):
        raise GemminiError(f"{name} gives the raw sum: the hardware applies no scale or ReLU")
    if name != narrow and not config.has_full_width_reads:
        raise GemminiError(f"{name} results need a configuration with has_full_width_reads")
    return name
