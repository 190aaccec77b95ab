"""From the simulator's events to findings: one for each cause, the root cause first."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from ...errors import Finding
from ...simulator import events as ev
from ...simulator.core.codes import Access, Apart, OpKind, Space
from ...simulator.decode.idioms import is_tested
from ...simulator.memory.addresses import RESERVED_SHARED_BYTES
from ...simulator.outcome import Outcome
from . import aliasing, explanations, group_explanations, hopper_explanations, race_explanations, undefined_values
from .explanations import Explanation
from .listing import Listing
from .naming import Names
from .source_map import Line

Cause = list[ev.Event]  # the one that best shows it comes first

# The first row that fits a cause's first event explains it.
_EXPLAINERS: dict[type[ev.Event], Callable[[Names, Sequence[Any]], Explanation]] = {
    ev.OutOfBounds: explanations.out_of_bounds,
    ev.Misaligned: explanations.misaligned,
    ev.Described: explanations.described,
    ev.Deadlock: explanations.deadlock,
    ev.Fault: explanations.other_fault,
    ev.Race: race_explanations.race,
    ev.UnsetRead: explanations.uninitialized,
    ev.UnsetUse: undefined_values.unset_value,
    aliasing.Aliasing: aliasing.aliasing,
    ev.DivisionByZero: undefined_values.division_by_zero,
    ev.WrongMask: explanations.wrong_mask,
    ev.PartialWarp: explanations.partial_warp,
    ev.UntimelyVisit: group_explanations.untimely_visit,
    ev.MissesGridBarrier: group_explanations.misses_grid_barrier,
    ev.Divergence: explanations.split_barrier,
    ev.WrongByteCount: explanations.wrong_byte_count,
    ev.Unfenced: hopper_explanations.unfenced,
    ev.EarlyRead: hopper_explanations.early_read,
    ev.WrongSwizzle: hopper_explanations.wrong_swizzle,
}
CHECKER_WAS_FULL = (
    "The race checker's memory filled up, so some later accesses were not checked for races. "
    "Use smaller arrays, or trace a few blocks with launch.only(blocks)."
)
MOST_ROOTS = 200  # the earliest events, which may account for others
_SKIPS = (ev.SkipsBarrier, ev.DropsOut, ev.SkipsCollective)
_FOLLOW_AN_END = (ev.Deadlock, ev.UnsetRead, ev.Divergence, ev.WrongByteCount, ev.AfterExit)
_BROKEN_BARRIERS = (ev.SplitBarrier, ev.SkipsBarrier, ev.DropsOut)


def explain(outcome: Outcome, listing: Listing) -> list[Finding]:
    if not outcome.events:
        return []
    names = Names(outcome, listing)
    events = [event for event in outcome.events if _is_a_mistake(names, event)]
    roots = events[:MOST_ROOTS]
    causes = _causes(names, [e for e in events if not any(_follows_from(names, e, other) for other in roots)])
    has_race = any(isinstance(event, ev.Race) for event in events)

    def rank(cause: Cause) -> tuple[bool, bool, int]:
        may_follow = has_race and isinstance(cause[0], ev.UnsetRead)
        return not isinstance(cause[0], _BROKEN_BARRIERS), may_follow, min(event.order for event in cause)

    return [_finding(names, cause) for cause in sorted(causes, key=rank)]


def advise(outcome: Outcome, listing: Listing) -> list[str]:
    """Remarks that are not findings: what works only by luck, and what went unchecked."""
    notes = []
    for (tag, text), pc in outcome.notes.items():
        names = Names(outcome, listing)
        array = names.array(tag, pc)
        notes.append(f"{array.name if array else listing.kernel_name}, {names.at(pc)}: {text}")
    for buffer in outcome.memory.lost_stores():
        notes.append(f"The kernel wrote to {buffer.name}, which is const or read-only, so that was not copied back.")
    return notes + [CHECKER_WAS_FULL] * outcome.stopped_watching


def _finding(names: Names, cause: Cause) -> Finding:
    event = cause[0]
    explainer = next(function for kind, function in _EXPLAINERS.items() if isinstance(event, kind))
    kind, title, sentences, pcs, declarations = explainer(names, cause)
    lines, where, rows = names.source.quote(pcs, {each.pc: each.calls for each in reversed(cause)}, declarations)
    message, array = "\n  ".join([f"{title}, {where}", *rows, *sentences]), names.array(event.tag, event.pc)
    name, index = (array.name, array.index(event.address)) if array else (None, None)
    if isinstance(event, ev.UnsetUse) and (array := names.array(event.source_tag)):
        name, index = array.name, event.source_offset // array.itemsize
    return Finding(kind, lines, message, sum(each.count for each in cause), name, index, names.owner(event))


def _memory(names: Names, event: ev.Event) -> Hashable:
    """Equal for events on the same bytes."""
    place = names.outcome.memory.places.get(event.tag)
    return "dynamic shared" if place and place.is_dynamic else event.tag


def _is_a_mistake(names: Names, event: ev.Event) -> bool:
    place = names.outcome.memory.places.get(event.tag)
    if isinstance(event, ev.Race | ev.Unfenced | ev.EarlyRead) and race_explanations.is_accepted(names, event):
        return False
    if isinstance(event, ev.Race | ev.UnsetRead) and place and place.space == Space.SHARED:
        # The first kilobyte is CUDA's own affair. CUB reads ahead in its storage, and drops what it finds.
        files = (at.file.replace("\\", "/") for at in names.instructions[event.pc].locations[:1])
        reads_ahead = isinstance(event, ev.UnsetRead) and any("cub/block/" in file for file in files)
        return place.offset >= RESERVED_SHARED_BYTES and not reads_ahead
    if isinstance(event, ev.DropsOut):  # to return is allowed, and so is an `if` that amounts to that
        return names.source.share_a_loop(event.pc, event.pc) and not names.source.returns_early
    return not isinstance(event, _SKIPS) or _went_past(names, event)


def _went_past(names: Names, event: ev.Divergence) -> bool:
    """Whether a thread went on to the code after a barrier or collective, rather than just ending, which is allowed."""
    line, later_line = names.source.parting_lines(event.pc, event.other_pc)
    is_after = line < later_line and bool(names.source.constructs(event.pc) - names.source.constructs(event.other_pc))
    return is_after and not names.source.share_a_loop(event.pc, event.other_pc) and not names.source.returns_early


def _steers(names: Names, race: ev.Race, barrier: ev.Divergence) -> bool:
    """Whether an earlier race is on the very value that decides which threads come to a barrier."""
    read, _ = race_explanations.read_and_write(race)
    if race.order > barrier.order or not read:
        return False
    load, *following = names.instructions[read : read + 8]
    around = names.source.constructs(barrier.pc) | names.source.constructs(barrier.other_pc)
    return is_tested(load, following) and not around.isdisjoint(names.source.constructs(read))


def _follows_from(names: Names, event: ev.Event, other: ev.Event) -> bool:
    """Whether mending `other` is likely to end `event` too. Only a fault may hide a fault, or a launch would return."""
    is_later, is_unset = other.order < event.order, isinstance(event, ev.UnsetRead)
    is_same_thread = (event.block, event.thread) == (other.block, other.thread)
    if isinstance(event, ev.DivisionByZero):
        return is_later and is_same_thread and isinstance(other, ev.UnsetRead | ev.UnsetUse)
    if isinstance(other, ev.UnsetUse):
        return isinstance(event, ev.OutOfBounds) and is_same_thread and names.at(event.pc) == names.at(other.pc)
    if isinstance(other, ev.EndsThread):
        return is_later and isinstance(event, _FOLLOW_AN_END)
    if isinstance(other, _BROKEN_BARRIERS):
        if isinstance(event, ev.Race):
            return event.apart != Apart.BLOCKS and not _steers(names, event, other)
        return is_unset
    if isinstance(other, ev.MissesGridBarrier):
        return isinstance(event, ev.Race)
    if isinstance(other, ev.Divergence):
        return isinstance(event, ev.Race) and event.apart == Apart.LANES
    is_mbarriers = names.code["kind"][other.pc] == OpKind.MBARRIER
    if isinstance(other, ev.Race):
        if isinstance(event, _BROKEN_BARRIERS):
            return _steers(names, other, event)
        if isinstance(event, ev.Unfenced):  # with no barrier, it cannot be told where a fence belongs
            return {event.pc, event.other_pc} == {other.pc, other.other_pc}
        if isinstance(event, ev.AfterExit):
            return names.at(event.pc) in (names.at(other.pc), names.at(other.other_pc))
        if isinstance(event, ev.BeforeStart) and is_mbarriers:
            return True
        return (is_unset or isinstance(event, ev.BeforeStart)) and _memory(names, other) == _memory(names, event)
    if isinstance(other, ev.BeforeStart):  # what was sent to an mbarrier before its init is lost
        return isinstance(event, ev.WrongByteCount)
    if not isinstance(other, ev.BadAccess):
        return False
    if is_mbarriers:  # it did nothing
        return isinstance(event, ev.Deadlock | ev.WrongByteCount)
    if other.access == Access.READ:  # it gave zero
        return is_later and is_same_thread and isinstance(event, ev.Described | ev.Deadlock)
    # The store was lost. Those that stayed inside the array may have run over the end of a row, into the next.
    overlaps = isinstance(event, ev.Race) and event.pc == event.other_pc == other.pc
    return (is_unset or overlaps) and _memory(names, other) == _memory(names, event)


def _causes(names: Names, events: list[ev.Event]) -> list[Cause]:
    """Group the events that share any clue."""
    updates = [e for e in events if isinstance(e, ev.Race) and race_explanations.update_of(names, e)]
    updating_lines = {names.at(pc) for event in updates for pc in (event.pc, event.other_pc)}
    clues = {event: list(_clues(names, event, updating_lines)) for event in events}
    holders: dict[object, list[ev.Event]] = defaultdict(list)
    for event in events:
        for clue in clues[event]:
            holders[clue].append(event)
    groups, grouped = [], set()
    for event in (each for each in events if each not in grouped):
        group = [event]
        grouped.add(event)
        for member in group:  # which grows meanwhile
            for other in (each for clue in clues[member] for each in holders.pop(clue, ()) if each not in grouped):
                grouped.add(other)
                group.append(other)
        groups.append(group)

    def rank(event: ev.Event) -> tuple[bool, bool, int, int]:
        if isinstance(event, ev.Race):
            is_telling = event in updates or Access.ATOMIC in (event.access, event.other_access)
            return False, not is_telling, -event.apart, event.order
        return isinstance(event, (ev.WrongByteCount, *_SKIPS)), True, 0, event.order

    causes = [sorted(group, key=rank) for group in groups]
    # A barrier left expecting bytes that nobody copied, and that nobody waits for, does no harm.
    return [cause for cause in causes if not isinstance(cause[0], ev.WrongByteCount) or cause[0].bytes_delivered]


def _clues(names: Names, event: ev.Event, updating_lines: set[Line]) -> Iterable[object]:
    kind, memory, line = type(event), _memory(names, event), names.at(event.pc)
    outcome = names.outcome
    if isinstance(event, ev.Race):
        lines = {line, names.at(event.other_pc)}
        yield from ((kind, memory, lines <= updating_lines, each) for each in lines)
        if names.code["channel"][event.other_pc] and outcome.had(ev.WrongByteCount):
            yield ev.WrongByteCount
    elif isinstance(event, ev.Deadlock | ev.WrongByteCount):
        yield ev.Deadlock if outcome.had(ev.Deadlock) else kind
    elif isinstance(event, ev.Divergence):
        yield from (kind, (ev.Divergence, line))
        if event.other_pc and not isinstance(event, _SKIPS):
            yield ev.Divergence, names.at(event.other_pc)
    elif isinstance(event, ev.UnsetUse):
        place = outcome.memory.places[event.source_tag]
        yield kind, names.at(event.other_pc) if place.space == Space.GLOBAL else place.name
    elif isinstance(event, aliasing.Aliasing):
        yield frozenset((event.pointer, event.other_pointer))
    elif isinstance(event, ev.UntimelyVisit):
        yield kind
    elif isinstance(event, ev.Unfenced | ev.EarlyRead | ev.WrongSwizzle):
        yield from ((kind, each) for each in (line, names.at(event.other_pc)))
    elif isinstance(event, ev.Described):
        yield event.kind, line
    else:
        yield kind, "line", line
        if array := names.array(event.tag):
            yield kind, "array", memory, array.index(event.address) < 0
            if array.place.space == Space.GLOBAL:  # one missing guard, on several arrays
                yield kind, "thread", event.block, event.thread, array.index(event.address), event.count
