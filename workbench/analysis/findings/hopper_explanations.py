"""The words for mistakes with TMA and wgmma that leave the simulator's own result looking right, or unexplained."""

from collections.abc import Sequence

from ...simulator import events as ev
from ..phrases import listed
from .explanations import Explanation, on
from .naming import Names
from .source_map import Line


def _arrays(names: Names, events: Sequence[ev.Event]) -> str:
    return listed(dict.fromkeys(array.name for event in events if (array := names.array(event.tag, event.pc))))


def _start(names: Names, pc: int) -> Line:
    """The compiler puts an asm statement on its last line, and its instruction is named on the first."""
    line = names.at(pc)
    while line.text.lstrip().startswith((":", '"')):
        line = names.source.line_of(line.file, line.number - 1)
    return line


def _pcs(events: Sequence[ev.Unfenced | ev.WrongSwizzle]) -> list[int]:
    return [pc for event in events for pc in (event.pc, event.other_pc)]


def unfenced(names: Names, events: Sequence[ev.Unfenced]) -> Explanation:
    event = events[0]
    read, write = _start(names, event.pc), _start(names, event.other_pc)
    reader = "wgmma" if names.instructions[event.pc].name == "wgmma" else "TMA copy"
    sentences = [
        f"The {reader} on {read} reads what {names.thread(event.other_thread, event.other_block)} stored "
        f"on {write}, with no fence.proxy.async between, so it may get the old bytes.",
        f"Each thread that writes {_arrays(names, events)} needs one after its stores and before the barrier: "
        'asm volatile("fence.proxy.async.shared::cta;" ::: "memory").',
    ]
    return Explanation("race", f"Missing proxy fence on {on(names, event)}", sentences, _pcs(events), [read, write])


def early_read(names: Names, events: Sequence[ev.EarlyRead]) -> Explanation:
    event = events[0]
    waits = [event.wait_pc] if event.is_committed and event.wait_pc else []
    reason, fix = "No wait has covered its group.", "Put wgmma.wait_group 0 before this."
    if not event.is_committed:
        reason = "It is in no group yet, and a wait covers only committed groups."
        fix = "Put wgmma.commit_group after it, then wgmma.wait_group 0."
    elif waits:
        allowed = names.code["mode"][waits[0]]
        reason = f"The wait_group {allowed} on {_start(names, waits[0])} leaves its group running."
    wgmma, pcs = _start(names, event.other_pc), [event.pc, *waits, event.other_pc]
    problem = f"The sums used on {names.at(event.pc)} come from the wgmma on {wgmma}, which may still be writing them."
    return Explanation("race", "Accumulators read too early", [problem, f"{reason} {fix}"], pcs, [wgmma])


def wrong_swizzle(names: Names, events: Sequence[ev.WrongSwizzle]) -> Explanation:
    event = events[0]
    wgmma, copy = _start(names, event.pc), _start(names, event.other_pc)
    alike = [each for each in events if (each.written, each.read) == (event.written, event.read)]
    read, written = (f"a {size}-byte swizzle" if size else "no swizzle" for size in (event.read, event.written))
    sentences = [
        f"The wgmma on {wgmma} reads {_arrays(names, alike)} with {read}, but the TMA copy on "
        f"{copy} wrote with {written}, so it multiplies the wrong elements.",
        f"Give the tensor map swizzle={event.read}, or make the descriptor match the map: its top two bits are "
        "0 for no swizzle, 1 for 128 bytes, 2 for 64 and 3 for 32.",
    ]
    return Explanation(
        "swizzle", f"Swizzle mismatch on {_arrays(names, events)}", sentences, _pcs(events), [wgmma, copy]
    )
