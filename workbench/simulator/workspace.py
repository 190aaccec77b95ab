"""The core's tables that have the same size in every launch."""

import numpy as np

from .core import state
from .core.codes import MOST_DEFERRED, MOST_EVENTS, PLANE_BYTES, TAG_COUNT
from .core.ordering import BUCKETS
from .native.language import as_dtype

_unused: list["Workspace"] = []  # at most as many as have been in use at once


class Workspace:
    """Making these 2 MB anew slows a short launch by about 5%, so one that leaves them blank passes them on."""

    def __init__(self) -> None:
        self.regions = np.zeros(TAG_COUNT, as_dtype(state.Region))
        self.events = np.zeros(MOST_EVENTS + 1, as_dtype(state.EventRecord))
        self._piece_operands = np.array([0, 0, *range(0, 4 * PLANE_BYTES, PLANE_BYTES)], np.uint32)
        piece_op = np.zeros(1, as_dtype(state.Op))
        piece_op["operands"] = self._piece_operands.ctypes.data
        self._tables = {
            "events": self.events,
            "piece_op": piece_op,
            "addresses": np.zeros(33, np.int64),
            "owners": np.arange(32, dtype=np.int64),
            "scratch": np.zeros(16 * 32, np.uint32),
            "buckets": np.zeros(BUCKETS, np.int64),
            "deferred": np.zeros(MOST_DEFERRED, as_dtype(state.Deferred)),
            "deferred_words": np.empty((MOST_DEFERRED, 32), np.uint32),
            "deferred_addresses": np.zeros(33, np.int64),
            "own_lanes": np.arange(32, dtype=np.int64),
        }
        self.fields = {name: table.ctypes.data for name, table in self._tables.items()}  # of a Machine

    @classmethod
    def take(cls) -> "Workspace":
        try:
            return _unused.pop()
        except IndexError:
            return cls()

    def pass_on(self, tags: list[int]) -> None:
        """After a launch that had no events and searched no facts, and whose regions had these tags."""
        self.regions.view(np.int64).reshape(TAG_COUNT, -1)[tags] = 0
        _unused.append(self)
