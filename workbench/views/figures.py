"""Draw a scene on a sheet. `static/picture.js` does the same in the browser."""

import math
from collections.abc import Callable, Sequence

from .colours import Legend, ink
from .geometry import GAP, WIDTH
from .grid_figures import draw_grid, grid_height
from .model import Bars, Code, Note, Plot, Slider, Table
from .scene import GridScene, PanelScene, Scene
from .sheet import BOLD, INK, MONO, MUTED, SANS, TINTS, TONES, Sheet, text_width, wrap
from .text_figures import HEADING_LINE, draw_bars, draw_code, draw_plot, draw_table

NARROWEST = 360
MAX_NOTE_LINES = 40
LEGEND_ROW = 22
TEXT_PANELS: dict[type, Callable[..., float]] = {Bars: draw_bars, Code: draw_code, Table: draw_table, Plot: draw_plot}


def draw(scene: Scene) -> Sheet:
    sheet, picture = Sheet(), scene.picture
    left = max((panel.width + GAP for panel in scene.side), default=0)
    columns = _column_widths(scene)
    panels_width = left + max((sum(widths) + GAP * (len(widths) - 1) for widths in columns), default=0)
    texts = [text_width(picture.title, 14, BOLD), *(_note_width(note) for note in picture.notes)]
    width = max(panels_width, min(max(texts), WIDTH), NARROWEST)

    y = 0.0
    for line in wrap(picture.title, width, 14, BOLD):
        sheet.text(0, y, line, 14, font=BOLD)
        y += 21
    y = _notes(sheet, y, width, picture.notes)
    settings = [f"{c.label}: {c.value}" for c in picture.controls if isinstance(c, Slider) and c.value != "all"]
    for line in wrap("  ·  ".join(settings), width, 11):
        sheet.text(0, y, line, 11, MUTED)
        y += 16
    top = side_bottom = y + 6

    for panel in scene.side:
        side_bottom += _panel(sheet, 0, side_bottom, panel, scene.fill, _heading_height(panel)) + GAP
    for row, widths in zip(scene.rows, columns):
        top = _row(sheet, left, top, row, widths, scene.fill)
    height = _legends(sheet, max(top, side_bottom), width, scene.legends[scene.fill])
    sheet.width, sheet.height = (4 * math.ceil(side / 4) for side in (width, height))  # whole pixels of the PNG
    return sheet


def _row(sheet: Sheet, x: float, y: float, row: Sequence[PanelScene | None], widths: list[int], fill: str) -> float:
    heights = [0.0]
    heading = max((_heading_height(panel) for panel in row if panel), default=0)
    for panel, width in zip(row, widths):
        if panel:
            heights.append(_panel(sheet, x, y, panel, fill, heading))
        x += width + GAP
    return y + max(heights) + GAP * 2 // 3


def _column_widths(scene: Scene) -> list[list[int]]:
    widths = [[panel.width if panel else 0 for panel in row] for row in scene.rows]
    if not scene.aligned:
        return widths
    return [[max(other[i] for other in widths if i < len(other)) for i in range(len(row))] for row in widths]


def _note_font(note: Note) -> tuple[float, str]:
    return (11, MONO) if "\n" in note.text else (12, SANS)


def _note_width(note: Note) -> float:
    return 12 + max((text_width(line, *_note_font(note)) for line in note.text.splitlines()), default=0)


def _notes(sheet: Sheet, y: float, width: float, notes: Sequence[Note]) -> float:
    room = MAX_NOTE_LINES
    for done, note in enumerate(notes):
        if room <= 0:
            sheet.text(0, y, f"… and {len(notes) - done} more", 12, MUTED)
            return y + 20
        size, font = _note_font(note)
        indent = 0 if note.tone == "plain" else 10
        lines = wrap(note.text, width - 1.2 * indent, size, font)[:MAX_NOTE_LINES]
        if indent:
            sheet.rectangle(0, y, width, 16 * len(lines) + 6, TINTS[note.tone])
            sheet.rectangle(0, y, 3, 16 * len(lines) + 6, TONES[note.tone])
            y += 3
        for line in lines:
            sheet.text(indent, y, line, size, INK, font)
            y += 16
        y += 8 if indent else 3
        room -= len(lines)
    return y


def _heading(panel: PanelScene) -> tuple[list[str], list[str]]:
    """A panel's title, and the lines that name its axes."""
    if not isinstance(panel, GridScene):
        return wrap(panel.panel.title, panel.width, 12, BOLD), []
    axes = [f"{arrow} {name}" for arrow, name in (("↓", panel.grid.y_label), ("→", panel.grid.x_label)) if name]
    axes += filter(None, [panel.grid.caption])
    return wrap(panel.grid.title, panel.width, 12, BOLD), wrap("   ".join(axes), panel.width, 10.5)


def _heading_height(panel: PanelScene) -> float:
    return HEADING_LINE * sum(map(len, _heading(panel))) + 2


def _panel(sheet: Sheet, x: float, y: float, panel: PanelScene, fill: str, heading: float) -> float:
    """Draw a panel under its heading, and return the height of both."""
    title, axes = _heading(panel)
    for number, line in enumerate(title):
        sheet.text(x, y + HEADING_LINE * number, line, 12, font=BOLD)
    for number, line in enumerate(axes, len(title)):
        sheet.text(x, y + HEADING_LINE * number, line, 10.5, MUTED)
    if isinstance(panel, GridScene):
        draw_grid(sheet, x, y + heading, panel, fill)
        return heading + grid_height(panel)
    return heading + TEXT_PANELS[type(panel.panel)](sheet, x, y + heading, panel.width, panel.panel)


def _legends(sheet: Sheet, y: float, width: float, legends: Sequence[Legend]) -> float:
    """Flow the legends across the page, and return their bottom."""
    x = 0.0

    def reserve(needed: float) -> float:
        nonlocal x, y
        if x and x + needed > width:
            x, y = 0, y + LEGEND_ROW
        x += needed
        return x - needed

    for legend in legends:
        title = text_width(legend.title, 11) + 6 if legend.title else 0
        if legend.style in ("named", "numbered"):
            sizes = [
                text_width(s.text, 11) + 24 if legend.style == "named" else text_width(s.text, 10, MONO) + 7
                for s in legend.swatches
            ]
            at = reserve(title + sum(sizes))
            x = at + title
            sheet.text(at, y + 1, legend.title, 11, MUTED)
            for swatch, size in zip(legend.swatches, sizes):
                at = reserve(size)
                if legend.style == "named":
                    sheet.rectangle(at, y + 2, 12, 12, swatch.colour)
                    sheet.text(at + 16, y + 1, swatch.text, 11)
                else:
                    sheet.rectangle(at, y, size - 1, 16, swatch.colour)
                    sheet.label(at + size / 2, y + 8, swatch.text, ink(swatch.colour))
        elif legend.style == "ramp":
            low, high = (text_width(end, 10, MONO) + 5 for end in legend.ends)
            ramp = 5 * len(legend.swatches)
            at = reserve(title + low + ramp + high)
            sheet.text(at, y + 1, legend.title, 11, MUTED)
            sheet.text(at + title, y + 2, legend.ends[0], 10, INK, MONO)
            for number, swatch in enumerate(legend.swatches):
                sheet.rectangle(at + title + low + 5 * number, y + 2, 5.5, 12, swatch.colour)
            sheet.text(at + title + low + ramp + 5, y + 2, legend.ends[1], 10, INK, MONO)
        else:
            at = reserve(20 + title)
            if legend.style == "line":
                sheet.line((at, y + 8), (at + 15, y + 8), INK, legend.weight)
            else:
                sheet.symbols([(at + 8, y + 8)], legend.style, legend.swatches[0].colour, 8)
            sheet.text(at + 20, y + 1, legend.title, 11, MUTED)
        x += 16
    return y + (LEGEND_ROW if legends else 0) - 6
