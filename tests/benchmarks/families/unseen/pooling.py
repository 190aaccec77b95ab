"""Two by two max pooling of 64 channels, with a warp along the channels of a channels-first image, or along a row."""

import numpy as np


def args(rng):
    return dict(x=rng.random(64 * 1024 * 1024, np.float32), y=np.zeros(64 * 512 * 512, np.float32))


LAUNCHES = {"across_channels": (65536, 256, 0, "uncoalesced"), "along_rows": (65536, 256, 0, None)}
