"""The values of `%tid.x` and its kin. Every block runs on multiprocessor 0."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np

from ..job import Dim3

MULTIPROCESSORS = 132  # as on an H100
_AXES = {"x": 0, "y": 1, "z": 2}
BLOCK_INDEX = {f"%ctaid.{axis}": index for axis, index in _AXES.items()}
# How each comes from the block's index and the cluster's size along an axis.
CLUSTER_INDEX = {
    f"%{name}.{axis}": (opcode, axis)
    for name, opcode in (("clusterid", "div.u32"), ("cluster_ctaid", "rem.u32"))
    for axis in _AXES
}
# Which word of the simulated time each one starts at.
CLOCKS = {"%clock": 0, "%clock64": 0, "%clock_hi": 1, "%globaltimer": 0, "%globaltimer_lo": 0, "%globaltimer_hi": 1}


class Threads(NamedTuple):
    number: np.ndarray  # [warp, lane]: the linear index in the block
    grid: Dim3
    block: Dim3
    dynamic_shared: int
    all_shared: int
    cluster: Dim3
    has_clusters: bool
    grid_workspace: int  # its address, or 0

    @property
    def bit(self) -> np.ndarray:
        return 1 << (self.number % 32)


_Value = Callable[[Threads], np.ndarray | int]


def _along(axis: str, index: int) -> dict[str, _Value]:
    return {
        f"%ntid.{axis}": lambda threads: threads.block[index],
        f"%nctaid.{axis}": lambda threads: threads.grid[index],
        f"%nclusterid.{axis}": lambda threads: threads.grid[index] // threads.cluster[index],
        f"%cluster_nctaid.{axis}": lambda threads: threads.cluster[index],
    }


VALUES: dict[str, _Value] = {
    "%tid.x": lambda threads: threads.number % threads.block[0],
    "%tid.y": lambda threads: threads.number // threads.block[0] % threads.block[1],
    "%tid.z": lambda threads: threads.number // (threads.block[0] * threads.block[1]),
    "%laneid": lambda threads: threads.number % 32,
    "%warpid": lambda threads: threads.number // 32,
    "%nwarpid": lambda _: 64,
    "%smid": lambda _: 0,
    "%nsmid": lambda _: MULTIPROCESSORS,
    "%gridid": lambda _: 1,
    "%lanemask_eq": lambda threads: threads.bit,
    "%lanemask_lt": lambda threads: threads.bit - 1,
    "%lanemask_le": lambda threads: 2 * threads.bit - 1,
    "%lanemask_gt": lambda threads: 2**32 - 2 * threads.bit,
    "%lanemask_ge": lambda threads: 2**32 - threads.bit,
    "%dynamic_smem_size": lambda threads: threads.dynamic_shared,
    "%total_smem_size": lambda threads: threads.all_shared,
    "%aggr_smem_size": lambda threads: threads.all_shared,
    "%cluster_nctarank": lambda threads: prod(threads.cluster),
    "%is_explicit_cluster": lambda threads: (2**32 - 1) * threads.has_clusters,  # a predicate has a bit for each lane
    "%envreg1": lambda threads: threads.grid_workspace >> 32,
    "%envreg2": lambda threads: threads.grid_workspace % 2**32,
    **{name: value for axis, index in _AXES.items() for name, value in _along(axis, index).items()},
}
