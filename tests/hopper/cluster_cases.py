"""Launches of kernels/clusters.cu. To record what a Hopper GPU does with them:

python tests/hopper/cluster_cases.py tests/hopper/recorded_clusters.npz
"""

import re
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np

import workbench as wb

SOURCE = (Path(__file__).parent / "kernels" / "clusters.cu").read_text()
MISTAKES = re.findall(r"\w+", re.search(r"enum Mistake {(.*?)}", SOURCE, re.DOTALL)[1])
X = np.random.default_rng(0).integers(-1000, 1000, (8, 200), np.int32)


@cache
def module():
    return wb.compile(SOURCE, arch="sm_90a")


def prepared(kernel, mistake="NONE"):
    """A launch and its arguments, of which the second is the output."""
    x = wb.tensor_map(X[:, 8:168], (1, 32)) if kernel == "pipeline" else X
    return module()[kernel][8, 64], (x, np.zeros(512 * 16, np.int32), MISTAKES.index(mistake))


def plain(kernel, cluster=None):
    launch, arguments = prepared(kernel)
    (launch.clustered(cluster) if cluster else launch)(*arguments)
    return arguments[1]


def registers(cluster):
    launch, y = module().registers[(4, 6, 4), 1], np.zeros((96, 20), np.int32)
    (launch.clustered(cluster) if cluster else launch)(y)
    return y


def widths():
    """Without the sum of halves, which an H100 added as integers."""
    return np.delete(plain("widths").reshape(-1, 16), 11, axis=1)


def strided():
    x, y, box = X.reshape(4, 10, 40)[::2, 1:8:2, 4:22], np.full((3, 5, 24), -1, np.int32), np.zeros(128, np.int32)
    module().strided[1, 1](wb.tensor_map(x, (2, 4, 16)), wb.tensor_map(y[::2, 1:4, 8:20], (2, 4, 16)), box)
    return np.concatenate([box, y.ravel()])


def boxes():
    shapes = [(1600,), (8, 200), (4, 10, 40), (2, 2, 10, 40), (2, 2, 2, 5, 40)]
    sides = [(256,), (8, 32), (2, 8, 16), (2, 2, 8, 8), (2, 2, 2, 4, 8)]
    maps = [wb.tensor_map(X.reshape(shape), *box) for shape, *box in zip(shapes, sides, [0, 128, 64, 32, 0])]
    module().boxes[4, 64](maps, X, y := np.zeros(4 * 6 * 256, np.int32))
    return y


KERNELS = ["addresses", "exchange", "survivors", "pipeline", "bulk_copies", "async_stores", "scopes", "rotate"]
KERNELS += ["reductions", "widths", "arrivals"]
CASES = {
    **{kernel: partial(plain, kernel) for kernel in KERNELS},
    **{f"registers {shape}": partial(registers, shape) for shape in [None, 1, 2, (1, 3), (2, 2, 2), (4, 2, 2)]},
    "rotate in clusters": partial(plain, "rotate", 2),
    "strided": strided,
    "boxes": boxes,
    "widths": widths,
}

if __name__ == "__main__":
    with wb.use(backend="gpu", check=False):
        np.savez_compressed(sys.argv[1], **{name: case() for name, case in CASES.items()})
