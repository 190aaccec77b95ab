"""`cvt`."""

from . import formats
from .floats import admitted, limited
from .formats import FORMATS, is_nan, magnitude, narrow, replaced, widen
from .lanes import Lanes, bits, integer_range, join
from .table import INTEGERS, ROUNDINGS, Form, instruction

_INTEGERS = f"s8 u8 {INTEGERS}"
_FP8_PAIRS = "e4m3x2 e5m2x2"
_TF32_PADDING = 13
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@instruction("cvt.D.A  D, A", D=_INTEGERS, A=_INTEGERS)
def integer_from_integer(form: Form, a: Lanes) -> Lanes:
    return (a.saturate(form.outputs[0]) if "sat" in form else a).to(form.outputs[0])


for _target in _INTEGERS.split():  # `.sat` is allowed only where it can matter
    _low, _high = integer_range(_target)
    _wider = [each for each in _INTEGERS.split() if integer_range(each)[0] < _low or integer_range(each)[1] > _high]
    instruction("cvt.sat.D.A  D, A", D=_target, A=_wider)(integer_from_integer)


@instruction("cvt.RND{.ftz}{.sat}.D.A  D, A", RND=_TO_WHOLE, D=_INTEGERS, A="f32")
@instruction("cvt.RND{.sat}.D.A  D, A", RND=_TO_WHOLE, D=_INTEGERS, A="f16 f64")
@instruction("cvt.RND.D.A  D, A", RND=_TO_WHOLE, D=_INTEGERS, A="bf16")
def integer_from_float(form: Form, a: Lanes) -> Lanes:
    target = form.outputs[0]
    low, high = integer_range(target)
    x = _whole(form, _source(form, a))
    too_large = x >= high + 1
    result = too_large.select(high, too_large.select(0, x.max(low)).to(target))
    return is_nan(x).select(1 << (bits(target) - 1) if a.type == "f64" or bits(target) == 64 else 0, result)


@instruction("cvt.RND{.ftz}{.sat}.D.A  D, A", RND=ROUNDINGS, D="f32", A=_INTEGERS)
@instruction("cvt.RND{.sat}.D.A  D, A", RND=ROUNDINGS, D="f16 f64", A=_INTEGERS)
@instruction("cvt.RND.D.A  D, A", RND=ROUNDINGS, D="bf16", A=_INTEGERS)
def float_from_integer(form: Form, a: Lanes) -> Lanes:
    target = form.outputs[0]
    if target in ("f32", "f64"):
        return limited(form, a.to(target))
    if a.bits == 64:  # f64 must hold it exactly, so the low bits of a large number are folded into one
        a = ((abs(a).unsigned >> 53) != 0).select((a | ((a & 0x7FF) + 0x7FF)) & ~0x7FF, a)
    return limited(form, narrow(a.to("f64"), target, form.rounding))


@instruction("cvt{.RND}{.ftz}{.sat}.f32.f32  f32, f32", RND=_TO_WHOLE)
@instruction("cvt{.RND}{.sat}.f64.f64  f64, f64", RND=_TO_WHOLE)
@instruction("cvt{.RND}{.sat}.f16.f16  f16, f16", RND=_TO_WHOLE)
@instruction("cvt{.RND}.bf16.bf16  bf16, bf16", RND=_TO_WHOLE)
@instruction("cvt{.ftz}{.sat}.f64.f32  f64, f32")
@instruction("cvt{.ftz}{.sat}.f32.f16  f32, f16")
@instruction("cvt{.sat}.f64.f16  f64, f16")
@instruction("cvt{.RND}{.ftz}.f32.bf16  f32, bf16", RND=ROUNDINGS)
@instruction("cvt{.RND}.D.bf16  D, bf16", RND=ROUNDINGS, D="f16 f64")
@instruction("cvt{.RND}.bf16.f16  bf16, f16", RND=ROUNDINGS)
@instruction("cvt.RND{.ftz}{.sat}.f32.f64  f32, f64", RND=ROUNDINGS)
@instruction("cvt.RND{.sat}.f16.f64  f16, f64", RND=ROUNDINGS)
@instruction("cvt.RND.bf16.f64  bf16, f64", RND=ROUNDINGS)
@instruction("cvt.RND{.ftz}{.sat}.f16.f32  f16, f32", RND=ROUNDINGS)
@instruction("cvt.RND{.ftz}.bf16.f32  bf16, f32", RND=ROUNDINGS)
@instruction("cvt.RND{.relu}{.satfinite}.D.f32  D, f32", RND="rn rz", D="f16 bf16")
def float_from_float(form: Form, a: Lanes) -> Lanes:
    return _converted(form, a, form.outputs[0])


@instruction("cvt.RND{.relu}.tf32.f32  tf32, f32", RND="rn rz")
def tf32_from_float(form: Form, a: Lanes) -> Lanes:
    return limited(form, narrow(a, "tf32", form.rounding) << _TF32_PADDING)


@instruction("cvt.rna{.satfinite}.tf32.f32  tf32, f32")
def tf32_from_float_away(form: Form, a: Lanes) -> Lanes:
    """The GPU does this with integers, and so can turn a NaN into a number."""
    unit, infinity = 1 << _TF32_PADDING, FORMATS["f32"].infinity
    result = ((magnitude(a) < infinity).select(a.signed + unit // 2, a.signed) & -unit).view("f32")
    return replaced(result, magnitude(result) >= infinity, result.signed - unit) if "satfinite" in form else result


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
    high, low = (x.saturate(field) & ((1 << width) - 1) for x in (high, low))
    pair = (high << width) | low
    return pair if rest is None else (rest << (2 * width)) | pair


def _converted(form: Form, a: Lanes, target: str) -> Lanes:
    x = _whole(form, _source(form, a))
    if target in ("f32", "f64"):
        result = x.to(target)
    else:
        result = narrow(x, target, form.rounding, finite="satfinite" in form)
    if "ftz" in form and a.type == "f64":
        result = formats.flushed_if_tiny(result, (x * 2).to(target))
    return limited(form, replaced(result, is_nan(x), _nan(form, a, x, target)))


def _nan(form: Form, a: Lanes, widened: Lanes, target: str) -> Lanes | int:
    """What a NaN turns into. To or from f64 it keeps its sign and as much of its payload as fits."""
    is_copy = (a.type, target) in (("f64", "f64"), ("f32", "f32"), ("bf16", "f32"))
    if is_copy and "ftz" not in form and not form.pick(_TO_WHOLE):
        return widened.signed
    if "f64" in (a.type, target):
        source = formats.canonical(widened) if "ftz" in form and a.type == "f32" else widened
        return formats.nan_in(source, target)
    return FORMATS[target].nan


def _source(form: Form, a: Lanes) -> Lanes:
    """Here `.ftz` goes by what is subnormal in f32, and the GPU ignores it when making f16."""
    return widen(a) if form.outputs == ("f16",) else admitted(form, widen(a))


def _whole(form: Form, x: Lanes) -> Lanes:
    intrinsic = form.pick(_TO_WHOLE)
    return x.call(intrinsic) if intrinsic else x
