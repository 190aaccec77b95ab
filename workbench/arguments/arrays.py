"""One description for every kind of array: NumPy's, PyTorch's, CuPy's, and any with a CUDA array interface."""

import sys
from array import array as PythonArray
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from ..errors import ArgumentError

ALLOCATION_ALIGNMENT = 256

# How each library spells a remedy; other libraries get NumPy's.
_CONTIGUOUS = {"numpy": "np.ascontiguousarray({})", "cupy": "cupy.ascontiguousarray({})", "torch": "{}.contiguous()"}
_CONVERTED = {"numpy": "{}.astype(np.{})", "torch": "{}.to(torch.{})", "ml_dtypes": "{}.astype(ml_dtypes.{})"}


@dataclass(slots=True)
class ArrayView:
    """The memory of a C-contiguous array, on the host or on a GPU."""

    source: Any  # the user's object, which keeps the memory alive
    library: str  # "numpy", "torch", "cupy" or "other"
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    misalignment: int  # bytes past a 256-byte boundary at which a kernel sees it start
    read_only: bool = False
    host: np.ndarray | None = None  # the same memory as a NumPy array; None if it is on a GPU
    device: int | None = None  # the GPU that holds it, where its library says
    stream: int | None = None  # the stream that its library is working on
    hides_stream: bool = False  # its library may be working on any stream, before a launch and after

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def conversion(self, name: str, dtype: np.dtype) -> str:
        """The Python expression that converts this array to `dtype`."""
        library = "torch" if self.library == "torch" else "numpy" if hasattr(np, dtype.name) else "ml_dtypes"
        return _CONVERTED[library].format(name, dtype.name)


@dataclass
class Region:
    """A stretch of memory that holds one array, or several that overlap."""

    start: int
    stop: int
    misalignment: int
    members: list[int]  # positions in the sequence given to `regions`


def view_of(value: Any, name: str = "the array") -> ArrayView | None:
    """Describe `value`, or return None if it is no array. Raises ArgumentError if no kernel could point to it."""
    if isinstance(value, np.ndarray):
        return _numpy_view(value, np.asarray(value), name)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _torch_view(torch, value, name)
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return _cupy_view(cupy, value, name)
    if isinstance(value, bytes | bytearray | memoryview | PythonArray) and not isinstance(value, np.generic):
        return _numpy_view(value, np.asarray(memoryview(value)), name)
    if interface := getattr(value, "__cuda_array_interface__", None):
        return _interface_view(value, interface, name)
    return None


def regions(views: Sequence[ArrayView], on_host: bool) -> list[Region]:
    """Group the host arrays among `views`, or the device arrays, so that those which overlap are copied as one."""
    chosen = [position for position, view in enumerate(views) if (view.host is not None) == on_host]
    found: list[Region] = []
    for position in sorted(chosen, key=lambda position: views[position].address):
        view = views[position]
        if not found or view.address >= found[-1].stop:
            found.append(Region(view.address, view.address, view.misalignment, []))
        found[-1].stop = max(found[-1].stop, view.address + view.nbytes)
        found[-1].members.append(position)
    return found


def _numpy_view(source: Any, array: np.ndarray, name: str) -> ArrayView:
    if not array.flags.c_contiguous:
        raise _not_contiguous(name, "numpy")
    if array.dtype.hasobject:
        raise ArgumentError(f"{name} holds Python objects, which a kernel cannot read. Give it a numeric dtype.")
    address = _address(array)
    misalignment = (address - _allocation_start(array)) % ALLOCATION_ALIGNMENT
    return ArrayView(source, "numpy", address, array.shape, array.dtype, misalignment, not array.flags.writeable, array)


def _address(array: np.ndarray) -> int:
    return array.ctypes.data


def _allocation_start(array: np.ndarray) -> int:
    """The address of the allocation that `array` is a view of."""
    outermost = array
    owner: Any = array.base
    while owner is not None:
        if isinstance(owner, np.ndarray):
            outermost = owner
        elif hasattr(owner, "untyped_storage"):
            return owner.untyped_storage().data_ptr()
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return _address(outermost)


def _torch_view(torch: Any, source: Any, name: str) -> ArrayView:
    tensor = source.detach()
    if tensor.layout != torch.strided or tensor.device.type not in ("cpu", "cuda"):
        raise ArgumentError(f"{name} is not a dense tensor on the CPU or a CUDA device. Use .to_dense() or .cpu().")
    if not tensor.is_contiguous():
        raise _not_contiguous(name, "torch")
    if tensor.is_conj() or tensor.is_neg():
        raise ArgumentError(f"{name} has a sign change pending. Pass {name}.resolve_conj().resolve_neg().")
    dtype_name = str(tensor.dtype).removeprefix("torch.")
    try:
        dtype = np.dtype(getattr(ml_dtypes, dtype_name, dtype_name))
    except TypeError:
        raise ArgumentError(f"{name} is {tensor.dtype}, which has no C type. Pass {name}.view(torch.uint8).") from None
    shape, address = tuple(tensor.shape), tensor.data_ptr()
    if tensor.is_cuda:
        device = tensor.device.index
        stream = torch.cuda.current_stream(device).cuda_stream
        misalignment = address % ALLOCATION_ALIGNMENT
        return ArrayView(source, "torch", address, shape, dtype, misalignment, device=device, stream=stream)
    flat = tensor.as_strided((tensor.numel(),), (1,))
    host = flat.view(torch.uint8).numpy().view(dtype).reshape(shape)
    misalignment = tensor.storage_offset() * dtype.itemsize % ALLOCATION_ALIGNMENT
    return ArrayView(source, "torch", _address(host), shape, dtype, misalignment, host=host)


def _cupy_view(cupy: Any, array: Any, name: str) -> ArrayView:
    if not array.flags.c_contiguous:
        raise _not_contiguous(name, "cupy")
    address, device = array.data.ptr, array.data.device_id
    stream = cupy.cuda.get_current_stream(device).ptr
    misalignment = address % ALLOCATION_ALIGNMENT
    return ArrayView(array, "cupy", address, array.shape, array.dtype, misalignment, device=device, stream=stream)


def _interface_view(source: Any, interface: dict[str, Any], name: str) -> ArrayView:
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    if dtype.kind == "V" and isinstance(getattr(source, "dtype", None), np.dtype):
        dtype = source.dtype  # the interface has no spelling for bfloat16, nor for a struct's padding
    for axis, stride in enumerate(interface.get("strides") or ()):
        if shape[axis] > 1 and prod(shape) and stride != dtype.itemsize * prod(shape[axis + 1 :]):
            raise _not_contiguous(name, "cupy")
    address, read_only = interface["data"]
    misalignment = address % ALLOCATION_ALIGNMENT
    view = ArrayView(source, "other", address, shape, dtype, misalignment, read_only, stream=interface.get("stream"))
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
