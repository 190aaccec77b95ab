"""A seven-point stencil that marches along z, with and without a large shared allocation, and with a thread for each point."""

import numpy as np


def args(rng):
    return dict(u=rng.random(258 * 384 * 384, np.float32), v=np.zeros(258 * 384 * 384, np.float32))


LAUNCHES = {
    "crowded": ((12, 96), (32, 4), 100000, "occupancy"),
    "marching": ((12, 96), (32, 4), 0, None),
    "pointwise": ((12, 96, 256), (32, 4), 0, None),
}
