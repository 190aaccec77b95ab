"""Follow a value backwards on a tape: through registers, calls, shuffles and memory, but not addresses or branches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from ...ptx.syntax import TYPE_BITS, Address, Function, Instruction, Operand, Register, Symbol
from ...simulator import arithmetic
from ...simulator.core.codes import Access, Keep, Space
from ...simulator.core.recording import VISITOR_PC
from ...simulator.decode.idioms import registers_in
from ...simulator.memory.addresses import symbols_in
from ...simulator.operands import flattened, planes_for
from ..findings.naming import NamedArray
from ..phrases import position
from .probes import Probe, Probed, Role, Site, results_of, taped_registers
from .recording import NEVER, Recording, lanes_of
from .replay import Replayer
from .steps import stores_of

COPIES = ("mov", "ld", "ldu", "st", "shfl", "selp", "cp")  # what comes out of these went in
_POOLS_LANES = ("vote", "match", "redux")
_INVOLVES_OTHERS = ("atom", "red", "shfl", *_POOLS_LANES, "bar", "barrier")
_TENSOR_CORE = "a tensor core, whose operands are not followed"
_ATOMIC = "an atomic, so what was there before, from any thread, is not followed"
_STOPS = {
    **dict.fromkeys(("mma", "wmma", "wgmma", "ldmatrix", "stmatrix", "movmatrix"), _TENSOR_CORE),
    **dict.fromkeys(("atom", "red"), _ATOMIC),
    **dict.fromkeys(("tex", "tld4", "suld"), "a texture or surface, whose texels are not followed"),
    "cp": "a bulk copy (TMA), whose source is not followed",
    **dict.fromkeys(("bar", "barrier"), "a barrier's vote, whose voters are not followed"),
}
_WHOLE, _UPDATE = range(1 << 10), range(-1, 0)  # parts: everything, and what an atomic stores rather than returns


class Node(NamedTuple):
    """One thread's run of an instruction, and the bytes of its results (or of what it stored) that matter."""

    site: Site
    thread: int
    time: int
    depth: int
    part: range


class Read(NamedTuple):
    """Bytes that a load took from memory which its own block had not written."""

    array: NamedArray
    offsets: range
    data: bytes
    dtype: np.dtype | None  # of an element
    is_as_given: bool  # or else another block wrote them


class Stop(NamedTuple):
    reason: str


Source = Node | Read | Stop


def _size(instruction: Instruction, register: Operand) -> int:
    """Of one element of what an instruction moves."""
    is_access = instruction.name in ("ld", "ldu", "st") or not isinstance(register, Register)
    return max(TYPE_BITS.get(instruction.modifiers[-1] if is_access else register.type, 32) // 8, 1)  # type: ignore[union-attr]


def _overlap(part: range, start: int, size: int) -> range:
    """What some bytes have in common with those from `start`, counted from there."""
    return range(max(part.start - start, 0), min(part.stop - start, size))


def _shifted(part: range, distance: int) -> range:
    return range(part.start + distance, part.stop + distance)


def loaded_type(site: Site, element: np.dtype, size: int) -> np.dtype | None:
    """Of some bytes that a load took. A float is loaded as one, whatever is known of its array."""
    if site.instruction.modifiers[-1] == f"f{8 * size}":
        return np.dtype(f"f{size}")
    return element if element.itemsize == size else None


def value_operands(instruction: Instruction) -> list[Operand]:
    """Those that flow into its result or into memory."""
    operands = instruction.operands[1 : 2 if instruction.name in ("shfl", *_POOLS_LANES) else None]
    return [each for each in flattened(operands) if not isinstance(each, Address)]


def _passed(instruction: Instruction) -> tuple[str, range] | None:
    """The parameter or result that an `ld.param` or `st.param` names, and which bytes of it."""
    if not instruction.opcode.startswith(("ld.param", "st.param")):
        return None
    address, values = instruction.operands[:2] if instruction.name == "st" else instruction.operands[1::-1]
    if not (isinstance(address, Address) and isinstance(address.base, Symbol)):
        return None
    size = _size(instruction, values) * len(flattened([values]))
    return address.base.name, range(address.offset, address.offset + size)


def call_parts(call: Instruction) -> tuple[list[str], str, list[str]]:
    """The names of its results, its callee ("" through a pointer) and its arguments."""
    results, callee, *rest = call.operands if isinstance(call.operands[0], tuple) else ((), *call.operands)
    return [*symbols_in([results])], getattr(callee, "name", ""), [*symbols_in(rest[:1])]


def _formulas(probed: Probed) -> set[str]:
    """The library functions that only compute a number from numbers. Their results are taken to come of them all."""

    @cache
    def is_formula(name: str) -> bool:
        function, sites = probed.build.module.functions[name], probed.sites[name]
        if any(each.is_array for each in (*function.parameters, *function.returns)) or not function.returns:
            return False
        instructions = [site.instruction for site in sites]
        takes_pointer = any(each.opcode in ("ld.param.u64", "ld.param.b64") for each in instructions)
        only_copies = all(each.name in ("mov", "ld", "st", "bra", "ret") for each in instructions)
        return not (takes_pointer or only_copies or any(site.line for site in sites) or involves_others(name, {name}))

    def involves_others(name: str, seen: set[str]) -> bool:
        instructions = [site.instruction for site in probed.sites.get(name, ())]
        callees = {call_parts(each)[1] for each in instructions if each.name == "call"} - seen
        is_own = any(each.name in _INVOLVES_OTHERS for each in instructions)
        return is_own or any(involves_others(callee, seen | callees) for callee in callees)

    return set(filter(is_formula, probed.sites))


class Flow:
    """The values of one block."""

    def __init__(self, replayer: Replayer, block: int) -> None:
        probed = replayer.probed
        self.formulas, self.functions = _formulas(probed), probed.build.module.functions
        sites = [site for name, own in probed.sites.items() if name not in self.formulas for site in own]
        writers: dict[tuple[str, str], list[Site]] = defaultdict(list)  # by function and register
        passers: dict[tuple[str, str], dict[range, list[Site]]] = defaultdict(lambda: defaultdict(list))
        for site in sites:
            for register in results_of(site.instruction):
                writers[site.function.name, register.name].append(site)
            if site.instruction.name == "st" and (passed := _passed(site.instruction)):
                is_result = any(each.name == passed[0] for each in site.function.returns)
                passers[("", "") if is_result else (site.function.name, passed[0])][passed[1]].append(site)
        self._writers = {key: _results(each) for key, each in writers.items()}
        self._passers = {key: {part: _results(each) for part, each in parts.items()} for key, parts in passers.items()}
        self._calls = _results(site for site in sites if site.instruction.name == "call")
        # Most instructions only work out addresses, and need no tape.
        waiting = [site for site in sites if site.instruction.name in ("st", "atom", "red", "cp", "call")]
        kept = set(waiting)
        while waiting:
            site = waiting.pop()
            for register in registers_in(value_operands(site.instruction)):
                fresh = set(writers.pop((site.function.name, register.name), ())) - kept
                kept |= fresh
                waiting += fresh

        def wanted(probe: Probe) -> int:
            if probe.role is not Role.ITSELF:
                return Keep.REGISTERS * (probe.role is not Role.RESULT or probe.site in kept)
            is_load = (probe.site.line or probe.site in kept) and not _passed(probe.site.instruction)
            return stores_of(probe) | (Keep.LOADS * bool(is_load))

        self._given_bytes = cache(replayer.inputs.bytes_of)
        self._recording_of = replayer.by_warp(block, wanted, list(Space))

    def recording(self, thread: int) -> Recording:
        return self._recording_of(thread // 32).whole()

    def last_stores(self, thread: int, address: int, size: int) -> list[Node]:
        """Those that left some bytes of global memory as they ended. `thread` is a likely writer."""
        stores = self._stores(self.recording(thread), Space.GLOBAL, range(address, address + size), NEVER)
        return [node for node, _ in stores]

    def taped(self, node: Node, number: int) -> bytes:
        """One of an instruction's `taped_registers`, in the node's lane."""
        recording, registers = self.recording(node.thread), taped_registers(node.site.instruction)
        row, lane = recording.latest((Role.RESULT, node.site), node.thread, node.time + 1), node.thread % 32
        first = sum(planes_for(each.type) for each in registers[:number])
        if registers[number].type == "pred":
            return bytes([(recording.taped_bytes(row, 0, first, 4).view(np.uint32)[0] >> lane) & 1])
        return recording.taped_bytes(row, lane, first, 4 * planes_for(registers[number].type)).tobytes()

    def value(self, node: Node) -> bytes:
        """The bytes of a register that a node stands for."""
        results = results_of(node.site.instruction)
        size = _size(node.site.instruction, results[0])
        whole = b"".join(self.taped(node, number)[:size] for number in range(len(results)))
        return whole[node.part.start : node.part.stop]

    def sources(self, node: Node) -> list[Source]:
        instruction = node.site.instruction
        name, operands = instruction.name, value_operands(instruction)
        if name in ("ld", "ldu"):
            passed = _passed(instruction)
            return self._received(node, *passed) if passed else self._loaded(node)
        if name in ("st", "mov"):  # each byte goes straight through
            size = _size(instruction, operands[0] if name == "st" or len(operands) > 1 else 0)
            parts = ((each, _overlap(node.part, number * size, size)) for number, each in enumerate(operands))
            return [source for each, part in parts if part for source in self.operand(node, each, part)]
        if name == "call":
            return [source for argument in self.arguments(node) for source in argument]
        if name == "cp" and not instruction.opcode.startswith(("cp.async.bulk", "cp.reduce")):
            return self._loaded(node)
        if name == "shfl":
            is_value = node.part.start < 4
            source = node.thread // 32 * 32 + self.taped(node, len(results_of(instruction)))[0]
            return self.operand(node._replace(thread=source), operands[0], node.part) if is_value else []
        if name == "selp":  # between 1 and 0, it only turns a comparison into a number
            is_first = bool(self.taped(node, 1)[0]) != getattr(operands[2], "negated", False)
            return self.operand(node, operands[2 if operands[:2] == [1, 0] else not is_first])
        if name in _POOLS_LANES:
            recording = self.recording(node.thread)
            mask = recording.rows["mask"][recording.latest((Role.RESULT, node.site), node.thread, node.time + 1)]
            threads = (node.thread // 32 * 32 + np.flatnonzero(lanes_of(mask))).tolist()
            return [each for thread in threads for each in self.operand(node._replace(thread=thread), operands[0])]
        form = arithmetic.form(instruction)
        follows = form or (name in ("atom", "red") and node.part == _UPDATE)
        is_paired = form and all(kind.endswith("x2") for kind in (*form.inputs, *form.outputs))  # half by half
        part = node.part if is_paired else _WHOLE
        found = [source for each in operands if follows for source in self.operand(node, each, part)]
        return [*found, Stop(_STOPS[name])] if name in _STOPS else found

    def operand(self, node: Node, operand: Operand, part: range = _WHOLE) -> list[Source]:
        """What last wrote a register that an instruction reads."""
        if not isinstance(operand, Register):
            return []
        key = self._writers.get((node.site.function.name, operand.name), frozenset())
        writer = self._latest(key, node.thread, node.time, node.depth)
        if writer is None:
            names = (each.name for each in node.site.body.variables if operand.name in dict(each.registers))
            return [Stop(f"{next(names, 'a variable')}, which had not been set")]
        results = results_of(writer.site.instruction)
        size, number = _size(writer.site.instruction, operand), [each.name for each in results].index(operand.name)
        return [writer._replace(part=_shifted(_overlap(part, 0, size), number * size))]

    def arguments(self, call: Node) -> list[list[Source]]:
        function = call.site.function.name
        return [
            self._given(call, (function, name), _WHOLE, call.depth) for name in call_parts(call.site.instruction)[2]
        ]

    def _latest(self, key: frozenset, thread: int, time: int, depth: int) -> Node | None:
        recording = self.recording(thread)
        if (row := recording.latest(key, thread, time, depth)) < 0:
            return None
        return Node(recording.probe(row).site, thread, int(recording.rows["time"][row]), depth, _WHOLE)

    def _given(self, node: Node, name: tuple[str, str], part: range, depth: int, since: int = 0) -> list[Source]:
        """The `st.param`s of some bytes."""
        found: list[Source] = []
        for stored, key in self._passers.get(name, {}).items():
            common = _overlap(part, stored.start, len(stored))
            if common and (store := self._latest(key, node.thread, node.time, depth)) and store.time > since:
                found.append(store._replace(part=common))
        return found

    def _received(self, node: Node, name: str, loaded: range) -> list[Source]:
        function: Function = node.site.function
        part, parameters = _shifted(node.part, loaded.start), [each.name for each in function.parameters]
        if name in parameters:
            call = None if function.is_entry else self._latest(self._calls, node.thread, node.time, node.depth - 1)
            if call is None:
                return []
            argument = call_parts(call.site.instruction)[2][parameters.index(name)]
            return self._given(call, (call.site.function.name, argument), part, call.depth)
        call = self._latest(self._calls, node.thread, node.time, node.depth)
        if call and call_parts(call.site.instruction)[1] in self.formulas:
            return [call]
        return self._given(node, ("", ""), part, node.depth + 1, call.time) if call else []

    def _loaded(self, node: Node) -> list[Source]:
        recording, lane, found = self.recording(node.thread), node.thread % 32, list[Source]()
        rows, times = recording.of_thread((Role.ITSELF, node.site), node.thread)
        before = recording.latest((Role.RESULT, node.site), node.thread, node.time)
        rows = rows[slice(*times.searchsorted([recording.rows["time"][before] if before >= 0 else 0, node.time]))]
        for number, row in enumerate(rows[recording.rows["access"][rows] == Access.READ].tolist()):
            access, start = recording.rows[row], recording.position(row, lane)
            part = _overlap(node.part, number, int(access["width"]))  # a short cp.async goes a byte at a time
            place = recording.outcome.memory.places[access["tag"]]
            if stop := _crosses_blocks(recording, row, lane, _shifted(part, start)):
                found.append(stop)
                continue
            stores = list(self._stores(recording, place.space, _shifted(part, start), int(access["time"])))
            found += (store for store, _ in stores)
            if sum(len(stored) for _, stored in stores) < len(part):
                found += self._unwritten(recording, row, lane, part)
        is_refused = not len(rows) and node.site.instruction.name != "cp"
        return [Stop("a bad access, which the simulator answers with 0")] if is_refused else found

    def _stores(self, recording: Recording, space: Space, positions: range, time: int) -> Iterator[tuple[Node, range]]:
        for (row, lane), stored in recording.stores(space).writers(positions.start, len(positions), time).items():
            site, at = recording.probe(row).site, int(recording.rows["time"][row])
            warp = int(recording.rows["warp"][row])
            part = _shifted(stored, -recording.position(row, lane))
            part = _UPDATE if site.instruction.name in ("atom", "red") else part
            own = self.recording(32 * warp)
            results = own.of_warp((Role.RESULT, site), warp)
            after = results[results.searchsorted(own.rows["time"].searchsorted(at)) :][:1]
            at, depth, mask = own.rows[["time", "depth", "mask"]][after[0]].tolist() if len(after) else (at, 0, 0)
            if not (mask >> lane) & 1:  # a bulk copy's lanes are only pieces: name a thread that issued it
                lane = int(np.argmax(lanes_of(mask)))
            yield Node(site, 32 * warp + lane, at, depth, part), stored

    def _unwritten(self, recording: Recording, row: int, lane: int, part: range) -> list[Source]:
        array, address = recording.accessed(row, lane)
        if array.place.space in (Space.SHARED, Space.LOCAL):
            return [Stop(f"{array.element(address + part.start)}, which had not been set")]
        if array.place.space == Space.PARAMETER:
            return []
        offsets = _shifted(part, array.byte(address))
        data = recording.taped_bytes(row, lane, 1, part.stop)[part.start :].tobytes()
        given = self._given_bytes(array.place)
        dtype = loaded_type(recording.probe(row).site, recording.dtype(array), array.itemsize)
        is_as_given = given is None or data == given[offsets.start : offsets.stop].tobytes()
        return [Read(array, offsets, data, dtype, is_as_given)]


def _crosses_blocks(recording: Recording, row: int, lane: int, positions: range) -> Stop | None:
    """Where a load ends the search, if another block of the cluster holds or wrote its bytes."""
    job, access = recording.outcome.job, recording.rows[row]
    if job.cluster_size == 1 or recording.outcome.memory.places[access["tag"]].space != Space.SHARED:
        return None
    array, address = recording.accessed(row, lane)
    if access["peer"]:
        owner = position(int(access["peer"]) - 1, job.grid)
        return Stop(f"{array.element(address)}, in the shared memory of block {owner}, which is not followed")
    writers = recording.stores(Space.SHARED).writers(positions.start, len(positions), int(access["time"]))
    if any(recording.rows["pc"][store] == VISITOR_PC for store, _ in writers):
        return Stop(f"{array.element(address)}, where another block of the cluster had written")
    return None


def _results(sites: Iterable[Site]) -> frozenset[tuple[Role, Site]]:
    return frozenset((Role.RESULT, site) for site in sites)
