"""Binary search of a sorted table for random queries: with few warps, with few blocks, and with a full grid."""

import numpy as np


def args(rng):
    return dict(
        table=np.sort(rng.random(1 << 20, np.float32)),
        queries=rng.random(1 << 21, np.float32),
        found=np.zeros(1 << 21, np.int32),
    )


LAUNCHES = {
    "starved": (16384, 128, 160000, "occupancy"),
    "few": (32, 128, 0, "too-few-blocks"),
    "scattered": (16384, 128, 0, "uncoalesced"),
}
