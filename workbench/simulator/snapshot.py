"""A copy of what a launch started from, so that it can be run again, even with another build of its kernel."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..ptx.syntax import Module
from .image import Image, OtherBuild
from .memory.address_space import Allocation, State
from .memory.addresses import Place
from .memory.backing import Backing, Buffer
from .memory.borrowing import ALIGNMENT
from .outcome import Outcome

LARGEST_COPY = 64 * 2**20  # bytes. An array above this that the kernel left alone is not copied


class Snapshot:
    """Everything keeps its address, so pointers in the parameters and in memory still hold."""

    def __init__(self, outcome: Outcome, at_end: bool = False) -> None:
        """Made before the outcome is committed. `at_end` takes what a run of another snapshot left instead."""
        memory, image = outcome.memory, outcome.image
        self._space, self._at_end = image.space.fork(), at_end
        self.stretches: dict[int, np.ndarray] = {}  # all the bytes of global memory, by address
        self._copies: dict[Allocation, Allocation] = {}
        self._uncopied: list[Backing] = []  # these keep the caller's arrays alive
        touched = {place.allocation: place for place in memory.places.values() if place.allocation}
        for old in {*touched, *(image.space.live() if at_end else ())}:
            place = touched.get(old)
            if old.state is State.LIVE and (at_end or image.space.find(old.address) is old):
                data = self._copy(memory.backings[place.tag], place) if place else old.data
                self._copies[old] = self._space.allocate(data, old.name, old.origin, old.address)
                self._copies[old].itemsize, self.stretches[old.address] = old.itemsize, data
        self._variables = {
            name: value.copy() if isinstance(value, np.ndarray) else self._copies[value]
            for name, value in image.named_variables().items()
            if isinstance(value, np.ndarray) or value in self._copies
        }
        places = zip(outcome.job.buffers, memory.buffer_places)
        self.job = replace(
            outcome.job,
            parameters=[memory.parameters[each.offset :][: each.size] for each in outcome.program.parameters],
            buffers=[self._buffer(each, at, memory.backings.get(at.tag)) for each, at in places],
            pointers=(), tape=None, journal=None, direct=False, footprints=False, progress=None, on_output=None,
        )  # fmt: skip

    def _copy(self, backing: Backing, part: Place | None = None) -> np.ndarray:
        data = backing.current if self._at_end else backing.original
        data = data[part.offset - backing.skew :][: part.size] if part else data
        if backing.storage.written or data.size <= LARGEST_COPY:
            return data.copy()
        self._uncopied.append(backing)
        return data

    def _buffer(self, buffer: Buffer, place: Place, backing: Backing | None) -> Buffer:
        if backing is None:  # it has been freed
            return buffer
        if buffer.allocation:
            allocation = self._copies[buffer.allocation]
            return replace(buffer, data=_view(allocation.data, 0, buffer), allocation=allocation)
        start = place.origin + backing.skew
        if start not in self.stretches or self.stretches[start].size < backing.original.size:  # an empty one was first
            data = self.stretches[start] = self._copy(backing)
            self._space.borrow(data, data.ctypes.data, data.size, place.origin)
        data = _view(self.stretches[start], place.address - start, buffer)
        return replace(buffer, data=data, misalignment=place.address % ALIGNMENT, fetch=None)

    def load(self, module: Module, source_name: str | None) -> Image:
        """An image whose variables have the values that the launch saw."""
        return OtherBuild(module, source_name, self._space, self._variables)

    def run(self, image: Image, **options: Any) -> Outcome:
        """`options` are fields of the job. Nothing is committed, so each run starts afresh."""
        from .machine import run

        return run(image, replace(self.job, **options))

    def bytes_of(self, place: Place) -> np.ndarray | None:
        """What some global memory held, if it is part of this."""
        parts = (
            data[place.address - at :] for at, data in self.stretches.items() if 0 <= place.address - at < data.size
        )
        return next(parts, None)


def _view(data: np.ndarray, start: int, buffer: Buffer) -> np.ndarray:
    return np.ndarray(buffer.data.shape, buffer.data.dtype, data, start)
