"""An element that is written through one pointer and reached through another, against a promise of `__restrict__`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ...c_types import Pointer
from ...compiler.program import Parameter
from ...simulator.core.codes import Access
from ...simulator.events import Event
from ...simulator.outcome import Outcome
from .explanations import VERBS, Explanation, who
from .naming import Names


@dataclass(eq=False)
class Aliasing(Event):
    """The event itself is the write."""

    pointer: str
    other_pointer: str
    other_pc: int
    other_access: Access
    promised: list[str]  # those of the two that are __restrict__


def find_aliasing(outcome: Outcome, parameters: Sequence[Parameter], restricted: Collection[str]) -> Iterator[Aliasing]:
    """From a trace's log. An access counts if its address can have come from only one parameter."""
    log, program, job = outcome.log, outcome.program, outcome.job
    names = {at.offset: each.name for at, each in zip(program.parameters, parameters) if isinstance(each.type, Pointer)}
    for each in job.pointers:  # these may be fields of a struct
        if each.inside is None:
            names[program.parameters[each.parameter].offset + each.offset] = job.buffers[each.buffer].name
    sources = {pc: offsets & names.keys() for pc, offsets in program.address_sources.items()}
    through = {at: log[np.isin(log["pc"], [pc for pc, each in sources.items() if each == {at}])] for at in names}
    for order, (first, second) in enumerate(permutations(names, 2)):
        promised = [names[each] for each in sorted((first, second)) if names[each] in restricted]
        writes, others = through[first][through[first]["shape"] & 3 != Access.READ], through[second]
        if not promised or not len(others):
            continue
        others = np.sort(others, order="address")
        # The last of the others that starts before a write's end.
        nearest = others[np.maximum(np.searchsorted(others["address"], _ends(writes)) - 1, 0)]
        meets = np.flatnonzero((nearest["address"] < _ends(writes)) & (_ends(nearest) > writes["address"]))
        if len(meets):
            write, other = writes[meets[0]], nearest[meets[0]]
            pc, block, thread, address, tag = (int(write[each]) for each in ("pc", "block", "thread", "address", "tag"))
            yield Aliasing(
                pc, (), block, thread, address, tag, len(meets), order,
                names[first], names[second], int(other["pc"]), Access(other["shape"] & 3), promised,
            )  # fmt: skip


def _ends(rows: np.ndarray) -> np.ndarray:
    return rows["address"] + (rows["shape"] >> 8)


def aliasing(names: Names, events: Sequence[Aliasing]) -> Explanation:
    event = events[0]
    array = names.array(event.tag, event.pc, prefer=event.pointer)
    promise = "both are" if len(event.promised) > 1 else f"{event.promised[0]} is"
    sentences = [
        f"{event.pointer} and {event.other_pointer} point to the same memory, but {promise} __restrict__.",
        f"{who(names, event)} writes {array.element(event.address) if array else 'it'} on {names.at(event.pc)}, and "
        f"{names.at(event.other_pc)} {VERBS[event.other_access]} that element through {event.other_pointer}.",
        "The compiler may reorder them, or keep an old value. Drop __restrict__, or pass separate arrays.",
    ]
    title = f"Aliasing of {event.pointer} and {event.other_pointer}"
    return Explanation("aliasing", title, sentences, [pc for each in events for pc in (each.pc, each.other_pc)])
