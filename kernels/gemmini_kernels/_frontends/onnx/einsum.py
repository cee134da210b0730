"""Einsum, as transposes, sums and matrix products."""

import re
from math import prod

from gemmini_kernels._frontends.onnx.node import OnnxNode, operator
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

_Term = tuple[g.Node, str]
"""An array, with a letter for each axis."""
_SPARE = "0123456789!#$%&*"
"""Letters for the axes of an ellipsis."""


def _diagonal(x: g.Node, letters: str) -> _Term:
    own = "".join(dict.fromkeys(letters))
    shape = [x.shape[letters.index(each)] for each in own]
    if x.shape != tuple(shape[own.index(each)] for each in letters):
        raise GemminiError(f"an operand of shape {x.shape} does not suit {letters!r}")
    return g.remapped(x, shape, lambda at: [at[own.index(each)] for each in letters]), own


def _summed(term: _Term, needed: str) -> _Term:
    x, letters = term
    kept = [n for n, each in enumerate(letters) if each in needed]
    total = g.reduce("add", x, [n for n in range(x.rank) if n not in kept])
    return g.reshaped(total, [x.shape[n] for n in kept]), "".join(letters[n] for n in kept)


def _product(left: _Term, right: _Term, needed: str) -> _Term:
    left, right = _summed(left, needed + right[1]), _summed(right, needed + left[1])
    both = [each for each in left[1] if each in right[1]]
    batch, depth = ([c for c in both if (c in needed) == wanted] for wanted in (True, False))
    rows, columns = ([c for c in term[1] if c not in both] for term in (left, right))
    pairs = (pair for x, letters in (left, right) for pair in zip(letters, x.shape, strict=True))
    sizes = dict(sorted(pairs, key=lambda pair: pair[1]))

    def stacked(term: _Term, first: list[str], second: list[str]) -> g.Node:
        order = [*batch, *first, *second]
        x = g.transposed(term[0], [term[1].index(each) for each in order])
        groups = *([each] for each in batch), first, second
        whole = g.broadcast(x, [sizes[each] for each in order])
        return g.reshaped(whole, [prod(sizes[each] for each in group) for group in groups])

    result = g.matmul(stacked(left, rows, depth), stacked(right, depth, columns))
    letters = "".join([*batch, *rows, *columns])
    return g.reshaped(result, [sizes[each] for each in letters]), letters


@operator("Einsum")
def _einsum(node: OnnxNode) -> g.Node:
    equation = node.need("equation").replace(" ", "")
    inputs, arrow, output = equation.partition("->")
    words = inputs.split(",")
    is_valid = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", each) for each in (*words, output))
    if not is_valid or len(words) != len(node.inputs):
        raise GemminiError(f"its equation, {equation!r}, does not suit {len(node.inputs)} inputs")
    spans = [
        x.rank - len(word) + 3 if "..." in word else 0
        for x, word in zip(node.operands, words, strict=True)
    ]
    spare = _SPARE[: max(spans)]
    words = [
        word.replace("...", spare[len(spare) - n :]) for word, n in zip(words, spans, strict=True)
    ]
    once = sorted(each for each in inputs if each.isalpha() and inputs.count(each) == 1)
    output = output.replace("...", spare) if arrow else spare + "".join(once)
    term, *others = map(_diagonal, node.operands, words)
    for n, other in enumerate(others, 1):
        term = _product(term, other, output + "".join(each[1] for each in others[n:]))
    x, letters = _summed(term, output)
    return g.transposed(x, [letters.index(each) for each in output])
