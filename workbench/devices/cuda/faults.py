"""Blaming the right launch when the GPU faults.

Launches are asynchronous, so a fault surfaces at some later call, and after it the driver answers no questions. The
GPU therefore writes a ticket to host memory after each launch: the first launch without its ticket is the culprit.
Launches in a hot loop go without, and share the blame up to the next ticket.
"""

import ctypes
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from ...errors import Finding, KernelError, LaunchError
from . import discovery

_REMEMBERED = 1024

# The errors that leave the context unusable. The driver and the runtime number them alike.
_FAULTS = {
    700: "an illegal memory access",
    702: "a timeout",
    710: "a failed assert",
    714: "a stack overflow",
    715: "an illegal instruction",
    716: "a misaligned address",
    717: "an address in the wrong memory space",
    718: "a call through a bad pointer",
    719: "a trap or another failure",
}
_RESTART = (
    "The fault has ended this process's CUDA context, with every array on the GPU. Restart the notebook's kernel (or "
    'Python) to use the GPU again; until then wb.use(backend="cpu") runs kernels in the simulator.'
)


@dataclass(eq=False)
class Sent:
    """A launch that may not have finished. It holds no kernel and no device array."""

    label: str
    stream: int
    ticket: int | None = None
    replay: Callable[[], Sequence[Finding]] | None = None  # simulates it again


sent: deque[Sent] = deque(maxlen=_REMEMBERED)  # other threads' repeats add to it, so loops take a copy
_next_ticket = itertools.count(1)
_verdict: tuple[str, Sequence[Finding]] | None = None


def is_fault(error: BaseException) -> bool:
    return _is_from_cuda(error) and getattr(error, "status", None) in _FAULTS


def has_faulted() -> bool:
    return _verdict is not None


def refuse_after_fault() -> None:
    if _verdict is not None:
        raise KernelError(f"The GPU cannot run anything, because of an earlier fault.\n{_verdict[0]}", _verdict[1])


def settle(stream: int) -> None:
    """Before a launch: put a ticket after those that went without one, so that they need not share its blame."""
    latest = next((launch for launch in reversed(sent.copy()) if launch.stream == stream), None)
    if latest is not None and latest.ticket is None:
        sent.append(Sent(latest.label, stream, _ticket(stream)))


def record(label: str, stream: int, replay: Callable[[], Sequence[Finding]] | None = None) -> Sent:
    """After a launch: remember it, and have the GPU say when it has finished."""
    while sent and _has_finished(sent[0]):
        sent.popleft()
    launch = Sent(label, stream, replay=replay)
    sent.append(launch)
    launch.ticket = _ticket(stream)
    return launch


@contextmanager
def explained(kernel: str = "") -> Iterator[None]:
    """Turn CUDA's errors into the workbench's."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_fault(error):
            raise _blame(error.status) from None  # type: ignore[union-attr]
        if _is_from_cuda(error):
            raise LaunchError(f"{kernel or 'CUDA'}: the GPU refused. {error}") from None
        raise


def diagnose(error: BaseException) -> str | None:
    """If another library's `error` comes from a fault in one of our launches, which it was."""
    if not sent or has_faulted() or not isinstance(error, RuntimeError) or "cuda" not in str(error).lower():
        return None
    status = discovery.cuda().runtime.streamQuery(0)
    return str(_blame(status)) if status in _FAULTS and _suspects() else None


def _is_from_cuda(error: BaseException) -> bool:
    return type(error).__module__.startswith("cupy")


def _blame(status: int) -> KernelError:
    global _verdict
    if _verdict is not None:
        return KernelError(*_verdict)
    suspects = _suspects()
    labels = list(dict.fromkeys(launch.label for launch in suspects))
    opening = f"The GPU stopped at {_FAULTS[status]} in "
    if not labels:
        _verdict = f"{opening}work that the workbench did not launch.\n{_RESTART}", ()
        return KernelError(*_verdict)
    opening += labels[0] if len(labels) == 1 else f"one of these launches: {', '.join(labels[:8])}"
    _verdict = f"{opening}.\n{_RESTART}", ()
    findings = suspects[0].replay() if len(suspects) == 1 and suspects[0].replay else ()
    if findings:
        detail = "Replayed in the simulator:\n\n" + "\n\n".join(finding.message for finding in findings) + "\n"
    else:
        detail = (
            "A short replay of what is left of its inputs does not show the line. To get it, restart, then trace "
            'the launch or set wb.use(check="always").'
        )
    _verdict = f"{opening}. {detail}\n{_RESTART}", findings
    return KernelError(*_verdict)


def _suspects() -> list[Sent]:
    """On each stream, the launches between the last ticket that arrived and the first that did not."""
    by_stream: dict[int, list[Sent]] = {}
    for launch in sent.copy():
        waiting = by_stream.setdefault(launch.stream, [])
        if _has_finished(launch):
            waiting.clear()
        elif not waiting or waiting[-1].ticket is None:
            waiting.append(launch)
    return [launch for waiting in by_stream.values() for launch in waiting]


def _has_finished(launch: Sent) -> bool:
    return launch.ticket is not None and _tickets()[launch.ticket % _REMEMBERED] == launch.ticket


def _ticket(stream: int) -> int | None:
    ticket = next(_next_ticket) % 2**32
    slot = ctypes.addressof(_tickets()) + 4 * (ticket % _REMEMBERED)
    write = getattr(discovery.driver(), "cuStreamWriteValue32_v2", None)
    failed = write is None or write(ctypes.c_void_p(stream), ctypes.c_uint64(slot), ctypes.c_uint32(ticket), 0)
    return None if failed else ticket


@cache
def _tickets() -> Any:
    runtime = discovery.cuda().runtime
    address = runtime.hostAlloc(4 * _REMEMBERED, runtime.hostAllocPortable | runtime.hostAllocMapped)
    ctypes.memset(address, 0, 4 * _REMEMBERED)
    return (ctypes.c_uint32 * _REMEMBERED).from_address(address)
