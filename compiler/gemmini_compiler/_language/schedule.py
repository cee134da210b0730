"""Schedules: how each tensor's loops are split, ordered, staged and mapped to the accelerator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmini_compiler._errors import CompileError, identifier, positive
from gemmini_compiler._intrinsics import lookup
from gemmini_compiler._ir.expressions import Buffer, Load, Var
from gemmini_compiler._ir.statements import Function, Pragma
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._language.functions import lower_plans
from gemmini_compiler._language.plan import Fuse, Plan, Split, Staging
from gemmini_compiler._language.repack import Repacked, repack
from gemmini_compiler._language.tensors import Tensor


def _callers_line() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "unknown"


class Stage:
    """One computed tensor's loop nest. Its methods keep the result, but may reorder a reduction."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @property
    def axes(self) -> tuple[Var, ...]:
        """The current loops, outermost first. Initially the reduction's axes come last."""
        return tuple(self._plan.loops)

    def split(self, axis: Var, factor: int) -> tuple[Var, Var]:
        """Split a loop in two. The inner one has `factor` steps, or fewer at a ragged edge."""
        position = self._position(axis)
        self._check_unattached(axis, "split")
        split = Split.of(axis, positive(factor, f"the factor for {axis.name}"))
        self._plan.relations.append(split)
        self._plan.loops[position : position + 1] = split.outer, split.inner
        return split.outer, split.inner

    def tile(self, y: Var, x: Var, y_factor: int, x_factor: int) -> tuple[Var, Var, Var, Var]:
        """Split two loops, and order the four as they are returned: `yo, xo, yi, xi`."""
        for axis, factor in ((y, y_factor), (x, x_factor)):
            self._position(axis)
            self._check_unattached(axis, "split")
            positive(factor, f"the factor for {axis.name}")
        if y is x:
            raise CompileError(f"tile names loop {y.name} twice")
        (yo, yi), (xo, xi) = self.split(y, y_factor), self.split(x, x_factor)
        self.reorder(yo, xo, yi, xi)
        return yo, xo, yi, xi

    def fuse(self, outer: Var, inner: Var, *more: Var) -> Var:
        """Fuse directly nested loops into one."""
        axes = outer, inner, *more
        first = self._position(outer)
        for offset, axis in enumerate(axes):
            if self._position(axis) != first + offset:
                raise CompileError(
                    f"loop {axis.name} is not directly inside {axes[offset - 1].name}; "
                    "reorder them before you fuse them"
                )
            if axis.reduces != outer.reduces:
                raise CompileError(f"only one of {outer.name} and {axis.name} is a reduction loop")
            self._check_unattached(axis, "fuse")
        for axis in axes[1:]:
            self._plan.relations.append(Fuse.of(outer, axis))
            outer = self._plan.relations[-1].whole
        self._plan.loops[first : first + len(axes)] = [outer]
        return outer

    def reorder(self, *axes: Var) -> None:
        """Put these loops in this order, outermost first, leaving the other loops in place."""
        positions = sorted(map(self._position, axes))
        for axis in axes:
            if axes.count(axis) > 1:
                raise CompileError(f"reorder names loop {axis.name} twice")
        for position, axis in zip(positions, axes, strict=True):
            self._plan.loops[position] = axis

    def unroll(self, axis: Var) -> None:
        """Repeat a loop's body in the code, once for each step."""
        self._position(axis)
        self._plan.unrolled.append(axis)

    def inline(self) -> None:
        """Compute each element where it is read. If it is staged there, the DMA computes it."""
        plan = self._plan
        if plan.total is not None:
            raise CompileError(f"{plan.tensor.name} has a reduction, so it cannot be inlined")
        plan.inlined = True

    def compute_at(self, consumer: Stage, at: Var) -> None:
        """Start each iteration of the consumer's loop `at` by computing the part that it reads."""
        if not isinstance(consumer, Stage):
            raise CompileError(f"compute_at takes a stage such as s[C], not {consumer!r}")
        consumer._position(at)
        self._plan.attached = consumer._plan, at

    def stage(
        self,
        tensor: Tensor,
        at: Var,
        *,
        buffers: int = 1,
        keep: Var | None = None,
        banks: Sequence[int] = (),
        move_columns: int | None = None,
        pixel_repeats: bool = False,
    ) -> None:
        """Start each iteration of `at` by loading what it reads of `tensor` into the scratchpad.

        `buffers=2` is double buffering, which lets a load overlap earlier work. While the loop
        `keep` runs, each distinct tile stays resident in a buffer of its own, and is loaded once.
        """
        plan, total = self._plan, self._plan.total
        scope = plan.value if total is None else total
        if not any(load.buffer is tensor for load in find(scope, Load)):
            what = "nothing" if total is None else "no sum"
            raise CompileError(f"{plan.tensor.name} has {what} that reads {tensor!r}")
        if tensor in plan.reads:
            raise CompileError(f"{tensor.name} is already staged at {plan.reads[tensor].at.name}")
        if keep is not None and not plan.attached:
            self._position(keep)
        staging = self._staging(at, buffers, banks, move_columns)
        plan.reads[tensor] = replace(staging, keep=keep, pixel_repeats=bool(pixel_repeats))

    def accumulate(
        self,
        at: Var,
        *,
        buffers: int = 1,
        banks: Sequence[int] = (),
        move_columns: int | None = None,
    ) -> None:
        """Keep the sums of each iteration of `at` in the accumulator, and store them at its end."""
        plan, total = self._plan, self._plan.total
        if total is None or total.op != "+":
            raise CompileError(f"{plan.tensor.name} has no sum to accumulate")
        if earlier := plan.accumulation:
            raise CompileError(f"{plan.tensor.name} already accumulates at {earlier.at.name}")
        plan.accumulation = self._staging(at, buffers, banks, move_columns)

    def transform_layout(self, tensor: Tensor, index_map: Callable[..., Any]) -> None:
        """Lay out the staged tile of `tensor` so that its element `i` is at `index_map(*i)`."""
        plan = self._plan
        if not isinstance(tensor, Tensor) or tensor not in plan.reads:
            raise CompileError(f"{plan.tensor.name} does not stage {tensor!r}")
        plan.reads[tensor] = replace(plan.reads[tensor], layout=index_map)

    def pipeline(self, axis: Var) -> None:
        """Spread the next tiles' loads and the last tile's stores over the iterations of `axis`.

        It applies to each tile outside `axis` that has a spare buffer, from `buffers` or `keep`.
        """
        plan = self._plan
        self._position(axis)
        if plan.pipelined is not None:
            raise CompileError(f"{plan.tensor.name} is already pipelined at {plan.pipelined.name}")
        plan.pipelined = axis

    def tensorize(self, axis: Var, intrinsic: str = "matmul") -> None:
        """Replace `axis` and the loops in it by an intrinsic. `lower` checks that they match."""
        self._position(axis)
        lookup(intrinsic)
        if self._plan.tensorized:
            raise CompileError(f"{self._plan.tensor.name} is already tensorized")
        self._plan.tensorized = axis, intrinsic, _callers_line()

    def pragma(self, axis: Var, position: str, name: str) -> None:
        """Call the function `name` just before ("prologue") or after ("epilogue") a whole loop."""
        self._position(axis)
        if position not in ("prologue", "epilogue"):
            raise CompileError(f'the pragma is {position!r}; it must be "prologue" or "epilogue"')
        called = Pragma(identifier(name))
        called.line = _callers_line()
        self._plan.pragmas.append((axis, position, called))

    def _staging(
        self, at: Var, buffers: int, banks: Sequence[int], move_columns: int | None
    ) -> Staging:
        if not (self._plan.attached and at is self._plan.attached[1]):
            self._position(at)
        if not isinstance(banks, Sequence) or not all(type(n) is int and n >= 0 for n in banks):
            raise CompileError(f"banks is {banks!r}; it must be a list of bank numbers")
        buffers = positive(buffers, "buffers")
        columns = 0 if move_columns is None else positive(move_columns, "move_columns")
        return Staging(at, buffers, _callers_line(), banks=tuple(banks), move_columns=columns)

    def _check_unattached(self, axis: Var, step: str) -> None:
        plan = self._plan
        tensorized = [(plan.tensorized[0], "tensorize")] if plan.tensorized else []
        for loop, thing in (*plan.attachments(), *tensorized):
            if loop is axis:
                raise CompileError(
                    f"loop {axis.name} carries {thing}, and {step} would consume it; "
                    f"{step} it first"
                )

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
        self._plans: list[Plan] = []
        self._repacked: dict[Buffer, Repacked] = {}
        for output in outputs:
            if not isinstance(output, Tensor) or output.definition is None:
                raise CompileError(f"only the result of a compute has a schedule, not {output!r}")
            self._add(output)

    def _add(self, tensor: Tensor) -> None:
        if tensor not in self._stages:
            plan = Plan.of(tensor)
            for producer in plan.producers():
                self._add(producer)
            self._stages[tensor] = Stage(plan)
            self._plans.append(plan)

    def __getitem__(self, tensor: Tensor) -> Stage:
        if not isinstance(tensor, Tensor) or tensor not in self._stages:
            raise CompileError(f"this schedule does not compute {tensor!r}")
        return self._stages[tensor]

    def transform_layout(self, tensor: Tensor, index_map: Callable[..., Any]) -> None:
        """Repack a constant, at compile time, so that its element `i` is at `index_map(*i)`."""
        if not isinstance(tensor, Tensor) or tensor.data is None:
            raise CompileError(
                f"{tensor!r} is not a constant; the caller decides the layout of other tensors"
            )
        if tensor in self._repacked:
            raise CompileError(f"{tensor.name} is already repacked")
        self._repacked[tensor] = repack(tensor, index_map)

    def __str__(self) -> str:
        """The scalar loops that the steps so far describe."""
        return str(self._to_function(None, "kernel"))

    def _to_function(self, arguments: Sequence[Tensor] | None, name: str) -> Function:
        return lower_plans(self._plans, self._outputs, self._repacked, arguments, name)


def to_function(schedule: Schedule, arguments: Sequence[Tensor] | None, name: str) -> Function:
    """A schedule as a function of scalar loops."""
    return schedule._to_function(arguments, name)  # noqa: SLF001


def unscheduled(schedule: Schedule) -> Schedule:
    """The same computation, with no step applied."""
    return Schedule(schedule._outputs)  # noqa: SLF001


def create_schedule(*outputs: Tensor) -> Schedule:
    """A schedule of plain loops for `outputs` and every computed tensor that they read."""
    if not outputs:
        raise CompileError("create_schedule needs a tensor to compute")
    return Schedule(outputs)
