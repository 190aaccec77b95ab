"""What people stored with the first release still works. The other files here are its own: never edit them."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import workbench as wb
from workbench.api.build import kept_headers

HERE = Path(__file__).parent


def result_of(kernel):
    kernel[1, 1](x := np.zeros(1, np.int32))
    return x[0]


@pytest.mark.parametrize("name", ["saved.cu", "saved.ptx"])
def test_a_saved_module_loads(name, backend):
    kernel = wb.load(HERE / name).k
    assert result_of(kernel) == 17 and ".target sm_80" in kernel.ptx


def test_its_course_module_draws_a_chart(tmp_path, on_cpu):
    (tmp_path / "course.py").write_text((HERE / "released_course.py").read_text())
    (tmp_path / "recorded.json").write_text(
        '{"job": [{"label": "mine", "median_ms": 2, "spread_ms": 0.1, "runs": 9, "device": "Old Card", "bytes": 1e9,'
        ' "flops": null, "peak_gbps": 900, "peak_tflops": null, "peak_name": null}]}'
    )
    course = runpy.run_path(str(tmp_path / "course.py"))
    contest = course["Contest"]("job", pytest.fail, bytes=1e9).time("mine", pytest.fail)
    shown = contest._repr_mimebundle_(include=["text/plain", "image/png"])
    assert not course["on_gpu"]()
    assert shown["text/plain"] == "job: mine" and shown["image/png"].startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "line",
    [
        '--name M -D A=1 -DB=2 -I "{folder}" --arch sm_80 -c "-O3 -std=c++20"',
        '-n M -I"{folder}" -arch=sm_80 --compiler-args "-DA=1 -D B=2" --use_fast_math  # a comment',
        '--name=M.cu --compile true -t -p -l ncu -a "--set full" -D A={one} -DB=2 -I "{folder}" --arch=sm_80',
        '--name M --timeit --profile --profiler ncu --profiler-args=-f -DA -DB=2 -I "{folder}" -arch sm_80',
    ],
)
def test_cells_take_every_released_flag(line, tmp_path, monkeypatch, request):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # which a new shell replaces
    request.addfinalizer(kept_headers.clear)
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    shell.user_ns.update(folder=tmp_path, one=1)
    (tmp_path / "e.h").write_text("#define E 3000")
    cells = [
        "%load_ext workbench",
        "%%cuda --header c.h\n#define C 10",
        "%%cuda --name d.cuh\n#define D 200",
        f'%%cuda {line}\n#include "c.h"\n#include "d.cuh"\n#include <e.h>\n'
        "__global__ void k(int* x) { *x = A + B + C + D + E; }",
        f"%%ptx --name P --arch sm_80\n{(HERE / 'saved.ptx').read_text()}",
    ]
    for cell in cells:
        shell.run_cell(cell).raise_error()
    assert (result_of(shell.ev("M.k")), shell.ev("M.k.resources.arch")) == (3213, "sm_80")
    assert result_of(shell.ev("P.k")) == 17
