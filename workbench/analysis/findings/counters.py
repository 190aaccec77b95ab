"""Add up a launch's instructions and memory requests, in total and by line, and say where they are wasted."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...simulator.core.codes import OpKind
from .naming import Names

SPACES, DIRECTIONS = ("global", "shared"), ("load", "store")
UNITS = {"global": "sectors", "shared": "wavefronts"}
WORTH_A_REMARK = 1.2  # times the ideal
_KINDS = {space: ("requests", unit, f"ideal_{unit}") for space, unit in UNITS.items()}
NAMES = (
    *(f"{space}_{direction}_{kind}" for space in SPACES for direction in DIRECTIONS for kind in _KINDS[space]),
    "atomics", "warp_instructions", "thread_instructions",
)  # fmt: skip


class ByLine(dict[int, dict[str, int]]):
    """A line that ran nothing counts zero."""

    def __missing__(self, line: int) -> dict[str, int]:
        return dict.fromkeys(NAMES, 0)


def count(names: Names) -> tuple[dict[str, int], ByLine]:
    outcome = names.outcome
    is_counted = np.array([origin.is_counted for origin in outcome.program.origins])
    traffic = np.stack([outcome.traffic[field] for field in ("requests", "units", "ideal")], axis=-1)
    tallies = outcome.tallies
    instructions = (tallies["atomics"], tallies["runs"] * is_counted, tallies["active_lanes"] * is_counted)
    by_op = np.column_stack([traffic.reshape(len(tallies), -1), *instructions])
    lines = np.array([names.line(pc) for pc in range(len(by_op))])
    sums = np.zeros((lines.max() + 1, len(NAMES)), np.int64)
    np.add.at(sums, lines, by_op)
    by_line = ByLine(
        {int(line): dict(zip(NAMES, sums[line].tolist())) for line in np.flatnonzero(sums.any(axis=1)) if line}
    )
    return dict(zip(NAMES, sums.sum(axis=0).tolist())), by_line


def active_shares(names: Names) -> dict[int, float]:
    """The share of lanes at work on each line.

    In `if (first) *y = 1` every lane tests, but it is the store that counts. So a line that touches memory has the
    share of its loads, stores or atomics, whichever is least.
    """
    tallies, kinds = names.outcome.tallies, names.code["kind"]
    sums: dict[int, dict[int, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for pc in np.flatnonzero(tallies["runs"]).tolist():
        tally, by_kind = tallies[pc], sums[names.line(pc)]
        if tally["requests"] and kinds[pc] in (OpKind.LOAD, OpKind.STORE, OpKind.ATOMIC, OpKind.COPY):
            by_kind[kinds[pc]] += tally["requesting_lanes"], tally["requests"]
        elif names.outcome.program.origins[pc].is_counted:
            by_kind[OpKind.ARITHMETIC] += tally["active_lanes"], tally["runs"]
    chosen = {line: by_kind.keys() - {OpKind.ARITHMETIC} or by_kind.keys() for line, by_kind in sums.items() if by_kind}
    return {
        line: min(float(sums[line][kind][0] / sums[line][kind][1] / 32) for kind in each)
        for line, each in chosen.items()
    }


def remarks(names: Names) -> dict[int, str]:
    """For each wasteful line, a sentence on each array that it wastes traffic on."""
    traffic = names.outcome.traffic
    said: dict[int, dict[tuple[int, int], tuple[str, str]]] = defaultdict(dict)
    for pc, space, direction in np.argwhere(traffic["units"] > WORTH_A_REMARK * traffic["ideal"]).tolist():
        worst = traffic[pc, space, direction]
        tag = int(worst["worst_tag"])
        if names.outcome.program.origins[pc].instruction.name in ("tex", "tld4", "suld", "sust"):
            continue  # a GPU keeps an array's texels in tiles, and not in our rows
        if names.line(pc) and (array := names.array(tag, pc)):
            cost = f"{worst['units'] / worst['requests']:.3g} {UNITS[SPACES[space]]} a request"
            cost += f" where {worst['ideal'] / worst['requests']:.3g} would do"
            reason = (_banks if space else _sectors)(array, int(worst["worst_stride"]), names.code["width"][pc])
            text = f"of {array.name} take {cost}; {reason}."
            said[names.line(pc)].setdefault((tag, direction), (f"{DIRECTIONS[direction]}s", text))
    return {line: _sentences(parts.values()) for line, parts in sorted(said.items())}


def _sentences(parts: Iterable[tuple[str, str]]) -> str:
    """Loads and stores that waste alike share a sentence."""
    subjects = defaultdict(list)
    for subject, text in parts:
        subjects[text].append(subject)
    return " ".join(f"{' and '.join(each).capitalize()} {text}" for text, each in subjects.items())


def _is_row_stride(array: Any, stride: int) -> bool:
    rows = (array.itemsize * int(np.prod(array.shape[axis:])) for axis in range(1, len(array.shape)))
    return stride in rows or (len(array.shape) < 2 and stride >= 128)


def _sectors(array: Any, stride: int, width: int) -> str:
    apart = f"neighbouring lanes are {abs(stride):,} bytes apart"
    if not stride:
        return "the lanes' addresses are scattered"
    if width and abs(stride) <= width:
        return "the lanes' runs of bytes are short or start off a 32-byte boundary"
    if abs(stride) == array.itemsize:
        return f"{apart}: each takes one field of its own struct"
    if _is_row_stride(array, abs(stride)):
        return f"{apart}: threadIdx.x walks rows"
    return f"{apart}: let neighbouring lanes take neighbouring elements"


def _banks(array: Any, stride: int, width: int) -> str:
    if abs(stride) <= width:
        return "several lanes want different words of one bank"
    conflict = f"neighbouring lanes are {abs(stride):,} bytes apart, so they fall in the same banks"
    return f"{conflict}: pad each row, or swizzle" if _is_row_stride(array, abs(stride)) else conflict
