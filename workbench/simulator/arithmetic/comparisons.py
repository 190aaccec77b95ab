"""`setp` and `set`."""

import operator
from collections.abc import Callable

from .bitwise import LOGIC
from .floats import admitted
from .formats import FORMATS, is_nan, widen
from .lanes import Lanes, bits, join
from .table import BFLOATS, BITS, HALVES, SIGNED, UNSIGNED, Form, Meaning, instruction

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


def _enter(meaning: Meaning, opcode: str, outputs: str, tests: _Tests, **choices: str) -> None:
    """A row as it stands, and one that combines the outcome with a predicate."""
    for logic, inputs in (("", "T, T"), (".BOOL", "T, T, pred")):
        syntax = f"{opcode.replace('.TEST', '.TEST' + logic)}  {outputs}, {inputs}"
        instruction(syntax, TEST=tests, BOOL=LOGIC, **choices)(meaning)


for _types, _tests in {BITS: _EQUALITIES, SIGNED: _ORDERS, UNSIGNED: _UNSIGNED_ORDERS, "f64": _FLOAT_ORDERS}.items():
    _enter(set_predicates, "setp.TEST.T", "pred", _tests, T=_types)
    _enter(set_predicates, "setp.TEST.T", "pred|pred", _tests, T=_types)
    _enter(set_value, "set.TEST.D.T", "D", _tests, T=_types, D="u32 s32 f32 f16 bf16")

_enter(set_predicates, "setp.TEST{.ftz}.T", "pred", _FLOAT_ORDERS, T=f"f32 {HALVES}")
_enter(set_predicates, "setp.TEST{.ftz}.T", "pred|pred", _FLOAT_ORDERS, T="f32 f16x2")
_enter(set_predicates, "setp.TEST.T", "pred", _FLOAT_ORDERS, T=BFLOATS)
_enter(set_predicates, "setp.TEST.T", "pred|pred", _FLOAT_ORDERS, T="bf16x2")

_enter(set_value, "set.TEST{.ftz}.D.T", "D", _FLOAT_ORDERS, T="f32", D="u32 s32 f32 f16")
_enter(set_value, "set.TEST{.ftz}.D.T", "D", _FLOAT_ORDERS, T="f16", D="u16 s16 u32 s32 f16")
_enter(set_value, "set.TEST{.ftz}.D.T", "D", _FLOAT_ORDERS, T="f16x2", D="u32 s32 f16x2")
_enter(set_value, "set.TEST.D.T", "D", _FLOAT_ORDERS, T="f32 f16", D="bf16")
_enter(set_value, "set.TEST.D.T", "D", _FLOAT_ORDERS, T="bf16", D="u16 s16 u32 s32 bf16")
_enter(set_value, "set.TEST.D.T", "D", _FLOAT_ORDERS, T="bf16x2", D="u32 s32 bf16x2")
