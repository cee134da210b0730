"""Python to LLVM IR, through numba. Only a cold start imports this module.

numba optimises and emits every function as it meets it, and again inside each caller. Here it only
translates; an entry point is optimised once, whole, which is quicker and inlines better.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, get_type_hints

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import codegen, compiler, registry, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.np import arrayobj

from gemmini_sim._native.layouts import CRASHED, Record, dtype_of

WORD = ir.IntType(64)


class _Unlinked(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function's IR, left as it was generated."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """Just the passes for compiled code, which has no closures, `with` or array expressions."""

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("compiled")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


@contextmanager
def _replaced(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)


_wrapping_index = arrayobj.fix_integer_index


def _plain_index(context: Any, builder: Any, kind: Any, index: Any, size: Any) -> Any:
    """Only a constant index counts from the end: testing every index for its sign is costly."""
    if isinstance(index, ir.Constant):
        return _wrapping_index(context, builder, kind, index, size)
    return context.cast(builder, index, kind, types.intp)


@cache
def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt = False
    flags.error_model = "numpy"
    library = _Unlinked(target.codegen(), function.__qualname__)
    with (
        global_compiler_lock,
        _replaced(arrayobj, "fix_integer_index", _plain_index),
        # numba spells out every nested field at each step, for messages that it seldom shows.
        _replaced(types.Record, "__repr__", lambda _record: "Record"),
    ):
        return compiler.compile_extra(
            typing, target, function, arguments, None, flags, {}, library, _Pipeline
        )


def _widened(kind: Any) -> Any:
    """Pass every integer as an int64; numba would otherwise compile for each width and constant."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer | types.IntEnumMember) else kind


def compiled_type(function: Callable[..., Any], attributes: tuple[str, ...]) -> Any:
    """The numba type of a `@compiled` function. `attributes` are added to its LLVM function."""
    declared = inspect.signature(function)

    def typer(_typing: Any, *positional: Any, **keywords: Any) -> Any:
        kinds = declared.bind(*positional, **keywords).args
        callee = _compile(function, tuple(map(_widened, kinds)))
        for attribute in attributes:
            definition = callee.library._final_module.get_function(callee.fndesc.mangled_name)
            definition.add_function_attribute(attribute)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            context.add_linking_libs([callee.library])
            return context.call_internal(builder, callee.fndesc, signature, arguments)

        return callee.signature, emit

    first = inspect.Parameter("_typing", inspect.Parameter.POSITIONAL_ONLY)
    vars(typer)["__signature__"] = inspect.Signature([first, *declared.parameters.values()])
    typer.__name__ = typer.__qualname__ = function.__name__
    return intrinsic_type(typer)


def intrinsic_type(typer: Callable[..., Any]) -> Any:
    """The numba type of an `@intrinsic`."""
    definition = numba.extending.intrinsic(typer)
    context = registry.cpu_target.typing_context
    context.refresh()
    kind = context.resolve_value_type(definition)
    kind.definition = definition  # numba's own reference to it is weak
    return kind


def _argument_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    hints = get_type_hints(function)
    layouts = [hints[name] for name in inspect.signature(function).parameters]
    return tuple(
        numba.from_dtype(dtype_of(layout)) if issubclass(layout, Record) else types.int64
        for layout in layouts
    )


def _c_wrapper(result: Any, symbol: str) -> Any:
    """A C function of 64-bit words around numba's own calling convention."""
    context, signature = result.target_context, result.signature
    module = context.create_module(symbol)
    wrapper = ir.Function(module, ir.FunctionType(WORD, [WORD] * len(signature.args)), symbol)
    builder = ir.IRBuilder(wrapper.append_basic_block())
    arguments = [
        word if kind == types.int64 else builder.inttoptr(word, context.get_value_type(kind))
        for word, kind in zip(wrapper.args, signature.args, strict=True)
    ]
    status, value = context.call_conv.call_function(
        builder,
        context.declare_function(module, result.fndesc),
        signature.return_type,
        signature.args,
        arguments,
    )
    if signature.return_type == types.none:
        value = WORD(0)
    else:
        value = context.cast(builder, value, signature.return_type, types.int64)
    builder.ret(builder.select(status.is_error, WORD(CRASHED), value))
    return llvm.parse_assembly(str(module))


def translate(function: Callable[..., Any], symbol: str) -> Any:
    """An LLVM module of `function` and all that it calls, which exports `symbol` alone."""
    result = _compile(function, _argument_types(function))
    module = _c_wrapper(result, symbol)
    libraries = [result.library]
    for library in libraries:
        callees = dict.fromkeys(library._linking_libraries)
        libraries += [callee for callee in callees if callee not in libraries]
    for library in libraries:
        part = library._final_module.clone()
        for defined in part.functions:
            if not defined.is_declaration:
                # Several parts may carry a copy of one of numba's own helpers.
                defined.linkage = "weak_odr"
        module.link_in(part)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    return module
