"""Read a tape: what each thread ran, and what a variable or some memory held at any time."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...c_types import CType, Pointer, dtype_of, shape_of
from ...compiler.debug_build import Local
from ...errors import LaunchError
from ...simulator.core.codes import DEPTH_SHIFT, MOST_DEPTH, Access, Space
from ...simulator.memory.addresses import Place
from ...simulator.outcome import Outcome
from ...simulator.tape import Tape
from ..findings.listing import Listing
from ..findings.naming import NamedArray, Names
from ..findings.source_map import Line
from .probes import Probe, Site

LANES = np.arange(32)
NEVER = 2**40  # a time after every other
_FRAME_SHIFT = 20  # a frame of local memory is under 1 MB


def lanes_of(masks: np.ndarray | int) -> np.ndarray:
    """bool[..., 32]."""
    return (np.asarray(masks)[..., None] >> LANES) & 1 == 1


def frame_start(thread: Any, depth: Any) -> Any:
    return (thread * MOST_DEPTH + depth) << _FRAME_SHIFT


def value_type(variable: Local) -> CType:
    """A reference reads as what it refers to."""
    ctype = variable.type
    return ctype.target if isinstance(ctype, Pointer) and ctype.name.endswith("&") and ctype.target.size else ctype


class Recording:
    """A tape, with the probes that its rows come from.

    A *key* picks rows: a `Role`, a variable for its assignments, a (role, site), or a frozenset of keys.
    A *position* numbers a byte of one space: its address in global memory, its offset in shared memory, or in local
    memory `frame_start` plus its offset.
    """

    def __init__(self, tape: Tape, outcome: Outcome, probes: Sequence[Probe | None], listing: Listing) -> None:
        self.rows, self.planes, self.is_full = tape.rows, tape.planes, tape.is_full
        self.outcome, self.names, self.probes = outcome, Names(outcome, listing), probes
        self.is_cut_short = tape.is_full or outcome.status != "finished"
        self._pcs: dict[Hashable, list[int]] = defaultdict(list)
        for pc, probe in enumerate(probes):
            for key in (probe.role, probe.variable, (probe.role, probe.site)) if probe else ():
                self._pcs[key].append(pc)
        self._found: dict[Hashable, np.ndarray] = {}
        self._arrays: dict[tuple[int, int], NamedArray] = {}
        self._stores: dict[Space, Stores] = {}

    def probe(self, row: int) -> Probe:
        probe = self.probes[self.rows["pc"][row]]
        assert probe
        return probe

    def whole(self) -> "Recording":
        if self.is_full:
            raise LaunchError("This block runs too long to be replayed whole. Trace a launch with shorter loops.")
        return self

    def pcs(self, key: Hashable) -> list[int]:
        return [pc for each in (key if isinstance(key, frozenset) else [key]) for pc in self._pcs.get(each, ())]

    def sites_on(self, line: Line) -> list[Site]:
        sites = (probe.site for probe in self.probes if probe)
        return list(dict.fromkeys(site for site in sites if site.line == line and not site.is_plumbing))

    def array(self, tag: int, pc: int = 0, offset: int | None = None) -> NamedArray:
        """In local memory, it is the variable at an offset in the frame, or else where the tag's region starts."""
        place = self.outcome.memory.places[tag]
        if place.space == Space.LOCAL:
            at = place.offset if offset is None else offset
            depot = max((each.place.tag for each in self._locals if each.place.tag <= tag), default=None)
            for array in self._locals:  # a function's regions have consecutive tags, the depot's first
                if array.place.tag == depot and 0 <= at - array.place.offset < array.place.size:
                    return replace(array, place=replace(array.place, tag=tag))
        if (tag, pc) not in self._arrays:
            self._arrays[tag, pc] = self.names.array(tag, pc) or NamedArray(place.name, (), 1, place)
        return self._arrays[tag, pc]

    def accessed(self, row: int, lane: int) -> tuple[NamedArray, int]:
        """The array that a lane of an access touched, and the address."""
        tag, pc, plane = self.rows[["tag", "pc", "first_plane"]][row].tolist()
        array = self.array(tag, pc, offset := int(self.planes[plane, lane]))
        return array, array.place.origin + offset

    @cached_property
    def _locals(self) -> dict[NamedArray, CType]:
        """The variables in local memory, and the types of their elements."""
        depots, found = {place.name: place for place in self.outcome.program.local}, {}
        for body in {probe.site.body for probe in self.probes if probe}:
            for variable in body.variables:
                if variable.depot:
                    depot, (shape, element) = depots[variable.depot[0]], shape_of(variable.type)
                    place = replace(depot, offset=depot.offset + variable.depot[1], size=variable.type.size)
                    found[NamedArray(variable.name, tuple(n or 0 for n in shape), element.size or 1, place)] = element
        return found

    def dtype(self, array: NamedArray) -> np.dtype:
        """Of an element; unsigned bits if that is not known."""
        for each, element in self._locals.items() if array.place.space == Space.LOCAL else ():
            if (each.place.name, each.place.offset) == (array.place.name, array.place.offset):
                return dtype_of(element)
        declared = self.names.listing.variables.get(array.place.name)
        buffers = zip(self.outcome.job.buffers, self.outcome.memory.buffer_places)
        given = (
            buffer.data.dtype for buffer, place in buffers if (buffer.name, place.tag) == (array.name, array.place.tag)
        )
        known = next(given, declared.dtype if declared else None)
        return np.dtype(f"{'u' if array.itemsize in (1, 2, 4, 8) else 'V'}{array.itemsize}") if known is None else known

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self.rows["pc"] * 32 + self.rows["warp"]
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    def of_warp(self, key: Hashable, warp: int) -> np.ndarray:
        """The numbers of some rows, in order."""
        if (key, warp) not in self._found:
            keys, order = self._index
            wanted = np.array(self.pcs(key), np.int64) * 32 + warp
            parts = map(slice, np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, "right"))
            self._found[key, warp] = np.sort(np.concatenate([order[:0], *(order[part] for part in parts)]))
        return self._found[key, warp]

    def of_thread(self, key: Hashable, thread: int, depth: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of one thread's rows, and their times. Lanes that kept together share the answer."""
        warp, lane = divmod(thread, 32)
        rows = self.of_warp(key, warp)
        if (key, warp, "masks") not in self._found:
            self._found[key, warp, "masks"] = np.unique(self.rows["mask"][rows])
        group = key, warp, depth, ((self._found[key, warp, "masks"] >> lane) & 1).tobytes()
        if group not in self._found:
            is_own = (self.rows["mask"][rows] >> lane) & 1 == 1
            rows = rows[is_own if depth is None else is_own & (self.rows["depth"][rows] == depth)]
            self._found[group] = np.stack([rows, self.rows["time"][rows]])
        return self._found[group][0], self._found[group][1]

    def latest(self, key: Hashable, thread: int, time: int, depth: int | None = None) -> int:
        """A thread's last row before a time, or -1."""
        rows, times = self.of_thread(key, thread, depth)
        count = times.searchsorted(time)
        return int(rows[count - 1]) if count else -1

    def nesting(self, rows: np.ndarray) -> np.ndarray:
        """How deep in calls, inlined or not, some rows are."""
        return (self.rows["depth"][rows] << 10) + self._levels[self.rows["pc"][rows]]

    @cached_property
    def _levels(self) -> np.ndarray:
        return np.array([probe.site.body.level if probe else 0 for probe in self.probes])

    @cached_property
    def line_ids(self) -> np.ndarray:
        """For each op, a number that is the same for the same line of the same function or inlined call."""
        ids: dict[Hashable, int] = {}
        return np.array(
            [ids.setdefault(probe and (probe.site.line, probe.site.body), len(ids)) for probe in self.probes]
        )

    def taped_bytes(self, rows: np.ndarray | int, lanes: np.ndarray | int, first: int, size: int) -> np.ndarray:
        """uint8[..., size], from a plane of each row onwards."""
        planes = self.rows["first_plane"][rows][..., None] + first + np.arange(-(-size // 4))
        return np.ascontiguousarray(self.planes[planes, np.asarray(lanes)[..., None]]).view(np.uint8)[..., :size]

    def position(self, rows: Any, lanes: Any) -> Any:
        """Of the first byte that a lane of an access touched. It takes numbers or arrays."""
        tags, (origins, is_local) = self.rows["tag"][rows], self._origins
        frames = frame_start(32 * self.rows["warp"][rows] + lanes, self.rows["depth"][rows])
        return self.planes[self.rows["first_plane"][rows], lanes] + origins[tags] + is_local[tags] * frames

    @cached_property
    def _origins(self) -> np.ndarray:
        """By tag: the position of a place's origin, and whether it is in local memory."""
        places = self.outcome.memory.places
        table = np.zeros((2, max(places) + 1), np.int64)
        for tag, place in places.items():
            table[:, tag] = place.origin * (place.space == Space.GLOBAL), place.space == Space.LOCAL
        return table

    def stores(self, space: Space) -> "Stores":
        if space not in self._stores:
            tags = [tag for tag, place in self.outcome.memory.places.items() if place.space == space]
            is_store = (self.rows["access"] != Access.READ) & (self.rows["peer"] == 0)
            rows = np.flatnonzero(is_store & np.isin(self.rows["tag"], tags))
            self._stores[space] = Stores(self, rows)
        return self._stores[space]

    def read(self, variable: Local, thread: int, times: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """A variable's bytes just before each time, as uint8[time, byte], and whether each has been set."""
        data, is_set = self._own_bytes(variable, thread, times, depth)
        if (ctype := value_type(variable)) is variable.type:
            return data, is_set
        addresses = np.where(is_set.all(axis=1), data.view(np.int64)[:, 0], 0)
        data, is_set = np.zeros((len(times), ctype.size), np.uint8), np.zeros((len(times), ctype.size), bool)
        for address in np.unique(addresses).tolist():
            if place := self.outcome.memory.place_of(address):
                at = addresses == address
                data[at], is_set[at] = self._memory(place, address, ctype.size, thread, times[at])
        return data, is_set

    def _memory(
        self, place: Place, address: int, size: int, thread: int, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        data, is_set = np.zeros((len(times), size), np.uint8), np.zeros((len(times), size), bool)
        depth, offset = divmod(address - place.origin, 1 << DEPTH_SHIFT)
        if (backing := self.outcome.memory.backings.get(place.tag)) and place.holds(address):
            given = backing.original[offset - backing.skew :][:size]
            data[:, : given.size], is_set[:, : given.size] = given, True
        starts = {Space.GLOBAL: address, Space.LOCAL: frame_start(thread, depth) + offset}
        self.stores(place.space).apply(starts.get(place.space, offset), times, data, is_set)
        return data, is_set

    def _own_bytes(self, variable: Local, thread: int, times: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        size = variable.type.size
        data, is_set = np.zeros((len(times), size), np.uint8), np.zeros((len(times), size), bool)
        if variable.depot:
            name, offset = variable.depot
            depot = next(place for place in self.outcome.program.local if place.name == name)
            return self._memory(depot, depot.address + offset + (depth << DEPTH_SHIFT), size, thread, times)
        if variable.parameter:
            place = next(each for each in self.outcome.program.parameters if each.name == variable.parameter)
            return self._memory(place, place.address, size, thread, times)
        if variable.constant is not None:
            data[:], is_set[:] = list((variable.constant % 256**size).to_bytes(size, "little")), True
        elif size <= 16:
            rows, assigned = self.of_thread(variable, thread, depth)
            counts = assigned.searchsorted(times)
            is_set[counts > 0] = True
            data[counts > 0] = self.taped_bytes(rows[counts[counts > 0] - 1], thread % 32, 0, size)
        return data, is_set

    def contents(self, array: NamedArray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for a shared array."""
        return self._memory(array.place, array.place.address, array.length * array.itemsize, 0, times)

    def pointer_text(self, address: int, target: CType) -> str:
        """`x + 17`, counted in what it points to."""
        place = self.outcome.memory.place_of(address)
        if not place:
            return hex(address) if address else "nullptr"
        rank, own = place.unmapped(address)
        if rank is not None and rank < self.outcome.job.cluster_size:
            return f"{self.pointer_text(own, target)} in rank {rank}"
        array = self.array(place.tag)
        name, byte = "&" * (not array.shape and not array.is_argument) + array.name, array.byte(address)
        steps, rest = divmod(abs(byte), target.size or 1)
        distance = f"{abs(byte)} bytes" if rest or not target.size else steps
        return f"{name} {'-' if byte < 0 else '+'} {distance}" if byte else name

    def text(self, data: np.ndarray, is_set: np.ndarray, ctype: CType) -> str:
        """A number or a pointer, or `?` if it has not been set."""
        if not is_set.any():
            return "?"
        value = np.ascontiguousarray(data).view(dtype_of(ctype))[0]
        if isinstance(ctype, Pointer):
            return self.pointer_text(int(value), ctype.target)
        names = (name for name, number in getattr(ctype, "enumerators", ()) if number == value)
        return next(names, None) or number_text(value)


def number_text(value: np.generic) -> str:
    if value.dtype.names:
        return "{" + ", ".join(f"{name}={number_text(value[name])}" for name in value.dtype.names) + "}"  # type: ignore[index]
    if isinstance(value, np.ndarray):
        return "{" + ", ".join(map(number_text, value)) + "}"
    if value.dtype.kind == "b":
        return str(value).lower()
    return str(value) if value.dtype.kind in "iu" or isinstance(value, np.void) else f"{value.item():.6g}"


class Stores:
    """Every store to one space, cut into cells of the same size and sorted by cell, then time."""

    def __init__(self, recording: Recording, rows: np.ndarray) -> None:
        widths = recording.rows["width"][rows]
        self._size = size = int(widths.min(initial=4))
        cells, sources, data = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], [np.zeros((0, size), np.uint8)]
        for width in np.unique(widths).tolist():
            alike = rows[widths == width]
            which, lanes = np.nonzero(lanes_of(recording.rows["mask"][alike]))
            cells.append((recording.position(alike[which], lanes)[:, None] // size + np.arange(width // size)).ravel())
            sources.append(np.repeat(alike[which] * 32 + lanes, width // size))
            data.append(recording.taped_bytes(alike[which], lanes, 1, width).reshape(-1, size))
        cell, source = np.concatenate(cells), np.concatenate(sources)
        order = np.lexsort((source, cell))
        self._cells, ranks = np.unique(cell[order], return_inverse=True)
        self._sources, self._data = source[order], np.concatenate(data)[order]
        self._end = int(recording.rows["time"][rows].max(initial=0)) + 1
        self._keys = ranks * self._end + recording.rows["time"][self._sources // 32]

    def _latest(self, start: int, size: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first bytes of the written cells in a range, and [time, cell]: the entry of its last store, or -1."""
        ranks = np.arange(*self._cells.searchsorted([start // self._size, -(-(start + size) // self._size)]))
        entries = self._keys.searchsorted(ranks * self._end + np.minimum(times, self._end)[:, None]) - 1
        return self._cells[ranks] * self._size, np.where(self._keys[entries] // self._end == ranks, entries, -1)

    def apply(self, start: int, times: np.ndarray, data: np.ndarray, is_set: np.ndarray) -> None:
        """Put into uint8[time, byte] whatever was stored from `start` onwards before each time."""
        firsts, entries = self._latest(start, data.shape[1], times)
        time, cell = np.nonzero(entries >= 0)
        for byte in range(self._size):
            at = firsts[cell] - start + byte
            inside = (at >= 0) & (at < data.shape[1])
            data[time[inside], at[inside]] = self._data[entries[time, cell][inside], byte]
            is_set[time[inside], at[inside]] = True

    def writers(self, start: int, size: int, time: int) -> dict[tuple[int, int], range]:
        """For the row and lane of each store that some bytes come from, the positions of those bytes."""
        firsts, entries = self._latest(start, size, np.array([time]))
        found: dict[tuple[int, int], range] = {}
        for first, entry in zip(firsts.tolist(), entries[0].tolist()):
            if entry >= 0:
                key = divmod(int(self._sources[entry]), 32)
                low = found[key].start if key in found else max(first, start)
                found[key] = range(low, min(first + self._size, start + size))
        return found
