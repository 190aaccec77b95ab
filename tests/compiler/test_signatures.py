"""Types, layout and variables, as the compiler reports them."""

from pathlib import Path

import numpy as np
import pytest

from workbench import c_types
from workbench.compiler import compile_cuda, dwarf, load_ptx, nvrtc, read_source
from workbench.compiler.mangling import demangle

SOURCE = """\
#include <cuda.h>
#include <cuda_bf16.h>
namespace geo {
struct Base { char tag; };
enum class Turn : short { left = -1, right = 1 };
struct alignas(16) Body : Base { double mass; float3 at; const float* table; unsigned a : 3, b : 5;
                                 union { int i; float f; }; Turn turn; Body* next; short pad[2][3]; };
__constant__ float coef[4][2];
__global__ void step(char c, Body body, const uint32_t* __restrict__ ids, float grid[8][4], __nv_bfloat16* h, void*) {}
}
const int N = 3;
__device__ int count;
extern __shared__ double dynamic[];
__device__ __noinline__ int pick(int i) { __shared__ int votes[7]; votes[i] = i; return votes[N]; }
extern "C" __global__ void tiles(float* y, const __grid_constant__ CUtensorMap map) {
    __shared__ float a[16][17], b[N];
    float mine[5];
    for (int k = 0; k < 5; ++k) mine[k] = y[k];
    a[threadIdx.y][threadIdx.x] = b[count] = mine[count];
    { __shared__ short t[2][4]; t[0][count] = 1; __syncthreads(); y[1] = t[1][count]; }
    { __shared__ int t[4]; t[count] = 1; __syncthreads(); y[2] = t[threadIdx.x]; }
    y[0] = a[count][0] + b[0] + pick(count) + dynamic[count];
}
"""


@pytest.fixture(scope="module")
def unit():
    return compile_cuda(SOURCE)


def test_parameters_have_their_names_types_and_offsets(unit):
    step = unit.resolve("step")
    assert repr(step) == (
        "void geo::step(char c, Body body, const uint32_t* ids, float (*grid)[4], __nv_bfloat16* h, void* arg5)"
    )
    assert [(p.offset, p.size) for p in step.parameters] == [(0, 1), (16, 80), (96, 8), (104, 8), (112, 8), (120, 8)]
    _, _, ids, grid, halves, raw = (parameter.type for parameter in step.parameters)
    assert ids.target.const and ids.target.dtype == np.uint32
    assert c_types.shape_of(grid.target)[0] == (4,) and not grid.target.const
    assert halves.target.dtype.name == "bfloat16"
    assert isinstance(raw.target, c_types.Void)


def test_struct_layout(unit):
    body = unit.resolve("geo::step").parameters[1].type
    assert {field.name: field.offset for field in c_types.leaves(body)} == {
        "tag": 0, "mass": 8, "at.x": 16, "at.y": 20, "at.z": 24, "table": 32, "a": 40, "b": 40, "i": 44, "f": 44,
        "turn": 48, "next": 56, "pad": 64,
    }  # fmt: skip
    fields = {field.name: field for field in body.fields}
    assert (fields["a"].bits, fields["b"].bits) == ((0, 3), (3, 5))
    assert fields["turn"].type.enumerators == (("left", -1), ("right", 1)) and fields["turn"].type.dtype == np.int16
    assert (body.align, body.tensor_map_offset) == (16, None)
    assert c_types.dtype_of(body)["pad"] == np.dtype((np.int16, (2, 3)))
    assert c_types.sole_scalar(fields["at"].type).name == "float" and c_types.sole_scalar(body) is None


def test_variables_have_their_shapes(unit):
    found = sorted((v.name, v.space, v.shape, v.dtype.name) for v in unit.program.variables.values())
    assert found == [
        ("a", "shared", (16, 17), "float32"),
        ("b", "shared", (3,), "float32"),
        ("count", "global", (), "int32"),
        ("dynamic", "shared", (0,), "float64"),
        ("geo::coef", "const", (4, 2), "float32"),
        ("t", "shared", (2, 4), "int16"),
        ("t", "shared", (4,), "int32"),
        ("votes", "shared", (7,), "int32"),
    ]
    assert all(symbol in unit.program.ptx for symbol in unit.program.variables)
    assert [(v.name, v.shape) for v in unit.program.kernels["tiles"].local_arrays] == [("mine", (5,))]


def test_tensor_map_and_resources(unit):
    tiles = unit.resolve("tiles")
    assert (tiles.parameters[1].type.tensor_map_offset, tiles.parameters[1].offset) == (0, 64)
    assert tiles.resources.shared_bytes >= 4 * (16 * 17 + 3 + 4 + 4 + 7) and 0 < tiles.resources.registers < 64
    assert (tiles.resources.local_bytes >= 20, tiles.resources.spill_store_bytes) == (True, 0)
    assert tiles.program.cubin.startswith(b"\x7fELF")


def test_names_and_sizes_survive_a_failure_to_read_the_types(monkeypatch, tmp_path):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(dwarf, "read_debug_info", lambda *_: 1 / 0)
    kernel = compile_cuda("__global__ void k(float a, int* y) { *y = a; }").resolve("k")
    assert [(p.name, p.size, type(p.type).__name__) for p in kernel.parameters] == [
        ("a", 4, "Scalar"),
        ("y", 8, "Opaque"),
    ]


def test_types_survive_shared_memory_that_only_fits_when_optimised():
    source = "__global__ void k(const short* x) { __shared__ float unused[99999]; if (sizeof(x) == 1) unused[*x] = 1; }"
    assert repr(compile_cuda(source).resolve("k")) == "void k(const short* x)"


def test_foreign_ptx_gives_sizes_and_offsets():
    unit = load_ptx(read_source(Path(__file__).parents[1] / "rust_ptx" / "rustc_1_97.ptx"))
    structs = [p for k in unit.program.kernels.values() for p in k.parameters if getattr(p.type, "is_array", False)]
    assert {8, 12} <= {parameter.size for parameter in structs}
    kernel = load_ptx(
        ".version 8.0\n.target sm_80\n.address_size 64\n"
        ".visible .entry k(.param .u8 k_param_0, .param .u64 .ptr .global .align 1 k_param_1,"
        ".param .f32 scale) { ret; }"
    ).resolve("k")
    assert [(str(p), p.offset) for p in kernel.parameters] == [(".u8 arg0", 0), ("void* arg1", 8), ("float scale", 16)]
    assert (kernel.program.arch, kernel.program.source_name, kernel.program.cubin) == ("sm_80", None, None)


@pytest.mark.parametrize(
    "symbol, name",
    [
        ("plain", "plain"),
        ("_Z5saxpyfPKfPfi", "saxpy"),
        ("_ZN2ns4scanIPKfLi8ELb1EEEvT_", "ns::scan<const float*, 8, true>"),
        ("_ZN39_GLOBAL__N__00000000_7_cell_cu_c839259a2anEi", "an"),
        ("_ZZN1a1kEvE4tile_0", "tile"),
        ("_ZN1a3BoxINS_1TEEE", "a::Box<...>"),
    ],
)
def test_demangling(symbol, name):
    assert demangle(symbol) == name


def test_resources_belong_to_their_own_kernel():
    unit = compile_cuda("__global__ void in_registers(int* y) { *y = 1; }\n__global__ void smem() {}")
    assert [(k.resources.registers > 0, k.resources.shared_bytes) for k in unit.program.kernels.values()] == [
        (True, 0)
    ] * 2


def test_an_edit_inside_a_kernel_takes_one_compile(monkeypatch, tmp_path):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    source = """static __device__ short hidden[3];
    __global__ void k(float* y) {
        constexpr int side = 4, rows = side * 2;
        using Cell = float;
        if (y) y[1] = 2;
        #pragma unroll
        for (int i = 0; i < 2; ++i) { y[i] = 0; }
        __shared__ Cell tile[rows][side];
        tile[0][threadIdx.x] = hidden[0];
        y[0] = tile[1][1];
    }
    __global__ void next(int n) {}"""
    compile_cuda(source)
    compiles, original = [], nvrtc._compile
    monkeypatch.setattr(nvrtc, "_compile", lambda *arguments: compiles.append(1) or original(*arguments))
    unit = compile_cuda(source.replace("y[0] = tile", "y[2] = 1;\n y[0] = 3 * tile"))
    assert {v.name: v.shape for v in unit.program.variables.values()} == {"hidden": (3,), "tile": (8, 4)}
    assert (len(compiles), unit.declarations["next"][0].line) == (1, 13)


def test_structs_behind_pointers_have_their_fields():
    kernel = compile_cuda("""
        struct Inner { short a, b; };
        struct Outer { const Inner* inner; };
        struct Handle;
        __global__ void k(const int4* unused, Outer outer, Handle* handle, void (*f)(), int* y) { *y = outer.inner->b; }
    """).resolve("k")
    unused, outer, handle, _, _ = (parameter.type for parameter in kernel.parameters)
    assert [field.name for field in unused.target.fields] == ["x", "y", "z", "w"]
    assert outer.fields[0].type.target.size == 4 and isinstance(handle.target, c_types.Void)
