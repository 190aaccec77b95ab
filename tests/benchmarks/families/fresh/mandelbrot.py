"""Escape times, with a warp on pixels that lie far apart or together, and with double literals."""

import numpy as np


def args(rng):
    return dict(counts=np.zeros(2048 * 2048, np.int32), most=256)


LAUNCHES = {
    "scattered": (16384, 256, 0, "divergence"),
    "doubles": (16384, 256, 0, "double-precision"),
    "together": (16384, 256, 0, None),
}
