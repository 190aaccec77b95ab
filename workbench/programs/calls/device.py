"""Errors, and questions about the device."""

import os
import re
from typing import Any

import numpy as np

from ...compiler.options import arch_number
from ...devices.facts import REGISTERS_PER_BLOCK, SIMULATED, limits_of
from ..runtime import Code, CudaError, Runtime
from .table import Address, Size, row_for, serves, unsupported

DEFAULT_SHARED_BYTES = 48 * 1024
_HEAP_LIMIT = 2
_LIMITS = {0: 1024, 1: 8_650_752, _HEAP_LIMIT: 8 << 20}  # the stack, printf's buffer and the heap
_FEATURES = (
    "canMapHostMemory concurrentKernels unifiedAddressing streamPrioritiesSupported globalL1CacheSupported "
    "localL1CacheSupported managedMemory concurrentManagedAccess computePreemptionSupported hostRegisterSupported "
    "canUseHostPointerForRegisteredMem memoryPoolsSupported deviceOverlap cooperativeLaunch clusterLaunch"
)
EXTENTS: dict[str, Any] = dict(
    maxTexture1D=131072, maxTexture2D=(131072, 65536), maxTexture3D=(16384, 16384, 16384),
    maxSurface1D=32768, maxSurface2D=(131072, 65536), maxSurface3D=(16384, 16384, 16384),
    maxTexture1DLayered=(32768, 2048), maxTexture2DLayered=(32768, 32768, 2048), maxTexture3DAlt=(8192, 8192, 32768),
    maxSurface1DLayered=(32768, 2048), maxSurface2DLayered=(32768, 32768, 2048), maxTexture2DGather=(32768, 32768),
    maxTexture1DLinear=2**28, maxTexture2DLinear=(131072, 65000, 2097120),
)  # fmt: skip
# The attributes that are not just a field's name with a capital.
_FIELDS = {
    "MaxSharedMemoryPerBlock": "sharedMemPerBlock", "MaxSharedMemoryPerBlockOptin": "sharedMemPerBlockOptin",
    "MaxSharedMemoryPerMultiprocessor": "sharedMemPerMultiprocessor", "TotalConstantMemory": "totalConstMem",
    "ReservedSharedMemoryPerBlock": "reservedSharedMemPerBlock", "MaxRegistersPerBlock": "regsPerBlock",
    "MaxRegistersPerMultiprocessor": "regsPerMultiprocessor", "MaxPitch": "memPitch", "GpuOverlap": "deviceOverlap",
    "GlobalMemoryBusWidth": "memoryBusWidth", "MaxBlocksPerMultiprocessor": "maxBlocksPerMultiProcessor",
    "ComputeCapabilityMajor": "major", "ComputeCapabilityMinor": "minor",
    "MaxPersistingL2CacheSize": "persistingL2CacheMaxSize", "MaxAccessPolicyWindowSize": "accessPolicyMaxWindowSize",
}  # fmt: skip


def device_arch(runtime: Runtime) -> str:
    """The simulator is an H100, unless the program was built for something newer."""
    return max(SIMULATED.arch, runtime.arch, key=arch_number)


def _properties(runtime: Runtime) -> dict[str, Any]:
    """By their names in cudaDeviceProp. The rest are 0."""
    limits, (major, minor) = limits_of(device_arch(runtime)), divmod(arch_number(device_arch(runtime)), 10)
    return dict.fromkeys(_FEATURES.split(), 1) | dict(
        name=SIMULATED.name.encode(), major=major, minor=minor, multiProcessorCount=SIMULATED.multiprocessors,
        warpSize=32, maxThreadsPerBlock=1024, maxThreadsDim=(1024, 1024, 64), maxGridSize=(2**31 - 1, 65535, 65535),
        maxThreadsPerMultiProcessor=32 * limits.warps, maxBlocksPerMultiProcessor=limits.blocks,
        regsPerBlock=REGISTERS_PER_BLOCK, regsPerMultiprocessor=REGISTERS_PER_BLOCK,
        sharedMemPerBlock=DEFAULT_SHARED_BYTES, sharedMemPerBlockOptin=limits.shared_per_block,
        sharedMemPerMultiprocessor=1024 * limits.shared_kb, reservedSharedMemPerBlock=limits.reserved_bytes,
        totalGlobalMem=runtime.memory.capacity, totalConstMem=65536, l2CacheSize=SIMULATED.l2_bytes,
        clockRate=SIMULATED.clock_khz, memoryClockRate=2_619_000, memoryBusWidth=5120, asyncEngineCount=3,
        persistingL2CacheMaxSize=32_768_000, accessPolicyMaxWindowSize=2**27, surfaceAlignment=512, **EXTENTS,
        memPitch=2**31 - 1, textureAlignment=512, texturePitchAlignment=32, singleToDoublePrecisionPerfRatio=2,
    )  # fmt: skip


@serves("cudaSetDevice", "cudaInitDevice", needs_context=False)
def require_device(runtime: Runtime, device: int) -> None:
    if device:
        raise CudaError(Code.InvalidDevice, f"It asks for device {device}, and there is only device 0.")


@serves("cudaGetDeviceProperties", needs_context=False)
def properties(runtime: Runtime, result: Address, device: int) -> None:
    require_device(runtime, device)
    runtime.child.write(result, runtime.toolkit.struct("cudaDeviceProp", **_properties(runtime)))


@serves("cudaDeviceGetAttribute", "cuDeviceGetAttribute", needs_context=False)
def attribute(runtime: Runtime, result: Address, number: int, device: int) -> None:
    require_device(runtime, device)
    known = _properties(runtime)
    values = {field[0].upper() + field[1:]: value for field, value in known.items()}
    values |= {name: known[field] for name, field in _FIELDS.items()}
    for axis, block, grid in zip("XYZ", known["maxThreadsDim"], known["maxGridSize"]):
        values |= {f"MaxBlockDim{axis}": block, f"MaxGridDim{axis}": grid}
    for field, sizes in EXTENTS.items():  # maxTexture2DLayered gives MaxTexture2DLayeredWidth, Height and Layers
        axes = [*["Width", "Height", "Depth"][: int(field[10])], "Layers" if "Layered" in field else "Pitch"]
        stem, alt, _ = field[1:].partition("Alt")
        values |= {f"M{stem}{axis}{alt}": size for axis, size in zip(axes, np.atleast_1d(sizes))}
    by_number = {runtime.toolkit.numbers.get(f"cudaDevAttr{name}"): value for name, value in values.items()}
    runtime.put(result, "i", by_number.get(number, 0))


@serves("cudaGetDeviceCount", "cuDeviceGetCount", "cudaDeviceGetSharedMemConfig", needs_context=False)
def give_one(runtime: Runtime, result: Address) -> None:
    runtime.put(result, "i", 1)


@serves("cudaGetDevice", "cudaChooseDevice", "cuDeviceGet", needs_context=False)
@serves("cudaGetDeviceFlags", "cudaDeviceGetCacheConfig")
def give_zero(runtime: Runtime, result: Address) -> None:
    runtime.put(result, "i", 0)


@serves("cudaDeviceCanAccessPeer")
def can_access_peer(runtime: Runtime, result: Address, device: int, peer: int) -> None:
    require_device(runtime, device or peer)
    give_zero(runtime, result)


@serves("cudaDeviceEnablePeerAccess", "cudaDeviceDisablePeerAccess")
def set_peer_access(runtime: Runtime, peer: int) -> None:
    require_device(runtime, peer)
    raise CudaError(Code.PeerAccessUnsupported, "A device is not its own peer.")


@serves("cudaRuntimeGetVersion", "cudaDriverGetVersion", "cuDriverGetVersion", needs_context=False)
def version(runtime: Runtime, result: Address) -> None:
    runtime.put(result, "i", runtime.toolkit.version)


@serves("cudaSetDeviceFlags", "cudaDeviceSetCacheConfig", "cudaDeviceSetSharedMemConfig", "cudaFuncSetCacheConfig")
@serves("cudaFuncSetSharedMemConfig", "cudaProfilerStart", "cudaProfilerStop")
@serves("cudaStreamAttachMemAsync", "cudaStreamSetAttribute", "cudaCtxResetPersistingL2Cache", "cudaMemPoolTrimTo")
@serves("cudaMemPoolSetAttribute", "cudaThreadExchangeStreamCaptureMode", "cudaGraphUpload", "cuInit")
def hint(runtime: Runtime) -> None:
    """These change only how fast a GPU runs."""


@serves("cudaDeviceGetLimit")
def get_limit(runtime: Runtime, result: Address, limit: int) -> None:
    runtime.put(result, "Q", (_LIMITS | runtime.limits).get(limit, 0))


@serves("cudaDeviceSetLimit")
def set_limit(runtime: Runtime, limit: int, value: Size) -> None:
    runtime.limits[limit] = value
    if limit == _HEAP_LIMIT:
        runtime.memory.space.heap_bytes = min(value, runtime.memory.capacity)


@serves("cudaDeviceReset", "cudaThreadExit", needs_context=False)
def reset(runtime: Runtime) -> None:
    """After a kernel's fault, the process cannot use the GPU again."""
    runtime.sticky_error = runtime.fault and Code.DevicesUnavailable
    runtime.fault = 0
    runtime.captures.clear()
    runtime.wait_for(None, "cudaDeviceReset")
    runtime.fault = runtime.sticky_error
    for allocation in [*runtime.memory.live, *runtime.memory.registered]:
        runtime.memory.free(allocation, runtime.site)


@serves("cudaGetLastError", "cudaPeekAtLastError", needs_context=False)
def last_error(runtime: Runtime) -> int:
    thread = runtime.thread
    error = thread.last_error
    if not runtime.site.ignores_result:
        for code, finding in thread.unread:
            if code == error:
                runtime.report.withdraw(finding)
    if runtime.request.name == "cudaGetLastError":
        thread.last_error, thread.unread = 0, []
    return error


@serves("cudaGetErrorName", needs_context=False)
def error_name(runtime: Runtime, code: int) -> int:
    names = (name for name, number in runtime.toolkit.numbers.items() if number == code)
    known = (name for name in names if name.startswith(("cudaError", "cudaSuccess")))
    return runtime.child.string(next(known, "unrecognized error code"))


@serves("cudaGetErrorString", needs_context=False)
def error_string(runtime: Runtime, code: int) -> int:
    """NVIDIA's own runtime has the words, and needs no GPU for them."""
    child, path = runtime.child, runtime.toolkit.library("cudart")
    if path and (library := child.call("dlopen", child.string(str(path)), os.RTLD_LAZY | os.RTLD_DEEPBIND)):
        return child.call(child.call("dlsym", library, child.string("cudaGetErrorString")), code % 2**32)
    return error_name(runtime, code)


@serves("cuGetErrorName", needs_context=False)
def driver_error_name(runtime: Runtime, code: int, result: Address) -> None:
    header = (runtime.toolkit.headers / "cuda.h").read_text("utf-8")
    if not (found := re.search(rf"(CUDA_SUCCESS|CUDA_ERROR_\w+) *= {code}\b", header)):
        raise CudaError(Code.InvalidValue, f"{code} is not one of the driver's errors.")
    runtime.put(result, "Q", runtime.child.string(found[1]))


@serves("cuGetErrorString", needs_context=False)
def driver_error_string(runtime: Runtime, code: int, result: Address) -> None:
    runtime.put(result, "Q", error_string(runtime, code))


@serves("cudaGetDriverEntryPoint")
def entry_point(runtime: Runtime, symbol: Address, result: Address, flags: Size, status: Address) -> None:
    name = runtime.child.read_string(symbol)
    if row_for(name) is None:
        raise unsupported(runtime, name)
    runtime.put(result, "Q", runtime.child.symbol(name))
    if status:
        runtime.put(status, "i", 0)


@serves("cudaGetDriverEntryPointByVersion")
def entry_point_by_version(
    runtime: Runtime, symbol: Address, result: Address, version: int, flags: Size, status: Address
) -> None:
    entry_point(runtime, symbol, result, flags, status)
