"""Move particles that are records of 16 floats, or 16 arrays."""

import numpy as np


def args(rng):
    n = 1 << 22
    return dict(state=rng.random(16 * n, np.float32), n=n, dt=0.01)


LAUNCHES = {"records": (16384, 256, 0, "uncoalesced"), "arrays": (16384, 256, 0, None)}
