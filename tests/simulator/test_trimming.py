"""Hoisted and folded arithmetic, in PTX that a compiler would not write: registers set twice, guards, joins."""

import numpy as np
import pytest

from workbench.ptx import parse
from workbench.simulator import machine
from workbench.simulator.core.codes import Flag
from workbench.simulator.image import Image
from workbench.simulator.job import Buffer, Job, Pointer

# The body leaves a thread's answer in `v`. Thread t of block b is number i, and x[n] is 10 n.
TEMPLATE = """.version 8.0
.target sm_90
.address_size 64
.func (.param .b32 result) twice(.param .b32 value) {
    .reg .b32 r; .reg .pred p;
    ld.param.b32 r, [value]; setp.eq.u32 p, r, 3; @p exit;
    add.s32 r, r, r; st.param.b32 [result], r; ret;
}
.entry k(.param .u64 px, .param .u64 py) {
    .reg .b32 t, b, i, j, n, v, w; .reg .b64 x, y, scaled, at, other, end<2>; .reg .pred odd, p;
    ld.param.u64 x, [px]; ld.param.u64 y, [py];
    mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; mad.lo.s32 i, b, 64, t;
    and.b32 n, t, 1; setp.eq.u32 odd, n, 1;
    BODY
    mul.wide.u32 end0, i, 4; add.s64 end1, y, end0; st.global.u32 [end1], v;
    ret;
}"""
X = 10 * np.arange(256, dtype=np.int32)
i = np.arange(192)
b, t, odd = i // 64, i % 64, i % 2
SCALE, ADD, LOAD = "mul.wide.s32 scaled, j, 4;", "add.s64 at, x, scaled;", "ld.global.u32 v, [at];"
START, SHIFT = "mov.u32 j, i;", "shl.b64 scaled, other, 2;"

# name: (body, each thread's answer)
CASES = {
    "a plain index": (f"{START} {SCALE} {ADD} {LOAD}", 10 * i),
    "a negative index": (f"sub.s32 j, i, 200; {SCALE} {ADD} ld.global.u32 v, [at+800];", 10 * i),
    "an unsigned index with its top bit set": (
        f"or.b32 j, i, 0x80000000; mul.wide.u32 scaled, j, 4; sub.s64 other, x, 0x200000000;"
        f"add.s64 at, scaled, other; {LOAD}", 10 * i,
    ),
    "a 64-bit index": (f"cvt.u64.u32 other, i; {SHIFT} {ADD} {LOAD}", 10 * i),
    "a negative 64-bit index": (f"mad.wide.s32 other, i, 1, -200; {SHIFT} {ADD} ld.global.u32 v, [at+800];", 10 * i),
    "a 64-bit index that wraps around": (f"mad.wide.u32 other, i, 1, 0x4000000000000000; {SHIFT} {ADD} {LOAD}", 10 * i),
    "a shift that is not the width": (f"cvt.u64.u32 other, t; shl.b64 scaled, other, 4; {ADD} {LOAD}", 40 * t),
    "an index that is shifted in place": (f"cvt.u64.u32 scaled, i; shl.b64 scaled, scaled, 2; {ADD} {LOAD}", 10 * i),
    "a scale that is not the width": (f"mul.wide.s32 scaled, t, 8; {ADD} {LOAD}", 20 * t),
    "an array for each lane": (f"mad.wide.u32 other, t, 4, x; {START} {SCALE} add.s64 at, other, scaled; {LOAD}",
                               10 * (i + t)),
    "an index that changes before the access": (f"{START} {SCALE} {ADD} @odd mov.u32 j, 0; {LOAD}", 10 * i),
    "an index that the load overwrites": (f"{START} {SCALE} {ADD} ld.global.u32 j, [at]; ld.global.u32 w, [at+4];"
                                          "add.s32 v, j, w;", 20 * i + 10),
    "a product that changes after the sum": (f"{START} {SCALE} {ADD} mul.wide.s32 scaled, t, 4; {LOAD}", 10 * i),
    "a guarded product": (f"{START} mov.u64 scaled, 0; @odd {SCALE} {ADD} {LOAD}", 10 * i * odd),
    "a guarded sum": (f"{START} mov.u64 at, x; {SCALE} @odd {ADD} {LOAD}", 10 * i * odd),
    "a jump to the access": (f"{START} mov.u64 at, x; @!odd bra L; {SCALE} {ADD} L: {LOAD}", 10 * i * odd),
    "a switch to the access": (f"{START} mov.u64 at, x; T: .branchtargets L, M; brx.idx n, T; M: {SCALE} {ADD}"
                               f"L: {LOAD}", 10 * i * odd),
    "an address that a loop moves on": (f"{START} {SCALE} {ADD} mov.u32 w, 0; L: {LOAD} add.s64 at, at, 4;"
                                        "add.s32 w, w, 1; setp.lt.u32 p, w, 3; @p bra L;", 10 * i + 20),
    "an address that is read again": (f"{START} {SCALE} {ADD} {LOAD} sub.s64 other, at, x; cvt.u32.u64 w, other;"
                                      "add.s32 v, v, w;", 14 * i),
    "a product that is read again": (f"{START} {SCALE} {ADD} {LOAD} cvt.u32.u64 w, scaled; add.s32 v, v, w;", 14 * i),
    "an address that is stored": (f"shr.u32 j, i, 1; mul.wide.s32 scaled, j, 8; {ADD} st.global.u64 [at], at;"
                                  "ld.global.u64 other, [x+8]; sub.s64 other, other, x; cvt.u32.u64 v, other;", 8),
    "a constant that is then changed": ("mov.u32 v, 5; add.s32 v, v, t;", 5 + t),
    "a guarded constant": ("@odd mov.u32 w, 7; selp.b32 v, w, 1, odd;", 1 + 6 * odd),
    "a copy of blockIdx that is changed": ("mov.u32 w, %ctaid.x; add.s32 w, w, 9; add.s32 v, w, b;", 2 * b + 9),
    "a sum with blockIdx itself": ("add.s32 v, t, %ctaid.x;", t + b),
    "a carry": ("add.cc.u32 w, b, 0xFFFFFFFF; addc.u32 v, t, 0;", t + (b > 0)),
    "lanes that join at a hoisted op": ("mov.u32 v, b; @odd bra L; add.s32 v, v, 1; add.s32 j, t, 1;"
                                        "L: add.s32 w, t, 2; add.s32 v, v, w; activemask.b32 n; sub.s32 v, v, n;",
                                        b + t + 4 - odd),
    "a hoisted op after a barrier": ("setp.lt.u32 p, t, 5; bar.red.popc.u32 v, 0, p; add.s32 w, t, 1;"
                                     "add.s32 v, v, w;", t + 6),
    "a thread that ends inside a call": ("{ .param .b32 in, out; st.param.b32 [in], i; call (out), twice, (in);"
                                         "add.s32 w, t, 1; ld.param.b32 v, [out]; } .local .b32 kept;"
                                         "st.local.u32 [kept], w; mov.u64 at, kept; ld.local.u32 j, [at];"
                                         "add.s32 v, v, j;",
                                         (2 * i + t + 1) * (i != 3)),
}  # fmt: skip


def run(body, grid=(3, 1, 1), **options):
    buffers = [Buffer("x", X.copy()), Buffer("y", np.zeros(192, np.int32))]
    job = Job("k", grid, (64, 1, 1), 0, [b"", b""], [Pointer(0, 0, 0), Pointer(1, 0, 1)], buffers, **options)
    return machine.run(Image(parse(TEMPLATE.replace("BODY", body))), job)


@pytest.mark.parametrize("name", CASES)
def test_trimming_changes_no_answer_and_no_count(name):
    body, expected = CASES[name]
    launched, traced = run(body), run(body, trace=True)  # a trace steps over nothing
    assert (launched.result(1) == expected).all() and (traced.result(1) == expected).all()
    assert launched.warp_instructions == traced.warp_instructions


def test_the_usual_kernel_is_trimmed_and_still_counted():
    traced = run(CASES["a plain index"][0], trace=True)
    flags = traced.program.code["flags"]
    assert np.count_nonzero(flags & Flag.INDEXED) == 2 and np.count_nonzero(flags & Flag.HOISTED) == 5
    assert traced.tallies["runs"].sum() == 6 * 15


def test_a_signed_index_is_not_taken_for_an_unsigned_one():
    body = f"or.b32 j, i, 0x80000000; sub.s64 other, x, 0x200000000; {SCALE} add.s64 at, other, scaled; {LOAD}"
    assert run(body).status == "faulted"


@pytest.mark.parametrize("low", ["t", "n"], ids=["a run", "scattered"])
def test_one_lane_s_high_word_is_not_overlooked(low):
    body = f"setp.eq.u32 p, t, 37; selp.b32 w, 1, 0, p; mov.b64 other, {{{low}, w}}; {SHIFT} {ADD} {LOAD}"
    faulted = run(body)
    assert (faulted.status, [event.thread for event in faulted.events]) == ("faulted", [37])
    assert np.count_nonzero(faulted.program.code["flags"] & Flag.WIDE_INDEX) == 1


def test_the_count_stops_at_a_fault():
    faulted = run("ld.global.u32 v, [x+-4]; add.s32 w, t, 1; add.s32 j, t, 2;")
    assert (faulted.status, faulted.warp_instructions) == ("faulted", 8)


@pytest.mark.parametrize("blocks", [[1, 5], [11, 0], [4, 5], [2, 8]])
def test_a_block_inherits_no_part_of_blockidx(blocks):
    body = "mov.u32 j, %ctaid.y; mov.u32 w, %ctaid.z; mad.lo.s32 v, w, 10, j;"
    expected = np.zeros((3, 64))
    for block in blocks:
        z, y, x = np.unravel_index(block, (2, 2, 3))
        expected[x] = 10 * z + y
    assert (run(body, (3, 2, 2), blocks=blocks).result(1) == expected.ravel()).all()
