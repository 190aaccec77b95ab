"""Fill in a grid's labels. `static/cells.js` does the same in the browser."""

import math
import re
from collections.abc import Mapping

import numpy as np

from ..analysis.phrases import significant

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


def field_names(template: str) -> list[str]:
    return [name for name in _PLACEHOLDER.findall(template) if name]


def coordinate_fields(name: str, linear: np.ndarray, extents: tuple[int, ...]) -> tuple[str, dict[str, np.ndarray]]:
    """A template such as "({thread0}, {thread1})" and its fields, for threads or blocks as CUDA numbers them."""
    used = significant(extents)
    if len(used) == 1:
        return f"{{{name}}}", {name: linear}
    fields = {f"{name}{axis}": linear // math.prod(used[:axis]) % extent for axis, extent in enumerate(used)}
    return "(" + ", ".join(f"{{{field}}}" for field in fields) + ")", fields


def who_fields(
    prefix: str, blocks: np.ndarray, threads: np.ndarray, grid: tuple[int, ...], block: tuple[int, ...]
) -> tuple[str, dict[str, np.ndarray]]:
    """A template that names threads as messages do, "thread (3, 1) of block 2", and its fields."""
    thread_name, thread_fields = coordinate_fields(f"{prefix}thread", threads, block)
    block_name, block_fields = coordinate_fields(f"{prefix}block", blocks, grid)
    return f"thread {thread_name} of block {block_name}", thread_fields | block_fields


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


def label_lines(template: str, fields: Mapping[str, np.ndarray], row: int, col: int) -> list[str]:
    """The lines of one cell's label, without those that name a masked field."""
    values = {name: fields[name][row, col] for name in field_names(template)}
    texts = {
        name: short_number(float(value)) if isinstance(value, np.floating | np.bool_) else str(value)
        for name, value in values.items()
        if value is not np.ma.masked
    }
    return [line.format_map(texts) for line in template.split("\n") if texts.keys() >= set(field_names(line))]
