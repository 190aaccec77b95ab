"""What a tutorial's speed section consists of, for tutorials.py to check, time and judge."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
COPY = "copy bandwidth"


@dataclass(frozen=True)
class Target:
    """The kernel labelled `label` must run at `ratio` times the speed of a library's label, or of COPY."""

    label: str
    against: str
    ratio: float


@dataclass(frozen=True)
class Contest:
    """One chart of a notebook, under the same title and labels.

    Every function takes the arrays that `inputs` makes: CuPy arrays, or torch tensors for `torch_libraries`. A kernel's
    function leaves its result in the array at position `output`, which must then be close to `expected(*inputs)`.
    """

    title: str
    inputs: Callable[[], tuple]
    expected: Callable
    kernels: Mapping[str, Callable]
    libraries: Mapping[str, Callable] = field(default_factory=dict)
    torch_libraries: Mapping[str, Callable] = field(default_factory=dict)
    targets: Sequence[Target] = ()
    bytes: int | None = None
    flops: int | None = None
    output: int = 0
    accumulates: bool = False  # the kernels add to the output, so it keeps its first values and is not filled with NaN
    rtol: float = 1e-5
    atol: float = 0.0


def normal(*shape, dtype="float32"):
    """Fresh random values on the GPU. Zeros would hide wrong indices, and run faster than real data."""
    import cupy

    return cupy.random.default_rng().standard_normal(shape, dtype="float32").astype(dtype, copy=False)
