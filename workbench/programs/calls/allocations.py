"""Allocating and freeing."""

from typing import NamedTuple

import numpy as np

from ...analysis.phrases import counted
from ...devices.facts import SIMULATED
from ...simulator.memory.address_space import Allocation, round_up
from ..memory import Origin, dtype_named, history, origin_of
from ..ordering import WRITE, Stream, Touch
from ..report import Entry
from ..runtime import Code, CudaError, Runtime
from .table import Address, Size, serves, unsupported

_PITCH_ALIGNMENT = 512
_FREED_BY = {"device": "cudaFree", "managed": "cudaFree", "pinned": "cudaFreeHost", "registered": "cudaHostUnregister"}
_MEMORY_TYPES = {"pinned": 1, "registered": 1, "device": 2, "variable": 2, "managed": 3}


class Extent(NamedTuple):
    width: Size
    height: Size
    depth: Size


def allocate(runtime: Runtime, result: Address, size: int, kind: str, address: int | None = None) -> Allocation | None:
    memory, site = runtime.memory, runtime.site
    if not memory.has_room(size):
        room = f"the simulated device has {memory.capacity - memory.used:,} free"
        if size < SIMULATED.memory_bytes:
            runtime.report.note(f"The allocation on {site} is sized for a real GPU: {room} bytes. Use a smaller size.")
        negative = f" That is {size - 2**64:,} as a signed number: compute sizes as size_t." * (size >= 2**63)
        raise CudaError(Code.MemoryAllocation, f"It asks for {size:,} bytes, and {room}.{negative}")
    if result:
        runtime.put(result, "Q", 0)
    elif address is None:
        raise CudaError(Code.InvalidValue, "Its first argument is null. Pass the pointer's address, as in &pointer.")
    if not size:
        return None
    origin = Origin(kind, site, dtype_named(site.pointee), site.argument(1))
    allocation = memory.allocate(size, site.variable, origin, address)
    if "Async" not in runtime.request.name:
        runtime.report.enter(Entry("allocate", allocation.name, "host", site.line, size))
    if result:
        runtime.put(result, "Q", allocation.address)
    return allocation


@serves("cudaMalloc")
def device(runtime: Runtime, result: Address, size: Size) -> None:
    allocate(runtime, result, size, "device")


@serves("cudaMallocManaged")
def managed(runtime: Runtime, result: Address, size: Size) -> None:
    allocate(runtime, result, size, "managed")


@serves("cudaMallocHost", "cudaHostAlloc")
def pinned(runtime: Runtime, result: Address, size: Size) -> None:
    allocate(runtime, result, size, "pinned")


@serves("cudaMallocAsync")
def in_stream(runtime: Runtime, result: Address, size: Size, stream: Stream) -> None:
    if stream in runtime.captures:
        raise unsupported(runtime, "cudaMallocAsync during a stream capture")
    if allocation := allocate(runtime, result, size, "device"):
        _claim(runtime, stream, "allocate", allocation)


def _claim(runtime: Runtime, stream: Stream, kind: str, allocation: Allocation) -> None:
    """In a stream, allocating and freeing race with any use that is not ordered with them."""
    operation = runtime.begin(stream, kind, allocation.name, runtime.site.callee or "a library", allocation.size)
    runtime.touch(allocation, Touch(operation, np.array([0, allocation.size]), np.array([WRITE])))


@serves("cudaMallocFromPoolAsync")
def from_pool(runtime: Runtime, result: Address, size: Size, pool: Address, stream: Stream) -> None:
    in_stream(runtime, result, size, stream)


@serves("cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool")
def pool(runtime: Runtime, result: Address) -> None:
    runtime.hand_out(result, runtime.memory)


@serves("cudaMallocPitch")
def pitched(runtime: Runtime, result: Address, pitch: Address, width: Size, height: Size) -> None:
    runtime.put(pitch, "Q", round_up(width, _PITCH_ALIGNMENT) * bool(height))
    allocate(runtime, result, round_up(width, _PITCH_ALIGNMENT) * height, "device")


@serves("cudaMalloc3D")
def pitched_3d(runtime: Runtime, result: Address, extent: Extent) -> None:
    pitched(runtime, result, result + 8, extent.width, extent.height * extent.depth)
    runtime.put(result + 16, "QQ", extent.width, extent.height)


@serves("cudaHostRegister")
def register(runtime: Runtime, address: Address, size: Size) -> None:
    memory = runtime.memory
    if memory.find(address) or any(each.address < address + size and address < each.end for each in memory.registered):
        raise CudaError(Code.HostMemoryAlreadyRegistered, "CUDA already knows this memory.")
    if not size or not runtime.child.has(address) or not runtime.child.has(address + size - 1):
        raise CudaError(Code.InvalidValue, f"The program has no {counted(size, 'byte')} at that address.")
    allocate(runtime, 0, size, "registered", address)


def _release(runtime: Runtime, address: int, function: str) -> Allocation:
    """The allocation that `function` may free at this address."""
    allocation, code = runtime.memory.find(address), Code.InvalidValue
    if allocation is None:
        code = Code.HostMemoryNotRegistered if function == "cudaHostUnregister" else code
        problem = f"{runtime.site.argument(0) or 'Its pointer'} is not memory that CUDA gave the program."
        if address in runtime.objects:
            problem = "It was given a handle or a variable, and not a pointer. For a cudaArray_t, use cudaFreeArray."
        raise CudaError(code, problem)
    rightful = _FREED_BY.get(origin_of(allocation).kind, "nothing")
    if allocation.is_freed:
        problem = f"It frees {allocation.name} a second time."
    elif address != allocation.address:
        problem = f"Its pointer is {counted(address - allocation.address, 'byte')} past the start of {allocation.name}."
    elif allocation not in runtime.memory.live and rightful != "cudaHostUnregister":
        problem = f"{allocation.name} is not the host's to free."
    elif rightful != function:
        problem = f"{allocation.name} is {origin_of(allocation).kind} memory, which {rightful} releases."
    else:
        return allocation
    raise CudaError(code, problem, history(allocation), array=allocation.name)


@serves("cudaFree", "cudaFreeHost", "cudaHostUnregister")
def free(runtime: Runtime, address: Address) -> None:
    if address:
        allocation = _release(runtime, address, runtime.request.name.removesuffix("Array"))
        if not runtime.captures:
            runtime.wait_for(None, runtime.request.name)
        runtime.report.enter(Entry("free", allocation.name, "host", runtime.site.line, allocation.size))
        runtime.memory.free(allocation, runtime.site)


@serves("cudaFreeAsync")
def free_in_stream(runtime: Runtime, address: Address, stream: Stream) -> None:
    if stream in runtime.captures:
        raise unsupported(runtime, "cudaFreeAsync during a stream capture")
    if address:
        allocation = _release(runtime, address, "cudaFree")
        _claim(runtime, stream, "free", allocation)
        runtime.memory.free(allocation, runtime.site)


@serves("cudaHostGetDevicePointer")
def device_pointer(runtime: Runtime, result: Address, address: Address) -> None:
    allocation = runtime.memory.find(address)
    if allocation is None or allocation.is_freed or origin_of(allocation).kind in ("device", "variable"):
        raise CudaError(Code.InvalidValue, "That is not pinned memory. Allocate it with cudaHostAlloc.")
    runtime.put(result, "Q", address)


@serves("cudaMemPrefetchAsync", "cudaMemAdvise")
def advise(runtime: Runtime, address: Address, size: Size) -> None:
    """These change only how fast a GPU runs."""
    allocation = runtime.memory.find(address)
    if allocation is None or allocation.is_freed or origin_of(allocation).kind != "managed":
        raise CudaError(Code.InvalidValue, "That is not managed memory. It is only for what cudaMallocManaged gave.")
    if not 0 < size <= allocation.end - address:
        raise CudaError(Code.InvalidValue, f"It covers {counted(size, 'byte')}.", history(allocation))


@serves("cudaPointerGetAttributes")
def attributes(runtime: Runtime, result: Address, address: Address) -> None:
    allocation = runtime.memory.find(address)
    kind = _MEMORY_TYPES[origin_of(allocation).kind] if allocation and not allocation.is_freed else 0
    runtime.put(result, "iiQQ", kind, 0 if kind else -2, address * (kind != 0), address * (kind != 2))


@serves("cudaMemGetInfo")
def memory_info(runtime: Runtime, free: Address, total: Address) -> None:
    runtime.put(free, "Q", runtime.memory.capacity - runtime.memory.used)
    runtime.put(total, "Q", runtime.memory.capacity)
