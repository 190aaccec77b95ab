"""Tables with which the core can run a wide operation's usual case by itself (see `core/tensor_cores.py`)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ptx.syntax import TYPE_BITS, Address, Operand, Register
from ..core.tensor_cores import DEPTH, Format, FragmentProduct
from ..native.language import as_ctype
from ..warp import Operation, WarpView
from .fragments import Fragment

_FORMATS = {"f16": (16, 5, 10), "bf16": (16, 8, 7), "tf32": (32, 8, 10), "f32": (32, 8, 23)}  # as a `Format`


@dataclass
class Planned:
    """An operation, and a record for the core that points to `tables`."""

    run: Operation
    record: Any
    tables: list[np.ndarray]
    registers: list[Register]
    # Only for a move:
    address: Address | None = None
    stride: Operand = 0
    space: str = "generic"
    piece_bytes: int = 0

    def __call__(self, warp: WarpView) -> None:
        self.run(warp)


def planned(
    run: Operation, record: Any, tables: dict[str, np.ndarray], operands: Sequence[Operand], bits: int = 32, **move: Any
) -> Operation:
    """Just `run`, unless the operands are all registers of so many bits."""
    registers = [each for each in operands if isinstance(each, Register) and TYPE_BITS[each.type] == bits]
    kept = [np.ascontiguousarray(table, np.int64) for table in tables.values()]
    for name, table in zip(tables, kept):
        setattr(record, name, table.ctypes.data)
    return Planned(run, record, kept, registers, **move) if len(registers) == len(operands) else run


def planned_product(
    run: Operation, fragments: Sequence[Fragment], vectors: Sequence[Sequence[Operand]], steps: int
) -> Operation:
    """Fragments and vectors are those of D, A, B and C."""
    d, a, b, c = fragments
    (m, k), n = a.shape, b.shape[0]
    if a.element != b.element or c.element != d.element or {a.element.name, d.element.name} - {*_FORMATS} or k > DEPTH:
        return run
    rows, along = np.divmod(np.vstack([a.places.T, b.places.T + m * k]), k)
    step, along = np.divmod(along, k // steps)
    factor, total = (as_ctype(Format)(*_FORMATS[each.element.name]) for each in (a, d))
    record = as_ctype(FragmentProduct)(
        m, n, steps, factor, total, a.register_count + b.register_count, d.register_count
    )
    tables = {"factor_places": (step * (m + n) + rows) * DEPTH + along, "total_places": d.places.T}
    operands = [each for fragment, vector in zip(fragments, vectors) for each in vector[: fragment.register_count]]
    return planned(run, record, tables, operands)
