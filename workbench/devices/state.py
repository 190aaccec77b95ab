"""What one module keeps on the devices between launches."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from ..analysis.findings.diagnosis import CHECKER_WAS_FULL
from ..compiler import Program
from ..display import tell
from .variables import LoadedModule, Variables

# Held through a launch. Host arrays are copied and restored whole, so two launches at once would undo each other.
ONE_AT_A_TIME = threading.RLock()

REHEARSAL_BUDGET = 8_000_000  # warp instructions for each compiled kernel in all: about half a second, with checks
COST_OF_STARTING = 25_000  # a rehearsal, in warp instructions' worth of time

_Loaded = TypeVar("_Loaded", bound=LoadedModule, covariant=True)


class _Loader(Protocol[_Loaded]):
    def load(self, program: Program) -> _Loaded: ...


@dataclass
class Ledger:
    """What one compiled kernel has left to spend on rehearsals, and the launches that need no more of them."""

    remaining: int = REHEARSAL_BUDGET
    cleared: set[Hashable] = field(default_factory=set)

    @property
    def is_spent(self) -> bool:
        return self.remaining < 2 * COST_OF_STARTING


class ModuleState:
    """A module's loaded programs, its variables and its ledgers. A pickle or a deep copy has only the variables."""

    def __init__(self, source: str, variables: Variables | None = None) -> None:
        self.source = source
        self.variables = variables or Variables()
        self.ledgers: dict[tuple[Program, str], Ledger] = {}  # by entry
        self._loaded: dict[tuple[Program, object], Any] = {}  # by device
        self._said: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        with ONE_AT_A_TIME:
            return ModuleState, (self.source, self.variables.detached())

    def loaded(self, program: Program, device: _Loader[_Loaded]) -> _Loaded:
        with ONE_AT_A_TIME:
            if (program, device) not in self._loaded:
                self._loaded[program, device] = device.load(program)
            return self._loaded[program, device]

    def say_once(self, remark: str) -> None:
        """But what went unchecked is said of each launch."""
        if remark not in self._said or remark == CHECKER_WAS_FULL:
            self._said.add(remark)
            tell(remark)
