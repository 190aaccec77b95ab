"""What is certain to happen before what, among streams and the host.

The simulator does each piece of work as soon as it is asked for, which is one of the orders that a GPU might choose.
Races are judged by clocks instead. A *clock* gives, for each stream, how many of its operations are known to be done.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..simulator.memory.address_space import Allocation
from .report import Entry
from .sites import Place, Site

READ, WRITE, ATOMIC = 1, 2, 4
MOST_TOUCHES, MOST_EDGES = 1024, 2**22  # kept for each allocation and stream, while nothing waits for them

Clock = dict["Stream", int]


@dataclass(eq=False)
class Stream:
    name: str
    is_blocking: bool = True  # it takes turns with the default stream
    priority: int = 0  # which changes no promise
    clock: Clock = field(default_factory=dict)
    known: Clock = field(default_factory=dict)  # the clock of its last operation
    entries: list[int] = field(default_factory=list)  # where each of its operations is in the log

    def __str__(self) -> str:
        return f"the {self.name}" if re.match(r"(default|thread's|graph's) ", self.name) else f"stream `{self.name}`"


class Operation(NamedTuple):
    stream: Stream
    clock: Clock  # includes itself
    site: Site
    entry: Entry
    subject: str  # "saxpy", "the copy"

    def is_before(self, clock: Clock) -> bool:
        return self.clock[self.stream] <= clock.get(self.stream, 0)


class Touch(NamedTuple):
    """What an operation does to an allocation: `bits[i]` to the bytes from `edges[i]` up to `edges[i + 1]`."""

    operation: Operation
    edges: np.ndarray
    bits: np.ndarray
    places: Callable[[int], Sequence[Place]] = lambda offset: ()  # for a kernel: the lines that touch a byte

    def bits_at(self, offsets: np.ndarray | int) -> np.ndarray:
        return np.concatenate([[0], self.bits, [0]])[np.searchsorted(self.edges, offsets, "right")]

    def first_conflict(self, other: "Touch") -> int | None:
        if self.edges[-1] <= other.edges[0] or other.edges[-1] <= self.edges[0]:
            return None
        offsets = np.union1d(self.edges, other.edges)
        ours, theirs = self.bits_at(offsets), other.bits_at(offsets)
        either = ours | theirs
        conflicts = offsets[(ours != 0) & (theirs != 0) & (either != READ) & (either != ATOMIC)]
        return int(conflicts[0]) if len(conflicts) else None


def join(clock: Clock, other: Clock) -> None:
    for stream, count in other.items():
        if count > clock.get(stream, 0):
            clock[stream] = count


class Ordering:
    def __init__(self) -> None:
        self.default = Stream("default stream")
        self.host: Clock = {}  # what any of the host's threads has waited for
        self.busy: set[Stream] = set()  # the streams with work that it has not waited for
        self.unfinished: dict[Allocation, dict[Stream, deque[Touch]]] = {}

    def implied(self, stream: Stream) -> Clock:
        """All that the stream's next operation will wait for, but for what the host already has."""
        clock = dict(stream.clock)
        if stream is self.default:
            for other in self.busy:
                if other.is_blocking:
                    join(clock, other.clock)
        elif stream.is_blocking:
            join(clock, self.default.clock)
        return self.unwaited(clock)

    def unwaited(self, clock: Clock) -> Clock:
        return {stream: count for stream, count in clock.items() if count > self.host.get(stream, 0)}

    def follow(self, stream: Stream, clock: Clock) -> None:
        join(stream.clock, clock)
        self.busy.add(stream)

    def advance(self, stream: Stream, position: int) -> Clock:
        """The clock of a new operation, which is at this position in the log."""
        stream.entries.append(position)
        stream.clock = self.implied(stream) | {stream: len(stream.entries)}
        self.busy.add(stream)
        return dict(stream.clock)

    def touch(self, allocation: Allocation, touch: Touch) -> Iterator[tuple[Touch, int]]:
        """Keep a touch. Yields each stream's latest that it races with, and the first byte that they share."""
        stream, clock = touch.operation.stream, touch.operation.clock
        by_stream = self.unfinished.setdefault(allocation, {})
        for touches in by_stream.values():
            for earlier in reversed(touches):
                if earlier.operation.is_before(clock):
                    break
                if (offset := touch.first_conflict(earlier)) is not None:
                    yield earlier, offset
                    break
        (kept := by_stream.setdefault(stream, deque())).append(touch)
        while len(kept) > min(MOST_TOUCHES, 2 + MOST_EDGES // len(touch.edges)):
            kept.popleft()

    def touches(self, allocation: Allocation) -> list[Touch]:
        """Those that the host has not waited for, each stream's latest first."""
        return [touch for touches in self.unfinished.get(allocation, {}).values() for touch in reversed(touches)]

    def wait(self, clock: Clock) -> list[Allocation]:
        """The host waits. Returns the allocations on which some work is now finished."""
        join(self.host, clock)
        self.busy = {stream for stream in self.busy if self.unwaited(stream.clock)}
        relieved = []
        for allocation, by_stream in self.unfinished.items():
            for touches in by_stream.values():
                while touches and touches[0].operation.is_before(self.host):
                    touches.popleft()
                    relieved.append(allocation)
        self.unfinished = {each: kept for each, kept in self.unfinished.items() if any(kept.values())}
        return list(dict.fromkeys(relieved))

    def everything(self) -> Clock:
        return {stream: len(stream.entries) for stream in self.busy}
