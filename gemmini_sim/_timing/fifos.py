"""Chains of two-entry queues, in which commands wait ahead of the reservation station."""

from gemmini_sim._native import compiled
from gemmini_sim._timing.latencies import FRONT_QUEUE_DEPTH
from gemmini_sim._timing.resources import NEVER, SHORT_RING
from gemmini_sim._timing.state.front import NO_UNIT, Fifo, Queued


@compiled
def room_at(fifo: Fifo, queues: int) -> int:
    """When the chain can take another command. A vacancy moves back one queue a cycle."""
    displaced = fifo.pushed - queues * FRONT_QUEUE_DEPTH
    if displaced >= fifo.popped:
        return NEVER
    return fifo.commands[displaced % SHORT_RING].left + queues


@compiled
def push(fifo: Fifo, funct: int, rs1: int, rs2: int, index: int, arrives: int) -> Queued:
    command = fifo.commands[fifo.pushed % SHORT_RING]
    command.funct = funct
    command.rs1 = rs1
    command.rs2 = rs2
    command.index = index
    command.unit = NO_UNIT
    command.arrives = arrives
    fifo.pushed += 1
    return command


@compiled
def head(fifo: Fifo) -> Queued:
    return fifo.commands[fifo.popped % SHORT_RING]


@compiled
def head_at(fifo: Fifo) -> int:
    """When the first command can leave. The chain must not be empty."""
    return max(head(fifo).arrives, fifo.last_pop + 1)


@compiled
def remove(fifo: Fifo, cycle: int) -> None:
    head(fifo).left = fifo.last_pop = cycle
    fifo.popped += 1
