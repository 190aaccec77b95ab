"""A `%%cuda` cell with `main()`."""

import numpy as np
import pytest
from test_magics import shared_shell, shell  # noqa: F401

import workbench as wb
from workbench.notebook import programs

pytestmark = pytest.mark.usefixtures("on_cpu")
PROGRAM = """
#include <cstdio>
__global__ void put(int* x) { x[threadIdx.x] = VALUE; }
int main(int argc, char** argv) {
    int* x;
    cudaMallocManaged(&x, sizeof(int));
    while (argc > 1 && *argv[1] == 'w') {}
    put<<<1, argc>>>(x);
    if (!cudaDeviceSynchronize()) printf("x is %d\\n", *x);
}"""


@pytest.fixture
def run(shell):  # noqa: F811
    def run(line, source=PROGRAM):
        result = shell.run_cell(f"%%cuda -DVALUE=7 {line}{source}")
        x = np.zeros(1, np.int32)
        shell.user_ns["put"][1, 1](x)
        assert x[0] == 7, "the kernel is defined, whatever became of the program"
        return result

    return run


def test_it_runs_unless_told_not_to(run, capsys):
    assert run("").result.stdout == "x is 7\n" and "x is 7" in capsys.readouterr().out
    assert run("--no-run").result is None and "x is 7" not in capsys.readouterr().out


def test_it_keeps_traces_on_request(run):
    (trace,) = run("--trace").result.traces
    assert trace.arrays["x"].tolist() == [7]


def test_a_finding_has_the_editors_line_and_fails_the_cell_only_with_run(run):
    assert run("--args more").result.findings[0].lines == (3,)
    assert isinstance(run("--run --args more").error_in_exec, wb.KernelError)


def test_host_code_that_does_not_compile_fails_the_cell_only_with_run(run, capsys):
    broken = PROGRAM.replace("int* x;", "int* x = nowhere;")
    assert run("", broken).success and 'line 5: identifier "nowhere"' in capsys.readouterr().out
    assert isinstance(run("--run", broken).error_in_exec, wb.CompileError)


def test_it_is_stopped_at_the_budget(run, monkeypatch):
    run("")
    monkeypatch.setattr(programs, "BUDGET_SECONDS", 0.5)
    result = run("--args wait")
    assert result.success and result.result.was_stopped and "--run" in result.result.notes[0]


def test_compiling_runs_no_host_code(tmp_path):
    mark = tmp_path / "ran"
    wb.compile(f'#include <cstdio>\n__global__ void k() {{}}\nint main() {{ fopen("{mark}", "w"); }}')
    assert not mark.exists()


@pytest.mark.slow
def test_it_includes_header_cells(shell, run):  # noqa: F811
    shell.run_cell("%%cuda --header status.h\ninline int status() { return 3; }")
    source = PROGRAM.replace("<cstdio>", '<cstdio>\n#include "status.h"').replace("int* x;", "return status(); int* x;")
    assert run("", source).result.returncode == 3
