"""Whole programs, headers and flags, as people paste them."""

import random
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench import CompileError
from workbench.compiler import Argument, compile_cuda, kernel_names, read_source
from workbench.compiler.cell import Cell
from workbench.compiler.options import Options, parse_options
from workbench.compiler.type_compile import debug_edits

PASTED = Path(__file__).with_name("pasted")


@cache
def program(name):
    return compile_cuda(read_source(PASTED / f"{name}.cu"), path=PASTED / f"{name}.cu")


def stored_lines(kernel):
    """The user's lines on which the kernel stores to global memory."""
    instructions = kernel.program.syntax.entries[kernel.entry].instructions
    stores = (instruction for instruction in instructions if instruction.opcode.startswith("st.global"))
    return {at.line for store in stores for at in store.locations if at.file == kernel.program.source_name}


@pytest.mark.parametrize(
    "name, kernels",
    [
        ("vector_add", "add"),
        ("torch_extension", "gate double_rows widen"),
        ("layernorm", "layernorm_kernel2"),
        ("classes", "apply scale"),
        ("macros", "plus_kernel times_kernel negate step_up_kernel step_down_kernel doubled either"),
    ],
)
def test_a_whole_program_defines_its_kernels(name, kernels):
    unit = program(name)
    assert set(unit.declarations) == set(kernels.split())
    assert unit.warnings == ""


def test_lines_stay_exact():
    assert stored_lines(program("vector_add").resolve("add")) == {38}
    assert stored_lines(program("layernorm").resolve("layernorm_kernel2")) == {20}
    gate = program("torch_extension").resolve("gate", (), [Argument("float32", True)] * 2 + [Argument("int32")])
    assert stored_lines(gate) == {19}


def test_templates_of_pasted_programs_instantiate():
    apply = program("classes").resolve("apply<16, Twice>")
    assert [field.name for field in apply.parameters[0].type.fields] == ["data_", "rows_", "cols_"]
    assert {variable.shape for variable in apply.program.variables.values()} == {(16, 17)}
    assert program("macros").resolve("negate", (), [Argument("int16", True)]).name == "negate<short>"
    assert program("torch_extension").resolve("double_rows<float>").parameters[0].size == 24


def test_shared_arrays_in_headers_and_macros_have_shapes():
    assert {v.name: v.shape for v in program("layernorm").program.variables.values()} == {
        "row": (0,),
        "partial": (8, 2),
    }
    assert {v.shape for v in program("macros").program.variables.values()} == {(2, 16)}


def test_a_cell_without_a_kernel_says_so():
    assert "no kernel" in compile_cuda("").notice
    assert "k uses threadIdx, but is marked neither" in compile_cuda("void k(int* y) { y[threadIdx.x] = 1; }").notice


def test_unmarked_functions_are_device_code_on_request():
    source = "int one() { return 1; }\n__global__ void k(int* y) { *y = one(); }\nint main() { std::cout << 1; }"
    assert "main() did not run" in compile_cuda(source, options=["-default-device"]).notice


USUAL = "stdio.h math.h cmath cstdint stdint.h cfloat climits assert.h cuda.h cuda_runtime.h limits algorithm vector"
CONSTANTS = """
static_assert(INFINITY > FLT_MAX && -INFINITY < -DBL_MAX && NAN != NAN && FLT_EPSILON == 1.f / (1 << 23), "");
static_assert(M_PI == 3.141592653589793 && M_SQRT1_2 == 0.7071067811865476 && FLT_MIN == 0x1p-126f, "");
static_assert(INT_MAX == ~0u >> 1 && INT_MIN == ~INT_MAX && UINT64_MAX == ~0ull && LONG_MAX == ~0ul >> 1, "");
static_assert(sizeof(uint) == 4 && sizeof(std::int64_t) == 8 && (uint8_t)-1 == 255 && offsetof(int4, z) == 8, "");
static_assert(std::max(1, 2) == 2 && std::clamp(5, 0, 3) == 3 && sizeof(CUtensorMap) == 128 && sizeof(half) == 2, "");
__global__ void k(float* y, std::size_t n) { assert(n); printf("%f", std::sqrt(y[0]) + std::abs(y[1])); }
"""


@pytest.mark.parametrize("headers", ["", USUAL])
def test_the_usual_headers_are_supplied_whether_included_or_not(headers):
    unit = compile_cuda("".join(f"#include <{name}>\n" for name in headers.split()) + CONSTANTS)
    assert list(unit.declarations) == ["k"] and unit.warnings == ""


def test_a_cell_may_define_the_usual_names_itself():
    source = "typedef unsigned long uint64_t;\nconst float M_PI = 3;\n#define FLT_MAX 1e9f\nconst int half = 2;\n"
    unit = compile_cuda(source + "__global__ void k(uint64_t* y, uint32_t n) { *y = M_PI + FLT_MAX + half; }")
    assert unit.warnings == ""


def test_cub_libcuxx_and_thrust_together():
    unit = compile_cuda("""
        #include <cub/cub.cuh>
        #include <thrust/complex.h>
        #include <climits>
        #include <limits>
        __global__ void k(int* y, thrust::complex<float>* z) {
            using Scan = cub::BlockScan<int, 64, cub::BLOCK_SCAN_WARP_SCANS>;
            __shared__ Scan::TempStorage storage;
            static_assert(std::numeric_limits<int>::max() == INT_MAX && std::is_same_v<int, int32_t>);
            Scan(storage).InclusiveSum(thrust::abs(*z), y[threadIdx.x]);
        }""")
    assert unit.resolve("k").parameters[1].type.target.dtype == np.complex64 and unit.warnings == ""


def test_cupy_s_headers():
    pytest.importorskip("cupy_backends")
    unit = compile_cuda("#include <cupy/complex.cuh>\n__global__ void k(complex<double>* z) { z[0] *= z[1]; }")
    assert unit.resolve("k").parameters[0].type.target.dtype == np.complex128


def test_nvcc_s_flags():
    flags = (
        '-O3 -g -G -Xcompiler -fPIC -o a.out -lcublas -std c++20 -gencode arch=compute_80,code=sm_80 -D A -DB="1 + 2"'
    )
    options = parse_options(f"{flags} --use_fast_math -I 'my dir' --expt-relaxed-constexpr", {"C": True}, None)
    assert (options.flags, options.arch) == (["-std=c++20", "--use_fast_math"], "sm_80")
    assert (options.macros, options.folders) == ({"A": "1", "B": "1 + 2", "C": "1"}, [Path.cwd() / "my dir"])
    unit = compile_cuda("static_assert(A + B + __CUDA_ARCH__ == 804);", options=flags)
    assert unit.arch == "sm_80"


@pytest.mark.parametrize(
    "options, words",
    [
        ({"options": ["--bogus"]}, "--bogus"),
        ({"options": "-D"}, "needs a value"),
        ({"options": "fast"}, "not a compiler flag"),
        ({"options": "-DA='1"}, "never closed"),
        ({"defines": {"2x": 1}}, "Cannot define"),
        ({"defines": ["A"]}, "mapping"),
        ({"arch": "hopper"}, "not an architecture"),
        ({"arch": "sm_91"}, "sm_90"),
    ],
)
def test_bad_flags(options, words):
    with pytest.raises(CompileError, match=words):
        wb.compile("", **options)


def test_kernels_are_named_even_in_broken_source():
    source = (
        "namespace n { template <class T> __global__ void a(T) {} }\n__global__ void b() { {\n__global__ void c() {}"
    )
    assert kernel_names(source) == ["n::a", "b", "c"]


def test_the_outline_survives_any_damage():
    rng = random.Random(0)
    for path in sorted(PASTED.glob("*.cu")) * 20:
        pieces = re.findall(r"\w+|\s+|.", path.read_text())
        for _ in range(rng.randrange(1, 12)):
            pieces[rng.randrange(len(pieces))] = rng.choice([*"(){}<>;,#\"'=", "", "template", "<<<", "operator"])
        text = "".join(pieces[: rng.randrange(len(pieces) * 2)])
        cell = Cell(text, Options(), {}, None)
        main = cell.sources.files[0]
        assert cell.request("sm_90", None, ()).text.count("\n") == text.count("\n") + 3
        assert all(list(debug_edits(cell, main, kept)) for kept in ("whole", "declarations"))


def test_device_code_of_every_shape_is_kept():
    unit = compile_cuda("""
        #include <algorithm>
        #include <vector>
        using namespace std; using std::vector;
        #ifdef __CUDACC__
        #define HD __host__ __device__
        #else
        #define HD
        #endif
        typedef float (*Function)(float);
        HD float same(float x) { return x; }
        __device__ Function table[2] = {same, same};
        float __device__ late(float x) { return x; }
        __device__ bool operator<(float2 a, float2 b) { return a.x < b.x; }
        struct V {
            float x = 0;
            V() = default;
            __device__ V(float a) : x{a} {}
            __device__ operator float() const { return x; }
            static __device__ V one();
        };
        V V::one() { return V(1); }
        template <class T, bool B = (sizeof(T) > 2)> constexpr bool wide = B;
        static const float weights[3] = {1, 2, 3};
        enum { TILE = 16, PAD };
        typedef struct { int a, b; } Pair;
        extern "C" { __global__ void k(Pair, float*); }
        extern "C" __global__ void __launch_bounds__(TILE * 2) k(Pair p, float* y) {
            y[0] = table[p.a](1) + late(2) + V::one() + wide<int> + weights[p.b] + PAD + (float2{} < float2{});
            swap(y[0], y[1]);
        }
        int main() {}""")
    assert repr(unit.resolve("k")) == "void k(Pair p, float* y)"


def test_host_declarations_without_any_host_function():
    unit = compile_cuda("#include <vector>\nusing std::vector;\nvector<int> sizes(3);\n__global__ void k() {}")
    assert list(unit.declarations) == ["k"]


def test_cub_reduces_over_a_warp_whose_size_is_no_power_of_two(backend):
    source = """#include <cub/cub.cuh>
    __global__ void k(int* y) {
        __shared__ cub::WarpReduce<int, 7>::TempStorage storage;
        int sum = cub::WarpReduce<int, 7>(storage).Sum(threadIdx.x);
        if (threadIdx.x == 0) *y = sum;
    }"""
    y = np.zeros(1, np.int32)
    wb.compile(source).k[1, 7](y)
    assert y[0] == 21


def test_the_maths_of_std_complex():
    module = wb.compile("""
        #include <complex>
        __global__ void k(float* y, const std::complex<float>* z) {
            y[0] = std::abs(*z), y[1] = std::norm(*z), y[2] = std::sqrt(*z).real(), y[3] = std::sqrt(y[3]);
            y[4] = std::abs((int)y[4]);
        }""")
    y = np.array([0, 0, 0, 81, -7], np.float32)
    module.k[1, 1](y, np.array([3 + 4j], np.complex64))
    wb.assert_close(y, [5, 25, 2, 9, 7])


@pytest.mark.parametrize(
    "own",
    [
        "",
        "enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T }; typedef unsigned char u_char;",
        "#include <stdlib.h>\ntypedef unsigned long u_int64_t; __constant__ float off_t;",
    ],
)
def test_types_of_host_libraries_are_supplied_unless_the_cell_has_its_own(own):
    source = own + "__global__ void k(u_char* y, cublasOperation_t op) { static_assert(CUBLAS_OP_T == 1); }"
    y, op = compile_cuda(source).resolve("k").parameters
    assert (y.type.target.size, op.size) == (1, 4)
