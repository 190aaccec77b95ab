"""Which sectors miss in L1 and in L2: within a block by how soon they are used again, and across blocks by who else
uses them. A sector is named by its array's tag and its place in the array.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .requests import LINE, SECTOR, count, distinct

TAG_SHIFT = 32
_DRAM_BURST = 64  # bytes: the least that DRAM moves
_IN_FLIGHT = 4  # a sector that another warp asked for within this many requests has not yet arrived


class Room(NamedTuple):
    """How many blocks share each cache at once, and its bytes."""

    l1_blocks: int
    l1_bytes: int
    l2_blocks: int
    l2_bytes: int
    first_wave: float  # the share of the blocks that start with cold caches


def miss_chance(wanted_bytes: np.ndarray, capacity: float) -> np.ndarray:
    """A cache starts to lose lines before it is full, and keeps a few after."""
    return np.clip(wanted_bytes / capacity - 0.5, 0, 1)


def request_times(phases: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """The simulator runs warps in turn, and a GPU side by side: so a request's time is its number within its warp."""
    turns = phases * 32 + warps
    order = np.argsort(turns, kind="stable")
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.arange(len(order)) - np.searchsorted(turns[order], turns[order])
    lengths = np.zeros(phases.max(initial=0) + 1, np.int64)
    np.maximum.at(lengths, phases, numbers + 1)
    return (lengths.cumsum() - lengths)[phases] + numbers


class Touches:
    """Each touch of a sector in one block, ordered by sector and then by time."""

    def __init__(self, sectors: np.ndarray, times: np.ndarray) -> None:
        """`sectors` is [request, lane], with -1 for none, and `times` is by request."""
        by_time = np.argsort(times, kind="stable")
        is_real = sectors[by_time] >= 0
        touched = sectors[by_time][is_real]
        order = np.argsort(touched, kind="stable")
        self.sectors, self.requests = touched[order], np.repeat(by_time, is_real.sum(axis=1))[order]
        self.is_first = np.diff(self.sectors, prepend=-1) != 0
        at, length = times[self.requests], times.max(initial=0) + 1
        first_at = at[np.maximum.accumulate(np.where(self.is_first, np.arange(len(at)), 0))]
        self.is_on_its_way = at - first_at < _IN_FLIGHT
        # The working set of a stretch of time holds each sector once for each touch that is that far from the last.
        gaps = np.where(self.is_first, length, np.diff(at, prepend=0))
        longer = len(gaps) - np.bincount(gaps, minlength=length + 1).cumsum()
        working_set = np.append(0, longer.cumsum() / length)[gaps]
        # A cache makes room for a whole line, however little of it is used.
        lines_per_sector = count(distinct(sectors // (LINE // SECTOR))).sum() / max(len(gaps), 1)
        self.bytes_between = LINE * np.minimum(working_set * lines_per_sector, self.opens(LINE).sum())
        self.footprint = self.sectors[self.is_first]

    def opens(self, size: int) -> np.ndarray:
        """Whether each touch is the block's first of an aligned piece of that many bytes."""
        return np.diff(self.sectors // (size // SECTOR), prepend=-1) != 0

    @property
    def dram_bytes(self) -> np.ndarray:
        """What each touch would fetch if no other block had."""
        return self.opens(_DRAM_BURST) * _DRAM_BURST


@dataclass
class Sharing:
    """How the blocks of a launch share one array."""

    extent: float  # the most that can be different bytes
    from_dram: float  # the share of a block's first touches that go to DRAM
    from_l2: float  # and that get past L1


def sharing(
    wanted: Mapping[int, float], extents: Mapping[int, float], own: np.ndarray, neighbours: Mapping[int, np.ndarray],
    blocks_per_l1: float, room: Room,
) -> dict[int, Sharing]:  # fmt: skip
    """By tag. `own` is one block's sectors, and `neighbours` has those of others by their distance in launch order.

    An array comes from DRAM once if it fits in L2, or if the blocks that share it run at about the same time.
    """
    bursts = np.unique(own // (_DRAM_BURST // SECTOR))
    is_new = np.ones(len(bursts), bool)
    for distance, theirs in sorted(neighbours.items()):
        if distance <= room.l2_blocks or distance * _DRAM_BURST * is_new.sum() < room.l2_bytes:
            is_new &= ~np.isin(bursts, theirs // (_DRAM_BURST // SECTOR))
    tags, found = (bursts * (_DRAM_BURST // SECTOR)) >> TAG_SHIFT, {}
    for tag, total in wanted.items():
        extent = min(extents[tag], total)
        new = is_new[tags == tag].mean() if neighbours and tag in tags else 0
        again = total * new * max(1 - room.l2_bytes / extent, 0)
        copies = total / extent * blocks_per_l1  # how often one multiprocessor's blocks want each byte
        from_l2 = max(1 / copies, float(miss_chance(np.array(extent), room.l1_bytes))) if copies > 1 else 1
        found[tag] = Sharing(extent, max(extent, again) / total, from_l2)
    return found
