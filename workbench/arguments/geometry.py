"""Grids, blocks and shared sizes, checked against CUDA's limits in the same way for both back ends."""

from collections.abc import Sequence
from itertools import islice
from math import isfinite, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..errors import LaunchError
from ..simulator.job import Dim3

WARP = 32
MOST_THREADS = 1024
_MOST_BLOCKS = (2**31 - 1, 65535, 65535)
_MOST_THREADS_IN_Z = 64
PORTABLE_CLUSTER, LARGEST_CLUSTER = 8, 16  # blocks; a kernel must opt in to the second
_MOST_CHOSEN = 1_000_000


class Geometry(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    cluster: Dim3 | None = None  # if the launch chooses it

    def __str__(self) -> str:
        shared = f", {self.shared_bytes}" if self.shared_bytes else ""
        cluster = f".clustered({spelled(self.cluster)})" if self.cluster else ""
        return f"[{spelled(self.grid)}, {spelled(self.block)}{shared}]{cluster}"


def spelled(size: Dim3) -> str:
    """A size as one would type it: `256` or `(16, 16)`."""
    return str(size if size[2] != 1 else size[:2] if size[1] != 1 else size[0])


def configure(kernel: str, grid: Any, block: Any, shared_bytes: Any = 0) -> Geometry:
    """The geometry of `kernel[grid, block, shared_bytes]`."""
    grid, block = _dim3(kernel, "grid", grid), _dim3(kernel, "block", block)
    if prod(block) > MOST_THREADS and prod(grid) <= MOST_THREADS and (prod(grid) % WARP == 0 or prod(block) % WARP):
        raise LaunchError(
            f"{_too_many_threads(kernel, block)} Grid and block look swapped: the grid comes first, as in "
            f"{kernel}[{spelled(block)}, {spelled(grid)}]."
        )
    return _checked(kernel, grid, block, shared_bytes)


def cover(kernel: str, extent: Any, block: Any = None, shared_bytes: Any = 0) -> Geometry:
    """The geometry of `kernel.over(extent, block)`. Its grid is empty if the extent is."""
    x, y, z = _dim3(kernel, "extent", extent, least=0)
    default = (8, 8, 4) if z > 1 else (16, 16, 1) if y > 1 else (256, 1, 1)
    block = default if block is None else _dim3(kernel, "block", block)
    return _checked(kernel, (-(-x // block[0]), -(-y // block[1]), -(-z // block[2])), block, shared_bytes)


def clustered(kernel: str, geometry: Geometry, cluster: Any) -> Geometry:
    """The geometry of `launch.clustered(cluster)`."""
    cluster = _dim3(kernel, "cluster", cluster)
    if prod(cluster) > LARGEST_CLUSTER:
        raise LaunchError(
            f"{kernel}: a cluster of {prod(cluster):,} blocks is over the limit of {LARGEST_CLUSTER}. Its size counts "
            f"blocks, not threads, and only {PORTABLE_CLUSTER} are sure to fit every GPU that has clusters."
        )
    for axis, blocks, size in zip("xyz", geometry.grid, cluster):
        if blocks % size:
            raise LaunchError(
                f"{kernel}: grid {axis} is {blocks:,}, which is not a multiple of the cluster's {size}. The grid "
                f"counts blocks, not clusters: round it up to {-(-blocks // size) * size:,}."
            )
    return geometry._replace(cluster=cluster)


def linear_blocks(kernel: str, blocks: Any, grid: Dim3) -> tuple[int, ...]:
    """The argument of `launch.only`, as linear indices in order. A tuple is one block's coordinates, x first."""
    is_one = isinstance(blocks, Real) or (isinstance(blocks, tuple) and _are_coordinates(blocks, grid))
    if isinstance(blocks, slice):
        blocks = range(prod(grid))[blocks]
    if not is_one and (isinstance(blocks, str) or not hasattr(blocks, "__iter__")):
        raise LaunchError(
            f"{kernel}: only() takes a block's number, its (x, y, z), or a list of these, not {blocks!r}."
        )
    listed = [blocks] if is_one else list(islice(blocks, _MOST_CHOSEN + 1))
    if len(listed) > _MOST_CHOSEN:
        raise LaunchError(f"{kernel}: only() takes at most {_MOST_CHOSEN:,} blocks. Name fewer, or drop it.")
    chosen = {_linear_block(kernel, block, grid) for block in listed}
    if not chosen:
        raise LaunchError(f"{kernel}: only() was given no blocks. Name at least one, as in only([0]).")
    return tuple(sorted(chosen))


def _are_coordinates(values: tuple[Any, ...], grid: Dim3) -> bool:
    return prod(grid[1:]) > 1 and 2 <= len(values) <= 3 and all(isinstance(value, Real) for value in values)


def _linear_block(kernel: str, block: Any, grid: Dim3) -> int:
    count = prod(grid)
    if isinstance(block, int | np.integer) and -count <= block < count:
        return int(block) % count
    if isinstance(block, tuple | list | np.ndarray) and 1 <= len(block) <= 3:
        x, y, z = place = (*block, 0, 0)[:3]
        if all(isinstance(at, int | np.integer) and 0 <= at < size for at, size in zip(place, grid)):
            return int(x + grid[0] * (y + grid[1] * z))
    raise LaunchError(
        f"{kernel}: there is no block {block} in a grid of {spelled(grid)}. Its blocks are numbered 0 to {count - 1}."
    )


def _checked(kernel: str, grid: Dim3, block: Dim3, shared_bytes: Any) -> Geometry:
    if prod(block) > MOST_THREADS:
        swapped = ", or grid and block may be swapped (the grid is first)" if prod(grid) <= MOST_THREADS else ""
        raise LaunchError(f"{_too_many_threads(kernel, block)} Use more blocks of fewer threads{swapped}.")
    if block[2] > _MOST_THREADS_IN_Z:
        raise LaunchError(f"{kernel}: block z is {block[2]}, and the limit is 64. Put the long axis in x or y.")
    for axis, size, limit in zip("xyz", grid, _MOST_BLOCKS):
        if size > limit:
            remedy = "Give each thread more work" if axis == "x" else "Put the long axis in x, which has more room"
            raise LaunchError(f"{kernel}: grid {axis} is {size:,}, and the limit is {limit:,}. {remedy}.")
    return Geometry(grid, block, _whole(kernel, "shared_bytes", 0 if shared_bytes is None else shared_bytes, least=0))


def _too_many_threads(kernel: str, block: Dim3) -> str:
    shape = "" if prod(block) == block[0] else f"{spelled(block)} = "
    return f"{kernel}: a block of {shape}{prod(block):,} threads is over the limit of {MOST_THREADS:,}."


def _dim3(kernel: str, what: str, size: Any, least: int = 1) -> Dim3:
    if isinstance(size, np.ndarray):
        size = size.tolist()
    if isinstance(size, str | bytes) or not isinstance(size, Sequence):
        return _whole(kernel, what, size, least), 1, 1
    if not 1 <= len(size) <= 3:
        raise LaunchError(f"{kernel}: {what} has {len(size)} dimensions. Give one to three: (x, y, z).")
    x, y, z = (_whole(kernel, f"{what} {axis}", part, least) for axis, part in zip("xyz", (*size, 1, 1)))
    return x, y, z


def _whole(kernel: str, what: str, size: Any, least: int) -> int:
    if isinstance(size, bool) or not isinstance(size, Real):
        raise LaunchError(f"{kernel}: {what} must be a whole number, not {type(size).__name__}.")
    number: Any = size
    if not isinstance(number, int) and (not isfinite(number) or number != int(number)):
        remedy = f"Round up with (n + block - 1) // block, or use {kernel}.over(n)." if "grid" in what else "Use //."
        raise LaunchError(f"{kernel}: {what} is {size}, which is not a whole number. {remedy}")
    if number < least:
        remedy = f" n // block rounds down; {kernel}.over(n) rounds up, and allows n = 0." if "grid" in what else ""
        raise LaunchError(f"{kernel}: {what} is {size}, and must be at least {least}.{remedy}")
    return int(number)
