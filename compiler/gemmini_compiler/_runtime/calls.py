"""Host functions and external calls, as a simulated machine sees them.

A call is modelled as a host load of each whole argument that it reads, a host store of each whole
argument that it writes, and its cycles. Without the values model, no code runs.
"""

import ctypes
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._cost.host_functions import dram_cycles
from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import Extern
from gemmini_compiler._ir.dtypes import storage
from gemmini_compiler._ir.effects import size_of
from gemmini_compiler._ir.expressions import Buffer
from gemmini_compiler._runtime import native
from gemmini_sim import GemminiError, Machine
from gemmini_sim._host import Region, Simulator, Site, TileSite, simulator_of

Arrays = Sequence[NDArray[Any]]


@dataclass(frozen=True)
class HostWork:
    name: str
    arguments: tuple[Buffer, ...]
    reads: Collection[Buffer]
    writes: Collection[Buffer]
    cycles: int
    miss_cycles: Mapping[Buffer, float]
    """What each line of an argument adds if L2 lacks it."""
    site: Site
    compute: Callable[[Arrays], None]

    def run(self, simulator: Simulator, addresses: Mapping[Buffer, int]) -> None:
        regions = {each: Region.run(addresses[each], size_of(each)) for each in self.arguments}
        site, has_values = simulator.site_id(self.site), simulator.values is not None
        data: dict[Region, NDArray[np.uint8]] = {}

        def access(buffer: Buffer, is_store: bool) -> int:
            region, before = regions[buffer], simulator.host_misses
            if not has_values:
                simulator.check_access([region], is_store=is_store, site=site)
            elif is_store:
                simulator.store([region], data[region], site)
            else:
                data[region] = simulator.load([region], site)
            return round((simulator.host_misses - before) * self.miss_cycles[buffer])

        waits = sum(access(each, is_store=False) for each in self.reads)
        if has_values:
            # An element that the function does not write keeps its value.
            data |= {r: simulator.data.read(r) for r in regions.values() if r not in data}
            self.compute([self._view(each, data[regions[each]]) for each in self.arguments])
        waits += sum(access(each, is_store=True) for each in self.writes)
        results = TileSite(self.site.where, tile=", ".join(each.name for each in self.writes))
        simulator.work(
            self.name, self.cycles + waits, results, waits // dram_cycles(simulator.config)
        )

    def _view(self, buffer: Buffer, data: NDArray[np.uint8]) -> NDArray[Any]:
        array = data.view(storage(buffer.dtype)).reshape(buffer.shape)
        array.flags.writeable = buffer in self.writes
        return array


def _c_address(name: str, extern: Extern) -> int:
    if not extern.sources:
        raise CompileError(f"{name} has no definition here; give one to register_extern")
    return native.c_function(name, extern.sources)


def call_plain(name: str, extern: Extern, machine: Machine) -> None:
    """Call the function that a pragma names."""
    (extern.function or ctypes.CFUNCTYPE(None)(_c_address(name, extern)))()
    if extern.fences and extern.function is None:
        # Native C cannot reach the simulated machine, so issue the fence that it promised.
        machine.fence()
    simulator_of(machine).work(name, extern.cycles or 0)


def call_extern(name: str, extern: Extern, dtypes: Sequence[str], arrays: Arrays) -> None:
    """Call the function that `call_dps_packed` names."""
    if extern.function is None:
        native.call_packed(name, _c_address(name, extern), arrays, dtypes)
        return
    result = extern.function(*arrays)
    if isinstance(result, np.ndarray) and not any(np.may_share_memory(result, a) for a in arrays):
        raise GemminiError(
            f"{name} returned a new array; it must fill its last arguments: out[...] = result"
        )
