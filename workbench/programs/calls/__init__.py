"""The CUDA functions that a simulated program may call. Importing a module enters its functions in the table."""

from . import allocations, arrays, copies, cublas, device, kernels, launches, streams, tensor_maps, textures  # noqa: F401
from .table import answer, stubs

__all__ = ["answer", "stubs"]
