"""The convolution operator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

from numpy.typing import DTypeLike, NDArray

from gemmini_compiler._ir import Module
from gemmini_compiler._tuning import Candidate
from gemmini_kernels._operators import arguments as check
from gemmini_kernels._operators.arguments import Shape
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.conv.schedule import ConvChoice
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.max_pool import MaxPool, fits_the_store
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, Problem, chained, solve, tune
from gemmini_kernels._operators.windows import Sizes, Window, integers, pooling_window
from gemmini_sim import Config, GemminiError, Machine, Report


def conv2d(
    image: NDArray[Any],
    weights: NDArray[Any],
    *,
    bias: NDArray[Any] | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    scale: float = 1.0,
    relu: bool = False,
    pool: Sequence[Sizes] | None = None,
    dtype: DTypeLike = "int8",
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """Convolve an int8 NHWC image with weights of (height, width, channels / groups, filters).

    A depthwise convolution has as many groups as channels. `bias` has an int32 for each filter.
    `scale`, `relu` and `dtype` are as for `matmul`. `pool` is `(size, stride, padding)`, and gives
    what `max_pool2d` would make of the result.
    """
    machine = check.int8_machine(machine, "conv2d")
    kernel = check.shape_of("the weights", weights, "int8")
    if len(kernel) != 4:
        raise GemminiError(
            f"the weights have shape {kernel}; it must be (height, width, channels, filters)"
        )
    if bias is not None and check.shape_of("the bias", bias, "int32") != kernel[3:]:
        raise GemminiError(f"the bias has shape {bias.shape}; it must be {kernel[3:]}")
    conv = describe_conv(
        check.image_shape(image),
        kernel,
        Window.of(kernel[:2], stride, padding, dilation),
        machine.config,
        groups=groups,
        bias=bias is not None,
        scale=scale,
        relu=relu,
        pool=pool,
        dtype=dtype,
    )
    operands = [image, weights] if bias is None else [image, weights, bias]
    result, report = solve(as_problem(conv, machine.config), operands, machine, budget)
    return result.reshape(conv.result_shape), report


def describe_conv(
    image: Shape,
    weights: Shape,
    window: Window,
    config: Config,
    *,
    groups: int = 1,
    bias: bool = False,
    scale: float = 1.0,
    relu: bool = False,
    pool: Sequence[Sizes] | None = None,
    dtype: DTypeLike = "int8",
) -> Conv:
    """Check the shapes and options, and describe the convolution for `as_problem`."""
    (batch, h, w, cin), (*_, channels, cout) = image, weights
    (groups,) = integers(groups, "groups", 1, (1,))
    if cin % groups or cout % groups:
        raise GemminiError(f"{groups} groups must divide both {cin} channels and {cout} filters")
    if channels * groups != cin:
        raise GemminiError(
            f"the weights have shape {weights}; with {cin} channels and groups={groups}, "
            f"their third dimension must be {cin // groups}"
        )
    if pool is not None and not (isinstance(pool, Sequence) and len(pool) == 3):
        raise GemminiError(f"pool is {pool!r}; it must be (size, stride, padding)")
    scale = check.as_scale(scale)
    conv = Conv(
        batch=batch,
        size=(h, w),
        cin=cin,
        cout=cout,
        window=window,
        groups=groups,
        bias=bias,
        scale=scale,
        relu=bool(relu),
        dtype=check.result_type(dtype, scale, relu, config),
        pool=None if pool is None else pooling_window(*pool),
    )
    if conv.pool and conv.dtype != "int8":
        raise GemminiError("only an int8 result can be pooled")
    if conv.pool:
        conv.pool.places(conv.convolved)
    if any(window.reach(n, conv.convolved[n]) <= window.padding[n] for n in (0, 1)):
        raise GemminiError("every window lies wholly in the padding: the stride skips the image")
    return conv


def as_problem(conv: Conv, config: Config) -> Problem[Any]:
    """`conv` itself, a matmul if it is 1x1, or two steps if the mvout cannot pool it exactly."""
    if conv.pool:
        if _store_can_pool(conv, conv.pool, config):
            return conv
        shape = conv.batch, *conv.convolved, conv.cout
        return ConvThenPool(replace(conv, pool=None), MaxPool(shape, conv.pool))
    if conv.groups > 1 or not conv.window.is_pointwise:
        return conv
    return Matmul(
        m=conv.batch * prod(conv.size),
        n=conv.cout,
        k=conv.cin,
        bias_shape=(conv.cout,) if conv.bias else None,
        scale=conv.scale,
        relu=conv.relu,
        dtype=conv.dtype,
    )


def _store_can_pool(conv: Conv, pool: Window, config: Config) -> bool:
    # A pooling mvout pads with 0, which changes the maximum if pixels can be negative.
    neutral = not any(pool.padding) or (conv.relu and conv.scale > 0)
    filters = conv.block(config.dim)[1]
    ragged_groups = conv.groups > 1 and filters > config.dim and filters % config.dim
    room = config.accumulator_rows >= prod(pool.size) + config.dim
    # The sums that are pooled must read some of the image, and not only its padding.
    places = [pool.reach(n, conv.result_shape[n + 1]) - pool.padding[n] for n in (0, 1)]
    reads = all(conv.window.reach(n, places[n]) > conv.window.padding[n] for n in (0, 1))
    supported = config.has_max_pool and fits_the_store(pool)
    return supported and neutral and room and reads and not ragged_groups


@dataclass(frozen=True)
class ConvThenPool(Problem[ConvChoice]):
    """A convolution, a fence and a max pool. The pool's schedule is chosen by estimate alone."""

    conv: Conv
    pool: MaxPool

    name = "conv2d"
    choice_type = ConvChoice

    @property
    def macs(self) -> int:
        return self.conv.macs

    def for_timing(self) -> Self:
        return replace(self, conv=self.conv.for_timing())

    def bound(self, config: Config) -> int:
        return self.conv.bound(config)

    def candidates(self, config: Config) -> list[Candidate[ConvChoice]]:
        return self.conv.candidates(config)

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        return self.conv.arrange(operands, config)

    def define(self, choice: ConvChoice, config: Config) -> Module:
        first = self.conv.define(choice, config).entry
        second = self.pool.define(tune(self.pool, config, 0, quiet=True).choice, config).entry
        return chained(first, second)
