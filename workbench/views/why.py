"""Why an element is what it is: the lines that its value came through, and the inputs that flowed into it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..analysis.phrases import position
from ..analysis.stepping.steps import Steps
from ..analysis.stepping.why import MOST_ELEMENTS, Why
from .model import Code, Grid, Line, Mark, Picture
from .navigation import leading_back
from .steps import of_thread
from .trace_source import shortened
from .values import drawn_part, value_grid

MOST_LINKS = 40


def picture(why: Why) -> Picture:
    result = _result_grid(why)
    return Picture(
        why.headline,
        [[grid] for grid in input_grids(why)],
        side=[chain(why, "The lines that it came through, latest first" if why.links else ""), result],
        rebuild=partial(_rebuild, why, result),
        help=f"Click another element of {why.array} to ask about it, or a line to step from there.",
    )


def _rebuild(
    why: Why, result: Grid, element: Sequence[Any] | None = None, link: int | None = None, **_: Any
) -> Picture:
    if link is not None:
        return steps_from(why, link, "why", picture(why))
    return picture(why._about(tuple(result.index(element[1])[: len(why.index)])) if element else why)


def steps_from(why: Why, link: int, label: str, earlier: Picture) -> Picture:
    """The stepping view, at a line of the chain."""
    line, thread, *_ = why.links[link]
    return leading_back(of_thread(Steps(why._replayer, why.block or 0), thread, line.number, line.file), label, earlier)


def answer(why: Why) -> Code:
    """A panel for another picture, in which an element was clicked."""
    return replace(chain(why, why.headline), reveal=True)


def chain(why: Why, title: str) -> Code:
    """Each line above itself with its values filled in. A click on one sets `link`."""
    origins, lines = dict(why.origins), []
    for number, link in enumerate(why.links[:MOST_LINKS]):
        line, thread, _, filled, reads = link
        gutter = [line.file, f"thread {position(thread, why.block_shape)}" * (thread != why.thread)]
        details = [
            filled * (not line.text.strip().startswith(filled)),
            f"with {', '.join(reads[:MOST_ELEMENTS])}" * bool(reads),
        ]
        lines.append(
            Line(
                line.number,
                shortened(line.text.strip()),
                "\n".join(filter(None, [*gutter, why._which_run(link)])),
                tone="bad" if line in origins else "plain",
                sets={"link": number},
                detail="\n".join(filter(None, details)),
            )
        )
    hidden = [f"{len(why.links) - MOST_LINKS} earlier lines are in .links."] * (len(why.links) > MOST_LINKS)
    return Code(title, lines, footer="\n".join([*hidden, *why._conclusions()]))


def flows_into(why: Why, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Which elements of an array are among the inputs."""
    is_input = np.zeros(shape, bool)
    for array, index in why.inputs:
        if array == name:
            is_input[index] = True
    return is_input


def input_mark(why: Why, where: np.ndarray) -> Mark:
    return Mark(where, f"flows into {why._name}", "dot")


def input_grids(why: Why) -> list[Grid]:
    """The arrays that have inputs, as the launch was given them."""
    grids = []
    for name, values in why._given.items():
        is_input = flows_into(why, name, values.shape)
        if is_input.any():
            grid = value_grid(name, values, int(np.argmax(is_input)))
            title = grid.title + ", before the launch" * (name in why._replayer.addresses and why._replayer.wrote(name))
            lit = drawn_part(grid, is_input)
            grids.append(replace(grid, title=title, lit=lit, marks=[*grid.marks, input_mark(why, lit)]))
    return grids


def _result_grid(why: Why) -> Grid:
    flat = int(np.ravel_multi_index(why.index, why._result.shape)) if why.index else 0
    grid = value_grid(why.array, why._result, flat)
    return replace(grid, click="element", boxes=[grid.outline(grid.focus)])
