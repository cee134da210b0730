"""The `gemmini-sim` command. The command line is public, and this package's Python is not.

Each command imports numpy and the simulator only when it runs, so `--help` is quick.
"""

from gemmini_cli._main import main as main

__all__: list[str] = []
