"""From raw events to findings: one for each cause, the root cause first."""

from collections.abc import Callable, Hashable, Iterable
from types import SimpleNamespace
from typing import Any

from ..errors import Finding
from ..simulator.core.codes import Access, Happened, Space
from ..simulator.outcome import Outcome
from . import explanations, race_explanations
from .explanations import Events, Explanation
from .listing import Listing
from .naming import Names

_EXPLAINERS: dict[Happened, Callable[[Names, Events], Explanation]] = {
    Happened.OUT_OF_BOUNDS: explanations.out_of_bounds,
    Happened.MISALIGNED: explanations.misaligned,
    Happened.READ_ONLY: explanations.other_fault,
    Happened.STACK_OVERFLOW: explanations.other_fault,
    Happened.BAD_JUMP: explanations.other_fault,
    Happened.DESCRIBED: explanations.described,
    Happened.DEADLOCK: explanations.deadlock,
    Happened.RACE: race_explanations.race,
    Happened.UNINITIALIZED: explanations.uninitialized,
    Happened.SPLIT_BARRIER: explanations.split_barrier,
    Happened.OUTSIDE_MASK: explanations.wrong_mask,
    Happened.NEVER_ARRIVES: explanations.wrong_mask,
    Happened.READS_EXITED_LANE: explanations.wrong_mask,
    Happened.PARTIAL_WARP: explanations.partial_warp,
    Happened.BYTE_COUNT: explanations.wrong_byte_count,
}
_DIVERGENCE = range(Happened.SPLIT_BARRIER, Happened.PARTIAL_WARP + 1)
_ENDS_THREADS = (Happened.DESCRIBED, Happened.STACK_OVERFLOW, Happened.BAD_JUMP)


def explain(outcome: Outcome, listing: Listing) -> list[Finding]:
    if not len(outcome.events):
        return []
    names, fields = Names(outcome, listing), outcome.events.dtype.names or ()
    events = [SimpleNamespace(**dict(zip(fields, row))) for row in outcome.events.tolist()]
    causes = _causes(names, [event for event in events if not _follows_from_another(names, event, events)])
    has_race = any(event.kind == Happened.RACE for event in events)

    def rank(cause: Events) -> tuple[bool, bool, int]:
        kind = cause[0].kind
        return kind != Happened.SPLIT_BARRIER, has_race and kind == Happened.UNINITIALIZED, min(e.order for e in cause)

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


def _follows_from_another(names: Names, event: Any, events: Events) -> bool:
    if event.kind not in (Happened.UNINITIALIZED, Happened.DEADLOCK, Happened.BYTE_COUNT, *_DIVERGENCE):
        return False
    for other in events:
        if other.kind in _ENDS_THREADS and other.order < event.order:
            return True
        if event.kind == Happened.UNINITIALIZED and _memory(names, other) == _memory(names, event):
            is_lost_store = other.kind <= Happened.MISALIGNED and other.access != Access.READ
            raced_lines = (names.line(other.pc), names.line(other.other_pc)) if other.kind == Happened.RACE else ()
            if is_lost_store or names.line(event.pc) in raced_lines:
                return True
    return False


def _causes(names: Names, events: Events) -> list[list[Any]]:
    """Group the events that share any clue. The one that best shows the cause comes first."""
    updates = {names.line(e.pc) for e in events if e.kind == Happened.RACE and race_explanations.is_update(names, e)}
    groups: dict[Hashable, list[Any]] = {}
    for event in events:
        clues = list(_clues(names, event, updates))
        joined = list({id(groups[clue]): groups[clue] for clue in clues if clue in groups}.values())
        group = [*(member for each in joined for member in each), event]
        groups = {clue: group if any(each is old for old in joined) else each for clue, each in groups.items()}
        groups |= dict.fromkeys(clues, group)

    def rank(event: Any) -> tuple[bool, bool, int, int]:
        is_race = event.kind == Happened.RACE
        is_update = is_race and race_explanations.is_update(names, event)
        is_mixed = is_race and Access.ATOMIC in (event.access, event.other_access)
        return event.kind == Happened.BYTE_COUNT, not (is_update or is_mixed), -event.extra * is_race, event.order

    distinct = [sorted(group, key=rank) for group in {id(group): group for group in groups.values()}.values()]
    # A barrier left expecting bytes that nobody copied, and that nobody waits for, does no harm.
    return [group for group in distinct if group[0].kind != Happened.BYTE_COUNT or group[0].extra]


def _clues(names: Names, event: Any, updates: set[int]) -> Iterable[Hashable]:
    kind, memory, line = event.kind, _memory(names, event), names.line(event.pc)
    code = names.outcome.program.code
    if kind == Happened.RACE:
        lines = {line, names.line(event.other_pc)}
        yield from ((kind, memory, lines <= updates, each) for each in lines)
        if code["channel"][event.other_pc] and any(e.kind == Happened.BYTE_COUNT for e in names.outcome.events):
            yield "byte count"
    elif kind in (Happened.DEADLOCK, Happened.BYTE_COUNT):
        yield Happened.DEADLOCK
        if kind == Happened.BYTE_COUNT and Happened.DEADLOCK not in names.outcome.events.kind:
            yield "byte count"
    elif kind in _DIVERGENCE:
        yield kind
    elif kind == Happened.DESCRIBED:
        yield names.outcome.descriptions[event.detail].kind, line
    else:
        yield kind, "line", line
        if array := names.array(event.tag):
            yield kind, "array", memory, array.index(event.address) < 0
            if array.place.space == Space.GLOBAL:  # one missing guard, on several arrays
                yield kind, "thread", event.block, event.thread, array.index(event.address), event.count
