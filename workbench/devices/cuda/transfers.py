"""Copying bytes between the host and a GPU."""

import ctypes

import numpy as np

from ...arguments.arrays import ArrayView
from . import discovery, streams


def copy(target: int, source: int, size: int, stream: int) -> None:
    """Put a copy between two addresses, of host or device, on a stream."""
    if size > 0:
        runtime = discovery.cuda().runtime
        runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, stream)


def copy_after_all(target: int, source: int, size: int) -> None:
    """Copy at once. Kernels on any stream may be using the memory, before or after."""
    runtime = discovery.cuda().runtime
    runtime.deviceSynchronize()
    copy(target, source, size, 0)
    runtime.deviceSynchronize()


def load(view: ArrayView, mirror: np.ndarray, start: int, stop: int, stream: int | None) -> None:
    """Fill some bytes of `mirror` from the array that it stands for, once earlier work on that is done."""
    target, source, size = mirror.ctypes.data + start, view.address + start, max(stop - start, 0)
    if view.host is None:
        _copy_now(view, target, source, size, stream)
    else:
        ctypes.memmove(target, source, size)


def store(view: ArrayView, mirror: np.ndarray, stream: int | None) -> None:
    _copy_now(view, view.address, mirror.ctypes.data, view.nbytes, stream)


def _copy_now(view: ArrayView, target: int, source: int, size: int, stream: int | None) -> None:
    with streams.on_device(streams.device_of(view)):
        stream, _ = streams.join([view], stream)
        copy(target, source, size, stream)
        streams.wait(stream)
