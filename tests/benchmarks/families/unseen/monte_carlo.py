"""Count random points in a circle, with an atomic for each hit in global or in shared memory, or one for each warp."""

import numpy as np


def args(rng):
    return dict(hits=np.zeros(1, np.float32), draws=64)


LAUNCHES = {
    "in_global": (512, 256, 0, "atomics"),
    "in_shared": (512, 256, 0, "atomics"),
    "in_registers": (512, 256, 0, None),
}
