"""The text of `--explain`, which describes a tuned schedule."""

from typing import Any

from gemmini_compiler._tuning import Found
from gemmini_kernels._operators.conv.operator import ConvThenPool
from gemmini_kernels._operators.conv.schedule import ConvChoice
from gemmini_kernels._operators.matmul.schedule import MatmulChoice
from gemmini_kernels._operators.problem import Problem
from gemmini_sim import Config, Report

_RESIDENCE = {
    "single": "one chunk at a time",
    "stream": "streamed, loading one chunk while the previous one is used",
    "panel": "each panel loaded once and kept while it is used",
    "two panels": "each panel loaded once, while the previous one is used",
    "all": "loaded once and kept whole in the scratchpad",
}
_FORMS = {
    "lines": "the pixels of one line, staged once for all taps",
    "flat": "the pixels of several lines, end to end",
    "repeats": "the pixels of one line, with several taps side by side",
    "windows": "the pixels of one line, each loaded with the taps beside it",
}
_SPREAD = "blocks of weights", "rows of those blocks", "computes"
_CHUNKS = "the whole kernel", "a row of the kernel", "one tap"

Rows = list[tuple[str, str]]


def explain_schedule(
    problem: Problem[Any], tuned: Found[Any], config: Config, report: Report
) -> str:
    """Describe the schedule, the run's distance from the lower bound, and what limits it."""
    describe = _matmul if isinstance(tuned.choice, MatmulChoice) else _conv
    rows = describe(tuned.choice, config.dim)
    if isinstance(problem, ConvThenPool):
        rows.append(("pool", "after the convolution, because its mvout cannot apply this pool"))
    rows.append(
        ("search", f"the fastest of {tuned.trials} simulated, of {tuned.candidates} candidates")
        if tuned.trials
        else ("search", f"none; the first by estimate of {tuned.candidates} candidates")
    )
    if report.cycles:
        bound = max(problem.bound(config), 1)
        rows.append(
            ("bound", f"{bound:,} cycles; this run took {report.cycles / bound:.2f} times that")
        )
    rows.append(("limit", report.verdict))
    return "\n".join(f"{label:<14}{text}" for label, text in rows)


def _matmul(choice: MatmulChoice, dim: int) -> Rows:
    tile = (
        f"up to {choice.computes * choice.compute_rows} rows by {choice.width * dim} columns, "
        f"summed {choice.depth * dim} deep at a time"
    )
    if choice.hardware_loop:
        return [("schedule", "the hardware loop, LOOP_WS"), ("tile", tile)]
    return [
        *_commands(choice),
        ("tile", tile),
        ("order", "rows outermost" if choice.rows_outer else "columns outermost"),
        ("left operand", _RESIDENCE[choice.a]),
        ("right operand", _RESIDENCE[choice.b]),
    ]


def _conv(choice: ConvChoice, dim: int) -> Rows:
    tile = (
        f"up to {choice.height}x{choice.width} pixels by {choice.filters * dim} filters, "
        f"summed {choice.depth * dim} channels at a time"
    )
    if choice.form == "hardware":
        return [("schedule", "the hardware loop, LOOP_CONV_WS"), ("tile", tile)]
    return [
        *_commands(choice),
        ("array's rows", _FORMS[choice.form]),
        ("tile", tile),
        ("order", "pixels outermost" if choice.rows_outer else "filters outermost"),
        ("image", f"{_RESIDENCE[choice.image]}; a chunk serves {_CHUNKS[choice.image_at]}"),
        ("weights", f"{_RESIDENCE[choice.weights]}; a chunk holds {_CHUNKS[choice.weights_at]}"),
    ]


def _commands(choice: MatmulChoice | ConvChoice) -> Rows:
    moves = f"spread among the {_SPREAD[choice.pipeline_at]}"
    moves = moves if choice.sum_buffers > 1 else "between the tiles"
    details = {
        "loads": choice.load_columns and f"of up to {choice.load_columns} columns",
        "stores": choice.store_columns and f"of up to {choice.store_columns} columns",
        "banks": choice.left_banks and f"{choice.left_banks} for the array's rows",
    }
    return [
        ("schedule", f"computes of up to {choice.compute_rows} rows, with the moves {moves}"),
        *((label, text) for label, text in details.items() if text),
    ]
