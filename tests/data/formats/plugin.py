"""Version 1 of the plugin API: it marks each call of a kernel, and for C lists those calls."""

from dataclasses import replace

import gemmini_compiler as gc
from gemmini_compiler.plugin import Call, CallKernel, Module, find, rewrite

API_VERSION = 1
gc.register_extern("mark", lambda: None)


def mark_calls(module, config):
    def rule(statement):
        return (Call("mark"), statement) if isinstance(statement, CallKernel) else None

    entry = replace(module.entry, body=rewrite(module.entry.body, rule))
    return Module((*module.functions[:-1], entry))


PASSES = [mark_calls]


def back_end(module, config, emit, output):
    if emit != "c":
        return False
    marks = [call.name for call in find(module.entry.body, Call) if call.name == "mark"]
    kernels = [call.name for call in find(module.entry.body, CallKernel)]
    output.write_text(" ".join(f"{a} {b}" for a, b in zip(marks, kernels, strict=True)))
    return True
