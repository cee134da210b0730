"""The five findings by their definition: sets of bytes and cells, and every pair of commands."""

from dataclasses import dataclass, field


@dataclass
class Step:
    """A command. A cell is (memory, row, column)."""

    queue: str
    index: int
    dram: set = field(default_factory=set)
    reads: set = field(default_factory=set)
    writes: set = field(default_factory=set)
    adds: bool = False
    after: set = field(default_factory=set)
    """The indices of the loads that have finished when it issues."""

    def __post_init__(self):
        self.written_rows = {cell[:2] for cell in self.writes}
        self.rows = self.written_rows | {cell[:2] for cell in self.reads}


class Model:
    """Each method gives the findings of one access, as {kind: earlier commands to blame}."""

    def __init__(self):
        self.steps, self.contested = [], {}

    def fence(self):
        self.steps = []

    def _moves(self, queue, dram):
        return {step.index for step in self.steps if step.queue == queue and step.dram & dram}

    def host(self, dram, is_store):
        blamed = self._moves("store", dram) | (self._moves("load", dram) if is_store else set())
        return {"host-write" if is_store else "host-read": blamed} if blamed else {}

    def command(self, step):
        for earlier in self.steps:
            if earlier.queue == step.queue:
                step.after |= earlier.after
            elif earlier.written_rows & step.rows or earlier.rows & step.written_rows:
                step.after |= earlier.after | {earlier.index}

        found = {}
        if step.queue == "load":
            found["load-after-store"] = self._moves("store", step.dram)
        else:
            read = step.reads | (step.writes if step.adds else set())
            found["load-after-load"] = set().union(*(self.contested.get(c, ()) for c in read))
        if step.queue == "store":
            found["store-after-load"] = self._moves("load", step.dram) - step.after

        if not step.adds:
            for cell in step.writes:
                self.contested.pop(cell, None)
        for earlier in self.steps:
            unordered = earlier.queue == step.queue == "load" and earlier.index not in step.after
            if unordered and not (earlier.adds and step.adds):
                for cell in earlier.writes & step.writes:
                    self.contested.setdefault(cell, set()).add(earlier.index)
        self.steps.append(step)
        return {kind: blamed for kind, blamed in found.items() if blamed}
