"""Hints from where the wrong elements lie: an edge, a tile, or everything but the first block."""

import math

import numpy as np

from ..phrases import by, counted
from .closeness import Difference, widen

_LARGEST_BLOCK = 1024
_ROUND_UP = "Round the grid up, (n + block - 1) // block, and check the kernel's bounds test."
Box = tuple[slice, ...]


def wrong_region(difference: Difference, written: np.ndarray | None) -> str | None:
    region = _Region(difference, written)
    if difference.not_finite and not (region.fill is not None and np.isnan(region.fill)):
        return None
    rules = region.everything, region.first_block, region.far_edge, region.tile, region.border, region.strided
    return next(filter(None, (rule() for rule in rules)), None)


class _Region:
    def __init__(self, difference: Difference, written: np.ndarray | None) -> None:
        self.wrong = np.atleast_1d(difference.wrong.squeeze())
        self.count = int(np.count_nonzero(self.wrong))
        actual = difference.actual.reshape(self.wrong.shape)
        # A trace settles whether the wrong elements were written. Without one, a value that they all share is the sign.
        self.maybe_unwritten = written is None or not written[difference.wrong].any()
        self.all_written = written is not None and bool(written[difference.wrong].all())
        first = actual.flat[np.argmax(self.wrong)]
        value = widen(np.asarray(first))[()]
        holds = np.isnan(actual) if np.isnan(value) else actual == first
        shared = holds[self.wrong].all() and (self.count >= 3 or value == 0)
        self.fill = value if shared and self.maybe_unwritten else None
        self.suspect = self.wrong if self.fill is None else holds

    def covers(self, part: np.ndarray) -> bool:
        """Whether `part`, cut from `suspect`, is all suspect. With no fill value, a few may be right by chance."""
        return bool(part.all() if self.fill is not None else self.count >= 2 and part.mean() >= 0.9)

    def state(self, subject: str) -> str:
        if self.fill is None:
            return f"Only {subject} went wrong{', perhaps never written' * self.maybe_unwritten}."
        if np.isnan(self.fill):
            return f"{subject.capitalize()} holds only NaN: never written, if the array started as NaN."
        return f"{subject.capitalize()} holds only {self.fill:g}: probably never written."

    def advice(self, if_unwritten: str) -> str:
        return "Threads did write there, so check what they computed." if self.all_written else if_unwritten

    def everything(self) -> str | None:
        if self.fill is None or not self.suspect.all() or self.wrong.size < 2:
            return None
        if np.isnan(self.fill):
            return "Every element is NaN: an overflow (inf / inf), or never written if the array started as NaN."
        if self.fill not in (0, -1):
            return None
        return (
            f"Every element is {self.fill:g}: the output was probably never written. Is this the array that the kernel"
            " writes? A trace works on copies, which are in trace.arrays."
        )

    def first_block(self) -> str | None:
        corner = self._right_corner()
        prefix = int(np.argmax(self.wrong))
        for shape, suspect, wrong in (
            (corner, self.suspect, self.wrong),
            ((prefix,), self.suspect.reshape(-1), self.wrong.reshape(-1)),
        ):
            size = math.prod(shape)
            is_round = size % 32 == 0 or all(extent.bit_count() == 1 for extent in shape)
            plausible = is_round or (self.fill is not None and 4 * size <= wrong.size)
            if not (plausible and 4 <= size <= min(_LARGEST_BLOCK, wrong.size // 2)):
                continue
            if self._is_all_beyond(shape, suspect, wrong):
                rest = "" if self.fill is None else f" The rest hold {self.fill:g}: probably never written."
                return (
                    f"Only the first {by(shape)} elements are right, as if only the first block did its work.{rest}"
                    f" {self.advice('Does the index use blockIdx, and is the grid large enough?')}"
                )
        return None

    def far_edge(self) -> str | None:
        if self.fill is None and 2 * self.count > self.wrong.size:
            return None
        corner = self._right_corner()
        if self._is_all_beyond(corner, self.suspect, self.wrong):
            edges = [
                f"the last {self._lines(size - kept, axis)}"
                for axis, (size, kept) in enumerate(zip(self.wrong.shape, corner))
                if kept < size
            ]
        elif self._is_all_beyond((prefix := int(np.argmax(self.wrong)),), self.suspect.ravel(), self.wrong.ravel()):
            edges = [f"the last {counted(self.wrong.size - prefix, 'element')}"]
        else:
            return None
        if 2 * self.count > self.wrong.size:
            return f"{self.state('everything in ' + ' and '.join(edges))} {self.advice('Is the grid large enough?')}"
        return f"{self.state('the edge (' + ' and '.join(edges) + ')')} {self.advice(_ROUND_UP)}"

    def tile(self) -> str | None:
        box = _bounding_box(self.wrong)
        extents = [part.stop - part.start for part in box]
        if self.count < 4 or tuple(extents) == self.wrong.shape or not self.covers(self.suspect[box]):
            return None
        whole = [extent == size for extent, size in zip(extents, self.wrong.shape)]
        if whole.count(False) == 1 and box[axis := whole.index(False)].start == 0:
            if 2 * extents[axis] > self.wrong.shape[axis] or self._nan_rows(whole):
                return None
            return (
                f"{self.state(f'the edge (the first {self._lines(extents[axis], axis)})')} Check where indices start."
            )
        if self._nan_rows(whole) or (self.fill is None and 2 * math.prod(extents) > self.wrong.size):
            return None
        place = ", ".join(f"{part.start}:{part.stop}" for part in box)
        return f"{self.state(f'the tile [{place}]')} {self.advice('Which block should write it?')}"

    def border(self) -> str | None:
        if self.wrong.all():
            return None
        inside = _bounding_box(~self.suspect) if not self.suspect.all() else ()
        widths = {width for part, size in zip(inside, self.wrong.shape) for width in (part.start, size - part.stop)}
        if len(widths) != 1 or self.wrong[inside].any() or 2 * self.wrong[inside].size < self.wrong.size:
            return None
        return f"{self.state(f'the edge, {widths.pop()} deep all round,')} Check how the kernel treats the boundary."

    def strided(self) -> str | None:
        if self.fill is None:
            return None
        filled = np.flatnonzero(~self.suspect)
        step = int(np.gcd.reduce(np.diff(filled))) if len(filled) >= 4 else 1
        if step == 1 or len(filled) < 0.9 * self.wrong.size // step:
            return None
        return f"{self.state(f'everything but one element in {step}')} Check the stride of the index."

    def _nan_rows(self, whole: list[bool]) -> bool:
        """Whole rows of NaN are more often one sum that overflowed."""
        return self.fill is not None and bool(np.isnan(self.fill)) and any(whole)

    def _right_corner(self) -> tuple[int, ...]:
        """The extents of the box at the origin that is left when wholly suspect far edges are cut off."""
        corner = []
        for axis, size in enumerate(self.wrong.shape):
            others = tuple(other for other in range(self.wrong.ndim) if other != axis)
            spoiled = self.suspect.mean(axis=others) >= (0.9 if self.fill is None else 1)
            start = size - int(np.argmin(spoiled[::-1])) if not spoiled.all() else 0
            # Lines that only look unwritten, because the fill value is their right answer, are not part of the edge.
            faulty = np.flatnonzero(np.asarray(self.wrong.any(axis=others))[start:])
            corner.append(start + int(faulty[0]) if faulty.size else size)
        return tuple(corner)

    def _is_all_beyond(self, corner: tuple[int, ...], suspect: np.ndarray, wrong: np.ndarray) -> bool:
        beyond = np.ones(wrong.shape, bool)
        beyond[tuple(map(slice, corner))] = False
        return all(corner) and not wrong[~beyond].any() and self.covers(suspect[beyond])

    def _lines(self, count: int, axis: int) -> str:
        nouns = {1: ["element"], 2: ["row", "column"]}.get(self.wrong.ndim)
        text = counted(count, nouns[axis] if nouns else "slice").removeprefix("1 ")
        return text if nouns else f"{text} of the axis of length {self.wrong.shape[axis]}"


def _bounding_box(mask: np.ndarray) -> Box:
    box = []
    for axis in range(mask.ndim):
        used = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        box.append(slice(int(used[0]), int(used[-1]) + 1))
    return tuple(box)
