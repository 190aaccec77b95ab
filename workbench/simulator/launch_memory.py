"""The memory that one launch sees: a region for each array that it is given or comes to touch.

An allocation gets its region on first touch, so a launch costs the same however many are live.
"""

import ctypes
from array import array
from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .core.codes import FETCH_SHIFT, NULL_PAGE, PLANE_BYTES, REACH, SHARED_TAGS, TAG_COUNT, TAG_SHIFT, Shortcut, Space
from .core.state import Region, RegionTable
from .decoded import DecodedKernel
from .job import Job
from .memory.address_space import FIRST_ADDRESS, HEAP_ALIGNMENT, AddressSpace, Allocation, State, round_up
from .memory.addresses import GRID_BARRIER, RESERVED_SHARED_BYTES, Place, end_of
from .memory.backing import Backing, Buffer, Footprint, Journal, Room, bytes_at
from .memory.borrowing import ALIGNMENT, borrow, overlapping
from .native.language import as_ctype

HOST_REACH = 2048  # `REACH` among the host's own addresses, where what lies further off is the host's memory
_SAME_ANSWER = 2**16  # stray addresses are blamed on one array in blocks of this size
_OUR_ADDRESSES = range(FIRST_ADDRESS, 0x5000_0000_0000)


class LaunchMemory:
    def __init__(
        self, space: AddressSpace, constants: np.ndarray, program: DecodedKernel, job: Job, tagged: np.ndarray
    ) -> None:
        """`tagged` is the core's table for all but global memory, which is this launch's only while it runs."""
        self._space, self._program, self.job, self._tagged = space, program, job, tagged
        self.places: dict[int, Place] = {}  # by tag
        self.backings: dict[int, Backing] = {}  # by tag
        self.writers: dict[int, np.ndarray] = {}  # by tag, for global memory in a trace
        self._regions: dict[int, Any] = {}  # by tag, for global memory
        self._tags: dict[Allocation, int] = {}
        self._parameter_tags: dict[int, int] = {}  # by the offset of each pointer among the parameters
        self._borrowed: set[Allocation] = set()
        self._slabs: dict[int, Backing] = {}
        self._made: dict[int, Allocation] = {}  # pieces of the heap, by address
        self._freed: list[Allocation] = []
        self._heap_used, self.heap_ran_out = self._space.heap_used, False
        self.textures, self._serves_runs = space.textures, Shortcut.RUNS in job.shortcuts
        self._starts, self._searched = array("q"), array("q")
        self._nowhere = tagged.ctypes.data  # tag 0 has an empty region
        self.record = as_ctype(RegionTable)(tagged=self._nowhere, answer=self._nowhere)

        self.buffer_places = self._map_buffers(job.buffers)
        backing = Backing.of(constants) if program.constant else None
        for place in program.constant:
            self._add_tagged(place, backing)
        shared = [replace(at, size=at.size + job.shared_bytes) if at.is_dynamic else at for at in program.shared]
        self.shared_size = end_of(shared, RESERVED_SHARED_BYTES)
        for place in shared + program.local:
            self._add_tagged(place, None)
        if program.syncs_grid:
            self._add_tagged(GRID_BARRIER, Backing.of(np.zeros(GRID_BARRIER.size, np.uint8), writable=True))
        self.parameters = self._map_parameters(program)
        self._hints = self._first_hints(program)
        self.record.hints, _ = self._hints.buffer_info()

    # For Python's ops, and for findings

    def place_of(self, address: int) -> Place | None:
        """The place that holds an address, or that it has strayed from."""
        tag = (address >> TAG_SHIFT) % TAG_COUNT
        return self.places.get(tag if tag >= SHARED_TAGS else self._locate(address)[0])

    def contents(self, place: Place) -> np.ndarray:
        """The present bytes of anything but shared and local memory."""
        backing = self.backings[place.tag]
        return backing.current[place.offset - backing.skew :][: place.size]

    def peek(self, address: int, size: int) -> bytes | None:
        """Up to `size` bytes, with no checks but the bounds."""
        place = self.place_of(address)
        if not place or place.tag not in self.backings or not place.holds(address):
            return None
        backing, offset = self.backings[place.tag], address - place.origin
        if backing.storage.present:
            for chunk in range(offset >> FETCH_SHIFT, min(((offset + size) >> FETCH_SHIFT) + 1, len(backing.present))):
                if not backing.present[chunk]:
                    backing.fetch(chunk)
        return self.contents(place)[address - place.address :][:size].tobytes()

    def malloc(self, size: int) -> int:
        if not 0 < size <= self._space.heap_bytes - self._heap_used:
            self.heap_ran_out |= size > 0
            return 0
        self._heap_used += round_up(size, HEAP_ALIGNMENT)
        piece = self._space.cut_piece(size)
        self._made[piece.address] = piece
        self._map(piece)
        return piece.address

    def free(self, address: int) -> bool:
        piece = self._made.get(address) or self._space.find(address)
        if not piece or piece.slab is None or piece.address != address:
            return False
        place = self.places[self._map(piece)]
        if place.state is not State.LIVE:
            return False
        self._heap_used -= round_up(piece.size, HEAP_ALIGNMENT)
        self._freed.append(piece)
        self.places[place.tag] = replace(place, state=State.FREED)
        self._regions[place.tag].size = self._regions[place.tag].run_starts = self.record.answer_size = 0
        return True

    def whole_array_at(self, address: int) -> Allocation | None:
        """The borrowed array that holds an address, even if the launch was given only other parts of it."""
        return next((each for each in self._borrowed if each.address <= address < each.end), None)

    def lost_stores(self) -> list[Buffer]:
        """The const host arrays that the kernel wrote to."""
        storages = (self.backings[place.tag].storage for place in self.buffer_places)
        pairs = zip(self.job.buffers, storages)
        return [buffer for buffer, each in pairs if each.written and not each.writable and not buffer.allocation]

    def footprints(self) -> dict[Allocation, Footprint]:
        backings = {each: self.backings.get(tag) for each, tag in self._tags.items()}
        return {
            each: backing.footprint() for each, backing in backings.items() if backing and backing.storage.marks_end
        }

    def commit(self, journal: Journal | None) -> None:
        for buffer, place in zip(self.job.buffers, self.buffer_places):
            backing = self.backings[place.tag]
            if not buffer.const and not buffer.allocation:
                backing.commit(place.offset - backing.skew, place.offset - backing.skew + place.size, journal)
        for backing in self._slabs.values():
            backing.commit(0, backing.size, journal)
        for allocation, tag in self._tags.items():
            if allocation.slab is None and tag in self.backings:
                self.backings[tag].commit(0, allocation.size, journal)
        if journal:
            journal.afterwards.append(self._commit_records)
        else:
            self._commit_records()

    def _commit_records(self) -> None:
        with self._space.lock:
            for allocation, tag in self._tags.items():
                if allocation.written_flags is not None:
                    allocation.written_flags = self.backings[tag].written_flags
            for piece in self._made.values():
                self._space.enter(piece)
            for piece in self._freed:
                self._space.free(piece)
            self._made, self._freed = {}, []

    # For the core

    def callback(self, failures: list[BaseException]) -> Any:
        """Let the core ask for regions and for missing bytes, for as long as the result is kept."""
        function = _callback(self._serve, failures)
        self.record.ask = ctypes.c_void_p.from_buffer(function).value
        return function

    def _serve(self, address: int) -> None:
        (self._fetch if self.record.wants_bytes else self._find)(address)

    def _find(self, address: int) -> None:
        record = self.record
        record.answer, record.answer_size = self._nowhere, 0
        tag, low, high = self._locate(address)
        is_stray = not (tag and self.places[tag].holds(address)) and abs(address) >= NULL_PAGE
        if is_stray and self._parameter_tags:  # if it comes from one argument, it is that one's, whatever is nearer
            source, *others = self._program.address_sources.get(record.asking_pc, [-1])
            tag = tag if others else self._parameter_tags.get(source, tag)
        if tag:
            record.answer = ctypes.addressof(self._regions[tag])
        record.answer_low, record.answer_size = low, high - low

    def _fetch(self, address: int) -> None:
        place = self.places[self._locate(address)[0]]
        self.backings[place.tag].fetch((address - place.origin) >> FETCH_SHIFT)

    def _locate(self, address: int) -> tuple[int, int, int]:
        """The tag for a global address, and a range of addresses that have the same, unless a region holds them."""
        low = address - address % _SAME_ANSWER
        high, near = low + _SAME_ANSWER, []
        position = bisect_right(self._starts, address)
        touched = (
            as_ctype(Region).from_address(each).tag for each in self._searched[max(position - 1, 0) : position + 1]
        )
        made = (each for tag in touched if (each := self.places[tag].allocation))
        for allocation in (*self._space.neighbours(address), *made):  # new pieces of the heap are only in `made`
            if allocation and allocation not in self._borrowed:
                if allocation.address <= address < allocation.end:
                    return self._map(allocation), allocation.address, allocation.end
                if allocation.address > address:
                    high = min(high, allocation.address)
                else:
                    low = max(low, allocation.end)
                near.append(allocation)
        if address not in _OUR_ADDRESSES:
            low, high = max(low, address - HOST_REACH // 2), min(high, address + HOST_REACH // 2)
        return self._nearest(address, near), low, high

    def _nearest(self, address: int, allocations: Sequence[Allocation]) -> int:
        """The tag of the array that a stray address most likely came from, or 0."""

        def distance(each: Place | Allocation) -> int:
            return max(each.address - address, address - (each.address + each.size) + 1, 0)

        reach = REACH if address in _OUR_ADDRESSES else HOST_REACH
        live = [each for each in allocations if each.state is State.LIVE or distance(each) < HOST_REACH]
        candidates: list[Place | Allocation] = [*self.buffer_places, *live]
        nearest = min(candidates, key=distance, default=None)
        if nearest is None or distance(nearest) >= reach:
            return 0
        return nearest.tag if isinstance(nearest, Place) else self._map(nearest)

    # Making regions

    def _add_tagged(self, place: Place, backing: Backing | None) -> None:
        storage = ctypes.addressof(backing.storage) if backing else 0
        self._tagged[place.tag] = (place.tag, place.space, place.address, place.size, place.origin, 4, 0, storage, 0, 0)
        self.places[place.tag] = place
        if backing:
            self.backings[place.tag] = backing

    def _add_global(self, place: Place, backing: Backing | None, item: int) -> Any:
        size, has_runs = (place.size, not backing.storage.present) if backing else (0, False)
        region = self._regions[place.tag] = as_ctype(Region)(
            tag=place.tag, space=Space.GLOBAL, low=place.address, size=size, origin=place.origin, item=item,
            run_starts=max(size - PLANE_BYTES + 1, 0) * (has_runs and self._serves_runs),
        )  # fmt: skip
        self.places[place.tag] = place
        if backing:
            self.backings[place.tag], region.storage = backing, ctypes.addressof(backing.storage)
        if self.job.trace and not self.job.tape:
            self.writers[place.tag] = np.zeros(-(-size // max(item, 1)), np.int64)
            region.writers = self.writers[place.tag].ctypes.data
        return region

    def _next_tag(self) -> int:
        return TAG_COUNT + len(self._regions)

    def _let_core_find(self, region: Any) -> None:
        position = bisect_right(self._starts, region.low)
        self._starts.insert(position, region.low)
        self._searched.insert(position, ctypes.addressof(region))
        self.record.starts, self.record.count = self._starts.buffer_info()
        self.record.regions = self._searched.buffer_info()[0]

    def _backing(self, data: np.ndarray, skew: int, writable: bool = True) -> Backing:
        backing = Backing.of(data, None if self.job.direct else Room(data.size), skew, writable)
        if self.job.journal:
            self.job.journal.enter(backing)
        return backing

    def _map(self, allocation: Allocation, buffers: Sequence[Buffer] = ()) -> int:
        """The tag of an allocation's region. One that is no longer live gets a region that holds nothing."""
        if allocation in self._tags:
            return self._tags[allocation]
        offset, backing = allocation.address % ALIGNMENT, None
        if allocation.slab is not None:
            if id(allocation.slab) not in self._slabs:
                self._slabs[id(allocation.slab)] = self._backing(allocation.slab, 0)
            backing = self._slabs[id(allocation.slab)]
            offset = allocation.data.ctypes.data - backing.start
        elif allocation.state is State.LIVE:
            backing = self._backing(allocation.data, offset, not buffers or not all(each.const for each in buffers))
            if (flags := allocation.written_flags) is not None:
                backing.track_writes(flags if self.job.direct else flags.copy())
            if self.job.footprints:
                backing.track_footprint()
        tag = self._tags[allocation] = self._next_tag()
        place = Place(
            allocation.name, Space.GLOBAL, tag, offset, allocation.size, global_origin=allocation.address - offset,
            allocation=allocation, is_argument=bool(buffers), state=allocation.state,
        )  # fmt: skip
        region = self._add_global(place, backing, buffers[0].data.itemsize if buffers else allocation.itemsize)
        if region.size:
            self._let_core_find(region)
        return tag

    def _map_buffers(self, buffers: Sequence[Buffer]) -> list[Place]:
        places: dict[Buffer, Place] = {}
        for buffer in buffers:
            if buffer.allocation:
                names = [each for each in buffers if each.allocation is buffer.allocation]
                places[buffer] = self.places[self._map(buffer.allocation, names)]
        borrowed = borrow(self._space, [buffer for buffer in buffers if not buffer.allocation])
        self._borrowed = {allocation for _, allocation in borrowed.values()}
        self._has_siblings = len(self._borrowed) < len(borrowed)
        groups = overlapping(borrowed) if self._has_siblings else [[buffer] for buffer in borrowed]
        sizes = [max([each.stop for each in group]) - group[0].start for group in groups]
        sizes_to_copy = [size for group, size in zip(groups, sizes) if not group[0].fetch]  # the others are copies
        room = None if self.job.direct else Room(sum(sizes_to_copy), len(sizes))
        for group, size in zip(groups, sizes):
            (address, _), consts = borrowed[group[0]], [each.const for each in group]
            own_room = None if group[0].fetch else room
            backing = Backing(group, group[0].start, size, own_room, address % ALIGNMENT, not all(consts))
            if group[0].fetch:
                backing.fetch_from(group)
            elif self.job.journal and not any(consts):
                self.job.journal.enter(backing)
            self._map_views(group, backing, address - backing.skew, places)
        return [places[buffer] for buffer in buffers]

    def _map_views(self, views: Sequence[Buffer], backing: Backing, origin: int, places: dict[Buffer, Place]) -> None:
        """Add places for some host arrays that overlap, given in order. The same view, given twice, has one."""
        previous = None
        for view in views:
            offset, size = backing.skew + view.start - backing.start, view.stop - view.start
            if not previous or (previous.low, previous.size) != (origin + offset, size):
                tag = self._next_tag()
                place = Place(view.name, Space.GLOBAL, tag, offset, size, global_origin=origin, is_argument=True)
                region = self._add_global(place, backing, view.data.itemsize)
                if previous:
                    previous.overlapping = ctypes.addressof(region)
                elif size:
                    self._let_core_find(region)
                previous = region
            places[view] = place
        if self.writers and len(views) > 1:
            self._share_writers(views, backing, places)

    def _share_writers(self, views: Sequence[Buffer], backing: Backing, places: dict[Buffer, Place]) -> None:
        """Views whose elements line up agree on who last wrote each."""
        item = max(views[0].data.itemsize, 1)
        if all(view.data.itemsize == item for view in views):
            writers = np.zeros(backing.size // item, np.int64)
            for view in views:
                first, stray_bytes = divmod(view.start - backing.start, item)
                if not stray_bytes:
                    own = self.writers[places[view].tag] = writers[first:][: view.data.size]
                    self._regions[places[view].tag].writers = own.ctypes.data

    def _map_parameters(self, program: DecodedKernel) -> bytes:
        job, data = self.job, np.zeros(end_of(program.parameters), np.uint8)
        for place, value in zip(program.parameters, job.parameters, strict=True):
            data.data[place.offset : place.offset + place.size] = value[: place.size].ljust(place.size, b"\0")
        for parameter, offset, buffer, displacement, inside in job.pointers:
            if inside is None:
                holder, offset = data, program.parameters[parameter].offset + offset
                self._parameter_tags[offset] = self.buffer_places[buffer].tag
            else:
                holder = bytes_at(job.buffers[inside].start, job.buffers[inside].data.nbytes)
            address = self.buffer_places[buffer].address + displacement
            holder.data[offset : offset + 8] = address.to_bytes(8, "little")
        backing = Backing.of(data)
        for place in program.parameters:
            self._add_tagged(place, backing)
        return data.tobytes()

    def _first_hints(self, program: DecodedKernel) -> "array[int]":
        """Where views of one array are passed, hold each access to the one view that its address can come from."""
        hints = array("q", (self._nowhere, False)) * len(program.code)  # of core.state.Hint
        if self._has_siblings:
            for pc, sources in self._program.address_sources.items():
                tags = {self._parameter_tags[source] for source in sources if source in self._parameter_tags}
                if len(tags) == 1:
                    hints[2 * pc], hints[2 * pc + 1] = ctypes.addressof(self._regions[tags.pop()]), True
        return hints


def _callback(function: Callable[[int], None], failures: list[BaseException]) -> Any:
    """A C function that keeps its exception, which ctypes would swallow.

    It resumes a generator, because a Ctrl-C that is pending would be raised on entry to a function, outside any `try`.
    """

    def serve() -> Generator[None, int, None]:
        while True:
            try:
                while True:
                    function((yield))
            except GeneratorExit:
                return
            except BaseException as error:
                failures.append(error)

    server = serve()
    next(server)
    return _CALLBACK(server.send)


_CALLBACK: Callable[..., Any] = ctypes.CFUNCTYPE(None, ctypes.c_int64)
