"""Recognise from data flow what a kernel means by a load or a shuffle, where the checker needs to know."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from ...ptx.syntax import Address, Instruction, Operand, Register, Symbol
from ..core.codes import Flag
from ..memory.addresses import symbols_in
from .flow import BasicBlock

_NO_RESULT = ("bar.sync", "bar.arrive", "bar.warp", "barrier.sync", "barrier.arrive", "brx", "nanosleep", "call")
_EFFECTS = {"st", "red", "atom", "call", "bar", "barrier", "cp", "mbarrier"}
_STORES, _TESTS = ("st", "red", "atom"), ("selp", "setp")
_COPIES_BITS = {"mov", "cvt", "and", "or", "shl", "shr", "prmt", "bfi", "bfe"}


def registers_in(operands: Iterable[Operand | None]) -> Iterator[Register]:
    for operand in operands:
        if isinstance(operand, Register):
            yield operand
        elif isinstance(operand, Address):
            yield from registers_in((operand.base, *operand.coordinates))
        elif isinstance(operand, tuple):
            yield from registers_in(operand)


def recognise(blocks: Sequence[BasicBlock]) -> dict[int, int]:
    """Flags for instructions and latches, by their `id`."""
    flags: dict[int, int] = defaultdict(int)
    instructions = [instruction for block in blocks for instruction in block.instructions]
    polling_places = set()
    for latch in blocks:
        if any(_is_strong_read(instruction) for block in latch.loop for instruction in block.instructions):
            polls, flags[id(latch)] = _polls(latch)
            for poll in polls:
                flags[id(poll)] |= Flag.POLLS
                polling_places.add(poll.locations)
    for instruction in instructions:  # the compiler may have copied a loop's first test to stand before it
        if instruction.locations and instruction.locations in polling_places and _is_strong_read(instruction):
            flags[id(instruction)] |= Flag.POLLS
    for seed in _seeds_of_compare_and_swap(instructions):
        flags[id(seed)] |= Flag.ATOMIC
    atomics = [instruction for instruction in instructions if instruction.name in ("atom", "red")]
    read = {name for instruction in instructions for name in read_by(instruction)} if atomics else set()
    for atomic in atomics:
        flags[id(atomic)] |= Flag.RESULT_UNUSED if read.isdisjoint(written_by(atomic)) else 0
    shuffles = [
        instruction
        for block in blocks
        for position, instruction in enumerate(block.instructions)
        if instruction.name == "shfl" and _is_used_untested(instruction, block.instructions[position + 1 :])
    ]
    for instruction in (*shuffles, *_stores_of(shuffles, instructions)):
        flags[id(instruction)] |= Flag.RESULT_USED
    return flags


def leaks_shared_address(instructions: Sequence[Instruction], shared: Container[str]) -> bool:
    """Whether a wgmma descriptor takes in a shared address unmasked, so that a tag would spoil its other fields."""

    def keeps_high_bits(instruction: Instruction) -> bool:
        masks = instruction.name == "and" and any(isinstance(x, int) and 0 <= x < 2**19 for x in instruction.operands)
        return not masks and instruction.name not in ("bfe", "ld") and not instruction.opcode.startswith("cvt.u16")

    operands = (each.operands for each in instructions if each.opcode.startswith("wgmma.mma_async"))
    descriptors = {register.name for register in registers_in(operands) if register.type.endswith("64")}
    sources = _sources(descriptors, instructions, keeps_high_bits) if descriptors else []
    return any(
        source.opcode.startswith("cvta.to.shared") or any(name in shared for name in symbols_in(source.operands))
        for source in sources
        if keeps_high_bits(source)
    )


def _has_result(instruction: Instruction) -> bool:
    first = instruction.operands[:1]
    return bool(first) and not isinstance(first[0], Address) and not instruction.opcode.startswith(_NO_RESULT)


def written_by(instruction: Instruction) -> set[str]:
    return {register.name for register in registers_in(instruction.operands[: _has_result(instruction)])}


def read_by(instruction: Instruction) -> set[str]:
    operands = (instruction.guard, *instruction.operands[_has_result(instruction) :])
    return {register.name for register in registers_in(operands)}


def by_register(
    instructions: Iterable[Instruction], names_in: Callable[[Instruction], set[str]]
) -> defaultdict[str, list[Instruction]]:
    """Each register's readers, given `read_by`; or its writers, given `written_by`."""
    found = defaultdict(list)
    for instruction in instructions:
        for name in names_in(instruction):
            found[name].append(instruction)
    return found


def _is_strong_read(instruction: Instruction) -> bool:
    if instruction.name == "ld":
        return not {"volatile", "relaxed", "acquire", "cv"}.isdisjoint(instruction.modifiers)
    return instruction.opcode.startswith(("atom", "mbarrier.test_wait", "mbarrier.try_wait"))


def _sources(
    names: set[str], instructions: Sequence[Instruction], looks_behind: Callable[[Instruction], bool]
) -> list[Instruction]:
    """The instructions from which some registers get their values, in their given order."""
    writers, found, waiting = by_register(instructions, written_by), set(), list(names)
    while waiting:
        for writer in writers.pop(waiting.pop(), ()):
            found.add(id(writer))
            waiting += read_by(writer) if looks_behind(writer) else ()
    return [instruction for instruction in instructions if id(instruction) in found]


def _polls(latch: BasicBlock) -> tuple[list[Instruction], int]:
    """The strong reads that decide whether a loop goes on, and the loop's flags."""
    inside = {*latch.loop, latch}
    instructions = [instruction for block in latch.loop for instruction in block.instructions]
    exits = [
        block.instructions[-1]
        for block in latch.loop
        if block.instructions and (not inside.issuperset(block.successors) or block.instructions[-1].name == "ret")
    ]
    deciding = _sources({name for exit_ in exits for name in read_by(exit_)}, instructions, lambda _: True)
    polls = [instruction for instruction in deciding if _is_strong_read(instruction)]
    if not polls:
        return [], 0
    only_polls = sum(instruction.name in _EFFECTS for instruction in instructions) == sum(
        poll.name in _EFFECTS for poll in polls
    )
    return polls, Flag.POLLS | (Flag.ENDLESS if only_polls and _forgets_each_pass(deciding) else 0)


def _forgets_each_pass(deciding: Sequence[Instruction]) -> bool:
    """Whether a loop's exit depends on memory alone, and not on a count or a clock."""
    unwritten = {name for instruction in deciding for name in written_by(instruction)}
    for instruction in deciding:
        reads_clock = any(
            isinstance(operand, Symbol) and operand.name.startswith(("%clock", "%globaltimer"))
            for operand in instruction.operands
        )
        if reads_clock or instruction.guard or read_by(instruction) & unwritten or written_by(instruction) - unwritten:
            return False
        unwritten -= written_by(instruction)
    return True


def _seeds_of_compare_and_swap(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Plain loads that only make a first guess for atomicCAS, as in the programming guide's loop."""
    swaps = [each for each in instructions if each.name == "atom" and "cas" in each.modifiers]
    guesses = {register.name for swap in swaps for register in registers_in(swap.operands[2:3])}
    sources = _sources(guesses, instructions, lambda each: each.name in _COPIES_BITS) if guesses else []
    return [source for source in sources if source.name == "ld"]


def _is_used_untested(shuffle: Instruction, following: Sequence[Instruction]) -> bool:
    """Whether a shuffle's result is used at once, with no test that could set it aside."""
    derived, is_used = written_by(shuffle), False
    for instruction in following[:64]:
        if derived & read_by(instruction):
            if instruction.name in _TESTS or instruction.guard:
                return False
            if instruction.name in (*_STORES, "shfl"):
                return True
            derived |= written_by(instruction)
            is_used |= instruction.name != "mov"
    return is_used


def _stores_of(shuffles: Sequence[Instruction], instructions: Sequence[Instruction]) -> list[Instruction]:
    """The stores that are sure to take in what some shuffles gave."""
    readers, writers = (by_register(instructions if shuffles else (), each) for each in (read_by, written_by))
    shuffled = {name for shuffle in shuffles for name in read_by(shuffle)}
    for name in list(shuffled):  # a float is moved to an integer register first
        shuffled.update(each for writer in writers[name] if writer.name == "mov" for each in read_by(writer))
    reached, waiting = {id(shuffle) for shuffle in shuffles}, list(shuffles)
    while waiting:
        for name in written_by(waiting.pop()):
            if name in shuffled or all(id(writer) in reached for writer in writers[name]):
                fresh = [each for each in readers.pop(name, ()) if each.name not in _TESTS and not each.guard]
                reached.update(map(id, fresh))
                waiting += fresh
    return [each for each in instructions if each.name in _STORES and id(each) in reached]


def is_tested(load: Instruction, following: Sequence[Instruction]) -> bool:
    """Whether a load's value goes straight into a comparison."""
    return any(each.name == "setp" and written_by(load) & read_by(each) for each in following)


def update_between(load: Instruction, store: Instruction, between: Sequence[Instruction]) -> Instruction | None:
    """The instruction that makes a load and a store one update: it computes the new value, or tests it on the old."""
    old, new = written_by(load), {register.name for register in registers_in(store.operands[1:])}
    tests = (each for each in between if each.name == "setp" and new & read_by(each))
    return next((each for each in (*_sources(new, between, lambda _: True), *tests) if old & read_by(each)), None)
