"""The words for a race, and the choice of its likely fix."""

import re
from collections.abc import Sequence

import numpy as np

from ...errors import ACCEPTING_COMMENT
from ...ptx.syntax import Instruction
from ...simulator.core.codes import Access, Apart, Channel, Flag, OpKind, Signal, Space
from ...simulator.decode.idioms import is_tested, update_between
from ...simulator.events import EarlyRead, Race, Unfenced, WrongByteCount
from ..phrases import counted
from .explanations import VERBS, Explanation, byte_count, on, who
from .naming import Names

_WAITS = {
    Channel.CP_ASYNC: "cp.async.wait_group, then __syncthreads() if another thread made the copy",
    Channel.MBARRIER: "a wait on its mbarrier, with the right parity",
    Channel.BULK_GROUP: "cp.async.bulk.commit_group and wait_group (.read covers only its source), then a barrier",
    Channel.WGMMA: "wgmma.commit_group and wait_group, then a barrier or an arrival for the other threads",
}
_ATOMICS = {
    **dict.fromkeys(["add", "sub", "fma", "mad", "mov", "cvt"], "atomicAdd"),
    "max": "atomicMax", "min": "atomicMin", "or": "atomicOr", "and": "atomicAnd", "xor": "atomicXor",
    "setp": "atomicMax or atomicMin",
}  # fmt: skip
_ORDERING_SIGNALS = (Signal.ARRIVE, Signal.ARRIVE_DROP, Signal.TEST_STATE, Signal.TEST_PARITY)
LONGEST_UPDATE = 256  # ops from its load to its store
_ACCEPTS = re.compile(r"/[/*].*deliberate race", re.IGNORECASE)


def is_accepted(names: Names, event: Race | Unfenced | EarlyRead) -> bool:
    lines = (*names.source.chain(event.pc, event.calls), *names.source.chain(event.other_pc))
    return any(_ACCEPTS.search(line.text) for line in lines)


def read_and_write(event: Race) -> tuple[int, int]:
    """The op that reads and the one that does not, or zeros if neither reads."""
    if event.access == Access.READ:
        return event.pc, event.other_pc
    return (event.other_pc, event.pc) if event.other_access == Access.READ else (0, 0)


def update_of(names: Names, event: Race) -> Instruction | None:
    """If a read-modify-write races with itself, the instruction that modifies."""
    read, write = read_and_write(event)
    if Access.ATOMIC in (event.access, event.other_access) or not 0 < write - read < LONGEST_UPDATE:
        return None
    load, *between, store = names.instructions[read : write + 1]
    is_parted = names.at(read) != names.at(write) and OpKind.BARRIER in names.code["kind"][read:write]
    return None if is_parted or load.operands[1:2] != store.operands[:1] else update_between(load, store, between)


def race(names: Names, events: Sequence[Race | WrongByteCount]) -> Explanation:
    counts = sorted((e for e in events if isinstance(e, WrongByteCount)), key=lambda e: -e.bytes_delivered)
    races = [event for event in events if isinstance(event, Race)]
    event = races[0]
    earlier, later = names.thread(event.other_thread, event.other_block), who(names, event)
    if update := update_of(names, event):
        problem = f"{earlier} and {later} both update it, and nothing orders them."
        fix = _atomic_fix(names, event, update)
    else:
        first = f"{earlier} {_does(names, event.other_pc, event.other_access, event.pc)}"
        problem = f"{first}, {later} {_does(names, event.pc, event.access, event.other_pc)}, and nothing orders them."
        if earlier == later and event.access == event.other_access:
            problem = f"{later} starts two copies that write it, and nothing orders them."
        fix = byte_count(names, counts[0]) if counts else _fix(names, event)
    pcs = [pc for each in races for pc in (each.other_pc, each.pc)]
    more = sum(each.elements for each in races) - 1
    here = "this line" if len({names.at(pc) for pc in pcs}) == 1 else "these lines"
    extent = f"{counted(more, 'more element')} race{'s' * (more == 1)} on {here}. " if more > 0 else ""
    return Explanation("race", f"Race on {on(names, event)}", [problem, extent + fix], pcs)


def _does(names: Names, pc: int, access: Access, other_pc: int) -> str:
    op = names.code[pc]
    verb = f"{VERBS[access]} it"
    if op["kind"] == OpKind.MBARRIER:
        verb = "initialises it" if access == Access.WRITE else "uses it"
    elif op["channel"]:
        verb = f"starts {'a wgmma' if op['channel'] == Channel.WGMMA else 'a copy'} that {verb}"
    return verb if names.at(pc) == names.at(other_pc) else f"{verb} on {names.at(pc)}"


def _atomic_fix(names: Names, event: Race, update: Instruction) -> str:
    array, function = names.array(event.tag, event.pc), _ATOMICS.get(update.name, "atomicCAS")
    target = "&" + (array.name + "[...]" * bool(array.shape) if array else "...")
    if function != "atomicAdd" and update.modifiers[-1].startswith("f"):
        function = "atomicCAS"  # CUDA has no atomic maximum or minimum of floats
    lock = ", or if a lock guards it, __threadfence() just inside the lock at both ends" * _hands_off(names, event)
    return f"Use {function}({target}, ...){' in a loop' * (function == 'atomicCAS')}{lock}."


def _fix(names: Names, event: Race) -> str:
    earlier, later = names.code[event.other_pc], names.code[event.pc]
    accesses = {event.access, event.other_access}
    clusters = set(names.outcome.job.clusters_of([event.block, event.other_block]))
    are_peers = event.apart == Apart.BLOCKS and len(clusters) == 1
    if OpKind.MBARRIER in (earlier["kind"], later["kind"]):
        barrier = "cluster.sync()" if are_peers else "__syncthreads()"
        return f"Its initialisation was never published: put {barrier} between mbarrier.init and the first use."
    if earlier["channel"] or later["channel"]:
        if len(clusters) > 1 and not _hands_off(names, event):
            return _fix_across_blocks(names, event, are_peers)
        return _asynchronous_fix((earlier["channel"], event.other_access), (later["channel"], event.access))
    if both := _two_names(names, event):
        return (
            f"{both} are the same memory: every extern __shared__ array starts at one address. Declare one, and point "
            "the other past its end."
        )
    if reason := _weak_ordering(names, event, are_peers):
        return reason
    if event.lacks_only_fence:
        return "The reader saw the flag, but needs __threadfence() after seeing it and before touching the data."
    if earlier["flags"] & later["flags"] & Flag.ATOMIC:
        scope = "block" if (earlier["flags"] | later["flags"]) & Flag.BLOCK_SCOPE else "cluster"
        return f"An atomic of {scope} scope is atomic only within its {scope}. Use the device-wide one."
    if (earlier["flags"] | later["flags"]) & Flag.POLLS and Access.WRITE in accesses:
        return "A flag or a lock must be set with an atomic, such as atomicExch, and after a __threadfence()."
    if _waits_for_it(names, event):
        return "A flag that one thread waits for must be volatile or atomic, with __threadfence() on both sides."
    if _hands_off(names, event):
        return (
            f"A flag or an atomic publishes nothing by itself. Put __threadfence() between "
            f"{names.at(event.other_pc)} and the signal, and again between seeing the signal and "
            f"{names.at(event.pc)}."
        )
    if _only_peeks(names, event):
        return (
            f"The test may see an old value. If that does no harm, say so with {ACCEPTING_COMMENT} on its line. "
            "Otherwise, test the value that an atomic returns."
        )
    if _take_turns(names, event):
        return (
            "If mbarriers are meant to order them, check both directions, with their counts and parities: read a "
            "buffer after waiting for its writers, and refill it after waiting for its readers."
        )
    if event.apart == Apart.BLOCKS:
        return _fix_across_blocks(names, event, are_peers)
    if accesses == {Access.WRITE} and names.at(event.pc) == names.at(event.other_pc):
        return "They write different values, and either may win. Give each its own element, or let one thread write."
    first, last = sorted((names.at(event.pc), names.at(event.other_pc)))
    if any(first < names.at(pc) < last for pc in np.flatnonzero(names.code["kind"] == OpKind.BARRIER).tolist()):
        if names.source.share_a_loop(event.pc, event.other_pc):
            return "One pass of the loop runs into the next. Put another __syncthreads() at the end of the loop's body."
        if len(set(names.source.parting_lines(event.pc, event.other_pc)) - {first, last}) == 2:
            return f"One call runs into the next. Put another __syncthreads() after {last}."
        return "The __syncthreads() between them does not part them. Check that every thread reaches it."
    barrier, lockstep = "__syncthreads()", ""
    if event.apart == Apart.LANES:
        barrier, lockstep = "__syncwarp() or __syncthreads()", "The lanes of a warp do not run in lockstep. "
    if first == last:
        return f"{lockstep}Put {barrier} between the two: read into a variable, wait, write, and wait again."
    return f"{lockstep}Put {barrier} between the two."


def _fix_across_blocks(names: Names, event: Race, are_peers: bool) -> str:
    accesses = {event.access, event.other_access}
    is_in_loop = names.source.share_a_loop(event.pc, event.other_pc)
    meets_between = _cluster_arrivals_between(names, event).any()
    too_narrow = "__syncthreads() does not reach across blocks."
    if meets_between and not are_peers:
        too_narrow = "They are in different clusters, and cluster.sync() reaches only its own."
    if accesses == {Access.WRITE}:
        return "They write different values, and either may win. Give each its own element, or use an atomic."
    if are_peers and meets_between and not is_in_loop:
        return (
            "The cluster's barrier between them does not part them. Every block must reach it, and an arrival orders "
            "nothing until its wait."
        )
    if are_peers or names.outcome.program.syncs_grid:
        barrier = "cluster.sync()" if are_peers else "grid.sync()"
        return f"{too_narrow} Put {barrier} between the two{', in each pass of the loop' * is_in_loop}."
    if Access.ATOMIC in accesses:
        return "An atomic does not protect a plain access. Do the plain one in a launch of its own, before or after."
    return f"{too_narrow} Write to a separate array, or use two launches."


def _asynchronous_fix(*sides: tuple[Channel, Access]) -> str:
    """The simulator's order says little here: a missing wait and an early refill can each come out either way."""
    copies = [channel for channel, access in sides if channel and access != Access.READ]
    if not copies:
        wait = _WAITS[max(channel for channel, _ in sides)]
        return (
            "Either the buffer is refilled too early, or it is read before it is ready. An asynchronous read needs a "
            f"barrier before it, and is finished only after {wait}."
        )
    if len(copies) == 2:
        return (
            "Either they should go to different places, or the buffer is refilled too early: wait until the last copy "
            "has landed and been used, then start the next."
        )
    return (
        f"Either it is used before the wait: a copy has landed only after {_WAITS[copies[0]]}. Or the buffer is "
        "refilled too early: start a copy only when every reader is done, after a barrier that each of them reaches."
    )


def _two_names(names: Names, event: Race) -> str:
    """If the two reach dynamic shared memory through different arrays, those."""
    array, mentions = names.array(event.tag, event.pc), names.source.mentions
    if not array or not array.place.is_dynamic or mentions(event.other_pc, array.name):
        return ""
    others = (names.array(place.tag) for place in names.outcome.program.shared if place.is_dynamic)
    return next(
        (f"{each.name} and {array.name}" for each in others if each and mentions(event.other_pc, each.name)), ""
    )


def _take_turns(names: Names, event: Race) -> bool:
    """Whether the two are in separate branches that each use an mbarrier, as a producer and a consumer are."""
    signals, constructs = np.flatnonzero(_arrivals_and_waits(names)).tolist(), names.source.constructs
    one, other = constructs(event.pc), constructs(event.other_pc)
    return all(any(own & constructs(pc) for pc in signals) for own in (one - other, other - one))


def _waits_for_it(names: Names, event: Race) -> bool:
    """Whether the read is the test of a loop that the write is no part of."""
    read, write = read_and_write(event)
    return names.at(read).text.lstrip("} \t").startswith("while") and not names.source.share_a_loop(read, write)


def _only_peeks(names: Names, event: Race) -> bool:
    """Whether a thread tests a global element, to decide whether to write it: `if (!seen[v]) seen[v] = 1`."""
    read, write = read_and_write(event)
    if not 0 < write - read < LONGEST_UPDATE:
        return False
    load, *between, store = names.instructions[read : write + 1]
    is_global = names.outcome.memory.places[event.tag].space == Space.GLOBAL
    is_parted = OpKind.BARRIER in names.code["kind"][read:write]
    is_guarded = bool(names.source.constructs(write)) and is_tested(load, between)
    return is_global and is_guarded and not is_parted and (load.operands[1] in store.operands or store.name != "st")


def _weak_ordering(names: Names, event: Race, are_peers: bool) -> str:
    """A reason why what looks like synchronisation is not. Each suspect is the first op of its sort, or 0."""
    kinds, flags = names.code["kind"], names.code["flags"]
    orders = flags & (Flag.ACQUIRE | Flag.RELEASE)
    too_narrow = Flag.BLOCK_SCOPE | (0 if are_peers else Flag.CLUSTER_SCOPE)
    pc = int(np.argmax(((flags & too_narrow) != 0) & ((flags & Flag.RELEASE) != 0)))
    if pc and event.apart == Apart.BLOCKS and _hands_off(names, event):
        return (
            f"If {names.at(pc)} is meant to order them, its scope does not reach the other block. Use __threadfence()."
        )
    pc = int(np.argmax((_arrivals_and_waits(names) | _cluster_arrivals_between(names, event)) & (orders == 0)))
    if pc and (event.apart != Apart.BLOCKS or are_peers):
        barrier = f"{'mbarrier' if kinds[pc] == OpKind.MBARRIER else 'arrival'} on {names.at(pc)}"
        return f"If the {barrier} is meant to order them, drop its .relaxed, which orders no other access."
    pc = int(np.argmax(flags & Flag.NARROW_ARRIVAL))
    if pc and are_peers and event.other_access != Access.READ and names.code["space"][event.other_pc] == Space.GLOBAL:
        return (
            f"If the arrival on {names.at(pc)} is meant to order them, its scope is only its own block. "
            "Give it .release.cluster, and the wait .acquire.cluster."
        )
    pc = int(np.argmax((kinds == OpKind.FENCE) & (orders != (Flag.ACQUIRE | Flag.RELEASE))))
    if pc and _hands_off(names, event):
        return (
            f"The fence on {names.at(pc)} orders one way only. The writer needs .release before its signal, and the "
            "reader .acquire after seeing it; .acq_rel does both."
        )
    return ""


def _arrivals_and_waits(names: Names) -> np.ndarray:
    return (names.code["kind"] == OpKind.MBARRIER) & np.isin(names.code["mode"], _ORDERING_SIGNALS)


def _cluster_arrivals_between(names: Names, event: Race) -> np.ndarray:
    pcs = names.code["pc"]
    return (names.code["kind"] == OpKind.CLUSTER_ARRIVE) & ((pcs > event.pc) != (pcs > event.other_pc))


def _hands_off(names: Names, event: Race) -> bool:
    """Whether the earlier access is followed by a signal, and the later one preceded by a look at one."""
    if names.outcome.program.syncs_grid:  # whose own signals would pass for the kernel's
        return False
    code = names.code
    is_strong = (code["flags"] & (Flag.ATOMIC | Flag.VOLATILE) != 0) & (code["kind"] <= OpKind.ATOMIC)
    is_strong[[event.pc, event.other_pc]] = False
    is_atomic = code["kind"] == OpKind.ATOMIC
    if Access.ATOMIC in (event.access, event.other_access):  # more atomics like this one are not signals
        is_atomic &= code["flags"] & Flag.RESULT_UNUSED == 0
        own = {names.at(event.pc), names.at(event.other_pc)}
        is_strong[[pc for pc in np.flatnonzero(is_strong).tolist() if names.at(pc) in own]] = False
    signals = np.flatnonzero(is_strong & (code["kind"] != OpKind.LOAD))
    looks = np.flatnonzero(is_strong & (is_atomic | (code["flags"] & Flag.POLLS != 0)))
    return bool((signals > event.other_pc).any() and (looks < event.pc).any())
