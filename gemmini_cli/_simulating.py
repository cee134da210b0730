"""What surrounds the work of every command."""

from collections.abc import Callable

from gemmini_cli._status import Status, complain, note, settle_stdout


def simulating(work: Callable[[], int], *, runs_binary: bool = False) -> int:
    """Announce the simulator's compilation, if `work` needs it, and turn errors into status 2."""
    from gemmini_sim import GemminiError
    from gemmini_sim._host import BINARY_HALVES, HALVES, on_compile, shared_compilation

    announced: list[str] = []

    def announce(entry: str) -> None:
        if not announced:
            note("compiling the simulator for this computer; later runs start at once")
        announced.append(entry)

    try:
        with on_compile(announce), shared_compilation(BINARY_HALVES if runs_binary else HALVES):
            return work()
    except GemminiError as error:
        complain(error)
    except MemoryError:
        complain("this computer does not have enough memory for that")
    except BrokenPipeError:
        raise  # click ends quietly.
    except OSError as error:
        complain(f"the output or a temporary file failed: {error}")
        settle_stdout()
    return Status.BAD_INPUT
