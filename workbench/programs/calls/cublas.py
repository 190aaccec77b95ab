"""The cuBLAS calls that programs use as their reference, in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np

from ..ordering import READ, WRITE, Stream
from ..runtime import Code, CudaError, Runtime
from .allocations import Extent
from .copies import DEVICE_TO_HOST, HOST_TO_DEVICE, Pitched, Span, copy_2d, span_at
from .table import Address, serves, unsupported

_BY_LETTER = {"H": 2, "S": 0, "D": 1}
_DTYPES = {0: "f4", 1: "f8", 2: "f2", 3: "i1", 10: "i4", 14: ml_dtypes.bfloat16}  # by cudaDataType
_SCALAR_TYPES = {64: 2, 65: 2, 70: 1, 71: 1, 72: 10, 73: 10, 1: 1, 2: 2, 10: 10}  # by compute type; others are float
_STATUSES = {0: "SUCCESS", 1: "NOT_INITIALIZED", 7: "INVALID_VALUE", 13: "EXECUTION_FAILED"}


@dataclass
class Handle:
    stream: Stream


class Matrix(NamedTuple):
    """Column-major, so each row of the span is a column."""

    span: Span
    dtype: np.dtype

    def load(self, runtime: Runtime) -> np.ndarray:
        columns = [self.span.load(runtime, row).view(self.dtype) for row in self.span.rows()]
        return np.array(columns).astype(np.float64).T

    def store(self, runtime: Runtime, values: np.ndarray) -> None:
        for row, column in zip(self.span.rows(), np.ascontiguousarray(values.T).astype(self.dtype)):
            self.span.store(runtime, row, column.view(np.uint8))


def _matrix(runtime: Runtime, address: int, kind: int, rows: int, columns: int, leading: int) -> Matrix:
    if kind not in _DTYPES:
        raise unsupported(runtime, f"{runtime.site.callee} on cudaDataType {kind}")
    if leading < rows:
        problem = f"A leading dimension is {leading:,}, for a matrix of {rows:,} rows. cuBLAS is column-major."
        raise CudaError(Code.InvalidValue, problem)
    size = np.dtype(_DTYPES[kind]).itemsize
    at, extent = Pitched(address, leading * size, 0, columns), Extent(rows * size, columns, 1)
    if leading == rows == 1:  # a vector in one piece
        return Matrix(span_at(runtime, at, Extent(columns * size, 1, 1), "", "uses"), np.dtype(_DTYPES[kind]))
    return Matrix(span_at(runtime, at, extent, "", "uses"), np.dtype(_DTYPES[kind]))


def _vector(runtime: Runtime, address: int, length: int, step: int) -> Matrix:
    if step < 1:
        raise unsupported(runtime, f"{runtime.site.callee} with an increment of {step}")
    return _matrix(runtime, address, _kind(runtime), 1, length, step)


def _scalar(runtime: Runtime, address: int, kind: int) -> float:
    return _matrix(runtime, address, kind, 1, 1, 1).load(runtime).item()


def _kind(runtime: Runtime) -> int:
    return _BY_LETTER[runtime.request.name[6]]


def _compute(
    runtime: Runtime, handle: Handle, formula: Callable[..., np.ndarray], output: Matrix, *inputs: Matrix
) -> None:
    name = runtime.site.callee or "cuBLAS"
    if any(each.span.allocation is None for each in inputs):
        fix = "One of its arrays is host memory, which the GPU cannot reach. Copy it to the device, and pass that."
        finding = runtime.report.finding("host-pointer", f"Host pointer in {name}", runtime.site.places[:2], fix)
        runtime.report.add(finding)
        runtime.fault = Code.IllegalAddress

    def work(stream: Stream) -> None:
        operation = runtime.begin(stream, "launch", name, name)
        for each in inputs:
            each.span.touch(runtime, operation, READ)
        output.span.touch(runtime, operation, WRITE)
        with np.errstate(all="ignore"):
            shape = output.load(runtime).shape
            output.store(runtime, formula(*(each.load(runtime) for each in inputs)).reshape(shape))

    runtime.submit(handle.stream, work)
    if output.span.allocation is None:
        runtime.wait_for(handle.stream, name)


@serves("cublasGemmEx")
def gemm_ex(
    runtime: Runtime, handle: Handle, flip_a: int, flip_b: int, m: int, n: int, k: int, alpha: Address,
    a: Address, a_kind: int, lda: int, b: Address, b_kind: int, ldb: int, beta: Address,
    c: Address, c_kind: int, ldc: int, compute: int,
) -> None:  # fmt: skip
    if min(m, n, k) < 0:
        raise CudaError(Code.InvalidValue, "One of its sizes is negative.")
    if 0 in (m, n, k):
        return
    scale, keep = (_scalar(runtime, each, _SCALAR_TYPES.get(compute, 0)) for each in (alpha, beta))
    left = _matrix(runtime, a, a_kind, *((k, m) if flip_a else (m, k)), lda)
    right = _matrix(runtime, b, b_kind, *((n, k) if flip_b else (k, n)), ldb)
    output = _matrix(runtime, c, c_kind, m, n, ldc)

    def formula(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        product = (a.T if flip_a else a).reshape(m, k) @ (b.T if flip_b else b).reshape(k, n)
        return scale * product + (keep * c.reshape(m, n) if keep else 0)

    _compute(runtime, handle, formula, output, left, right, output)


@serves("cublasHgemm", "cublasSgemm", "cublasDgemm")
def gemm(
    runtime: Runtime, handle: Handle, flip_a: int, flip_b: int, m: int, n: int, k: int, alpha: Address,
    a: Address, lda: int, b: Address, ldb: int, beta: Address, c: Address, ldc: int,
) -> None:  # fmt: skip
    kind = _kind(runtime)
    gemm_ex(runtime, handle, flip_a, flip_b, m, n, k, alpha, a, kind, lda, b, kind, ldb, beta, c, kind, ldc, kind)


@serves("cublasSgemv", "cublasDgemv")
def gemv(
    runtime: Runtime, handle: Handle, flip: int, m: int, n: int, alpha: Address, a: Address, lda: int,
    x: Address, x_step: int, beta: Address, y: Address, y_step: int,
) -> None:  # fmt: skip
    """With x and y as matrices of one row, y = x times the matrix the other way round."""
    inner, outer = (m, n) if flip else (n, m)
    gemm(runtime, handle, 0, not flip, 1, outer, inner, alpha, x, x_step, a, lda, beta, y, y_step)


@serves("cublasSaxpy", "cublasDaxpy")
def axpy(
    runtime: Runtime, handle: Handle, n: int, alpha: Address, x: Address, x_step: int, y: Address, y_step: int
) -> None:
    if n > 0:
        scale, output = _scalar(runtime, alpha, _kind(runtime)), _vector(runtime, y, n, y_step)
        _compute(
            runtime, handle, lambda x, y: scale * x.ravel() + y.ravel(), output, _vector(runtime, x, n, x_step), output
        )


@serves("cublasSdot", "cublasDdot")
def dot(
    runtime: Runtime, handle: Handle, n: int, x: Address, x_step: int, y: Address, y_step: int, result: Address
) -> None:
    vectors = [_vector(runtime, x, n, x_step), _vector(runtime, y, n, y_step)] if n > 0 else []
    output = _vector(runtime, result, 1, 1)
    _compute(runtime, handle, lambda x=0.0, y=0.0: np.array(np.vdot(x, y)), output, *vectors)
    if output.span.kind != "device" and handle.stream not in runtime.captures:
        runtime.wait_for(handle.stream, "the result")


@serves("cublasCreate")
def create(runtime: Runtime, result: Address) -> None:
    runtime.hand_out(result, Handle(runtime.ordering.default))


@serves("cublasSetStream")
def set_stream(runtime: Runtime, handle: Handle, stream: Stream) -> None:
    handle.stream = stream


@serves("cublasSetPointerMode")
def set_pointer_mode(runtime: Runtime, handle: Handle) -> None:
    """A scalar is read from wherever its pointer leads."""


@serves("cublasSetMatrix", "cublasGetMatrix")
def copy_matrix(
    runtime: Runtime, rows: int, columns: int, size: int, a: Address, lda: int, b: Address, ldb: int
) -> None:
    direction = HOST_TO_DEVICE if "Set" in runtime.request.name else DEVICE_TO_HOST
    width, height = (rows * columns * size, 1) if lda == ldb == rows else (rows * size, columns)
    copy_2d(runtime, b, ldb * size, a, lda * size, width, height, direction, 0)


@serves("cublasSetVector", "cublasGetVector")
def copy_vector(runtime: Runtime, n: int, size: int, x: Address, x_step: int, y: Address, y_step: int) -> None:
    copy_matrix(runtime, 1, n, size, x, x_step, y, y_step)


@serves("cublasGetStatusName", "cublasGetStatusString", needs_context=False)
def status_name(runtime: Runtime, status: int) -> int:
    return runtime.child.string(f"CUBLAS_STATUS_{_STATUSES.get(status, status)}")
