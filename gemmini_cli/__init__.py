"""The `gemmini-sim` command.

Each command imports numpy and the simulator only when it runs, so `--help` is quick.
"""

from gemmini_cli._main import main

__all__ = ["main"]
