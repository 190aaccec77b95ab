"""`wb.use` and `wb.tracing`: where launches run, and how carefully.

A bare `wb.use(...)` holds for every thread, and a `with` block for its own. The call cannot tell which it is part of,
so it only proposes its change. Other threads wait a moment, to see whether a `with` takes the proposal back.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

from ..devices.call import Call, Settings
from ..devices.cuda import discovery
from ..devices.facts import SIMULATED, Card
from ..devices.protocol import Device
from ..display import tell
from ..errors import ArgumentError, WorkbenchError

if TYPE_CHECKING:
    from ..analysis.trace import Trace

BACKENDS = ("auto", "gpu", "cpu")
_PROPOSAL_SECONDS = 0.2


class _OwnThread(threading.local):
    settings: Settings | None = None  # inside a block of `use` or `tracing`
    use_blocks = 0
    observer: Callable[[Call, Device], None] | None = None  # told of a launch before it runs


own = _OwnThread()
_shared = Settings(os.environ.get("WORKBENCH_BACKEND", "").strip().lower() or "auto")
_proposals: "dict[int, Change]" = {}  # by thread
_lock = threading.Lock()
_announced = False


def current() -> Settings:
    """The settings of the calling thread."""
    if _proposals:
        _adopt_proposals()
    return own.settings or _shared


class Change:
    """What `wb.use` returns. The change is already made; a `with` block keeps it to one thread, and then undoes it."""

    def __init__(self, values: dict[str, Any]) -> None:
        before = current()
        self._values, self._deadline, self._is_shared = values, time.monotonic() + _PROPOSAL_SECONDS, False
        self._settled = threading.Event()
        self._earlier_values = {name: getattr(before, name) for name in values}
        self._outer, self._after = own.settings, before._replace(**values)
        if own.settings:
            own.settings = self._after
        if not own.use_blocks:
            _proposals[threading.get_ident()] = self

    def __enter__(self) -> None:
        global _shared
        with _lock:
            if _proposals.get(threading.get_ident()) is self:
                del _proposals[threading.get_ident()]
            if self._is_shared:  # it was entered late
                _shared, self._is_shared = _shared._replace(**self._earlier_values), False
        self._settled.set()
        own.settings, own.use_blocks = self._after, own.use_blocks + 1

    def __exit__(self, *_: object) -> None:
        own.settings, own.use_blocks = self._outer, own.use_blocks - 1

    def __repr__(self) -> str:
        return str(self._after)


def _adopt_proposals() -> None:
    global _shared
    for thread, change in _proposals.copy().items():
        if thread != threading.get_ident():
            change._settled.wait(change._deadline - time.monotonic())
        with _lock:
            if _proposals.get(thread) is change:
                _shared, change._is_shared = _shared._replace(**change._values), True
                del _proposals[thread]
                change._settled.set()


def use(
    backend: str | None = None, check: bool | Literal["always"] | None = None, max_instructions: float | None = None
) -> Change:
    """Change how kernels run: for good, or for this thread inside a `with` block. Whatever is None stays as it is.

    `backend` is "auto", "gpu" or "cpu". `check` is True, False, or "always" to rehearse every GPU launch.
    `max_instructions` caps the warp instructions of each simulated launch; `math.inf` lifts the cap.
    """
    values: dict[str, Any] = {}
    if backend is not None:
        _require(backend, "wb.use: backend")
        values["backend"] = backend
    if check is not None:
        if check not in (True, False, "always"):
            raise ArgumentError(f'wb.use: check is {check!r}. Use True, False or "always".')
        values["check"] = "always" if check == "always" else bool(check)
    if max_instructions is not None:
        if not isinstance(max_instructions, Real) or not max_instructions >= 1:
            raise ArgumentError(
                f"wb.use: max_instructions is {max_instructions!r}. Use a positive number, or math.inf for no cap."
            )
        values["max_instructions"] = None if max_instructions == math.inf else int(max_instructions)
    return Change(values)


@contextmanager
def tracing() -> "Iterator[list[Trace]]":
    """Run this thread's launches in a `with` block for real, in the simulator, and collect their traces in a list."""
    traces: list[Trace] = []
    before, is_outermost = current(), own.settings is None
    own.settings = before._replace(collectors=(*before.collectors, traces))
    try:
        yield traces
    finally:
        own.settings = None if is_outermost else current()._replace(collectors=before.collectors)


def active_gpu() -> Card | None:
    """The GPU that a launch would run on now, or None if it would be simulated."""
    if not (chosen := current()).may_use_gpu:
        return None
    _require(chosen.backend, "WORKBENCH_BACKEND")
    return discovery.attached_gpu()


def target_arch() -> str:
    """What to compile for. With the back end set to "cpu", the attached card has no say."""
    card = None if current().backend == "cpu" else discovery.attached_gpu()
    return (card or SIMULATED).arch


def describe_backend() -> str:
    """Which back end runs, and why."""
    if (backend := current().backend) == "cpu":
        return 'the CPU simulator, because the back end is set to "cpu"'
    _require(backend, "WORKBENCH_BACKEND")
    if gpu := discovery.attached_gpu():
        reason = "one was found" if backend == "auto" else 'the back end is set to "gpu"'
        return f"the GPU ({gpu.name}, {gpu.arch}) through CuPy, because {reason}"
    return f"the CPU simulator, because {discovery.why_no_gpu()}"


def announce_backend() -> None:
    """Say which back end runs, the first time only. Raises if WORKBENCH_BACKEND asks for what cannot be had."""
    global _announced
    _require(current().backend, "WORKBENCH_BACKEND")
    if not _announced:
        tell(f"Kernels run on {describe_backend()}.")
        _announced = True


def _require(backend: str, origin: str) -> None:
    if backend not in BACKENDS:
        raise ArgumentError(f'{origin} is {backend!r}. Use "auto", "gpu" or "cpu".')
    if backend == "gpu" and (reason := discovery.why_no_gpu()):
        raise WorkbenchError(f'{origin} is "gpu", but {reason}. Use "auto" or "cpu" to run in the simulator.')
