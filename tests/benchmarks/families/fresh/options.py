"""Black-Scholes prices over 16 volatilities, in double by accident and in float."""

import numpy as np


def args(rng):
    n = 1 << 22
    return dict(spot=rng.random(n, np.float32) + 1, years=rng.random(n, np.float32) + 1, price=np.zeros(n, np.float32))


LAUNCHES = {"doubles": (16384, 256, 0, "double-precision"), "floats": (16384, 256, 0, None)}
