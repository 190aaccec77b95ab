"""From raw events to findings: one for each cause, the root cause first."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from types import SimpleNamespace
from typing import Any

from ...errors import Finding
from ...simulator.core.codes import Access, Apart, EventKind, Space
from ...simulator.decode.idioms import is_tested
from ...simulator.memory.addresses import RESERVED_SHARED_BYTES
from ...simulator.outcome import Outcome
from . import explanations, race_explanations
from .explanations import Events, Explanation
from .listing import Listing
from .naming import Names

_EXPLAINERS: dict[EventKind, Callable[[Names, Events], Explanation]] = {
    EventKind.OUT_OF_BOUNDS: explanations.out_of_bounds,
    EventKind.MISALIGNED: explanations.misaligned,
    EventKind.READ_ONLY: explanations.other_fault,
    EventKind.STACK_OVERFLOW: explanations.other_fault,
    EventKind.BAD_JUMP: explanations.other_fault,
    EventKind.DESCRIBED: explanations.described,
    EventKind.DEADLOCK: explanations.deadlock,
    EventKind.RACE: race_explanations.race,
    EventKind.UNINITIALIZED: explanations.uninitialized,
    EventKind.SPLIT_BARRIER: explanations.split_barrier,
    EventKind.OUTSIDE_MASK: explanations.wrong_mask,
    EventKind.NEVER_ARRIVES: explanations.wrong_mask,
    EventKind.READS_ABSENT_LANE: explanations.wrong_mask,
    EventKind.SKIPS_COLLECTIVE: explanations.wrong_mask,
    EventKind.SKIPS_BARRIER: explanations.split_barrier,
    EventKind.PARTIAL_WARP: explanations.partial_warp,
    EventKind.BYTE_COUNT: explanations.wrong_byte_count,
}
MOST_ROOTS = 200  # the earliest events, which may account for others
_DIVERGENCE = range(EventKind.SPLIT_BARRIER, EventKind.SKIPS_COLLECTIVE + 1)
_SKIPS = (EventKind.SKIPS_BARRIER, EventKind.SKIPS_COLLECTIVE)
_BROKEN_BARRIERS = (EventKind.SPLIT_BARRIER, EventKind.SKIPS_BARRIER)
_BAD_ADDRESSES = (EventKind.OUT_OF_BOUNDS, EventKind.MISALIGNED)
_ENDS_THREADS = (EventKind.DESCRIBED, EventKind.STACK_OVERFLOW, EventKind.BAD_JUMP)


def explain(outcome: Outcome, listing: Listing) -> list[Finding]:
    if not len(outcome.events):
        return []
    names, fields = Names(outcome, listing), outcome.events.dtype.names or ()
    events = [SimpleNamespace(**dict(zip(fields, row))) for row in outcome.events.tolist()]
    events = [event for event in events if _is_a_mistake(names, event)]
    roots = events[:MOST_ROOTS]
    causes = _causes(names, [e for e in events if not any(_follows_from(names, e, other) for other in roots)])
    has_race = any(event.kind == EventKind.RACE for event in events)

    def rank(cause: Events) -> tuple[bool, bool, int]:
        kind = cause[0].kind
        return kind not in _BROKEN_BARRIERS, has_race and kind == EventKind.UNINITIALIZED, min(e.order for e in cause)

    return [_finding(names, cause) for cause in sorted(causes, key=rank)]


def advise(outcome: Outcome, listing: Listing) -> list[str]:
    """Remarks that are not findings: what works only by luck, and what went unchecked."""
    names, notes = Names(outcome, listing), []
    for (tag, text), pc in outcome.notes.items():
        array = names.array(tag, pc)
        notes.append(f"{array.name if array else listing.kernel_name}, line {names.line(pc)}: {text}")
    for buffer, place in zip(outcome.job.buffers, outcome.memory.buffer_places):
        storage = outcome.memory.backings[place.tag].storage
        if storage.written and not storage.writable:
            notes.append(
                f"The kernel wrote to {buffer.name}, which is const or read-only, so that was not copied back."
            )
    if outcome.stopped_watching:
        notes.append(
            "The race checker's memory filled up, so some later accesses were not checked for races. "
            "Use smaller arrays, or trace a few blocks with launch.only(blocks)."
        )
    return notes


def _finding(names: Names, cause: Events) -> Finding:
    event = cause[0]
    kind, title, sentences, pcs = _EXPLAINERS[event.kind](names, cause)
    lines, array = names.lines(pcs), names.array(event.tag, event.pc)
    message = "\n".join([*names.heading(title, lines), *(f"  {sentence}" for sentence in sentences)])
    name, index = (array.name, array.index(event.address)) if array else (None, None)
    return Finding(kind, lines, message, sum(each.count for each in cause), name, index, event.block)


def _memory(names: Names, event: Any) -> Hashable:
    """Equal for events on the same bytes."""
    place = names.outcome.memory.places.get(event.tag)
    return "dynamic shared" if place and place.is_dynamic else event.tag


def _is_a_mistake(names: Names, event: Any) -> bool:
    place = names.outcome.memory.places.get(event.tag)
    if event.kind in (EventKind.RACE, EventKind.UNINITIALIZED) and place and place.space == Space.SHARED:
        # The first kilobyte is CUDA's own affair. CUB reads ahead in its storage, and drops what it finds.
        files = (at.file.replace("\\", "/") for at in names.outcome.program.origins[event.pc].instruction.locations[:1])
        reads_ahead = event.kind == EventKind.UNINITIALIZED and any("cub/block/" in file for file in files)
        return place.offset >= RESERVED_SHARED_BYTES and not reads_ahead
    return event.kind not in _SKIPS or _went_past(names, event)


def _went_past(names: Names, event: Any) -> bool:
    """Whether a thread went on to the code after a barrier or collective, rather than just ending, which is allowed."""
    line, later_line = names.parting_lines(event.pc, event.other_pc)
    is_after = line < later_line and bool(names.constructs(event.pc) - names.constructs(event.other_pc))
    return is_after and not names.share_a_loop(event.pc, event.other_pc) and not names.returns_early


def _steers(names: Names, race: Any, barrier: Any) -> bool:
    """Whether an earlier race is on the very value that decides which threads come to a barrier."""
    if race.order > barrier.order or Access.READ not in (race.access, race.other_access):
        return False
    read = race.pc if race.access == Access.READ else race.other_pc
    load, *following = (origin.instruction for origin in names.outcome.program.origins[read : read + 8])
    around = names.constructs(barrier.pc) | names.constructs(barrier.other_pc)
    return is_tested(load, following) and not around.isdisjoint(names.constructs(read))


def _follows_from(names: Names, event: Any, other: Any) -> bool:
    """Whether mending `other` is likely to end `event` too."""
    kind, is_later = event.kind, other.order < event.order
    if other.kind in _ENDS_THREADS:
        return is_later and (kind == EventKind.DEADLOCK or kind > EventKind.RACE)
    if other.kind in _BROKEN_BARRIERS:
        if kind == EventKind.RACE:
            return event.extra != Apart.BLOCKS and not _steers(names, event, other)
        return kind == EventKind.UNINITIALIZED
    if other.kind in _DIVERGENCE:
        return kind == EventKind.RACE and event.extra == Apart.LANES
    if other.kind == EventKind.RACE:
        if kind in _BROKEN_BARRIERS:
            return _steers(names, other, event)
        return kind == EventKind.UNINITIALIZED and _memory(names, other) == _memory(names, event)
    if other.kind not in _BAD_ADDRESSES:
        return False
    if other.access == Access.READ:  # it gave zero
        is_same_thread = (event.block, event.thread) == (other.block, other.thread)
        return is_later and is_same_thread and kind in (EventKind.DESCRIBED, EventKind.DEADLOCK)
    # The store was lost. Those that stayed inside the array may have run over the end of a row, into the next.
    overlaps = kind == EventKind.RACE and event.pc == event.other_pc == other.pc
    return (kind == EventKind.UNINITIALIZED or overlaps) and _memory(names, other) == _memory(names, event)


def _causes(names: Names, events: Events) -> list[list[Any]]:
    """Group the events that share any clue. The one that best shows the cause comes first."""
    for event in events:
        event.is_update = race_explanations.update_of(names, event) is not None
    updates = {names.line(pc) for event in events if event.is_update for pc in (event.pc, event.other_pc)}
    holders: dict[Hashable, list[Any]] = defaultdict(list)
    for event in events:
        event.clues = list(_clues(names, event, updates))
        for clue in event.clues:
            holders[clue].append(event)
    groups, grouped = [], set()
    for event in (each for each in events if each.order not in grouped):
        group = [event]
        grouped.add(event.order)
        for member in group:  # which grows meanwhile
            for other in (each for clue in member.clues for each in holders.pop(clue, ()) if each.order not in grouped):
                grouped.add(other.order)
                group.append(other)
        groups.append(group)

    def rank(event: Any) -> tuple[bool, bool, int, int]:
        is_race = event.kind == EventKind.RACE
        is_mixed = is_race and Access.ATOMIC in (event.access, event.other_access)
        is_weak = event.kind in (EventKind.BYTE_COUNT, *_SKIPS)
        return is_weak, not (event.is_update or is_mixed), -event.extra * is_race, event.order

    distinct = [sorted(group, key=rank) for group in groups]
    # A barrier left expecting bytes that nobody copied, and that nobody waits for, does no harm.
    return [group for group in distinct if group[0].kind != EventKind.BYTE_COUNT or group[0].extra]


def _clues(names: Names, event: Any, updates: set[int]) -> Iterable[Hashable]:
    kind, memory, line = event.kind, _memory(names, event), names.line(event.pc)
    code = names.outcome.program.code
    if kind == EventKind.RACE:
        lines = {line, names.line(event.other_pc)}
        yield from ((kind, memory, lines <= updates, each) for each in lines)
        if code["channel"][event.other_pc] and any(e.kind == EventKind.BYTE_COUNT for e in names.outcome.events):
            yield "byte count"
    elif kind in (EventKind.DEADLOCK, EventKind.BYTE_COUNT):
        yield EventKind.DEADLOCK
        if kind == EventKind.BYTE_COUNT and EventKind.DEADLOCK not in names.outcome.events.kind:
            yield "byte count"
    elif kind in _DIVERGENCE:
        yield kind
        yield from (
            ("divergence", names.line(pc)) for pc in (event.pc, event.other_pc)[: 1 + (kind not in _SKIPS)] if pc
        )
    elif kind == EventKind.DESCRIBED:
        yield names.outcome.descriptions[event.detail].kind, line
    else:
        yield kind, "line", line
        if array := names.array(event.tag):
            yield kind, "array", memory, array.index(event.address) < 0
            if array.place.space == Space.GLOBAL:  # one missing guard, on several arrays
                yield kind, "thread", event.block, event.thread, array.index(event.address), event.count
