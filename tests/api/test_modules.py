"""Modules: their kernels, variables and files, and what a kernel tells of itself."""

import json

import numpy as np
import pytest

import workbench as wb

SOURCE = """
struct Pair { char tag; double value; };
__constant__ float coef[2][2] = {{1, 2}, {3, 4}};
__device__ int calls = 10;
__device__ Pair best;
__device__ int one() { return 1; }
__device__ int (*chosen)() = one;
template <class T> __global__ void apply(T* x) { x[0] *= coef[1][1]; calls += chosen(); }
__global__ void padded(char c, Pair p, float* out) {
    __shared__ float tile[64];
    tile[threadIdx.x] = c;
    __syncthreads();
    out[0] = tile[1] + p.value + best.value;
}
namespace ns { __global__ void save(int* x) { x[0] = calls; } }
"""


@pytest.fixture
def module():
    return wb.compile(SOURCE)


def result_of(kernel):
    x = np.zeros(1, np.int32)
    kernel[1, 1](x)
    return x[0]


def test_kernels_are_found_by_name(module):
    assert list(module) == ["apply", "padded", "ns::save"]
    assert "save" in module and "absent" not in module and not hasattr(module, "absent")
    assert result_of(module["save"]) == result_of(module["ns::save"]) == 10
    with pytest.raises(wb.WorkbenchError, match="no kernel called paded. Did you mean padded"):
        module["paded"]


def test_variables_have_one_value_across_instantiations(module, backend):
    assert (module.globals["coef"].tolist(), module.globals["calls"]) == ([[1, 2], [3, 4]], 10)
    single, double = np.float32([1]), np.float64([1])
    module.apply[1, 1](single)
    module.globals["coef"] = np.full((2, 2), 5.0)
    module.apply[1, 1](double)
    module.apply[1, 1](single)
    module.apply[1, 1].trace(double)
    assert (single[0], double[0], module.globals["calls"], result_of(module["save"])) == (20, 5, 13, 13)


@pytest.mark.gpu
def test_variables_have_one_value_across_back_ends(module):
    for backend in ("gpu", "cpu", "gpu", "cpu"):
        with wb.use(backend):
            module.apply[1, 1](np.float32([1]))
    assert module.globals["calls"] == 14


def test_variables_are_checked_like_arguments(module):
    module.globals["best"] = {"tag": 1, "value": 2.5}
    assert module.globals["best"]["value"] == 2.5
    for name, value in [("coef", [1, 2, 3]), ("calls", 1.5), ("absent", 1), ("chosen", None)]:
        with pytest.raises(wb.ArgumentError, match=name):
            module.globals[name] = value
    with pytest.raises(ValueError, match="read-only"):
        module.globals["coef"][0, 0] = 9  # it would change only the copy


def test_signature_gives_offsets_and_padding(module):
    signature = module.padded.signature
    assert [(each.name, str(each.type), each.offset, each.size) for each in signature] == [
        ("c", "char", 0, 1),
        ("p", "Pair", 8, 16),
        ("out", "float*", 24, 8),
    ]
    assert [(part.offset, part.size) for part in signature.parts() if not part.name] == [(1, 7), (9, 7)]
    assert "16      8  p.value" in repr(signature)
    assert [box.label for box in signature._picture().rows[0][0].boxes if box.label] == [
        "c",
        "p.tag",
        "p.value",
        "out",
    ]
    with pytest.raises(wb.CompileError, match="specialize"):
        module.apply.signature  # noqa: B018
    assert module.apply.specialize(np.float64).signature["x"].type.name == "double*"


def test_signature_shows_the_padding_inside_arrays_of_structs():
    kernel = wb.compile("struct P { int i; char c; }; struct S { P p[2]; }; __global__ void k(S s) {}").k
    assert [part.name for part in kernel.signature.parts()] == ["s.p[0].i", "s.p[0].c", "", "s.p[1].i", "s.p[1].c", ""]


def test_an_instantiations_warnings_show_once(capsys):
    kernel = wb.compile("template <class T> __global__ void k(T* x) { x[0] = x[0] < 0; }").k
    for _ in range(2):
        kernel[1, 1](np.zeros(1, np.uint32))
    assert "".join(capsys.readouterr()).count("pointless comparison") == 1
    with pytest.raises(wb.CompileError, match="x is a list"):
        kernel[1, 1]([1])


def test_ptx_shows_source_lines_and_loads_again(module, tmp_path, backend):
    assert "// 12 | __syncthreads();" in repr(module.padded.ptx) and ".loc" not in repr(module.padded.ptx)
    (tmp_path / "k.ptx").write_text(module["save"].ptx)
    loaded = wb.load(tmp_path / "k.ptx")
    assert (list(loaded), result_of(loaded["save"])) == (["ns::save"], 10)


def test_resources(module):
    resources = module.padded.resources
    assert (resources.shared_bytes, resources.spills) == (256, 0) and 0 < resources.registers <= 32
    assert resources.occupancy((16, 16)) == 1 > resources.occupancy(256, shared_bytes=40_000)


def test_a_saved_module_stands_alone(tmp_path):
    source = "__global__ void k(int* x) { x[0] = A + B; }"
    wb.compile(source, defines={"A": 3}, options=["-DB=4"], arch="sm_75").save(tmp_path / "my op.cu")
    loaded = wb.load(tmp_path / "my op.cu")
    assert (result_of(loaded.k), loaded.k.resources.arch) == (7, "sm_75")
    with pytest.raises(wb.WorkbenchError, match="Cannot write"):
        loaded.save(tmp_path / "absent" / "op.cu")


def write_notebook(path, *cells, encoding="utf-8"):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    path.write_text(json.dumps({"cells": [*code, {"cell_type": "markdown", "source": "%%cuda\nno"}]}), encoding)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_notebook_loads_without_running_python(tmp_path, encoding):
    notebook = write_notebook(
        tmp_path / "home work.ipynb",
        "raise SystemExit",
        "%%cuda --header ten.h\n#pragma once\n__device__ int ten() { return 10; }",
        "%%cuda\n__global__ void a(int* x) { x[0] = 1; }\n__global__ void b(int* x) { x[0] = 2; }",
        '\n%%cuda -D N=3\r\n#include "ten.h"\r\n__global__ void a(int* x) { x[0] = ten() + N; }',
        "%%cuda\n__global__ void c(int* x) { x[0] = 4; }",
        "%%cuda\n__global__ void c(int* x) { x[0] = oops; }",
        encoding=encoding,
    )
    module = wb.load(notebook)
    assert (result_of(module.a), result_of(module.b)) == (13, 2)
    with pytest.raises(wb.CompileError, match="(?s)Cell 6 of home work.ipynb.*oops"):
        result_of(module.c)


def test_a_notebook_saves_as_one_file_if_its_cells_agree(tmp_path):
    header = "%%cuda --header ten.h\n__device__ int ten() { return 10; }"
    a, b = (f'%%cuda -DN={n}\n#include "ten.h"\n__global__ void k{n}(int* x) {{ x[0] = ten() + N; }}' for n in (1, 2))
    wb.load(write_notebook(tmp_path / "n.ipynb", header, a, b)).save(tmp_path / "n.cu")
    saved = wb.load(tmp_path / "n.cu")
    assert (result_of(saved.k1), result_of(saved.k2)) == (11, 12)
    clashing = wb.load(write_notebook(tmp_path / "n.ipynb", header, a + "\nstruct S {};", b + "\nstruct S {};"))
    with pytest.raises(wb.CompileError, match="nothing was saved"):
        clashing.save(tmp_path / "n.cu")


@pytest.mark.parametrize("text", ["", "[1]", '{"cells": [3]}', '{"cells": [{"cell_type": "code", "source": 3}]}'])
def test_a_broken_notebook_is_refused(tmp_path, text):
    (tmp_path / "n.ipynb").write_text(text)
    with pytest.raises(wb.CompileError, match="not a Jupyter notebook"):
        wb.load(tmp_path / "n.ipynb")


def test_variants_take_template_arguments_and_macros():
    source = "__constant__ int base;\ntemplate <int N> __global__ void k(int* x) { x[0] = base + 10 * N + M; }"
    module = wb.compile(source, defines={"M": 0})
    module.globals["base"] = 500
    assert result_of(module.k._variant({"N": 2, "M": 3})) == 523


def test_macros_may_have_names_that_library_headers_use(backend):
    source = "__global__ void k(T* x) { x[0] = N + __half2float(half(1.0f)); assert(false); }"
    wb.compile(source, defines={"T": "int", "N": 3, "NDEBUG": None}).k[1, 1](x := np.zeros(1, np.int32))
    assert x[0] == 4
    with pytest.raises(wb.CompileError, match="your macro _Tp"):
        wb.compile("#define _Tp 3\n#include <cuda/std/type_traits>")


def test_a_saved_file_has_its_macros_and_finds_its_headers(tmp_path, backend):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "a.h").write_text("#define A 1")
    (tmp_path / "old" / "k.cu").write_text('#include "a.h"\n__global__ void k(int* x) { x[0] = A; }')
    wb.load(tmp_path / "old" / "k.cu").save(tmp_path / "moved.cu")
    wb.compile("__global__ void k(int* x) { x[1] = B; }", options=["-DB=2"]).save(tmp_path / "plain.cu")
    wb.load(tmp_path / "moved.cu").k[1, 1](x := np.zeros(2, np.int32))
    wb.compile((tmp_path / "plain.cu").read_text()).k[1, 1](x)
    assert x.tolist() == [1, 2]


def test_accents_in_a_files_name_and_in_ptx_do_no_harm(tmp_path, backend):
    (source := tmp_path / "größe 日本.cu").write_text("__global__ void k(int* x) { x[0] += 1; }")
    (ptx := tmp_path / "k.ptx").write_bytes(f"// café\n{wb.load(source).k.ptx}\0".encode("latin-1", "replace"))
    x = np.zeros(1, np.int32)
    for path in (source, ptx):
        wb.load(path).k[1, 1](x)
    assert x[0] == 2
    assert wb.load(source).k[1, 1].trace(x[:0]).findings[0].lines == (1,)
