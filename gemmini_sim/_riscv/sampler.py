"""Samples a binary's pc, for a profile."""

from collections import Counter

from gemmini_sim._host import Simulator
from gemmini_sim._report.profile import Place
from gemmini_sim._riscv.core import Core
from gemmini_sim._riscv.names import BinaryNames

_SHORTEST_INTERVAL = 64
_RESOLUTION = 256
"""A sample stands for at most one part in this many of the cycles so far."""
_RETURN_ADDRESS = 1


class Sampler:
    """The intervals grow with the run, so a run of any length takes a few thousand samples."""

    def __init__(self, simulator: Simulator, core: Core, names: BinaryNames) -> None:
        self._simulator, self._core, self._names = simulator, core, names
        self._samples = Counter[tuple[int, int, bool]]()
        self._worked = self._commands = self.due = 0
        """`due` is the cycle of the next sample."""

    def sample(self) -> None:
        """Give the pc all the cycles since the last sample in which the core did not wait."""
        core, timing, commands = self._core, self._simulator.timing, self._simulator.dispatch.taken
        assert timing is not None
        worked = core.cycle - timing.state.host_queue_stall - timing.state.host_fence_stall
        where = core.pc, core.x[_RETURN_ADDRESS] % 2**64, commands == self._commands
        self._samples[where] += max(worked - self._worked, 0)
        self._worked, self._commands = worked, commands
        self.due = core.cycle + max(core.cycle // _RESOLUTION, _SHORTEST_INTERVAL)

    def hand_in(self) -> None:
        """Pass the samples so far to the simulator's profiler."""
        self.sample()
        profiler = self._simulator.profiler
        assert profiler is not None
        for (pc, returns_to, is_alone), cycles in self._samples.items():
            function, line = self._names.line_at(pc)
            if not line and (caller := self._names.line_at(returns_to - 1)[1]):
                line = f"called at {caller}"
            place = Place(cycles=0, activity="host", function=function, line=line)
            (profiler.alone if is_alone else profiler.between)[place] += cycles
        self._samples.clear()
