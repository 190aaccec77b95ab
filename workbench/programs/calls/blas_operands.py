"""The memory of a cuBLAS routine, which is checked as a kernel's is."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ...analysis.phrases import by, counted
from ...simulator.memory.address_space import Allocation
from ..memory import element, history
from ..ordering import READ, WRITE, Stream, Touch
from ..runtime import Code, CudaError, Runtime
from .copies import Span

_HOST_POINTER = (
    "One of its pointers is to host memory, which the GPU cannot reach. Its arrays must be on the device, and with "
    "CUBLAS_POINTER_MODE_DEVICE so must its scalars and results."
)


class Matrix(NamedTuple):
    """Or a vector, a scalar or a batch. The address is that of its lowest element, even if a step is negative."""

    address: int
    dtype: np.dtype
    shape: tuple[int, ...]
    steps: tuple[int, ...]  # in elements

    @property
    def size(self) -> int:
        """The bytes from its lowest element to the end of its highest."""
        return (1 + sum((count - 1) * abs(step) for count, step in zip(self.shape, self.steps))) * self.dtype.itemsize

    def repeated(self, count: int, step: int) -> "Matrix":
        if count == 1:
            return self
        return self._replace(shape=(max(count, 0), *self.shape), steps=(step, *self.steps))

    def view(self, data: np.ndarray, dtype: Any) -> np.ndarray:
        strides = [step * self.dtype.itemsize for step in self.steps]
        first = -sum((count - 1) * min(stride, 0) for count, stride in zip(self.shape, strides))
        return np.ndarray(self.shape, dtype, data, first, strides)


class _Fault(Exception):
    """The routine goes no further."""


class Operands:
    def __init__(self, runtime: Runtime, stream: Stream) -> None:
        self._runtime, self._name = runtime, runtime.site.callee or "cuBLAS"
        self._operation = runtime.begin(stream, "launch", self._name, self._name)

    def run(self, routine: Callable[["Operands"], object]) -> None:
        with suppress(_Fault), np.errstate(all="ignore"):
            routine(self)

    def load(self, matrix: Matrix | float) -> Any:
        """In double precision."""
        if not isinstance(matrix, Matrix):
            return matrix
        if 0 in matrix.shape:
            return np.zeros(matrix.shape)
        allocation, span, row, used = self._reach(matrix, READ)
        if self._runtime.settings.check and not self._runtime.report.has_failed_on(allocation.name):
            for offset in np.flatnonzero(used > allocation.written(row.start, row.stop))[:1].tolist():
                problem = f"It reads {element(allocation, row.start + offset)}, which nothing has written."
                fix = "Copy its inputs to the device first. It reads its output too, unless beta is 0."
                self._report("uninitialized", "Uninitialized read", allocation, problem, history(allocation), fix)
        return matrix.view(span.load(self._runtime, row), matrix.dtype).astype(np.float64)

    def store(self, matrix: Matrix, values: Any) -> None:
        allocation, span, row, used = self._reach(matrix, WRITE)
        matrix.view(data := span.load(self._runtime, row), matrix.dtype)[...] = values
        span.store(self._runtime, row, data, used | allocation.written(row.start, row.stop))

    def _reach(self, matrix: Matrix, access: int) -> tuple[Allocation, Span, slice, np.ndarray]:
        """Where it lies, and a flag for each byte there that is its own."""
        if not matrix.address:
            raise CudaError(Code.InvalidValue, "One of its pointers is null.")
        if (allocation := self._runtime.memory.nearest(matrix.address)) is None:
            raise self._fault("host-pointer", "Host pointer", None, _HOST_POINTER)
        start, verb = matrix.address - allocation.address, "reads" if access == READ else "writes"
        if allocation.is_freed or not 0 <= start <= allocation.size - matrix.size:
            extent = f"{by(matrix.shape or (1,))} {matrix.dtype}, which span {counted(matrix.size, 'byte')}"
            problem = f"It {verb} {extent} of {allocation.name}" + f" from byte {start:,}" * bool(start) + "."
            fix = "Check its sizes and leading dimensions. cuBLAS is column-major." * (not allocation.is_freed)
            raise self._fault("out-of-bounds", "Out-of-bounds access", allocation, problem, history(allocation), fix)
        matrix.view(used := np.zeros(matrix.size, np.uint8), f"S{matrix.dtype.itemsize}")[...] = b"\1" * 8
        edges = start + np.flatnonzero(np.diff(used, prepend=np.uint8(0), append=np.uint8(0)))
        self._runtime.touch(allocation, Touch(self._operation, edges, np.resize([access, 0], len(edges) - 1)))
        span = Span(allocation.name, allocation, [matrix.address], matrix.size)
        return allocation, span, next(span.rows()), used

    def _report(self, kind: str, title: str, allocation: Allocation | None, *sentences: str) -> None:
        report, places = self._runtime.report, self._runtime.site.places[:2]
        name = allocation.name if allocation else None
        finding = report.finding(kind, f"{title} in {self._name}", places, *sentences, array=name)
        report.add(finding, self._operation.entry)

    def _fault(self, kind: str, title: str, allocation: Allocation | None, *sentences: str) -> _Fault:
        self._report(kind, title, allocation, *sentences)
        self._runtime.fault = Code.IllegalAddress
        return _Fault()
