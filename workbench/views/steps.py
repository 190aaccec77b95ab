"""The stepping view: one warp's variables by lane, beside the line that it has just run, and memory at that moment."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..analysis.phrases import counted, position
from ..analysis.stepping.steps import Steps, WarpSteps
from ..display import Displayable
from ..errors import ArgumentError
from .model import Button, Categories, Code, Column, Grid, Line, Note, Picture, Slider, Table
from .trace_log import WARP
from .trace_source import shortened
from .values import drawn_part, value_grid

MOST_LINES = 120  # to either side of the current one
MOST_ELEMENTS = 2**22  # a larger array would take too long to read at each step
ARRAYS_UNDER_SOURCE = 2
USES = ("just read", "", "just changed")  # the third colour is yellow, as what has changed is in the table
HELP = (
    "Step with the buttons, or the left and right arrow keys. Click a line to run to it. What the step changed is lit, "
    "lanes that sat it out are grey, and ? is not set yet."
)


def picture(steps: Steps) -> Picture:
    return _draw(steps, 0, 0)


def of_thread(steps: Steps, thread: int | None, line: int | None = None, file: str = "") -> Picture:
    """Start on a thread's first visit to a line, with its lane picked out."""
    warp, lane = (0, None) if thread is None else divmod(thread, WARP)
    visits = steps.warp(warp).visits(line or 0, file, lane)
    return _draw(steps, warp, int(visits[0]) if len(visits) else 0, lane)


class Moment(Displayable):
    """The stepping view, opened at one step."""

    def __init__(self, steps: Steps, line: int, visit: int, thread: int, file: str) -> None:
        if not isinstance(thread, int | np.integer) or not 0 <= thread < steps.threads:
            raise ArgumentError(f"There is no thread {thread!r}: a block has {steps.threads}, numbered from 0.")
        self._steps, (self._warp, self._lane) = steps, divmod(int(thread), WARP)
        visits = steps.warp(self._warp).visits(line, file, self._lane)
        if not isinstance(visit, int | np.integer) or not -len(visits) <= visit < len(visits):
            times = counted(len(visits), "time")
            raise ArgumentError(f"There is no visit {visit!r}: thread {thread} runs line {line!r} {times}.")
        self._step = int(visits[visit])

    def _picture(self) -> Picture:
        return _draw(self._steps, self._warp, self._step, self._lane)

    def __repr__(self) -> str:
        warp = self._steps.warp(self._warp)
        own = [(row.name, row.texts[self._lane]) for row in warp.variables(self._step)]
        values = ", ".join(f"{name} = {text}" for name, text in own if name != text)
        thread = position(WARP * self._warp + self._lane, self._steps.block_shape)
        return f"{_ran(warp, self._step)}.\nThread {thread} has {values or 'no variables'}."


def _rebuild(
    steps: Steps,
    warp: int = 0,
    step: int = 0,
    lane: int | None = None,
    block: int | None = None,
    run_to: tuple[str, int] | None = None,
    centres: dict[str, int] | None = None,
    **_: Any,
) -> Picture:
    if block is not None and block != steps.block:
        steps, centres = Steps(steps._replayer, block, steps.findings), None
    if run_to:
        file, line = run_to
        visits = steps.warp(warp).visits(line, file)
        if not len(visits):
            raise ArgumentError(f"Warp {warp} never runs line {line}.")
        step = int(visits[visits.searchsorted(step, "right") % len(visits)])  # after the last, the first again
    return _draw(steps, warp, step, lane, centres)


def _draw(
    steps: Steps, index: int, step: int, lane: int | None = None, centres: dict[str, int] | None = None
) -> Picture:
    warp = steps.warp(index)
    title = f"Stepping {steps.kernel_name}, block {position(steps.block, steps.grid)}"
    notes = [Note(finding.message.partition("\n")[0], "bad") for finding in steps.findings[:3]]
    notes += [Note(text) for text in (*steps.notes, *warp.notes)]
    if not len(warp):
        notes.append(Note(f"Warp {index} runs no line of your source."))
        return Picture(title, [], notes, controls=_sliders(steps, warp, 0), rebuild=partial(_rebuild, steps))

    step, centres = min(step, len(warp) - 1), dict(centres or {})
    sizes = {name: array.length for name, array in warp.arrays.items()}
    notes += [Note(f"{name} is too large to draw at each step.") for name in sizes if sizes[name] > MOST_ELEMENTS]
    arrays = [_array(warp, step, name, centres) for name in sizes if 0 < sizes[name] <= MOST_ELEMENTS]
    return Picture(
        title,
        [[_variables(steps, warp, step, lane)], *([grid] for grid in arrays[ARRAYS_UNDER_SOURCE:])],
        notes,
        side=[_source(steps, warp, step), *arrays[:ARRAYS_UNDER_SOURCE]],
        controls=[*_buttons(warp, step), *_sliders(steps, warp, step)],
        state={"lane": lane, "centres": centres},
        rebuild=partial(_rebuild, steps),
        help=HELP,
    )


def _buttons(warp: WarpSteps, step: int) -> list[Button]:
    buttons = [
        Button("◀ back", {"step": max(step - 1, 0)}, key="ArrowLeft"),
        Button("step ▶", {"step": step + 1}, key="ArrowRight"),
    ]
    if warp.has_calls:
        buttons += [Button("back over", {"step": warp.over(step, -1)}), Button("step over", {"step": warp.over(step)})]
    if warp[len(warp) - 1].phase:
        buttons.append(Button("previous barrier", {"step": warp.to_barrier(step, -1)}))
        buttons.append(Button("next barrier", {"step": warp.to_barrier(step)}))
    return buttons


def _sliders(steps: Steps, warp: WarpSteps, step: int) -> list[Slider]:
    sliders = [
        Slider("step", "step", range(len(warp)), step),
        Slider("warp", "warp", range(steps.warp_count), warp.index),
        Slider("block", "block", range(math.prod(steps.grid)), steps.block),
    ]
    return [slider for slider in sliders if len(slider.options) > 1]


def _source(steps: Steps, warp: WarpSteps, step: int) -> Code:
    """The part of the current file that this kernel's code comes from."""
    now = warp[step]
    file, with_code = now.line.file, steps.lines_of(now.line.file)
    first, last = max(min(with_code), now.line.number - MOST_LINES), min(max(with_code), now.line.number + MOST_LINES)
    lines = [
        Line(
            number,
            shortened(text),
            "▶" if number == now.line.number else "",
            selected=number == now.line.number,
            sets={"run_to": [file, number]} if number in with_code else None,
        )
        for number, text in enumerate(steps.sources[file][first - 1 : last], first)
    ]
    barriers = f", after {counted(now.phase, 'barrier')}" * bool(now.phase)
    return Code(f"In {now.function}{f' ({file})' * bool(file)}{barriers}", lines)


def _ran(warp: WarpSteps, step: int) -> str:
    active = int(warp[step].active.sum())
    lanes = f"all {active}" if active == warp.lanes > 1 else f"{active} of {warp.lanes}"
    return f"Warp {warp.index}: {lanes} lanes have just run {warp[step].line}"


def _variables(steps: Steps, warp: WarpSteps, step: int, lane: int | None) -> Table:
    """What all lanes have had from the start, such as an argument, needs no column."""
    given = {(row.name, *set(row.texts)) for row in warp.variables(0) if len(set(row.texts)) == 1}
    threads = [position(WARP * warp.index + each, steps.block_shape) for each in range(warp.lanes)]
    columns = [Column("lane", [str(each) for each in range(warp.lanes)]), Column("thread", threads)]
    constants = []
    for row in warp.variables(step):
        if (row.name, *set(row.texts)) in given and row.texts[0] != "?":
            constants += [f"{row.name} = {row.texts[0]}"] * (row.name != row.texts[0])  # a pointer to its own array
        else:
            columns.append(Column(row.name, row.texts, np.flatnonzero(row.changed).tolist(), f"{row.type} {row.name}"))
    return Table(
        _ran(warp, step),
        columns,
        headers=2,
        faded=np.flatnonzero(~warp[step].active[: warp.lanes]).tolist(),
        selected=lane,
        footer=f"In every lane: {', '.join(constants)}" * bool(constants),
    )


def _array(warp: WarpSteps, step: int, name: str, centres: dict[str, int]) -> Grid:
    """The zoom goes to what has just been changed or read, and stays there. `centres` remembers where."""
    values, changed = warp.array(name, step)
    use = np.full(changed.shape, -1, np.int8)
    use.flat[warp.reads(name, step)] = USES.index("just read")
    use[changed] = USES.index("just changed")
    if use.max() >= 0:
        centres[name] = int(np.argmax(use))
    grid = value_grid(name, values, centres.get(name, 0))
    fills = {"use": Categories(drawn_part(grid, use), "", USES), **grid.fills}
    return replace(grid, title=f"{grid.title}, {warp.arrays[name].space}", fills=fills, compact=True)
