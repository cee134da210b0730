"""Address translation, between the two DMA engines and the bus."""

from typing import Annotated

from gemmini_sim._native import Items, Record
from gemmini_sim._timing.host import Walk
from gemmini_sim._timing.latencies import SUPERPAGES, TLB_SECTORS
from gemmini_sim._timing.resources import POOL_SIZE

MOST_GROUPS = 16


class Stage(Record):
    request: int
    """The request's number plus 1, or 0 if the stage is empty."""
    frame: int
    """What the filter register translated it to, or -1."""
    is_overtaken: bool
    """A Put that must go round again, because the one ahead of it has."""


class Translator(Record):
    """One engine's two stages. A request that misses goes from the second back to the first."""

    page: int
    frame: int
    """The filter register: the latest page that was translated, plus 1, and its frame."""
    latest_page: int
    """That of the latest request, which the stages go on presenting while they are idle."""
    flushed_at: int
    """How many requests the engine had sent at the latest FLUSH."""
    first_used: int
    filled_at: int
    """When the filter was first filled after a FLUSH, and last filled, with no paging."""
    first: int
    """As `Stage.request`."""
    second: Stage
    queued: int
    taken: int
    pending: int
    """The beats of the requests that are queued or in a stage."""
    requests: Annotated[Items[int], POOL_SIZE]


class Group(Record):
    """An entry: a superpage, or the pages of one aligned group."""

    tag: int
    """The address, shifted right by `tag_bits`, plus 1."""
    tag_bits: int
    used: int
    frames: Annotated[Items[int], TLB_SECTORS]
    """Each page's frame plus 1, or 0. A superpage has only the first."""


class Tlb(Record):
    stepped: int
    put_was_last: bool
    walked_page: int
    """The page that the walker is looking for, plus 1, or 0."""
    walk_ends: int
    fetched: int
    """How many of the walk's misses have been sent to L2."""
    walk: Walk
    translators: Annotated[Items[Translator], 2]
    """For Gets, and for Puts."""
    groups: Annotated[Items[Group], SUPERPAGES + MOST_GROUPS]
