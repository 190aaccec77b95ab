"""Sum each vertex's edges with one lane or eight, where one vertex in 64 has most of them."""

import numpy as np


def args(rng):
    vertices = 1 << 19
    degrees = np.where(rng.random(vertices) < 1 / 64, 1024, 4)
    start = np.append(0, degrees.cumsum()).astype(np.int32)
    return dict(start=start, weights=rng.random(start[-1], np.float32), ranks=np.zeros(vertices, np.float32))


LAUNCHES = {"thread_each": (2048, 256, 0, "divergence"), "eight_lanes": (16384, 256, 0, "divergence")}
