"""Assemble a whole network into one module.

Every buffer of the entry is flat, so each function sees it in its own shape and a reshape is free.
"""

import re
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler import _ir as ir
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import Buffer, CallKernel, Function, Module, storage
from gemmini_compiler._language import Tensor
from gemmini_compiler._tuning import Found, Progress
from gemmini_kernels._graph.ir import Array
from gemmini_kernels._graph.options import Options, for_config, in_layer, problems_of
from gemmini_kernels._graph.program import Memory, Program, Step, Value, new_value, seeded
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.conv.operator import ConvThenPool
from gemmini_kernels._operators.problem import Problem, is_tuned, tune
from gemmini_kernels._workers import Advance, run_jobs
from gemmini_sim import GemminiError
from gemmini_sim._host import Site

_Choices = dict[Problem[Any], Any]


@dataclass(frozen=True)
class Assembled:
    module: Module
    arguments: list[Memory]
    """The entry's arguments: the inputs, and then the outputs that are not constants."""
    layer_at: dict[Site | None, int]
    """The layer of each of the entry's calls."""


def assemble(program: Program, options: Options, progress: Progress) -> Assembled:
    """Tune each distinct problem, and emit one call for each step. The compiler adds the fences."""
    builder = _Builder(program, options, _tune_all(program, options, progress))
    for number, layer in enumerate(program.layers):
        with in_layer(layer.name):
            for step in layer.steps:
                builder.add(step, number)
    return builder.finish()


def _tune_all(program: Program, options: Options, progress: Progress) -> _Choices:
    config, budget = options.config, options.budget
    names = {each.for_timing(): layer.name for layer, each in problems_of(program, config)[::-1]}
    new = [each for each in names if not is_tuned(each, config, budget)]
    jobs = [partial(_tune, each, names[each], options) for each in new]
    found = run_jobs(jobs, [1] * len(jobs), options.workers, partial(progress, "tuning"))
    tuned = dict(zip(new, found, strict=True))
    return {each: (tuned.get(each) or tune(each, config, budget)).choice for each in names}


def _tune(problem: Problem[Any], name: str, options: Options, _: Advance) -> Found[Any]:
    with in_layer(name):
        return tune(problem, options.config, options.budget, quiet=True)


def contents(memory: Memory, seed: int) -> Array:
    """The data of a constant that has some, and otherwise seeded random data."""
    if memory.load:
        return np.asarray(memory.load(), storage(memory.dtype))
    return seeded(memory.shape, memory.dtype, seed)


class _Builder:
    def __init__(self, program: Program, options: Options, choices: _Choices) -> None:
        self._program, self._options, self._choices = program, options, choices
        self._functions: list[Function] = []
        self._defined: dict[object, Function] = {}
        self._buffers: dict[Memory, Buffer] = {}
        self._constants: list[Buffer] = []
        self._calls: list[ir.Stmt] = []
        self._layer_at: dict[Site | None, int] = {}

    def add(self, step: Step, layer: int) -> None:
        if isinstance(step.work, Problem):
            problem = for_config(step, self._options.config)
            function = self._operator(problem)
            operands = self._arranged(problem, self._packed(problem, step, layer), function)
        else:
            function = self._host(step.work)
            operands = [self._buffer(each.memory) for each in step.operands]
        site = Site(f"in layer {layer + 1}, {identifier(self._program.layers[layer].name)}")
        self._layer_at[site] = layer
        arguments = *operands, self._buffer(step.result.memory)
        self._calls.append(CallKernel(function.name, arguments, site))

    def finish(self) -> Assembled:
        program = self._program
        ends = (each.memory for each in (*program.inputs.values(), *program.outputs.values()))
        arguments = [each for each in dict.fromkeys(ends) if not each.is_constant]
        parameters = tuple(map(self._buffer, arguments))
        rest = (each for each in self._buffers.values() if each not in parameters)
        workspace = tuple(each for each in rest if each.data is None)
        entry = Function("main", parameters, workspace, tuple(self._calls), tuple(self._constants))
        return Assembled(Module((*self._functions, entry)), arguments, self._layer_at)

    def _operator(self, problem: Problem[Any]) -> Function:
        key = problem if self._options.values else problem.for_timing()
        if key not in self._defined:
            choice = self._choices[problem.for_timing()]
            self._defined[key] = self._adopt(problem.define(choice, self._options.config))
        return self._defined[key]

    def _host(self, tensors: tuple[Tensor, ...]) -> Function:
        module = to_module(gc.create_schedule(tensors[-1]), tensors, "host")
        # Equal text means an equal function, unless it has constants, whose data is not printed.
        key = tensors if module.entry.constants else str(module.entry)
        if key not in self._defined:
            self._defined[key] = self._adopt(module)
        return self._defined[key]

    def _adopt(self, module: Module) -> Function:
        """Add a module's functions under unique names, and return its entry."""
        numbered = enumerate(module.functions, len(self._functions) + 1)
        names = {each.name: f"{each.name}_{n}" for n, each in numbered}

        def rename(call: ir.Stmt) -> ir.Block | None:
            return (replace(call, name=names[call.name]),) if isinstance(call, CallKernel) else None

        for each in module.functions:
            body = ir.rewrite(each.body, rename) if len(names) > 1 else each.body
            self._functions.append(replace(each, name=names[each.name], body=body))
        return self._functions[-1]

    def _packed(self, problem: Problem[Any], step: Step, layer: int) -> tuple[Value, ...]:
        """The step's operands. Adds a host step to pack a convolution's variable weights."""
        conv = problem.conv if isinstance(problem, ConvThenPool) else problem
        if type(conv) is not Conv or step.operands[1].memory.is_constant:
            return step.operands
        image, weights, *bias = step.operands
        shape = *conv.window.size, conv.cin // conv.groups, conv.cout
        if conv.groups == 1 and shape == conv.packed_shape(self._options.config.dim):
            return step.operands
        source = gc.placeholder(shape, weights.dtype, "weights")
        packed = _pack(conv, source, self._options.config.dim)
        result = new_value("packed", packed.shape, weights.dtype)
        self.add(Step((source, packed), (weights,), result), layer)
        return image, result, *bias

    def _arranged(
        self, problem: Problem[Any], operands: tuple[Value, ...], function: Function
    ) -> list[Buffer]:
        """A buffer for each of the kernel's inputs. Constants get new ones, with arranged data."""
        parameters, arrays = function.parameters[:-1], None
        varying = {
            problem.position(n): self._buffer(each.memory)
            for n, each in enumerate(operands)
            if not each.memory.is_constant
        }
        if self._options.values and len(varying) < len(parameters):
            arrays = problem.arrange([self._data(each) for each in operands], self._options.config)
        return [
            varying.get(n) or self._constant(each, arrays[n] if arrays else None)
            for n, each in enumerate(parameters)
        ]

    def _data(self, value: Value) -> Array:
        if value.memory.is_constant:
            return contents(value.memory, len(self._calls)).reshape(value.shape)
        # A placeholder: what `arrange` returns for a variable operand is not used.
        return np.zeros((), storage(value.dtype))

    def _buffer(self, memory: Memory) -> Buffer:
        if memory not in self._buffers:
            if not prod(memory.shape):
                raise GemminiError(f"{memory.name!r} is empty: its shape is {memory.shape}")
            buffer = Buffer(identifier(memory.name), (prod(memory.shape),), memory.dtype)
            if memory.is_constant:
                data = contents(memory, len(self._buffers)) if self._options.values else None
                buffer = self._constant(buffer, data)
            self._buffers[memory] = buffer
        return self._buffers[memory]

    def _constant(self, like: Buffer, data: Array | None) -> Buffer:
        """Add a constant buffer. Without `data` it is all zeros, and takes no memory."""
        dtype = storage(like.dtype)
        if data is None:
            data = np.broadcast_to(np.zeros((), dtype), like.shape)
        else:
            data = np.ascontiguousarray(data, dtype).reshape(like.shape)
        self._constants.append(Buffer(like.name, like.shape, like.dtype, data=data))
        return self._constants[-1]


def _pack(conv: Conv, weights: Tensor, dim: int) -> Tensor:
    """`Conv.pack` as a tensor expression, for the host to run."""
    (channels, filters), own = conv.block(dim), conv.cin // conv.groups

    def element(r: ir.Var, q: ir.Var, c: ir.Var, f: ir.Var) -> ir.Expr:
        start = gc.minimum(f // filters * channels, conv.cin - channels)
        row = c + start - f // (conv.cout // conv.groups) * own
        return gc.select((f < conv.cout) & (row >= 0) & (row < own), weights[r, q, row, f], 0)

    return gc.compute(conv.packed_shape(dim), element, "packed")


def identifier(name: str) -> str:
    """Reduce a user's name to a safe identifier. Generated code sees names only in this form."""
    word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[-48:]
    return word if word.isidentifier() else f"v{word}"
