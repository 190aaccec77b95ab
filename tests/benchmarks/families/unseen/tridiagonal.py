"""Solve many tridiagonal systems of 32 unknowns, with the sweep in a local array, or unrolled into registers."""

import numpy as np


def args(rng):
    n = 1 << 19
    return dict(diagonal=rng.random(32 * n, np.float32) + 3, x=rng.random(32 * n, np.float32), n=n, size=32)


LAUNCHES = {"in_local": (4096, 128, 0, "local-memory"), "in_registers": (4096, 128, 0, None)}
