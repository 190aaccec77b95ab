"""Eight moments of a long vector, with a pass over it for each, or one pass for all."""

import numpy as np


def args(rng):
    n = 1 << 26
    return dict(x=rng.random(n, np.float32), sums=np.zeros(8 * 8448, np.float32), quads=n // 4)


LAUNCHES = {"pass_each": (1056, 256, 0, "no-reuse"), "one_pass": (1056, 256, 0, None)}
