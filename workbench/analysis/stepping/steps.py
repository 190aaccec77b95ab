"""`Steps`: one block of a traced launch, replayed line by line."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...c_types import Array, CType, Pointer, Struct, dtype_of, leaves
from ...compiler.debug_build import Local
from ...display import Displayable, from_views
from ...errors import ArgumentError, Finding
from ...simulator.core.codes import Access, Keep, Space
from ...simulator.memory.addresses import RESERVED_SHARED_BYTES
from ..findings.naming import NamedArray
from ..findings.source_map import Line
from ..phrases import counted, is_positive_integer, listed, position, suggestion
from .probes import Probe, Role, Site
from .recording import NEVER, Recording, lanes_of, value_type
from .replay import Replayer, Wanted

_ALL_SPACES = (Space.LOCAL, Space.SHARED, Space.GLOBAL, Space.CONST)


def stores_of(probe: Probe) -> Keep:
    """Arguments go through local memory too, but are no variable's."""
    is_store = probe.role is Role.ITSELF and not probe.site.instruction.opcode.startswith("st.param")
    return Keep.STORES if is_store else Keep(0)


def _stepping(variables: set[Local] | None = None) -> Wanted:
    """For some variables, or for the view."""

    def wanted(probe: Probe) -> int:
        if probe.role is Role.ITSELF:
            shows_loads = variables is None and "param" not in probe.site.instruction.modifiers
            return stores_of(probe) | (Keep.LOADS * shows_loads)
        is_assignment = probe.role is Role.ASSIGNMENT and (variables is None or probe.variable in variables)
        return Keep.REGISTERS * (is_assignment or probe.role in (Role.LINE, Role.END))

    return wanted


def visible(site: Site) -> dict[str, Local]:
    return site.body.visible(site.position, site.last_line)


def is_kept(variable: Local, recording: Recording) -> bool:
    return variable.is_pinned or bool(recording.pcs(variable))


def _typed(data: np.ndarray, is_set: np.ndarray, dtype: np.dtype) -> np.ma.MaskedArray:
    """From uint8[..., byte]. A struct's fields are masked one by one."""

    def fill(mask: np.ndarray, flags: np.ndarray) -> None:
        for name in flags.dtype.names or ():
            fill(mask[name], flags[name])
        if not flags.dtype.names:
            mask[...] = flags[..., None].copy().view(np.uint8).min(axis=-1) == 0

    shape = (*data.shape[:-1], *dtype.shape)
    values, flags = (
        np.ascontiguousarray(each).view(dtype.base).reshape(shape) for each in (data, is_set.view(np.uint8))
    )
    mask = np.ma.make_mask_none(shape, dtype.base)
    fill(mask, flags)
    return np.ma.array(values.astype(_maskable(dtype.base), copy=False), mask=mask)


def _maskable(dtype: np.dtype) -> np.dtype:
    """NumPy's fill value for a masked struct fits no float of under 32 bits, so such fields are widened."""

    def widened(part: np.dtype) -> np.dtype:
        return np.dtype(np.float32) if "float" in part.name and part.itemsize < 4 else _maskable(part)

    fields = [(name, widened(dtype[name].base), dtype[name].shape) for name in dtype.names or ()]
    return dtype if all(part == dtype[name].base for name, part, _ in fields) else np.dtype(fields)


class Steps(Displayable):
    """One block, replayed line by line: `values` follows a variable, and `shared` a shared array."""

    _view = "steps:picture"

    def __init__(self, replayer: Replayer, block: int, findings: Sequence[Finding] = ()) -> None:
        self._replayer, self.block, self.findings = replayer, block, findings
        self.kernel_name = replayer.listing.kernel_name
        self.grid, self.block_shape = replayer.job.grid, replayer.job.block
        self.threads, self.warp_count = replayer.threads, -(-replayer.threads // 32)
        self._sites = [site for sites in replayer.probed.sites.values() for site in sites if not site.is_plumbing]
        self.sources = replayer.probed.sources  # the lines of each of the user's files, by `Line.file`
        self.notes = list(replayer.notes)
        self._warp: WarpSteps | None = None

    def warp(self, index: int) -> "WarpSteps":
        """Only the latest is kept, since a long loop takes much memory."""
        if not 0 <= index < self.warp_count:
            raise ArgumentError(f"There is no warp {index}: a block has {counted(self.warp_count, 'warp')}.")
        if self._warp is None or self._warp.index != index:
            self._warp = WarpSteps(self._replayer, self.block, index)
        return self._warp

    def show(self, line: int, visit: int = 0, thread: int = 0, file: str = "") -> Displayable:
        """The stepping view, opened where a thread has just run a line: for the first time, or at another `visit`."""
        return from_views("steps:Moment")(self, line, visit, thread, file)

    def lines_of(self, file: str) -> set[int]:
        """Those that have code of this kernel."""
        return {site.line.number for site in self._sites if site.line and site.line.file == file}

    def values(self, name: str, line: int, file: str = "") -> np.ma.MaskedArray:
        """[visit, thread]: a variable each time that a thread finishes a line of the cell, or of the header `file`.

        It is masked where a thread made fewer visits, or has not set the variable. `p.x` names a struct's field.
        An array adds its own axes, and a pointer reads as text: `x + 17`.
        """
        root, _, path = name.partition(".")
        variables = self._variables(root, line, file)
        ctype, part = _field(next(iter(variables.values())), path)
        is_reference = any(value_type(each) is not each.type for each in variables.values())
        spaces = _ALL_SPACES if is_reference else [Space.LOCAL] * any(each.depot for each in variables.values())
        recording_of = self._replayer.by_warp(self.block, _stepping(set(variables.values())), spaces)
        if not any(is_kept(each, recording_of(0)) for each in variables.values()):
            raise ArgumentError(f"{root} cannot be shown: the compiler does not say where it is kept.")
        columns = [_visits(recording_of(thread // 32).whole(), thread, variables) for thread in range(self.threads)]
        shape = max(len(data) for data, _ in columns), self.threads, ctype.size
        data, is_set = np.zeros(shape, np.uint8), np.zeros(shape, bool)
        for thread, (own, own_is_set) in enumerate(columns):
            data[: len(own), thread], is_set[: len(own), thread] = own[:, part], own_is_set[:, part]
        values = _typed(data, is_set, dtype_of(ctype))
        if not isinstance(ctype, Pointer):
            return values
        addresses, which = np.unique(values.data, return_inverse=True)
        texts = np.array([recording_of(0).pointer_text(int(address), ctype.target) for address in addresses], str)
        return np.ma.array(texts[which].reshape(values.shape), mask=values.mask)

    def _variables(self, name: str, line: int, file: str) -> dict[Site, Local]:
        """What a name means at each instruction of a line."""
        if file not in self.sources:
            raise ArgumentError(f"This kernel has no code from {file}.{suggestion(file, self.sources)}")
        if not is_positive_integer(line):
            raise ArgumentError(f"line must be a line's number, not {line!r}.")
        own = [(site, site.line.number) for site in self._sites if site.line and site.line.file == file]
        sites = [site for site, number in own if number <= line <= site.last_line]
        if not sites:
            numbers = sorted(self.lines_of(file), key=lambda number: abs(number - line))[:2]
            raise ArgumentError(
                f"{self.kernel_name} runs no code on {Line(file, line, '')}. "
                + f"The nearest are on {listed(sorted(numbers))}." * bool(numbers)
            )
        seen = [(site, visible(site)) for site in sites]
        found = {site: names[name] for site, names in seen if name in names}
        if not found:
            known = list(dict.fromkeys(each for _, names in seen for each in names))
            advice = " ".join(self.notes) or f"There is: {', '.join(known) or 'none'}."
            advice = f'For a shared array, use steps.shared("{name}").' if name in self.shared_names else advice
            raise ArgumentError(f"There is no variable {name} on {sites[0].line}.{suggestion(name, known)} {advice}")
        # A template's instantiations share their lines.
        if len({dtype_of(value_type(variable)) for variable in found.values()}) > 1:
            raise ArgumentError(f"{name} has several types on {sites[0].line}, one for each use of its template.")
        return found

    @cached_property
    def _shared_stores(self) -> Recording:
        def wanted(probe: Probe) -> int:
            return Keep.REGISTERS if probe.role is Role.END else stores_of(probe)

        return self._replayer.record(self.block, wanted, [Space.SHARED]).whole()

    @property
    def shared_names(self) -> list[str]:
        return list(_shared_arrays(self._shared_stores))

    def shared(self, name: str) -> np.ndarray:
        """[barrier, ...]: a shared array at each block barrier, and last at the block's end. What is unset reads 0."""
        return self.shared_by_phase(name).data

    def shared_by_phase(self, name: str, phases: list[int] | None = None) -> np.ma.MaskedArray:
        """The same, masked where nothing has been stored: at the end of each phase, or of the given ones."""
        recording = self._shared_stores
        arrays = _shared_arrays(recording)
        if name not in arrays:
            known = ", ".join(arrays) or "none"
            raise ArgumentError(
                f"{self.kernel_name} uses no shared array {name}.{suggestion(name, arrays)} It has: {known}."
            )
        rows = recording.rows
        wanted = np.arange(rows["phase"].max(initial=0) + 1) if phases is None else phases
        times = np.append(rows["time"], NEVER)[rows["phase"].searchsorted(wanted, "right")]
        return contents(recording, arrays[name], times)

    def __repr__(self) -> str:
        warp = self.warp(0)
        heading = f"Steps of {self.kernel_name}, block {position(self.block, self.grid)}"
        usage = 'Follow a variable with steps.values("name", line=N), or a shared array with steps.shared("name").'
        lines = [f"{heading}: {counted(self.warp_count, 'warp')}; the first takes {counted(len(warp), 'step')}.", usage]
        lines += [finding.message for finding in self.findings[:1]]
        return "\n".join([*lines, *(f"Note: {note}" for note in [*self.notes, *warp.notes])])


def _field(variable: Local, path: str) -> tuple[CType, slice]:
    fields = {each.name: each for each in leaves(value_type(variable)) if each.name and not each.bits}
    if not path:
        return value_type(variable), slice(None)
    if path not in fields:
        raise ArgumentError(f"{variable.name} has no field {path}. It has: {', '.join(fields) or 'none'}.")
    return fields[path].type, slice(fields[path].offset, fields[path].offset + fields[path].type.size)


def _visits(recording: Recording, thread: int, variables: dict[Site, Local]) -> tuple[np.ndarray, np.ndarray]:
    """A variable's bytes as a thread leaves a line, each time: for another line of the same call, or by returning."""
    rows, times = recording.of_thread(Role.LINE, thread)
    pcs, nesting = recording.rows["pc"][rows], recording.nesting(rows)
    ids, found = np.append(recording.line_ids[pcs], -1), []
    at_sites = {pc: variable for site, variable in variables.items() for pc in recording.pcs((Role.LINE, site))}
    is_there = np.isin(pcs, list(at_sites))
    for level in np.unique(nesting[is_there]):
        outer = np.append(np.flatnonzero(nesting <= level), len(rows))  # without the steps inside its calls
        here, following = outer[:-1], outer[1:]
        is_last = is_there[here] & (nesting[here] == level)
        is_last &= (ids[following] != ids[here]) | (np.append(nesting, -1)[following] != level)
        for pc in np.unique(pcs[here[is_last]]).tolist():
            ends = np.append(times, NEVER)[following[is_last & (pcs[here] == pc)]]
            found.append((ends, *recording.read(at_sites[pc], thread, ends, int(level) >> 10)))
    if not found:
        return recording.read(next(iter(variables.values())), thread, times[:0], 0)
    ends, data, is_set = map(np.concatenate, zip(*found))
    order = np.argsort(ends, kind="stable")
    return data[order], is_set[order]


def _shared_arrays(recording: Recording) -> dict[str, NamedArray]:
    own = (place for place in recording.outcome.program.shared if place.offset >= RESERVED_SHARED_BYTES)
    arrays = (recording.names.array(place.tag) for place in own)
    return {array.name: array for array in arrays if array}


def module_arrays(recording: Recording) -> dict[str, NamedArray]:
    """The user's `__constant__` and `__device__` variables that a tape has accesses to."""
    tags = np.unique(recording.rows["tag"][recording.rows["width"] > 0]).tolist()
    places = (recording.outcome.memory.places[tag] for tag in tags)
    own = (each for each in places if each.space != Space.SHARED and each.name in recording.names.listing.variables)
    return {array.name: array for array in (recording.array(place.tag) for place in own)}


def contents(recording: Recording, array: NamedArray, times: np.ndarray) -> np.ma.MaskedArray:
    """[time, ...] of an array that is no argument."""
    return _typed(*recording.contents(array, times), np.dtype((recording.dtype(array), array.shape)))


class Step(NamedTuple):
    """A warp has just run a line, or the part of it up to a call."""

    line: Line
    function: str
    nesting: int  # greater inside a call
    active: np.ndarray  # bool[32]: the lanes that ran it
    phase: int  # block barriers passed before it


class Row(NamedTuple):
    """A variable, a field or an element, in each lane."""

    name: str
    type: str
    texts: list[str]  # "?" where it is not set
    changed: np.ndarray  # bool[32]: by this step


class WarpSteps:
    """One warp's steps, in the order simulated. Everything is as it was just after a step."""

    def __init__(self, replayer: Replayer, block: int, index: int) -> None:
        self.index, self.lanes = index, min(32, replayer.threads - 32 * index)
        self._replayer, self._array_at_start = replayer, cache(partial(replayer.array_at_start, block))
        self._recording = recording = replayer.record(block, _stepping(), _ALL_SPACES, index)
        rows = recording.of_warp(Role.LINE, index)
        ids, nesting = recording.line_ids[recording.rows["pc"][rows]], recording.nesting(rows)
        firsts = np.flatnonzero(np.diff(ids, prepend=-1) | np.diff(nesting, prepend=-1))
        self._rows, self._last_rows = rows[firsts], rows[np.append(firsts, len(rows))[1:] - 1]
        self._masks = np.bitwise_or.reduceat(recording.rows["mask"][rows], firsts)
        self._nesting, self._phases = nesting[firsts], recording.rows["phase"][self._rows]
        ends = recording.rows["time"][recording.of_warp(Role.END, index)]
        end = ends[-1] if len(ends) and len(rows) and ends[-1] > recording.rows["time"][rows[-1]] else NEVER
        self._times = np.append(recording.rows["time"][self._rows], end)  # step n lies between times n and n + 1
        cut = f"The replay was cut short, so only the first {counted(len(self), 'step')} of this warp can be shown."
        self.notes = [cut] * recording.is_cut_short

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, step: int) -> Step:
        site = self._recording.probe(self._rows[step]).site
        assert site.line
        return Step(
            site.line, site.body.name, int(self._nesting[step]), lanes_of(self._masks[step]), int(self._phases[step])
        )

    def _nearest(self, step: int, direction: int, is_stop: np.ndarray) -> int:
        stops = np.flatnonzero(is_stop)
        ahead = stops[stops > step] if direction > 0 else stops[stops < step][::-1]
        return int(ahead[0]) if len(ahead) else max(len(self) - 1, 0) * (direction > 0)

    def over(self, step: int, direction: int = 1) -> int:
        """The next step forward (1) or back (-1) that is not inside a call. With none, the last or the first."""
        return self._nearest(step, direction, self._nesting <= self._nesting[step])

    def to_barrier(self, step: int, direction: int = 1) -> int:
        """The next step that passed a block barrier."""
        return self._nearest(step, direction, np.diff(self._phases) > 0)

    def visits(self, line: int, file: str = "", lane: int | None = None) -> np.ndarray:
        """The steps in which a lane, or any, ran a line."""
        lines = [probe.site.line if probe else None for probe in self._recording.probes]
        is_there = np.array([each is not None and each[:2] == (file, line) for each in lines])
        steps = np.flatnonzero(is_there[self._recording.rows["pc"][self._rows]])
        return steps if lane is None else steps[(self._masks[steps] >> lane) & 1 == 1]

    @cached_property
    def has_calls(self) -> bool:
        return bool(self._nesting.any())

    def variables(self, step: int, most_elements: int = 16) -> list[Row]:
        """Those in scope, in the order declared. A struct has a row for each field, and an array for each element."""
        recording, row, table = self._recording, self._last_rows[step], []
        times, depth = self._times[step : step + 2], int(recording.rows["depth"][row])
        for variable in visible(recording.probe(row).site).values():
            if is_kept(variable, recording) and not _is_group(value_type(variable)):
                threads = range(32 * self.index, 32 * self.index + self.lanes)
                data, is_set = np.stack([recording.read(variable, thread, times, depth) for thread in threads], axis=2)
                for name, ctype, offset in islice(_parts(variable.name, value_type(variable), 0), most_elements):
                    part, flags = (each[:, :, offset : offset + ctype.size] for each in (data, is_set))
                    texts = [recording.text(*each, ctype) for each in zip(part[1], flags[1])]
                    changed = ((part[0] != part[1]) | (flags[0] != flags[1])).any(axis=1)
                    table.append(Row(name, ctype.name, texts, changed))
        return table

    @cached_property
    def arrays(self) -> dict[str, NamedArray]:
        """The shared ones, the module's, and then the arguments."""
        recording = self._recording
        given = zip(self._replayer.job.buffers, recording.outcome.memory.buffer_places)
        arguments = {each.name: NamedArray(each.name, each.data.shape, each.data.itemsize, at) for each, at in given}
        return _shared_arrays(recording) | module_arrays(recording) | arguments

    def array(self, name: str, step: int) -> tuple[np.ma.MaskedArray, np.ndarray]:
        """An array's contents, masked where unset, and which elements any warp has changed since the last step."""
        recording, times, array = self._recording, self._times[step : step + 2], self.arrays[name]
        if name in (arguments := [buffer.name for buffer in self._replayer.job.buffers]):
            given = self._array_at_start(arguments.index(name))
            data, dtype = np.tile(given.reshape(-1).view(np.uint8), (2, 1)), np.dtype((given.dtype, given.shape))
            is_set = np.ones(data.shape, bool)
            recording.stores(Space.GLOBAL).apply(array.place.address, times, data, is_set)
        else:
            (data, is_set), dtype = recording.contents(array, times), np.dtype((recording.dtype(array), array.shape))
        changed = ((data[0] != data[1]) | (is_set[0] != is_set[1])).reshape(*dtype.shape, dtype.base.itemsize)
        return _typed(data[1], is_set[1], dtype), changed.any(axis=-1)

    def reads(self, name: str, step: int) -> np.ndarray:
        """The flat indices of the elements of an array that this warp read in a step."""
        recording, array = self._recording, self.arrays[name]
        first, stop = recording.rows["time"].searchsorted(self._times[step : step + 2])
        rows = recording.rows[first:stop]
        rows = rows[(rows["tag"] == array.place.tag) & (rows["access"] == Access.READ) & (rows["width"] > 0)]
        starts = recording.planes[rows["first_plane"]].astype(np.int64) - array.place.offset
        steps = np.arange(0, rows["width"].max(initial=0), array.itemsize)
        is_read = lanes_of(rows["mask"])[..., None] & (steps < rows["width"][:, None, None])
        return np.unique((starts[..., None] + steps)[is_read] // array.itemsize)


def _is_group(ctype: CType) -> bool:
    """Whether it is a handle of cooperative groups, whose fields tell a user nothing."""
    return any(each.name.startswith("_data.coalesced.") for each in leaves(ctype))


def _parts(name: str, ctype: CType, offset: int) -> Iterator[tuple[str, CType, int]]:
    if isinstance(ctype, Array):
        for index in range(ctype.length or 0):
            yield from _parts(f"{name}[{index}]", ctype.element, offset + index * ctype.element.size)
    elif isinstance(ctype, Struct):
        for field in ctype.fields:
            yield from () if field.bits else _parts(f"{name}.{field.name}", field.type, offset + field.offset)
    elif ctype.size:
        yield name, ctype, offset
