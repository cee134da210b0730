"""Operations that compiled code needs and Python cannot express.

Each is a declaration, which mypy reads, and a function that emits its LLVM IR. Those functions
import numba themselves, so that a warm start does not.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

from gemmini_sim._native.functions import F, deferred_intrinsic, intrinsic
from gemmini_sim._native.layouts import CRASHED, Items, Link, Record, Span

T = TypeVar("T")
R = TypeVar("R", bound=Record)
Double = Annotated[float, 64]
"""A float of 64 bits, in the declaration of an intrinsic."""


@cache
def _numba_type(annotation: Any) -> Any:
    """A class with an `llvm_type` method stands for values of that type. A float is 32 bits."""
    from numba.core import types
    from numba.extending import models, register_model

    if annotation is Double:
        return types.float64
    if (llvm_type := getattr(annotation, "llvm_type", None)) is None:
        scalars = {int: types.int64, float: types.float32, bool: types.boolean, None: types.none}
        return scalars[annotation]
    kind = type(f"{annotation.__name__}Type", (types.Type,), {})
    register_model(kind)(lambda manager, each: models.PrimitiveModel(manager, each, llvm_type()))
    return kind(annotation.__name__)


def _typer(declaration: Callable[..., Any], emit: Callable[..., Any]) -> Callable[..., Any]:
    import inspect

    declared = inspect.signature(declaration)

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if declared.return_annotation is None else result

    def typer(_typing: Any, *_arguments: Any) -> Any:
        parameters = (_numba_type(each.annotation) for each in declared.parameters.values())
        return _numba_type(declared.return_annotation)(*parameters), lower

    first = inspect.Parameter("_typing", inspect.Parameter.POSITIONAL_ONLY)
    vars(typer)["__signature__"] = inspect.Signature([first, *declared.parameters.values()])
    typer.__name__ = typer.__qualname__ = declaration.__name__
    return typer


def emitted_by(emit: Callable[..., Any]) -> Callable[[F], F]:
    """An `@intrinsic` typed by its annotations. `emit` takes an IR builder and the arguments."""
    return lambda declaration: deferred_intrinsic(declaration, lambda: _typer(declaration, emit))


def _word_pointer(builder: Any, record: Any, index: int) -> Any:
    """The address of a record's `index`th 64-bit field."""
    from llvmlite import ir

    word = ir.IntType(64)
    return builder.gep(builder.bitcast(record, word.as_pointer()), [word(index)])


def _c_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    from llvmlite import ir
    from numba.core import cgutils

    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _emit_items(_typing: Any, span: Any) -> Any:
    from numba.core import types

    kind = types.Array(span.typeof("item").dtype, 1, "C")

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address, length = (builder.load(_word_pointer(builder, arguments[0], i)) for i in (0, 1))
        array = context.make_array(kind)(context, builder)
        size = length.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.inttoptr(address, array.data.type)
        context.populate_array(
            array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return kind(span), emit


@intrinsic(_emit_items)
def items(span: Span[T]) -> Items[T]:
    """The array that a span points at. `NUMBA_BOUNDSCHECK=1` checks accesses to it."""
    raise NotImplementedError


def _emit_allocate(_typing: Any, span: Any, _length: Any) -> Any:
    from numba.core import cgutils, types

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        record, length = arguments
        word = length.type
        size = word(context.get_abi_sizeof(context.get_data_type(span.typeof("item").dtype)))
        memory = _c_call(builder, "calloc", cgutils.voidptr_t, length, size)
        address = builder.ptrtoint(memory, word)
        succeeded = builder.icmp_unsigned("!=", address, word(0))
        with builder.if_then(succeeded):
            builder.store(address, _word_pointer(builder, record, 0))
            builder.store(length, _word_pointer(builder, record, 1))
        return succeeded

    return types.boolean(span, types.int64), emit


@intrinsic(_emit_allocate)
def allocate(span: Span[T], length: int) -> bool:
    """Point a span at new zeroed memory, to be `release`d. On failure, only return False."""
    raise NotImplementedError


def _emit_release(builder: Any, address: Any) -> None:
    from llvmlite import ir

    _c_call(builder, "free", ir.VoidType(), builder.inttoptr(address, ir.IntType(8).as_pointer()))


@emitted_by(_emit_release)
def release(address: int) -> None:
    """Free what `allocate` gave."""
    raise NotImplementedError


def _emit_location(_typing: Any, record: Any) -> Any:
    from numba.core import types

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], context.get_value_type(types.int64))

    return types.int64(record), emit


@intrinsic(_emit_location)
def location(record: Record) -> int:
    """A record's address, for passing it through `call`."""
    raise NotImplementedError


def _emit_copy(_typing: Any, target: Any, source: Any) -> Any:
    from numba.core import cgutils, types

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        cgutils.raw_memmove(builder, *arguments, context.get_constant(types.intp, target.size), 1)
        return context.get_dummy_value()

    return (types.none(target, source), emit) if target == source else None


@intrinsic(_emit_copy)
def copy(target: Record, source: Record) -> None:
    """Copy a record. numba's own assignment moves it a byte at a time."""
    raise NotImplementedError


def _emit_unaliased(_typing: Any, record: Any) -> Any:
    from numba.core import types

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (parameter,) = (each for each in builder.function.args if each.type == arguments[0].type)
        parameter.add_attribute("noalias")
        return context.get_dummy_value()

    return types.none(record), emit


@intrinsic(_emit_unaliased)
def unaliased(record: Record) -> None:
    """Promise that no other parameter, and no span, overlaps this parameter of the caller.

    A write elsewhere then does not make LLVM read its fields again, or forget what it has tested.
    """
    raise NotImplementedError


def _emit_call(_typing: Any, target: Any, _first: Any, _second: Any, _third: Any) -> Any:
    from llvmlite import ir
    from numba.core import types

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address, state = (builder.load(_word_pointer(builder, arguments[0], i)) for i in (0, 1))
        word = address.type
        function = builder.inttoptr(address, ir.FunctionType(word, [word] * 4).as_pointer())
        result = builder.call(function, [state, *arguments[1:]])
        if context.enable_boundscheck:
            with builder.if_then(builder.icmp_signed("==", result, word(CRASHED))):
                context.call_conv.return_user_exc(builder, IndexError)
        return result

    return types.int64(target, types.int64, types.int64, types.int64), emit


@intrinsic(_emit_call)
def call(target: Link, first: int, second: int, third: int) -> int:
    """Call a linked entry point with its state and three words; it may take fewer."""
    raise NotImplementedError


def _emit_float_from_bits(builder: Any, bits: Any) -> Any:
    from llvmlite import ir

    return builder.bitcast(builder.trunc(bits, ir.IntType(32)), ir.FloatType())


@emitted_by(_emit_float_from_bits)
def float_from_bits(bits: int) -> float:
    """The float32 whose pattern is the low 32 bits."""
    raise NotImplementedError


def _double() -> Any:
    from llvmlite import ir

    return ir.DoubleType()


def _emit_bits_of_double(builder: Any, number: Any) -> Any:
    from llvmlite import ir

    return builder.bitcast(number, ir.IntType(64))


@emitted_by(lambda b, bits: b.bitcast(bits, _double()))
def double_from_bits(bits: int) -> Double:
    raise NotImplementedError


@emitted_by(_emit_bits_of_double)
def bits_of_double(number: Double) -> int:
    raise NotImplementedError


@emitted_by(lambda b, number: b.fpext(number, _double()))
def to_double(number: float) -> Double:
    """A float32, widened."""
    raise NotImplementedError


def _emit_zero_count(count: Callable[[Any, Any], Any], word: Any) -> Any:
    from numba.core import cgutils

    return count(word, cgutils.false_bit)  # false: the result is defined for a word of 0


@emitted_by(lambda b, word: _emit_zero_count(b.cttz, word))
def trailing_zeros(word: int) -> int:
    """The index of the lowest set bit, or 64."""
    raise NotImplementedError


@emitted_by(lambda b, word: _emit_zero_count(b.ctlz, word))
def leading_zeros(word: int) -> int:
    """The clear bits above the highest set bit, or 64."""
    raise NotImplementedError


@emitted_by(lambda b, word: b.ctpop(word))
def count_ones(word: int) -> int:
    """The number of set bits."""
    raise NotImplementedError
