"""What every command has around it."""

from typing import Any

import click

from gemmini_cli._status import Status, complain, note


class SimulatorCommand(click.Command):
    """Runs with the simulator imported: says when it compiles, and reports its errors."""

    def invoke(self, ctx: click.Context) -> Any:
        from gemmini_sim import GemminiError
        from gemmini_sim._native import on_compile

        announced: list[str] = []

        def announce(entry: str) -> None:
            if not announced:
                note("compiling the simulator for this computer; later runs start at once")
            announced.append(entry)

        try:
            with on_compile(announce):
                return super().invoke(ctx)
        except GemminiError as error:
            complain(error)
        except MemoryError:
            complain("this computer does not have enough memory for that")
        return Status.BAD_INPUT
