"""Decode a kernel, and every function that it may call, into one array of ops."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import NoReturn

import numpy as np

from ...errors import CompileError, Unsupported
from ...ptx.syntax import Function, Instruction, Module, Operand, Register, Symbol
from .. import arithmetic, runtime
from ..core.codes import FIXED_PLANES, MOST_OPS, Flag, OpKind, Shortcut, Space
from ..core.state import Callee, Op
from ..decoded import DecodedKernel
from ..memory.addresses import Place, as_one_array, pack, round_up, shared_places, symbols_in
from ..native.language import as_dtype
from ..warp import WarpView
from ..words import NotImplementedHere
from .accumulators import early_reads
from .assembler import Assembler
from .flow import BasicBlock, lay_out
from .frames import Frame, frame_of, passed_offsets, with_own_bounds
from .idioms import leaks_shared_address, read_by, recognise
from .instructions import assemble
from .provenance import address_sources
from .speculation import deferred_checks
from .trimming import Trimmer

MOST_FRAME_BYTES = 512 * 1024  # a GPU's limit on local memory for a thread


def _callees(module: Module, function: Function) -> list[Function]:
    """The defined functions that one may call. Through a pointer, that is any whose address is taken."""
    calls = [instruction for instruction in function.instructions if instruction.name == "call"]
    names = list(symbols_in(call.operands for call in calls))
    if any(isinstance(operand, Register) for call in calls for operand in call.operands):
        bodies = (each for other in module.functions.values() for each in other.instructions if each.name != "call")
        names += symbols_in(each.operands for each in bodies)
        names += symbols_in(variable.initial for variable in module.variables.values())
    found = (module.functions[name] for name in dict.fromkeys(names) if name in module.functions)
    return [callee for callee in found if callee.is_defined and not callee.is_entry]


def _call_graph(module: Module, entry: str) -> dict[str, list[Function]]:
    """Each reachable function's callees. Callees come first, so lanes inside a call run before those past it."""
    graph: dict[str, list[Function]] = {}
    seen = {entry}

    def visit(function: Function) -> None:
        callees = _callees(module, function)
        for callee in callees:
            if callee.name not in seen:
                seen.add(callee.name)
                visit(callee)
        graph[function.name] = callees

    visit(module.functions[entry])
    return graph


def reachable_functions(module: Module, entry: str) -> list[Function]:
    return [module.functions[name] for name in _call_graph(module, entry)]


def _may_recurse(graph: Mapping[str, list[Function]], name: str) -> bool:
    seen, waiting = set(), list(graph[name])
    while waiting and name not in seen:
        if (callee := waiting.pop().name) not in seen:
            seen.add(callee)
            waiting += graph[callee]
    return name in seen


def decode(
    module: Module,
    entry: str,
    source_name: str | None,
    variables: dict[str, Place],
    addresses: Mapping[str, int],
    shortcuts: Shortcut,
) -> DecodedKernel:
    try:
        return _Decoder(module, entry, source_name, addresses).decode(variables, shortcuts)
    except RecursionError:
        raise Unsupported("This kernel's loops or calls are nested too deeply for the simulator.") from None


class _Decoder:
    def __init__(self, module: Module, entry: str, source_name: str | None, addresses: Mapping[str, int]) -> None:
        self.module, self.kernel, self.source_name = module, module.functions[entry], source_name
        self.graph = _call_graph(module, entry)
        _check_size(sum(len(module.functions[name].instructions) for name in self.graph))
        self.frames: dict[str, Frame] = {}
        self.local: list[Place] = []
        self.plane_count = FIXED_PLANES
        for name in self.graph:
            frame = self.frames[name] = frame_of(module.functions[name], self.plane_count, len(self.local))
            self.plane_count = frame.planes.stop
            self.local += frame.regions
        self.frame_size = max(frame.size for frame in self.frames.values())
        self.out = Assembler(self.plane_count, addresses)

    def decode(self, variables: dict[str, Place], shortcuts: Shortcut) -> DecodedKernel:
        module, out = self.module, self.out
        functions = [module.functions[name] for name in self.graph]
        shared = shared_places(module, functions)
        shared_regions = list(shared.values())
        if any(leaks_shared_address(function.instructions, shared) for function in functions):
            shared, whole = as_one_array(shared)
            shared_regions = [whole]
        parameters = pack(self.kernel.parameters, Space.PARAMETER)
        out.emit(OpKind.EXIT)  # so that no real op has the position 0
        callees: dict[str, tuple[int, ...]] = {}
        extents: dict[str, range] = {}
        registers: dict[int, dict[str, int]] = {}
        symbols: dict[int, dict[str, Place]] = {}
        for name, frame in self.frames.items():
            function, first_op = module.functions[name], len(out.ops)
            out.is_kernel, out.registers = function.is_entry, frame.registers
            out.places = variables | shared | (parameters if function.is_entry else {}) | frame.places
            if function.is_entry:
                trimmer = Trimmer(out, function, shortcuts)
                out.registers = frame.registers | trimmer.aliases
                self.function(function, frame)
                trimmer.trim()
            else:
                self.function(function, frame)
            extents[name] = range(first_op, len(out.ops))
            saved = frame.planes if _may_recurse(self.graph, name) else range(0)
            callees[name] = (first_op, saved.start, frame.first_predicate, saved.stop, frame.size)
            self.frame_size = max(self.frame_size, frame.size + 4 * len(saved))
            for pc in out.python_ops.keys() - registers.keys():
                registers[pc], symbols[pc] = out.registers, out.places
        if self.frame_size > MOST_FRAME_BYTES:
            raise CompileError(f"A thread needs {self.frame_size:,} bytes of local memory, and the limit is 512 KB.")
        operands = np.array(out.operands + [0], np.uint32)
        frame_size = round_up(self.frame_size, 16)
        taints_at = frame_size if out.has_taints else 0
        absent = (0,) * len(Callee.__annotations__)
        table = [absent if each.is_entry else callees.get(each.name, absent) for each in module.functions.values()]
        return DecodedKernel(
            self.link(operands), operands, out.origins, out.python_ops, registers, symbols, extents,
            entry=callees[self.kernel.name][0], callees=np.array(table, as_dtype(Callee)),
            plane_count=self.plane_count + len(out.presets), presets=out.presets,
            frame_size=frame_size + 8 * taints_at, taints_at=taints_at, parameters=list(parameters.values()),
            shared=shared_regions, local=self.local,
            constant=[place for place in variables.values() if place.space == Space.CONST],
            find_sources=partial(address_sources, out.origins, callees[self.kernel.name][0], parameters),
            line_of=lambda name, instruction: self.line_of(instruction, module.functions[name]),
        )  # fmt: skip

    def link(self, operands: np.ndarray) -> np.ndarray:
        out = self.out
        _check_size(len(out.ops))  # some instructions take several ops
        code = np.zeros(len(out.ops), as_dtype(Op))
        for field in Op.__annotations__:
            code[field] = [op.get(field, 0) for op in out.ops]
        code["operands"] = operands.ctypes.data + 4 * code["operands"]
        code["following"] = code.ctypes.data + code.itemsize * code["following"]
        handlers = arithmetic.handlers(set(out.forms.values()))
        code["handler"][list(out.forms)] = [handlers[form] for form in out.forms.values()]
        return code

    def line_of(self, instruction: Instruction, function: Function) -> str:
        """In the user's source: its own line, or the one before it, or that of a call."""
        calls = (
            each for name in self.graph for each in self.module.functions[name].instructions if each.name == "call"
        )
        earlier = (each for each in reversed(function.instructions) if each.ptx_line <= instruction.ptx_line)
        for each in chain(earlier, (call for call in calls if function.name in symbols_in(call.operands))):
            if own := [place.line for place in each.locations if place.line and place.file == self.source_name]:
                return f"line {own[0]}"
        return f"{'PTX ' * bool(self.source_name)}line {instruction.ptx_line}"

    def function(self, function: Function, frame: Frame) -> None:
        out, blocks, written = self.out, lay_out(function), set(map(id, function.instructions))
        out.unread = set(frame.registers).difference(*map(read_by, function.instructions))
        flags, checks = recognise(blocks), deferred_checks(blocks)
        flags |= {id(check.load): Flag.UNWATCHED for each in checks.values() for check in each}
        suspects = early_reads(blocks)
        starts: dict[BasicBlock, int] = {}
        jumps: list[tuple[int, BasicBlock]] = []
        switches: list[tuple[int, list[BasicBlock]]] = []
        for block, following in zip(blocks, [*blocks[1:], None]):
            starts[block] = len(out.ops)
            for instruction in block.instructions:
                for check in checks.get(id(instruction), ()):
                    out.begin(check.instruction, Flag.QUIET, False)
                    self.instruction(check.instruction, function)
                for pending in suspects.get(id(instruction), ()):
                    out.begin(instruction, 0, False)
                    out.python(pending.check)
                out.begin(instruction, flags.get(id(instruction), 0), id(instruction) in written)
                if instruction.name == "bra":
                    jumps.append((out.emit(OpKind.JUMP), block.targets[0]))
                elif instruction.name == "brx":
                    choice = out.source(instruction.operands[0], "u32")
                    out.emit(OpKind.SWITCH, [choice], [0] * len(block.targets), mode=len(block.targets))
                    switches.append((len(out.operands), block.targets))
                else:
                    self.instruction(with_own_bounds(instruction, frame), function)
            out.begin(Instruction("bra", (), None, 0, ()), flags.get(id(block), 0), False)
            if block.loop:
                jumps.append((out.emit(OpKind.LOOP), block.loop[0]))
            elif block.follower and block.follower is not following:
                jumps.append((out.emit(OpKind.JUMP), block.follower))
        out.jump_targets.update(starts[target] for _, target in jumps)
        out.jump_targets.update(starts[target] for _, targets in switches for target in targets)
        for pc, target in jumps:
            out.ops[pc]["target"] = starts[target]
        for end, targets in switches:
            out.operands[end - len(targets) : end] = [starts[target] for target in targets]

    def instruction(self, instruction: Instruction, function: Function) -> None:
        out = self.out
        try:
            if instruction.name in ("ret", "exit"):
                out.emit(OpKind.EXIT if function.is_entry or instruction.name == "exit" else OpKind.RETURN)
            elif instruction.name in ("trap", "brkpt"):
                out.python(runtime.trap)
            elif instruction.name == "call":
                self.call(instruction)
            else:
                assemble(out, instruction)
        except NotImplementedHere:
            out.python(_refuse)

    def call(self, instruction: Instruction) -> None:
        out, operands = self.out, list(instruction.operands)
        results = operands.pop(0) if operands and isinstance(operands[0], tuple) else ()
        callee = operands.pop(0) if operands else out.malformed("the function is missing")
        arguments = operands[0] if operands else ()
        returned, given = self.passed(results), self.passed(arguments if isinstance(arguments, tuple) else ())
        declared = self.module.functions.get(callee.name) if isinstance(callee, Symbol) else None
        if declared and not declared.is_defined:
            operation = runtime.library_call(declared.name, returned, given)
            if operation is None:
                raise NotImplementedHere
            out.python(operation)
            return
        address, values = out.source(callee, "u64"), returned + given
        offsets = passed_offsets(values)
        copies = [number for place, offset in zip(values, offsets) for number in (place.offset, offset, place.size)]
        out.emit(OpKind.CALL, (address, address + 1), copies, mode=len(returned), width=len(values))
        self.frame_size = max([self.frame_size, *(at + size for at, size in zip(copies[1::3], copies[2::3]))])

    def passed(self, operands: Operand) -> list[Place]:
        names = [operand.name for operand in operands if isinstance(operand, Symbol)] if type(operands) is tuple else []
        places = [self.out.places[name] for name in names if name in self.out.places]
        if places != [place for place in places if place.space == Space.LOCAL] or (*map(Symbol, names),) != operands:
            raise NotImplementedHere  # values passed in registers, as in PTX from before the calling convention
        return places


def _check_size(count: int) -> None:
    if count >= MOST_OPS:
        raise Unsupported(f"This kernel has {count:,} instructions; the simulator holds {MOST_OPS:,}.")


def _refuse(warp: WarpView) -> NoReturn:
    instruction = warp.origin.instruction
    special = [name for name in symbols_in(instruction.operands) if name[0] == "%" or instruction.name == "call"]
    what = f"the instruction `{' '.join([instruction.opcode, *special[:1]])}`"
    raise Unsupported(f"The simulator does not have {what}, on {warp.where}. It needs a GPU.")
