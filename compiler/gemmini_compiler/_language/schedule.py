"""Schedules: how each tensor's loops are cut, ordered, staged and mapped to the accelerator."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gemmini_compiler._errors import CompileError, identifier, positive
from gemmini_compiler._intrinsics import INTRINSICS
from gemmini_compiler._ir.expressions import Load, Reduce, Var
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._language.tensors import Tensor


@dataclass(frozen=True)
class Staging:
    """A tile that lives in local memory for one iteration of the loop `at`."""

    at: Var
    copies: int
    source: str


@dataclass
class Plan:
    """What the schedule steps have decided about one tensor."""

    tensor: Tensor
    total: Reduce | None
    loops: list[Var]
    """Outermost first."""
    splits: dict[Var, tuple[Var, Var]] = field(default_factory=dict)
    reads: dict[Tensor, Staging] = field(default_factory=dict)
    accumulation: Staging | None = None
    tensorized: tuple[Var, str, str] | None = None
    """The loop, the intrinsic, and the line that asked for it."""
    pragmas: list[tuple[Var, str, str]] = field(default_factory=list)

    @property
    def roots(self) -> tuple[Var, ...]:
        return self.tensor._axes + (self.total.axes if self.total is not None else ())

    @property
    def consumed(self) -> list[Var]:
        """The loops that an intrinsic replaces."""
        return self.loops[self.loops.index(self.tensorized[0]) :] if self.tensorized else []

    def attachments(self) -> list[tuple[Var, str]]:
        """Each loop that something hangs on, with a description of that thing."""
        found = [(loop, f"the {position} {name}") for loop, position, name in self.pragmas]
        found += [(read.at, f"the tile of {tensor.name}") for tensor, read in self.reads.items()]
        return found + ([(self.accumulation.at, "the sum's tile")] if self.accumulation else [])


def _callers_line() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "unknown"


class Stage:
    """The loop nest of one computed tensor. No step changes the values that it computes."""

    def __init__(self, tensor: Tensor) -> None:
        self._plan = Plan(tensor, next(find(tensor._value, Reduce), None), [])
        self._plan.loops += self._plan.roots

    @property
    def axes(self) -> tuple[Var, ...]:
        """The loops as they now stand, outermost first. At first the sum's axes come last."""
        return tuple(self._plan.loops)

    def split(self, axis: Var, factor: int) -> tuple[Var, Var]:
        """Cut a loop in two. The inner one has `factor` steps, or fewer at the end."""
        plan, position = self._plan, self._position(axis)
        factor = min(positive(factor, f"the factor for {axis.name}"), axis.extent)
        tensorized = [(plan.tensorized[0], "tensorize")] if plan.tensorized else []
        for loop, thing in plan.attachments() + tensorized:
            if loop is axis:
                raise CompileError(f"loop {axis.name} carries {thing}; split it first")
        outer = Var(f"{axis.name}o", -(-axis.extent // factor), axis.reduces)
        inner = Var(f"{axis.name}i", factor, axis.reduces)
        plan.splits[axis] = outer, inner
        plan.loops[position : position + 1] = outer, inner
        return outer, inner

    def reorder(self, *axes: Var) -> None:
        """Put these loops in this order, outermost first, in the places that they now hold."""
        positions = sorted(map(self._position, axes))
        for axis in axes:
            if axes.count(axis) > 1:
                raise CompileError(f"reorder names loop {axis.name} twice")
        for position, axis in zip(positions, axes, strict=True):
            self._plan.loops[position] = axis

    def stage(self, tensor: Tensor, at: Var, *, buffers: int = 1) -> None:
        """Start each iteration of `at` by loading what it reads of `tensor` into the scratchpad.

        Iterations take turns among `buffers` places, so a load can overlap earlier work.
        """
        plan = self._plan
        if not any(load.buffer is tensor for load in find(plan.total, Load)):
            raise CompileError(f"{plan.tensor.name} has no sum that reads {tensor!r}")
        if tensor in plan.reads:
            raise CompileError(f"{tensor.name} is already staged at {plan.reads[tensor].at.name}")
        plan.reads[tensor] = self._staging(at, buffers)

    def accumulate(self, at: Var, *, buffers: int = 1) -> None:
        """Keep the sums of each iteration of `at` in the accumulator, and store them at its end."""
        plan = self._plan
        if plan.total is None:
            raise CompileError(f"{plan.tensor.name} has no sum to accumulate")
        if plan.accumulation:
            raise CompileError(
                f"{plan.tensor.name} already accumulates at {plan.accumulation.at.name}"
            )
        plan.accumulation = self._staging(at, buffers)

    def tensorize(self, axis: Var, intrinsic: str = "matmul") -> None:
        """Replace `axis` and the loops in it by an intrinsic. `lower` checks that they match."""
        self._position(axis)
        if intrinsic not in INTRINSICS:
            raise CompileError(
                f"no intrinsic is called {intrinsic!r}; there is {', '.join(INTRINSICS)}"
            )
        if self._plan.tensorized:
            raise CompileError(f"{self._plan.tensor.name} is already tensorized")
        self._plan.tensorized = axis, intrinsic, _callers_line()

    def pragma(self, axis: Var, position: str, name: str) -> None:
        """Call the function `name` just before ("prologue") or after ("epilogue") a whole loop."""
        self._position(axis)
        if position not in ("prologue", "epilogue"):
            raise CompileError(f'the pragma is {position!r}; it must be "prologue" or "epilogue"')
        self._plan.pragmas.append((axis, position, identifier(name)))

    def _staging(self, at: Var, buffers: int) -> Staging:
        self._position(at)
        return Staging(at, positive(buffers, "buffers"), _callers_line())

    def _position(self, axis: Var) -> int:
        plan = self._plan
        if axis not in plan.loops:
            raise CompileError(
                f"{getattr(axis, 'name', repr(axis))} is not a loop of {plan.tensor.name}, "
                f"whose loops are {', '.join(loop.name for loop in plan.loops)}"
            )
        return plan.loops.index(axis)


class Schedule:
    """`schedule[tensor]` is a computed tensor's `Stage`. Producers run before their consumers."""

    def __init__(self, outputs: Sequence[Tensor]) -> None:
        self._outputs = tuple(outputs)
        self._stages: dict[Tensor, Stage] = {}
        for output in outputs:
            if not isinstance(output, Tensor) or output._value is None:
                raise CompileError(f"only the result of a compute has a schedule, not {output!r}")
            self._add(output)

    def _add(self, tensor: Tensor) -> None:
        if tensor._value is not None and tensor not in self._stages:
            for load in find(tensor._value, Load):
                assert isinstance(load.buffer, Tensor)
                self._add(load.buffer)
            self._stages[tensor] = Stage(tensor)

    def __getitem__(self, tensor: Tensor) -> Stage:
        if tensor not in self._stages:
            raise CompileError(f"this schedule does not compute {tensor!r}")
        return self._stages[tensor]

    def __str__(self) -> str:
        """The scalar loops that the steps so far describe."""
        from gemmini_compiler._language.nests import to_function

        return str(to_function(self, None, "kernel"))


def create_schedule(*outputs: Tensor) -> Schedule:
    """A schedule of plain loops for `outputs` and every computed tensor that they read."""
    if not outputs:
        raise CompileError("create_schedule needs a tensor to compute")
    return Schedule(outputs)
