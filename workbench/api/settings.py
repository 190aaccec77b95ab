"""`wb.use` and `wb.tracing`: where launches run, and how carefully."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Literal

from ..devices.cuda import discovery
from ..errors import ArgumentError, WorkbenchError

if TYPE_CHECKING:
    from ..analysis.findings.trace import Trace
    from ..devices.call import Call

BACKENDS = ("auto", "gpu", "cpu")


@dataclass(frozen=True)
class Settings:
    backend: str
    check: bool | Literal["always"] = True
    max_instructions: int | None = None

    def __str__(self) -> str:
        return f"backend={self.backend!r}, check={self.check!r}, max_instructions={self.max_instructions!r}"


current = Settings(os.environ.get("WORKBENCH_BACKEND", "").strip().lower() or "auto")
collectors: "list[list[Trace]]" = []  # one for each `wb.tracing` block that is open
observers: "list[Callable[[Call, bool], None]]" = []  # told of each launch, and if it is simulated, before it runs
_announced = False


class Change:
    """What `wb.use` returns. The change is already made; a `with` block undoes it at its end."""

    def __init__(self, before: Settings, after: Settings) -> None:
        self._before, self._after = before, after

    def __enter__(self) -> None:
        global current
        current = self._after

    def __exit__(self, *_: object) -> None:
        global current
        current = self._before

    def __repr__(self) -> str:
        return str(self._after)


def use(
    backend: str | None = None, check: bool | Literal["always"] | None = None, max_instructions: float | None = None
) -> Change:
    """Change how kernels run, for good or inside a `with` block. Whatever is None stays as it is.

    `backend` is "auto", "gpu" or "cpu". `check` is True, False, or "always" to rehearse every GPU launch.
    `max_instructions` caps the warp instructions of each simulated launch; `math.inf` lifts the cap.
    """
    global current
    after = current
    if backend is not None:
        _require(backend, "wb.use: backend")
        after = replace(after, backend=backend)
    if check is not None:
        if check not in (True, False, "always"):
            raise ArgumentError(f'wb.use: check is {check!r}. Use True, False or "always".')
        after = replace(after, check="always" if check == "always" else bool(check))
    if max_instructions is not None:
        if not isinstance(max_instructions, Real) or not max_instructions >= 1:
            raise ArgumentError(
                f"wb.use: max_instructions is {max_instructions!r}. Use a positive number, or math.inf for no cap."
            )
        after = replace(after, max_instructions=None if max_instructions == math.inf else int(max_instructions))
    change, current = Change(current, after), after
    return change


@contextmanager
def tracing() -> "Iterator[list[Trace]]":
    """Run the launches in a `with` block for real, in the simulator, and collect their traces in a list."""
    traces: list[Trace] = []
    collectors.append(traces)
    try:
        yield traces
    finally:
        collectors.pop()


@contextmanager
def privately() -> Iterator[None]:
    """For the workbench's own kernels: simulated, unchecked, unannounced, and in none of the user's traces."""
    global current, _announced
    before = current, _announced, collectors[:]
    current, _announced, collectors[:] = Settings("cpu", check=False), True, []
    try:
        yield
    finally:
        current, _announced, collectors[:] = before


def active_gpu() -> discovery.Gpu | None:
    """The GPU that a launch would run on now, or None if it would be simulated."""
    if current.backend == "cpu" or collectors:
        return None
    _require(current.backend, "WORKBENCH_BACKEND")
    return discovery.attached_gpu()


def describe_backend() -> str:
    """Which back end runs, and why."""
    if current.backend == "cpu":
        return 'the CPU simulator, because the back end is set to "cpu"'
    _require(current.backend, "WORKBENCH_BACKEND")
    if gpu := discovery.attached_gpu():
        reason = "one was found" if current.backend == "auto" else 'the back end is set to "gpu"'
        return f"the GPU ({gpu.name}, {gpu.arch}) through CuPy, because {reason}"
    return f"the CPU simulator, because {discovery.why_no_gpu()}"


def announce_backend() -> None:
    """Say which back end runs, the first time only."""
    global _announced
    if not _announced:
        tell(f"Kernels run on {describe_backend()}.")
        _announced = True


def tell(message: str) -> None:
    """Print a remark: with the cell's output in IPython, and apart from the program's output in a script."""
    ipython = sys.modules.get("IPython")
    print(message, file=sys.stdout if ipython and ipython.get_ipython() else sys.stderr, flush=True)


def _require(backend: str, origin: str) -> None:
    if backend not in BACKENDS:
        raise ArgumentError(f'{origin} is {backend!r}. Use "auto", "gpu" or "cpu".')
    if backend == "gpu" and (reason := discovery.why_no_gpu()):
        raise WorkbenchError(f'{origin} is "gpu", but {reason}. Use "auto" or "cpu" to run in the simulator.')
