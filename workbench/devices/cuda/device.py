"""A GPU as a `Device`, through CuPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler import Program
from ...errors import Finding
from ..call import Call
from . import discovery, faults, repeats, streams, transfers
from .loaded import LoadedProgram
from .staging import Staged


class CudaDevice:
    """`rehearse` tries a call before it is sent, and `replayer` makes a function that explains its fault later."""

    def __init__(
        self,
        index: int,
        rehearse: Callable[[Call, int], bool],
        replayer: Callable[[Call], Callable[[], Sequence[Finding]]],
    ) -> None:
        self.index, self.card = index, discovery.card(index)
        self.rehearse, self.replayer = rehearse, replayer
        self._allocations: dict[int, Any] = {}  # CuPy frees one when it is dropped

    def load(self, program: Program) -> LoadedProgram:
        with faults.explained(), streams.on_device(self.index):
            return LoadedProgram(program, self.index)

    def allocate(self, size: int, name: str = "") -> int:
        with faults.explained(name), streams.on_device(self.index):
            memory = discovery.cuda().alloc(max(size, 1))
        self._allocations[memory.ptr] = memory
        return memory.ptr

    def free(self, address: int) -> None:
        del self._allocations[address]

    def copy(self, target: int | np.ndarray, source: int | np.ndarray, size: int) -> None:
        to, origin = (each.ctypes.data if isinstance(each, np.ndarray) else each for each in (target, source))
        with faults.explained(), streams.on_device(self.index):
            transfers.copy_after_all(to, origin, size)

    def launch(self, call: Call) -> None:
        with faults.explained(call.name), streams.on_device(self.index):
            staged = self._stage(call)
            staged.run()
        repeats.learn(call, staged)

    def stage(self, call: Call) -> Staged:
        """Check, rehearse and upload, so that the bare launch can be timed."""
        with faults.explained(call.name), streams.on_device(self.index):
            return self._stage(call)

    def _stage(self, call: Call) -> Staged:
        return Staged(call, self.index, call.state.loaded(call.program, self), self.rehearse, self.replayer(call))
