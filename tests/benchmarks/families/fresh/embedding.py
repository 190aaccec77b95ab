"""Gather rows of a large table, with a thread or a warp for each row, and gather single values."""

import numpy as np


def args(rng):
    rows = 1 << 18
    return dict(
        table=rng.random(64 << 20, np.float32),
        ids=rng.integers(0, 1 << 20, rows, np.int32),
        out=np.zeros(64 * rows, np.float32),
    )


LAUNCHES = {
    "thread_per_row": (1024, 256, 0, "uncoalesced"),
    "warp_per_row": (32768, 256, 0, None),
    "single_values": (65536, 256, 0, "uncoalesced"),
}
