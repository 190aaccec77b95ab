"""Which GPU and stream a launch belongs on, and waiting for it."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...arguments.arrays import ArrayView
from ...errors import ArgumentError, LaunchError
from . import discovery

_LEGACY_STREAM = 1  # another name for stream 0
_NOT_READY = 600  # cudaErrorNotReady
_SPIN_SECONDS = 0.005


def handle_of(kernel: str, stream: Any) -> int | None:
    """The `cudaStream_t` of any library's stream."""
    if stream is None or (isinstance(stream, int) and (0 <= stream <= 2 or stream > 1 << 16)):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return int((protocol() if callable(protocol) else protocol)[1])
    for attribute in ("ptr", "cuda_stream"):
        if isinstance(handle := getattr(stream, attribute, None), int):
            return handle
    raise LaunchError(
        f"{kernel}: the fourth item in [grid, block, shared_bytes, stream] is {stream!r}, which is no stream. "
        "Pass a CuPy or PyTorch stream, or leave it out."
    )


def device_of(view: ArrayView) -> int | None:
    """The GPU that holds an array; None for host arrays and empty ones."""
    if view.host is not None or not view.address:
        return None
    return (
        view.device if view.device is not None else discovery.cuda().runtime.pointerGetAttributes(view.address).device
    )


def common_device(kernel: str, names: Iterable[str], views: Sequence[ArrayView]) -> int:
    """The GPU that holds the device arrays, or else the current one."""
    places = {device: name for name, view in zip(names, views) if (device := device_of(view)) is not None}
    if len(places) > 1:
        where = " and ".join(f"{name} is on GPU {device}" for device, name in places.items())
        raise ArgumentError(f"{kernel}: {where}. Move the arrays to one GPU.")
    return next(iter(places)) if places else discovery.cuda().runtime.getDevice()


def join(views: Sequence[ArrayView], chosen: int | None) -> tuple[int, list[int]]:
    """The stream to work on, made to wait for the arrays' producers; and the streams that must wait for it in turn.

    It is the `chosen` one, or else the current stream of the first array's library, or else CuPy's. To choose a
    stream for CuPy's or PyTorch's arrays is to order them oneself, as it is in those libraries.
    """
    views = [view for view in views if view.host is None and (chosen is None or view.library == "other")]
    handles = [0 if view.stream == _LEGACY_STREAM else view.stream for view in views if view.stream is not None]
    if (stream := handles[0] if chosen is None and handles else chosen) is None:
        stream = discovery.cuda().get_current_stream().ptr
    if chosen is None and any(view.stream is None for view in views):
        handles.append(0)  # Numba names no stream for arrays on the default one
    others = [handle for handle in dict.fromkeys(handles) if handle != stream]
    hides_stream = any(view.hides_stream for view in views)
    if not (others or hides_stream) or is_capturing(stream):
        return stream, []
    if hides_stream:
        discovery.cuda().runtime.deviceSynchronize()
    for other in others:
        order(other, stream)
    return stream, others


@contextmanager
def on_device(device: int | None) -> Iterator[None]:
    runtime = discovery.cuda().runtime
    before = runtime.getDevice()
    runtime.setDevice(before if device is None else device)  # this also gives a new thread its context
    try:
        yield
    finally:
        if device not in (None, before):
            runtime.setDevice(before)


def order(earlier: int, later: int) -> None:
    """Make what is put on stream `later` from now on wait for what is on `earlier`."""
    runtime = discovery.cuda().runtime
    event = runtime.eventCreateWithFlags(runtime.eventDisableTiming)
    runtime.eventRecord(event, earlier)
    runtime.streamWaitEvent(later, event)
    runtime.eventDestroy(event)


def is_capturing(stream: int) -> bool:
    return stream > _LEGACY_STREAM and discovery.cuda().runtime.streamIsCapturing(stream)


def wait(stream: int) -> None:
    """Wait for a stream to empty. Unlike the driver's own wait, this one can be interrupted."""
    runtime = discovery.cuda().runtime
    deadline = time.monotonic() + _SPIN_SECONDS
    while runtime.streamQuery(stream) == _NOT_READY:
        if time.monotonic() > deadline:
            time.sleep(0.001)
    runtime.streamSynchronize(stream)  # raises if the stream faulted, and flushes printf
