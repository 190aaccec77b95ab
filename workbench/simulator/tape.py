"""A tape: the register values and memory accesses of one block, in the order in which they happened.

Registers reach it through `RECORD` instructions, which `record` makes and no PTX text can spell.
"""

import ctypes
from collections.abc import Iterable

import numpy as np

from ..ptx.syntax import Instruction, Register
from .core import state
from .core.codes import Space
from .native.language import as_ctype, as_dtype

RECORD = "$record"
ROOM = 2_500_000  # rows, and planes: 500 MB if both are used up
_SELDOM = 64
_MARGIN = 256  # planes: more than any one row has


def record(beside: Instruction, registers: Iterable[Register] = (), ends: bool = False) -> Instruction:
    """An instruction that tapes some registers in the lanes that run `beside`. `ends` says that those lanes exit."""
    return Instruction(RECORD, (int(ends), *registers), beside.guard, beside.ptx_line, beside.locations)


class Tape:
    """The launch ends as soon as the block has, or the tape is full."""

    def __init__(
        self, block: int, threads: int, keeps: np.ndarray, spaces: Iterable[Space], warp: int | None, enough: int = 0
    ) -> None:
        """`keeps` has `Keep` flags for each op, and `spaces` are those whose accesses count.

        With a `warp`, the others leave only their stores to shared and global memory.
        Times do not depend on what is kept. Past `enough` rows, if given, only ops that have seldom run get more.
        """
        self._enough = enough
        self.cut_at = np.zeros(len(keeps), np.int64)  # how often each op had run when the tape stopped keeping it
        self._keeps = np.ascontiguousarray(keeps, np.uint8)
        self._rows = np.zeros(ROOM + 1, as_dtype(state.TapeRow))
        self._planes = np.zeros((ROOM + _MARGIN, 32), np.uint32)
        self._tape = as_ctype(state.TapeRecord)(
            block=block, warp=-1 if warp is None else warp, threads_left=threads, room=ROOM,
            keeps=self._keeps.ctypes.data, spaces=sum(1 << space for space in spaces),
            rows=self._rows.ctypes.data, planes=self._planes.ctypes.data,
        )  # fmt: skip
        self.address = ctypes.addressof(self._tape)

    def ration(self, tallies: np.ndarray) -> None:
        """Called between slices of the launch, with what each op has done so far."""
        if self._enough and self._tape.row_count > self._enough:
            runs = tallies["runs"]
            ended = (self._keeps > 0) & (runs >= _SELDOM)
            self._keeps[ended], self.cut_at[ended] = 0, runs[ended]

    @property
    def rows(self) -> np.ndarray:
        """Of `core.state.TapeRow`."""
        return self._rows[: self._tape.row_count]

    @property
    def planes(self) -> np.ndarray:
        return self._planes[: self._tape.plane_count]

    @property
    def is_full(self) -> bool:
        return bool(self._tape.is_full)
