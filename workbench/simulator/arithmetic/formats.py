"""Floating-point formats. Those narrower than f32 are handled as integers, since not every host has them."""

from typing import NamedTuple

from .lanes import Lanes, bits


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def sign(self) -> int:
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def nan(self) -> int:
        """The canonical one."""
        return self.sign - 1

    @property
    def smallest_normal(self) -> int:
        return 1 << self.fraction_bits

    @property
    def one(self) -> int:
        return self.bias << self.fraction_bits

    @property
    def largest(self) -> int:
        return (self.sign - self.smallest_normal if self.has_infinity else self.nan) - 1

    @property
    def infinity(self) -> int:
        return self.largest + self.has_infinity


FORMATS = {
    "f64": Format(11, 52),
    "f32": Format(8, 23),
    "tf32": Format(8, 10),
    "bf16": Format(8, 7),
    "f16": Format(5, 10),
    "e5m2": Format(5, 2),
    "e4m3": Format(4, 3, has_infinity=False),
}


def magnitude(x: Lanes) -> Lanes:
    """The bits without the sign. They are ordered as the absolute values are."""
    return x.signed & FORMATS[x.type].nan


def sign(x: Lanes) -> Lanes:
    """The sign bit, in its place."""
    return x.signed & FORMATS[x.type].sign


def is_negative(x: Lanes) -> Lanes:
    return x.signed < 0


def is_nan(x: Lanes) -> Lanes:
    return x != x if x.is_float else magnitude(x) > FORMATS[x.type].infinity


def replaced(x: Lanes, condition: Lanes, pattern: Lanes | int) -> Lanes:
    """`x`, with other bits where the condition holds."""
    return condition.select(pattern, x.signed).view(x.type)


def canonical(x: Lanes) -> Lanes:
    return replaced(x, is_nan(x), FORMATS[x.type].nan)


def nan_in(x: Lanes, type_name: str) -> Lanes:
    """The bits of a quiet NaN with the sign of this one, and the top of its payload."""
    source, target = FORMATS[x.type], FORMATS[type_name]
    gain = target.fraction_bits - source.fraction_bits
    result_type = f"s{bits(type_name)}"
    payload = magnitude(x).to(result_type) << gain if gain > 0 else (magnitude(x) >> -gain).to(result_type)
    quiet = (payload & target.nan) | target.infinity | (target.smallest_normal >> 1)
    return is_negative(x).select(quiet | target.sign, quiet)


def flushed(x: Lanes) -> Lanes:
    """`.ftz`: subnormal numbers become zeros of their sign."""
    return replaced(x, magnitude(x) < FORMATS[x.type].smallest_normal, sign(x))


def flushed_if_tiny(x: Lanes, doubled: Lanes) -> Lanes:
    """`.ftz` goes by the result rounded to full precision, so it also takes some that would round up to a normal."""
    least = FORMATS[x.type].smallest_normal
    return replaced(x, (magnitude(x) <= least) & (magnitude(doubled) < 2 * least), sign(x))


def saturated(x: Lanes) -> Lanes:
    """`.sat`: held to [0, 1], with NaN as 0."""
    return is_nan(x).select(0, x.signed.clamp(0, FORMATS[x.type].one)).view(x.type)


def rectified(x: Lanes) -> Lanes:
    """`.relu`, for a value whose NaN is canonical."""
    return x.signed.max(0).view(x.type)


def widen(x: Lanes) -> Lanes:
    """The same value in a format that the host computes in: f32, unless it is f64."""
    if x.is_float:
        return x
    narrow, wide = FORMATS[x.type], FORMATS["f32"]
    if narrow.exponent_bits == wide.exponent_bits:
        return (x.resize(32) << (32 - x.bits)).view("f32")
    extended = x.signed.resize(32)
    size = extended & narrow.nan
    aligned = size << (wide.fraction_bits - narrow.fraction_bits)
    normal = aligned + ((wide.bias - narrow.bias) << wide.fraction_bits)
    subnormal = (size.to("f32") * 2.0 ** (1 - narrow.bias - narrow.fraction_bits)).signed
    finite = (size < narrow.smallest_normal).select(subnormal, normal)
    return ((size > narrow.largest).select(aligned | wide.infinity, finite) | (extended & wide.sign)).view("f32")


def narrow(x: Lanes, type_name: str, rounding: str = "rn", finite: bool = False) -> Lanes:
    """An f32 or f64 rounded to a smaller format. NaN becomes canonical. With `finite`, nothing is infinite."""
    source, target = FORMATS[x.type], FORMATS[type_name]
    size = magnitude(x)

    # Below the target's least normal exponent, each step down drops one more bit.
    least = source.bias - target.bias + 1
    exponent = (size >> source.fraction_bits).clamp(1, least)
    exact = (size - ((exponent - 1) << source.fraction_bits)).unsigned
    dropped = (least - exponent).min(target.fraction_bits + 2) + (source.fraction_bits - target.fraction_bits)
    all_dropped = (exact.like(1) << dropped) - 1

    if rounding == "rn":
        increment = (all_dropped >> 1) + ((exact >> dropped) & 1)
        overflows = x.constant(True, "pred")
    else:
        outward = {"rz": x.constant(False, "pred"), "rm": is_negative(x), "rp": ~is_negative(x)}[rounding]
        increment = outward.select(all_dropped, 0)
        overflows = outward | (size == source.infinity)
    limit = exact.like(target.largest) if finite else overflows.select(exact.like(target.infinity), target.largest)
    rounded = ((exact + increment) >> dropped).min(limit) | is_negative(x).select(exact.like(target.sign), 0)
    return is_nan(x).select(target.nan, rounded).to(type_name)
