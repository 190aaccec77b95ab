"""All that the model knows of a launch: its shape, and the instructions and accesses of its average block."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from ...compiler.program import CompiledKernel, Resources
from ...compiler.sass import MachineInstruction, disassemble
from ...devices.facts import limits_of
from ...devices.occupancy import Occupancy, occupancy
from ...ptx.syntax import Instruction
from ...simulator.core.codes import Access as Kind
from ...simulator.core.codes import Space
from . import execution
from .accesses import Access, Survey, width_of
from .caches import Room, miss_chance
from .rates import Rates
from .requests import LINE, SECTOR
from .sampling import Sample

_LEAST_L1_BYTES = 28 << 10  # what is left of it when shared memory takes all that it may
# The first that matches an opcode. An instruction that matches none only needs to be issued.
_PIPES = {
    "conversions": r"F2F\b|F2I\b|I2F\b|FRND",
    "special functions": r"MUFU|POPC|FLO|BREV",
    "warp groups": r"[HIQ]GMMA",
    "tensor cores": r"[HIBD]MMA",
    "FP64": r"D(FMA|ADD|MUL|SETP|MNMX)",
    "FP32": r"F(FMA|ADD|MUL)",
    "FP16": r"H(FMA2|ADD2|MUL2)",
    "integer multiply": r"IMAD|IDP",
    "integer": r"IADD3|LOP3|SHF\b|PRMT|LEA|[IF]SETP|F?SEL|V?I?F?MNMX|MOV\b|IABS|I2FP|F2FP|PLOP3",
    "shuffle": r"SHFL|REDUX",
}
_PIPE = re.compile("|".join(f"(?P<pipe{number}>{pattern})" for number, pattern in enumerate(_PIPES.values())))
_TENSOR_SHAPE = re.compile(r"\.(?:64x(\d+)x(\d+)|(16|8)(8)(\d+))")
_TENSOR_SLOWNESS = {"TF32": 2, "DMMA": 16, "IMMA": 0.5, "IGMMA": 0.5, "QGMMA": 0.5, "BMMA": 1 / 16}  # beside halves
_SPACES = {"LDL": Space.LOCAL, "STL": Space.LOCAL, "LDS": Space.SHARED, "STS": Space.SHARED}


@dataclass
class Workload:
    blocks: int
    threads: int
    occupancy: Occupancy
    resources: Resources
    shared_bytes: int
    # By machine instruction:
    code: Sequence[MachineInstruction]
    lines: np.ndarray
    runs: np.ndarray  # by all the warps of a block
    lanes: np.ndarray  # the share of them that are active
    busiest_warp: np.ndarray  # its share of the runs
    in_double: np.ndarray  # it is a part of some arithmetic on doubles
    pipes: np.ndarray
    slots: np.ndarray  # of its pipe, that one run takes
    flops: np.ndarray  # in one run with all lanes
    waits: Sequence[execution.Wait]
    accesses: Sequence[Access]
    longest_block: float  # beside the average
    scale: float = 1  # of every block's work

    @property
    def warps(self) -> int:
        return -(-self.threads // 32)

    @property
    def converts_doubles(self) -> np.ndarray:
        """By instruction: it runs, and converts to or from double."""
        return (self.runs > 0) & [each.name == "F2F" and "F64" in each.opcode for each in self.code]


def workload_of(sample: Sample, kernel: CompiledKernel, rates: Rates) -> Workload:
    call, origins = sample.call, sample.program.origins
    blocks, threads = prod(call.geometry.grid), prod(call.geometry.block)
    code, warps = disassemble(kernel), -(-threads // 32)
    shared_bytes = (kernel.resources.shared_bytes or 0) + call.geometry.shared_bytes
    fit = occupancy(rates.arch, threads, kernel.resources.registers or 0, shared_bytes)
    resident = max(min(fit.blocks, -(-blocks // rates.multiprocessors)), 1)
    l1_bytes = _LEAST_L1_BYTES + max(1024 * limits_of(rates.arch).shared_kb - resident * shared_bytes, 0)
    at_once = min(resident * rates.multiprocessors, blocks)
    room = Room(resident, l1_bytes, at_once, rates.l2_bytes, at_once / blocks)

    ran, active = (
        np.sum([block.tallies[name] * block.share * block.weight for block in sample.blocks], axis=0)
        for name in ("runs", "active_lanes")
    )
    pcs = {origin.instruction.ptx_line: pc for pc, origin in enumerate(origins) if origin.is_counted}
    functions = list(call.program.syntax.functions.values())
    runs = execution.runs_of(code, functions, {line: ran[pc] for line, pc in pcs.items()}, warps)
    pc_of = np.array([pcs.get(each.ptx_line, sample.program.entry) for each in code])
    lines = np.array([sample.names.line(pc) for pc in pc_of.tolist()])
    lanes = np.where(ran[pc_of] > 0, active[pc_of] / np.maximum(32 * ran[pc_of], 1e-9), 1)

    by_ptx_line = defaultdict(list)
    for each in code:
        by_ptx_line[each.ptx_line].append(each)
    accesses = [each for each in Survey(sample, by_ptx_line, room, rates.multiprocessors).accesses if each.requests]
    if not any(each.name in ("LDL", "STL") for each in code):  # the assembler found registers for an array
        accesses = [each for each in accesses if each.space != Space.LOCAL]
    accesses += _added_by_assembler(code, runs, lines, accesses, room, (kernel.resources.local_bytes or 0) * threads)

    pipes, slots, flops = map(np.array, zip(*map(_pipe_of, code)))
    in_double = np.array([_is_double_arithmetic(origins[pc].instruction) for pc in pc_of.tolist()])
    lengths = [block.tallies["runs"].sum() * block.share for block in sample.blocks]
    return Workload(
        blocks, threads, fit, kernel.resources, shared_bytes, code, lines, runs, lanes,
        _busiest_warp(code, runs, accesses, warps), in_double, pipes, slots, flops, execution.waits_of(code, runs),
        accesses, max(lengths) / max(ran.sum(), 1),
    )  # fmt: skip


def _is_double_arithmetic(instruction: Instruction) -> bool:
    return "f64" in instruction.modifiers and instruction.name not in ("ld", "st")


def _pipe_of(instruction: MachineInstruction) -> tuple[str, float, float]:
    """Its pipe, the slots that it takes there, and its floating-point operations."""
    opcode = instruction.opcode
    pipe = list(_PIPES)[int(found.lastgroup[4:])] if (found := _PIPE.match(opcode)) and found.lastgroup else ""
    if pipe in ("tensor cores", "warp groups") and (shape := _TENSOR_SHAPE.search(opcode.replace(".16x8x", ".168"))):
        products = prod(int(size) for size in shape.groups() if size) * (16 if shape[1] else 1)
        slowness = next((factor for word, factor in _TENSOR_SLOWNESS.items() if word in opcode), 1)
        return pipe, products / 2048 * slowness, 2 * products
    is_arithmetic = pipe.startswith("FP") and "SETP" not in opcode and "-RZ, RZ" not in instruction.text  # a move
    return pipe, 1, 32 * is_arithmetic * (1 + ("FMA" in opcode)) * (1 + (pipe == "FP16"))


def _added_by_assembler(
    code: Sequence[MachineInstruction], runs: np.ndarray, lines: np.ndarray, accesses: Sequence[Access], room: Room,
    frame_bytes: int,
) -> Iterator[Access]:  # fmt: skip
    """Accesses that the PTX lacks: above all, spills. All lanes use the same word of their frames."""
    seen = {(each.ptx.ptx_line, each.space) for each in accesses if each.ptx}
    found: dict[tuple[Space, Kind, int], Access] = {}
    past_l1, past_l2 = miss_chance(
        frame_bytes * np.array([room.l1_blocks / room.l1_bytes, room.l2_blocks / room.l2_bytes]), 1
    )
    for each, times, line in zip(code, runs.tolist(), lines.tolist()):
        if times and (space := _SPACES.get(each.name)) and (each.ptx_line, space) not in seen:
            key = (space, Kind.READ if each.name.startswith("LD") else Kind.WRITE, line)
            access = found.setdefault(key, Access(space=space, kind=key[1], line=line))
            rows, missed = times * width_of(each) / 4, past_l1 if key[1] == Kind.READ else 1
            access.requests += times
            access.wavefronts = access.ideal_wavefronts = access.wavefronts + rows
            if space == Space.LOCAL:
                access.sectors += rows * LINE / SECTOR
                access.l2_sectors += rows * LINE / SECTOR * missed
                access.l2_waits += times * missed
                access.dram_bytes += rows * LINE * past_l2
    return iter(found.values())


def _busiest_warp(
    code: Sequence[MachineInstruction], runs: np.ndarray, accesses: Sequence[Access], warps: int
) -> np.ndarray:
    """Only accesses show which warp ran them, so each speaks for its basic block."""
    known = {each.ptx.ptx_line: each.busiest_warp for each in accesses if each.ptx and each.busiest_warp}
    shares = np.full(len(code), 1 / warps)

    def is_sure(each: MachineInstruction) -> bool:
        """All warps pass through a guarded instruction, whichever of them make its requests."""
        return each.ptx_line in known and each.name.startswith(("LD", "ST")) and not each.text.startswith("@")

    for block in execution.basic_blocks(code):
        if seen := [known[code[at].ptx_line] for at in block if is_sure(code[at])]:
            shares[block] = min(seen)
    return shares
