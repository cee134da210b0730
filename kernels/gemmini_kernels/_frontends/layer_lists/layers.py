"""A convolution or a matmul as a layer with operands of its own."""

from dataclasses import replace
from math import prod

from gemmini_kernels._graph.network import Network
from gemmini_kernels._operators.arguments import Shape
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.seeded import filling_scale

Listed = Conv | Matmul


def add_layer(network: Network, name: str, problem: Listed) -> None:
    """Append a layer with operands of its own, and a scale that suits random data."""
    factors, depth, result = shapes_of(problem)
    kind = problem.name
    if isinstance(problem, Conv) and problem.groups > 1:
        kind = "depthwise" if problem.groups == problem.cin else "grouped"
    network.layer(name, kind)
    number = len(network.layers)
    operands = [network.input(f"x{number}", factors[0]), network.constant("weights", factors[1])]
    if has_bias(problem):
        operands.append(network.constant("bias", result[-1:], "int32"))
    scaled = replace(problem, scale=filling_scale(depth))
    network.output(f"y{number}", network.operator(scaled, operands, result))


def shapes_of(problem: Listed) -> tuple[list[Shape], int, Shape]:
    """The two operands' shapes, the number of terms in each sum, and the result's shape."""
    if isinstance(problem, Matmul):
        batch, m, n, k = problem.batch, problem.m, problem.n, problem.k
        return [(batch, m, k), (batch, k, n)], k, (batch, m, n)
    weights = *problem.window.size, problem.cin // problem.groups, problem.cout
    image = problem.batch, *problem.size, problem.cin
    return [image, weights], prod(weights[:3]), problem.result_shape


def has_bias(problem: Listed) -> bool:
    return problem.bias if isinstance(problem, Conv) else problem.bias_shape is not None
