"""`wb.time`: how long a launch, or any function, keeps the GPU busy."""

import io
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np

from ..api import settings
from ..api.kernel import Kernel, Launch
from ..arguments.arrays import ElementPointer
from ..arguments.tensor_maps import TensorMap
from ..devices.call import Call
from ..devices.cuda import discovery, faults, streams
from ..devices.cuda.staging import Staged
from ..devices.printing import device_output
from ..devices.protocol import Device
from ..devices.simulated import SIMULATOR
from ..display import Displayable
from ..errors import ArgumentError, WorkbenchError
from . import stopwatch

_NOT_GPU_TIME = "and the simulator's time says nothing about a GPU's"
_USE_PROFILE = "For an estimate, use launch.profile(...) instead."


@dataclass(frozen=True, repr=False)
class Timing(Displayable):
    """One measurement. Add several together to see them in one table and chart."""

    label: str
    median_ms: float
    spread_ms: float  # half the distance between the quartiles
    runs: int
    device: str
    bytes: float | None = None
    flops: float | None = None
    peak_gbps: float | None = None
    peak_tflops: float | None = None
    peak_name: str | None = None  # the arithmetic that `peak_tflops` was measured in

    _view = "timings:one"

    @property
    def gbps(self) -> float | None:
        return self.bytes / self.median_ms / 1e6 if self.bytes else None

    @property
    def tflops(self) -> float | None:
        return self.flops / self.median_ms / 1e9 if self.flops else None

    @property
    def share(self) -> float | None:
        """The fraction of the measured peak; with both bytes and flops, of whichever is nearer."""
        rates = ((self.gbps, self.peak_gbps), (self.tflops, self.peak_tflops))
        return max((rate / peak for rate, peak in rates if rate and peak), default=None)

    def __add__(self, other: "Timing | Timings") -> "Timings":
        return Timings([self]) + other

    def __repr__(self) -> str:
        return repr(Timings([self]))

    def _figures(self) -> list[str]:
        """The cells of this timing's row in a table."""
        cells = [f"{rounded(self.median_ms)} ms ± {self.spread_ms / self.median_ms:.1%}"]
        rates = (
            (self.gbps, "GB/s", self.peak_gbps, "copy bandwidth"),
            (self.tflops, "TFLOP/s", self.peak_tflops, f"{self.peak_name} peak"),
        )
        for rate, unit, peak, peak_name in rates:
            if rate:
                cells.append(f"{rounded(rate)} {unit}")
            if rate and peak:
                cells.append(f"{rate / peak:.0%} of {peak_name}")
        return cells


class Timings(Displayable):
    """Several timings, reached by position or by label. A `warning` and a `note` stand under their table or chart."""

    _view = "timings:several"

    def __init__(self, timings: Iterable[Timing], *, title: str = "", warning: str = "", note: str = "") -> None:
        self._timings = list(timings)
        self._title, self._warning, self._note = title, warning, note

    def __getitem__(self, key: int | str) -> Timing:
        return {each.label: each for each in self}[key] if isinstance(key, str) else self._timings[key]

    def __iter__(self) -> Iterator[Timing]:
        return iter(self._timings)

    def __len__(self) -> int:
        return len(self._timings)

    def __add__(self, other: "Timing | Timings") -> "Timings":
        if not isinstance(other, Timing | Timings):
            return NotImplemented
        return Timings([*self, *(other if isinstance(other, Timings) else [other])])

    def __repr__(self) -> str:
        return "\n".join([self._heading, *table(self._rows), *filter(None, [self._warning, self._note])])

    @property
    def _heading(self) -> str:
        return self._title or f"GPU time on {' and '.join(dict.fromkeys(each.device for each in self))}"

    @property
    def _rows(self) -> list[list[str]]:
        """The label and figures of each timing, and among several its speed beside the first's."""
        rows = [[each.label, *each._figures()] for each in self]
        if len(self) > 1:
            for row, each in zip(rows, self):
                row.insert(2, f"{rounded(self[0].median_ms / each.median_ms)}x")
        return rows


def time(
    function: Callable[..., Any] | Mapping[str, Callable[..., Any]],
    /,
    *args: Any,
    bytes: float | None = None,
    flops: float | None = None,
    label: str | None = None,
    **by_name: Any,
) -> Any:
    """The GPU time of `function(*args)`, as a Timing; of a dict of functions by label, as a table of them.

    `function` is a launch or any callable. Host arrays among the arguments go to the GPU beforehand, and every run
    starts from the arguments' first values, with L2 flushed. `bytes` moved and `flops` done give rates and their shares
    of the measured peaks. Raises WorkbenchError if there is no GPU.
    """
    entries = function if isinstance(function, Mapping) else {label or _name_of(function): function}
    _check(entries, bytes=bytes, flops=flops)
    if settings.active_gpu() is None:
        is_tracing = settings.current().collectors
        backend = "the CPU simulator inside wb.tracing()" if is_tracing else settings.describe_backend()
        raise WorkbenchError(f"wb.time needs a GPU. Kernels run on {backend}, {_NOT_GPU_TIME}. {_USE_PROFILE}")
    timings = []
    for name, each in entries.items():
        if isinstance(each, Launch):
            staged = each._stage(*args, **by_name)
            timing, device = time_staged(str(name), staged), staged.device
        else:
            timing, device = _time_callable(str(name), each, args, by_name)
        with streams.on_device(device):
            timings.append(_with_rates(timing, device, bytes, flops, _leaves([args, by_name])))
    return Timings(timings) if isinstance(function, Mapping) else timings[0]


def time_staged(label: str, staged: Staged) -> Timing:
    """Time a launch whose arguments are on the GPU, and leave them as they were."""
    with ExitStack() as stack:
        if staged.function.prints:
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(device_output())
        stack.enter_context(faults.explained(staged.label))
        stack.enter_context(streams.on_device(staged.device))
        discovery.cuda().runtime.deviceSynchronize()  # the arguments may still be being made, on any stream
        restore = stack.enter_context(stopwatch.preserved(staged.outputs, staged.stream))
        times = stopwatch.milliseconds(staged.fire, staged.stream, restore, staged.wait)
    return _summary(label, times, staged.device)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines, with the first column flush left and the others flush right."""
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(max(map(len, rows), default=0))]
    return ["  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def _check(entries: Mapping[str, Any], **amounts: Any) -> None:
    if not entries:
        raise ArgumentError('wb.time: the dict is empty. Give it launches or functions: {"naive": naive[4, 64]}.')
    for function in entries.values():
        if isinstance(function, Kernel):
            raise ArgumentError(f"wb.time: give the grid and block too: wb.time({function._name}[grid, block], ...).")
        if not callable(function):
            raise ArgumentError(
                f"wb.time: {type(function).__name__} is not a launch or a function. Pass it uncalled, with its "
                "arguments after it: wb.time(saxpy[4, 64], 2.0, x, y, n)."
            )
    for name, amount in amounts.items():
        if amount is not None and not (isinstance(amount, Real) and 0 < float(amount) < math.inf):
            raise ArgumentError(f"wb.time: {name} is {amount!r}. Give a positive number, the total for one run.")


def _name_of(function: Any) -> str:
    return repr(function) if isinstance(function, Launch) else getattr(function, "__name__", type(function).__name__)


def _time_callable(label: str, function: Callable[..., Any], args: Any, by_name: Any) -> tuple[Timing, int]:
    runtime = discovery.cuda().runtime
    faults.refuse_after_fault()
    args, by_name = _uploaded((args, by_name), {})
    arrays = _leaves([args, by_name])
    spans = [span for span in map(_span, arrays) if span]
    device = runtime.pointerGetAttributes(spans[0][0]).device if spans else runtime.getDevice()
    with faults.explained(label), streams.on_device(device), _only_gpu_work():
        runtime.deviceSynchronize()
        stream = _current_stream(arrays)
        with stopwatch.preserved(spans, stream) as restore:
            times = stopwatch.milliseconds(partial(function, *args, **by_name), stream, restore)
    return _summary(label, times, device), device


@contextmanager
def _only_gpu_work() -> Iterator[None]:
    """Refuse the launches that would put the simulator's time, or a transfer's, between the events."""

    def observe(call: Call, device: Device) -> None:
        if device is SIMULATOR:
            raise WorkbenchError(f"wb.time: {call.name} runs in the simulator here, {_NOT_GPU_TIME}. {_USE_PROFILE}")
        for reference in call.packed.references:
            if reference.table:
                raise ArgumentError(
                    f"wb.time: {reference.name} is copied to the GPU for each launch of {call.name}, and that would be "
                    "timed. Time the launch itself: wb.time(kernel[grid, block], *args)."
                )
            if reference.view.host is not None:
                raise ArgumentError(
                    f"wb.time: the function gives {call.name} a host array for {reference.name}, so its transfer would "
                    "be timed. Pass the array as an argument, wb.time(function, array), or use a device array."
                )

    settings.own.observer = observe
    try:
        yield
    finally:
        settings.own.observer = None


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _uploaded(value: Any, copies: dict[int, Any]) -> Any:
    """`value` with its host arrays replaced by copies on the GPU. An array given twice is copied once."""
    if type(value) in (tuple, list):
        return type(value)(_uploaded(item, copies) for item in value)
    if type(value) is dict:
        return {key: _uploaded(item, copies) for key, item in value.items()}
    if isinstance(value, ElementPointer):
        return replace(value, array=_uploaded(value.array, copies))
    if id(value) not in copies:
        if isinstance(value, np.ndarray):
            copies[id(value)] = import_module("cupy").asarray(value)
        elif _is_tensor(value) and not value.is_cuda:
            copies[id(value)] = value.detach().cuda().requires_grad_(value.requires_grad)
    return copies.get(id(value), value)


def _leaves(value: Any) -> list[Any]:
    """The arrays in `value`, through containers, pointers and tensor maps."""
    if isinstance(value, tuple | list | dict):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(item)]
    if isinstance(value, TensorMap | ElementPointer):
        return [value.array]
    return [value] if getattr(value, "shape", None) is not None and not isinstance(value, np.generic) else []


def _span(array: Any) -> stopwatch.Span | None:
    """The device memory from an array's first byte to its last, whatever its strides."""
    if _is_tensor(array):
        itemsize = array.element_size()
        address, strides = array.data_ptr(), [stride * itemsize for stride in array.stride()]
    elif interface := getattr(array, "__cuda_array_interface__", None):
        itemsize = np.dtype(interface["typestr"]).itemsize
        address, strides = interface["data"][0], interface.get("strides")
    else:
        return None
    if 0 in array.shape:
        return None
    if strides is None:
        return address, math.prod(array.shape) * itemsize
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, strides)]
    return address + sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + itemsize


def _current_stream(arrays: Sequence[Any]) -> int:
    """The current stream of the arrays' library. With no arrays, that of whichever library has chosen one."""
    cupy_stream, torch = discovery.cuda().get_current_stream().ptr, sys.modules.get("torch")
    if not (torch and torch.cuda.is_initialized()):
        return cupy_stream
    uses_torch = any(map(_is_tensor, arrays)) if arrays else not cupy_stream
    return torch.cuda.current_stream().cuda_stream if uses_torch else cupy_stream


def _summary(label: str, times: Sequence[float], device: int) -> Timing:
    low, middle, high = np.percentile(times, [25, 50, 75]).tolist()
    return Timing(label, middle, (high - low) / 2, len(times), discovery.card(device).name)


def _with_rates(timing: Timing, device: int, bytes: float | None, flops: float | None, arrays: Sequence[Any]) -> Timing:
    if bytes:
        timing = replace(timing, bytes=float(bytes), peak_gbps=stopwatch.copy_gbps(device))
    if flops:
        timing = replace(timing, flops=float(flops))
        name = _arithmetic_of(arrays)
        peak = None if name == "tensor-core" else stopwatch.multiply_add_tflops(device, name)
        # Only tensor cores can pass the multiply-add rate, as with TF32 or arrays that the arguments do not show.
        if peak is None or (name == "float32" and (timing.tflops or 0) > 1.05 * peak):
            name, peak = "tensor-core", stopwatch.tensor_core_tflops(device)
        timing = replace(timing, peak_tflops=peak, peak_name=name)
    return timing


def _arithmetic_of(arrays: Sequence[Any]) -> str:
    """Which peak applies: that of the narrowest floating-point array."""
    floats = {name.removeprefix("torch.") for array in arrays if "float" in (name := str(getattr(array, "dtype", "")))}
    if floats - {"float32", "float64"}:
        return "tensor-core"
    return "float64" if floats == {"float64"} else "float32"


def rounded(value: float, digits: int = 3) -> str:
    """To some significant digits, with no exponent."""
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(value)))}f}"
