"""How far an approximate instruction's result may lie from the GPU's."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

DTYPES = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


class Tolerance(NamedTuple):
    """Either bound suffices."""

    ulps: int
    absolute: float = 0  # for functions whose error on the GPU does not shrink with their value


TOLERANCES = {  # the first prefix that fits
    "rcp.approx.ftz.f64": Tolerance(2**32),  # one unit of the high word, which is all there is
    "rsqrt.approx.ftz.f64": Tolerance(2**32),
    "tanh.approx.f32": Tolerance(256),  # the manual allows the GPU 2^-11, or over 4,000
    "tanh": Tolerance(1),
    "rcp": Tolerance(1),
    "sqrt": Tolerance(1),
    "rsqrt": Tolerance(2),
    "div": Tolerance(2),
    "ex2": Tolerance(3),
    "lg2": Tolerance(2, 2**-22),
    "sin": Tolerance(0, 2**-21),
    "cos": Tolerance(0, 2**-21),
}


def too_far(statement, actual, expected):
    """A flag for each sample. NaN must be met exactly."""
    tolerance = next(bound for prefix, bound in TOLERANCES.items() if statement.startswith(prefix))
    dtype = np.dtype(DTYPES[statement.outputs[0].removesuffix("x2")])
    a, b = (np.ascontiguousarray(planes.T).view(f"u{dtype.itemsize}") for planes in (actual, expected))
    with np.errstate(invalid="ignore"):
        distance = abs(a.view(dtype).astype(float) - b.view(dtype).astype(float))
    is_near = np.maximum(a, b) - np.minimum(a, b) <= np.uint64(tolerance.ulps)
    if tolerance.absolute:
        is_near |= distance <= tolerance.absolute
    return ~((a == b) | is_near & ~np.isnan(distance)).all(axis=1)
