"""What a simulated launch leaves behind."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .core.codes import SHARED_TAGS, EventKind, Space, Waits
from .decode.program import Program
from .job import Job
from .memory.arrays import Memory

NULL_PAGE = 2**32  # an address this close to 0 comes from a null pointer


class Description(NamedTuple):
    """The finding's kind and text, for an event that Python reported."""

    kind: str
    text: str


@dataclass
class Outcome:
    status: Literal["finished", "faulted", "budget"]
    job: Job
    program: Program
    memory: Memory
    output: str  # of printf
    warp_instructions: int
    blocks_finished: int
    events: np.recarray  # of core.state.Event, in the order of their first instances
    descriptions: list[Description]  # a DESCRIBED event's `detail` indexes this
    notes: dict[tuple[int, str], int]  # from an array's tag and a remark on it, to the op that made it
    tallies: np.ndarray  # of core.state.Tally, by op; this and the next two are empty unless traced
    traffic: np.ndarray  # of core.state.Traffic, by op, space (global, shared) and direction (load, store)
    log: np.ndarray  # of core.state.Logged
    log_is_full: bool
    log_limit: int  # in elements
    stopped_watching: bool  # the race checker ran out of memory
    starved: bool  # blocks deadlocked while others could not start

    def result(self, buffer: int) -> np.ndarray:
        """A view of what a buffer held at the end."""
        data = self.job.buffers[buffer].data
        return np.ndarray(data.shape, data.dtype, self.memory.contents(self.memory.buffer_places[buffer]).data)

    def commit(self) -> None:
        """Write the results back to the buffers that are not const, and to the image's variables."""
        for buffer, place in zip(self.job.buffers, self.memory.buffer_places):
            backing = self.memory.backings[place.tag]
            if not buffer.const:
                backing.commit(place.offset - backing.skew, place.offset - backing.skew + place.size)
        if variables := self.memory.variables.get(Space.GLOBAL):
            variables.commit(0, variables.original.size)

    @property
    def saw_unknown_pointer(self) -> bool:
        """It followed an address that is not null and came from none of its arrays, such as a real device pointer."""
        is_access = np.isin(self.events.kind, (EventKind.OUT_OF_BOUNDS, EventKind.MISALIGNED))
        return bool((is_access & (self.events.tag < SHARED_TAGS) & (self.events.address >= NULL_PAGE)).any())

    @property
    def gpu_may_differ(self) -> bool:
        """It stopped at what a GPU may allow: a call to the GPU's own address, a deep stack, or const cast away."""
        return bool(
            np.isin(self.events.kind, (EventKind.BAD_JUMP, EventKind.STACK_OVERFLOW, EventKind.READ_ONLY)).any()
        )

    @property
    def polled_global(self) -> bool:
        events = self.events[self.events.kind == EventKind.DEADLOCK]
        return bool(((events.detail == Waits.SPINNING) & (events.access != 0)).any())

    @property
    def fault_is_certain(self) -> bool:
        """The first fault came before its warp had read anything that another block might write."""
        faults = self.events[self.events.kind <= EventKind.DEADLOCK]
        return len(faults) > 0 and bool(faults[0].certain)
