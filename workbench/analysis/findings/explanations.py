"""The words for bad accesses, divergence and deadlock. Each function explains one cause, from its events."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...simulator import events as ev
from ...simulator.core.codes import (
    GRID_BARRIER_TAG,
    MOST_DEPTH,
    NULL_PAGE,
    PEER_BITS,
    Access,
    Flag,
    OpKind,
    Space,
    Waits,
)
from ...simulator.memory.address_space import State
from ..phrases import counted, listed, position
from .naming import NamedArray, Names
from .source_map import Line

VERBS = {Access.READ: "reads", Access.WRITE: "writes", Access.ATOMIC: "atomically updates"}
_SUBSCRIPTED = re.compile(r"([A-Za-z_][\w.]*)\s*(?:\[|->)|(?:^|[=(,;{])\s*\*\s*([A-Za-z_]\w*)")


class Explanation(NamedTuple):
    kind: str
    title: str
    sentences: list[str]
    pcs: list[int]  # whose lines to show, the most telling first
    declarations: Sequence[Line] = ()  # to show as well


def who(names: Names, event: ev.Event) -> str:
    return names.thread(event.thread, event.block)


def on(names: Names, event: ev.Event) -> str:
    array = names.array(event.tag, event.pc)
    if array is None:
        return f"address {event.address % 2**64:#x}"
    job, whose = names.outcome.job, ""
    if array.place.space == Space.SHARED and job.cluster_size > (event.rank or 0) and job.cluster_size > 1:
        whose = f" of block {position(names.owner(event), job.grid)}"
    return f"{array.element(event.address)} ({array.space} memory{whose})"


def _more_accesses(names: Names, events: Sequence[ev.Event], what: str) -> str:
    """How many more times it happened, and to which other arrays. A launch stops at the first, so it cannot say."""
    more = sum(event.count for event in events) - 1
    arrays = dict.fromkeys(array.name for event in events if (array := names.array(event.tag, event.pc)))
    if not more or not names.outcome.job.trace:
        return ""
    return f"{counted(more, 'more access')} {what}" + (f", on {listed(arrays)}. " if len(arrays) > 1 else ". ")


def out_of_bounds(names: Names, events: Sequence[ev.OutOfBounds]) -> Explanation:
    event = events[0]
    array, action = names.array(event.tag, event.pc), f"{who(names, event)} {VERBS[event.access]}"
    title = f"Out of bounds on {on(names, event)}"
    if array is None:
        title, problem, fix = _stray_pointer(names, event, action)
    elif event.rank is not None and event.rank >= (size := names.outcome.job.cluster_size):
        rank = f"rank {event.rank}" + " or more, or below 0" * (event.rank == 2**PEER_BITS - 2)
        problem = f"{action} it in the block of {rank}, but its cluster has {counted(size, 'block')}."
        fix = "Ranks start at 0 in each cluster. Check the one given to map_shared_rank, and the index."
        if not names.outcome.job.cluster:
            fix = "The launch has no clusters: give it their shape, or declare the kernel with __cluster_dims__."
    elif event.rank is not None and names.code["flags"][event.pc] & Flag.OWN_SHARED:
        opcode = names.instructions[event.pc].opcode
        problem = f"{action} it with {opcode}, which reaches only its own block. A GPU stops at it."
        fix = "Reach another block's shared memory with a plain load, store or atomic, or with a .shared::cluster form."
        if opcode.startswith("mbarrier"):
            fix = "Another block's mbarrier takes only arrivals and byte counts: .shared::cluster, with _ for a result."
    elif array.place.state is State.EARLIER_LAUNCH:
        title = f"Stale pointer to {on(names, event)}"
        problem = f"{action} it through a pointer from an earlier launch, and this launch was not given {array.name}."
        fix = "Such a pointer works only in launches that are passed the same array. Pass it again, or keep an index."
    elif array.place.state is State.FREED and 0 <= array.byte(event.address) < array.place.size:
        problem, fix = f"{action} it after it was freed.", "Call free only after the last use."
    elif array.place.space == Space.LOCAL and 0 <= array.byte(event.address) <= array.place.size - event.width:
        title, problem = "Bad pointer to local memory", f"{action} a local variable of a function that has returned."
        fix = "Let the caller declare the array and pass it in."
        if names.code["kind"][event.pc] == OpKind.ATOMIC:
            problem, fix = f"{action} a local variable.", "Atomics work only on global and shared memory."
    else:
        straddles = 0 <= array.index(event.address) < array.place.size // array.itemsize
        problem = f"{action} {f'{event.width} bytes from there' if straddles else 'it'}, but {array.name} has "
        problem += f"{array.extent}."
        fix = "Handle the last few elements one at a time." if straddles else _bounds_fix(names, event, array)
    sentences = [problem, _more_accesses(names, events, "went out of bounds") + fix]
    return Explanation("out-of-bounds", title, sentences, [event.pc for event in events])


def _bounds_fix(names: Names, event: ev.OutOfBounds, array: NamedArray) -> str:
    index = array.index(event.address)
    if 0 < 2**32 - index <= max(array.length, 2**16):
        return f"That is {index - 2**32} as an unsigned number: test the index as an int, before using it."
    if array.place.is_dynamic and index >= 0:
        return (
            f"The launch gave {counted(array.place.size, 'byte')} of dynamic shared memory. "
            "Ask for enough, counted in bytes: kernel[grid, block, shared_bytes]."
        )
    whole = names.outcome.memory.whole_array_at(event.address)
    if array.is_argument and whole and whole.size > array.place.size:
        program = names.outcome.program
        beside = f"{array.name} is a view, and that element is in another part of its array."
        if event.pc >= program.entry and event.pc not in program.address_sources:  # the pointer came from memory
            return f"{beside} Check the index, or if the pointer is from an earlier launch, pass the whole array."
        if start := (array.place.address - whole.address) // array.itemsize:
            return f"{beside} Guard the access, or pass wb.pointer(array, {start}), which reaches all of it."
    if index < 0:
        return "The index is negative: check that it is at least 0 before using it." + (
            " If an int overflowed on the way, compute it as a size_t." * (-index > 2**16)
        )
    if array.place.space != Space.GLOBAL:
        return f"Declare {array.name} larger, or keep the index inside it."
    if index - array.length > max(array.length, 2**16):
        return "The index is far outside: check how it is computed, and any array that it is read from."
    if len(array.shape) == 2 and array.is_argument and min(array.shape) > 1:
        rows, columns = array.shape
        return f"Guard the access: the index should be row * {columns} + column, with row < {rows}, column < {columns}."
    larger = f"pass a larger {array.name}" if array.is_argument else "make the array larger"
    if any(each.keyword == "if" for _, each in names.source.constructs(event.pc)):
        return f"Check that the `if` around it keeps this index below {array.length:,}, or {larger}."
    return f"Guard the access, as in `if (i < n)`, or {larger}."


def _stray_pointer(names: Names, event: ev.OutOfBounds, action: str) -> tuple[str, str, str]:
    if abs(event.address) >= NULL_PAGE:
        problem = f"{action} an address that belongs to no array."
        return f"Out of bounds at {on(names, event)}", problem, "The index is wild, or the pointer was never set."
    known = {array.name for tag in names.outcome.memory.places if (array := names.array(tag))}
    used = (first or second for first, second in _SUBSCRIPTED.findall(names.at(event.pc).text))
    suspects = list(dict.fromkeys(name for name in used if name not in known))
    pointer = suspects[0] if len(suspects) == 1 else "the pointer"
    where = f"{counted(event.address, 'byte')} past " if event.address else ""
    problem = f"{action} {where or 'through '}a null pointer."
    fix = f"Give {pointer} an array, or test it before using it."
    if names.outcome.memory.heap_ran_out:
        fix += " A malloc or new gave null for want of room on the heap, which keeps what earlier launches never freed."
    return "Out of bounds through a null pointer", problem, fix


def misaligned(names: Names, events: Sequence[ev.Misaligned]) -> Explanation:
    event, array = events[0], names.array(events[0].tag, events[0].pc)
    width = event.width
    problem = (
        f"{who(names, event)} {VERBS[event.access]} {width} bytes at once, which needs an address that is a multiple "
        f"of {width}; this one is {counted(event.address % width, 'byte')} past."
    )
    fix = "Use narrower accesses here."
    if array and array.place.address % width:
        fix = f"Declare {array.name} with alignas({width})."
        if array.is_argument:
            fix = f"{array.name} is a view that starts off the boundary: pass a copy, or use narrower accesses."
    elif array and width > array.itemsize:
        fix = f"Start at an index that is a multiple of {width // array.itemsize}, or use narrower accesses."
    sentences = [problem, _more_accesses(names, events, "were misaligned") + fix]
    return Explanation("misaligned", f"Misaligned access to {on(names, event)}", sentences, [e.pc for e in events])


def uninitialized(names: Names, events: Sequence[ev.UnsetRead]) -> Explanation:
    event = events[0]
    group, barrier = ("cluster", "cluster.sync()") if event.rank is not None else ("block", "__syncthreads()")
    fix = f"Shared memory does not start at zero: give each element a value, then {barrier}, before using it."
    problem = f"{who(names, event)} {VERBS[event.access]} it, but no thread of that {group} has written it."
    if names.instructions[event.pc].name == "mbarrier":
        problem = f"{who(names, event)} uses this mbarrier, but no thread of that {group} has initialised it."
        fix = f"Have one thread call mbarrier.init, then {barrier}."
    elif names.outcome.memory.places[event.tag].space == Space.GLOBAL:
        problem = f"{who(names, event)} {VERBS[event.access]} it, but nothing has written it."
        fix = "Device memory does not start at zero: copy to it or set it first."
    sentences = [problem, _more_accesses(names, events, "did the same") + fix]
    return Explanation("uninitialized", f"Uninitialized read of {on(names, event)}", sentences, [e.pc for e in events])


def split_barrier(names: Names, events: Sequence[ev.Divergence]) -> Explanation:
    event = events[0]
    first, second = names.thread(event.other_thread, event.block), names.thread(event.thread)
    line, other_line = names.source.parting_lines(event.other_pc, event.pc)
    problem = f"{first} waits at the barrier on {line}, while {second} waits at another, on {other_line}."
    if line == other_line:
        problem = f"{first} and {second} wait at the barrier on {line}, but not in the same pass or branch."
    if isinstance(event, ev.SkipsBarrier):
        first, second = who(names, event), names.thread(event.other_thread)
        problem = f"{first} waits at the barrier on {other_line}, while {second} goes past it, on to {line}."
    elif isinstance(event, ev.DropsOut):
        first, second = who(names, event), names.thread(event.other_thread)
        problem = f"{first} waits at the barrier on {names.at(event.pc)}, but {second} ends without coming to it."
    fix = "Every thread of a block must reach the same __syncthreads(). Move it out of code that depends on the thread."
    pcs = [pc for each in events for pc in (each.other_pc, each.pc)[isinstance(each, ev.SkipsBarrier) :]]
    return Explanation("barrier-divergence", "Barrier divergence", [problem, fix], pcs)


def wrong_mask(names: Names, events: Sequence[ev.WrongMask]) -> Explanation:
    event = events[0]
    passes = f"{who(names, event)} (lane {event.thread % 32}) passes the mask {event.mask:#010x}"
    other, pcs = f"lane {event.other_thread % 32}", [each.pc for each in events]
    fix = "The mask must name exactly the lanes that make the call, and all of them must pass the same one."
    if isinstance(event, ev.OutsideMask):
        problem = f"{passes}, which leaves out its own lane."
    elif isinstance(event, ev.SkipsCollective):
        line = names.source.parting_lines(event.other_pc, event.pc)[0]
        problem = f"{passes}, which names {other}, but that lane goes past this call, on to {line}."
    elif isinstance(event, ev.ReadsAbsentLane):
        problem = f"{passes} and keeps a value that came from {other}, which takes no part, so it is undefined."
        fix = (
            "Let every lane of the mask take part, with a neutral value if it has no data, and branch or return after."
        )
    else:
        instead = f", with the mask {event.other_mask:#010x}" if event.other_mask not in (0, event.mask) else ""
        problem = f"{passes} and waits for {other}, which is waiting on {names.at(event.other_pc)}{instead}."
        pcs.insert(1, event.other_pc)
    return Explanation("barrier-divergence", "Wrong mask on a warp collective", [problem, fix], pcs)


def partial_warp(names: Names, events: Sequence[ev.PartialWarp]) -> Explanation:
    event = events[0]
    name = names.instructions[event.pc].name
    sentences = [
        f"{who(names, event)} runs {name} without lane {event.other_thread % 32} of its warp, which is undefined.",
        "All 32 lanes must take part: launch whole warps, and let only conditions that a warp shares guard it.",
    ]
    return Explanation("barrier-divergence", "Matrix instruction in part of a warp", sentences, [e.pc for e in events])


def byte_count(names: Names, event: ev.WrongByteCount) -> str:
    array = names.array(event.tag, event.pc)
    barrier = array.element(event.address) if array else "The mbarrier"
    told = f" ({names.at(event.pc)})" if event.pc else ""
    problem = f"expects {counted(event.bytes_expected, 'byte')}{told}, but its copies bring {event.bytes_delivered:,}"
    if event.pc and not event.bytes_expected:  # they may have been meant for a phase that ended without them
        problem = f"gets {counted(event.bytes_delivered, 'byte')} more from its copies than it expects{told}"
    return f"{barrier} {problem}. Give expect_tx the exact total of the bytes copied in that phase."


def wrong_byte_count(names: Names, events: Sequence[ev.WrongByteCount]) -> Explanation:
    event = max(events, key=lambda event: event.bytes_delivered)
    kind, pcs = "deadlock" if event.bytes_expected > event.bytes_delivered else "race", [event.pc, event.other_pc]
    return Explanation(kind, "Wrong expected byte count", [byte_count(names, event)], pcs)


def deadlock(names: Names, events: Sequence[ev.Deadlock | ev.WrongByteCount]) -> Explanation:
    counts = [event for event in events if isinstance(event, ev.WrongByteCount)]
    waits = sorted((e for e in events if isinstance(e, ev.Deadlock)), key=lambda e: e.waits in _PARKED)
    most = 1 if waits[0].tag == GRID_BARRIER_TAG else 4  # the rest wait inside grid.sync() for that one
    sentences = list(dict.fromkeys(_waiter(names, event) for event in waits))[:most]
    sentences.append(byte_count(names, counts[0]) if counts else _deadlock_fix(names, waits[0]))
    return Explanation("deadlock", "Deadlock", sentences, [event.pc for event in (*waits, *counts)])


def _deadlock_fix(names: Names, event: ev.Deadlock) -> str:
    if names.instructions[event.pc].name == "wgmma":
        return "wgmma needs a whole warpgroup: 128 threads, starting at a multiple of 128."
    if event.tag == GRID_BARRIER_TAG:
        return "Some block never comes. Every thread of the grid must call grid.sync() equally often."
    if names.code["kind"][event.pc] == OpKind.CLUSTER_WAIT:
        return "Every thread of a cluster must arrive at its barrier, once before each wait, unless it has ended."
    if names.outcome.starved:
        return (
            "More blocks are waiting to start than a GPU can hold at once, and they cannot start until these end. "
            "Never wait for a later block: split the work into two launches."
        )
    if event.waits == Waits.SPINNING and not event.address:
        return (
            "Check the loop's exit. An unsigned number is never below 0, and a flag that is neither volatile nor "
            "atomic is read only once."
        )
    return _DEADLOCK_FIXES[event.waits]


_PARKED = (Waits.AT_BARRIER, Waits.AT_COLLECTIVE)
_DEADLOCK_FIXES = {
    Waits.SPINNING: "No thread that can still run will change that. Check the loop's exit, and who is meant to end it.",
    Waits.AT_BARRIER: "No other thread can come. Check the barrier's thread count, and who reaches it.",
    Waits.AT_COLLECTIVE: "Those lanes can never come. Check the mask.",
    Waits.ON_MBARRIER: "Nothing else will arrive. Check the count given to mbarrier.init, and the parity waited for.",
}


def _waiter(names: Names, event: ev.Deadlock) -> str:
    others = f" (and {counted(event.waiters - 1, 'other')})" if event.waiters > 1 else ""
    array = names.array(event.tag, event.pc)
    watched = array.element(event.address) if array else ""
    expected, pending = event.arrivals_expected, event.arrivals_pending
    owed = f"has had {expected - pending} of its {counted(expected, 'arrival')}"
    owed = owed if pending else "has had its arrivals, but not the bytes that it expects"
    doing = {
        Waits.SPINNING: f"waits for {watched} to change" if array else "loops for ever, changing nothing",
        Waits.AT_BARRIER: "waits at a barrier for other threads",
        Waits.AT_COLLECTIVE: "waits for other lanes of its warp",
        Waits.ON_MBARRIER: f"waits on {watched}, which {owed if expected else 'was never initialised'}",
    }
    if event.tag == GRID_BARRIER_TAG:
        doing[Waits.SPINNING] = "waits at grid.sync() for the other blocks"
    if names.code["kind"][event.pc] == OpKind.CLUSTER_WAIT:
        doing[Waits.AT_BARRIER] = "waits at the cluster's barrier"
    return f"{who(names, event)}{others}, on {names.at(event.pc)}, {doing[event.waits]}."


_DESCRIBED_TITLES = {"assert": "Assertion failed", "tensor-map": "Bad tensor map", "misaligned": "Misaligned access"}


def described(names: Names, events: Sequence[ev.Described]) -> Explanation:
    event = events[0]
    kind, text = event.kind, event.text
    title = _DESCRIBED_TITLES.get(kind, kind.replace("-", " ").capitalize())
    title += f" at {on(names, event)}" if names.array(event.tag) else ""
    is_copy = names.instructions[event.pc].name == "cp"
    more = sum(each.count for each in events) - 1
    sentences = [f"{who(names, event)} issued this copy.", text] if is_copy else [f"In {who(names, event)}: {text}"]
    if more and names.outcome.job.trace:
        sentences.append(f"It happened {counted(more, 'more time')}.")
    return Explanation(kind, title, sentences, [each.pc for each in events])


_OTHER_FAULTS: dict[type[ev.Fault], tuple[str, str]] = {
    ev.ReadOnlyWrite: ("Write to read-only memory", "writes to constant or parameter memory. Copy the value first."),
    ev.StackOverflow: (
        "Stack overflow",
        f"is {MOST_DEPTH} calls deep, which is the simulator's limit. Check that the recursion ends, or use a loop.",
    ),
    ev.BadJump: ("Bad jump", "calls or jumps through a pointer that is no function. Check how it was set."),
}


def other_fault(names: Names, events: Sequence[ev.Fault]) -> Explanation:
    title, text = _OTHER_FAULTS[type(events[0])]
    return Explanation("out-of-bounds", title, [f"{who(names, events[0])} {text}"], [event.pc for event in events])
