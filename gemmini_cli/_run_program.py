"""The work of `gemmini-sim run`, which needs click only for output files."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from gemmini_cli._configuration import load_config
from gemmini_cli._reporting import Reporting
from gemmini_cli._spike import SpikeCommand
from gemmini_cli._status import Status, complain, note, settle_stdout, usage_error

if TYPE_CHECKING:
    from gemmini_sim._host import HazardMode
    from gemmini_sim._riscv.runner import Runner

_MODES = {"bare-metal": "bare metal", "user": "user mode: emulated system calls, and no paging"}
_BROKEN_PIPE = 141
"""What a shell shows for a program that SIGPIPE ended."""


def run_program(**options: Any) -> int:
    """The exit status. An option that is left out has its default."""
    with _remembering_ctrl_c() as is_interrupted:
        return _run(is_interrupted, **options)


def _run(
    is_interrupted: Callable[[], bool],
    *,
    words: Sequence[str],
    preset: str = "default",
    settings: tuple[str, ...] = (),
    hazards: HazardMode = "warn",
    ignore: tuple[str, ...] = (),
    verbose: bool = False,
    max_cycles: int | None = None,
    report: Path | None = None,
    log: Path | None = None,
    mount: tuple[str, ...] = (),
    trace: Path | None = None,
    html: Path | None = None,
    profile: bool = False,
    costs: Path | None = None,
    as_json: bool = False,
    isa: str | None = None,
) -> int:
    from gemmini_sim._riscv.runner import Console, Extensions, Runner, read_image

    spike = SpikeCommand(words)
    extensions, program = Extensions() if isa is None else Extensions.parse(isa), spike.program
    if spike.allows_misaligned:
        extensions = Extensions(extensions.letters, extensions.names, splits_misaligned=True)
    reporting = Reporting(trace, html, profile, costs)
    if report or log or reporting.is_traced:
        from gemmini_cli._outputs import check_outputs

        check_outputs({"--report": report, "--log": log} | reporting.by_option, [program])
    config, image = load_config(preset, settings), read_image(program)
    places = {path: os.path.realpath(path) for path in (report, trace, html) if path}
    captured = io.BytesIO()
    stdin = sys.stdin.buffer if sys.stdin else io.BytesIO()
    console = Console(stdin, captured if as_json else sys.stdout.buffer, sys.stderr.buffer)
    with _output(log) as stream:
        runner = Runner(
            image,
            config,
            console,
            hazards=hazards,
            args=spike.arguments,
            mounts=mount,
            extensions=extensions,
            ram=spike.memory,
            user_mode=spike.has_pk,
            log=None if spike.logs_instructions or spike.logs_commits else stream,
            ignore=ignore,
            **reporting.settings,
        )
        spike.prepare(runner, stream or console.stderr)
        status, ending = _finish(runner, max_cycles, is_interrupted)
    if spike.prints_statistics and "error" not in ending:
        console.stdout.write(runner.statistics().encode())
        console.stdout.flush()

    totals, mode = runner.report(), "user" if runner.user_mode else "bare-metal"
    fields = ending | {"mode": mode, "instructions": runner.core.instructions} | totals.to_dict()
    if as_json:
        print(_json(fields | {"stdout": captured.getvalue().decode(errors="replace")}), flush=True)
    else:
        note(f"{'host':<14}{runner.core.instructions:,} instructions, {_MODES[mode]}")
        note(totals.text(verbose=verbose))
    if "error" in ending:
        complain(ending["error"])
    elif ending["exit_status"] and not runner.user_mode:
        # Spike's words, which scripts look for.
        note(f"*** FAILED *** (tohost = {ending['exit_status']})")
    for path, place in places.items():
        if os.path.realpath(path) != place:
            raise usage_error(f"cannot write {path}: the program has moved a link there")
    with _output(report) as stream:
        if stream is not None:
            stream.write(_json({"version": 1} | fields, indent=2).encode() + b"\n")
    if reporting.is_traced:
        notes = [ending["error"]] if "error" in ending else []
        reporting.write(runner.simulator.timeline(program.name, totals, notes))
    return status


@contextmanager
def _remembering_ctrl_c() -> Iterator[Callable[[], bool]]:
    """Yield a test for Ctrl-C, since Python drops a KeyboardInterrupt raised in a finaliser."""
    was_pressed = False

    def interrupt(*_: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        raise KeyboardInterrupt

    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with ExitStack() as cleanup:
        if is_default:
            # Only the main thread may set a handler.
            with suppress(ValueError):
                previous = signal.signal(signal.SIGINT, interrupt)
                cleanup.callback(signal.signal, signal.SIGINT, previous)
        yield lambda: was_pressed


def _json(fields: dict[str, Any], indent: int | None = None) -> str:
    import json

    return json.dumps(fields, indent=indent)


def _output(path: Path | None) -> AbstractContextManager[BinaryIO | None]:
    from gemmini_sim._files import open_output

    return nullcontext() if path is None else open_output(path)


def _finish(
    runner: Runner, max_cycles: int | None, is_interrupted: Callable[[], bool]
) -> tuple[int, dict[str, Any]]:
    """Run the program. Returns this command's status, and the JSON keys for how it ended."""
    from gemmini_sim import GemminiError, HazardError

    status: int
    try:
        status = runner.run(max_cycles, is_interrupted=is_interrupted)
        return status & 0xFF, {"exit_status": status}
    except HazardError as error:
        status, problem = Status.HAZARD, f"a race stopped the run ({error.hazard.kind})"
    except GemminiError as error:
        status, problem = Status.BAD_INPUT, str(error)
    except KeyboardInterrupt:
        status, problem = Status.INTERRUPTED, f"interrupted {runner.where()}"
    except OSError as error:
        status = _BROKEN_PIPE if isinstance(error, BrokenPipeError) else Status.BAD_INPUT
        problem = f"the console or the log failed: {error.strerror}"
        settle_stdout()
    return status, {"exit_status": None, "error": problem}
