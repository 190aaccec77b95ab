"""Building programs: files, flags, errors, the cache, and the choice between a GPU and the simulator."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.compiler import tools
from workbench.programs.building import executable

pytestmark = pytest.mark.usefixtures("on_cpu")
VECTOR_ADD = Path(__file__).with_name("correct") / "vector_add.cu"
FILES = {
    "kernels.cuh": "#pragma once\ninline __device__ int at(const int* x, int i) {\n    return x[i + SHIFT];\n}\n",
    "kernels.cu": """#include "kernels.cuh"
static __device__ int bias = 100;
static __global__ void k(const int* x, int* y) { *y = at(x, 0) + bias; }
void launch(const int* x, int* y) { k<<<1, 1>>>(x, y); }
""",
    "show.cpp": '#include <cstdio>\nvoid show(int y, const char* word) { printf("%s %d\\n", word, y); }\n',
    "main.cu": """#include <opencv9/core.hpp>
#include <cstdio>
void launch(const int*, int*), show(int, const char*);
static __device__ int bias = 7;
static __global__ void k(const int*, int* y) { *y += bias; }
int main(int, char** argv) {
    int *x, *y;
    cudaMallocManaged(&x, 2 * sizeof(int)), cudaMallocManaged(&y, sizeof(int));
    x[0] = 10, x[1] = getchar() - '0';
    launch(x, y), k<<<1, 1>>>(x, y), cudaDeviceSynchronize();
    show(*y, argv[1]);
}
""",
}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return [folder / name for name in ("main.cu", "kernels.cu", "show.cpp")]


@pytest.mark.slow
def test_several_files_with_arguments_input_and_an_edited_header(project):
    run = wb.run(project, ["two words"], options="-DSHIFT=1 -O2 -Xcompiler -g -lcublas -o a.out", input="5")
    assert (run.stdout, run.findings) == ("two words 112\n", [])
    assert "Not found, and passed over: opencv9/core.hpp." in run.notes
    header = project[0].with_name("kernels.cuh")
    header.write_text(header.read_text().replace("SHIFT", "SHIFT + 1"))
    (finding,) = wb.run(project, ["x"], options="-DSHIFT=1 -O2 -Xcompiler -g -lcublas -o a.out", input="5").findings
    assert "kernels.cuh:3 |" in finding.message and "x was allocated on line 8 of main.cu" in finding.message


@pytest.mark.slow
def test_device_code_is_linked_across_files(tmp_path, backend):
    (first := tmp_path / "a.cu").write_text("__device__ int twice(int x) { return 2 * x; }")
    (second := tmp_path / "b.cu").write_text(
        "__device__ int twice(int);\n__managed__ int y;\n__global__ void k() { y = twice(21); }\n"
        "int main() { k<<<1, 1>>>(); cudaDeviceSynchronize(); return y; }"
    )
    assert wb.run([first, second], options=["-rdc=true"]).returncode == 42
    with pytest.raises(wb.CompileError, match="add the flag -rdc=true"):
        wb.run([first, second])


@pytest.mark.parametrize(
    "source, message",
    [
        ("int main() {\n    return y;\n}", 'line 2: identifier "y" is undefined\n  2 |     return y;'),
        ("\n#error too old\nint main() {}", "line 2: #error too old"),
        ('#include "mine.h"\nint main() { return mine(); }', "Not found, and perhaps needed: mine.h"),
        pytest.param(
            "int f(int);\nint main() {\n    return f(1);\n}",
            "line 3: f(int) is used, but never defined",
            marks=pytest.mark.slow,
        ),
        pytest.param("__global__ void k() {}", "A program starts at `int main()`", marks=pytest.mark.slow),
    ],
)
def test_errors_point_into_the_source(source, message):
    with pytest.raises(wb.CompileError) as caught:
        wb.run(source)
    assert message in str(caught.value) and "/tmp" not in str(caught.value)


@pytest.mark.parametrize("bad", [{"args": "13 1009"}, {"input": 5}, {"timeout": 0}, {"args": ["\0"]}])
def test_bad_arguments_are_refused(bad):
    with pytest.raises(wb.ArgumentError, match=next(iter(bad))):
        wb.run("int main() {}", **bad)


def test_an_unchanged_program_is_not_built_again(monkeypatch):
    expected = wb.run(VECTOR_ADD).stdout
    monkeypatch.setattr(executable, "output_of", None)
    assert wb.run(VECTOR_ADD).stdout == expected == VECTOR_ADD.with_suffix(".out").read_text()


def test_a_missing_tool_names_its_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(tools, "wheel_roots", lambda: [tmp_path])
    with pytest.raises(wb.CompileError, match="needs nvcc.*python -m workbench install-nvcc"):
        wb.run("int main() {}")
    (tmp_path / "nvcc").touch(0o700)
    with pytest.raises(wb.CompileError, match=r"needs g\+\+.*apt install g\+\+"):
        wb.run("int main() {}")


@pytest.mark.parametrize(
    "card, driver, options, reason",
    [
        ("Tesla T4", (11, 8), [], "the driver supports only CUDA 11"),
        ("Tesla T4", (13, 0), ["-arch=sm_90a"], "it is built for sm_90a, and the GPU is sm_75"),
    ],
)
def test_what_the_gpu_cannot_run_is_simulated(attach, card, driver, options, reason):
    attach(card, driver)
    with wb.use(backend="auto"):
        run = wb.run(VECTOR_ADD, options=options)
    assert run.is_simulated and run.returncode == 0 and reason in run.notes[0]


def test_the_command_line(tmp_path):
    def command(*words):
        environment = os.environ | {"WORKBENCH_BACKEND": "cpu", "PYTHONPATH": str(Path(wb.__file__).parents[1])}
        return subprocess.run(
            [sys.executable, "-m", "workbench", "run", *words], env=environment, capture_output=True, text=True
        )

    mistakes = Path(__file__).with_name("host_mistakes.cu")
    found = command(mistakes, "--", "double_free")
    assert (found.returncode, found.stdout) == (1, "") and "a second time" in found.stderr
    assert command(mistakes, "--", "aborts").returncode == 134
    missing = command(tmp_path / "absent.cu")
    assert missing.returncode == 1 and missing.stderr.startswith("Cannot read")
