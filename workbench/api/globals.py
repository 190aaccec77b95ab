"""`module.globals`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..arguments.packing import Packed
from ..c_types import dtype_of
from ..compiler import Variable
from ..devices.simulated import SIMULATOR
from ..devices.state import ONE_AT_A_TIME
from ..errors import ArgumentError
from .build import Build


class NoSuchVariable(ArgumentError, KeyError):
    __str__ = Exception.__str__  # KeyError's would put the message in quotes


class Globals(Mapping[str, Any]):
    """The `__device__` and `__constant__` variables of a module. Reading gives a read-only copy."""

    def __init__(self, builds: Sequence[Build]) -> None:
        # A notebook may declare one name in several cells: reading takes the last, and assigning sets all of its type.
        self._variables: dict[str, list[tuple[Build, Variable]]] = {}
        for build in builds:
            for variable in build.unit.program.variables.values():
                if variable.space in ("global", "const"):
                    self._variables.setdefault(variable.name, []).append((build, variable))

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __getitem__(self, name: str) -> Any:
        build, variable = self._find(name)[-1]
        with ONE_AT_A_TIME:
            data = build.state.variables.read(variable.symbol)
        if data is None:
            data = build.state.loaded(build.unit.program, SIMULATOR).read(variable.symbol)
        return np.frombuffer(data, dtype_of(variable.type), count=1)[0]

    def __setitem__(self, name: str, value: Any) -> None:
        copies = self._find(name)
        build, last = copies[-1]
        if last.symbol not in build.state.loaded(build.unit.program, SIMULATOR).movable:
            raise ArgumentError(f"{name} is initialised with addresses, which only a kernel can assign.")
        packed = Packed()
        packed.add(name, last.type, value)
        if packed.references:
            raise ArgumentError(
                f"{packed.references[0].name} is a pointer, and an array has an address only during a launch. "
                "Pass the array as an argument."
            )
        for build, variable in copies:
            if variable.type == last.type:
                with ONE_AT_A_TIME:
                    build.state.variables.write(variable.symbol, bytes(packed.parameters[0]))

    def __repr__(self) -> str:
        declarations = [f"{name}: {copies[-1][1].type}" for name, copies in self._variables.items()]
        return "\n".join(declarations) or "No __device__ or __constant__ variables"

    def _find(self, name: str) -> list[tuple[Build, Variable]]:
        matches = [name] if name in self._variables else [each for each in self if each.endswith(f"::{name}")]
        if len(matches) != 1:
            raise NoSuchVariable(
                f"This module has no one __device__ or __constant__ variable called {name}. "
                f"It has {', '.join(matches or self) or 'none'}."
            )
        return self._variables[matches[0]]
