"""The words for mistakes with clusters and with grid.sync()."""

from collections.abc import Sequence

from ...simulator import events as ev
from ..phrases import position
from .explanations import VERBS, Explanation, on, who
from .naming import Names


def untimely_visit(names: Names, events: Sequence[ev.UntimelyVisit]) -> Explanation:
    event = events[0]
    is_copy = names.code["channel"][event.pc]
    action = f"{who(names, event)} {'starts a copy that ' * bool(is_copy)}{VERBS[event.access]} it"
    owner = f"block {position(names.owner(event), names.outcome.job.grid)}"
    problem = f"{action}, but {owner} may have exited, and its shared memory goes with it."
    fix = "Put cluster.sync() at the end of the kernel, so that each block waits for the others."
    if isinstance(event, ev.BeforeStart):
        problem = f"{action}, but {owner} may not have started."
        fix = "Put cluster.sync() before the first use of another block's shared memory."
    elif names.owner(event) == event.block:
        problem = f"{action}, but its block may exit before the copy is over, and its shared memory goes with it."
        fix = "Put cluster.sync() at the end of the kernel, after the other block's wait for the copy."
    elif is_copy:
        fix = f"Let {owner} wait on the copy's mbarrier before it ends."
    return Explanation("race", f"Race on {on(names, event)}", [problem, fix], [each.pc for each in events])


def misses_grid_barrier(names: Names, events: Sequence[ev.MissesGridBarrier]) -> Explanation:
    event = events[0]
    sentences = [
        f"{who(names, event)} waits at grid.sync(), but {names.thread(event.other_thread)} ends without coming to it.",
        "Every thread of the grid must call it. Put the `if` around the work alone, and do not return early.",
    ]
    return Explanation("barrier-divergence", "Barrier divergence", sentences, [each.pc for each in events])
