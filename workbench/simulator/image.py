"""A loaded module: its device variables, which last from launch to launch, and its decoded kernels."""

import weakref
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..errors import CompileError, LaunchError
from ..ptx.syntax import TYPE_BITS, Module, Operand, Symbol, Variable
from .core.codes import EVERY_SHORTCUT, FUNCTION_BASE, Shortcut, Space
from .decode.decoding import decode, reachable_functions
from .decoded import DecodedKernel
from .memory.address_space import PROCESS_SPACE, AddressSpace, Allocation, State
from .memory.addresses import RESERVED_SHARED_BYTES, Place, end_of, pack, shared_places, symbols_in
from .operands import literal_bits

MOST_VARIABLE_BYTES = 2**32


class Image:
    def __init__(
        self,
        module: Module,
        source_name: str | None = None,
        space: AddressSpace = PROCESS_SPACE,
        placed: Mapping[str, Allocation] | None = None,
    ) -> None:
        """`source_name` is the `.file` of the user's source. Without one, lines are those of the PTX.

        `placed` has the memory for any variables that the host must reach too, by symbol.
        """
        self.module, self.source_name, self.space = module, source_name, space
        functions = module.functions.values()
        declared = [*module.variables.values(), *(v for function in functions for v in function.variables.values())]
        if (size := sum(v.size for v in declared if v.space in ("global", "const"))) > MOST_VARIABLE_BYTES:
            raise LaunchError(f"The device variables take {size >> 20:,} MB; the simulator holds up to 4,096 MB.")
        used = {*symbols_in(v.initial for v in declared)}
        used.update(symbols_in(each.operands for function in functions for each in function.instructions))
        self.places = pack((v for v in declared if v.space == "const"), Space.CONST, used=used)
        self.constants = np.zeros(end_of(self.places.values()), np.uint8)
        self.places |= {v.name: self._allocate(v, (placed or {}).get(v.name)) for v in declared if v.space == "global"}
        self.function_addresses = {name: FUNCTION_BASE + 16 * index for index, name in enumerate(module.functions)}
        for variable in declared:
            if variable.initial and variable.name in self.places:
                self._initialise(variable)
        self._used = {name: place for name, place in self.places.items() if name in used}
        self._programs: dict[tuple[str, Shortcut], DecodedKernel] = {}

    def variable(self, name: str) -> np.ndarray:
        """The bytes of a `.global` or `.const` variable, to read or to write."""
        place = self.places[name]
        return place.allocation.data if place.allocation else self.constants[place.offset : place.offset + place.size]

    def named_variables(self) -> dict[str, Allocation | np.ndarray]:
        """The allocation or the constant bytes of each variable that another build would call the same."""
        return {
            name: place.allocation or self.variable(name)
            for name, place in self.places.items()
            if not name.startswith(("$", "__unnamed"))  # numbered by each build
        }

    def static_shared_bytes(self, entry: str) -> int:
        places = shared_places(self.module, reachable_functions(self.module, entry))
        static = (place for place in places.values() if not place.is_dynamic)
        return end_of(static, RESERVED_SHARED_BYTES) - RESERVED_SHARED_BYTES

    def program(self, entry: str, shortcuts: Shortcut = EVERY_SHORTCUT) -> DecodedKernel:
        if (entry, shortcuts) not in self._programs:
            kernel = decode(self.module, entry, self.source_name, self._used, self.function_addresses, shortcuts)
            self._programs[entry, shortcuts] = kernel
        return self._programs[entry, shortcuts]

    def _allocate(self, variable: Variable, allocation: Allocation | None) -> Place:
        if not allocation:
            allocation = self.space.allocate(variable.size, variable.name)
            weakref.finalize(self, self.space.free, allocation, State.EARLIER_LAUNCH).atexit = False
        return Place(
            variable.name, Space.GLOBAL, 0, 0, variable.size, global_origin=allocation.address, allocation=allocation
        )

    def _initialise(self, variable: Variable) -> None:
        size = max(TYPE_BITS[variable.type] // 8, 1)
        values = (self._value(value, variable) % 256**size for value in variable.initial)
        data = b"".join(value.to_bytes(size, "little") for value in values)
        self.variable(variable.name)[: len(data)] = np.frombuffer(data, np.uint8)

    def _value(self, value: Operand, variable: Variable) -> int:
        match value:
            case (int(mask), whole) if mask > 0:
                return (self._value(whole, variable) & mask) // (mask & -mask)
            case Symbol(name, offset) if name in self.places:
                return self.places[name].address + offset
            case Symbol(name) if name in self.function_addresses:
                return self.function_addresses[name]
        bits = literal_bits(value, variable.type)
        if bits is None:
            raise CompileError(f"Malformed PTX: the initial value of {variable.name} is not a number or an address.")
        return bits


class OtherBuild(Image):
    """An image with the variables of another build of its source, but for those that hold addresses of functions."""

    def __init__(
        self,
        module: Module,
        source_name: str | None,
        space: AddressSpace,
        values: Mapping[str, Allocation | np.ndarray],
    ) -> None:
        known = {
            name: value
            for name, value in values.items()
            if name in module.variables and module.variables[name].size == value.size
            if module.functions.keys().isdisjoint(symbols_in(module.variables[name].initial))
        }
        variables = module.variables | {name: replace(module.variables[name], initial=()) for name in known}
        placed = {name: value for name, value in known.items() if isinstance(value, Allocation)}
        super().__init__(replace(module, variables=variables), source_name, space, placed)
        self._constants = {name: value for name, value in known.items() if isinstance(value, np.ndarray)}
        self.copy_constants()

    def copy_constants(self) -> None:
        for name, value in self._constants.items():
            self.variable(name)[:] = value
