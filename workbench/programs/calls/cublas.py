"""The everyday cuBLAS routines on real numbers, in NumPy."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...c_types import dtype_named
from ..ordering import Stream
from ..runtime import Code, CudaError, Runtime
from .allocations import Extent
from .blas_operands import Matrix, Operands
from .copies import DEVICE_TO_HOST, HOST_TO_DEVICE, Pitched, copy, stream_if_async
from .streams import destroy
from .table import Address, Long, serves, unsupported

# By cudaDataType and cublasComputeType_t, either of which may say what to compute in.
_DTYPES = {0: "float32", 1: "float64", 2: "float16", 3: "int8", 10: "int32", 14: "bfloat16"}
_COMPUTE_TYPES = {64: 2, 65: 2, 68: 0, 69: 0, 74: 0, 75: 0, 77: 0, 70: 1, 71: 1, 72: 10, 73: 10}
# For each type to compute in, the types that the inputs and the output may have.
_PRODUCTS = {0: [(0, 0), (2, 0), (2, 2), (14, 0), (14, 14), (3, 0)], 1: [(1, 1)], 2: [(2, 2)], 10: [(3, 10)]}
_STATUSES = {
    0: ("SUCCESS", "success"),
    1: ("NOT_INITIALIZED", "the library was not initialized"),
    3: ("ALLOC_FAILED", "the resource allocation failed"),
    7: ("INVALID_VALUE", "an unsupported value or parameter was passed to the function"),
    8: ("ARCH_MISMATCH", "the function requires an architectural feature absent from the device"),
    11: ("MAPPING_ERROR", "an access to GPU memory space failed"),
    13: ("EXECUTION_FAILED", "the function failed to launch on the GPU"),
    14: ("INTERNAL_ERROR", "an internal operation failed"),
    15: ("NOT_SUPPORTED", "the requested functionality is not supported"),
}
_REDUCTIONS: dict[str, Callable[[np.ndarray], Any]] = {  # of magnitudes
    "asum": np.sum,
    "nrm2": np.linalg.norm,
    "amax": lambda values: 1 + values.argmax(),
    "amin": lambda values: 1 + values.argmin(),
}


@dataclass
class Handle:
    stream: Stream
    pointer_mode: int = 0  # 1 if its scalars and results are in device memory
    math_mode: int = 0


def _routine(name: str, letters: str = "SD") -> Callable[[Any], Any]:
    return serves(*(f"cublas{letter}{name}" for letter in letters))


def _kind(runtime: Runtime) -> int:
    """The cudaDataType that a routine's name gives, as the S of cublasSgemm and the s of cublasIsamax do."""
    return "SDH".index(runtime.request.name.removeprefix("cublas").removeprefix("I")[0].upper())


def _matrix(address: int, kind: int, rows: int, columns: int, leading: int, flip: int = 0) -> Matrix:
    """Column-major. If `flip`, it is the transpose that has this shape."""
    if min(rows, columns) < 0 or flip not in range(3):
        raise CudaError(Code.InvalidValue, "One of its sizes is negative, or an operation is no CUBLAS_OP.")
    if leading < max(stored := columns if flip else rows, 1):
        problem = f"A leading dimension is {leading:,}, for a matrix of {stored:,} rows. cuBLAS is column-major."
        raise CudaError(Code.InvalidValue, problem)
    return Matrix(address, dtype_named(_DTYPES[kind]), (rows, columns), (leading, 1) if flip else (1, leading))


def _vector(runtime: Runtime, address: int, length: int, step: int) -> Matrix:
    return Matrix(address, dtype_named(_DTYPES[_kind(runtime)]), (max(length, 0),), (step,))


def _scalar(runtime: Runtime, handle: Handle, address: int, kind: int | None = None) -> Matrix | float:
    """One on the host is read at once."""
    dtype = dtype_named(_DTYPES[_kind(runtime) if kind is None else kind])
    if handle.pointer_mode:
        return Matrix(address, dtype, (), ())
    return float(np.frombuffer(runtime.child.read(address, dtype.itemsize), dtype)[0])


def _submit(runtime: Runtime, handle: Handle, routine: Callable[[Operands], object]) -> None:
    runtime.submit(handle.stream, lambda stream: Operands(runtime, stream).run(routine))


def _combine(runtime: Runtime, handle: Handle, output: Matrix, *terms: tuple[Any, ...]) -> None:
    """Store a sum of terms, each a scalar times a product of matrices. Those times 0 are not read."""

    def routine(operands: Operands) -> None:
        total: Any = 0
        for scalar, first, *others in terms:
            if scale := operands.load(scalar):
                product = operands.load(first)
                total = total + scale * (product @ operands.load(*others) if others else product)
        operands.store(output, total)

    if 0 not in output.shape:
        _submit(runtime, handle, routine)


def _reduce(runtime: Runtime, handle: Handle, result: Matrix, formula: Callable[[Operands], Any]) -> None:
    """A result on the host is waited for. Only `dot` can put one on the device without being told to."""
    is_on_device = handle.pointer_mode or ("dot" in runtime.request.name and runtime.memory.find(result.address))

    def routine(operands: Operands) -> None:
        if is_on_device:
            operands.store(result, formula(operands))
        else:
            runtime.child.write(result.address, result.dtype.type(formula(operands)).tobytes())

    _submit(runtime, handle, routine)
    if not handle.pointer_mode:
        runtime.wait_for(handle.stream, "the result")


@serves("cublasGemmStridedBatchedEx")
def batched_gemm_ex(
    runtime: Runtime, handle: Handle, flip_a: int, flip_b: int, m: int, n: int, k: int, alpha: Address,
    a: Address, a_kind: int, lda: int, a_stride: Long, b: Address, b_kind: int, ldb: int, b_stride: Long, beta: Address,
    c: Address, c_kind: int, ldc: int, c_stride: Long, count: int, compute: int,
) -> None:  # fmt: skip
    compute = _COMPUTE_TYPES.get(compute, compute)
    if unknown := {a_kind, b_kind, c_kind, compute} - _DTYPES.keys():
        raise unsupported(runtime, f"{runtime.site.callee} on the data or compute type {min(unknown)}")
    if a_kind != b_kind or (a_kind, c_kind) not in _PRODUCTS.get(compute, ()):
        names = [_DTYPES[kind] for kind in (a_kind, b_kind, c_kind, compute)]
        raise CudaError(Code.NotSupported, "cuBLAS cannot multiply {} by {} into {}, computing in {}.".format(*names))
    left = _matrix(a, a_kind, m, k, lda, flip_a).repeated(count, a_stride)
    right = _matrix(b, b_kind, k, n, ldb, flip_b).repeated(count, b_stride)
    output = _matrix(c, c_kind, m, n, ldc).repeated(count, c_stride)
    scale, keep = (_scalar(runtime, handle, each, compute) for each in (alpha, beta))
    _combine(runtime, handle, output, (scale, left, right), (keep, output))


@serves("cublasGemmEx")
def gemm_ex(
    runtime: Runtime, handle: Handle, flip_a: int, flip_b: int, m: int, n: int, k: int, alpha: Address,
    a: Address, a_kind: int, lda: int, b: Address, b_kind: int, ldb: int, beta: Address,
    c: Address, c_kind: int, ldc: int, compute: int,
) -> None:  # fmt: skip
    inputs = a, a_kind, lda, 0, b, b_kind, ldb, 0
    batched_gemm_ex(runtime, handle, flip_a, flip_b, m, n, k, alpha, *inputs, beta, c, c_kind, ldc, 0, 1, compute)


@_routine("gemmStridedBatched", "SDH")
def batched_gemm(
    runtime: Runtime, handle: Handle, flip_a: int, flip_b: int, m: int, n: int, k: int, alpha: Address,
    a: Address, lda: int, a_stride: Long, b: Address, ldb: int, b_stride: Long, beta: Address,
    c: Address, ldc: int, c_stride: Long, count: int,
) -> None:  # fmt: skip
    kind = _kind(runtime)
    inputs, output = (a, kind, lda, a_stride, b, kind, ldb, b_stride), (c, kind, ldc, c_stride)
    batched_gemm_ex(runtime, handle, flip_a, flip_b, m, n, k, alpha, *inputs, beta, *output, count, kind)


@_routine("gemm", "SDH")
def gemm(
    runtime: Runtime, handle: Handle, flip_a: int, flip_b: int, m: int, n: int, k: int, alpha: Address,
    a: Address, lda: int, b: Address, ldb: int, beta: Address, c: Address, ldc: int,
) -> None:  # fmt: skip
    """cuBLAS prints the position of a wrong argument, not counting the handle."""
    is_wrong = {1: flip_a not in range(3), 2: flip_b not in range(3), 3: m < 0, 4: n < 0, 5: k < 0}
    is_wrong |= {8: lda < max(1, k if flip_a else m), 10: ldb < max(1, n if flip_b else k), 13: ldc < max(1, m)}
    if position := next(filter(is_wrong.get, is_wrong), None):
        name = runtime.request.name[6:11].upper()
        runtime.child.print(f" ** On entry to {name}  parameter number {position} had an illegal value\n")
    batched_gemm(runtime, handle, flip_a, flip_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1)


@_routine("geam")
def add_matrices(
    runtime: Runtime, handle: Handle, flip_a: int, flip_b: int, m: int, n: int, alpha: Address, a: Address, lda: int,
    beta: Address, b: Address, ldb: int, c: Address, ldc: int,
) -> None:  # fmt: skip
    output, terms = _matrix(c, _kind(runtime), m, n, ldc), []
    for scalar, address, leading, flip in (alpha, a, lda, flip_a), (beta, b, ldb, flip_b):
        if address == c and (flip or leading != ldc):
            raise CudaError(Code.InvalidValue, "It cannot transpose in place. Give it another array for the result.")
        terms.append((_scalar(runtime, handle, scalar), _matrix(address, _kind(runtime), m, n, leading, flip)))
    _combine(runtime, handle, output, *terms)


@_routine("gemv")
def gemv(
    runtime: Runtime, handle: Handle, flip: int, m: int, n: int, alpha: Address, a: Address, lda: int,
    x: Address, x_step: int, beta: Address, y: Address, y_step: int,
) -> None:  # fmt: skip
    rows, columns = (n, m) if flip else (m, n)
    matrix, output = _matrix(a, _kind(runtime), rows, columns, lda, flip), _vector(runtime, y, rows, y_step)
    if columns:
        product = _scalar(runtime, handle, alpha), matrix, _vector(runtime, x, columns, x_step)
        _combine(runtime, handle, output, product, (_scalar(runtime, handle, beta), output))


@_routine("axpy")
def axpy(
    runtime: Runtime, handle: Handle, n: int, alpha: Address, x: Address, x_step: int, y: Address, y_step: int
) -> None:
    output = _vector(runtime, y, n, y_step)
    _combine(runtime, handle, output, (_scalar(runtime, handle, alpha), _vector(runtime, x, n, x_step)), (1, output))


@_routine("scal")
def scale_vector(runtime: Runtime, handle: Handle, n: int, alpha: Address, x: Address, step: int) -> None:
    vector = _vector(runtime, x, n * (step > 0), step)
    _combine(runtime, handle, vector, (_scalar(runtime, handle, alpha), vector))


@_routine("copy")
def assign_vector(runtime: Runtime, handle: Handle, n: int, x: Address, x_step: int, y: Address, y_step: int) -> None:
    _combine(runtime, handle, _vector(runtime, y, n, y_step), (1, _vector(runtime, x, n, x_step)))


@_routine("dot")
def dot(
    runtime: Runtime, handle: Handle, n: int, x: Address, x_step: int, y: Address, y_step: int, result: Address
) -> None:
    left, right = _vector(runtime, x, n, x_step), _vector(runtime, y, n, y_step)
    _reduce(runtime, handle, Matrix(result, left.dtype, (), ()), lambda each: each.load(left) @ each.load(right))


@_routine("asum")
@_routine("nrm2")
@serves("cublasIsamax", "cublasIdamax", "cublasIsamin", "cublasIdamin")
def measure_vector(runtime: Runtime, handle: Handle, n: int, x: Address, step: int, result: Address) -> None:
    name, vector = runtime.request.name, _vector(runtime, x, n, step)
    reduction = next(function for ending, function in _REDUCTIONS.items() if ending in name)
    output = Matrix(result, np.dtype(np.int32) if name.startswith("cublasI") else vector.dtype, (), ())
    _reduce(runtime, handle, output, lambda operands: reduction(abs(operands.load(vector))) if min(n, step) > 0 else 0)


@serves("cublasCreate")
def create(runtime: Runtime, result: Address) -> None:
    runtime.hand_out(result, Handle(runtime.ordering.default))


@serves("cublasDestroy", needs_context=False)
def destroy_handle(runtime: Runtime, handle: Address) -> None:
    """It waits, as cudaFree does."""
    destroy(runtime, handle)
    with suppress(CudaError):
        runtime.wait(runtime.ordering.everything(), "cublasDestroy")


@serves("cublasSetStream")
def set_stream(runtime: Runtime, handle: Handle, stream: Stream) -> None:
    handle.stream = stream


@serves("cublasSetPointerMode", "cublasSetMathMode")
def set_mode(runtime: Runtime, handle: Handle, mode: int) -> None:
    setattr(handle, "math_mode" if "Math" in runtime.request.name else "pointer_mode", mode)


@serves("cublasGetPointerMode", "cublasGetMathMode")
def get_mode(runtime: Runtime, handle: Handle, result: Address) -> None:
    runtime.put(result, "i", handle.math_mode if "Math" in runtime.request.name else handle.pointer_mode)


@serves("cublasSetMatrix", "cublasGetMatrix", "cublasSetMatrixAsync", "cublasGetMatrixAsync")
def copy_matrix(
    runtime: Runtime, rows: int, columns: int, size: int, a: Address, lda: int, b: Address, ldb: int, stream: Address
) -> None:
    if min(size, lda, ldb) < 1:
        raise CudaError(Code.InvalidValue, "Its element size, increments and leading dimensions must be positive.")
    if lda == ldb == rows:  # one piece
        rows = lda = ldb = rows * columns
        columns = 1
    sides = Pitched(b, ldb * size, 0, 0), Pitched(a, lda * size, 0, 0)
    direction = HOST_TO_DEVICE if "Set" in runtime.request.name else DEVICE_TO_HOST
    try:
        extent = Extent(rows * size % 2**64, columns % 2**64, 1)
        copy(runtime, *sides, extent, direction, stream_if_async(runtime, stream))
    except CudaError as error:
        raise CudaError(Code.MapBufferObjectFailed, *error.sentences, array=error.array) from None


@serves("cublasSetVector", "cublasGetVector", "cublasSetVectorAsync", "cublasGetVectorAsync")
def copy_vector(
    runtime: Runtime, n: int, size: int, x: Address, x_step: int, y: Address, y_step: int, stream: Address
) -> None:
    copy_matrix(runtime, 1, n, size, x, x_step, y, y_step, stream)


@serves("cublasGetStatusName", "cublasGetStatusString", needs_context=False)
def describe_status(runtime: Runtime, status: int) -> int:
    if status not in _STATUSES:
        return runtime.child.string("unrecognized status")
    name, text = _STATUSES[status]
    return runtime.child.string(f"CUBLAS_STATUS_{name}" if "Name" in runtime.request.name else text)
