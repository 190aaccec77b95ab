"""Integrate an ensemble of six kinds of oscillator, with the kinds mixed within a warp or one kind to a warp."""

import numpy as np


def args(rng):
    n = 192 * 8192
    return dict(start=rng.random(n, np.float32), end=np.zeros(n, np.float32), steps=200)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"kind_per_lane": (8192, 192, 0, "divergence"), "kind_per_warp": (8192, 192, 0, None)}
