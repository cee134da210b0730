"""Looks up the cycles of the moves in a binary's findings, while the timing model has them."""

from gemmini_sim._host import Simulator


class Margins:
    """A finding gets the cycles that timing predicts at the end of the slice that raised it.

    A loop that runs behind the core raises its findings later than that, so timing's state is saved
    for them. They then read the same on one core as on two.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._saved_before = 0
        """The saved state is the one for commands before this index."""

    def end_slice(self) -> None:
        simulator = self._simulator
        dispatch, timing, visibility = simulator.dispatch, simulator.timing, simulator.visibility
        if visibility is None or timing is None:
            return
        visibility.has_clock = True
        if visibility.has_untimed_findings:
            simulator.worker.catch_up()
            with timing.as_saved():
                visibility.time_new_findings(simulator.names, before=self._saved_before)
            visibility.time_new_findings(simulator.names)
        if dispatch.worker.is_busy and dispatch.op.index >= self._saved_before:
            timing.save()
            self._saved_before = dispatch.taken
