"""Bar charts of timings and of a tuning's candidates."""

from ..measure.timing import Timing, Timings, table
from ..measure.tuning import Tuning
from .model import Bar, Bars, Note, Picture

_MOST_BARS, _MOST_REJECTIONS = 24, 12


def one(timing: Timing) -> None:
    """A single timing is a line of text."""


def several(timings: Timings) -> Picture | None:
    notes = [Note(timings._warning, "warning"), Note(timings._note)]
    return Picture(timings._heading, [[bars(timings)]], [note for note in notes if note.text]) if timings else None


def bars(timings: Timings) -> Bars:
    """Rates, if all the timings have the same kind, and else times. Each bar carries its row of the table."""
    first = timings[0]
    if all(each.tflops for each in timings):
        measure, axis, peak = "tflops", "TFLOP/s (longer is faster)", (f"{first.peak_name} peak", first.peak_tflops)
    elif all(each.gbps for each in timings):
        measure, axis, peak = "gbps", "GB/s (longer is faster)", ("copy bandwidth", first.peak_gbps)
    else:
        measure, axis, peak = "median_ms", "ms (shorter is faster)", ("", None)
    fastest = min(timings, key=lambda each: each.median_ms)
    texts = table([["", *(cell.partition(" of ")[0] for cell in figures)] for _, *figures in timings._rows])
    drawn = [
        Bar(
            each.label,
            value := getattr(each, measure),
            text=text.removeprefix("    "),
            spread=value * each.spread_ms / each.median_ms,
            hover="\n".join([*each._figures(), f"median of {each.runs} runs on {each.device}"]),
            strong=each is fastest,
        )
        for each, text in zip(timings, texts)
    ]
    columns = ["Time", *[f"speed beside {first.label}"] * (len(timings) > 1)]
    columns += ["rate", "share of the peak"] if first.share else []
    return Bars(", ".join(columns), drawn, axis, (peak[0], peak[1]) if peak[1] else None)


def tuning(result: Tuning) -> Picture:
    ranked, rejected = result._ranked, result._rejected
    drawn = [
        Bar(each._label, each._cost, ", ".join(each._figures), each._spread, strong=each in (ranked[0], *result._tied))
        for each in ranked[:_MOST_BARS]
    ]
    notes = [Note(result._verdict, "good"), Note(result._method), *map(Note, result._notes)]
    notes += [Note(repr(each), "bad") for each in rejected[:_MOST_REJECTIONS]]
    if len(ranked) > _MOST_BARS or len(rejected) > _MOST_REJECTIONS:
        notes.append(Note("Not all candidates are shown. They are in .results."))
    unit = "ms" if ranked[0].timing else "estimated ms" if ranked[0].profile else "warp instructions"
    return Picture(result._heading, [[Bars("", drawn, f"{unit} (shorter is faster)")]], notes)
