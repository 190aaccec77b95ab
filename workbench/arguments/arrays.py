"""One description for every kind of array: NumPy's, PyTorch's, CuPy's, and any with a CUDA array interface."""

import sys
from array import array as PythonArray
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ..c_types import dtype_named, library_of
from ..errors import ArgumentError
from ..simulator.memory.borrowing import ALIGNMENT, owner_of

_MOST_RESERVED = 256 << 20  # bytes: a view of a larger allocation gets no room for the rest of it

# How each library spells a remedy; other libraries get NumPy's.
_CONTIGUOUS = {"numpy": "np.ascontiguousarray({})", "cupy": "cupy.ascontiguousarray({})", "torch": "{}.contiguous()"}
_CONVERTED = {"numpy": "{}.astype(np.{})", "torch": "{}.to(torch.{})", "ml_dtypes": "{}.astype(ml_dtypes.{})"}


@dataclass(frozen=True, eq=False)
class ElementPointer:
    """What `wb.pointer` returns."""

    array: Any
    index: int

    def __repr__(self) -> str:
        return f"Pointer to element {self.index:,} of an array of shape {tuple(np.shape(self.array))}"


@dataclass(slots=True)
class ArrayView:
    """The memory of a C-contiguous array, on the host or on a GPU."""

    source: Any  # the user's object, which keeps the memory alive
    library: str  # "numpy", "torch", "cupy" or "other"
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    read_only: bool = False
    host: np.ndarray | None = None  # the same memory as a NumPy array; None if it is on a GPU
    device: int | None = None  # the GPU that holds it, where its library says
    stream: int | None = None  # the stream that its library is working on
    hides_stream: bool = False  # its library may be working on any stream, before a launch and after
    displacement: int = 0  # bytes past its start that the kernel's pointer points at
    whole: tuple[int, int] | None = None  # the start and stop of the allocation that it is a view of
    owner: Any = None  # of that allocation, for a host array
    origin: int = 0  # an address that a kernel sees on a 256-byte boundary

    @property
    def misalignment(self) -> int:
        """Bytes past such a boundary at which a kernel sees it start."""
        return (self.address - self.origin) % ALIGNMENT

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def conversion(self, name: str, dtype: np.dtype) -> str:
        """The Python expression that converts this array to `dtype`."""
        library = "torch" if self.library == "torch" else library_of(dtype.name).__name__
        return _CONVERTED[library].format(name, dtype.name)


@dataclass
class Stretch:
    """A stretch of memory that holds one array, or several that overlap or are views of one."""

    start: int
    stop: int
    misalignment: int
    members: list[int]  # positions in the sequence given to `stretches`


def view_of(value: Any, name: str = "the array") -> ArrayView | None:
    """Describe `value`, or return None if it is no array. Raises ArgumentError if no kernel could point to it."""
    if isinstance(value, np.ndarray):
        return _host_view(value, np.asarray(value), name)
    if isinstance(value, ElementPointer) and (view := view_of(value.array, name)):
        view.displacement = value.index * view.dtype.itemsize
        return view
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _torch_view(torch, value, name)
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return _cupy_view(cupy, value, name)
    if isinstance(value, bytes | bytearray | memoryview | PythonArray) and not isinstance(value, np.generic):
        return _host_view(value, np.asarray(memoryview(value)), name)
    if interface := getattr(value, "__cuda_array_interface__", None):
        return _interface_view(value, interface, name)
    return None


def stretches(views: Sequence[ArrayView], on_host: bool) -> list[Stretch]:
    """Group the host arrays among `views`, or the device arrays, so that copies of them lie as far apart as they do."""
    found: list[Stretch] = []
    chosen = [(*_reach(view), position) for position, view in enumerate(views) if (view.host is not None) == on_host]
    for start, stop, position in sorted(chosen):
        if not found or start >= found[-1].stop:
            misalignment = (start - views[position].origin) % ALIGNMENT
            found.append(Stretch(start, stop, misalignment, []))
        found[-1].stop = max(found[-1].stop, stop)
        found[-1].members.append(position)
    return found


def _reach(view: ArrayView) -> tuple[int, int]:
    own = view.address, view.address + view.nbytes
    start, stop = view.whole or own
    return own if stop - start > _MOST_RESERVED else (min(start, own[0]), max(stop, own[1]))


def _host_view(source: Any, array: np.ndarray, name: str, library: str = "numpy") -> ArrayView:
    if not array.flags.c_contiguous:
        raise _not_contiguous(name, "numpy")
    if array.dtype.hasobject:
        raise ArgumentError(f"{name} holds Python objects, which a kernel cannot read. Give it a numeric dtype.")
    address, read_only = array.ctypes.data, not array.flags.writeable
    start, stop, holder, origin = owner_of(array, address)
    view = ArrayView(source, library, address, array.shape, array.dtype, read_only, array)
    view.whole, view.owner, view.origin = (start, stop), holder, origin
    return view


def _torch_view(torch: Any, source: Any, name: str) -> ArrayView:
    tensor = source.detach()
    if tensor.layout != torch.strided or tensor.device.type not in ("cpu", "cuda"):
        raise ArgumentError(f"{name} is not a dense tensor on the CPU or a CUDA device. Use .to_dense() or .cpu().")
    if not tensor.is_contiguous():
        raise _not_contiguous(name, "torch")
    if tensor.is_conj() or tensor.is_neg():
        raise ArgumentError(f"{name} has a sign change pending. Pass {name}.resolve_conj().resolve_neg().")
    try:
        dtype = dtype_named(str(tensor.dtype).removeprefix("torch."))
    except TypeError:
        raise ArgumentError(f"{name} is {tensor.dtype}, which has no C type. Pass {name}.view(torch.uint8).") from None
    shape, address, storage = tuple(tensor.shape), tensor.data_ptr(), tensor.untyped_storage()
    if not tensor.is_cuda:
        stored = tensor.new_empty(0, dtype=torch.uint8).set_(storage).numpy()
        offset = min(tensor.storage_offset() * dtype.itemsize, stored.size)  # even an empty view has its place
        return _host_view(source, np.ndarray(shape, dtype, stored, offset), name, "torch")
    whole = (storage.data_ptr(), storage.data_ptr() + storage.nbytes()) if address else None
    device = tensor.device.index
    stream = torch.cuda.current_stream(device).cuda_stream
    return ArrayView(source, "torch", address, shape, dtype, device=device, stream=stream, whole=whole)


def _cupy_view(cupy: Any, array: Any, name: str) -> ArrayView:
    if not array.flags.c_contiguous:
        raise _not_contiguous(name, "cupy")
    address, device, memory = array.data.ptr, array.data.device_id, array.data.mem
    whole = memory.ptr, memory.ptr + memory.size
    stream = cupy.cuda.get_current_stream(device).ptr
    return ArrayView(array, "cupy", address, array.shape, array.dtype, device=device, stream=stream, whole=whole)


def _interface_view(source: Any, interface: dict[str, Any], name: str) -> ArrayView:
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    if dtype.kind == "V" and isinstance(getattr(source, "dtype", None), np.dtype):
        dtype = source.dtype  # the interface has no spelling for bfloat16, nor for a struct's padding
    for axis, stride in enumerate(interface.get("strides") or ()):
        if shape[axis] > 1 and prod(shape) and stride != dtype.itemsize * prod(shape[axis + 1 :]):
            raise _not_contiguous(name, "cupy")
    address, read_only = interface["data"]
    view = ArrayView(source, "other", address, shape, dtype, read_only, stream=interface.get("stream"))
    view.hides_stream = interface.get("version", 0) < 3  # the version that brought streams
    if hasattr(source, "block_until_ready"):  # JAX may not even have sent the work to the GPU
        source.block_until_ready()
    return view


def _not_contiguous(name: str, library: str) -> ArgumentError:
    remedy = _CONTIGUOUS[library].format(name if name.isidentifier() else "...")
    return ArgumentError(
        f"{name} is not C-contiguous (is it a transpose, or a slice with gaps?), and a kernel sees only a pointer. "
        f"Pass {remedy}; that is a copy, so keep it if the kernel writes to it."
    )
