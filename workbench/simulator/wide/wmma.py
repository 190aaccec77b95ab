"""wmma: loading, multiplying and storing fragments. PTX leaves their layouts open; these are Hopper's."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...ptx.syntax import Address, Operand
from ..core.codes import OpKind
from ..core.tensor_cores import FragmentMove
from ..native.language import as_ctype
from ..warp import Operation, WarpView
from ..words import Shape, Words, require
from .elements import ACCUMULATORS, ELEMENTS, Element
from .fragments import LANES, Fragment, accumulator, factor
from .mma import LAYOUTS, in_registers, product_of
from .plans import planned
from .products import Product

_SHAPES = {
    **dict.fromkeys([(16, 16, 16), (8, 32, 16), (32, 8, 16)], ("f16", "bf16", "s8", "u8", "f32", "s32")),
    (16, 16, 8): ("tf32", "f32"),
    (8, 8, 4): ("f64",),
    (8, 8, 32): ("s4", "u4", "s32"),
    (8, 8, 128): ("b1", "s32"),
}


def _fragment(role: str, shape: Shape, element: Element) -> Fragment:
    require(element.name in _SHAPES.get(shape, ()))
    m, n, k = shape
    swapped = n > m  # the hardware computes the transposed product, B by A
    if role in "ab":
        return factor(element, m if role == "a" else n, k, band=16 if (role == "b") == swapped else 8)
    require(element.name in ACCUMULATORS)
    if swapped:
        columns, rows = np.divmod(accumulator(element, n, m).places, m)
        return Fragment(element, (m, n), rows * n + columns)
    return accumulator(element, m, n)


def _register_count(role: str, fragment: Fragment) -> int:
    """Half-precision factors keep the eight registers that Volta needed. Those to spare repeat the first ones."""
    return 8 if role in "ab" and fragment.element.name == "f16" else fragment.register_count


def multiply(form: Words) -> Operation:
    shape = form.shape()
    for _ in "ab":  # a fragment is the same whichever way its matrix lay in memory
        form.one_of(LAYOUTS)
    types = []
    while name := form.optional(ELEMENTS):
        types.append(ELEMENTS[name])
    if len(types) == 2:
        types[1:1] = [ELEMENTS["f16"]] * 2
    require(len(types) == 4)
    d, a, b, _ = types
    fragments = [_fragment(role, shape, element) for role, element in zip("dabc", types)]
    counts = [_register_count(role, fragment) for role, fragment in zip("dabc", fragments)]
    product = product_of(form, a, b, d)
    if a.name == "tf32":
        return in_registers(form, partial(_in_two_steps, product), fragments, counts, steps=2)
    return in_registers(form, product, fragments, counts, steps=1)


def _in_two_steps(product: Product, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """For tf32, the sum is rounded after each half of k."""
    return product(a[:, 4:], b[:, 4:], product(a[:, :4], b[:, :4], c).astype(np.float64))


class _Transfer:
    """A fragment's place in memory, as the pieces that each lane moves: [piece, lane], in register order."""

    def __init__(self, form: Words, role: str) -> None:
        shape, layout, self.space = form.shape(), form.one_of(LAYOUTS), form.space()
        self.fragment = fragment = _fragment(role, shape, ELEMENTS[form.one_of(ELEMENTS)])
        self.bits = fragment.element.bits
        self.register_count = _register_count(role, fragment)
        lines, within = np.divmod(fragment.places, fragment.shape[1])
        self.default_stride = fragment.shape[1]
        if (layout == "col") != (role == "b"):
            lines, within, self.default_stride = within, lines, fragment.shape[0]
        run = 1 + int(np.append((np.diff(lines[0]) == 0) & (np.diff(within[0]) == 1), False).argmin())
        require(run * self.bits >= 8)
        self.size = run * self.bits // 8
        self.lines, self.offsets = lines[:, ::run].T, within[:, ::run].T * self.bits // 8
        self.lanes = np.tile(LANES, len(self.lines))
        # The manual asks for more than this, but this is what a GPU needs to get the right answer.
        by_ldmatrix = self.space == "shared" and role in "ab" and (self.bits == 16 or (self.bits < 16 and run > 1))
        self.alignment = 16 if by_ldmatrix else max(self.size, 4 if self.bits == 16 else 1)

    def addresses(self, warp: WarpView, address: Address, stride: Operand) -> np.ndarray | None:
        """None after reporting that they are misaligned."""
        starts, elements = warp.address(address, self.space), int(warp.read(stride).astype(np.int32)[0])
        line_bytes = elements * self.bits // 8
        if line_bytes % self.alignment:
            text = (
                f"A wmma matrix's leading dimension must be a multiple of 16 bytes, but {elements} elements take "
                f"{line_bytes}. Make it a multiple of {128 // self.bits} elements."
            )
            warp.fault("misaligned", 0, text, int(starts[0]))
            return None
        if not warp.require_alignment(0, int(starts[0]), self.alignment, "the start of a wmma matrix"):
            return None
        return (starts + (self.lines * line_bytes + self.offsets).astype(np.uint64)).ravel()

    def planned(self, run: Operation, kind: OpKind, registers: Sequence[Operand], **place: Any) -> Operation:
        bits = max(self.bits, 32)
        record = as_ctype(FragmentMove)(kind, self.bits, self.alignment, len(self.lines), len(registers) * bits // 32)
        steps = {name: np.diff(getattr(self, name), axis=0, prepend=0) for name in ("lines", "offsets")}
        return planned(run, record, steps, registers, bits, space=self.space, piece_bytes=self.size, **place)


def load(form: Words) -> Operation:
    transfer = _Transfer(form, form.one_of(["a", "b", "c"]))
    registers, address = form.vector(transfer.register_count), form.address()
    stride = form.take() if form.operands else transfer.default_stride
    repeated = np.arange(len(registers)) % transfer.fragment.register_count

    def run(warp: WarpView) -> None:
        if (addresses := transfer.addresses(warp, address, stride)) is None:
            return
        pieces = warp.load(addresses, transfer.size, transfer.lanes)
        by_lane = np.ascontiguousarray(pieces.reshape(-1, 32, transfer.size).swapaxes(0, 1)).reshape(32, -1)
        words: np.ndarray = by_lane.view(transfer.fragment.element.word).T
        warp.write(registers, words[repeated])

    return transfer.planned(run, OpKind.LOAD, registers, address=address, stride=stride)


def store(form: Words) -> Operation:
    transfer = _Transfer(form, form.one_of(["d"]))
    address, registers = form.address(), form.vector(transfer.register_count)
    stride = form.take() if form.operands else transfer.default_stride

    def run(warp: WarpView) -> None:
        if (addresses := transfer.addresses(warp, address, stride)) is None:
            return
        by_lane = np.ascontiguousarray(warp.read(registers).T, transfer.fragment.element.word).view(np.uint8)
        pieces = by_lane.reshape(32, -1, transfer.size).swapaxes(0, 1).reshape(-1, transfer.size)
        warp.store(addresses, pieces, transfer.lanes)

    return transfer.planned(run, OpKind.STORE, registers, address=address, stride=stride)
