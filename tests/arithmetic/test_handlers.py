"""What the scheduler relies on, apart from results."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from list_forms import all_statements
from samples import input_planes
from simulation import LANES, Warps, form_of
from statements import HEADER, REGISTERS, Statement, plane_count, width

from workbench.ptx import parse
from workbench.simulator import arithmetic

SHAPES = [
    "add.s32 s32, s32, s32",
    "neg.s16 s16, s16",
    "mad.lo.s64 s64, s64, s64, s64",
    "fma.rm.f32 f32, f32, f32, f32",
    "xor.pred pred, pred, pred",
    "setp.lt.xor.f32 pred|pred, f32, f32, pred",
    "addc.cc.u32 u32|carry, u32, u32, carry",
    "mov.b64 {b32 b32}, b64",
    "mov.v2.b32 {b32 b32}, {b32 b32}",
    "cas.b128 b128, b128, b128, b128",
]


def handler(statement):
    form = form_of(statement)
    return arithmetic.handlers([form])[form]


def numbers(planes):
    return [sum(int(word) << 32 * plane for plane, word in enumerate(words)) for words in planes.T]


@pytest.mark.parametrize("mask", [0, 1, 1 << 31, 0x0FF0A53C, 0x7FFFFFFF])
@pytest.mark.parametrize("statement", list(map(Statement, SHAPES)))
def test_only_active_lanes_of_outputs_change(statement, mask):
    everywhere = Warps(statement).run(handler(statement))
    warps = Warps(statement)
    before, registers = warps.outputs().copy(), warps.registers.copy()
    is_active = np.tile(mask >> LANES & 1, len(registers)) == 1
    np.testing.assert_array_equal(warps.run(handler(statement), mask), np.where(is_active, everywhere, before))
    first_input = warps.first_planes[len(statement.outputs)]
    np.testing.assert_array_equal(warps.registers[:, first_input:], registers[:, first_input:])


@pytest.mark.parametrize("mask", [0xFFFFFFFF, 0x0FF0A53C])
@pytest.mark.parametrize("statement", list(map(Statement, SHAPES)))
def test_an_output_may_be_an_input(statement, mask):
    expected = Warps(statement).run(handler(statement))
    is_active = np.tile(mask >> LANES & 1, expected.shape[1] // 32) == 1
    operands = list(enumerate(statement.outputs + statement.inputs))
    count = len(statement.outputs)
    for (output, output_type), (source, source_type) in itertools.product(operands[:count], operands[count:]):
        if (width(output_type) == 1) == (width(source_type) == 1):
            warps = Warps(statement)
            warps.first_planes[output] = warps.first_planes[source]
            np.testing.assert_array_equal(warps.run(handler(statement), mask)[:, is_active], expected[:, is_active])


@pytest.mark.parametrize("mode", ["rz", "rm", "rp"])
def test_the_host_rounds_to_nearest_afterwards(mode):
    statement = Statement(f"add.{mode}.f64 f64, f64, f64")
    Warps(statement).run(handler(statement))
    one, tiny = float("1"), 2.0**-60
    assert one + tiny == one - tiny == one


@pytest.mark.parametrize(
    ("statement", "reference"),
    [
        ("inc.u32 u32, u32, u32", lambda old, limit: 0 if old >= limit else old + 1),
        ("dec.u32 u32, u32, u32", lambda old, limit: limit if old == 0 or old > limit else old - 1),
        *(
            (f"cas.{each} {each}, {each}, {each}, {each}", lambda old, expected, new: new if old == expected else old)
            for each in ("b16", "b32", "b64", "b128")
        ),
    ],
)
def test_operations_of_atomics(statement, reference):
    statement = Statement(statement)
    inputs = input_planes(statement).reshape(len(statement.inputs), plane_count(statement.inputs[0]), -1)
    assert numbers(Warps(statement).run(handler(statement))) == list(map(reference, *map(numbers, inputs)))


@pytest.mark.parametrize(
    "statement",
    [
        "ld.global.f32 f32, u64",
        "add.f32.bogus f32, f32, f32",
        "add.rn.rz.f32 f32, f32, f32",
        "add.ftz.ftz.f32 f32, f32, f32",
        "add.sat.u32 u32, u32, u32",
        "add.f32x2 b64, b64, b64",
        "add f32, f32, f32",
        "add.f32 f32, f32",
        "min.f32 f32, f32, f32, f32",
        "fma.f32 f32, f32, f32, f32",
        "cvt.f16.f32 f16, f32",
        "cvt.rs.f16x2.f32 f16x2, f32, f32, b32",
        "mov.b64 b64, {b16 b16 b16}",
        "vadd.u32.u32.u32.@1b4 u32, u32, u32",
    ],
)
def test_what_is_not_understood_has_no_form(statement):
    assert form_of(Statement(statement)) is None


def test_modifiers_may_come_in_any_order_but_types_may_not():
    usual, other = (Statement(f"cvt.{words} f16, f32") for words in ("rz.relu.f16.f32", "f16.relu.f32.rz"))
    np.testing.assert_array_equal(Warps(usual).run(handler(usual)), Warps(other).run(handler(other)))
    assert form_of(Statement("cvt.f32.f16 f32, f16")).outputs == ("f32",)


def test_parsed_instructions_find_their_forms():
    statements = random.Random(0).sample(all_statements(), 2000)
    text = f"{HEADER}.entry k() {{ {REGISTERS} {' '.join(each.ptx() for each in statements)} }}"
    for statement, instruction in zip(statements, parse(text).entries["k"].instructions, strict=True):
        form, expected = arithmetic.form(instruction), form_of(statement)
        assert form, statement
        assert sorted(form.modifiers) == sorted(expected.modifiers)
        assert (form.outputs, form.inputs) == (expected.outputs, expected.inputs)


def test_threads_share_one_handler():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(handler, [Statement("sad.u16 u16, u16, u16, u16")] * 8))) == 1
