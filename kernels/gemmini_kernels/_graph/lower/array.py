"""The accelerator's operations as the library's operators, each with the layouts that it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from gemmini_compiler._ir import ELEMENT_BYTES
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.lower.lazy import Lazy
from gemmini_kernels._graph.lower.views import expanded, padded, reshaped, transposed
from gemmini_kernels._graph.program import Value
from gemmini_kernels._operators.average_pool import AveragePool, GlobalAveragePool
from gemmini_kernels._operators.conv.by_channel import ConvByChannel
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.operator import describe_matmul
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.max_pool import MaxPool
from gemmini_kernels._operators.tiling import LINE, ChannelScales
from gemmini_kernels._operators.weighted_sum import WeightedSum
from gemmini_kernels._operators.windows import Pair, Window
from gemmini_sim import Config

_FEW_CHANNELS = 4
_LEAST_LINES = 4


class _UncountedMatmul(Matmul):
    macs = 0


class _UncountedConv(Conv):
    macs = 0


def _pair(sizes: g.Shape, first: int = 1) -> Pair:
    """A 1-D image is one pixel high."""
    return (first, *sizes)[-2], sizes[-1]


def _window(slide: g.Slide) -> Window:
    padding = *_pair(slide.before, 0), *_pair(slide.after, 0)
    return Window(_pair(slide.size), _pair(slide.stride), padding, _pair(slide.dilation))


def _channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


@dataclass(frozen=True)
class _Step:
    node: g.Node
    op: g.OnArray
    bias: Lazy

    @property
    def path(self) -> dict[str, Any]:
        """The fields of the operator's `Problem` that describe its store."""
        scale = self.op.scales[0] if len(self.op.scales) == 1 else 1.0
        return {"dtype": self.node.dtype, "scale": scale, "relu": self.op.relu}

    @property
    def channels(self) -> ChannelScales | None:
        if not self.op.scales[1:]:
            return None
        return ChannelScales(tuple(self.bias.data.ravel().tolist()), self.op.scales)

    @property
    def addends(self) -> list[Value]:
        has_one = g.is_bias(self.node.inputs[-1]) and not self.op.scales[1:]
        return [self.bias.store()] if has_one else []

    def matmul(self, op: g.MatMul, a: Lazy, b: Lazy) -> Lazy:
        a, b = _in_own_order(a), _in_own_order(b)
        if self.channels:
            return self._by_channel(a, b)
        is_uniform = self.node.inputs[-1].number is not None
        if _is_swapped(b) and prod(b.shape[:-2]) > 1 and is_uniform and not _is_swapped(a):
            # Each head's result then lies as its `b` does, so that the heads join with no copy.
            turned = replace(self.node, shape=(*self.node.shape[:-2], *self.node.shape[:-3:-1]))
            a, b = (transposed(each, _swapped(each)) for each in (b, a.keep()))
            row = turned.shape[-1:]
            bias = b.builder.constant(row, self.bias.dtype, lambda: np.resize(self.bias.data, row))
            result = replace(self, node=turned, bias=bias).plain(op, a, b)
            return transposed(result, _swapped(result))
        return self.plain(op, a, b)

    def plain(self, op: g.MatMul, a: Lazy, b: Lazy) -> Lazy:
        stack = self.node.shape[:-2]
        a, b = (
            x if prod(x.shape[:-2]) in (1, prod(stack)) else expanded(x, (*stack, *x.shape[-2:]))
            for x in (a, b)
        )
        is_b_swapped = _is_swapped(b)
        swaps = _is_swapped(a) and not is_b_swapped, is_b_swapped
        operands = [x.store(_swapped(x) if s else None) for x, s in zip((a, b), swaps, strict=True)]
        names = "a" * swaps[0] + "b" * swaps[1]
        bare, shape = describe_matmul(
            operands[0].shape, operands[1].shape, Config(), transposed=names
        )
        bias_shape = shape[-1 if self.bias.count == shape[-1] else -2 :] if self.addends else None
        problem = replace(bare, bias_shape=bias_shape, **self.path)
        if (wide := _in_whole_lines(b)) is not b and not b.builder.program.is_list:
            operands[1], problem = wide.store(), replace(problem, b_pitch=wide.shape[-1])
        problem = problem if op.counted else _UncountedMatmul(**vars(problem))
        return b.builder.operator(problem, operands + self.addends, self.node.shape, problem.dtype)

    def _by_channel(self, a: Lazy, b: Lazy) -> Lazy:
        """The transposed product, b' a', which reads `a` in whichever order it has."""
        *stack, row, last = range(a.rank)
        orders = (*stack, row, last), (last, *stack, row), (*stack, last, row)
        order = next((each for each in orders if a.is_stored_in(each)), orders[0])
        batch = prod(a.shape[:-2]) if order is orders[2] else 1
        problem = Matmul(
            m=b.shape[1],
            n=a.count // b.shape[0] // batch,
            k=b.shape[0],
            batch=batch,
            batched="b",
            transposed="b" * (order is orders[0]),
            channels=self.channels,
            **self.path,
        )
        operands, shape = (b.store((1, 0)), a.store(order)), (*a.shape[:-1], b.shape[1])
        return b.builder.operator(problem, operands, shape, order=orders[1 + (batch > 1)])

    def conv(self, op: g.Conv, image: Lazy, weights: Lazy) -> Lazy:
        slide, (batch, cin, *_), cout = op.slide, image.shape, weights.shape[0]
        if self.channels and op.groups == 1 and _window(slide).is_pointwise:
            pixels = transposed(reshaped(image, (batch, cin, prod(slide.image))), (0, 2, 1))
            sums = self._by_channel(pixels, transposed(reshaped(weights, (cout, cin)), (1, 0)))
            return reshaped(transposed(sums, (0, 2, 1)), self.node.shape)
        # A strided block of pixels can have several taps in a row only if DRAM holds its padding.
        if self.channels and slide.is_padded and slide.stride[-1] > 1 and cin <= _FEW_CHANNELS:
            fill = image.builder.constant((), "int8", lambda: np.array(op.fill))
            image = padded(image, (0, 0, *slide.before), (0, 0, *slide.after), fill)
            slide = slide.unpadded()
        kind: Callable[..., Conv] = Conv if op.counted else _UncountedConv
        kind = partial(ConvByChannel, channels=self.channels) if self.channels else kind
        problem = kind(
            batch=batch,
            size=_pair(slide.image),
            cin=cin,
            cout=cout,
            window=_window(slide),
            groups=op.groups,
            bias=bool(self.addends),
            pad_value=op.fill if slide.is_padded else 0,
            pool=self.op.pool and _window(self.op.pool),
            **self.path,
        )
        order = _channels_last(image.rank)
        kernel = weights.store([*order[1:], 0]).reshape(
            (*problem.window.size, cin // op.groups, cout)
        )
        operands = image.store(order), kernel, *self.addends
        own = () if self.channels else order
        return image.builder.operator(problem, operands, self.node.shape, problem.dtype, own)

    def pool(self, op: g.Pool, x: Lazy) -> Lazy:
        shape, order = (x.shape[0], *_pair(op.slide.image), x.shape[1]), _channels_last(x.rank)
        problem: Any = MaxPool(shape, _window(op.slide))
        if op.name == "add":
            plain = AveragePool.of(shape, _window(op.slide))
            problem = replace(plain, pad_value=op.fill, bias=bool(self.addends), **self.path)
        operands = x.store(order), *self.addends
        return x.builder.operator(problem, operands, self.node.shape, self.node.dtype, order)

    def reduce(self, op: g.Reduce, x: Lazy) -> Lazy:
        (axis,) = set(range(1, x.rank)) - set(op.axes)
        plain = GlobalAveragePool.of((x.shape[0], 1, x.count // self.node.count, x.shape[axis]))
        problem = replace(plain, bias_shape=(plain.n,) if self.addends else None, **self.path)
        operands = x.store([0, *op.axes, axis]), *self.addends
        return x.builder.operator(problem, operands, self.node.shape, self.node.dtype)

    def weighted_sum(self, op: g.WeightedSum, *terms: Lazy) -> Lazy:
        like = max(terms, key=lambda each: each.value is not None)
        order, pairs = like.order, [*zip(terms, op.weights, strict=True)]
        pairs.sort(key=lambda pair: not pair[0].is_spent)
        problem = WeightedSum(
            shape=(like.count,),
            weights=tuple(weight for _, weight in pairs),
            offset=self.bias.data.item(),
            scale=self.op.scales[0],
            relu=self.op.relu,
            in_place=pairs[0][0].is_spent,
        )
        operands = [each.store(order) for each, _ in pairs]
        into = operands.pop(0) if problem.in_place else None
        return like.builder.operator(problem, operands, self.node.shape, order=order, into=into)


def _in_whole_lines(weights: Lazy) -> Lazy:
    """Constant weights with each row padded, so that no row of a load straddles a cache line."""
    *rows, columns = weights.shape
    unit = LINE // ELEMENT_BYTES[weights.dtype]
    if not weights.load or columns < _LEAST_LINES * unit or not columns % unit:
        return weights
    sides = [(0, 0)] * len(rows) + [(0, -columns % unit)]
    shape = *rows, columns + sides[-1][1]
    return weights.builder.constant(shape, weights.dtype, lambda: np.pad(weights.data, sides))


def _swapped(x: Lazy) -> list[int]:
    return [*range(x.rank - 2), x.rank - 1, x.rank - 2]


def _is_swapped(x: Lazy) -> bool:
    return x.is_stored_in(_swapped(x)) and not x.is_stored_in(range(x.rank))


def _in_own_order(x: Lazy) -> Lazy:
    """A formula of transposed matrices is stored so, since the array reads either way."""
    return x.keep() if x.formula and x.would_be_in(_swapped(x)) else x


def on_normalizer(node: g.Node, op: g.Normalizer, x: Lazy) -> Lazy:
    order = x.order if op.problem.kind == "igelu" else range(x.rank)
    problem = replace(op.problem, shape=(source := x.store(order)).shape)
    return x.builder.operator(problem, [source], node.shape, order=order)


def on_array(node: g.Node, op: g.OnArray, inputs: list[Lazy]) -> Lazy:
    *operands, bias = inputs
    step = _Step(node, op, bias)
    match op.op:
        case g.Conv():
            return step.conv(op.op, *operands)
        case g.Pool():
            return step.pool(op.op, *operands)
        case g.Reduce():
            return step.reduce(op.op, *operands)
        case g.WeightedSum():
            return step.weighted_sum(op.op, *operands)
    assert isinstance(op.op, g.MatMul)
    return step.matmul(op.op, *operands)
