"""Machine code, from an entry point or from LLVM IR. Only a cold start imports this module."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import llvmlite.binding as llvm

from gemmini_sim._errors import GemminiError
from gemmini_sim._native import host, image
from gemmini_sim._native.image import SYMBOL
from gemmini_sim._native.linker import Unlinkable, link_image


def optimized_module(function: Callable[..., Any], machine: Any) -> Any:
    """The LLVM module from which `machine` generates an entry point's code."""
    from numba.core import config

    if getattr(config, "DISABLE_JIT", False):
        raise GemminiError(
            "NUMBA_DISABLE_JIT is set, and the simulator has not been compiled for this computer; "
            "run once without it, after which it may be set"
        )
    from gemmini_sim._native.translate import translate

    module = translate(function, SYMBOL)
    host.optimize(module, machine)
    for needed in module.functions:
        if needed.is_declaration and needed.name.startswith(("numba_", "NRT_", "Py", "_ZN")):
            raise TypeError(f"{function.__qualname__} needs numba's run time for {needed.name}")
    return module


def image_of(function: Callable[..., Any], processor: str) -> bytes:
    """An entry point's image for one of `cpuid.LEVELS`."""
    machine = host.image_machine(processor, "")
    return link_image(machine.emit_object(optimized_module(function, machine)), SYMBOL)


def _emit(module_for: Callable[[Any], Any], level: int) -> bytes:
    """Code for this processor: an image if it can be, or else an object file for LLVM to load."""
    if image.IS_SUPPORTED:
        machine = host.image_machine(*host.processor(), level)
        with suppress(Unlinkable):
            return link_image(machine.emit_object(module_for(machine)), SYMBOL)
    machine = host.target_machine(level)
    return bytes(machine.emit_object(module_for(machine)))


def machine_code(function: Callable[..., Any]) -> bytes:
    return _emit(partial(optimized_module, function), 3)


def unoptimized_code(text: str) -> bytes:
    """The code of LLVM IR that defines a function called `entry`."""
    return _emit(lambda _machine: llvm.parse_assembly(text), 0)
