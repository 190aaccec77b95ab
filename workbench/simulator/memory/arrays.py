"""The memory of one launch: its parameters, arrays, device variables and heap, each behind a tag."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import LaunchError
from ..core.codes import BUFFER_TAGS, FETCH_SHIFT, HEAP_TAGS, PLANE_BYTES, TAG_COUNT, TAG_SHIFT, Space
from ..decode.program import Program
from ..job import Buffer, Job
from .addresses import RESERVED_SHARED_BYTES, Place, end_of
from .backing import Backing, room_for

if TYPE_CHECKING:
    from ..image import Image

HEAP_BYTES = 8 * 2**20  # a GPU's default for device `malloc`


def bytes_at(address: int, size: int) -> np.ndarray:
    """A view of memory that something else keeps alive."""
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface)) if size else np.zeros(0, np.uint8)


class Memory:
    def __init__(self, image: "Image", program: Program, job: Job, regions: np.ndarray) -> None:
        self._regions = regions  # the core's table, which is this launch's only while it runs
        self.places: dict[int, Place] = {}  # by tag
        self.backings: dict[int, Backing] = {}
        self.buffer_places = self._map_buffers(job)
        self.variables = {
            space: Backing(data, np.empty_like(data), writable=space == Space.GLOBAL)
            for space, data in image.memory.items()
            if data.size
        }
        for place in image.tagged.values():
            self.add(place, self.variables.get(place.space))
        shared = [replace(place, size=place.size + job.shared_bytes * place.is_dynamic) for place in program.shared]
        self.shared_size = end_of(shared, RESERVED_SHARED_BYTES)
        for place in shared + program.local:
            self.add(place, None)
        self.parameters = self._map_parameters(program, job)
        self._heap_bytes = 0

    @cached_property
    def _free_tags(self) -> list[int]:
        return list(range(TAG_COUNT - 1, HEAP_TAGS - 1, -1))

    def add(self, place: Place, backing: Backing | None, item: int = 4) -> None:
        storage = ctypes.addressof(backing.storage) if backing else 0
        has_runs = place.space == Space.GLOBAL and backing and not backing.storage.present
        run_starts = max(place.size - PLANE_BYTES + 1, 0) if has_runs else 0
        self._regions[place.tag] = (place.space, place.address, place.size, place.origin, item, run_starts, storage, 0)
        self.places[place.tag] = place
        if backing:
            self.backings[place.tag] = backing

    def place_of(self, address: int) -> Place | None:
        return self.places.get(address >> TAG_SHIFT & TAG_COUNT - 1)

    def contents(self, place: Place) -> np.ndarray:
        """The present bytes of anything but shared and local memory."""
        backing = self.backings[place.tag]
        return backing.current[place.offset - backing.skew :][: place.size]

    def peek(self, address: int, size: int) -> bytes | None:
        """Up to `size` bytes, with no checks but the bounds."""
        place = self.place_of(address)
        if not place or place.tag not in self.backings or not 0 <= address - place.address < place.size:
            return None
        backing, offset = self.backings[place.tag], address - place.origin
        if backing.storage.present:
            for chunk in range(offset >> FETCH_SHIFT, min((offset + size >> FETCH_SHIFT) + 1, len(backing.present))):
                if not backing.present[chunk]:
                    backing.fetch(chunk)
        return self.contents(place)[address - place.address :][:size].tobytes()

    def malloc(self, size: int) -> int:
        if not self._free_tags or not 0 < size <= HEAP_BYTES - self._heap_bytes:
            return 0
        self._heap_bytes += size
        place = Place("malloc", Space.GLOBAL, self._free_tags.pop(), 0, size)
        self.add(place, Backing(*np.zeros((2, size), np.uint8)))
        return place.address

    def free(self, address: int) -> bool:
        place = self.place_of(address)
        if not place or place.tag < HEAP_TAGS or address != place.address or not place.size:
            return False
        self._heap_bytes -= place.size
        self._free_tags.insert(0, place.tag)  # used again as late as can be, so that a stale pointer is noticed
        self.backings.pop(place.tag)
        self.add(replace(place, size=0), None)
        return True

    def fetcher(self, failures: list[BaseException]) -> Any:
        """A C function that fills a chunk of a storage. ctypes would swallow an exception, so it is kept."""
        by_storage = {ctypes.addressof(backing.storage): backing for backing in self.backings.values()}

        def fetch(storage: int, _: int, chunk: int) -> None:
            try:
                by_storage[storage].fetch(chunk)
            except BaseException as error:
                failures.append(error)

        return _FETCH(fetch)

    def _map_buffers(self, job: Job) -> list[Place]:
        if len(job.buffers) > HEAP_TAGS - BUFFER_TAGS:
            raise LaunchError(f"A simulated launch takes at most {HEAP_TAGS - BUFFER_TAGS:,} arrays.")
        places: dict[tuple[int, int], Place] = {}  # the same view, given twice, gets the same address
        groups = _overlapping(job.buffers)
        originals = [bytes_at(group[0].start, max(each.stop for each in group) - group[0].start) for group in groups]
        sizes = [0 if all(each.fetch for each in group) else data.size for group, data in zip(groups, originals)]
        for group, original, spare in zip(groups, originals, room_for(sizes)):
            start, writable = group[0].start, not all(buffer.const for buffer in group)
            backing = Backing(original, spare, group[0].misalignment % 256, writable, group)
            if job.journal and not any(buffer.const or buffer.fetch for buffer in group):
                job.journal.enter(backing)
            for buffer in group:
                if _extent(buffer) not in places:
                    offset = backing.skew + buffer.start - start
                    place = Place(buffer.name, Space.GLOBAL, BUFFER_TAGS + len(places), offset, buffer.data.nbytes)
                    places[_extent(buffer)] = place
                    self.add(place, backing, buffer.data.itemsize)
        return [places[_extent(buffer)] for buffer in job.buffers]

    def _map_parameters(self, program: Program, job: Job) -> bytes:
        data = bytearray(end_of(program.parameters))
        for place, value in zip(program.parameters, job.parameters, strict=True):
            data[place.offset : place.offset + place.size] = value[: place.size].ljust(place.size, b"\0")
        for parameter, offset, buffer in job.pointers:
            at = program.parameters[parameter].offset + offset
            data[at : at + 8] = self.buffer_places[buffer].address.to_bytes(8, "little")
        backing = Backing(np.frombuffer(data, np.uint8), np.empty(len(data), np.uint8), writable=False)
        for place in program.parameters:
            self.add(place, backing)
        return bytes(data)


_FETCH: Callable[..., Any] = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int32)


def _extent(buffer: Buffer) -> tuple[int, int]:
    return buffer.start, buffer.stop


def _overlapping(buffers: Sequence[Buffer]) -> list[list[Buffer]]:
    groups: list[list[Buffer]] = []
    end = -1
    for buffer in sorted(buffers, key=_extent):
        if buffer.start >= end:
            groups.append([])
        groups[-1].append(buffer)
        end = max(end, buffer.stop)
    return groups
