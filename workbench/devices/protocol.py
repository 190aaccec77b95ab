"""All that the rest of the package needs of a device, be it the simulator or a GPU."""

from typing import Protocol

import numpy as np

from ..compiler import Program
from .call import Call
from .facts import Card
from .variables import LoadedModule


class Device(Protocol):
    """A device owns memory, and a launch borrows it."""

    card: Card

    def load(self, program: Program) -> LoadedModule:
        """A new copy of the program, with its variables at their initial values. `ModuleState.loaded` keeps one."""

    def allocate(self, size: int, name: str = "") -> int:
        """The address of memory that lasts until it is freed. Findings call it `name`."""

    def free(self, address: int) -> None:
        """Give back what `allocate` returned."""

    def copy(self, target: int | np.ndarray, source: int | np.ndarray, size: int) -> None:
        """Copy `size` bytes, after all earlier work. A number is an address here, and an array is host memory."""

    def launch(self, call: Call) -> None:
        """Run the call, and raise or warn of what it does wrong. Its host arrays hold the results on return."""
