"""The interface for whatever drives the simulator: a script, a kernel, a recording or the core."""

from typing import TYPE_CHECKING

from gemmini_sim._cache import read_sealed, write_sealed
from gemmini_sim._host.second_core import BINARY_HALVES, HALVES, local_cores, shared_compilation
from gemmini_sim._host.simulator import HazardMode, Simulator, simulator_of
from gemmini_sim._lazy import lazy_names
from gemmini_sim._native import on_compile
from gemmini_sim._native.loader import load_code, processor_identity
from gemmini_sim._native.sources import hash_of_folder
from gemmini_sim._region import Region
from gemmini_sim._site import Site, TileSite
from gemmini_sim._values import memory_limit

if TYPE_CHECKING:
    from gemmini_sim._host.replay import replay_on, with_expected
    from gemmini_sim._native.generate import unoptimized_code
    from gemmini_sim._recording import Recording, read_recording, write_recording
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "gemmini_sim._host.replay": "replay_on with_expected",
            "gemmini_sim._native.generate": "unoptimized_code",
            "gemmini_sim._recording": "Recording read_recording write_recording",
        },
    )

__all__ = [
    "BINARY_HALVES",
    "HALVES",
    "HazardMode",
    "Recording",
    "Region",
    "Simulator",
    "Site",
    "TileSite",
    "hash_of_folder",
    "lazy_names",
    "load_code",
    "local_cores",
    "memory_limit",
    "on_compile",
    "processor_identity",
    "read_recording",
    "read_sealed",
    "replay_on",
    "shared_compilation",
    "simulator_of",
    "unoptimized_code",
    "with_expected",
    "write_recording",
    "write_sealed",
]
