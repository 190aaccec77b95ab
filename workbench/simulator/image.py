"""A loaded module: its device variables, which last from launch to launch, and its decoded kernels."""

import numpy as np

from ..errors import CompileError, LaunchError
from ..ptx.syntax import TYPE_BITS, Module, Operand, Symbol, Variable
from .core.codes import FUNCTION_BASE, Space
from .decode.assembler import literal_bits
from .decode.decoding import decode, reachable_functions
from .decode.program import Program
from .memory.addresses import RESERVED_SHARED_BYTES, Place, end_of, pack, shared_places, symbols_in

MOST_VARIABLE_BYTES = 2**32


class Image:
    def __init__(self, module: Module, source_name: str | None = None) -> None:
        """`source_name` is the `.file` of the user's source. Without one, lines are those of the PTX."""
        self.module, self.source_name = module, source_name
        functions = module.functions.values()
        declared = [*module.variables.values(), *(v for function in functions for v in function.variables.values())]
        self.places: dict[str, Place] = {}
        self.memory: dict[Space, np.ndarray] = {}
        used = {*symbols_in(v.initial for v in declared)}
        used.update(symbols_in(each.operands for function in functions for each in function.instructions))
        for space in (Space.GLOBAL, Space.CONST):
            places = pack((v for v in declared if v.space == space.name.lower()), space, used=used)
            if (size := end_of(places.values())) > MOST_VARIABLE_BYTES:
                raise LaunchError(f"The device variables take {size >> 20:,} MB; the simulator holds up to 4,096 MB.")
            self.places |= places
            self.memory[space] = np.zeros(size, np.uint8)
        self.function_addresses = {name: FUNCTION_BASE + 16 * index for index, name in enumerate(module.functions)}
        for variable in declared:
            if variable.initial and variable.name in self.places:
                self._initialise(variable)
        self.tagged = {name: place for name, place in self.places.items() if place.tag}
        self._programs: dict[str, Program] = {}

    def variable(self, name: str) -> np.ndarray:
        """The bytes of a `.global` or `.const` variable, to read or to write."""
        place = self.places[name]
        return self.memory[place.space][place.offset : place.offset + place.size]

    def static_shared_bytes(self, entry: str) -> int:
        places = shared_places(self.module, reachable_functions(self.module, entry))
        static = (place for place in places.values() if not place.is_dynamic)
        return end_of(static, RESERVED_SHARED_BYTES) - RESERVED_SHARED_BYTES

    def program(self, entry: str) -> Program:
        if entry not in self._programs:
            self._programs[entry] = decode(self.module, entry, self.source_name, self.tagged, self.function_addresses)
        return self._programs[entry]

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
