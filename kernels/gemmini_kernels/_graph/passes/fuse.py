"""Join each sum of quantised values with the scaling and the quantisation that follow it."""

from dataclasses import replace
from math import inf

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.passes.views import behind, is_view


def fuse(graph: g.Graph) -> g.Graph:
    shared: set[g.Node] = set()

    def rule(node: g.Node) -> g.Node | None:
        if isinstance(node.op, g.Quantize):
            return _quantized(node, node.op, shared)
        if isinstance(node.op, g.Dequantize) and node.inputs[2].number == 0:
            return _scaled(node, "mul", node.inputs[0], node.inputs[1], shared)
        if node.applies("div") and node.inputs[1].is_constant:
            return _scaled(node, "mul", node.inputs[0], 1 / node.inputs[1], shared)
        if isinstance(node.op, g.Apply) and node.op.name in ("add", "mul"):
            name, (a, b) = node.op.name, node.inputs
            return _scaled(node, name, a, b, shared) or _scaled(node, name, b, a, shared)
        return None

    return graph.rewrite(rule, shared)


def _sums_quantized(node: g.Node) -> bool:
    is_sum = isinstance(node.op, g.Pool | g.Reduce) and node.op.name == "add"
    return (is_sum or isinstance(node.op, g.Product)) and all(map(g.int8_origin, node.inputs[:2]))


def _scaled(node: g.Node, name: str, x: g.Node, by: g.Node, shared: set[g.Node]) -> g.Node | None:
    """`node` multiplies `x` by `by`, or adds that."""
    is_smaller = by.count < x.count or by.is_constant or by.count == 1
    viewed = behind(x, shared) if node.dtype == "float32" and x.shape == node.shape else None
    if not (viewed and is_smaller and (operand := viewed.operand(by))):
        return None
    core = viewed.core
    if isinstance(core.op, g.Scaled):
        *inputs, unit, bias = core.inputs
        if name == "add":
            bias = bias + operand if g.is_bias(bias) else operand
        else:
            unit, bias = unit * operand, bias * operand if g.is_bias(bias) else bias
        return viewed.around(replace(core, inputs=(*inputs, unit, bias)))
    if name == "add" or not _sums_quantized(core):
        return None
    scaled = *core.inputs, operand, g.constant(0, "float32")
    op = g.Scaled(core.op, core.dtype)
    return viewed.around(replace(core, op=op, inputs=scaled, dtype="float32"))


def _is_max_pool(node: g.Node) -> bool:
    return isinstance(node.op, g.Pool) and node.op.name == "max"


def _quantized(node: g.Node, op: g.Quantize, shared: set[g.Node]) -> g.Node | None:
    """Quantising commutes with moves and maxima, so it can go to the sum behind them."""
    x, scale, zero = node.inputs
    if node.dtype != "int8" or scale.count > 1 or zero.count > 1 or x.shape != node.shape:
        return None
    rises = (scale.number or 0) > 0
    viewed = behind(x, shared, lambda each: is_view(each) or (rises and _is_max_pool(each)))
    if not viewed:
        return None
    core, (scale, zero) = viewed.core, (g.reshaped(each, ()) for each in (scale, zero))
    if isinstance(core.op, g.Clip):
        clipped = g.Quantize(core.op.then(op.clip))
        inner = replace(core, op=clipped, inputs=(core.inputs[0], scale, zero), dtype="int8")
        fused = _quantized(inner, clipped, shared)
        return fused and viewed.around(fused)
    is_sum = core.applies("add", "sub") and all(map(g.int8_origin, core.inputs))
    if not (is_sum or isinstance(core.op, g.Scaled | g.Concat) or _sums_quantized(core)):
        return None
    inputs, whole = (*core.inputs, scale, zero), g.Quantized(core.op, core.dtype, op)
    return viewed.around(replace(core, op=whole, inputs=inputs, dtype="int8"))


def fuse_stores(graph: g.Graph) -> g.Graph:
    """Once placed: let a product's store do the max pool, or the floats' ReLU and rounding."""
    shared: set[g.Node] = set()

    def rule(node: g.Node) -> g.Node | None:
        viewed = behind(node.inputs[0], shared) if node.inputs else None
        if not viewed:
            return None
        core, relu = viewed.core, False
        if isinstance(node.op, g.Cast) and core.op == g.Clip(0, inf) and not viewed.views:
            viewed, relu = behind(core.inputs[0], shared), True
        if not viewed or not isinstance(op := viewed.core.op, g.OnArray):
            return None
        core, element = viewed.core, viewed.core.inputs[0].dtype
        if isinstance(node.op, g.OnArray) and isinstance(pool := node.op.op, g.Pool):
            has_one_scale = isinstance(op.op, g.Conv) and len(op.scales) == 1 and not op.pool
            # A pooling store pads with 0.
            is_neutral = op.relu or not pool.slide.is_padded
            if pool.name == "max" and has_one_scale and is_neutral and not viewed.views:
                kinds = dict.fromkeys((core.label.kind, node.label.kind))
                label = replace(core.label, kind="+".join(kinds))
                return replace(core, op=replace(op, pool=pool.slide), shape=node.shape, label=label)
        is_relu = node.op == g.Clip(0, inf)
        if (core.dtype, node.dtype) == ("float32", element) and (is_relu or node.op == g.Cast()):
            op = replace(op, relu=op.relu or relu or is_relu)
            return viewed.around(replace(core, op=op, dtype=element))
        return None

    return graph.rewrite(rule, shared)
