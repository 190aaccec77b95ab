"""Logic, shifts, bit fields and byte permutations."""

import operator
from collections.abc import Callable

from .lanes import Lanes, join
from .table import BITS, INTEGERS, Form, instruction

LOGIC: dict[str, Callable[[Lanes, Lanes], Lanes]] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}

_LONG_BITS = "b32 b64"
_LONG_INTEGERS = "s32 u32 s64 u64"
_MODES = "clamp wrap"
_PERMUTATIONS = {  # the selector that each value of the two low bits stands for
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@instruction("OP.T  T, T, T", OP=LOGIC, T=f"pred {BITS}")
def logic(form: Form, a: Lanes, b: Lanes) -> Lanes:
    return LOGIC[form.name](a, b)


@instruction("not.T  T, T", T=f"pred {BITS}")
def invert(form: Form, a: Lanes) -> Lanes:
    return ~a


@instruction("cnot.T  T, T", T=BITS)
def is_zero(form: Form, a: Lanes) -> Lanes:
    return (a == 0).to(a.type)


@instruction("lop3.T  T, T, T, T, u8", T="b32")
def look_up(form: Form, a: Lanes, b: Lanes, c: Lanes, table: Lanes) -> Lanes:
    entries = [(table.to("s32") << (31 - index)) >> 31 for index in range(8)]
    for chooser in (c, b, a):
        entries = [_blend(chooser, one, zero) for zero, one in zip(entries[::2], entries[1::2])]
    return entries[0]


@instruction("lop3.BOOL.T  T|pred, T, T, T, u8, pred", BOOL="and or", T="b32")
def look_up_and_test(form: Form, a: Lanes, b: Lanes, c: Lanes, table: Lanes, q: Lanes) -> list[Lanes]:
    result = look_up(form, a, b, c, table)
    return [result, LOGIC["and" if "and" in form else "or"](result != 0, q)]


@instruction("shl.T  T, T, u32", T=BITS)
def shift_left(form: Form, a: Lanes, count: Lanes) -> Lanes:
    return a << count


@instruction("shr.T  T, T, u32", T=f"{BITS} {INTEGERS}")
def shift_right(form: Form, a: Lanes, count: Lanes) -> Lanes:
    return a >> count


@instruction("shf.WAY.MODE.T  T, T, T, u32", WAY="l r", MODE=_MODES, T="b32")
def funnel_shift(form: Form, low: Lanes, high: Lanes, count: Lanes) -> Lanes:
    count = bounded_count(form, count)
    return (high << count) | (low >> (32 - count)) if "l" in form else (high << (32 - count)) | (low >> count)


@instruction("popc.T  u32, T", T=_LONG_BITS)
def count_ones(form: Form, a: Lanes) -> Lanes:
    return a.call("ctpop")


@instruction("clz.T  u32, T", T=_LONG_BITS)
def count_leading_zeros(form: Form, a: Lanes) -> Lanes:
    return a.leading_zeros()


@instruction("brev.T  T, T", T=_LONG_BITS)
def reverse(form: Form, a: Lanes) -> Lanes:
    return a.call("bitreverse")


@instruction("bfind{.shiftamt}.T  u32, T", T=_LONG_INTEGERS)
def find_highest(form: Form, a: Lanes) -> Lanes:
    a = (a < 0).select(~a, a)
    zeros = a.leading_zeros()
    return (a == 0).select(-1, zeros if "shiftamt" in form else a.bits - 1 - zeros)


@instruction("fns.T  T, T, u32, s32", T="b32")
def find_nth(form: Form, mask: Lanes, base: Lanes, offset: Lanes) -> Lanes:
    # Searching down is searching up in the mirror image.
    down = offset < 0
    start = down.select(31 - base, base)
    candidates = (down.select(reverse(form, mask), mask) >> start) << start
    rank = abs(offset).unsigned
    position = base.like(0)
    for step in (16, 8, 4, 2, 1):
        is_beyond = (candidates & _ones(position + step)).call("ctpop") < rank
        position = is_beyond.select(position + step, position)
    found = (candidates.call("ctpop") < rank).select(-1, down.select(31 - position, position))
    found = (rank == (1 << 31)).select(0, found)  # the GPU cannot negate this offset
    return (offset == 0).select(mask.bit(base).select(base, -1), found)


@instruction("bfe.T  T, T, u32, u32", T=_LONG_INTEGERS)
def extract_field(form: Form, a: Lanes, start: Lanes, length: Lanes) -> Lanes:
    start, length = _field(a, start, length)
    return _extended(a >> start, length)


@instruction("bfi.T  T, T, T, u32, u32", T=_LONG_BITS)
def insert_field(form: Form, field: Lanes, into: Lanes, start: Lanes, length: Lanes) -> Lanes:
    start, length = _field(into, start, length)
    return _blend(_ones(length.to(into.type)) << start, field << start, into)


@instruction("szext.MODE.T  T, T, u32", MODE=_MODES, T="s32 u32")
def extend(form: Form, a: Lanes, length: Lanes) -> Lanes:
    return _extended(a, bounded_count(form, length))


@instruction("bmsk.MODE.T  T, u32, u32", MODE=_MODES, T="b32")
def make_mask(form: Form, start: Lanes, length: Lanes) -> Lanes:
    return _ones(bounded_count(form, length)) << bounded_count(form, start)


@instruction("prmt.T{.MODE}  T, T, T, T", T="b32", MODE=_PERMUTATIONS)
def permute(form: Form, a: Lanes, b: Lanes, selector: Lanes) -> Lanes:
    if selectors := form.pick(_PERMUTATIONS):
        choice = selector & 3
        selector = sum(((choice == k).select(a.like(each), 0) for k, each in enumerate(selectors)), start=a.like(0))
    picked = []
    for start in range(0, 16, 4):
        word = selector.bit(start + 2).select(b, a)
        byte = (word >> (((selector >> start) & 3) * 8)).to("s8")
        picked.append(selector.bit(start + 3).select(byte >> 7, byte))
    return join(picked)


def bounded_count(form: Form, count: Lanes) -> Lanes:
    """A count of bits after `.clamp` or `.wrap`."""
    return count.min(32) if "clamp" in form else count & 31


def _field(word: Lanes, start: Lanes, length: Lanes) -> tuple[Lanes, Lanes]:
    """Only a byte of each counts, says the manual; but for 64 bits the GPU uses all."""
    return (start & 0xFF, length & 0xFF) if word.bits == 32 else (start, length)


def _ones(count: Lanes) -> Lanes:
    return ~(count.like(-1) << count)


def _blend(mask: Lanes, ones: Lanes, zeros: Lanes) -> Lanes:
    return zeros ^ ((ones ^ zeros) & mask)


def _extended(a: Lanes, length: Lanes) -> Lanes:
    """The low bits of `a`, extended as its type says."""
    spare = a.bits - length.min(a.bits)
    return (a << spare) >> spare
