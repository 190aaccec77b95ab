"""Rewrite a -G build so that it reports where an unset value is used.

Each local variable gets bounds of its own. Beside each register that may hold what came from memory goes a second, with
its *taint* (see `core/undefined.py`). Copies and arithmetic only pass a taint on. It is reported when it decides a
branch or an address, is printed, or is stored to an array that outlives the launch.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from typing import NamedTuple

from ..ptx.syntax import TYPE_BITS, Address, Function, Instruction, Module, Operand, Register, Symbol, Variable
from .core.undefined import FRESH
from .decode.decoding import reachable_functions
from .decode.flow import lay_out
from .decode.frames import STACK_POINTERS, depot_offset
from .decode.idioms import by_register, read_by, registers_in, written_by
from .decode.instructions.checks import TAINT
from .memory.addresses import symbols_in

_HALVES = (Register("$low", "b32"), Register("$high", "b32"))
_NAMES_SHARED = {"shared", "shared::cta", "shared::cluster"}


class Slot(NamedTuple):
    """A variable in its function's depot."""

    offset: int
    size: int
    symbol: str  # the name that it is to have


def with_taints(module: Module, entry: str, slots: Mapping[str, Sequence[Slot]], marker_file: str) -> Module:
    """`slots` are by function. A `prefetchu` from `marker_file` says that a variable has just been declared."""
    functions = reachable_functions(module, entry)
    allocates = any(_calls(each, "malloc") for function in functions for each in function.instructions)
    if not allocates and not any(slots.get(function.name) for function in functions):
        return module
    rewriters = (_Rewriter(each, sorted(slots.get(each.name, ())), marker_file) for each in functions)
    return replace(module, functions=module.functions | {each.function.name: each.rewritten() for each in rewriters})


def _calls(instruction: Instruction, name: str) -> bool:
    return instruction.name == "call" and name in symbols_in(instruction.operands)


def _size(access: Instruction) -> int:
    """In bytes, of one element."""
    return TYPE_BITS[next(each for each in access.modifiers if each in TYPE_BITS)] // 8


def _flat(operand: Operand) -> tuple[Operand, ...]:
    return operand if isinstance(operand, tuple) else (operand,)


class _Rewriter:
    def __init__(self, function: Function, slots: Sequence[Slot], marker_file: str) -> None:
        self.function, self._slots, self._marker_file = function, slots, marker_file
        self._at_risk = self._registers_at_risk()
        self._printed: set[int] = set()  # stores, by `id`, like the next
        self._of_structs: set[int] = set()
        for block in lay_out(function):
            for statement in ([*group] for _, group in groupby(block.instructions, lambda each: each.locations)):
                stores = [each for each in statement if each.name == "st" and "param" not in each.modifiers]
                loaded = {name for each in statement if self._loads_a_part(each) for name in written_by(each)}
                copies = [
                    each for each in stores if not loaded.isdisjoint(r.name for r in registers_in(each.operands[1:]))
                ]
                is_memcpy = any(latch.loop == [block] for latch in block.targets)  # no other loop is one block with -G
                self._of_structs.update(map(id, copies if len(copies) > 1 or is_memcpy else ()))
                self._printed.update(map(id, stores if any(_calls(each, "vprintf") for each in statement) else ()))

    def _loads_a_part(self, instruction: Instruction) -> bool:
        """Whether it is a load of anything but a whole variable."""
        match instruction.name, instruction.operands:
            case "ld", (Register(), Address(Register(name), offset)) if name in STACK_POINTERS:
                return all(slot[:2] != (offset, _size(instruction)) for slot in self._slots)
        return instruction.name == "ld"

    def rewritten(self) -> Function:
        function, instructions = self.function, list(map(self._with_own_bounds, self.function.instructions))
        groups = [[*self._checks(new, old), new] for new, old in zip(instructions, function.instructions)]
        for call, following, group in zip(instructions, instructions[1:], groups[1:]):
            if _calls(call, "malloc") and following.name == "ld":
                pointer = next(registers_in(following.operands))
                group.append(_check(following, "mark", Address(pointer), FRESH, 0))
        depots = [each for each in function.variables.values() if each.space == "local"]
        align = max((each.align for each in depots), default=1)
        own = [Variable(each.symbol, "local", "b8", each.size, align) for each in self._slots]
        entry = Instruction("ret", (), None, function.ptx_line, instructions[0].locations if instructions else ())
        marks = [_check(entry, "mark", Address(Symbol(v.name)), FRESH * (v in own), 0) for v in (*depots, *own)]
        starts = list(accumulate(map(len, groups), initial=len(marks)))
        return replace(
            function,
            instructions=marks + [each for group in groups for each in group],
            labels={label: starts[position] for label, position in function.labels.items()},
            variables=function.variables | {each.name: each for each in own},
        )

    def _with_own_bounds(self, instruction: Instruction) -> Instruction:
        """Make each address that is worked out from the stack pointer name its variable instead."""

        def moved(operand: Operand) -> Operand:
            match operand:
                case Address(Register(name), offset) if name in STACK_POINTERS and (inside := self._symbol(offset)):
                    return Address(Symbol(inside.name), inside.offset)
            return operand

        if (offset := depot_offset(instruction)) is not None and (symbol := self._symbol(offset)):
            return replace(instruction, opcode="mov.u64", operands=(instruction.operands[0], symbol))
        return replace(instruction, operands=tuple(map(moved, instruction.operands)))

    def _symbol(self, offset: int) -> Symbol | None:
        before = self._slots[: bisect_right(self._slots, offset, key=lambda slot: slot.offset)][-1:]
        return next((Symbol(s.symbol, offset - s.offset) for s in before if offset < s.offset + s.size), None)

    def _registers_at_risk(self) -> set[str]:
        """Those whose value may have come from memory, other than from the kernel's parameters."""
        parameters = {each.name for each in self.function.parameters if self.function.is_entry}
        readers, waiting, found = by_register(self.function.instructions, read_by), list[str](), set[str]()
        for instruction in self.function.instructions:
            if instruction.name == "ld" and parameters.isdisjoint(symbols_in(instruction.operands)):
                waiting += written_by(instruction)
        while waiting:
            found.add(name := waiting.pop())
            waiting += (result for reader in readers.pop(name, ()) for result in written_by(reader))
        return found

    def _taint(self, operand: Operand) -> Register | int:
        if isinstance(operand, Register) and operand.name in self._at_risk:
            return Register(f"{operand.name}$taint", "b64")
        return 0

    def _uses(self, beside: Instruction, operands: Iterable[Operand | None]) -> Iterator[Instruction]:
        taints = filter(None, map(self._taint, registers_in(operands)))
        return (_check(beside, "use", Symbol("_"), taint) for taint in taints)

    def _checks(self, instruction: Instruction, original: Instruction) -> Iterator[Instruction]:
        """What goes before an instruction."""
        name, operands = instruction.name, instruction.operands
        addresses = [each for each in operands if isinstance(each, Address)]
        yield from self._uses(replace(instruction, guard=None), [instruction.guard])
        is_sink = name in ("atom", "red", "brx", "call") or instruction.opcode.startswith("wmma.store")
        is_sink |= id(original) in self._printed
        yield from self._uses(instruction, operands[name == "atom" :] if is_sink else addresses)
        if name in ("div", "rem") and instruction.modifiers[-1][0] in "su":
            yield from self._uses(instruction, operands[2:])
        if name in ("ld", "st") or "exch" in instruction.modifiers:
            yield from self._access(instruction, addresses[0], id(original) in self._of_structs)
        if name == "prefetchu" and instruction.locations and instruction.locations[0].file.endswith(self._marker_file):
            yield _check(instruction, "mark", addresses[0], FRESH, 0)
        elif name != "ld" and not self._at_risk.isdisjoint(written_by(instruction)):
            yield from self._passed_on(instruction, is_clean=bool(addresses) or name == "wgmma")

    def _access(self, access: Instruction, address: Address, is_of_struct: bool) -> Iterator[Instruction]:
        size = _size(access)
        space = ".shared" * (not _NAMES_SHARED.isdisjoint(access.modifiers))
        values = {"ld": _flat(access.operands[0]), "st": _flat(access.operands[1])}.get(access.name, (0,))
        is_of_struct |= len(values) > 1
        for number, taint in enumerate(map(self._taint, values)):
            at = replace(address, offset=address.offset + number * size)
            if access.name != "ld":
                yield _check(access, ("store_part" if is_of_struct else "store") + space, at, taint, size)
            elif taint:
                yield _check(access, f"load{space}", taint, at, size)

    def _passed_on(self, instruction: Instruction, is_clean: bool) -> Iterator[Instruction]:
        name, (results, *inputs) = instruction.name, instruction.operands
        targets = [taint for taint in map(self._taint, _flat(results)) if taint]
        if is_clean or "mma" in instruction.opcode:  # a product's unset rows may never be looked at; its sums are
            inputs = [] if is_clean else inputs[-1:]
        sources = list(map(self._taint, registers_in(inputs)))
        if name == "selp":
            chosen = (targets[0], *map(self._taint, inputs[:2]), inputs[2])
            yield replace(instruction, opcode="selp.b64", operands=chosen)
            sources = [targets[0], self._taint(inputs[2])]
        elif name == "shfl" and (source := self._taint(inputs[0])) and (target := self._taint(_flat(results)[0])):
            yield replace(instruction, opcode="mov.b64", operands=(_HALVES, source))
            yield from (replace(instruction, operands=(half, half, *inputs[1:])) for half in _HALVES)
            yield replace(instruction, opcode="mov.b64", operands=(target, _HALVES))
            targets, sources = targets[1:], []
        is_packing = name in ("prmt", "bfi") or (name == "mov" and len(sources) > 1)
        mode = "pack" if is_packing else "copy" if name in ("mov", "cvt", "cvta", "selp") else "compute"
        yield from (_check(instruction, mode, target, *sources) for target in targets)


def _check(beside: Instruction, mode: str, *operands: Operand) -> Instruction:
    return replace(beside, opcode=f"{TAINT}.{mode}", operands=operands)
