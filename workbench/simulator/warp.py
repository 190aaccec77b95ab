"""A warp's registers and memory, for the ops that run in Python."""

import codecs
import ctypes
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from ..errors import CompileError
from ..ptx.syntax import TYPE_BITS, Address, Operand, Register, Symbol
from .core import codes, state
from .core.codes import (
    ALL_LANES,
    BIAS,
    LOW_WORD,
    PYTHON_OP_COST,
    SHARED_TAGS,
    TAG_SHIFT,
    Collective,
    EventKind,
    OpKind,
    Space,
)
from .core.shadow import ASYNC, PC_SHIFT, TIME_SHIFT
from .decoded import DecodedKernel, Origin
from .launch_memory import LaunchMemory
from .memory.backing import bytes_at
from .native.language import as_ctype, size_of
from .operands import literal_bits, planes_for

MOST_OUTPUT_BYTES = 2**20  # the size of a GPU's printf buffer
_ROUNDING_MASKS = {2**32 - 2**power for power in range(7, 11)}
_LANES = np.arange(32, dtype=np.int64)


@dataclass
class LaunchLog:
    """What Python ops write down over a launch."""

    output: bytearray = field(default_factory=bytearray)
    shown: int = 0  # bytes of it
    lost_lines: int = 0
    event_fields: dict[int, dict[str, Any]] = field(default_factory=dict)  # by each event's order
    notes: dict[tuple[int, str], int] = field(default_factory=dict)
    swizzles: dict[int, list[tuple[int, int]]] = field(default_factory=dict)  # by op: each, and from when
    wgmmas: dict[tuple[int, int, int], tuple[int, int]] = field(default_factory=dict)  # see `begin_wgmma`

    @property
    def is_full(self) -> bool:
        return len(self.output) >= MOST_OUTPUT_BYTES

    def fresh_text(self, is_last: bool) -> str:
        """The output since this was last asked. A character that is not yet whole waits for the next time."""
        text, length = codecs.utf_8_decode(self.output[self.shown :], "replace", is_last)
        self.shown += length
        lost = f"\n[printf is limited to 1 MB a launch; {self.lost_lines:,} more calls were left out]\n"
        return text + lost * (is_last and self.lost_lines > 0)


Operation: TypeAlias = Callable[["WarpView"], None]


class WarpView:
    """Python's view of whichever warp has asked for it."""

    def __init__(
        self, engine: SimpleNamespace, machine: Any, program: DecodedKernel, memory: LaunchMemory, log: LaunchLog
    ):
        self.memory, self.log = memory, log
        self._engine, self._machine, self._program = engine, machine, program
        self._at = ctypes.addressof(machine)
        self._register_files: dict[int, np.ndarray] = {}
        self._vectors: dict[int, tuple[Operand, np.ndarray | None]] = {}

    def run_op(self) -> None:
        machine, program = self._machine, self._program
        self._pc = (machine.op - machine.kernel.code) // size_of(state.Op)
        warp = as_ctype(state.Warp).from_address(machine.warp)
        if warp.registers not in self._register_files:
            file = bytes_at(warp.registers, program.plane_count * codes.PLANE_BYTES)
            self._register_files[warp.registers] = file.view(np.uint32).reshape(-1, 32)
        self._planes, self._names = self._register_files[warp.registers], program.register_planes[self._pc]
        self.index, self._mask = warp.index, machine.op_lanes
        self.lanes = _LANES if self._mask == ALL_LANES else np.flatnonzero((self._mask >> _LANES) & 1)
        is_per_lane = program.origins[self._pc].instruction.name == "call"  # printf and its kin
        machine.instructions += PYTHON_OP_COST * (1 + len(self.lanes) // 4 * is_per_lane)
        try:
            program.python_ops[self._pc](self)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            instruction = self.origin.instruction
            problem = f"the operands do not suit {instruction.opcode}"
            raise CompileError(f"Malformed PTX, line {instruction.ptx_line}: {problem}") from error
        if as_ctype(state.Op).from_address(machine.op).mode == Collective.PYTHON:
            self._engine.synchronise_warp(self._at)  # the lanes leave together, as they came

    @property
    def origin(self) -> Origin:
        return self._program.origins[self._pc]

    @property
    def where(self) -> str:
        function = next(name for name, ops in self._program.functions.items() if self._pc in ops)
        return self._program.line_of(function, self.origin.instruction)

    def read(self, operand: Operand) -> np.ndarray:
        """uint32, uint64 or bool for each lane; a vector gives a row for each of its registers."""
        if isinstance(operand, tuple):
            if (rows := self._rows(operand)) is not None:
                return self._planes[rows]
            return np.array([self.read(item) for item in operand])
        if not isinstance(operand, Register):
            bits = literal_bits(operand, "b64")
            if bits is None:
                raise TypeError(operand)
            return np.full(32, bits % 2**64, np.uint64)
        plane = self._names[operand.name]
        if operand.type == "pred":
            return ((int(self._planes[plane, 0]) >> _LANES) & 1) != operand.negated
        if planes_for(operand.type) == 1:
            return self._planes[plane].copy()
        return (self._planes[plane + 1].astype(np.uint64) << np.uint64(32)) | self._planes[plane]

    def write(self, operand: Operand, values: np.ndarray) -> None:
        if isinstance(operand, tuple) and self._mask == ALL_LANES and (rows := self._rows(operand)) is not None:
            self._planes[rows] = values
        elif isinstance(operand, tuple):
            for item, row in zip(operand, values, strict=True):
                self.write(item, row)
        elif isinstance(operand, Register):
            plane, lanes = self._names[operand.name], slice(None) if self._mask == ALL_LANES else self.lanes
            values = values.reshape(32)
            self._planes[plane, lanes] = values[lanes]
            if planes_for(operand.type) > 1:
                self._planes[plane + 1, lanes] = (values.astype(np.uint64) >> np.uint64(32))[lanes]

    def _rows(self, vector: tuple[Operand, ...]) -> np.ndarray | None:
        """The planes of a vector of 32-bit registers, which can be moved at once."""
        if id(vector) not in self._vectors:
            names = [item.name for item in vector if isinstance(item, Register) and TYPE_BITS[item.type] == 32]
            rows = np.array([self._names[name] for name in names], np.intp) if len(names) == len(vector) else None
            self._vectors[id(vector)] = vector, rows
        return self._vectors[id(vector)][1]

    def address(self, operand: Address, space: str) -> np.ndarray:
        """Generic addresses, for each lane."""
        offset = np.uint64(operand.offset % 2**64)
        if isinstance(operand.base, Symbol):
            return np.full(32, self._program.symbols[self._pc][operand.base.name].address, np.uint64) + offset
        addresses = self.read(operand.base or 0).astype(np.uint64) + offset
        if space != "shared":
            return addresses
        addresses &= np.uint64(LOW_WORD)
        return (
            (((addresses >> np.uint64(24)) + np.uint64(SHARED_TAGS)) << np.uint64(TAG_SHIFT))
            | np.uint64(BIAS)
            | addresses
        )

    def shared_address(self, offsets: np.ndarray) -> np.ndarray:
        """Generic addresses for true offsets into shared memory, all in the array that holds the first."""
        first = int(offsets.min())
        starts = [place for place in self._program.shared if place.offset <= first] or self._program.shared[:1]
        origin = max(starts, key=lambda place: place.offset).origin if starts else 0
        return offsets.astype(np.uint64) + np.uint64(origin)

    def load(self, addresses: np.ndarray, size: int, lanes: Any) -> np.ndarray:
        """uint8[n, size], checked and counted 32 pieces to a request. `lanes` says whose each piece is."""
        data = np.zeros((addresses.size, size), np.uint8)
        self._transfer(OpKind.LOAD, addresses, data, lanes)
        return data

    def store(self, addresses: np.ndarray, data: np.ndarray, lanes: Any) -> None:
        self._transfer(OpKind.STORE, addresses, np.ascontiguousarray(data, np.uint8), lanes)

    def _transfer(self, kind: OpKind, addresses: np.ndarray, data: np.ndarray, lanes: Any) -> None:
        addresses = np.ascontiguousarray(addresses, np.uint64)
        count, size = data.shape
        self._machine.instructions += 2 * count
        if count != addresses.size or size not in (1, 2, 4, 8, 16):
            raise ValueError(data.shape)
        owners = np.empty(count, np.int64)
        owners[:] = lanes
        self._engine.transfer(self._at, kind, size, count, addresses.ctypes.data, owners.ctypes.data, data.ctypes.data)

    def peek(self, address: int, size: int) -> bytes | None:
        """Bytes of global, constant or parameter memory, unchecked."""
        data = self.memory.peek(address, size)
        return data if data and len(data) == size else None

    def frame(self, lane: int, depth: int | None = None) -> np.ndarray:
        """The bytes of one of a lane's call frames: by default, the present one."""
        present = int(self._planes[codes.FRAME_PLANE + 1, lane]) >> (codes.DEPTH_SHIFT - 32)
        depth = present if depth is None else min(depth, present)
        frames = as_ctype(state.Block).from_address(self._machine.block).frames
        size = self._program.frame_size
        return bytes_at(ctypes.c_int64.from_address(frames + 8 * depth).value + (32 * self.index + lane) * size, size)

    def rest_of_array(self, lane: int, address: int, most: int) -> bytes:
        """From an address in any space to the end of its array, unchecked."""
        place = self.memory.place_of(address)
        if not place or place.space not in (Space.LOCAL, Space.SHARED):
            return self.memory.peek(address, most) or b""
        depth, offset = divmod(address - place.origin, 1 << codes.DEPTH_SHIFT)
        if place.space == Space.LOCAL:
            data = self.frame(lane, max(depth, 0))
        else:
            shared = as_ctype(state.Storage).from_address(
                as_ctype(state.Block).from_address(self._machine.block).shared
            )
            data = bytes_at(shared.host, shared.end)
        return data[offset : min(place.offset + place.size, offset + most)].tobytes() if offset >= place.offset else b""

    @property
    def now(self) -> int:
        """The time that accesses are stamped with."""
        return self._machine.checker.now

    def tick(self) -> None:
        self._machine.checker.now += 1

    @property
    def has_clusters(self) -> bool:
        return bool(self.memory.job.cluster)

    @property
    def cluster_size(self) -> int:
        return self._machine.grid.cluster_size

    @property
    def rank(self) -> int:
        return int(self._planes[codes.RANK_PLANE, 0])

    def complete_copy(self, lane: int, barrier: int, size: int, read_at: int) -> None:
        self._engine.complete_copy(self._at, barrier, size, lane, read_at)

    def begin_wgmma(self) -> None:
        """Keep the op and the time of this warp's latest run of this instruction."""
        self.log.wgmmas[self._block_index, self.index, id(self.origin.instruction)] = self._pc, self.now

    def read_sums(self, instruction_id: int) -> None:
        """Warn if this warp has run that wgmma, and not waited for it since."""
        pc, time = self.log.wgmmas.get((self._block_index, self.index, instruction_id), (0, 0))
        if pc and self._machine.watching and not self._engine.has_waited(self._at, int(self.lanes[0]), time):
            warp = as_ctype(state.Warp).from_address(self._machine.warp)
            self.warn(EventKind.EARLY_READ, pc, is_committed=warp.wgmma_committed > time, wait_pc=warp.wgmma_wait_pc)

    @property
    def _block_index(self) -> int:
        return as_ctype(state.Block).from_address(self._machine.block).index

    def write_swizzled(self, swizzle: int) -> None:
        """Say how the running copy lays out what it is about to store."""
        history = self.log.swizzles.setdefault(self._pc, [])
        if not history or history[-1][0] != swizzle:
            history.append((swizzle, self.now))

    def read_swizzled(self, address: int, swizzle: int) -> None:
        """Warn if the last write to a shared address was by a copy with another swizzle."""
        stamp = self._engine.last_write(self._at, address) if self.log.swizzles and self._machine.watching else 0
        pc, time = (stamp % 2**TIME_SHIFT) >> PC_SHIFT, (stamp % ASYNC) >> TIME_SHIFT
        if history := self.log.swizzles.get(pc):
            written, _ = history[bisect_right(history, time, key=lambda use: use[1]) - 1]
            if written != swizzle:
                self.warn(EventKind.WRONG_SWIZZLE, pc, address, written=written, read=swizzle)

    def require_alignment(self, lane: int, address: int, alignment: int, what: str) -> bool:
        place = self.memory.place_of(address)
        shared = place if place and place.space == Space.SHARED else None
        declaration = "extern __shared__ __align__" if shared and shared.is_dynamic else "__shared__ alignas"
        declare = f"Declare the array as {declaration}({alignment})."
        if past := address % alignment:
            remedy = declare if shared and shared.offset % alignment else "Start it at a multiple of that."
            problem = f"is {past} bytes past a multiple of {alignment}, and needs {alignment}-byte alignment."
            self.fault("misaligned", lane, f"{what[0].upper()}{what[1:]} {problem} {remedy}", address)
        elif shared and shared.align < alignment and not (shared.offset % alignment) and not self._rounds_addresses:
            needs = f"{what} needs {alignment} bytes, and the declaration guarantees {shared.align}"
            self.note(f"It is aligned only by luck: {needs}. {declare}", address)
        return not past

    @cached_property
    def _rounds_addresses(self) -> bool:
        """Whether the kernel aligns a pointer for itself, as with `(p + 1023) & ~1023`."""
        masks = {mask % 2**32 for origin in self._program.origins if origin.instruction.name == "and"
                 for mask in origin.instruction.operands if isinstance(mask, int)}  # fmt: skip
        return any(place.is_dynamic for place in self._program.shared) and not masks.isdisjoint(_ROUNDING_MASKS)

    def note(self, text: str, address: int = 0) -> None:
        """Remark on something that works here but is fragile, once for each array."""
        place = self.memory.place_of(address)
        self.log.notes.setdefault((place.tag if place else 0, text), self._pc)

    def fault(self, kind: str, lane: int, text: str, address: int | None = None) -> None:
        self._report(EventKind.DESCRIBED, lane, 0, address or 0, {"kind": kind, "text": text})

    def warn(self, kind: EventKind, other_pc: int, address: int = 0, **fields: int) -> None:
        self._report(kind, int(self.lanes[0]), other_pc, address, fields)

    def _report(self, kind: EventKind, lane: int, other_pc: int, address: int, fields: dict[str, Any]) -> None:
        at = self._engine.report(self._at, kind, self._pc, other_pc, address, 32 * self.index + lane)
        self.log.event_fields.setdefault(as_ctype(state.EventRecord).from_address(at).order, fields)

    def end_lanes(self) -> None:
        self._engine.end_lanes(self._at, self._mask)

    def abandon_block(self) -> None:
        block = as_ctype(state.Block).from_address(self._machine.block)
        block.live_warps = block.mbarrier_count = 0
