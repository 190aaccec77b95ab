"""A filter of 128 taps from global memory, from a shared tile with a run of outputs for each thread, and interleaved."""

import numpy as np


def args(rng):
    n = 1 << 23
    return dict(x=rng.random(n + 128, np.float32), taps=rng.random(128, np.float32), y=np.zeros(n, np.float32))


LAUNCHES = {
    "direct": (32768, 256, 0, "no-reuse"),
    "runs": (2048, 256, 0, "bank-conflicts"),
    "interleaved": (2048, 256, 0, None),
}
