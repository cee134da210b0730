"""Decodes and checks each command once, for the three models: values, timing and visibility.

Timing always runs on the host's thread. It needs nothing from the other two, the untimed models,
but that a command was accepted, so they can run on a `Worker` meanwhile. `batches` and `port` are
the two ways in: for an array of commands, and for a core's one at a time.
"""

from gemmini_sim._dispatch.port import catch_up, issue
from gemmini_sim._dispatch.state import Dispatch, Outcome

__all__ = ["Dispatch", "Outcome", "catch_up", "issue"]
