"""Refuse the scalar work that is left in a Gemmini function once its intrinsics are chosen."""

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.expressions import Scope
from gemmini_compiler._ir.statements import Allocate, Function, Store
from gemmini_compiler._ir.traversal import find
from gemmini_sim import Config


def refuse_scalar_loops(function: Function, config: Config) -> Function:
    for store in find(function.body, Store):
        raise CompileError(
            f"{store.buffer.name} is computed by scalar loops in a nest that uses the accelerator; "
            "tensorize them, or name the tensor in host=[...]"
        )
    for each in find(function.body, Allocate):
        if each.buffer.scope == Scope.DRAM:
            raise CompileError(f"only host code has temporaries; make {each.buffer.name} workspace")
    return function
