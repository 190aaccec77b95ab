"""One warp's request: its lanes, and the 32-byte sectors or the banks that they land on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..analysis.phrases import counted, position
from .model import Details, Grid, Mark, Tiling, literal
from .trace_arrays import lane_scale
from .trace_log import WARP, ArrayLog

WORD, SECTOR, BANKS = 4, 32, 32
WIDEST_ACCESS = 32
WORDS_PER_SECTOR = SECTOR // WORD


@dataclass(frozen=True)
class Placement:
    """Where each word that a lane touches is drawn, and what the request costs."""

    rows: np.ndarray
    cols: np.ndarray
    cost: int
    ideal: int


def _rows(log: ArrayLog, number: int) -> np.ndarray:
    return np.arange(*np.searchsorted(log["request"], [number, number + 1]))


def has_lanes(log: ArrayLog, number: int) -> bool:
    """False for copies, constants, other blocks' memory and the tiles that tensor cores read: they show no banks."""
    rows = _rows(log, number)
    if not len(rows) or log.space == "const" or log["copy"][rows[0]] or log["visit"][rows].any():
        return False
    return np.bincount(log["thread"][rows] % WARP, log["size"][rows]).max() <= WIDEST_ACCESS


class Request:
    """The accesses of one instruction of one warp to one array, as a row for each lane and 4-byte word."""

    def __init__(self, log: ArrayLog, number: int) -> None:
        rows = _rows(log, number)
        self.log, self.number = log, number
        self.block, thread, self.line = (int(log[column][rows[0]]) for column in ("block", "thread", "line"))
        self.warp, self.write = thread // WARP, bool(log["write"][rows[0]])
        spans = [range(int(log["address"][row]), int(log["address"][row]) + int(log["size"][row])) for row in rows]
        touched = {
            (int(log["thread"][row]) % WARP, byte // WORD): int(log["index"][row])
            for row, span in zip(rows[::-1], spans[::-1])
            for byte in span
        }
        self.lanes, self.words, self.elements = np.array(sorted((*key, index) for key, index in touched.items())).T
        self.bytes_used = len(set().union(*spans))
        self.placement = self._on_banks() if log.space == "shared" else self._on_sectors()

    @property
    def waste(self) -> int:
        return self.placement.cost - self.placement.ideal

    def _on_sectors(self) -> Placement:
        sectors, cols = np.unique(self.words // WORDS_PER_SECTOR, return_inverse=True)
        return Placement(self.words % WORDS_PER_SECTOR, cols, len(sectors), -(-self.bytes_used // SECTOR))

    def _on_banks(self) -> Placement:
        """A bank serves one word in each wavefront, to any number of lanes; further words stack up behind it."""
        rows, cost, ideal = np.zeros(len(self.words), int), 0, 0
        for group in self._served_together():
            queues: dict[int, list[int]] = {}
            for at in group:
                queue = queues.setdefault(self.words[at] % BANKS, [])
                if self.words[at] not in queue:
                    queue.append(self.words[at])
                rows[at] = cost + queue.index(self.words[at])
            cost += max(map(len, queues.values()))
            ideal += -(-sum(map(len, queues.values())) // BANKS)
        return Placement(rows, self.words % BANKS, cost, ideal)

    def _served_together(self) -> Iterator[np.ndarray]:
        """Accesses of 8 bytes go half a warp at a time and those of 16 a quarter; loads in equal pairs, twice that."""
        first_words = dict(zip(self.lanes[::-1].tolist(), self.words[::-1].tolist()))
        paired = not self.write and any(
            all(first_words.get(lane ^ distance, word) == word for lane, word in first_words.items())
            for distance in (1, 2)
        )
        groups = self.lanes * int(np.bincount(self.lanes).max()) // (2 * WARP if paired else WARP)
        return (np.flatnonzero(groups == group) for group in np.unique(groups))

    def panels(self) -> list[Grid]:
        return [self._lanes_panel(), self._banks_panel() if self.log.space == "shared" else self._sectors_panel()]

    def _index_text(self) -> np.ndarray:
        places = zip(*np.unravel_index(self.elements, self.log.shape))
        return np.array(["".join(f"[{i}]" for i in place) for place in places])

    def _lanes_panel(self) -> Grid:
        lanes, firsts = np.unique(self.lanes, return_index=True)
        shared, trace = self.log.space == "shared", self.log.trace

        def per_lane(values: np.ndarray) -> np.ndarray:
            spread = np.ma.masked_all(WARP, values.dtype)
            spread.data[:] = values[0]
            spread[lanes] = values[firsts]
            return spread

        target = self.placement.cols if shared else self._sector_numbers()[self.placement.cols]
        fields = {"target": per_lane(target), "element": per_lane(self.elements), "at": per_lane(self._index_text())}
        verb, unit = "writes" if self.write else "reads", "bank" if shared else "sector"
        labelled = target.max() < 100  # longer numbers would not fit
        return Grid(
            f"Line {self.line}: warp {self.warp} of block {position(self.block, trace.grid)} {verb} {self.log.name}",
            (1, WARP),
            {"lane": lane_scale(per_lane(self.lanes))},
            fields,
            label="{target}" if labelled else "",
            hover=f"lane {{col}}\n{verb} {literal(self.log.name)}{{at}}, in {unit} {{target}}",
            key="element",
            marks=self._absent_lanes(),
            x_label="lane of this one request" + (f", labelled with its {unit}" if labelled else ""),
            row_names=[""],
            zoom_for_labels=False,
        )

    def _absent_lanes(self) -> list[Mark]:
        """Why each of the other lanes did not touch this array."""
        trace, lanes = self.log.trace, np.arange(WARP)
        rows = slice(*np.searchsorted(trace.accesses["request"], [self.number, self.number + 1]))
        logged, refused = np.isin(lanes, trace.accesses["thread"][rows] % WARP), trace._refused_lanes(self.number)
        is_cut_short = not trace.log_complete and rows.stop == len(trace.accesses)
        kinds = {finding.kind for finding in trace.findings if self.line in finding.lines}
        fault = "out of bounds" if kinds & {"out-of-bounds", "misaligned"} == {"out-of-bounds"} else "bad address"
        return [
            Mark(~logged & ~refused, "not logged" if is_cut_short else "lane switched off", "ring"),
            Mark(logged & ~np.isin(lanes, self.lanes), "in another array", "dot"),
            Mark(refused, fault, "cross"),
        ]

    def _sector_numbers(self) -> np.ndarray:
        """The sectors touched, counted from the one in which the array starts."""
        start = next(each.place.offset for each in self.log.trace._arrays.values() if each.name == self.log.name)
        return np.unique(self.words // WORDS_PER_SECTOR) - start // SECTOR

    def _sectors_panel(self) -> Grid:
        cost, ideal = self.placement.cost, self.placement.ideal
        verdict = f"where {ideal} would do" if cost > ideal else "the fewest possible"
        return self._words_panel(
            f"{counted(cost, 'sector')}, {verdict}: {self.bytes_used} of {cost * SECTOR:,} bytes used",
            (WORDS_PER_SECTOR, cost),
            "sector",
            self._sector_numbers(),
            y_label="byte",
            row_names=[str(WORD * word) for word in range(WORDS_PER_SECTOR)],
        )

    def _banks_panel(self) -> Grid:
        cost, ideal = self.placement.cost, self.placement.ideal
        verdict = f"where {ideal} would do: a bank conflict" if cost > ideal else "no bank conflict"
        return self._words_panel(
            f"{counted(cost, 'wavefront')}, {verdict}",
            (cost, BANKS),
            "bank",
            np.arange(BANKS),
            y_label="wavefront",
            row_names=[str(row + 1) for row in range(cost)],
        )

    def _words_panel(
        self, title: str, shape: tuple[int, int], unit: str, numbers: np.ndarray, y_label: str, row_names: list[str]
    ) -> Grid:
        cells = self.placement.rows * shape[1] + self.placement.cols
        used, firsts, sharers = np.unique(cells, return_index=True, return_counts=True)
        lane, element = (np.ma.array(np.zeros(shape[0] * shape[1], int), mask=True) for _ in range(2))
        lane[used], element[used] = self.lanes[firsts], self.elements[firsts]
        plus = np.full(lane.shape, "")
        plus[used[sharers > 1]] = "+"
        return Grid(
            title,
            shape,
            {"lane": lane_scale(lane)},
            {"lane": lane, "element": element, "plus": plus, "number": numbers},
            label="{lane}{plus}",
            hover=f"{unit} {{number}}",
            details=Details(
                cells,
                {"lane": self.lanes, "at": self._index_text()},
                f"lane {{lane}}: {literal(self.log.name)}{{at}}",
            ),
            key="element",
            marks=[Mark(np.ma.getmaskarray(lane), "moved, but not used", "slash")] if unit == "sector" else [],
            tilings=[Tiling(shape[0], 1)] if unit == "sector" else [],
            x_label=f"{unit}, each word labelled with its lane" + (" (+ for several)" if sharers.max() > 1 else ""),
            y_label=y_label,
            compact=shape[0] <= 16,
            column_names=[str(number) for number in numbers],
            row_names=row_names,
            zoom_for_labels=False,
        )
