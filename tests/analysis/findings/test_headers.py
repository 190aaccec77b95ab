"""A finding in one of the user's headers shows that header's line, and the calls that led there."""

import numpy as np
import pytest

import workbench as wb

INNER = """// inner.cuh
__device__ HOW void put(int* x, int i) {
    x[i] = threadIdx.x;
}
"""
OUTER = """#include "inner.cuh"
__device__ HOW void shifted(int* x, int i) {
    put(x, i + 1);
}
__global__ void collide(int* x) {
    x[0] = threadIdx.x;
}
__device__ HOW int mirrored(int* s) {
    s[threadIdx.x] = threadIdx.x;
    return s[63 - threadIdx.x];
}
"""
MAIN = """#include "outer.cuh"
__global__ void k(int* x, int* y) {
    shifted(x, threadIdx.x);
    shifted(y, threadIdx.x);
}
__global__ void mirror(int* x) {
    __shared__ int s[64];
    x[threadIdx.x] = mirrored(s);
}
"""


@pytest.fixture(scope="module", params=["__forceinline__", "__noinline__"])
def module(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("headers")
    for name, text in {"inner.cuh": INNER, "outer.cuh": OUTER, "main.cu": MAIN}.items():
        (folder / name).write_text(text.replace("HOW", request.param))
    return wb.load(folder / "main.cu")


def ints(n):
    return np.zeros(n, np.int32)


@pytest.mark.parametrize(("sizes", "line", "name"), [((32, 33), 3, "x"), ((33, 32), 4, "y")])
def test_the_whole_chain_of_calls_is_shown(module, on_cpu, sizes, line, name):
    with pytest.raises(wb.KernelError) as caught:
        module.k[1, 32](*map(ints, sizes))
    assert caught.value.findings[0].lines == (line,)
    assert str(caught.value).split("\n")[:4] == [
        f"Out of bounds on {name}[32] (global memory), line 3 of inner.cuh, "
        f"called from line 3 of outer.cuh, line {line} of k",
        "  inner.cuh:3 |     x[i] = threadIdx.x;",
        "  outer.cuh:3 |     put(x, i + 1);",
        f"            {line} |     shifted({name}, threadIdx.x);",
    ]


def test_a_kernel_that_lives_in_a_header(module):
    (finding,) = module.collide[1, 64].trace(ints(1)).findings
    assert finding.lines == ()
    assert finding.message.startswith(
        "Race on x[0] (global memory), line 6 of outer.cuh, in collide\n  outer.cuh:6 |     x[0] = threadIdx.x;\n"
    )


def test_the_sentences_and_the_fix_use_the_headers_lines(module):
    (finding,) = module.mirror[1, 64].trace(ints(64)).findings
    assert finding.lines == (8,) and "lines 9 and 10 of outer.cuh, called from line 8 of mirror" in finding.message
    assert "writes it on line 9 of outer.cuh" in finding.message and "reads it on line 10 of" in finding.message
    assert finding.message.endswith("Put __syncthreads() between the two.")


def test_a_call_in_the_cell_that_was_not_inlined():
    source = INNER.replace("HOW", "__noinline__") + "__global__ void k(int* x) {\nput(x, 0);\nput(x, 9);\n}"
    assert wb.compile(source).k[1, 1].trace(ints(4)).findings[0].lines == (3, 7)


def test_an_asm_wrapper_is_not_its_callers_caller(tmp_path):
    (tmp_path / "put.cuh").write_text('__device__ void put(int* x) { asm volatile("st.u32 [%0], 1;" :: "l"(x)); }')
    (tmp_path / "main.cu").write_text('#include "put.cuh"\n__global__ void k(int* x) { put(x + 1); }')
    (finding,) = wb.load(tmp_path / "main.cu").k[1, 1].trace(ints(1)).findings
    assert "line 1 of put.cuh, called from line 2 of k\n" in finding.message


def test_a_line_whose_asm_wrapper_is_not_shown_is_no_caller(tmp_path):
    wrapper = '__device__ void put(int* x) { asm volatile("st.u32 [%0], 1;" :: "l"(x)); }\n'
    calls = "".join(f"put(x + {index});\n" for index in range(1, 8))
    (tmp_path / "all.cuh").write_text(wrapper + "__global__ void k(int* x) {\n" + calls + "}")
    (tmp_path / "main.cu").write_text('#include "all.cuh"')
    (finding,) = wb.load(tmp_path / "main.cu").k[1, 1].trace(ints(1)).findings
    assert "lines 3, 4, 5, 6, 7 and 8 of all.cuh, in k\n" in finding.message
