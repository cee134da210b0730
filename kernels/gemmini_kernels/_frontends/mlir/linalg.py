"""What each linalg operation means: a `Nest` for each result, and that as nodes of the graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf, nan

import numpy as np
from xdsl.ir.affine import AffineExpr, AffineMap

from gemmini_compiler._ir import Var, find, is_float
from gemmini_kernels._frontends.mlir import contractions, scalars
from gemmini_kernels._frontends.mlir.nests import REDUCTIONS, Access, Nest, accesses, parts
from gemmini_kernels._frontends.mlir.syntax import Block, Op
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

# Each operand's indices, a letter a loop. H is stride * h + dilation * y; W likewise of w and x.
_PRODUCTS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "quantized_matmul": "mk,kn,,,mn",
    "batch_matvec": "bmk,bk,bm",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "quantized_batch_matmul": "bmk,bkn,,,bmn",
    "conv_1d_nwc_wcf": "nWc,xcf,nwf",
    "conv_1d_ncw_fcw": "ncW,fcx,nfw",
    "conv_2d": "HW,yx,hw",
    "conv_2d_nhwc_hwcf": "nHWc,yxcf,nhwf",
    "conv_2d_nhwc_hwcf_q": "nHWc,yxcf,,,nhwf",
    "conv_2d_nhwc_fhwc": "nHWc,fyxc,nhwf",
    "conv_2d_nhwc_fhwc_q": "nHWc,fyxc,,,nhwf",
    "conv_2d_nchw_fchw": "ncHW,fcyx,nfhw",
    "conv_2d_nchw_fchw_q": "ncHW,fcyx,,,nfhw",
    "conv_2d_ngchw_gfchw": "ngcHW,gfcyx,ngfhw",
    "depthwise_conv_2d_nhwc_hwc": "nHWc,yxc,nhwc",
    "depthwise_conv_2d_nhwc_hwc_q": "nHWc,yxc,,,nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc,yxcm,nhwcm",
    "depthwise_conv_2d_nchw_chw": "ncHW,cyx,nchw",
}
_POOLS = {
    f"pooling_{layout}_{name}": (letters, combine)
    for layout, letters in (("nhwc", "nHWc,yx,nhwc"), ("nchw", "ncHW,yx,nchw"))
    for name, combine in (("sum", "add"), ("max", "max"), ("min", "min"))
    if (layout, name) != ("nchw", "min")
}
_WINDOWS = {"H": ("h", "y"), "W": ("w", "x")}
_ARITHMETIC = {
    # The scalar operation for integers, and the one for floats.
    **{name: (f"arith.{name}i", f"arith.{name}f") for name in ("add", "sub", "mul")},
    **{name: (f"arith.{name}si", f"arith.{name}imumf") for name in ("max", "min")},
    **{name: (f"math.{name}",) * 2 for name in ("sqrt", "rsqrt", "floor", "ceil", "round")},
    **{name: (f"math.{name}",) * 2 for name in ("exp", "log", "tanh", "erf", "powf")},
    "div": ("arith.divsi", "arith.divf"),
    "abs": ("math.absi", "math.absf"),
    "negf": ("arith.negf",) * 2,
    "select": ("arith.select",) * 2,
}
_COPIES = "fill", "copy", "transpose", "broadcast"
_BY_ATTRIBUTE = {"elementwise": "kind", "elemwise_binary": "fun", "elemwise_unary": "fun"}
WITH_BODIES = {"linalg.generic", "linalg.map", "linalg.reduce"}
NAMES = WITH_BODIES | {
    f"linalg.{name}"
    for name in (*_PRODUCTS, *_POOLS, *_ARITHMETIC, *_COPIES, *_BY_ATTRIBUTE, "contract")
}


class Unsupported(str):
    """Why a result cannot be computed. It is refused only if the program needs it."""


def count_inputs(op: Op) -> int:
    """How many of the operands are `ins`. The rest are `outs`."""
    keys = [key for key in ("operandSegmentSizes", "operand_segment_sizes") if key in op.attributes]
    count = len(op.operands) // 2 if op.name == "linalg.reduce" else len(op.operands) - 1
    count = op.integers(keys[0], 2)[0] if keys else count
    outs = len(op.operands) - count
    if count < 0 or outs < 1 or (outs > 1 and op.name not in WITH_BODIES):
        raise GemminiError(f"it has {count} `ins` and {outs} `outs`")
    return count


def nests(
    op: Op, operands: Sequence[g.Node], outer: Mapping[str, g.Node]
) -> tuple[list[Nest | Unsupported], list[g.Node]]:
    """A nest for each result, and the body's checks. `outer` has what the body captures."""
    name, count = op.name.removeprefix("linalg."), count_inputs(op)
    loops, found = accesses(operands, *_maps(op, name, operands, count))
    outs = found[count:]
    found += (
        Access(g.deferred([v.extent], "int64", partial(np.arange, v.extent)), (v,)) for v in loops
    )
    elements = [g.placeholder("", (), each.data.dtype) if each.at else each.data for each in found]
    reads = {x: each for x, each in zip(elements, found, strict=True) if each.at}
    if op.name not in WITH_BODIES:
        dtype = outs[0].data.dtype
        term_of, combine = _named(op, name, dtype)
        cast = scalars.unsigned if op.attributes.get("cast") == "cast_unsigned" else g.Node.astype
        term = term_of(*(cast(x, dtype) for x in elements[:count]))
        return [Nest(loops, reads, outs[0], term, combine)], []
    body = _body(op, count)
    known = dict(zip(body.arguments, elements, strict=False))
    values, checks = scalars.evaluate(body, {**outer, **known}, elements[len(operands) :])
    result: list[Nest | Unsupported] = []
    for n, out in enumerate(outs):
        yielded = body.ops[-1].operands[n]
        if values[yielded].rank:
            raise GemminiError(f"it yields {yielded}, which is not a scalar")
        if not any(loop.reduces for loop in loops):
            result.append(Nest(loops, reads, out, values[yielded]))
        elif split := _split_reduction(body, yielded, [*known][count:], n):
            result.append(Nest(loops, reads, out, values[split[0]], split[1]))
        elif _is_constant_along_others(
            values[yielded], reads, out, elements[count : len(operands)]
        ):
            own = tuple(loop for loop in loops if loop in out.at)
            result.append(Nest(own, reads, out, values[yielded]))
        else:
            result.append(Unsupported("its reduction must be a sum, a maximum or a minimum"))
    if not checks:
        return result, []
    whole = next((each for each in result if isinstance(each, Nest) and each.loops == loops), None)
    if whole is None:
        raise GemminiError("its assertion needs a result that is computed in every loop")
    tests = [(op, g.unbroadcast(whole.everywhere(test))) for op, test in checks]
    return result, [check for op, test in tests for check in scalars.assertion(op, [test])]


def _is_constant_along_others(
    term: g.Node, reads: Mapping[g.Node, Access], out: Access, olds: Sequence[g.Node]
) -> bool:
    """Whether every iteration that writes an element gives it the same value."""
    used = {term, *(each for node in parts(term) for each in node.inputs)}
    loops = {loop for x, each in reads.items() if x in used for loop in find(each.at, Var)}
    return used.isdisjoint(olds) and all(loop in out.at and not loop.reduces for loop in loops)


def kind_of(op: Op, nest: Nest) -> str:
    """A name for what the nest does."""
    if op.name not in WITH_BODIES or not op.body:
        return op.name.removeprefix("linalg.")
    if nest.combine:
        return (
            "contraction" if nest.term.applies("mul") else f"{REDUCTIONS[nest.combine]} reduction"
        )
    inner = [each.name.partition(".")[2] for each in op.body.ops if each.name in scalars.ARITY]
    return "+".join([*dict.fromkeys(inner)][:4]) or "copy"


def result_of(nest: Nest) -> g.Node:
    if not nest.combine:
        return nest.everywhere(nest.term)
    name, old = REDUCTIONS[nest.combine], nest.out.data
    if old.dtype in (*g.HALVES, "bool"):
        raise GemminiError(f"a reduction of {old.dtype} is not supported")
    if not (total := _recognised(nest, name)):
        terms = nest.everywhere(nest.term)
        axes = range(old.rank, terms.rank)
        if nest.combine.endswith("numf"):
            # These skip a NaN, unless every term is one.
            is_number = g.equal(terms, terms)
            total = g.reduce(name, g.where(is_number, terms, -inf if name == "max" else inf), axes)
            total = g.where(g.reduce("max", is_number, axes), total, nan)
        total = g.reshaped(total or g.reduce(name, terms, axes), old.shape)
    neutral = {"arith.addi": 0, "arith.addf": 0, "arith.maximumf": -inf}.get(nest.combine, nan)
    return total if old.number == neutral else scalars.BINARY[nest.combine](total, old)


def _recognised(nest: Nest, name: str) -> g.Node | None:
    if name == "add":
        return contractions.product(nest) or contractions.pool(nest, name)
    return (
        contractions.pool(nest, name) if name == "max" and nest.combine != "arith.maxnumf" else None
    )


def _named(op: Op, name: str, dtype: str) -> tuple[Callable[..., g.Node], str | None]:
    """A named operation's term, from operands cast to the result's type, and its reduction."""
    if name in _PRODUCTS or name == "contract":
        return _product, _ARITHMETIC["add"][is_float(dtype)]
    if name in _POOLS:
        return lambda pixel, window: pixel, _ARITHMETIC[_POOLS[name][1]][is_float(dtype)]
    if name in _COPIES:
        if len(op.operands) != 2:
            raise GemminiError("it takes one input")
        return lambda element: element, None
    if name in _BY_ATTRIBUTE:
        default = "add" if name == "elemwise_binary" else "exp"
        name = str(op.attributes.get(_BY_ATTRIBUTE[name], default)).removesuffix("_signed")
    if name not in _ARITHMETIC:
        raise GemminiError(f"the function {name} is not supported")
    if name == "select" and len(op.operands) == 4:
        return lambda test, a, b: g.where(test.astype("bool"), a, b), None
    scalar = Op(_ARITHMETIC[name][is_float(dtype)], op.line)
    return lambda *elements: scalars.apply(scalar, elements), None


def _product(*elements: g.Node) -> g.Node:
    if len(elements) not in (2, 4):
        raise GemminiError("it takes two factors")
    a, b, *zero_points = elements
    return (a - zero_points[0]) * (b - zero_points[1]) if zero_points else a * b


def _maps(op: Op, name: str, operands: Sequence[g.Node], count: int) -> tuple[object, list[bool]]:
    """The indexing maps, and whether each loop is a reduction."""
    maps, rank = op.attributes.get("indexing_maps"), len(operands[-1].shape)
    if name == "generic":
        kinds = op.attributes.get("iterator_types")
        if not isinstance(kinds, list) or any(k not in ("parallel", "reduction") for k in kinds):
            raise GemminiError('its `iterator_types` must each be "parallel" or "reduction"')
        return maps, [kind == "reduction" for kind in kinds]
    if maps is None and (name in _PRODUCTS or name in _POOLS):
        maps = _maps_from_letters(op, _PRODUCTS.get(name) or _POOLS[name][0])
    elif maps is None:
        rank = max(len(each.shape) for each in operands)
        every = list(range(rank))
        axes = [every if each.shape else [] for each in operands]
        if name == "transpose":
            axes[-1] = _axes(op, "permutation", rank)
        elif name in ("broadcast", "reduce"):
            kept = [n for n in every if n not in _axes(op, "dimensions", rank)]
            pair = (kept, every) if name == "broadcast" else (every, kept)
            axes = [pair[n >= count] for n in range(len(operands))]
        maps = [AffineMap(rank, 0, tuple(map(AffineExpr.dimension, each))) for each in axes]
    if not (isinstance(maps, list) and maps and isinstance(maps[-1], AffineMap)):
        return maps, []
    contracts = name in (*_PRODUCTS, *_POOLS, "contract", "reduce")
    used = maps[-1].used_dims()
    return maps, [contracts and n not in used for n in range(maps[-1].num_dims)]


def _axes(op: Op, key: str, rank: int) -> list[int]:
    axes = list(op.integers(key))
    if len(set(axes) & set(range(rank))) != len(axes):
        raise GemminiError(f"`{key}` is {axes}; it must list different dimensions below {rank}")
    return axes


def _maps_from_letters(op: Op, letters: str) -> list[AffineMap]:
    order = sorted(set(letters) - set("HW,"), key=letters[::-1].index, reverse=True)
    index = {letter: AffineExpr.dimension(n) for n, letter in enumerate(order)}
    windows = [letter for letter in _WINDOWS if letter in letters]
    strides, dilations = (
        op.integers(key, len(windows)) if key in op.attributes else (1,) * len(windows)
        for key in ("strides", "dilations")
    )
    if min((*strides, *dilations), default=1) < 1:
        raise GemminiError("its strides and dilations must be at least 1")
    for letter, stride, dilation in zip(windows, strides, dilations, strict=True):
        place, tap = _WINDOWS[letter]
        index[letter] = index[place] * stride + index[tap] * dilation
    return [AffineMap(len(order), 0, tuple(index[c] for c in each)) for each in letters.split(",")]


def _body(op: Op, count: int) -> Block:
    body, outs = op.body, len(op.operands) - count
    if (payload := op.attributes.get("payload")) in scalars.ARITY:
        kinds = op.operand_types[: count if op.name == "linalg.map" else None]
        arguments = {f"%{n}": kind for n, kind in enumerate(kinds)}
        only = Op(payload, op.line, ["%r"], list(arguments), types=op.operand_types[-1:])
        body = Block(arguments, [only, Op("linalg.yield", op.line, operands=["%r"])])
    if not (body and body.ops and body.ops[-1].name == "linalg.yield"):
        raise GemminiError("its body must end in linalg.yield")
    # Before MLIR 22, the body of a map has no argument for the result.
    counts = (count, count + 1) if op.name == "linalg.map" else (len(op.operands),)
    if len(body.arguments) not in counts or len(body.ops[-1].operands) != outs:
        raise GemminiError(f"its body must take {counts[0]} arguments and yield {outs}")
    for (name, kind), given in zip(body.arguments.items(), op.operand_types, strict=False):
        if kind.element != given.element:
            raise GemminiError(f"{name} is {kind.element}, and its operand is {given.text}")
    return body


def _split_reduction(body: Block, yielded: str, olds: list[str], n: int) -> tuple[str, str] | None:
    """The value that is combined with result n's old element, and by what operation.

    That value must not depend on the old element of any result.
    """
    last = next((op for op in body.ops if yielded in op.results), None)
    if not (last and last.name in REDUCTIONS and olds[n:] and olds[n] in last.operands):
        return None
    needed = {term := last.operands[last.operands[0] == olds[n]]}
    for op in reversed(body.ops):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
    return (term, last.name) if needed.isdisjoint(olds) else None
