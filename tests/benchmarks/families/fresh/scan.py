"""Prefix sums of 32 values for each thread, through a shared tile with and without padding, and straight from global memory."""

import numpy as np


def args(rng):
    n = 1 << 25
    return dict(x=rng.random(n, np.float32), y=np.zeros(n, np.float32))


LAUNCHES = {
    "straight": (8192, 128, 0, "uncoalesced"),
    "plain": (8192, 128, 0, "bank-conflicts"),
    "padded": (8192, 128, 0, None),
}
