"""A program loaded onto a GPU."""

from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from ...arguments.geometry import PORTABLE_CLUSTER
from ...compiler import Program
from ...compiler.program import Resources
from ...errors import CompileError
from ...ptx import syntax
from ...simulator.decoded import GRID_WORKSPACE
from ...simulator.memory.addresses import symbols_in
from ..variables import LoadedModule
from . import discovery, faults, streams, transfers

_STATIC_SHARED, _LOCAL_BYTES, _REGISTERS, _MOST_DYNAMIC_SHARED, _LARGE_CLUSTERS = 1, 3, 4, 8, 14  # CU_FUNC_ATTRIBUTE_*
_PRINTF_BYTES = 32 << 20


class LoadedFunction:
    """One kernel on a GPU. It keeps its module loaded."""

    def __init__(self, function: Any, names: set[str], variables: Collection[str]) -> None:
        self._function = function
        self.handle: int = function.ptr
        self.uses_variables = not names.isdisjoint(variables)
        self.prints = "vprintf" in names
        self.is_cooperative = GRID_WORKSPACE in names
        self.static_shared = self._attribute(_STATIC_SHARED)
        self.local_bytes = self._attribute(_LOCAL_BYTES)
        self.registers = self._attribute(_REGISTERS)
        self._dynamic_shared = self._attribute(_MOST_DYNAMIC_SHARED)
        if self.prints:
            _make_room_for_printf()

    def allow_shared(self, dynamic_bytes: int) -> None:
        """Opt in to more than 48 KB."""
        if dynamic_bytes > self._dynamic_shared:
            discovery.cuda().driver.funcSetAttribute(self.handle, _MOST_DYNAMIC_SHARED, dynamic_bytes)
            self._dynamic_shared = dynamic_bytes

    def allow_cluster(self, blocks: int) -> None:
        if blocks > PORTABLE_CLUSTER:
            discovery.cuda().driver.funcSetAttribute(self.handle, _LARGE_CLUSTERS, 1)

    def _attribute(self, attribute: int) -> int:
        return discovery.cuda().driver.funcGetAttribute(attribute, self.handle)


class LoadedProgram(LoadedModule):
    """Loads onto the current GPU, and unloads when it is freed."""

    def __init__(self, program: Program, device: int) -> None:
        super().__init__(program)
        self._device = device
        self._functions: dict[str, LoadedFunction] = {}
        cuda = discovery.cuda()
        self._module = cuda.function.Module()
        try:
            self._module.load(program.image_for(discovery.card(device).arch))
        except cuda.driver.CUDADriverError as error:
            if faults.is_fault(error):
                raise
            raise CompileError(
                f"The driver refused this program ({error}). If it comes from a newer "
                'CUDA than the driver supports, update the driver, or simulate it with wb.use(backend="cpu").'
            ) from None

    def function(self, entry: str) -> LoadedFunction:
        if entry not in self._functions:
            names = names_used(self.program.syntax, entry)
            self._functions[entry] = LoadedFunction(self._module.get_function(entry), names, self.movable)
        return self._functions[entry]

    def resources(self, entry: str) -> tuple[str, Resources]:
        with faults.explained(entry), streams.on_device(self._device):
            used = self.function(entry)
        return discovery.card(self._device).arch, Resources(used.registers, used.static_shared, used.local_bytes)

    def read(self, symbol: str, stream: int | None = None) -> bytes | None:
        data = np.empty(self.movable[symbol], np.uint8)
        if faults.has_faulted() or not (address := self._address(symbol)):
            return None
        self._copy(data.ctypes.data, address, data.nbytes, stream)
        return data.tobytes()

    def write(self, symbol: str, data: bytes) -> None:
        if not faults.has_faulted() and (address := self._address(symbol)):
            self._copy(address, np.frombuffer(data, np.uint8).ctypes.data, len(data))

    def _address(self, symbol: str) -> int | None:
        with faults.explained(), streams.on_device(self._device):
            try:
                return self._module.get_global_var(symbol)
            except discovery.cuda().driver.CUDADriverError as error:
                if faults.is_fault(error):
                    raise
                return None  # the assembler dropped it as unused

    def _copy(self, target: int, source: int, size: int, stream: int | None = None) -> None:
        is_for_this_gpu = stream is not None and discovery.cuda().runtime.getDevice() == self._device
        with faults.explained(), streams.on_device(self._device):
            if stream is not None and is_for_this_gpu:
                transfers.copy(target, source, size, stream)
                return streams.wait(stream)
            transfers.copy_after_all(target, source, size)


@cache
def _make_room_for_printf() -> None:
    runtime = discovery.cuda().runtime
    with suppress(runtime.CUDARuntimeError):  # the size is fixed once any kernel has printed
        runtime.deviceSetLimit(runtime.cudaLimitPrintfFifoSize, _PRINTF_BYTES)


def names_used(module: syntax.Module, entry: str) -> set[str]:
    """The symbols that a kernel mentions, through the functions that it calls and the tables that it reads."""
    found, waiting = {entry}, [entry]
    while waiting:
        name = waiting.pop()
        operands = list(module.variables[name].initial) if name in module.variables else []
        if name in module.functions:
            operands += [instruction.operands for instruction in module.functions[name].instructions]
        new = set(symbols_in(operands)) - found
        found |= new
        waiting += new
    return found
