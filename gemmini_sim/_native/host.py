"""LLVM IR to machine code for the processor that this process runs on."""

import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from gemmini_sim._native.cpuid import AVX2, best_level


@cache
def processor() -> tuple[str, str]:
    """The CPU's name and features. `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` override them."""
    if best_level() == AVX2:
        # As in a wheel. Code for a Skylake server itself ran binaries a fifth slower.
        return AVX2, ""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), features


@cache
def _initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if llvm.get_process_triple().startswith("x86_64"):
        # Intel's Skylakes decode a jump slowly if it crosses 32 bytes. Padding costs others little.
        llvm.set_option("gemmini-sim", "-x86-branches-within-32B-boundaries")


def target_machine(level: int = 3) -> Any:
    """A new code generator for this processor, at an optimisation level from 0 to 3."""
    _initialize()
    name, features = processor()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=name, features=features, opt=level, codemodel="jitdefault", jit=True
    )


def image_machine(name: str, features: str, level: int = 3) -> Any:
    """A code generator for a processor of this architecture, whose code may lie anywhere."""
    _initialize()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=name, features=features, opt=level, reloc="pic", codemodel="small"
    )


def optimize(module: Any, machine: Any, level: int = 3) -> None:
    """Run LLVM's standard pipeline over `module`, in place."""
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = level > 1
    # Loading neighbouring fields as one vector stalls on the separate stores that just wrote them.
    options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def load_object(code: bytes) -> Any:
    """An execution engine that holds an object file. Its code lives as long as it does."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine
