"""`__device__` and `__constant__` variables, which have one value however many copies of them exist.

Each template instantiation has its own copy of every variable, in the simulator and on each GPU. The copies that were
used last hold the truth, and the values move when a launch needs other copies.
"""

from collections.abc import Collection
from functools import cached_property

from ..c_types import pointer_offsets
from ..compiler import Program
from ..compiler.program import Resources
from ..ptx.syntax import Symbol


class LoadedModule:
    """A program, loaded into the simulator or onto a GPU, with its own copy of each variable."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @cached_property
    def movable(self) -> dict[str, int]:
        """The size of each variable, by symbol, but for those that start out holding an address in this program."""
        syntax = self.program.syntax
        return {
            symbol: variable.size
            for symbol, variable in syntax.variables.items()
            if variable.space in ("global", "const")
            and symbol in self.program.variables
            and not any(isinstance(value, Symbol) for value in variable.initial)
        }

    def resources(self, entry: str) -> tuple[str, Resources]:
        """What a kernel needs on this device, where the compiler has not said, and on which architecture."""
        raise NotImplementedError

    def read(self, symbol: str, stream: int | None = None) -> bytes | None:
        """The variable's bytes, or None if this copy has dropped it. A GPU waits for `stream`, or else for them all."""
        raise NotImplementedError

    def write(self, symbol: str, data: bytes) -> None:
        raise NotImplementedError


class Variables:
    """The values of one module's variables."""

    def __init__(self) -> None:
        self.holder: LoadedModule | None = None
        self._values: dict[str, bytes] = {}  # out of date for the variables that `holder` has

    def move_to(self, module: LoadedModule) -> None:
        """Make `module` the one that holds the values, for a launch that may change them."""
        if module is not self.holder and module.movable:
            self._collect()
            self._give(module, module.movable)
            self.holder = module

    def copy_to(self, module: LoadedModule, symbols: Collection[str], stream: int | None = None) -> None:
        """Give `module` some of the values, for a launch that will not change them."""
        if module is not self.holder:
            for symbol in symbols:
                self.read(symbol, stream)
            self._give(module, symbols)

    def copy(self) -> "Variables":
        """The present values, held by no device."""
        self._collect()
        other = Variables()
        other._values = dict(self._values)
        return other

    def detached(self) -> "Variables":
        """A copy whose pointers are null. In another process, their addresses would be those of other arrays."""
        other = self.copy()
        for symbol, variable in self.holder.program.variables.items() if self.holder else ():
            if symbol in other._values:
                data = bytearray(other._values[symbol])
                for offset in pointer_offsets(variable.type):
                    data[offset : offset + 8] = bytes(8)
                other._values[symbol] = bytes(data)
        return other

    def read(self, symbol: str, stream: int | None = None) -> bytes | None:
        """The variable's bytes, or None if it still has its initial value."""
        if self.holder and symbol in self.holder.movable and (data := self.holder.read(symbol, stream)) is not None:
            self._values[symbol] = data
        return self._values.get(symbol)

    def write(self, symbol: str, data: bytes) -> None:
        if self.holder and symbol in self.holder.movable:
            self.holder.write(symbol, data)
        self._values[symbol] = data

    def _collect(self) -> None:
        for symbol in self.holder.movable if self.holder else ():
            self.read(symbol)

    def _give(self, module: LoadedModule, symbols: Collection[str]) -> None:
        for symbol in symbols:
            if len(self._values.get(symbol, b"")) == module.movable[symbol] > 0:
                module.write(symbol, self._values[symbol])
