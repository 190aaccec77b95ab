"""The argument rules, on both back ends."""

import collections
import dataclasses
import enum
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import workbench as wb

SOURCE = r"""
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <stdio.h>
enum class Mode : short { add, scale = 7 };
struct Range { short low; long long high; };
struct Settings { char offset; double scale; Range range; int table[3]; const float* input; float* output; };
struct Particle { float x; char tag; double mass; };
struct Flags { unsigned low : 3; int high : 5; union { int i; float f; }; };

__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
__global__ void keyword(const float* in, float* out, float lambda) { out[0] = in[0] * lambda; }
__global__ void scalars(bool b, unsigned char u, char c, long long l, __half h, Mode m, double* out) {
    out[0] = b; out[1] = u; out[2] = (signed char)c; out[3] = l; out[4] = __half2float(h); out[5] = (int)m;
}
__global__ void configured(char lead, Settings s) {
    s.output[0] = s.input[0] * s.scale + s.offset + lead; s.output[1] = s.range.low; s.output[2] = s.range.high;
    s.output[3] = s.table[0] + 10 * s.table[1] + 100 * s.table[2];
}
__global__ void by_value(Particle p, float2 v, double* out) {
    out[0] = p.x; out[1] = p.tag; out[2] = p.mass; out[3] = v.y;
}
__global__ void flagged(Flags f, int* out) { out[0] = f.low; out[1] = f.high; out[2] = f.i; }
__global__ void heavier(Particle* p) { p[threadIdx.x].mass += p[threadIdx.x].x; }
__global__ void vectors(const float4* x, float* y) { float4 v = x[0]; y[0] = v.x + v.y + v.z + v.w; }
__global__ void doubled(__nv_bfloat16* x) { x[threadIdx.x] = __float2bfloat16(2 * __bfloat162float(x[threadIdx.x])); }
__global__ void halves(__half* x) { x[0] = __float2half(1.5f); }
__global__ void text(char* s) { s[0] += 1; }
__global__ void anything(void* p) { *(char*)p = 1; }
__global__ void modes(Mode* m) { m[0] = Mode::scale; }
__global__ void rows(float a[2][3]) { a[1][2] = a[0][1]; }
__global__ void optional(const float* bias, float* y) { y[0] = bias ? bias[0] : -1; }
__global__ void chain(int* a, int* b) { a[1] = 5; b[1] = b[0] + 1; }
__global__ void where(const char* p, int* out) { out[0] = (size_t)p % 256; }
__global__ void speak(int n) { printf("device %d\n", n); }
__global__ void nothing() {}
template <class T> __global__ void fill(T* x, T value) { x[threadIdx.x] = value; }
template <class P> __global__ void same(P y, P x) { y[0] = x[0]; }
template <int N, class T> __global__ void times(T* x) { x[0] *= N; }
__global__ void overloaded(float* x) { x[0] = 1; }
__global__ void overloaded(int* counts, int by) { counts[0] += by; }
"""
PARTICLE = np.dtype([("x", "f4"), ("tag", "i1"), ("mass", "f8")], align=True)
PACKED_PARTICLE = np.dtype([("x", "f4"), ("tag", "i1"), ("mass", "f8")])

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


def floats(*values):
    return np.array(values, np.float32)


def read_only(array):
    array.flags.writeable = False
    return array


def test_arrays_are_updated_in_place_by_every_form_of_launch(module):
    x, y = np.arange(250, dtype=np.float32), np.zeros(250, np.float32)
    module.saxpy[4, 64](2.0, read_only(x), y, n=250)
    module.saxpy[(4, 1), [64], 0, None](n=250, y=y, x=x, a=1)
    module.saxpy.over(250, block=32)(1, x, y, 250)
    module.saxpy((4,), (64,), (np.float32(1), x, y, np.int32(250)), shared_mem=0)
    module.nothing[1, 1]()
    assert np.array_equal(y, 5 * x)


def test_parameters_named_like_keywords_take_an_underscore(module):
    out = floats(0)
    module.keyword[1, 1](in_=floats(3), out=out, lambda_=2)
    assert out[0] == 6


def test_scalars_convert_when_they_fit(module):
    out = np.zeros(6)
    module.scalars[1, 1](True, 255.0, -5, np.int8(-3), 1.5, 7, out)
    assert out.tolist() == [1, 255, -5, -3, 1.5, 7]
    module.scalars[1, 1](0, np.array(3), "A", 2**40, np.float64(2), enum.Enum("Mode", {"scale": 7}).scale, out)
    assert out.tolist() == [0, 3, 65, 2**40, 2, 7]


@pytest.mark.parametrize("exact", [Fraction, Decimal])
def test_exact_numbers_keep_every_digit(exact):
    keep = wb.compile("__global__ void keep(long long n, float x, long long* a, float* b) { *a = n, *b = x; }").keep
    whole, real = np.zeros(1, np.int64), floats(0)
    keep[1, 1](exact(2**53 + 1), exact("0.25"), whole, real)
    assert (whole.item(), real.item()) == (2**53 + 1, 0.25)
    keep[1, 1](exact(-(2**62) - 1), Decimal("-inf"), whole, real)
    assert (whole.item(), real.item()) == (-(2**62) - 1, -np.inf)


@pytest.mark.parametrize(
    "name, value, words",
    [
        ("b", 2, "True or False"),
        ("u", 256, "0 to 255"),
        ("u", -1, "0 to 255"),
        ("l", 2**63, "does not fit"),
        ("l", 2.5, "not a whole number"),
        ("l", float("nan"), "not a whole number"),
        ("h", 70000, "largest is 65504"),
        ("h", 10**400, "does not fit"),
        ("h", Fraction(10**400), "does not fit"),
        ("h", Decimal("1e400"), "does not fit"),
        ("l", Decimal("1e999999999"), "does not fit"),
        ("l", Fraction(2**54 + 3, 2), "not a whole number"),
        ("l", Decimal("nan"), "not a whole number"),
        ("h", 1j, "complex"),
        ("h", None, "given None"),
        ("h", np.zeros(3), r"array of shape \(3,\)"),
        ("m", "divide", "add, scale"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_scalars_that_do_not_fit_are_refused(module, name, value, words):
    arguments = dict(b=True, u=1, c=1, l=1, h=1, m="scale", out=np.zeros(6)) | {name: value}
    with pytest.raises(wb.ArgumentError, match=f"^scalars: {name} is .*{words}"):
        module.scalars[1, 1](**arguments)


@pytest.mark.parametrize(
    "args, by_name, words",
    [
        ((1, floats(1), floats(1)), {}, "takes 4 arguments .* given 3. Missing: n"),
        ((1, floats(1), floats(1), 1, 1), {}, "given 5"),
        ((1, floats(1), floats(1)), {"nn": 1}, "no parameter called nn.*Did you mean n"),
        ((1, floats(1), floats(1), 1), {"a": 1}, "a was given twice"),
        (
            (1, np.ones(1), floats(1), 1),
            {},
            r"x is `const float\*`, but the array is float64. Pass x.astype\(np.float32",
        ),
        ((1, floats(1).astype(">f4"), floats(1), 1), {}, "byte order"),
        ((1, floats(1), read_only(floats(1)), 1), {}, "y is .* read-only"),
        ((1, floats(1, 2, 3)[::2], floats(1), 1), {}, r"x is not C-contiguous.*np.ascontiguousarray\(x\)"),
        ((1, [1.0], floats(1), 1), {}, "x is .* list.*np.array"),
        ((1, 2, floats(1), 1), {}, "x is .* the number 2.*order"),
    ],
)
def test_wrong_arguments_name_the_parameter_and_the_fix(module, args, by_name, words):
    with pytest.raises(wb.ArgumentError, match=f"^saxpy: .*{words}"):
        module.saxpy[1, 1](*args, **by_name)


@dataclasses.dataclass
class Range:
    high: int
    low: int


@pytest.mark.parametrize("kind", ["dict", "tuple", "dataclass", "namedtuple"])
def test_nested_structs_are_packed_at_the_compilers_offsets(module, kind):
    out = np.zeros(4, np.float32)
    fields = dict(offset=-7, scale=0.5, range=Range(2**33, -9), table=[1, 2, 3], input=floats(40), output=out)
    value = {
        "dict": dict(reversed(fields.items())),
        "tuple": tuple(fields.values()),
        "dataclass": dataclasses.make_dataclass("Settings", list(fields))(**fields),
        "namedtuple": collections.namedtuple("Settings", fields)(**fields),
    }[kind]
    module.configured[1, 1](1, value)
    assert out.tolist() == [14, -9, 2**33, 321]


@pytest.mark.parametrize(
    "particle",
    [
        np.array((1.5, 3, 8.0), PARTICLE)[()],
        np.array((1.5, 3, 8.0), PACKED_PARTICLE)[()],
        np.array([(1.5, 3, 8.0)], PARTICLE),
        np.void(np.array((1.5, 3, 8.0), PARTICLE).tobytes()),
    ],
    ids=["aligned", "packed", "array of one", "raw"],
)
def test_numpy_scalars_pass_as_structs(module, particle):
    out = np.zeros(4)
    module.by_value[1, 1](particle, floats(5, 6), out)
    assert out.tolist() == [1.5, 3, 8, 6]


def test_bit_fields_and_unions(module):
    out = np.zeros(3, np.int32)
    module.flagged[1, 1](dict(low=5, high=-3, f=1.0), out)
    assert out.tolist() == [5, -3, 0x3F800000]
    with pytest.raises(wb.ArgumentError, match="f.low .* 0 to 7"):
        module.flagged[1, 1](dict(low=8, high=0, i=0), out)


@pytest.mark.parametrize(
    "change, words",
    [
        ({"offset": 300}, "s.offset is `char`"),
        ({"range": (1,)}, r"s.range .* 2 values \(low, high\)"),
        ({"range": {"low": 1}}, "no value was given for s.range.high"),
        ({"table": [1, 2]}, r"s.table .* shape \(3,\)"),
        ({"table": np.array([1, 2, 2**40])}, r"s.table\[2\] .* does not fit"),
        ({"scael": 1}, "no field 'scael'"),
        ({"output": np.zeros(4)}, "s.output .* float64"),
        ({"range": np.void(bytes(3))}, "16 bytes, but it was given 3"),
    ],
)
def test_a_wrong_field_is_named(module, change, words):
    fields = dict(offset=0, scale=1, range=(0, 0), table=[0] * 3, input=floats(0), output=floats(0, 0, 0, 0))
    with pytest.raises(wb.ArgumentError, match=words):
        module.configured[1, 1](0, fields | change)


def test_pointers_to_structs_need_the_same_layout(module):
    particles = np.array([(1, 0, 2), (3, 0, 4)], PARTICLE)
    module.heavier[1, 2](particles)
    module.heavier[1, 2](particles.view(np.uint8))
    assert particles["mass"].tolist() == [4, 10]
    with pytest.raises(wb.ArgumentError, match="13 bytes each.* is 16") as refusal:
        module.heavier[1, 2](np.zeros(2, PACKED_PARTICLE))
    assert eval(str(refusal.value).partition("Use ")[2].rstrip(".")) == PARTICLE
    with pytest.raises(wb.ArgumentError, match="float32"):
        module.heavier[1, 2](np.zeros(8, np.float32))


def test_vectors_take_their_scalar_but_not_in_another_order(module):
    y = floats(0)
    module.vectors[1, 1](floats(1, 2, 3, 4), y)
    assert y[0] == 10
    with pytest.raises(wb.ArgumentError, match="offsets"):
        module.vectors[1, 1](np.zeros(1, [(name, "f4") for name in "wxyz"]), y)


@pytest.mark.parametrize(
    "kernel, array, expected",
    [
        ("doubled", np.array([1.5], ml_dtypes.bfloat16), 3),
        ("doubled", np.uint16([0x3F80]), 0x4000),
        ("halves", np.float16([0]), 1.5),
        ("halves", np.uint16([0]), 0x3E00),
        ("text", np.int8([-2]), -1),
        ("text", np.uint8([200]), 201),
        ("text", bytearray(b"a"), ord("b")),
        ("anything", np.int64([0]), 1),
        ("modes", np.int16([0]), 7),
    ],
)
def test_other_dtypes_that_a_pointer_takes(module, kernel, array, expected):
    array = array.copy()
    module[kernel][1, 1](array)
    assert array[0] == expected


@pytest.mark.parametrize("kernel, dtype", [("doubled", "f2"), ("halves", "i2"), ("text", "i2"), ("modes", "i4")])
def test_other_dtypes_that_it_does_not(module, kernel, dtype):
    with pytest.raises(wb.ArgumentError, match=str(np.dtype(dtype))):
        module[kernel][1, 1](np.zeros(4, dtype))


def test_a_two_dimensional_parameter_checks_its_rows(module):
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    module.rows[1, 1](a)
    assert a[1, 2] == 1
    with pytest.raises(wb.ArgumentError, match=r"shape \(3, 2\)"):
        module.rows[1, 1](a.reshape(3, 2))


def test_none_is_null_and_an_empty_array_is_accepted(module):
    y = floats(0)
    module.optional[1, 1](None, y)
    module.saxpy[1, 1](1, floats(), floats(), 0)
    assert y[0] == -1


def test_arrays_that_overlap_still_overlap(module):
    x = np.zeros(4, np.int32)
    module.chain[1, 1](x[:2], x[1:3])
    assert x.tolist() == [0, 5, 6, 0]


def test_a_view_keeps_its_offset_from_a_256_byte_boundary(module):
    whole, out = np.zeros(600, np.int8), np.zeros(1, np.int32)
    for start in (0, 3, 260):
        module.where[1, 1](whole[start:], out)
        assert out[0] == start % 256
    with pytest.raises(wb.KernelError) as error:
        module.vectors[1, 1](floats(0, 1, 2, 3, 4)[1:], floats(0))
    assert error.value.findings[0].kind == "misaligned"


def test_bounds_are_the_views_and_a_failed_launch_changes_nothing(module):
    x, y = np.ones(64, np.float32), np.zeros(64, np.float32)
    with pytest.raises(wb.KernelError, match=r"y\[40\]"):
        module.saxpy[2, 32](1, x, y[:40], 41)
    assert not y.any()


def test_printf_comes_in_order(module, capsys):
    module.speak[1, 1](0)
    capsys.readouterr()
    print("before")
    module.speak[1, 1](1)
    print("between")
    module.speak[1, 2](2)
    assert capsys.readouterr().out == "before\ndevice 1\nbetween\ndevice 2\ndevice 2\n"


def test_templates_and_overloads_follow_from_the_arguments(module):
    x, counts = np.zeros(2), np.int32([1])
    module.fill[1, 2](x, 3)
    module.times.specialize(5)[1, 1](x)
    module["times<2, double>"][1, 1](x=x)
    module.overloaded[1, 1](by=4, counts=counts)
    assert (x.tolist(), counts[0]) == ([30, 3], 5)
    with pytest.raises(wb.CompileError, match="const"):
        module.same[1, 1](x, read_only(x.copy()))
    with pytest.raises(wb.ArgumentError, match="Missing: value"):
        module.fill[1, 2](x)
    with pytest.raises(wb.ArgumentError, match="no overload"):
        module.overloaded[1, 1](x, x, x)


def test_cpu_tensors(module):
    torch = pytest.importorskip("torch")
    x, y = torch.ones(8, requires_grad=True), torch.zeros(8, requires_grad=True)
    module.saxpy[1, 8](torch.tensor(2.0), x * 3, y, 8)
    small = torch.full((2, 2), 1.5, dtype=torch.bfloat16)
    module.doubled[1, 4](small)
    out = np.zeros(1, np.int32)
    module.where[1, 1](torch.zeros(9, dtype=torch.int8)[5:], out)
    assert (y.tolist(), small.tolist(), out[0]) == ([6] * 8, [[3, 3], [3, 3]], 5)
    with pytest.raises(wb.ArgumentError, match=r"x.contiguous\(\)"):
        module.doubled[1, 4](small.t())
    with pytest.raises(wb.ArgumentError, match=r"x.to\(torch.bfloat16\)"):
        module.doubled[1, 4](x)


def test_default_arguments_that_are_literals(backend):
    module = wb.compile("""
        __global__ void k(double* o, int n = -3, float s = 2.5f, const int* p = 0, bool b = true) {
            o[0] = n * s + b + (p ? 100 : 0);
        }
        template <class T> __global__ void t(T* o, T a = 0x10) { o[0] = a; }
        __global__ void computed(int n = 1 + 1) {}
    """)
    out = np.zeros(3)
    module.k[1, 1](out)
    module.k[1, 1](out[1:], s=1)
    module.t[1, 1](out[2:])
    assert out.tolist() == [-6.5, -2, 16]
    with pytest.raises(wb.ArgumentError, match="Missing: n"):
        module.computed[1, 1]()


def test_enum_pointers_take_their_width_and_a_char_its_range(backend):
    launch = wb.compile("enum class E : unsigned { A, B }; __global__ void k(E* e, char c) { e[0] = E::B; }").k[1, 1]
    launch(values := np.zeros(1, np.uint32), np.uint8(200))
    assert values[0] == 1
    for args in [(np.zeros(4, np.uint8), 0), (values, 200)]:
        with pytest.raises(wb.ArgumentError):
            launch(*args)
