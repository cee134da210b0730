"""What a staged tile is loaded from: a tensor, an inlined one, or one that `select` pads."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.conditions import all_of, as_padding, conjuncts, margin
from gemmini_compiler._ir.expressions import Expr, Load
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.traversal import children, find, substitute, variables
from gemmini_compiler._language.tensors import Tensor


@dataclass(frozen=True)
class Source:
    read: Expr
    """The subexpression of the consumer that a read of the tile replaces."""
    access: Load
    element: Callable[[tuple[Expr, ...]], Expr]
    """The value to load, for indices into the tensor."""


def sources_of(value: object, tensor: Tensor) -> list[Source]:
    return list({source.read: source for source in _search(value, tensor)}.values())


def _search(value: object, tensor: Tensor) -> Iterator[Source]:
    match value:
        case Load(buffer) if buffer is tensor:
            yield Source(value, value, lambda indices: Load(tensor, indices))
        case x.Select() if any(load.buffer is tensor for load in find(value, Load)):
            yield _padded(value, tensor)
        case _:
            for child in children(value):
                yield from _search(child, tensor)


def _padded(choice: x.Select, tensor: Tensor) -> Source:
    padding = as_padding(choice)
    access = padding.chosen
    if not isinstance(access, Load) or access.buffer is not tensor or variables(padding.otherwise):
        raise CompileError(
            f"{tensor.name} cannot be staged through {show(choice)}: write padding as "
            f"select(inside, {tensor.name}[...], 0), or stage an inlined compute of the select"
        )
    limits = [_bound(part, access) for part in conjuncts(padding.condition)]

    def element(indices: tuple[Expr, ...]) -> Expr:
        inside = [x.less(-1, sign * indices[n] + offset) for n, sign, offset in limits]
        return x.select(all_of(inside), Load(access.buffer, indices), padding.otherwise)

    return Source(choice, access, element)


def _bound(comparison: Expr, access: Load) -> tuple[int, int, int]:
    """A comparison as `sign * access.indices[n] + offset >= 0`."""
    if (room := margin(comparison)) is not None:
        for n, index in enumerate(access.indices):
            for sign in (1, -1):
                if isinstance(offset := room - sign * index, x.Const):
                    return n, sign, offset.value
    raise CompileError(
        f"{show(access)} cannot be staged under the condition {show(comparison)}, "
        "which must compare one of its indices with a constant"
    )


def inline(value: Expr, tensors: Collection[Tensor]) -> Expr:
    """`value`, with each read of those tensors replaced by the element's definition."""
    definitions = {}
    for load in find(value, Load):
        tensor = load.buffer
        if isinstance(tensor, Tensor) and tensor in tensors:
            assert tensor.definition is not None
            indices = dict(zip(tensor.axes, load.indices, strict=True))
            definitions[load] = inline(substitute(tensor.definition, indices), tensors)
    return substitute(value, definitions) if definitions else value
