"""A progress bar for long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, float], object]
"""Called with the stage of the work, and the fraction of that stage which is done."""


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Progress]:
    """On a terminal, a bar on stderr with the time that is left. It vanishes at the end."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda stage, done: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task, stages = bar.add_task(first_stage, total=1), [first_stage]

        def show(stage: str, done: float) -> None:
            if stage != stages[-1]:
                stages.append(stage)
                bar.reset(task, description=stage)
            bar.update(task, completed=done)

        yield show
