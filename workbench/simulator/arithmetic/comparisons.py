"""`setp` and `set`."""

import operator
from collections.abc import Callable

from .bitwise import LOGIC
from .floats import admitted
from .formats import FORMATS, is_nan, widen
from .lanes import Lanes, bits, join
from .table import BITS, SIGNED, UNSIGNED, Form, instruction

_Tests = dict[str, Callable[[Lanes, Lanes], Lanes]]

_EQUALITIES: _Tests = {"eq": operator.eq, "ne": lambda a, b: (a < b) | (a > b)}
_ORDERS: _Tests = {**_EQUALITIES, "lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_UNSIGNED_ORDERS: _Tests = {**_ORDERS, "lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_FLOAT_ORDERS: _Tests = {
    **_ORDERS,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(is_nan(a) | is_nan(b)),
    "nan": lambda a, b: is_nan(a) | is_nan(b),
}
_TESTS = _UNSIGNED_ORDERS | _FLOAT_ORDERS


def set_predicates(form: Form, a: Lanes, b: Lanes, c: Lanes | None = None) -> list[Lanes]:
    """A second output is for the high half of a packed type, and otherwise for the opposite outcome."""
    outcomes = _outcomes(form, a, b)
    return [_combined(form, outcome, c) for outcome in [*outcomes, ~outcomes[0]][: len(form.outputs)]]


def set_value(form: Form, a: Lanes, b: Lanes, c: Lanes | None = None) -> Lanes:
    """True is 1.0 in a float, and all ones in an integer."""
    outcomes = _outcomes(form, a, b)
    limits = FORMATS.get(form.outputs[0].removesuffix("x2"))
    true = a.constant(limits.one if limits else -1, f"b{bits(form.outputs[0]) // len(outcomes)}")
    return join([_combined(form, outcome, c).select(true, 0) for outcome in outcomes])


def _outcomes(form: Form, a: Lanes, b: Lanes) -> list[Lanes]:
    test, element = form.pick(_TESTS), a.type.removesuffix("x2")
    assert test
    if element not in FORMATS:
        return [test(a, b)]
    pairs = zip(a.split(element), b.split(element))
    return [test(widen(admitted(form, x)), widen(admitted(form, y))) for x, y in pairs]


def _combined(form: Form, outcome: Lanes, c: Lanes | None) -> Lanes:
    combine = form.pick(LOGIC)
    return combine(outcome, c) if combine and c is not None else outcome


_NUMBERS = "u32 s32 f32"
_SOURCES = [  # types, their tests, the optional modifier, and what `set` can make of them
    (BITS, _EQUALITIES, "", f"{_NUMBERS} f16 bf16"),
    (SIGNED, _ORDERS, "", f"{_NUMBERS} f16 bf16"),
    (UNSIGNED, _UNSIGNED_ORDERS, "", f"{_NUMBERS} f16 bf16"),
    ("f64", _FLOAT_ORDERS, "", f"{_NUMBERS} f16 bf16"),
    ("f32", _FLOAT_ORDERS, "{.ftz}", f"{_NUMBERS} f16 bf16"),
    ("f16", _FLOAT_ORDERS, "{.ftz}", "u16 s16 u32 s32 f16 bf16"),
    ("bf16", _FLOAT_ORDERS, "", "u16 s16 u32 s32 bf16"),
    ("f16x2", _FLOAT_ORDERS, "{.ftz}", "u32 s32 f16x2"),
    ("bf16x2", _FLOAT_ORDERS, "", "u32 s32 bf16x2"),
]
for _types, _tests, _option, _results in _SOURCES:
    for _logic, _inputs in (("", "T, T"), (".BOOL", "T, T, pred")):
        _modifiers, _choices = f"TEST{_logic}{_option}", {"TEST": _tests, "BOOL": LOGIC, "T": _types}
        instruction(f"set.{_modifiers}.D.T  D, {_inputs}", D=_results, **_choices)(set_value)
        instruction(f"setp.{_modifiers}.T  pred, {_inputs}", **_choices)(set_predicates)
        instruction(f"setp.{_modifiers}.T  pred|pred, {_inputs}", **_choices)(set_predicates)
