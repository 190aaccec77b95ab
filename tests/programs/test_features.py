"""The runtime's calls, by programs that check their own results. A GPU runs the same cases."""

import re
from pathlib import Path

import pytest

import workbench as wb
from workbench.compiler.toolchain import package_folder

SOURCE = Path(__file__).with_name("features.cu")


@pytest.mark.parametrize("case", re.findall(r"(?m)^CASE\((\w+)\)", SOURCE.read_text()))
def test_feature(case, backend):
    run = wb.run(SOURCE, [case], timeout=120)
    assert (run.stdout.split()[-1:], run.returncode, run.is_simulated) == (["right"], 0, backend == "cpu")
    expected = ["out-of-bounds"] * (case == "sticky_error" and backend == "cpu")
    assert [finding.kind for finding in run.findings] == expected


@pytest.mark.slow
def test_cute_encodes_its_own_tensor_map(backend):
    if package_folder("cutlass_library", "source/include") is None:
        pytest.skip("needs CuTe")
    source = SOURCE.with_name("cute_tma.cu")
    assert wb.run(source).stdout == "cudaSuccess 37 1023"
    blank = wb.run(source, ["blank"])
    assert blank.stdout == "cudaErrorIllegalInstruction"
    if blank.is_simulated:
        (finding,) = blank.findings
        assert finding.kind == "tensor-map" and "Build it with make_tma_copy" in finding.message


@pytest.mark.slow
def test_unset_input_to_thrust_is_one_finding(on_cpu):
    source = """#include <thrust/execution_policy.h>
    #include <thrust/reduce.h>
    int main() {
        int* d_in;
        cudaMalloc(&d_in, 400), cudaMemset(d_in, 0, 100);
        return thrust::reduce(thrust::device, d_in, d_in + 100);
    }"""
    (finding,) = wb.run(source).findings
    assert (finding.kind, finding.lines) == ("uninitialized", (6,)) and "count of elements" in finding.message
