"""What surrounds the work of every command."""

from collections.abc import Callable

from gemmini_cli._status import Status, complain, note, settle_stdout


def simulating(work: Callable[[], int]) -> int:
    """Announce the simulator's compilation, if `work` needs it, and turn errors into status 2."""
    from gemmini_sim import GemminiError
    from gemmini_sim._host import on_compile, shared_compilation

    announced: list[str] = []

    def announce(entry: str) -> None:
        if not announced:
            note("compiling the simulator for this computer; later runs start at once")
        announced.append(entry)

    try:
        with on_compile(announce), shared_compilation():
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
