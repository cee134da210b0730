"""Tensor expressions: what to compute, with nothing about how."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError, identifier, positive
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.conditions import facts, least
from gemmini_compiler._ir.dtypes import HALVES, INDEX, element_type, is_float, storage
from gemmini_compiler._ir.expressions import Expr, Operand, Var
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.traversal import children, find, substitute
from gemmini_compiler._ir.wellformed import MAX_ELEMENTS, is_table_of_scales


@dataclass(frozen=True, eq=False)
class Tensor(x.Buffer):
    """An array in DRAM: an input, or the result of a `compute`. Index it to read an element."""

    axes: tuple[Var, ...] = ()
    definition: Expr | None = None

    def __getitem__(self, key: Any) -> Expr:
        indices = tuple(map(x.as_expr, key if isinstance(key, tuple) else (key,)))
        load = x.Load(self, indices)
        if len(indices) != len(self.shape):
            raise CompileError(f"{show(load)}: {self.name} has {len(self.shape)} dimensions")
        if any(index.dtype != INDEX for index in indices) or [*find(indices, x.Load)]:
            raise CompileError(f"{show(load)}: an index cannot depend on a tensor's values")
        return load

    def __repr__(self) -> str:
        return f"Tensor({self.name}, {self.shape}, {self.dtype})"


def _shape(shape: Sequence[int], name: str) -> tuple[int, ...]:
    if not isinstance(shape, Sequence) or not shape:
        raise CompileError(f"the shape of {name} is {shape!r}; it must be a tuple of sizes")
    sizes = tuple(positive(size, f"a size of {name}") for size in shape)
    if math.prod(sizes) > MAX_ELEMENTS:
        raise CompileError(f"{name} has shape {sizes}; a tensor holds at most 2**40 elements")
    return sizes


def placeholder(shape: Sequence[int], dtype: Any = "int8", name: str = "input") -> Tensor:
    """An input tensor, which the caller supplies at run time."""
    return Tensor(identifier(name), _shape(shape, name), element_type(dtype))


def constant(array: NDArray[Any], name: str = "constant", dtype: Any = None) -> Tensor:
    """A copy of `array` that is compiled in. For `dtype="bfloat16"`, pass the bits as uint16."""
    if not isinstance(array, np.ndarray):
        raise CompileError(f"{name} is a {type(array).__name__}; it must be a numpy array")
    element = element_type(dtype or array.dtype.name)
    if array.dtype.name != storage(element).name:
        raise CompileError(f"{name} holds {array.dtype}; {element} needs {storage(element)}")
    data = np.array(array, storage(element), order="C")
    data.flags.writeable = False
    return Tensor(identifier(name), _shape(data.shape, name), element, data=data)


def compute(shape: Sequence[int], element: Callable[..., Expr], name: str = "output") -> Tensor:
    """The tensor of `element(i, j, ...)` at each index. The parameters name the axes."""
    sizes = _shape(shape, identifier(name))
    if not callable(element):
        raise CompileError(f"{name} needs a function of its indices, such as lambda y, x: ...")
    signature = inspect.signature(element)
    try:
        signature.bind(*sizes)
    except TypeError:
        raise CompileError(
            f"{name} has {len(sizes)} dimensions, but its function takes {signature}"
        ) from None
    names = [p.name for p in signature.parameters.values() if p.kind != p.VAR_POSITIONAL]
    axes = tuple(Var(names[n] if n < len(names) else f"i{n}", size) for n, size in enumerate(sizes))
    value = element(*axes)
    if not isinstance(value, Expr) or value.dtype == INDEX:
        raise CompileError(f"the elements of {name} must be computed from those of a tensor")
    sums = list(find(value, x.Reduce))
    if len(set(sums)) > 1:
        raise CompileError(f"{name} has {len(sums)} reductions; give each a compute of its own")
    _check_axes(value, axes, sums[0] if sums else None, name)
    _check_elements(value, [])
    return Tensor(name, sizes, value.dtype, axes=axes, definition=value)


def _check_axes(value: Expr, axes: tuple[Var, ...], total: x.Reduce | None, name: str) -> None:
    free = []
    if total is not None:
        free = [var for var in find(total.value, Var) if var not in total.axes]
        value = substitute(value, {total: x.Const(0, total.dtype)})
    for var in (*free, *find(value, Var)):
        if var not in axes:
            raise CompileError(f"{name} uses the axis {var.name} outside a sum over it")


def _check_elements(value: object, known: list[Expr]) -> None:
    """Refuse a read outside its tensor. The indices in `known` are at least 0 here."""
    match value:
        case x.Select(condition, chosen, otherwise):
            _check_elements(condition, known)
            _check_elements(chosen, known + facts(condition))
            _check_elements(otherwise, known + facts(condition, holds=False))
        case x.Load(tensor, indices):
            _check_elements(indices, known)
            for index, extent in zip(indices, tensor.shape, strict=True):
                low, high = least(index, known), -least(-index, known)
                if low < 0 or high >= extent:
                    raise CompileError(
                        f"{show(value)} is outside {tensor.name}, whose shape is {tensor.shape}: "
                        f"{show(index)} reaches {low if low < 0 else high}"
                    )
        case x.Binary(_, left) | x.Unary(_, left) | x.Reduce(left) if left.dtype in HALVES:
            raise CompileError(f"{show(value)} computes in {left.dtype}; convert to float32 first")
        case x.Binary("//" | "%", left, right) if least(left, known) < 0 or least(right, known) < 1:
            raise CompileError(
                f"in {show(value)}, the dividend may be negative or the divisor not positive; "
                "add a multiple of the divisor, or guard it with select"
            )
        case x.Reduce(term) if known:
            # A reduction runs for every element, even where an enclosing select discards it.
            try:
                _check_elements(term, [])
            except CompileError as reason:
                raise CompileError(f"{reason}; put the select inside the reduction") from None
        case _:
            for child in children(value):
                _check_elements(child, known)


def reduce_axis(extent: int, name: str = "k") -> Var:
    """An axis for `sum`, from 0 up to but not including `extent`."""
    return Var(identifier(name), positive(extent, f"the extent of {name}"), reduces=True)


def _reduce(op: str, value: Expr, axis: Var | Sequence[Var]) -> Expr:
    axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    valid = all(isinstance(var, Var) and var.reduces for var in axes)
    if not axes or not valid or len(set(axes)) < len(axes):
        raise CompileError("a reduction runs over different axes, each made by reduce_axis")
    return x.Reduce(x.as_expr(value), axes, op)


def sum(value: Expr, axis: Var | Sequence[Var]) -> Expr:
    """The sum of `value` over one or more reduction axes. It wraps in `value`'s type."""
    return _reduce("+", value, axis)


def max(value: Expr, axis: Var | Sequence[Var]) -> Expr:
    """The greatest `value` over one or more reduction axes."""
    return _reduce("max", value, axis)


maximum, minimum = x.maximum, x.minimum


def select(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    """`chosen` if `condition`, else `otherwise`. The side not taken may read out of bounds."""
    return x.select(x.condition(condition), chosen, otherwise)


def lookup(table: Tensor, index: Expr) -> Expr:
    """The entry of a 1-D table at an integer element, on the host. One outside it stops the run."""
    if not isinstance(table, Tensor) or len(table.shape) != 1:
        raise CompileError(f"lookup takes a tensor of one dimension, not {table!r}")
    if "int" not in x.as_expr(index).dtype:
        raise CompileError("lookup takes an integer element as its index; convert with astype")
    return x.Load(table, (x.Pick(index, table.shape[0]),))


def cast(value: Operand, dtype: Any) -> Expr:
    """`value.astype(dtype)`, or a number of that type."""
    element = element_type(dtype)
    return x.as_expr(value, element).astype(element)


def _of_float(op: str, value: Expr) -> Expr:
    if not is_float(x.as_expr(value).dtype):
        raise CompileError(f"{op} takes a float, not {x.as_expr(value).dtype}")
    return x.Unary(op, value)


def sqrt(value: Expr) -> Expr:
    return _of_float("sqrt", value)


def round(value: Expr) -> Expr:
    """The nearest whole number, as a float. Ties go to even."""
    return _of_float("round", value)


def floor(value: Expr) -> Expr:
    return _of_float("floor", value)


def exp(value: Expr) -> Expr:
    return _of_float("exp", value)


def log(value: Expr) -> Expr:
    return _of_float("log", value)


def tanh(value: Expr) -> Expr:
    return _of_float("tanh", value)


def erf(value: Expr) -> Expr:
    if x.as_expr(value).dtype != "float32":
        raise CompileError(f"erf takes a float32, not {x.as_expr(value).dtype}")
    return _of_float("erf", value)


def requantize(value: Expr, scale: float | Expr = 1.0) -> Expr:
    """An int32 or int8 as an int8: times `scale` in float32, rounded half to even, saturated.

    `scale` is a number, or an element of a float32 `constant`.
    """
    if x.as_expr(value).dtype not in ("int8", "int32"):
        raise CompileError(f"requantize takes an int32 or an int8, not {x.as_expr(value).dtype}")
    if isinstance(scale, Expr):
        if not (isinstance(scale, x.Load) and is_table_of_scales(scale.buffer)):
            raise CompileError(f"the scale {show(scale)} is not in a constant of finite float32s")
        return x.Requantize(value, scale)
    limits = np.finfo(np.float32)
    number = isinstance(scale, int | float | np.integer | np.floating)
    if not (number and float(limits.tiny) <= abs(scale) <= float(limits.max)):
        raise CompileError(f"the scale is {scale!r}; it must be a finite float32 other than 0")
    return x.Requantize(value, float(np.float32(scale)))
