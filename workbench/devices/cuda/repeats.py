"""The fast path: launching again, on device arrays, with arguments of the same types as last time.

It checks only what could have changed. Whatever it doubts, it declines, and the full path takes over.
"""

import ctypes
import struct
import sys
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from ...arguments.arrays import ElementPointer
from ...arguments.scalars import STRUCT_FORMATS
from ...arguments.structs import python_name
from ...c_types import Array, CType, Pointer, Scalar
from ..call import Call, Settings
from . import discovery, faults
from .cluster_driver import cluster_launcher
from .staging import Staged

_MOST_CLEARED = 1024
_LAUNCHES_BEFORE_REPEAT = 8  # these take the full path, which can tell exactly which launch faulted


class Pattern(NamedTuple):
    """All that the fast path takes for granted."""

    function: int
    types: list[type]
    formats: tuple[str, ...]
    arrays: tuple[tuple[int, Any], ...]  # the position of each, and its dtype as its own library gives it
    library: str
    device: int
    stream: int | None
    thread: int
    chosen: Settings


def learn(call: Call, staged: Staged) -> None:
    """Let later launches like this one, which has just run, take the fast path."""
    if (path := call.fast_path) is None:
        return
    path.launches += 1
    if path.launches < _LAUNCHES_BEFORE_REPEAT or not staged.is_cleared or not (pattern := _pattern_of(call, staged)):
        return
    if pattern != path.pattern:
        path.keywords = tuple(python_name(parameter.name) for parameter in call.compiled.parameters)
        path.pattern, path.repeat, path.settings = pattern, _repeater(pattern, call, staged), call.settings
    path.repeat(call.packed.values, clear=True)


def _pattern_of(call: Call, staged: Staged) -> Pattern | None:
    """The pattern of a launch that has just run, or None if it needs the full path every time."""
    references, values = call.packed.references, call.packed.values
    libraries = {reference.view.library for reference in references} or {"cupy"}
    formats = tuple(_format(parameter.type, value) for parameter, value in zip(call.compiled.parameters, values))
    needs_care = staged.has_host_arrays or staged.function.prints or staged.function.is_cooperative
    if needs_care or not all(formats) or libraries not in ({"cupy"}, {"torch"}):
        return None
    if "torch" in libraries and any(view.dtype.kind == "c" for view in call.packed.views):
        return None  # a later tensor could be a conjugate that is not yet worked out
    arrays = tuple((reference.parameter, reference.view.source.dtype) for reference in references)
    types, handle, library = [*map(type, values)], staged.function.handle, libraries.pop()
    return Pattern(handle, types, formats, arrays, library, staged.device, call.stream, get_ident(), call.settings)


def _format(ctype: CType, value: Any) -> str:
    if isinstance(ctype, Pointer):
        return "" if isinstance(ctype.target, Array) or isinstance(value, np.void | ElementPointer) else "Q"
    if not isinstance(ctype, Scalar) or not isinstance(value, int | float | np.integer | np.floating | np.bool_):
        return ""
    if ctype.dtype_name == "bool":
        return "?" if isinstance(value, bool | np.bool_) else ""
    return STRUCT_FORMATS.get(ctype.dtype_name, "")


def _repeater(pattern: Pattern, call: Call, staged: Staged) -> Callable[..., bool]:
    """A function that launches with the given arguments if it can, and returns whether it did.

    With `clear=True` it only notes that such arguments need no rehearsal. Everything that it uses is bound in a
    closure, since each attribute look-up would cost a share of the time.
    """
    _, types, formats, arrays, library, device, fixed_stream, thread, chosen = pattern
    layout = struct.Struct("<" + "".join(formats))
    block = ctypes.create_string_buffer(layout.size)
    offsets = accumulate((struct.calcsize("<" + each) for each in formats[:-1]), initial=0)
    table = (ctypes.c_void_p * max(len(formats), 1))(*(ctypes.addressof(block) + offset for offset in offsets))
    nulls = [position for position, kind in enumerate(types) if kind is type(None)]
    (gx, gy, gz), (bx, by, bz), shared_bytes, cluster = call.geometry
    function, module, label, variables = staged.function, staged.module, staged.label, call.state.variables
    has_variables, is_cupy = function.uses_variables, library == "cupy"
    ledger = call.ledger
    must_be_cleared = bool(chosen.check)
    cleared: set[Hashable] = set()
    last_cleared: list[Any] | None = None  # quicker to compare with than the set is to search
    cuda, sent = discovery.cuda(), faults.sent
    launch_kernel, current_device, refusal = (
        cluster_launcher(cluster) if cluster else cuda.driver.launchKernel,
        cuda.runtime.getDevice,
        cuda.driver.CUDADriverError,
    )
    current_stream: Any = cuda.get_current_stream if is_cupy else _torch_stream_getter()
    pack_into, handle, table_address = layout.pack_into, function.handle, ctypes.addressof(table)
    latest = faults.Sent(label, -1)

    def launch(args: Sequence[Any], clear: bool = False, keep_alive: Any = (function, table)) -> bool:
        nonlocal latest, last_cleared, must_be_cleared
        if [*map(type, args)] != types or get_ident() != thread:
            return False
        if current_device() != device or (has_variables and variables.holder is not module):
            return False
        values, fingerprint = list(args), list(args)
        for position, dtype in arrays:
            array = args[position]
            if is_cupy:
                memory = array.data
                if not array._c_contiguous or memory.device_id != device:
                    return False
                if array.dtype is not dtype and array.dtype != dtype:
                    return False
                address = values[position] = memory.ptr
            else:
                if array.dtype is not dtype or not array.is_contiguous() or array.get_device() != device:
                    return False
                address = values[position] = array.data_ptr()
            fingerprint[position] = (array.shape, address & 255) if must_be_cleared else None
        if clear:
            must_be_cleared = must_be_cleared and not ledger.is_spent
            if len(cleared) < _MOST_CLEARED:
                cleared.add(tuple(fingerprint))
            return False
        if must_be_cleared and fingerprint != last_cleared:
            if tuple(fingerprint) not in cleared:
                return False
            last_cleared = fingerprint
        for position in nulls:
            values[position] = 0
        stream = fixed_stream
        if stream is None:
            stream = current_stream().ptr if is_cupy else current_stream(device)
        try:
            pack_into(block, 0, *values)
            launch_kernel(handle, gx, gy, gz, bx, by, bz, shared_bytes, stream, table_address, 0)
        except (struct.error, OverflowError, refusal):
            return False
        if latest.stream != stream:
            latest = faults.Sent(label, stream)
        if not sent or sent[-1] is not latest:
            sent.append(latest)
        return True

    return launch


def _torch_stream_getter() -> Callable[[int], int]:
    torch = sys.modules["torch"]
    public = lambda device: torch.cuda.current_stream(device).cuda_stream  # noqa: E731
    return getattr(torch._C, "_cuda_getCurrentRawStream", public)  # the private one is ten times as fast
