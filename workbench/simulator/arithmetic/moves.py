"""Copying, packing and choosing, with no change to the bits."""

from .formats import flushed
from .lanes import Lanes, join
from .table import BITS, INTEGERS, Form, instruction

_SCALARS = f"{BITS} {INTEGERS} f32 f64"


@instruction("mov.T  T, T", T=f"{_SCALARS} pred b128")
@instruction("mov.v2.T  {T T}, {T T}", T=_SCALARS)
@instruction("mov.v4.T  {T T T T}, {T T T T}", T="b16 s16 u16 b32 s32 u32 f32")
def move(form: Form, *values: Lanes) -> tuple[Lanes, ...]:
    return values


@instruction("mov.b16  b16, {b8 b8}")
@instruction("mov.b32  b32, {b16 b16}")
@instruction("mov.b32  b32, {b8 b8 b8 b8}")
@instruction("mov.b64  b64, {b32 b32}")
@instruction("mov.b64  b64, {b16 b16 b16 b16}")
@instruction("mov.b128  b128, {b64 b64}")
@instruction("mov.b128  b128, {b32 b32 b32 b32}")
def pack(form: Form, *fields: Lanes) -> Lanes:
    return join(fields)


@instruction("mov.b16  {b8 b8}, b16")
@instruction("mov.b32  {b16 b16}, b32")
@instruction("mov.b32  {b8 b8 b8 b8}, b32")
@instruction("mov.b64  {b32 b32}, b64")
@instruction("mov.b64  {b16 b16 b16 b16}, b64")
@instruction("mov.b128  {b64 b64}, b128")
@instruction("mov.b128  {b32 b32 b32 b32}, b128")
def unpack(form: Form, a: Lanes) -> list[Lanes]:
    return a.split(form.outputs[0])


@instruction("selp.T  T, T, T, pred", T=_SCALARS)
def select(form: Form, a: Lanes, b: Lanes, condition: Lanes) -> Lanes:
    return condition.select(a, b)


@instruction("slct.T.s32  T, T, T, s32", T=_SCALARS)
@instruction("slct{.ftz}.T.C  T, T, T, C", T=_SCALARS, C="f32")
def select_by_sign(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return ((flushed(c) if "ftz" in form else c) >= 0).select(a, b)
