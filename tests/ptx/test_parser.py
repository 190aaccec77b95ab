"""Operands, scopes and malformed text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.ptx import parse
from workbench.ptx.syntax import Address, FloatBits, Register, Symbol

HEAD = ".version 8.0\n.target sm_90\n.address_size 64\n"


def body(text):
    return parse(f"{HEAD}.entry k() {{\n.reg .b32 %r<4>; .reg .pred p;\n{text}\n}}").functions["k"]


@pytest.mark.parametrize(
    "text, operand",
    [
        ("0x1F", 31), ("017", 15), ("0b101", 5), ("7U", 7), ("-(2 + 3) * 4", -20), ("1 << 4 | 1", 17), ("WARP_SZ", 32),
        ("0f3F800000", FloatBits(0x3F800000, 32)), ("-1.5", FloatBits(0xBFF8 << 48, 64)),
        ("[%r1+-4]", Address(Register("%r1", "b32"), -4)), ("[table + 8]", Address(Symbol("table"), 8)),
        ("!p", Register("p", "pred", negated=True)), ("{%r0, _}", (Register("%r0", "b32"), Symbol("_"))),
    ],
)  # fmt: skip
def test_operands(text, operand):
    assert body(f"mov.b32 %r0, {text};").instructions[0].operands[1] == operand


def test_braces_scope_registers_and_labels():
    function = body("{ .reg .b32 %r1; bra L; L: mov.b32 %r1, 1; } { L: bra L; } mov.b32 %r1, 2;")
    first, inner, second, outer = function.instructions
    assert inner.operands[0] != outer.operands[0]
    assert [function.labels[jump.operands[0].name] for jump in (first, second)] == [1, 2]


@pytest.mark.parametrize(
    "text, problem",
    [
        ("bra nowhere;", "not defined"),
        ("mov.b32 %r0 1;", "expected `,`"),
        ("@%r0 ret;", ".pred"),
        (".reg .q7 x;", "type"),
    ],
)
def test_malformed_text_is_refused_with_its_line(text, problem):
    with pytest.raises(wb.CompileError, match="line 6") as caught:
        body(text)
    assert problem in str(caught.value) and text in str(caught.value)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(["\n", " ", "\t", "\r\n", " /* } \n */ ", " // ;\n"]), min_size=12, max_size=12))
def test_spacing_and_comments_change_nothing(gaps):
    tokens = "@ ! p ld.global.u32 %r1 , [ %r2 + 4 ] ;".split()
    (spaced,) = body("".join(gap + token for gap, token in zip(gaps, tokens))).instructions
    (plain,) = body(" ".join(tokens)).instructions
    assert (spaced.opcode, spaced.operands, spaced.guard) == (plain.opcode, plain.operands, plain.guard)
