"""nvcc4jupyter's group magics."""

import pytest
from test_magics import shared_shell, shell  # noqa: F401

import workbench as wb

FILES = {
    '-n "sizes.h" -g "shared"': "#pragma once\nconstexpr int N = 4;",
    "--name fill.h --group=example": "void fill(int* x);",
    "-g example -n fill.cu": """#include "sizes.h"
__global__ void write(int* x) { x[threadIdx.x] = VALUE; }
void fill(int* x) { write<<<1, N + 1>>>(x); }""",
    "-n main.cu -g example": """#include <cstdio>
#include "fill.h"
#include "sizes.h"
int main(int, char** words) {
    int* x;
    cudaMalloc(&x, N * sizeof(int));
    fill(x);
    printf("%s %d", words[1], VALUE);
}""",
    "-n main.cu -g other": "this is never compiled",
}


@pytest.fixture
def saved(shell):  # noqa: F811
    for line, text in FILES.items():
        shell.run_cell_magic("cuda_group_save", line, text)
    return shell


def test_a_group_runs_with_the_shared_files_and_the_flags(saved, on_cpu, capsys):
    run = saved.run_line_magic("cuda_group_run", '-g "example" -p -c "--optimize 3 -DVALUE=7" --args hello')
    assert run.stdout == "hello 7" and "Ignored -p" in capsys.readouterr().out
    (finding,) = run.findings
    assert finding.kind == "out-of-bounds" and "3 | __global__ void write" in finding.message


def test_cells_include_shared_headers_until_they_are_deleted(saved):
    kernel = '#include "sizes.h"\n__global__ void size(int* x) { *x = N; }'
    saved.run_cell_magic("cuda", "", kernel)
    assert saved.ev("size[1, 1](x), x[0]")[1] == 4
    for group in ("shared", "example"):
        saved.run_line_magic("cuda_group_delete", f"-g {group}")
    with pytest.raises(wb.CompileError):
        saved.run_cell_magic("cuda", "", kernel)
    with pytest.raises(wb.ArgumentError, match="has no .cu file"):
        saved.run_line_magic("cuda_group_run", "-g example")


@pytest.mark.parametrize("line", ["", "-n a.cu", "-n a.cu -g", "-n a.txt -g g", "-n ../a.cu -g g", "-n a.cu -g .."])
def test_a_file_needs_a_plain_name_and_a_group(saved, line):
    with pytest.raises(wb.ArgumentError, match="For example: %%cuda_group_save"):
        saved.run_cell_magic("cuda_group_save", line, "int x;")
