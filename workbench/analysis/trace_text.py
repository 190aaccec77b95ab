"""A trace as text: its findings, then its traffic line by line."""

import math
import textwrap
from collections.abc import Mapping
from typing import Protocol

from ..errors import Finding
from .findings.counters import DIRECTIONS, SPACES, UNITS, ByLine
from .phrases import counted

MOST_FINDINGS, MOST_ROWS, SOURCE_WIDTH, WIDTH = 8, 40, 48, 110
DIVERGENT = 0.75  # a line with fewer of its lanes active is listed even if it touches no memory


class Reported(Protocol):
    """What is shown of a `Trace`."""

    kernel_name: str
    source: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    findings: list[Finding]
    by_line: ByLine
    active: dict[int, float]
    remarks: dict[int, str]
    notes: list[str]


def report(trace: Reported) -> str:
    launch = f"{counted(math.prod(trace.grid), 'block')} of {counted(math.prod(trace.block), 'thread')}"
    verdict = counted(len(trace.findings), "finding") if trace.findings else "no findings"
    hidden = len(trace.findings) - MOST_FINDINGS
    parts = [
        f"Trace of {trace.kernel_name}, {launch}: {verdict}",
        *(finding.message for finding in trace.findings[:MOST_FINDINGS]),
        f"{hidden} more are in trace.findings." if hidden > 0 else "",
        _table(trace),
        "\n".join(_wrapped(f"Line {line}: {remark}") for line, remark in trace.remarks.items()),
        "\n".join(_wrapped(f"Note: {note}") for note in trace.notes),
    ]
    return "\n\n".join(part for part in parts if part)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="  ")


def _requests(counts: Mapping[str, int]) -> list[tuple[str, str, str, str]]:
    rows = []
    for space in SPACES:
        for direction in DIRECTIONS:
            if requests := counts[f"{space}_{direction}_requests"]:
                each, ideal = (
                    counts[f"{space}_{direction}_{kind}{UNITS[space]}"] / requests for kind in ("", "ideal_")
                )
                unit = UNITS[space].removesuffix("s" * (each == 1))
                rows.append((f"{space} {direction}", f"{requests:,}", f"{each:.3g} {unit}", f"{ideal:.3g}"))
    return rows + [("atomics", f"{counts['atomics']:,} lanes", "", "")] * bool(counts["atomics"])


def _table(trace: Reported) -> str:
    source, rows = trace.source.split("\n"), []
    fullest = max(trace.active.values(), default=1)
    for line, counts in trace.by_line.items():
        text = source[line - 1].strip() if line <= len(source) else ""
        text = text if len(text) <= SOURCE_WIDTH else text[: SOURCE_WIDTH - 3] + "..."
        is_divergent = trace.active.get(line, 1) < DIVERGENT * fullest and len(text) > 1
        label = (str(line), text, f"{trace.active.get(line, 1):.0%}")
        for request in _requests(counts) or [("",) * 4] * is_divergent:
            rows.append((*label, *request))
            label = ("", "", "")
    if not rows:
        return ""
    shown = [("line", "source", "active", "access", "requests", "per request", "ideal"), *rows[:MOST_ROWS]]
    widths = [max(map(len, column)) for column in zip(*shown)]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "><><>>>", widths)).rstrip()
        for row in shown
    ]
    if len(rows) > MOST_ROWS:
        lines.append(f"... and {len(rows) - MOST_ROWS} more rows, in trace.by_line")
    return "\n".join(lines)
