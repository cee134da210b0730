"""The loop IR, for a plugin's passes. It changes only when `API_VERSION` does.

docs/backends.md says what a plugin defines.
"""

from gemmini_compiler._ir.statements import (
    Call,
    CallKernel,
    CallPacked,
    For,
    Function,
    Invoke,
    Module,
    Target,
)
from gemmini_compiler._ir.traversal import find, rewrite

API_VERSION = 1

__all__ = [
    "API_VERSION",
    "Call",
    "CallKernel",
    "CallPacked",
    "For",
    "Function",
    "Invoke",
    "Module",
    "Target",
    "find",
    "rewrite",
]
