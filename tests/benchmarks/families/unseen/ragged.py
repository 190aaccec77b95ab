"""Hash each key a number of times that is large for one key in 32, with those spread out or together."""

import numpy as np


def args(rng):
    return dict(keys=rng.integers(0, 1 << 31, 1 << 22, np.uint32))


LAUNCHES = {"spread": (16384, 256, 0, "divergence"), "together": (4096, 1024, 0, None)}
