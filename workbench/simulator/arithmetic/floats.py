"""Floating-point arithmetic that is exactly specified. A handler runs in its form's rounding mode."""

from collections.abc import Callable
from functools import wraps

from . import formats
from .formats import FORMATS, is_nan, magnitude, replaced, sign, widen
from .lanes import Lanes
from .table import BFLOATS, HALVES, ROUNDINGS, Form, instruction, pairwise

_INVALID_F64 = 0xFFF8 << 48  # what an operation makes of operands that are not NaN themselves
_QUIET_F64 = 1 << 51
_OUT_OF_BOUNDS_NAN = 0x7FF7  # what a tensor copy can fill with
_NAN_PRIORITY = {"fma": (1, 2, 0), "mad": (1, 2, 0), "div": (0, 1)}  # of operands; otherwise the last comes first
# What to scale the operands by for twice the result. Sums are missing because tiny ones are exact.
_DOUBLING = {"mul": (2, 1), "fma": (2, 1, 2), "mad": (2, 1, 2), "div": (2, 1), "rcp": (0.5,)}


def floating(meaning: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Lets a meaning see only f32 or f64, by seeing to packed and narrow types, NaN, `.ftz`, `.sat` and `.relu`."""

    @pairwise
    @wraps(meaning)
    def apply(form: Form, *inputs: Lanes) -> Lanes:
        type_name, operands = inputs[0].type, [widen(admitted(form, x)) for x in inputs]
        result = _rounded(meaning(form, *operands), type_name)
        factors = _DOUBLING.get(form.name)
        if factors and "ftz" in form and type_name != "f64":
            doubled = meaning(form, *(x * factor for x, factor in zip(operands, factors)))
            result = formats.flushed_if_tiny(result, _rounded(doubled, type_name))
        payloads = [inputs[k] for k in _NAN_PRIORITY.get(form.name, range(len(inputs))[::-1])]
        return limited(form, admitted(form, _with_nan(result, *payloads)))

    return apply


def admitted(form: Form, x: Lanes) -> Lanes:
    """`.ftz` does nothing to f64."""
    return formats.flushed(x) if "ftz" in form and x.type != "f64" else x


def limited(form: Form, x: Lanes) -> Lanes:
    limit = form.pick({"sat": formats.saturated, "relu": formats.rectified})
    return limit(x) if limit else x


def _rounded(x: Lanes, type_name: str) -> Lanes:
    return x if x.type == type_name else formats.narrow(x, type_name)


def _with_nan(result: Lanes, *inputs: Lanes) -> Lanes:
    """Gives NaN the GPU's bits. Only f64 passes a payload on, from the first of these that has one."""
    if result.type != "f64":
        return formats.canonical(result)
    nan = result.constant(_INVALID_F64, "s64")
    for x in reversed(inputs):
        nan = is_nan(x).select(x.signed, nan)
    return replaced(result, is_nan(result), nan | _QUIET_F64)


@instruction("OP{.RND}{.ftz}{.sat}.T  T, T, T", OP="add sub mul", RND=ROUNDINGS, T="f32")
@instruction("OP{.RND}.T  T, T, T", OP="add sub mul", RND=ROUNDINGS, T="f64")
@instruction("OP{.rn}{.ftz}{.sat}.T  T, T, T", OP="add sub mul", T=HALVES)
@instruction("OP{.rn}.T  T, T, T", OP="add sub mul", T=BFLOATS)
@floating
def combine(form: Form, a: Lanes, b: Lanes) -> Lanes:
    """f32 has over twice the precision of the narrow types, so rounding twice does them no harm."""
    return {"add": Lanes.__add__, "sub": Lanes.__sub__, "mul": Lanes.__mul__}[form.name](a, b)


@instruction("OP.RND{.ftz}{.sat}.T  T, T, T, T", OP="fma mad", RND=ROUNDINGS, T="f32")
@instruction("OP.RND.T  T, T, T, T", OP="fma mad", RND=ROUNDINGS, T="f64")
@floating
def multiply_add(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a.call("fma", b, c)


@instruction("fma.rn{.ftz}{.LIMIT}.T  T, T, T, T", LIMIT="sat relu", T=HALVES)
@instruction("fma.rn{.relu}.T  T, T, T, T", T=BFLOATS)
@floating
def multiply_add_narrow(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """The product is exact, and a sum that is not is made odd, so that narrowing it rounds correctly."""
    if form.types[0].startswith("bf16"):
        a, b, c = (x.to("f64") for x in (a, b, c))
    product = a * b
    total = product + c
    from_c = total - product
    error = (product - (total - from_c)) + (c - from_c)
    truncated = total.signed - ((total.signed ^ error.signed) < 0).to(f"s{total.bits}")
    return replaced(total, abs(error) > 0, truncated | 1)


@instruction("fma.rn.oob{.LIMIT}.T  T, T, T, T", LIMIT="sat relu", T=HALVES)
@instruction("fma.rn.oob{.relu}.T  T, T, T, T", T=BFLOATS)
@pairwise
def multiply_add_in_bounds(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    is_outside = (magnitude(a) == _OUT_OF_BOUNDS_NAN) | (magnitude(b) == _OUT_OF_BOUNDS_NAN)
    return is_outside.select(0, multiply_add_narrow(form, a, b, c))


@instruction("div.RND{.ftz}.T  T, T, T", RND=ROUNDINGS, T="f32")
@instruction("div.RND.T  T, T, T", RND=ROUNDINGS, T="f64")
@floating
def divide(form: Form, a: Lanes, b: Lanes) -> Lanes:
    return a / b


@instruction("rcp.RND{.ftz}.T  T, T", RND=f"{ROUNDINGS} approx", T="f32")
@instruction("rcp.RND{.ftz}.T  T, T", RND=ROUNDINGS, T="f64")
@floating
def reciprocal(form: Form, a: Lanes) -> Lanes:
    return 1 / a


@instruction("sqrt.RND{.ftz}.T  T, T", RND=f"{ROUNDINGS} approx", T="f32")
@instruction("sqrt.RND.T  T, T", RND=ROUNDINGS, T="f64")
@floating
def square_root(form: Form, a: Lanes) -> Lanes:
    return a.call("sqrt")


@instruction("OP{.ftz}.T  T, T", OP="abs neg", T=f"f32 {HALVES}")
@instruction("OP.T  T, T", OP="abs neg", T=f"f64 {BFLOATS}")
@pairwise
def change_sign(form: Form, a: Lanes) -> Lanes:
    a = admitted(form, a)
    result = magnitude(a) if form.name == "abs" else a.signed ^ FORMATS[a.type].sign
    return _with_nan(result.view(a.type), a)


@instruction("copysign.T  T, T, T", T="f32 f64")
def copy_sign(form: Form, a: Lanes, b: Lanes) -> Lanes:
    return sign(a) | magnitude(b)


@instruction("OP{.ftz}{.NaN}.T  T, T, T", OP="min max", T=f"f32 {HALVES}")
@instruction("OP{.NaN}.T  T, T, T", OP="min max", T=BFLOATS)
@instruction("OP.T  T, T, T", OP="min max", T="f64")
@pairwise
def extreme(form: Form, a: Lanes, b: Lanes) -> Lanes:
    a, b = admitted(form, a), admitted(form, b)
    a_wins = _rank(a) < _rank(b) if form.name == "min" else _rank(a) > _rank(b)
    takes_a = is_nan(a) | (a_wins & ~is_nan(b)) if "NaN" in form else is_nan(b) | (a_wins & ~is_nan(a))
    return _with_nan(takes_a.select(a, b), b, a)


@instruction("OP{.ftz}{.NaN}.xorsign.abs.T  T, T, T", OP="min max", T=f"f32 {HALVES}")
@instruction("OP{.NaN}.xorsign.abs.T  T, T, T", OP="min max", T=BFLOATS)
@pairwise
def extreme_magnitude(form: Form, a: Lanes, b: Lanes) -> Lanes:
    size = extreme(form, magnitude(a).view(a.type), magnitude(b).view(b.type))
    return replaced(size, ~is_nan(size), size.signed | (sign(a) ^ sign(b)))


def _rank(x: Lanes) -> Lanes:
    """An integer that orders numbers, with -0 below +0."""
    return formats.is_negative(x).select(~magnitude(x), magnitude(x))


@instruction("testp.CLASS.T  pred, T", CLASS="finite infinite number notanumber normal subnormal", T="f32 f64")
def classify(form: Form, a: Lanes) -> Lanes:
    size, limits = magnitude(a), FORMATS[a.type]
    is_subnormal = (size != 0) & (size < limits.smallest_normal)
    classes = {
        "finite": size < limits.infinity,
        "infinite": size == limits.infinity,
        "number": size <= limits.infinity,
        "notanumber": size > limits.infinity,
        "normal": (size < limits.infinity) & ~is_subnormal,  # zero counts
        "subnormal": is_subnormal,
    }
    return next(holds for name, holds in classes.items() if name in form)
