"""Host functions and external calls, as a simulated machine sees them.

Each is a host load of all of every argument that it reads, its time, and then a host store of all
of every argument that it writes. On a machine with no values it is only that: no code runs.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import Extern
from gemmini_compiler._ir.dtypes import storage
from gemmini_compiler._ir.effects import size_of
from gemmini_compiler._ir.expressions import Buffer
from gemmini_compiler._runtime import native
from gemmini_sim import GemminiError
from gemmini_sim._host import Region, Simulator, Site, simulator_of

if TYPE_CHECKING:
    from gemmini_sim import Machine

Arrays = Sequence[NDArray[Any]]


@dataclass(frozen=True)
class HostWork:
    name: str
    arguments: tuple[Buffer, ...]
    reads: Collection[Buffer]
    writes: Collection[Buffer]
    cycles: int
    site: Site
    compute: Callable[[Arrays], None]

    def run(self, simulator: Simulator, addresses: Mapping[Buffer, int]) -> None:
        regions = {each: Region.run(addresses[each], size_of(each)) for each in self.arguments}
        site, has_values = simulator.site_id(self.site), simulator.values is not None
        data: dict[Region, NDArray[np.uint8]] = {}
        for region in map(regions.__getitem__, self.reads):
            if has_values:
                data[region] = simulator.load([region], site)
            else:
                simulator.check_access([region], is_store=False, site=site)
        if has_values:
            self._compute(simulator, regions, data)
        simulator.work(self.name, self.cycles)
        for region in map(regions.__getitem__, self.writes):
            if has_values:
                simulator.store([region], data[region], site)
            else:
                simulator.check_access([region], is_store=True, site=site)

    def _compute(
        self,
        simulator: Simulator,
        regions: Mapping[Buffer, Region],
        data: dict[Region, NDArray[Any]],
    ) -> None:
        # An element that the function does not write keeps its value.
        data |= {each: simulator.data.read(each) for each in regions.values() if each not in data}
        arrays = [data[regions[b]].view(storage(b.dtype)).reshape(b.shape) for b in self.arguments]
        for buffer, array in zip(self.arguments, arrays, strict=True):
            array.flags.writeable = buffer in self.writes
        self.compute(arrays)


def _c_address(name: str, extern: Extern) -> int:
    if not extern.sources:
        raise CompileError(f"{name} has no definition here; give one to register_extern")
    return native.c_function(name, extern.sources)


def call_plain(name: str, extern: Extern, machine: Machine) -> None:
    """Call what a pragma names."""
    (extern.function or ctypes.CFUNCTYPE(None)(_c_address(name, extern)))()
    if extern.fences and extern.function is None:
        # C that runs on this computer cannot reach the machine, to keep its promise.
        machine.fence()
    simulator_of(machine).work(name, extern.cycles or 0)


def call_extern(name: str, extern: Extern, dtypes: Sequence[str], arrays: Arrays) -> None:
    """Call what `call_dps_packed` names."""
    if extern.function is None:
        native.call_packed(name, _c_address(name, extern), arrays, dtypes)
        return
    result = extern.function(*arrays)
    if isinstance(result, np.ndarray) and not any(np.may_share_memory(result, a) for a in arrays):
        raise GemminiError(
            f"{name} returned a new array; it must fill its last arguments: out[...] = result"
        )
