"""An entry point's machine code, from its Python. Only a cold start imports this module."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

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


def image_of(function: Callable[..., Any], processor: str, features: str = "") -> bytes:
    machine = host.image_machine(processor, features)
    return link_image(machine.emit_object(optimized_module(function, machine)), SYMBOL)


def machine_code(function: Callable[..., Any]) -> bytes:
    """Code for this processor: an image if it can be, or else an object file for LLVM to load."""
    if image.IS_SUPPORTED:
        with suppress(Unlinkable):
            return image_of(function, *host.processor())
    machine = host.target_machine()
    return bytes(machine.emit_object(optimized_module(function, machine)))
