"""Draw the panels that are made of text on a sheet: code, tables and charts. Each returns its height."""

from itertools import chain, pairwise

from .colours import HUES
from .model import Bars, Code, Column, Plot, Spot, Table
from .sheet import ACCENT, EMPTY, FAINT, INK, LIT, MONO, MUTED, SELECTED, TINTS, TONES, Sheet, text_width, wrap

LONG_CODE_LINES, MAX_CODE_LINES = 36, 70
CODE_SIZE, CODE_LINE, BAR_ROW, HEADING_LINE = 11, 15, 24, 16
PLOT_MARGIN = 44


def draw_bars(sheet: Sheet, x: float, top: float, width: float, chart: Bars) -> float:
    left = x + min(width / 2, max((text_width(bar.label, 11, MONO) for bar in chart.bars), default=0)) + 10
    room = x + width - left - max((text_width(bar.text, 11, MONO) for bar in chart.bars), default=0) - 10
    ends = [bar.value + bar.spread for bar in chart.bars] + [chart.reference[1] if chart.reference else 0]
    scale = max(room, 40) / (max(ends) or 1)
    y = top + (HEADING_LINE if chart.reference else 0)
    for bar in chart.bars:
        sheet.text(x, y + 4, wrap(bar.label or " ", left - x, 11, MONO)[0], 11, INK, MONO)
        sheet.rectangle(left, y + 3, max(1, bar.value * scale), BAR_ROW - 6, ACCENT if bar.strong else HUES[0])
        low, high = left + max(0, bar.value - bar.spread) * scale, left + (bar.value + bar.spread) * scale
        if bar.spread:
            sheet.line((low, y + BAR_ROW / 2), (high, y + BAR_ROW / 2), INK, 1.2)
        sheet.text(left + max(room, 40) + 8, y + 4, bar.text, 11, INK, MONO)
        y += BAR_ROW
    sheet.line((left, y - BAR_ROW * len(chart.bars)), (left, y), MUTED, 1)
    if chart.reference:
        name, at = chart.reference[0], left + chart.reference[1] * scale
        sheet.line((at, top + HEADING_LINE), (at, y), f"{MUTED}99", 1)
        sheet.text(max(x, at - text_width(name, 10.5) / 2), top, name, 10.5, MUTED)
    sheet.text(left, y + 2, chart.axis, 10.5, MUTED)
    return y + (HEADING_LINE if chart.axis else 0) - top


def draw_plot(sheet: Sheet, x: float, top: float, width: float, plot: Plot) -> float:
    left, right, bottom = x + PLOT_MARGIN, x + width - 12, top + HEADING_LINE + 6 + plot.height

    def at(spot: Spot) -> tuple[float, float]:
        return left + spot.x * (right - left), bottom - spot.y * plot.height

    sheet.text(x, top, plot.y_label, 10.5, MUTED)
    sheet.outline(left, bottom - plot.height, right - left, plot.height, FAINT)
    for tick in plot.x_ticks:
        sheet.label(at(tick)[0], bottom + 9, tick.text, MUTED)
    for tick in plot.y_ticks:
        sheet.label(left - 4 - text_width(tick.text, 10, MONO) / 2, at(tick)[1], tick.text, MUTED)
    for line in plot.lines:
        for start, end in pairwise(line):
            sheet.line(at(start), at(end), MUTED, 1.6)
    sheet.symbols(map(at, plot.dots), "dot", ACCENT, 12)
    for spot in chain(*plot.lines, plot.dots):  # its text lies under it, on the side that has more room
        (spot_x, spot_y), colour = at(spot), INK if spot in plot.dots else MUTED
        shift = -text_width(spot.text, 10.5) - 6 if spot.x > 0.5 else 8
        sheet.text(spot_x + shift, spot_y + 2, spot.text, 10.5, colour)
    sheet.text(left, bottom + 17, plot.x_label, 10.5, MUTED)
    return bottom + 17 + HEADING_LINE - top


def draw_code(sheet: Sheet, x: float, top: float, width: float, code: Code) -> float:
    lines = code.lines
    if len(lines) > LONG_CODE_LINES:  # keep the lines that have something to say, and their neighbours
        telling = {line.number for line in lines if line.gutter or line.sets or line.tone != "plain"}
        lines = [line for line in lines if telling & {line.number - 1, line.number, line.number + 1}] or lines
    selected = next((at for at, line in enumerate(lines) if line.selected), 0)
    lines = lines[max(0, selected + 5 - MAX_CODE_LINES) :][:MAX_CODE_LINES]
    digits = max((len(str(line.number)) for line in lines), default=1)
    gutter = max((text_width(part, 9.5, MONO) + 8 for line in lines for part in line.gutter.splitlines()), default=0)
    start = x + gutter + text_width(" " * (digits + 1), CODE_SIZE, MONO) + 4
    y = top + 2
    for line in lines:
        parts, counters = wrap(line.text, x + width - start, CODE_SIZE, MONO)[:4], line.gutter.splitlines()
        details = wrap(line.detail, x + width - start, CODE_SIZE, MONO)
        height = CODE_LINE * max(1, len(parts) + len(details), len(counters))
        if line.selected or line.tone != "plain":
            sheet.rectangle(x, y, width, height, SELECTED if line.selected else TINTS[line.tone])
        sheet.text(x + gutter + 4, y + 1, f"{line.number:>{digits}}", CODE_SIZE, MUTED, MONO)
        for number, part in enumerate(counters):
            sheet.text(x + 4, y + 2 + CODE_LINE * number, part, 9.5, TONES[line.tone], MONO)
        for number, part in enumerate(parts + details):
            colour = INK if number < len(parts) else ACCENT
            sheet.text(start, y + 1 + CODE_LINE * number, part, CODE_SIZE, colour, MONO)
        y += height
    if len(lines) < len(code.lines):
        sheet.text(start, y + 1, f"… {len(code.lines) - len(lines)} lines not shown", CODE_SIZE, MUTED, MONO)
        y += CODE_LINE
    if lines:
        sheet.outline(x, top, width, y + 2 - top, EMPTY)
    return y + 2 - top + _footer(sheet, x, y + 2, width, code.footer)


def draw_table(sheet: Sheet, x: float, top: float, width: float, table: Table) -> float:
    def extent(column: Column) -> float:
        return max(text_width(text, CODE_SIZE, MONO) for text in (column.name, *column.texts)) + 12

    # Where not all fit, the columns with something lit go first.
    kept, room = set(), width
    for at in sorted(range(len(table.columns)), key=lambda at: (at >= table.headers, not table.columns[at].lit)):
        if extent(table.columns[at]) <= room:
            kept.add(at)
            room -= extent(table.columns[at])
    height, left = CODE_LINE * (1 + len(table.columns[0].texts)) + 2, x
    sheet.rectangle(x, top, width - room, CODE_LINE, EMPTY)
    if table.selected is not None:
        sheet.rectangle(x, top + CODE_LINE * (table.selected + 1), width - room, CODE_LINE, SELECTED)
    for at in sorted(kept):
        column = table.columns[at]
        right = left + extent(column)
        for row, text in enumerate([column.name, *column.texts], -1):
            y = top + CODE_LINE * (row + 1)
            if row in column.lit:
                sheet.rectangle(left + 1, y, right - left - 2, CODE_LINE, LIT)
            colour = FAINT if row in table.faded else MUTED if at < table.headers else INK
            sheet.label(right - 6 - text_width(text, CODE_SIZE, MONO) / 2, y + CODE_LINE / 2, text, colour, CODE_SIZE)
        left = right
    sheet.outline(x, top, width - room, height, EMPTY)
    hidden = ", ".join(column.name for at, column in enumerate(table.columns) if at not in kept)
    return height + _footer(sheet, x, top + height, width, f"No room for {hidden}\n" * bool(hidden) + table.footer)


def _footer(sheet: Sheet, x: float, top: float, width: float, text: str) -> float:
    lines = wrap(text, width, CODE_SIZE, MONO)
    for number, line in enumerate(lines):
        sheet.text(x, top + 4 + CODE_LINE * number, line, CODE_SIZE, INK, MONO)
    return CODE_LINE * len(lines) + 4 * bool(lines)
