"""Launching kernels: plainly, in clusters, and cooperatively."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import NamedTuple

from ...arguments.geometry import Geometry, clustered, configure
from ...arguments.packing import Packed
from ...devices.call import Call
from ...devices.facts import SIMULATED
from ...devices.occupancy import check_cluster, check_fit, check_residency, most_threads, occupancy
from ...devices.state import ModuleState
from ...errors import LaunchError
from .. import launching
from ..kernel_findings import in_cuda_spelling
from ..ordering import Stream
from ..runtime import Code, CudaError, Runtime
from .device import device_arch
from .kernels import Kernel
from .table import Address, Size, Unsigned, serves

_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4  # of cudaLaunchAttributeID
_ATTRIBUTE_BYTES = 72
_MOST_CLUSTERED_BLOCKS = 8  # on one multiprocessor


class Dim3(NamedTuple):
    x: Unsigned
    y: Unsigned
    z: Unsigned


class Configuration(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int
    stream: Stream
    cluster: Dim3 | None = None
    is_cooperative: bool = False


def _read_configuration(runtime: Runtime, address: int) -> Configuration:
    *sizes, shared_bytes, stream, attributes, count = runtime.get(address, "6IQQQI")
    records = (runtime.get(attributes + _ATTRIBUTE_BYTES * index, "ii3I") for index in range(count))
    values = {number: Dim3(*words) for number, _, *words in records if any(words)}
    return Configuration(
        Dim3(*sizes[:3]), Dim3(*sizes[3:]), shared_bytes, runtime.lookup(stream, Stream),
        values.get(_CLUSTER_DIMENSION), _COOPERATIVE in values and bool(values[_COOPERATIVE].x),
    )  # fmt: skip


@contextmanager
def _failing_with(code: Code) -> Iterator[None]:
    try:
        yield
    except LaunchError as error:
        raise CudaError(code, in_cuda_spelling(str(error))) from None


def _geometry(runtime: Runtime, kernel: Kernel, configuration: Configuration) -> Geometry:
    grid, block, shared_bytes, _, cluster, is_cooperative = configuration
    name, registers = kernel.compiled.name, kernel.compiled.resources.registers or 0
    bad_shape = Code.InvalidConfiguration if runtime.toolkit.major < 13 else Code.InvalidValue
    if 0 in (*grid, *block):
        fix = "A division rounds down: for enough blocks, use (n + block - 1) / block."
        raise CudaError(bad_shape, f"The {'grid' if 0 in grid else 'block'} of {name} is empty.", fix * (0 in grid))
    with _failing_with(bad_shape):
        geometry = configure(name, grid, block, shared_bytes)
    with _failing_with(Code.InvalidClusterSize):
        geometry = clustered(name, geometry, cluster) if cluster else geometry
        check_cluster(name, geometry, kernel.directives)
    if (size := prod(cluster or kernel.directives.get("reqnctapercluster", ()))) > kernel.largest_cluster:
        raise CudaError(
            Code.InvalidClusterSize,
            f"It asks for clusters of {size} blocks, and {name} may have {kernel.largest_cluster}.",
            f"Opt in with cudaFuncSetAttribute({name}, cudaFuncAttributeNonPortableClusterSizeAllowed, 1).",
        )
    call = Call(name, ModuleState(""), kernel.compiled, geometry, Packed())
    with _failing_with(Code.LaunchOutOfResources if prod(block) > most_threads(registers) else Code.InvalidValue):
        check_fit(call, kernel.static_shared, device_arch(runtime))
    if shared_bytes > (limit := kernel.dynamic_shared_limit):
        raise CudaError(
            Code.CooperativeLaunchTooLarge if is_cooperative else Code.InvalidValue,
            f"It asks for {shared_bytes:,} bytes of dynamic shared memory, and {name} may have {limit:,}.",
            f"Opt in with cudaFuncSetAttribute({name}, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared_bytes}).",
        )
    if is_cooperative:
        with _failing_with(Code.CooperativeLaunchTooLarge):
            check_residency(call, kernel.static_shared, SIMULATED._replace(arch=device_arch(runtime)))
    return geometry


def _launch(runtime: Runtime, kernel: Kernel, arguments: int, configuration: Configuration) -> None:
    if not configuration.cluster and any(kernel.chosen_cluster):
        configuration = configuration._replace(cluster=Dim3(*kernel.chosen_cluster))
    key = kernel, configuration, kernel.most_dynamic_shared, kernel.largest_cluster
    geometry = runtime.geometries[key] = runtime.geometries.get(key) or _geometry(runtime, kernel, configuration)
    sizes = [parameter.size for parameter in kernel.compiled.parameters]
    parameters = runtime.child.gather(runtime.get(arguments, f"{len(sizes)}Q"), sizes)
    work = partial(launching.launch, runtime, kernel.loaded, geometry, configuration.is_cooperative, parameters)
    runtime.submit(configuration.stream, work)


@serves("cudaLaunchKernel", "__cudaLaunchKernel", "cudaLaunchCooperativeKernel")
def launch(
    runtime: Runtime, kernel: Kernel, grid: Dim3, block: Dim3, arguments: Address, shared_bytes: Size, stream: Stream
) -> None:
    is_cooperative = "Cooperative" in runtime.request.name
    _launch(runtime, kernel, arguments, Configuration(grid, block, shared_bytes, stream, None, is_cooperative))


@serves("cudaLaunchKernelExC")
def launch_with_attributes(runtime: Runtime, configuration: Address, kernel: Kernel, arguments: Address) -> None:
    _launch(runtime, kernel, arguments, _read_configuration(runtime, configuration))


@serves("cudaOccupancyMaxPotentialClusterSize")
def largest_cluster(runtime: Runtime, result: Address, kernel: Kernel) -> None:
    runtime.put(result, "i", prod(kernel.directives.get("reqnctapercluster", (kernel.largest_cluster,))))


@serves("cudaOccupancyMaxActiveClusters")
def resident_clusters(runtime: Runtime, result: Address, kernel: Kernel, configuration: Address) -> None:
    """As if a cluster could lie anywhere. On a GPU it must lie within one group of multiprocessors, so fewer fit."""
    _, block, shared_bytes, cluster = _geometry(runtime, kernel, _read_configuration(runtime, configuration))
    registers, size = (
        kernel.compiled.resources.registers or 0,
        cluster or kernel.directives.get("reqnctapercluster", ()),
    )
    blocks = occupancy(device_arch(runtime), prod(block), registers, kernel.static_shared + shared_bytes).blocks
    runtime.put(result, "i", min(blocks, _MOST_CLUSTERED_BLOCKS) * SIMULATED.multiprocessors // prod(size))
