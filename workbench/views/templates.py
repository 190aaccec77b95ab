"""Fill in a grid's labels. `static/cells.js` does the same in the browser."""

import re
from collections.abc import Mapping

import numpy as np

from .model import Grid

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
BUILT_IN_FIELDS = ("row", "col", "cell", "index")


def field_names(template: str) -> list[str]:
    return [name for name in _PLACEHOLDER.findall(template) if name]


def short_number(value: float) -> str:
    """A float in a few characters."""
    if not np.isfinite(value):
        return "NaN" if np.isnan(value) else f"{value:g}"
    if value == 0 or 100 <= abs(value) < 1e5:
        return str(round(value))
    if 0.01 <= abs(value) < 100:
        return f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa.removesuffix('.0')}e{int(exponent)}"


def label_lines(template: str, fields: Mapping[str, np.ndarray], grid: Grid, cell: int) -> list[str]:
    """The lines of one cell's label, without those that name a masked field."""
    row, col = divmod(cell, grid.plane[1])

    def value(name: str) -> object:
        if name in fields:
            return fields[name][row, col]
        if name == "index":
            return "".join(f"[{i}]" for i in grid.index(cell))
        return {"row": row, "col": col, "cell": cell}[name]

    def text(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0][0]
        found = value(match[1])
        if isinstance(found, np.bool_):
            return str(int(found))
        return short_number(float(found)) if isinstance(found, np.floating) else str(found)

    lines = [line for line in template.split("\n") if all(value(n) is not np.ma.masked for n in field_names(line))]
    return [_PLACEHOLDER.sub(text, line) for line in lines]
