"""Iterate on 48 values in each thread, under launch bounds that force spills or leave room."""

import numpy as np


def args(rng):
    n = 1 << 20
    return dict(x=rng.random(48 * n, np.float32), y=np.zeros(n, np.float32), n=n, sweeps=16)


LAUNCHES = {"tight": (4096, 256, 0, "local-memory"), "roomy": (4096, 256, 0, None)}
