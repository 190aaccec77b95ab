"""`wb.threads`: compile an index expression, and run it for every thread in the simulator."""

import functools
import math
import numbers
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis.layouts.thread_map import Dim3, Indexing, ThreadMap
from ..analysis.phrases import by, checked_extents
from ..arguments.geometry import configure
from ..errors import ArgumentError, CompileError, LaunchError

if TYPE_CHECKING:
    from .kernel import Kernel

MOST_MAPPED = 1 << 24  # threads, and elements

# A 32-bit result is read as `int i = ...` would read it, so that `threadIdx.x - 1` is -1.
_SOURCE = """\
__global__ void index_of(long long* out_) {{ {constants} const auto index_ = (
{expression}
    );
    static_assert(decltype(index_)(1) / 2 == 0, "the index must be an integer");
    const unsigned block_ = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    const unsigned thread_ = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    out_[block_ * (blockDim.x * blockDim.y * blockDim.z) + thread_] =
        sizeof(index_) > 4 ? (long long)index_ : (int)index_;
}}
"""


def threads(grid: Any, block: Any, index: str | None = None, shape: Any = None, **constants: int) -> ThreadMap:
    """Draw a grid with its blocks, warps and lanes, and which thread lands on which element.

    `grid` and `block` are as in a launch, x first. `index` is a CUDA expression for the flat index into an array of
    `shape`; further keywords are integers that it may use. With a shape alone, thread (x, y, z) of the whole grid
    takes element [z][y][x]. `.hits` counts the threads on each element.
    """
    geometry = configure("threads", grid, block)
    for name, value in constants.items():
        if index is None or not isinstance(value, numbers.Integral) or abs(int(value)) >= 2**63:
            raise ArgumentError(f"threads: {name}={value!r} is no option, nor an integer for `index` to use.")
    if index is None and shape is None:
        return map_threads(geometry.grid, geometry.block, None)
    extents = None if shape is None else checked_extents(shape, "threads: shape")
    if index is None:
        implied = Indexing(_natural_index(extents or ()), extents, is_implied=True)
        return map_threads(geometry.grid, geometry.block, implied)
    if not isinstance(index, str) or not index.strip():
        example = "blockIdx.x * blockDim.x + threadIdx.x"
        raise ArgumentError(f'threads: index is a CUDA expression in a string, such as "{example}".')
    if "//" in index:
        raise ArgumentError("threads: in CUDA, // starts a comment. Divide integers with a single /.")
    expression = " ".join(index.split()).rstrip("; ")
    indexing = Indexing(expression, extents, {name: int(value) for name, value in constants.items()})
    return map_threads(geometry.grid, geometry.block, indexing)


def map_threads(grid: Dim3, block: Dim3, indexing: Indexing | None) -> ThreadMap:
    if indexing is None:
        return ThreadMap(grid, block)
    if (count := math.prod(grid) * math.prod(block)) > MOST_MAPPED:
        raise LaunchError(
            f"threads: an index is run for at most {MOST_MAPPED:,} threads, not {count:,}. A smaller grid and shape"
            " show the same pattern."
        )
    if indexing.shape and math.prod(indexing.shape) > MOST_MAPPED:
        raise ArgumentError(f"threads: the shape may have {MOST_MAPPED:,} elements, and {by(indexing.shape)} is more.")
    indices = np.empty((math.prod(grid), math.prod(block)), np.int64)
    _kernel(indexing.expression, tuple(indexing.constants.items()))[grid, block]._simulate_quietly(indices)
    if indexing.shape is None and indices.max() >= MOST_MAPPED:
        raise ArgumentError(f"threads: the index reaches {indices.max():,}, too far to draw. Give the array's shape.")
    return ThreadMap(grid, block, indexing, indices)


def _natural_index(shape: tuple[int, ...]) -> str:
    if len(shape) > 3:
        raise ArgumentError("threads: a grid has three axes, so a shape with more needs an index.")
    places = [f"blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis}" for axis in "xyz"[: len(shape)]]
    if len(shape) == 1:
        return places[0]
    terms = [places[0], *(f"({place}) * {math.prod(shape[-axis:])}" for axis, place in enumerate(places[1:], 1))]
    guards = [f"{place} < {size}" for place, size in zip(places, shape[:0:-1])]
    return f"{' && '.join(guards)} ? {' + '.join(reversed(terms))} : -1"


@functools.lru_cache(maxsize=8)
def _kernel(expression: str, constants: tuple[tuple[str, int], ...]) -> "Kernel":
    from .module import compile

    declarations = " ".join(f"constexpr auto {name} = {value};" for name, value in constants)
    source = _SOURCE.format(constants=declarations, expression=expression)
    try:
        return compile(source, options=["-w"], arch="sm_90")["index_of"]
    except CompileError as error:
        raise CompileError(f"threads: {_in_terms_of(expression, str(error))}") from None


def _in_terms_of(expression: str, message: str) -> str:
    """Retell the compiler's first complaint without the kernel that was wrapped round the expression."""
    first = re.match(r"line (\d+): (.*)((?:\n .*)*)", message)
    if not first:
        return message
    line, problem, excerpt = int(first[1]), first[2], re.sub(r"(?m)^  [2 ] \| ", "  ", first[3])
    if line > 3:
        return f"the index must be an integer, and `{expression}` is not."
    if line == 3:
        return f"the index is not one whole expression. Check its end, and its parentheses:\n  {expression}"
    if "is undefined" in problem and "Did you mean" not in excerpt:
        excerpt += "\n  Give its value as a keyword, as in threads(..., n=8)."
    return f"{problem}{excerpt}"
