"""`gemmini-sim run`."""

from __future__ import annotations

import io
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._spike import HELP, SpikeCommand
from gemmini_cli._status import Status, complain, note, settle_stdout
from gemmini_cli._trace_files import TraceFiles

if TYPE_CHECKING:
    from gemmini_sim._host import HazardMode
    from gemmini_sim._riscv.runner import Runner

_MODES = {"bare-metal": "bare metal", "user": "user mode: emulated system calls, and no paging"}
_DEFAULT = click.core.ParameterSource.DEFAULT
_BROKEN_PIPE = 141
"""What a shell shows for a program that SIGPIPE ended."""


class _RunCommand(SimulatorCommand):
    """Leaves short options to the program: click would find `-h` inside `-shape`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, ["--help"] if args[:1] == ["-h"] else args)


@click.command(
    cls=_RunCommand,
    epilog=HELP,
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
)
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[pk] PROGRAM [ARGUMENT]...")
@options.configuration
@options.hazards(default="warn")
@options.findings
@click.option("--max-cycles", type=click.IntRange(1), metavar="N", help="Fail after N cycles.")
@click.option("--report", type=options.OUTPUT, metavar="FILE", help="Save the report as JSON.")
@click.option(
    "--log",
    type=options.OUTPUT,
    metavar="FILE",
    help="Log each command and its cycles; with -l or --log-commits, the instructions instead.",
)
@click.option(
    "--mount",
    multiple=True,
    metavar="DIR",
    help="Let the program use the files under DIR, besides the current folder's. Repeatable.",
)
@options.trace_files
@options.as_json
@click.option(
    "--extension",
    type=click.Choice(["gemmini"]),
    expose_value=False,
    help="Accepted so that Spike's command lines work. Gemmini is always present.",
)
@click.option(
    "--isa",
    default="rv64gc",
    metavar="ISA",
    help="The host's ISA, as in Spike. If this is not given: rv64gc with Zba, Zbb, Zbs and Zfh.",
)
def run(
    words: tuple[str, ...],
    preset: str,
    settings: tuple[str, ...],
    hazards: HazardMode,
    ignore: tuple[str, ...],
    verbose: bool,
    max_cycles: int | None,
    report: Path | None,
    log: Path | None,
    mount: tuple[str, ...],
    trace: Path | None,
    html: Path | None,
    as_json: bool,
    isa: str,
) -> int:
    """Run a RISC-V binary, as `spike --extension=gemmini` does.

    Stdout and the exit status are the program's, unless the simulator stops it (status 2, 3 or
    130). The report and findings go to stderr. With `pk`, the program runs in user mode, with
    emulated system calls. Put `--` before program arguments that look like these options.
    """
    context = click.get_current_context()
    is_interrupted = context.with_resource(_remembering_ctrl_c())
    from gemmini_cli._outputs import check_outputs
    from gemmini_sim._riscv.runner import Console, Extensions, Runner, read_image

    spike, has_isa = SpikeCommand(words), context.get_parameter_source("isa") is not _DEFAULT
    extensions, program = Extensions.parse(isa) if has_isa else Extensions(), spike.program
    if spike.allows_misaligned:
        extensions = Extensions(extensions.letters, extensions.names, splits_misaligned=True)
    trace_files = TraceFiles(trace, html)
    check_outputs({"--report": report, "--log": log} | trace_files.by_option, [program])
    config, image = options.load_config(preset, settings), read_image(program)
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
            trace=bool(trace_files),
            ignore=ignore,
        )
        spike.prepare(runner, stream or console.stderr)
        status, ending = _finish(runner, max_cycles, is_interrupted)
    if spike.prints_statistics and "error" not in ending:
        console.stdout.write(runner.statistics().encode())
        console.stdout.flush()

    totals, mode = runner.report(), "user" if runner.user_mode else "bare-metal"
    fields = ending | {"mode": mode, "instructions": runner.core.instructions} | totals.to_dict()
    if as_json:
        click.echo(json.dumps(fields | {"stdout": captured.getvalue().decode(errors="replace")}))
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
            raise click.ClickException(f"cannot write {path}: the program has moved a link there")
    with _output(report) as stream:
        if stream is not None:
            stream.write(json.dumps({"version": 1} | fields, indent=2).encode() + b"\n")
    if trace_files:
        notes = [ending["error"]] if "error" in ending else []
        trace_files.write(runner.simulator.timeline(program.name, totals, notes))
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
        if is_default and threading.current_thread() is threading.main_thread():
            cleanup.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        yield lambda: was_pressed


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
