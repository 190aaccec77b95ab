"""The CUDA functions that a simulated program may call. Importing a module enters its functions in the table."""

from . import allocations, copies, cublas, device, kernels, launches, streams, tensor_maps
from .table import answer, stubs

__all__ = [
    "allocations",
    "answer",
    "copies",
    "cublas",
    "device",
    "kernels",
    "launches",
    "streams",
    "stubs",
    "tensor_maps",
]
