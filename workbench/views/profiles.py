"""A profile's picture: its causes, its limits as bars, its place on a roofline, and its cost beside the source."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..measure.profiling.profile import Profile, Profiles
from ..measure.timing import rounded
from .model import Bar, Bars, Code, Line, Note, Panel, Picture, Plot, Spot
from .trace_source import MAX_LINES, shortened, with_context

_SPACE = "\N{NO-BREAK SPACE}"
_LEAST_SHARE = 0.01  # of the time, for a line to show it


def one(profile: Profile) -> Picture:
    charts = (_limits(profile, [profile]), _roofline([profile]))
    return Picture(profile._heading, [charts, [_source(profile)]], [*_notes(profile), Note(profile._basis)])


def several(profiles: Profiles) -> Picture:
    shown = profiles._told_apart
    notes = [note for each in shown for note in (Note(each._heading), *_notes(each))]
    limits, sources = _pairs([_limits(each, shown) for each in shown]), _pairs([_source(each) for each in shown])
    return Picture(profiles._heading, [*limits, [_roofline(shown)], *sources], notes)


def _pairs(panels: Sequence[Panel]) -> list[Sequence[Panel]]:
    """Two to a row. A blank keeps an odd one as narrow as the others."""
    return list(zip(panels[::2], [*panels[1::2], Code("", [])]))


def _notes(profile: Profile) -> list[Note]:
    """A cause's quoted lines are left to the source panel."""
    rows = ([row.strip() for row in cause.message.split("\n")] for cause in profile.causes)
    causes = [Note(f"{title}. {figures} {fix}", "warning") for title, *_, figures, fix in rows]
    return [*(causes or [Note(profile._verdict, "good")]), *(Note(text, "warning") for text in profile.notes)]


def _bars(profile: Profile) -> Iterator[Bar]:
    for name, ms in profile._shown_limits.items():
        time = f"{rounded(ms)} ms"
        yield Bar(name, ms, time, hover=f"{name} alone would take {time}", strong=name == profile.limit)
    if timing := profile.measured:
        yield Bar("measured", timing.median_ms, f"{rounded(timing.median_ms)} ms", hover=f"on the {timing.device}")


def _limits(profile: Profile, everyone: Sequence[Profile]) -> Bars:
    """All the charts of a picture share one scale, so their texts are padded to one width."""
    rows = [row for each in everyone for row in _bars(each)]
    label_width, text_width = max(len(row.label) for row in rows), max(len(row.text) for row in rows)
    bars = [
        replace(bar, label=bar.label.ljust(label_width, _SPACE), text=bar.text.ljust(text_width, _SPACE))
        for bar in _bars(profile)
    ]
    slowest = max(everyone, key=lambda each: each.estimated_ms)
    title = "Limits" if len(everyone) == 1 else f"Limits of {profile.label}"
    name = "estimate" if slowest is profile else "slowest estimate"
    return Bars(title, bars, "each alone, estimated", (name, slowest.estimated_ms))


def _source(profile: Profile) -> Code:
    whole = sum(profile.by_line.values()) or 1
    blamed = {line: cause for cause in reversed(profile.causes) for line in cause.lines}
    lines = []
    for number in with_context({*profile.by_line, *blamed}, list(profile._source))[:MAX_LINES]:
        share, cause = profile.by_line.get(number, 0) / whole, blamed.get(number)
        gutter = f"{share:4.0%} {'█' * round(5 * share)}".rstrip() if share >= _LEAST_SHARE else ""
        hover = [f"about {share:.0%} of the estimated time"] * bool(gutter) + ([cause.kind] if cause else [])
        text = shortened(profile._source[number - 1])
        lines.append(Line(number, text, gutter, "\n".join(hover), "warning" if cause else "plain"))
    return Code(f"Share of the estimate, by line of {profile._name}", lines)


def _roofline(profiles: Sequence[Profile]) -> Plot | None:
    """Both axes are logarithmic, and are worked in powers of ten."""
    placed = [(each, each._roofline) for each in profiles if each._roofline]
    if not placed:
        return None
    points = [
        (math.log10(own.operations / own.dram_bytes), math.log10(own.operations / each.estimated_ms / 1e9))
        for each, own in placed
    ]
    roofs = {own.pipe: (math.log10(own.most_operations / 1e12), math.log10(own.most_bytes / 1e12)) for _, own in placed}
    xs, ys = zip(*points, *((peak - slope, peak) for peak, slope in roofs.values()))
    left, right = math.floor(min(xs) - 0.8), math.ceil(max(xs) + 1)
    bottom, top = math.floor(min(ys) - 0.8), max(ys) + 0.3

    def spot(x: float, y: float, text: str = "", hover: str = "") -> Spot:
        return Spot((x - left) / (right - left), (y - bottom) / (top - bottom), text, hover)

    lines = []
    for pipe, (peak, slope) in roofs.items():
        start = max(left, bottom - slope)
        lines.append([spot(start, start + slope), spot(peak - slope, peak), spot(right, peak, f"{pipe} peak")])
    dots = [
        spot(x, y, each._name, f"{10**x:.3g} operations a byte, at an estimated {10**y:.3g} trillion a second")
        for (x, y), (each, _) in zip(points, placed)
    ]
    x_ticks = [spot(power, bottom, f"{10.0**power:g}") for power in range(left, right + 1)]
    y_ticks = [spot(left, power, f"{10.0**power:g}") for power in range(bottom + 1, math.floor(top) + 1)]
    x_label = "operations for each byte of DRAM; the slope is DRAM's limit"
    return Plot("Roofline", lines, dots, x_ticks, y_ticks, x_label, "trillions of operations a second, estimated")
