"""Whatever host code holds, the kernels beside it compile; and a mistake in device code is never passed over."""

import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench import CompileError
from workbench.compiler import compile_cuda

PASTED = Path(__file__).with_name("pasted")
KERNEL = "__global__ void k(int* y) { *y = 1; }\n"


@pytest.mark.parametrize(
    "name, kernel",
    [
        ("cufft_type_in_kernel", "conjugate"),
        ("driver_type_in_kernel", "keep"),
        ("host_operator_out_of_class", "product"),
        ("host_typedef_struct", "one"),
        ("many_host_macros", "bump"),
        ("only_macro_host_functions", "bump"),
        pytest.param("platform_macro", "one", marks=pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")),
        ("toolkit_header_needs_system_header", "one"),
    ],
)
def test_valid_programs_compile(name, kernel):
    assert list(compile_cuda((PASTED / f"{name}.cu").read_text()).declarations) == [kernel]


@pytest.mark.parametrize(
    "host",
    [
        "static GRID_DEVICE_INFO info;",
        "lib::DEVICE_HANDLE* handles[4];",
        "KERNEL_PARAMS params() { return {}; }",
        "Device open_device() { return {}; }",
        "".join(f"typedef Unknown{n} Alias{n}; const Alias{n} value{n}{{}}, more{n}(1);\n" for n in range(12)),
        "const std::string y = name();",
        "#define ONE(n) int f##n() { return rand(); }\n#define BOTH ONE(1) ONE(2)\nBOTH",
        "#if !defined(__NVCC__) || !defined(__GNUC__)\n#error needs nvcc\n#endif",
        "struct S { __device__ S(int) {} S(); };\nS::S() { std::cout << 1; }",
    ],
)
def test_host_declarations_of_any_shape_are_passed_over(host):
    assert list(compile_cuda(f"{host}\n{KERNEL}int main() {{}}").declarations) == ["k"]


def test_what_nvcc_allows_in_device_code():
    unit = compile_cuda("""
        const float a = 1.5f, b = a * a;
        const double c = 2 * b;
        struct V { __device__ ~V(); };
        V::~V() {}
        __global__ void k(float* y) { register float x = c; V v; *y = x; }""")
    assert str(0x40900000) in unit.program.ptx or "0f40900000" in unit.program.ptx  # 4.5


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_only_the_users_files_see_the_platform_of_nvcc():
    unit = compile_cuda("""#include <cuda/std/limits>
        #if defined(__GNUC__) && (defined(__x86_64__) || defined(__aarch64__))
        #define ALIGNED(n) __attribute__((aligned(n)))
        #endif
        struct ALIGNED(16) P { int x; };
        #ifdef __NVCC__
        __global__ void k(P* p) { p->x = cuda::std::numeric_limits<int>::max(); }
        static_assert("__NVCC__"[1] == '_', "a string stays as it is");
        #endif""")
    assert unit.resolve("k").parameters[0].type.target.size == 16


def test_a_macro_may_touch_a_string():
    source = '#define END "\\n"\nextern "C"__global__ void k() { printf("a"END); }'
    assert list(compile_cuda(source).program.kernels) == ["k"]


def test_only_the_kernels_that_need_the_device_runtime_are_lost(on_cpu, capsys):
    module = wb.compile(f"""{KERNEL}__device__ void wait();
        __global__ void parent(int* y) {{ k<<<1, 1>>>(y); }}
        template <int N> __global__ void waits() {{ wait(); }}
        __device__ void wait() {{ cudaDeviceSynchronize(); }}""")
    module.k[1, 1](y := np.zeros(1, np.int32))
    assert y == 1 and list(module) == ["k"] and "waits was left out" in capsys.readouterr().err
    for name, line in (("parent", 3), ("waits", 5)):
        with pytest.raises(CompileError, match=f"line {line}.*dynamic parallelism"):
            module[name]


def test_a_broken_specialisation_never_gives_way_to_its_template():
    with pytest.raises(CompileError, match="line 2: .*oops"):
        compile_cuda("""template <class T> struct N { enum { value = 1 }; };
            template <class T> struct N<T*> { enum { value = oops }; };
            __global__ void k(int* y) { *y = N<int*>::value; }
            int main() {}""")


def test_a_type_that_a_kernel_needs_is_not_passed_over():
    with pytest.raises(CompileError, match='line 1: identifier "flaot" is undefined'):
        compile_cuda("typedef struct { flaot x; } P;\n__global__ void k(P* p) { p->x = 1; }\nint main() {}")


def test_a_library_that_does_not_compile_is_named_if_a_kernel_needs_it():
    with pytest.raises(CompileError, match="perhaps needed: cudaEGL.h"):
        compile_cuda("#include <cudaEGL.h>\n__global__ void k(CUeglFrame* frame) {}\nint main() {}")
