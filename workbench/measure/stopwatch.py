"""Timing work on the current GPU with CUDA events, and measuring the peaks that it is judged against."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from statistics import median
from time import perf_counter
from typing import Any

from ..api import settings
from ..api.build import Build, Recipe
from ..api.module import Module
from ..devices.cuda import discovery, streams, transfers

Span = tuple[int, int]  # a device address and a size in bytes

_TOTAL_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.2, 3, 100
_SHORTEST_DELAY, _LONGEST_DELAY = 50e-6, 20e-3  # seconds
_COPY_BYTES = 256 << 20
_BLOCK, _BLOCKS_PER_SM = 256, 8
_CHAINS, _ROUNDS = 8, 8192
_MATRIX_SIDE = 4096

_INSTRUMENTS = f"""
// Reading leaves clean lines in L2. Writing would leave dirty ones, for the timed kernel to pay for.
__global__ void evict(uint4* memory, int n) {{
    unsigned seen = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {{
        uint4 v = memory[i];
        seen ^= v.x ^ v.y ^ v.z ^ v.w;
    }}
    if (seen == 0x5eed5eed) memory[0].x = 0;  // so that the loads are kept
}}

__global__ void delay(long long cycles) {{
    for (long long start = clock64(); clock64() - start < cycles;) {{}}
}}

template <class T> __global__ void multiply_add(T* out, T factor) {{
    T chain[{_CHAINS}], sum = 0;
    for (int k = 0; k < {_CHAINS}; k++) chain[k] = threadIdx.x + k;
    #pragma unroll 64
    for (int round = 0; round < {_ROUNDS}; round++)
        for (int k = 0; k < {_CHAINS}; k++) chain[k] = chain[k] * factor + T(1);
    for (int k = 0; k < {_CHAINS}; k++) sum += chain[k];
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}}
"""


@contextmanager
def preserved(spans: Iterable[Span], stream: int) -> Iterator[Callable[[], None]]:
    """Save device memory, give a function that puts it back, and put it back at the end."""
    cuda = discovery.cuda()
    saved = [(address, size, cuda.alloc(size)) for address, size in dict.fromkeys(spans) if size]
    streams.order(cuda.get_current_stream().ptr, stream)  # CuPy's pool hands out memory that its stream may still use
    for address, size, copy in saved:
        transfers.copy(copy.ptr, address, size, stream)

    def restore() -> None:
        for address, size, copy in saved:
            transfers.copy(address, copy.ptr, size, stream)

    try:
        yield restore
    finally:
        with suppress(cuda.runtime.CUDARuntimeError):  # after a fault, whose own report matters more
            restore()
            streams.wait(stream)


def milliseconds(
    fire: Callable[[], object],
    stream: int,
    restore: Callable[[], None] = lambda: None,
    wait: Callable[[], None] | None = None,
) -> list[float]:
    """The GPU time of each of several runs of `fire`, after a warm-up, each from restored memory and a cold L2."""
    runtime = discovery.cuda().runtime
    wait = wait or partial(streams.wait, stream)
    fire()  # compiles, loads and checks whatever it needs
    wait()
    start, stop = discovery.cuda().Event(), discovery.cuda().Event()
    with settings.use(check=False):
        restore()
        began = perf_counter()
        fire()
        host_seconds = perf_counter() - began
        wait()
        runs = min(max(int(_TOTAL_SECONDS / (perf_counter() - began)), _FEWEST_RUNS), _MOST_RUNS)
        # The GPU is kept busy while Python queues the work, or it would idle between the first event and the launch.
        delay = min(_SHORTEST_DELAY + 2 * host_seconds, _LONGEST_DELAY)
        preparations = _preparations(delay, stream)
        times = []
        for _ in range(runs):
            restore()
            for preparation in preparations:
                preparation.fire()
            runtime.eventRecord(start.ptr, stream)
            fire()
            runtime.eventRecord(stop.ptr, stream)
            wait()
            times.append(runtime.eventElapsedTime(start.ptr, stop.ptr))
    return times


@cache
def copy_gbps(device: int) -> float:
    """The bandwidth of a large copy, counting bytes read and bytes written."""
    cuda = discovery.cuda()
    size = min(_COPY_BYTES, discovery.card(device).memory_bytes // 16)
    source, target, stream = cuda.alloc(size), cuda.alloc(size), cuda.get_current_stream().ptr
    return 2 * size / median(milliseconds(partial(transfers.copy, target.ptr, source.ptr, size, stream), stream)) / 1e6


@cache
def multiply_add_tflops(device: int, dtype: str) -> float:
    """The rate of a kernel that does nothing but multiply and add in registers."""
    blocks = discovery.card(device).multiprocessors * _BLOCKS_PER_SM
    with settings.use(check=False):
        out = import_module("cupy").empty(blocks * _BLOCK, dtype)
        staged = _instruments().multiply_add[blocks, _BLOCK]._stage(out, 0.5)
    return 2 * _CHAINS * _ROUNDS * out.size / median(milliseconds(staged.fire, staged.stream)) / 1e9


@cache
def tensor_core_tflops(device: int) -> float | None:
    """The rate of a large half-precision product in cuBLAS; None if that is not installed."""
    cupy, stream = import_module("cupy"), discovery.cuda().get_current_stream().ptr
    values = import_module("numpy").random.default_rng(0).standard_normal((_MATRIX_SIDE, _MATRIX_SIDE), "float32")
    matrix = cupy.asarray(values.astype("float16"))
    try:
        return 2 * _MATRIX_SIDE**3 / median(milliseconds(lambda: matrix @ matrix, stream)) / 1e9
    except (ImportError, OSError, RuntimeError):
        return None


def _preparations(delay_seconds: float, stream: int) -> list[Any]:
    """Staged launches that empty L2 and then hold the stream for a while."""
    device = discovery.cuda().runtime.getDevice()
    instruments, card = _instruments(), discovery.card(device)
    filler = import_module("cupy").empty(4 * card.l2_bytes, "uint8")
    return [
        instruments.evict[card.multiprocessors * _BLOCKS_PER_SM, _BLOCK, 0, stream]._stage(filler, filler.size // 16),
        instruments.delay[1, 1, 0, stream]._stage(int(delay_seconds * card.clock_khz * 1e3)),
    ]


@cache
def _instruments() -> Module:
    return Module(Build(Recipe(_INSTRUMENTS)))
