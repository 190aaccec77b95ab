"""The usual tensor-core ops, without a trip to Python. `wide/` defines them, and runs any case that these decline."""

from typing import cast

from ..native import Array, Embedded, Struct, highest, inline, memcpy, outline
from .basics import generic, plane, read_item, write_item
from .codes import ALL_LANES, LOW_WORD, PLANE_BYTES, PYTHON_OP_COST, OpKind, Space
from .machine_state import Machine
from .memory import as_piece, serve_load, serve_store
from .regions import region_of
from .state import Op

LOW, HIGH, STRIDE, MOVED = 1, 2, 3, 4  # a move's operands, after its members
RESULT = 1  # a product's: the planes of D, then those of A, B and C
DEPTH, MOST_ROWS = 16, 64  # the rows of A and B lie one after another, each padded with zeros to this depth
KEPT_BITS = 25  # how much of each term survives alignment with the largest
NO_EXPONENT = -400  # of a zero: below that of any other term
SCRATCH_BYTES = 8 * (2 * MOST_ROWS * DEPTH + 256)  # their mantissas and exponents, then the sums


class FragmentMove(Struct):
    """A `wmma.load` or `wmma.store`. Each lane moves pieces of `op.width` bytes."""

    kind: int
    bits: int  # of an element
    alignment: int
    pieces: int
    planes: int  # in all: those that the pieces do not fill repeat the first ones
    lines: Array[int]  # [piece, lane]: how many lines and bytes each lies past the lane's piece before
    offsets: Array[int]


class Format(Struct):
    bits: int
    exponent_bits: int
    fraction_bits: int


class FragmentProduct(Struct):
    """D = A B + C in floats, rounded after each of `steps` parts of k."""

    m: int
    n: int
    steps: int
    factor: Embedded[Format]
    total: Embedded[Format]
    factor_planes: int
    total_planes: int
    factor_places: Array[int]  # [element, lane]: where each lies among the rows of A and B, or among the sums
    total_places: Array[int]


@inline
def move_fragment(m: Machine, op: Op, move: FragmentMove) -> bool:
    registers, addresses, hint = m.warp.registers, m.request.addresses, m.memory.hints[op.pc]
    line_bytes = ((plane(registers, op, STRIDE)[0] << 32) >> 32) * move.bits // 8
    low, high = plane(registers, op, LOW), plane(registers, op, HIGH)
    for lane in range(32):
        address = ((high[lane] << 32) | low[lane]) + op.offset
        addresses[lane] = generic(address & LOW_WORD) if op.space == Space.SHARED else address
    if (addresses[0] | line_bytes) & (move.alignment - 1):
        return False
    region = region_of(m, op.pc, addresses[0])
    if region.space == Space.SHARED and region != hint.region:  # Python first looks at how the array is declared
        hint.region = hint.region if hint.is_certain else region
        return False
    piece = as_piece(m, op, move.kind, op.width)
    for number in range(move.pieces):
        for lane in range(32):
            addresses[lane] += move.lines[32 * number + lane] * line_bytes + move.offsets[32 * number + lane]
        if move.kind == OpKind.LOAD:
            serve_load(m, piece, m.scratch, ALL_LANES)
        for position in range(op.width // piece.item):
            byte, staged = number * op.width + position * piece.item, cast(int, m.scratch) + position * PLANE_BYTES
            held = cast(int, plane(registers, op, MOVED + byte // 4)) + byte % 4
            target, source = (
                (held if move.kind == OpKind.LOAD else staged),
                (staged if move.kind == OpKind.LOAD else held),
            )
            for lane in range(32):
                write_item(target + 4 * lane, piece.item, read_item(source + 4 * lane, piece.item, 0))
        if move.kind == OpKind.STORE:
            serve_store(m, piece, m.scratch, ALL_LANES)
    filled = move.pieces * op.width // 4
    for position in range(MOVED + filled, MOVED + move.planes):
        memcpy(plane(registers, op, position), plane(registers, op, position - filled), PLANE_BYTES)
    m.instructions += 2 * 32 * move.pieces
    return True


@inline
def bias(form: Format) -> int:
    return (1 << (form.exponent_bits - 1)) - 1


@inline
def exponent_field(form: Format, bits: int) -> int:
    return (bits >> (form.bits - 1 - form.exponent_bits)) & (2 * bias(form) + 1)


@inline
def mantissa(form: Format, bits: int) -> int:
    """With its sign. A finite number is  mantissa * 2 ** (exponent - fraction_bits)."""
    fraction = (bits >> (form.bits - 1 - form.exponent_bits - form.fraction_bits)) & ((1 << form.fraction_bits) - 1)
    size = fraction | ((exponent_field(form, bits) != 0) << form.fraction_bits)
    return -size if (bits >> (form.bits - 1)) & 1 else size


@inline
def exponent(form: Format, bits: int) -> int:
    return max(exponent_field(form, bits), 1) - bias(form) if mantissa(form, bits) else NO_EXPONENT


@inline
def is_finite(form: Format, bits: int) -> bool:
    return exponent_field(form, bits) <= 2 * bias(form)


@inline
def cut(value: int, dropped: int) -> int:
    """Drop low bits, towards zero."""
    return -(-value >> dropped) if value < 0 else value >> dropped


@inline
def rounded(form: Format, total: int, unit: int) -> int:
    """The bits of  total * 2 ** unit.  A float is cut short, and a half is rounded to the nearest even."""
    size, unit = max(total, -total) << 24, unit - 24  # so that bits are only ever dropped
    power = max(highest(size) + unit, 1 - bias(form))
    dropped = power - form.fraction_bits - unit
    if form.bits == 16 and size:
        size += (1 << (dropped - 1)) - 1 + ((size >> dropped) & 1)
    if not size >> dropped:
        return 0
    bits = ((power + bias(form) - 1) << form.fraction_bits) + (size >> dropped)
    return min(bits, (2 * bias(form) + 1) << form.fraction_bits) | ((total < 0) << (form.bits - 1))


@outline
def unpack(m: Machine, op: Op, first: int, planes: int, bits: int, places: Array[int], matrix: Array[int]) -> None:
    for element in range(planes * 32 // bits):
        words = plane(m.warp.registers, op, first + element * bits // 32)
        for lane in range(32):
            matrix[places[32 * element + lane]] = words[lane] >> (element * bits % 32)


@inline
def multiply(m: Machine, op: Op, product: FragmentProduct) -> bool:
    """`wide/products.py` in integers. It leaves infinities and NaNs to that."""
    factor, total, rows = product.factor, product.total, product.m + product.n
    mantissas = cast(Array[int], m.scratch)
    exponents = cast(Array[int], cast(int, mantissas) + 8 * MOST_ROWS * DEPTH)
    sums = cast(Array[int], cast(int, exponents) + 8 * MOST_ROWS * DEPTH)
    for index in range(product.steps * rows * DEPTH):
        mantissas[index] = 0
    first = RESULT + product.total_planes
    unpack(m, op, first, product.factor_planes, factor.bits, product.factor_places, mantissas)
    unpack(m, op, first + product.factor_planes, product.total_planes, total.bits, product.total_places, sums)
    for index in range(product.steps * rows * DEPTH):
        bits = mantissas[index]
        if not is_finite(factor, bits):
            return False
        mantissas[index], exponents[index] = mantissa(factor, bits), exponent(factor, bits)
    lift = KEPT_BITS - 2 * factor.fraction_bits
    for step in range(product.steps):
        for row in range(product.m):
            for column in range(product.n):
                a, b = (step * rows + row) * DEPTH, (step * rows + product.m + column) * DEPTH
                bits = sums[row * product.n + column]
                if not is_finite(total, bits):
                    return False
                largest = exponent(total, bits)
                for k in range(DEPTH):
                    largest = max(largest, exponents[a + k] + exponents[b + k])
                added = cut(mantissa(total, bits) << (KEPT_BITS - total.fraction_bits), largest - exponent(total, bits))
                for k in range(DEPTH):
                    term = (mantissas[a + k] * mantissas[b + k]) << lift
                    added += cut(term, largest - exponents[a + k] - exponents[b + k])
                sums[row * product.n + column] = rounded(total, added, largest - KEPT_BITS)
    for element in range(product.total_planes * 32 // total.bits):
        words = cast(int, plane(m.warp.registers, op, RESULT + element * total.bits // 32))
        for lane in range(32):
            bits = sums[product.total_places[32 * element + lane]]
            write_item(words + 4 * lane + element * total.bits % 32 // 8, total.bits // 8, bits)
    return True


@outline
def run_planned(m: Machine, op: Op) -> bool:
    """For a whole warp, at an op whose `target` is a plan. It counts as many instructions as it would in Python."""
    is_move = op.width != 0
    if (
        move_fragment(m, op, cast(FragmentMove, op.target))
        if is_move
        else multiply(m, op, cast(FragmentProduct, op.target))
    ):
        m.instructions += PYTHON_OP_COST
        return True
    return False
