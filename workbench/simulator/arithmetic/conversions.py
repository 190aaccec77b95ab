"""`cvt`."""

from . import formats
from .formats import is_nan, narrow, widen
from .lanes import Lanes, bits, integer_range, join
from .table import INTEGERS, ROUNDINGS, Form, instruction

_INTEGERS = f"s8 u8 {INTEGERS}"
_FLOATS = "f16 bf16 f32 f64"
_FP8_PAIRS = "e4m3x2 e5m2x2"
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@instruction("cvt{.sat}.D.A  D, A", D=_INTEGERS, A=_INTEGERS)
def integer_from_integer(form: Form, a: Lanes) -> Lanes:
    return (a.saturate(form.outputs[0]) if "sat" in form else a).to(form.outputs[0])


@instruction("cvt.RND{.ftz}{.sat}.D.A  D, A", RND=_TO_WHOLE, D=_INTEGERS, A=_FLOATS)
def integer_from_float(form: Form, a: Lanes) -> Lanes:
    target = form.outputs[0]
    low, high = integer_range(target)
    x = _whole(form, _source(form, a))
    too_large = x >= high + 1
    result = too_large.select(high, too_large.select(0, x.max(low)).to(target))
    return is_nan(x).select(1 << bits(target) - 1 if a.type == "f64" or bits(target) == 64 else 0, result)


@instruction("cvt.RND{.ftz}{.sat}.D.A  D, A", RND=ROUNDINGS, D=_FLOATS, A=_INTEGERS)
def float_from_integer(form: Form, a: Lanes) -> Lanes:
    target = form.outputs[0]
    if target in ("f32", "f64"):
        return _finished(form, (a == 0).select(0, a.to(target)))  # the host's way can give -0 when rounding down
    if a.bits == 64:  # f64 must hold it exactly, so the low bits of a large number are folded into one
        a = (abs(a).unsigned >> 53 != 0).select((a | (a & 0x7FF) + 0x7FF) & ~0x7FF, a)
    return _finished(form, narrow((a == 0).select(0, a.to("f64")), target, _rounding(form)))


@instruction("cvt{.RND}{.ftz}{.sat}.D.A  D, A", RND=[*ROUNDINGS.split(), *_TO_WHOLE], D=_FLOATS, A=_FLOATS)
@instruction("cvt.RND{.relu}{.satfinite}.D.A  D, A", RND="rn rz", D="f16 bf16 tf32", A="f32")
@instruction("cvt.rna{.satfinite}.D.A  D, A", D="tf32", A="f32")
def float_from_float(form: Form, a: Lanes) -> Lanes:
    return _converted(form, a, form.outputs[0])


@instruction("cvt.RND{.relu}{.satfinite}.D.A  D, A, A", RND="rn rz", D="f16x2 bf16x2", A="f32")
@instruction("cvt.rn.satfinite{.relu}.D.A  D, A, A", D=_FP8_PAIRS, A="f32")
def pair_from_floats(form: Form, high: Lanes, low: Lanes) -> Lanes:
    return join([_converted(form, x, form.outputs[0].removesuffix("x2")) for x in (low, high)])


@instruction("cvt.rn.satfinite{.relu}.D.A  D, A", D=_FP8_PAIRS, A="f16x2")
@instruction("cvt.rn{.relu}.D.A  D, A", D="f16x2", A=_FP8_PAIRS)
def pair_from_pair(form: Form, a: Lanes) -> Lanes:
    low, high = a.split(a.type.removesuffix("x2"))
    return pair_from_floats(form, high, low)


@instruction("cvt.pack.sat.D.A  u32, A, A", D="s16 u16", A="s32")
@instruction("cvt.pack.sat.D.A.C  u32, A, A, C", D="s2 u2 s4 u4 s8 u8", A="s32", C="b32")
def pack_integers(form: Form, high: Lanes, low: Lanes, rest: Lanes | None = None) -> Lanes:
    field = form.types[0]
    width = bits(field)
    high, low = (x.saturate(field) & (1 << width) - 1 for x in (high, low))
    pair = high << width | low
    return pair if rest is None else rest << 2 * width | pair


def _converted(form: Form, a: Lanes, target: str) -> Lanes:
    x = _whole(form, _source(form, a))
    if target not in ("f32", "f64"):
        return _finished(form, narrow(x, target, _rounding(form), finite="satfinite" in form))
    result = x.to(target)
    return _finished(form, formats.canonical(result) if target == "f32" and a.type != "f64" else result)


def _source(form: Form, a: Lanes) -> Lanes:
    """In `cvt`, `.ftz` applies only to f32."""
    return widen(formats.flushed(a) if "ftz" in form and a.type == "f32" else a)


def _whole(form: Form, x: Lanes) -> Lanes:
    intrinsic = form.pick(_TO_WHOLE)
    return x.call(intrinsic) if intrinsic else x


def _rounding(form: Form) -> str:
    return next((mode for mode in ("rz", "rm", "rp", "rna") if mode in form), "rn")


def _finished(form: Form, x: Lanes) -> Lanes:
    if "ftz" in form and x.type == "f32":
        x = formats.flushed(x)
    if "relu" in form:
        x = formats.rectified(x)
    return formats.saturated(x) if "sat" in form else x
