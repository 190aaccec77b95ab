"""What a simulated launch leaves behind."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .core.codes import GRID_BARRIER_TAG, NULL_PAGE, Waits
from .decoded import DecodedKernel
from .events import BadAccess, BadJump, Deadlock, Event, Fault, ReadOnlyWrite, StackOverflow
from .image import Image
from .job import Job
from .launch_memory import LaunchMemory
from .memory.address_space import Allocation
from .memory.backing import Footprint, Journal


@dataclass
class Outcome:
    status: Literal["finished", "faulted", "budget"]
    job: Job
    image: Image
    program: DecodedKernel
    memory: LaunchMemory
    output: str  # of printf
    warp_instructions: int
    blocks_finished: int
    events: list[Event]  # in the order of their first instances
    notes: dict[tuple[int, str], int]  # from an array's tag and a remark on it, to the op that made it
    tallies: np.ndarray  # of core.state.Tally, by op; this and the next two are empty unless traced
    traffic: np.ndarray  # of core.state.Traffic, by op, space (global, shared) and direction (load, store)
    log: np.ndarray  # of core.state.Logged
    log_is_full: bool
    log_limit: int  # in elements
    stopped_watching: bool  # the race checker ran out of memory
    starved: bool  # blocks deadlocked while others could not start
    writers: dict[int, np.ndarray]  # in a trace, by tag: each element's last writer (see `core.codes`), or 0
    blocks_interact: int  # in a trace: a `core.recording.Interaction`

    def result(self, buffer: int) -> np.ndarray:
        """A view of what a buffer held at the end."""
        data = self.job.buffers[buffer].data
        return np.ndarray(data.shape, data.dtype, self.memory.contents(self.memory.buffer_places[buffer]).data)

    def commit(self, journal: Journal | None = None) -> None:
        """Keep the results: in the buffers that are not const, in allocations and variables, and on the heap."""
        self.memory.commit(journal or self.job.journal)

    @property
    def footprints(self) -> dict[Allocation, Footprint]:
        return self.memory.footprints()

    def had(self, *types: type[Event]) -> bool:
        return any(isinstance(event, types) for event in self.events)

    @property
    def saw_unknown_pointer(self) -> bool:
        """It followed an address that is not null and came from none of its arrays, such as a real device pointer."""
        return any(isinstance(e, BadAccess) and not e.tag and NULL_PAGE <= e.address < 2**48 for e in self.events)

    @property
    def gpu_may_differ(self) -> bool:
        """It stopped at what a GPU may allow: a call to the GPU's own address, a deep stack, or const cast away."""
        return self.had(BadJump, StackOverflow, ReadOnlyWrite)

    @property
    def polled_global(self) -> bool:
        spins = (each for each in self.events if isinstance(each, Deadlock) and each.waits == Waits.SPINNING)
        return any(each.polled_global and each.tag != GRID_BARRIER_TAG for each in spins)

    @property
    def fault_is_certain(self) -> bool:
        """The first fault came before its warp had read anything that another block might write."""
        return next((event.certain for event in self.events if isinstance(event, Fault)), False)
