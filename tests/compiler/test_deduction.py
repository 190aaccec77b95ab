import numpy as np
import pytest

from workbench import ArgumentError, CompileError
from workbench.arguments.binding import for_deduction
from workbench.compiler import compile_cuda

SOURCE = """\
template <class P> __global__ void softmax(P y, P x) { y[0] = x[0]; }
template <class T> __global__ void axpy(T a, const T* x, T* y, int n = 1) { y[0] = a * x[0]; }
namespace ns { template <typename T, int N> __global__ void scan(T* y) { y[0] = N; } }
template <int N, class T> __global__ void fill(T* y, float4* v, T) { y[0] = N; }
template <class T, class U> __global__ void mixed(T a, T b, U c) {}
template <class... Ts> __global__ void pack(Ts... values) {}
__global__ void over(float* y, int n) {}
__global__ void over(double* y, int n) {}
__global__ void over(float* y, float n) {}
template <class T> __global__ void both(T* y) {}
__global__ void both(int* plain) {}
template <class T> __global__ void ranks(T* y) {}
template <class T> __global__ void ranks(T* y, const T* x) {}
template <class T> __global__ void special(T* y) {}
template <> __global__ void special<float>(float* only_floats) {}
namespace a { __global__ void twin(int) {} }
namespace b { __global__ void twin(int) {} }
"""
FLOATS, DOUBLES, INTS = (np.zeros(1, dtype) for dtype in (np.float32, np.float64, np.int32))
READ_ONLY, ONE, HALF = np.frombuffer(bytes(4), np.float32), 1, 0.5


def resolve(unit, name, given, values):
    return unit.resolve(name, given, values and [for_deduction("", value) for value in values])


@pytest.fixture(scope="module")
def unit():
    return compile_cuda(SOURCE)


@pytest.mark.parametrize(
    "name, given, arguments, expected",
    [
        ("softmax", (), [FLOATS, FLOATS], "softmax<float*>(float* y, float* x)"),
        ("axpy", (), [HALF, READ_ONLY, FLOATS, ONE], "axpy<float>(float a, const float* x, float* y, int n)"),
        ("ns::scan<float, 8>", (), None, "ns::scan<float, 8>(float* y)"),
        ("scan", (np.float16, 2), None, "ns::scan<__half, 2>(__half* y)"),
        ("scan", ("uint8_t", 2), None, "ns::scan<uint8_t, 2>(uint8_t* y)"),
        ("fill", (3,), [INTS, FLOATS, ONE], "fill<3, int>(int* y, float4* v, int arg2)"),
        ("mixed", (), [ONE, HALF, 2**40], "mixed<double, long long>(double a, double b, long long c)"),
        ("pack", (), [FLOATS, ONE], "pack<float*, int>(float* values0, int values1)"),
        ("over", (), [FLOATS, ONE], "over(float* y, int n)"),
        ("over", (), [FLOATS, HALF], "over(float* y, float n)"),
        ("over", (), [DOUBLES, np.int64(1)], "over(double* y, int n)"),
        ("both", (), [INTS], "both(int* plain)"),
        ("both", (), [FLOATS], "both<float>(float* y)"),
        ("ranks", (), [FLOATS, READ_ONLY], "ranks<float>(float* y, const float* x)"),
        ("special", (), [FLOATS], "special<float>(float* only_floats)"),
    ],
)
def test_chooses_the_kernel(unit, name, given, arguments, expected):
    assert unit.needs_arguments(name, given) == (arguments is not None)
    kernel = resolve(unit, name, given, arguments)
    assert repr(kernel) == f"void {expected}"
    assert kernel.entry in kernel.program.syntax.entries


def test_one_instantiation_is_one_kernel_however_it_is_named(unit):
    assert unit.resolve("scan<float,8>") is unit.resolve("ns::scan", (np.float32, 8))


@pytest.mark.parametrize(
    "name, given, arguments, words",
    [
        ("softmax", (), [FLOATS, READ_ONLY], r"P cannot be both `float\*` \(from y\) and `const float\*` \(from x\)"),
        ("softmax", (), [READ_ONLY, READ_ONLY], r"(?s)line 1: .*With P=const float \*\.\n  y is const here"),
        ("axpy", (), [HALF, FLOATS, DOUBLES, ONE], r"`float` \(from x\) and `double` \(from y\)"),
        ("scan", (), [FLOATS], r'nothing says what N should be.*scan.specialize\("float", 8\)'),
        ("scan<flaot, 8>", (), None, '"flaot" is undefined'),
        ("scan", (1.5,), None, "1.5 cannot be a template argument"),
        ("over", ("float",), None, "over has no template arguments"),
        ("over", (), None, "overloaded"),
        ("twin", (), None, "a::twin or b::twin"),
        ("absent", (), None, "no kernel named absent"),
    ],
)
def test_says_why_there_is_no_kernel(unit, name, given, arguments, words):
    with pytest.raises(CompileError, match=words) as caught:
        resolve(unit, name, given, arguments)
    assert "__wb" not in str(caught.value) and type(caught.value) is CompileError


def test_lists_the_overloads_when_none_fits(unit):
    with pytest.raises(
        ArgumentError, match=r"No over takes \(int\*, int\). There is:\n  7 \| void over\(float\* y, int"
    ):
        resolve(unit, "over", (), [INTS, ONE])
