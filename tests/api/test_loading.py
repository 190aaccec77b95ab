"""What `wb.load` finds in the notebooks that people hand in, and the formats that `module.save` writes."""

import io

import pytest
from elftools.elf.elffile import ELFFile
from test_modules import result_of, write_notebook

import workbench as wb

KERNEL = "__global__ void k(int* x) { x[0] = 7; }"


@pytest.mark.parametrize(
    "start",
    ["#@title Mine\n%%cuda", "# @title Mine\n\n%%cuda -DA", "%%writefile k.cu", "#@title\n%%file 'my src/k.cu'"],
)
def test_cells_as_people_start_them(tmp_path, start):
    kernel = wb.load(write_notebook(tmp_path / "n.ipynb", f"{start}\n{KERNEL}\nint main() {{ k<<<1, 1>>>(0); }}")).k
    assert result_of(kernel) == 7
    assert kernel[1, 1].trace(None).findings[0].lines == (start.count("\n") + 2,)
    assert [path.name for path in tmp_path.iterdir()] == ["n.ipynb"]


def test_written_files_are_appended_to_and_include_each_other(tmp_path):
    cells = [
        '%%writefile src/k.cu\n#include "a.cuh"\n__global__ void k(int* x) {',
        "%%writefile -a src/k.cu\nx[0] = A; }",
        "%%writefile src/a.cuh\n#define A 5",
        "%%writefile notes.txt\nnot CUDA",
    ]
    assert result_of(wb.load(write_notebook(tmp_path / "n.ipynb", *cells)).k) == 5


def test_which_definition_wins(tmp_path):
    path, good = tmp_path / "n.ipynb", f"%%cuda\n{KERNEL}"
    assert result_of(wb.load(write_notebook(path, good, f"%%writefile k.cu\n{KERNEL.replace('7', 'oops')}")).k) == 7
    with pytest.raises(wb.CompileError, match="--name needs a value"):
        wb.load(write_notebook(path, good, f"%%cuda --name\n{KERNEL}"))["k"]


@pytest.mark.parametrize(
    "cell, reason",
    [
        ("print(1)", "No code cell of n.ipynb defines a kernel"),
        (f"source = '{KERNEL}'", "Cell 1 of n.ipynb has __global__ in it, but starts with no %%cuda"),
        (f"%%writefile k.cpp\n{KERNEL}", "k.cpp is no .cu file"),
        ("%%cuda\n__device__ void k(int* x) {}", "a kernel is a function marked __global__"),
        ("%%cuda\n__device__ int a = oops;", "oops"),
        (f"%%cuda --name\n{KERNEL}", "--name needs a value"),
    ],
)
def test_a_notebook_with_no_kernel_says_why(tmp_path, capsys, cell, reason):
    module = wb.load(write_notebook(tmp_path / "n.ipynb", cell))
    assert reason in "".join(capsys.readouterr())
    with pytest.raises(wb.WorkbenchError, match=reason):
        module["k"]


def test_a_cubin_holds_machine_code(tmp_path):
    wb.compile(f'extern "C" {KERNEL}').save(tmp_path / "k.cubin")
    cubin = ELFFile(io.BytesIO((tmp_path / "k.cubin").read_bytes()))
    assert cubin["e_machine"] == "EM_CUDA" and cubin.get_section_by_name(".text.k").data_size


def test_source_never_passes_silently_for_another_format(tmp_path, capsys):
    module = wb.compile(KERNEL)
    with pytest.raises(wb.WorkbenchError, match="not .fatbin"):
        module.save(tmp_path / "k.fatbin")
    module.save(tmp_path / "k.txt")
    assert "Wrote CUDA source" in "".join(capsys.readouterr())
    assert [path.name for path in tmp_path.iterdir()] == ["k.txt"]
