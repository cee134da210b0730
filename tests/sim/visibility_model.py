"""Findings by their definition: sets of bytes and cells, and every pair of commands.

Two models bound the check. One assumes the most order that the hardware could give, so its
findings must be reported. The other assumes the least, so nothing else may be.
"""

from dataclasses import dataclass, field

STATION_ENTRIES = {"execute": 16, "store": 4}


@dataclass
class Step:
    """A command. A cell is (memory, row, column), and a row is (memory, row)."""

    queue: str
    index: int
    dram: set = field(default_factory=set)
    reads: set = field(default_factory=set)
    writes: set = field(default_factory=set)
    claimed: set = field(default_factory=set)
    """The rows that it surely claims, and below, those that it may."""
    may_claim: set = field(default_factory=set)
    adds: bool = False

    def __post_init__(self):
        self.written_rows = {cell[:2] for cell in self.writes}
        self.rows = self.written_rows | {cell[:2] for cell in self.reads}
        self.is_zeros = self.queue == "load" and not self.dram


class LeastOrder:
    """Each method gives the findings of one access, as {kind: earlier commands to blame}."""

    def __init__(self):
        self.steps, self.contested = [], {}
        self.after = {}
        """By index, the commands that have finished when one issues."""

    def fence(self):
        self.steps = []

    def _moves(self, queue, dram):
        return {step.index for step in self.steps if step.queue == queue and step.dram & dram}

    def host(self, dram, is_store):
        blamed = self._moves("store", dram) | (self._moves("load", dram) if is_store else set())
        return {"host-write" if is_store else "host-read": blamed} if blamed else {}

    def _awaited(self, step):
        for earlier in self.steps:
            shared = earlier.written_rows & step.rows | earlier.rows & step.written_rows
            if earlier.queue != step.queue and shared & earlier.claimed & step.claimed:
                yield earlier

    def _unclaimed(self, step, others):
        """Any of them, if some command touches a row that it may not claim."""
        is_exposed = any(
            (each.rows | each.may_claim) - each.claimed for each in (step, *self.steps)
        )
        return {each.index for each in others} if is_exposed else set()

    def command(self, step):
        after = self.after[step.index] = set()
        for earlier in self.steps:
            after |= self.after[earlier.index] if earlier.queue == step.queue else set()
        for earlier in self._awaited(step):
            after |= self.after[earlier.index] | {earlier.index}
        unordered = [each for each in self.steps if each.index not in after]

        others = [each for each in unordered if each.queue != step.queue]
        found = {"unclaimed-rows": self._unclaimed(step, others)}
        if step.queue == "load":
            found["load-after-store"] = self._moves("store", step.dram)
        else:
            read = step.reads | (step.writes if step.adds else set())
            found["load-after-load"] = set().union(*(self.contested.get(c, ()) for c in read))
        if step.queue == "store":
            found["store-after-load"] = self._moves("load", step.dram) - after

        if not step.adds:
            for cell in step.writes:
                self.contested.pop(cell, None)
        for earlier in unordered:
            commute = (earlier.adds and step.adds) or (earlier.is_zeros and step.is_zeros)
            if earlier.queue == step.queue == "load" and not commute:
                for cell in earlier.writes & step.writes:
                    self.contested.setdefault(cell, set()).add(earlier.index)
        self.steps.append(step)
        return {kind: blamed for kind, blamed in found.items() if blamed}


class MostOrder(LeastOrder):
    def _awaited(self, step):
        """All but the loads from DRAM finish in the order of their queue."""
        places, is_passed = dict.fromkeys(("load", "execute", "store"), 0), set()
        for earlier in reversed(self.steps):
            queue, lane = earlier.queue, "zeros" if earlier.is_zeros else earlier.queue
            places[queue] += 1
            has_left = places[queue] >= STATION_ENTRIES.get(queue, len(self.steps) + 1)
            meets = queue != step.queue and earlier.may_claim & step.may_claim
            is_ahead = lane == ("zeros" if step.is_zeros else step.queue) != "load"
            if has_left or meets or is_ahead or lane in is_passed:
                is_passed |= {lane} - {"load"}
                yield earlier

    def _unclaimed(self, step, others):
        touched = step.reads | step.writes
        return {e.index for e in others if e.writes & touched or e.reads & step.writes}
