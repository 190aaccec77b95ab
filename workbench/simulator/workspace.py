"""The core's tables that have the same size in every launch."""

import numpy as np

from .core import state
from .core.codes import MOST_DEFERRED, MOST_EVENTS, PLANE_BYTES, TAG_COUNT
from .core.machine_state import DeferredReads, MemoryRequest, Search
from .core.ordering import BUCKETS
from .core.tensor_cores import SCRATCH_BYTES
from .native.language import as_ctype, as_dtype

_unused: list["Workspace"] = []  # at most as many as have been in use at once


class Workspace:
    """Making these 2 MB anew slows a tiny launch by a quarter, so one that leaves them blank passes them on."""

    def __init__(self) -> None:
        self._tables: list[np.ndarray] = []
        self.regions = np.zeros(TAG_COUNT, as_dtype(state.Region))
        self._region_words = self.regions.view(np.int64).reshape(TAG_COUNT, -1)
        self.events = np.zeros(MOST_EVENTS + 1, as_dtype(state.EventRecord))
        piece_op = np.zeros(1, as_dtype(state.Op))
        piece_op["operands"] = self._keep(np.array([0, 0, *range(0, 4 * PLANE_BYTES, PLANE_BYTES)], np.uint32))
        mapped = self._keep(np.zeros(1, as_dtype(state.Region)))
        self.fields = {  # of a Machine
            "events": self.events.ctypes.data,
            "scratch": self._keep(np.zeros(SCRATCH_BYTES, np.uint8)),
            "request": as_ctype(MemoryRequest)(piece_op=self._keep(piece_op), mapped=mapped, **self._lanes()),
            "search": as_ctype(Search)(buckets=self._keep(np.zeros(BUCKETS, np.int64))),
            "deferred": as_ctype(DeferredReads)(
                reads=self._keep(np.zeros(MOST_DEFERRED, as_dtype(state.Deferred))),
                words=self._keep(np.empty((MOST_DEFERRED, 32), np.uint32)),
                **self._lanes(),
            ),
        }

    def _keep(self, table: np.ndarray) -> int:
        self._tables.append(table)
        return table.ctypes.data

    def _lanes(self) -> dict[str, int]:
        return {"addresses": self._keep(np.zeros(33, np.int64)), "owners": self._keep(np.arange(32, dtype=np.int64))}

    @classmethod
    def take(cls) -> "Workspace":
        try:
            return _unused.pop()
        except IndexError:
            return cls()

    def pass_on(self, tags: list[int]) -> None:
        """After a launch that had no events and searched no facts, and whose regions had these tags."""
        for tag in tags:
            self._region_words[tag] = 0
        _unused.append(self)
