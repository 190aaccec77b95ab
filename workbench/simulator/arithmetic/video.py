"""The video instructions, on parts of 32-bit words.

The parser moves what is written on an operand into the opcode: `.@1b0` for `a.b0`, and `.@1neg` for `-a`.
Current GPUs have no scalar ones. Where the code that ptxas puts in their place departs from the manual, so does this.
"""

import itertools
import operator
from collections.abc import Callable, Iterable

from .bitwise import bounded_count
from .lanes import Lanes, join, resized
from .table import Form, instruction

_Operations = dict[str, Callable[[Lanes, Lanes], Lanes]]

_SECONDARY: _Operations = {"add": operator.add, "min": Lanes.min, "max": Lanes.max}
_ARITHMETIC: _Operations = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vabsdiff": lambda a, b: abs(a - b),
    "vmin": Lanes.min,
    "vmax": Lanes.max,
}
_SHIFTS: _Operations = {"vshl": operator.lshift, "vshr": operator.rshift}
_AVERAGE: _Operations = {"vavrg": lambda a, b: (a + b + (a + b >= 0).to(a.type)) >> 1}
_TESTS: _Operations = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_WIDTHS = {"b": 8, "h": 16}
_WORDS = "u32 s32"


def _selectors(position: int, parts: Iterable[str]) -> list[str]:
    return [f"@{position}{part}" for part in parts]


def _scalar_choices() -> dict[str, Iterable[str]]:
    parts = ("b0", "b1", "b2", "b3", "h0", "h1")
    selectors = {name: _selectors(position, parts) for position, name in enumerate(("DSEL", "ASEL", "BSEL"))}
    return {"D": _WORDS, "A": _WORDS, "B": _WORDS, "TEST": _TESTS, "THEN": _SECONDARY, **selectors}


def _simd_choices(letter: str, count: int) -> dict[str, Iterable[str]]:
    """A source picks each field from either register. The destination lists the fields that it wants."""
    digits = "76543210"[-2 * count :]
    picks = [letter + "".join(pick) for pick in itertools.product(digits, repeat=count)]
    masks = [letter + "".join(mask) for n in range(count) for mask in itertools.combinations(digits[count:], n + 1)]
    selectors = {"DSEL": _selectors(0, masks), "ASEL": _selectors(1, picks), "BSEL": _selectors(2, picks)}
    return {"D": _WORDS, "A": _WORDS, "B": _WORDS, "TEST": _TESTS, **selectors}


_SCALAR, _HALVES, _BYTES = _scalar_choices(), _simd_choices("h", 2), _simd_choices("b", 4)


@instruction("OP.D.A.B{.sat}{.ASEL}{.BSEL}  D, A, B", OP=_ARITHMETIC, **_SCALAR)
@instruction("OP.D.A.B{.sat}{.THEN}{.ASEL}{.BSEL}  D, A, B, D", OP=_ARITHMETIC, **_SCALAR)
@instruction("OP.D.A.B{.sat}.DSEL{.ASEL}{.BSEL}  D, A, B, D", OP=_ARITHMETIC, **_SCALAR)
def scalar_arithmetic(form: Form, a: Lanes, b: Lanes, c: Lanes | None = None) -> Lanes:
    result, target = _ARITHMETIC[form.name](_part(form, 1, a), _part(form, 2, b)), form.outputs[0]
    if "sat" in form and (selector := _selector(form, 0)):  # Quirk: a negative result counts as too large.
        result = result.unsigned.saturate(resized(target, _WIDTHS[selector[0]]))
    elif "sat" in form:  # Quirk: there is no upper limit for u32.
        result = result.saturate(target) if target == "s32" else result.max(0)
    return _finished(form, _low_word(result) if form.name in ("vadd", "vsub") else result, c)


@instruction("OP.D.A.u32{.sat}.MODE{.ASEL}{.BSEL}  D, A, u32", OP=_SHIFTS, MODE="clamp wrap", **_SCALAR)
@instruction("OP.D.A.u32{.sat}.MODE{.THEN}{.ASEL}{.BSEL}  D, A, u32, D", OP=_SHIFTS, MODE="clamp wrap", **_SCALAR)
@instruction("OP.D.A.u32{.sat}.MODE.DSEL{.ASEL}{.BSEL}  D, A, u32, D", OP=_SHIFTS, MODE="clamp wrap", **_SCALAR)
def scalar_shift(form: Form, a: Lanes, b: Lanes, c: Lanes | None = None) -> Lanes:
    result = _SHIFTS[form.name](_part(form, 1, a), bounded_count(form, _part(form, 2, b)))
    if "sat" in form:  # Quirk: from 34 bits to a whole word, whatever the destination.
        result = _low_word(((result << 30) >> 30).saturate(form.outputs[0]))
    return _finished(form, result, c)


@instruction("vset.A.B.TEST{.ASEL}{.BSEL}  u32, A, B", **_SCALAR)
@instruction("vset.A.B.TEST{.THEN}{.ASEL}{.BSEL}  u32, A, B, u32", **_SCALAR)
@instruction("vset.A.B.TEST.DSEL{.ASEL}{.BSEL}  u32, A, B, u32", **_SCALAR)
def scalar_comparison(form: Form, a: Lanes, b: Lanes, c: Lanes | None = None) -> Lanes:
    outcome = _compared(form, _part(form, 1, a), _part(form, 2, b))
    return _finished(form, outcome, None if c is None else c.view(a.type))


_MAD = {"SCALE": "shr7 shr15", "NEGA": "@1neg", "NEGB": "@2neg", "NEGC": "@3neg", **_SCALAR}


@instruction("vmad.D.A.B{.sat}{.SCALE}{.NEGA}{.ASEL}{.NEGB}{.BSEL}  D, A, B, D", **_MAD)
@instruction("vmad.D.A.B{.sat}{.SCALE}{.ASEL}{.BSEL}.NEGC  D, A, B, D", **_MAD)
@instruction("vmad.D.A.B{.sat}{.SCALE}.NEGA{.ASEL}.NEGB{.BSEL}.NEGC  D, A, B, D", **_MAD)
@instruction("vmad.D.A.B.po{.sat}{.SCALE}{.ASEL}{.BSEL}  D, A, B, D", **_MAD)
def multiply_add(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    negates_product = ("@1neg" in form) != ("@2neg" in form)
    is_signed = a.is_signed or b.is_signed or negates_product or "@3neg" in form
    product = _low_word(_part(form, 1, a)) * _low_word(_part(form, 2, b))  # Quirk: whole words are all signed.
    addend = _low_word(c)
    total = (-product if negates_product else product) + (-addend if "@3neg" in form else addend) + int("po" in form)
    if scale := form.pick({"shr7": 7, "shr15": 15}):
        total = ((total if is_signed else total.unsigned) >> scale).signed
    return total.saturate("s32" if is_signed else "u32") if "sat" in form else total


_SIMD_SYNTAX = "OP.D.A.B{.THEN}{.DSEL}{.ASEL}{.BSEL}  D, A, B, D"


@instruction(_SIMD_SYNTAX, OP=[f"{name}2" for name in _ARITHMETIC | _AVERAGE], THEN="sat add", **_HALVES)
@instruction(_SIMD_SYNTAX, OP=[f"{name}4" for name in _ARITHMETIC | _AVERAGE], THEN="sat add", **_BYTES)
@instruction("vset2.A.B.TEST{.add}{.DSEL}{.ASEL}{.BSEL}  u32, A, B, u32", **_HALVES)
@instruction("vset4.A.B.TEST{.add}{.DSEL}{.ASEL}{.BSEL}  u32, A, B, u32", **_BYTES)
def simd(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    name, count = form.name[:-1], int(form.name[-1])
    field = resized(c.type, 32 // count)

    def fields(position: int, default: range) -> list[int]:
        selector = _selector(form, position)
        return [int(digit) for digit in reversed(selector[1:])] if selector else list(default)

    def sources(type_name: str) -> list[Lanes]:
        return [part.to("s32") for word in (a, b) for part in word.split(resized(type_name, 32 // count))]

    left, right = sources(a.type), sources(b.type)
    pairs = [(left[i], right[j]) for i, j in zip(fields(1, range(count)), fields(2, range(count, 2 * count)))]
    results = [_compared(form, *pair) if name == "vset" else (_ARITHMETIC | _AVERAGE)[name](*pair) for pair in pairs]
    if "sat" in form:
        results = [result.saturate(field) for result in results]
    wanted = fields(0, range(count))
    if "add" in form:
        return sum((results[k] for k in wanted), start=c)
    return join([results[k].to(field) if k in wanted else old for k, old in enumerate(c.split(field))])


def _selector(form: Form, position: int) -> str:
    """Such as "b0", or "" for the whole word."""
    return next((word[2:] for word in form.modifiers if word.startswith((f"@{position}b", f"@{position}h"))), "")


def _part(form: Form, position: int, x: Lanes) -> Lanes:
    if selector := _selector(form, position):
        x = x.split(resized(x.type, _WIDTHS[selector[0]]))[int(selector[1])]
    return x.to("s64")


def _compared(form: Form, a: Lanes, b: Lanes) -> Lanes:
    test = form.pick(_TESTS)
    assert test
    return test(a, b).to(a.type)


def _finished(form: Form, result: Lanes, c: Lanes | None) -> Lanes:
    """Combines a scalar result with `c`, or merges it into `c`."""
    secondary, selector = form.pick(_SECONDARY), _selector(form, 0)
    if c is None or not (secondary or selector):
        return result
    if secondary:
        return secondary(result.view(resized(c.type, 64)), c.resize(64))
    field = f"u{_WIDTHS[selector[0]]}"
    merged = result.split(field)[1 if selector == "h1" else 0]  # Quirk: the high half comes from the high half.
    return join([merged if k == int(selector[1]) else old for k, old in enumerate(c.split(field))])


def _low_word(x: Lanes) -> Lanes:
    return x.to("s32").to("s64")
