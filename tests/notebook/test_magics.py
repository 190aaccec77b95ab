"""The magics, and what cells do to a notebook's names."""

import gc
import json
import os
import subprocess
import sys
import weakref
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import workbench as wb
from workbench.api import flags
from workbench.api.build import kept_headers
from workbench.simulator import engine


@pytest.fixture(scope="module")
def shared_shell():
    main = sys.modules["__main__"]
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    sys.modules["__main__"] = main
    shell.run_line_magic("load_ext", "workbench")
    return shell


@pytest.fixture
def shell(shared_shell):
    shared_shell.reset()
    shared_shell.user_ns.update(np=np, x=np.zeros(1, np.int32))
    yield shared_shell
    kept_headers.clear()


def cell(shell, name, value, line="", **options):
    return shell.run_cell(f"%%cuda {line}\n__global__ void {name}(int* x) {{ x[0] = {value}; }}", **options)


def result_of(shell, name):
    shell.ex(f"{name}[1, 1](x)")
    return shell.user_ns["x"][0]


def test_a_cell_defines_its_kernels_and_shows_their_signatures(shell, capsys):
    cell(shell, "k", "A + B + C", '--name M -DA=1 -D B=2 -c "-O3 -DC=4" --arch sm_75 --timeit')
    assert result_of(shell, "k") == result_of(shell, "M.k") == 7
    assert shell.user_ns["k"].resources.arch == "sm_75"
    out = capsys.readouterr().out
    assert "k(int* x)\n" in out and "Ignored --timeit" in out


@pytest.mark.parametrize("above, line", [("", 2), ("\n\n", 4)])
def test_lines_are_numbered_as_in_the_editor(shell, tmp_path, above, line):
    text = above + "%%cuda\n__global__ void k(int* x) { x[1] = VALUE; }"
    assert str(shell.run_cell(text).error_in_exec).startswith(f"line {line}:")
    shell.run_cell(text := text.replace("VALUE", "1"))
    (path := tmp_path / "cell.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": text}]}))
    for kernel in (shell.user_ns["k"], wb.load(path).k):
        assert kernel[1, 1].trace(shell.user_ns["x"]).findings[0].lines == (line,)


@pytest.mark.parametrize(
    "text, hint",
    [("# mine\n%%cuda\n__global__ void k() {}", "very first line"), ("k<<<1, 1>>>(x)", "kernel[grid, block]")],
)
def test_cuda_in_a_python_cell_gets_a_hint(shell, capsys, text, hint):
    shell.run_cell(text)
    assert hint in capsys.readouterr().err


def test_nvcc4jupyters_file_names(shell):
    shell.run_cell("%%cuda --name values.h\n#define A 4")
    cell(shell, "k", "A", '--name program.cu --compile true\n#include "values.h"')
    assert result_of(shell, "program.k") == 4


def test_an_interrupted_compile_leaves_no_old_code_and_no_traceback(shell, monkeypatch):
    cell(shell, "k", 1)
    monkeypatch.setattr("workbench.compiler.nvrtc.run", Mock(side_effect=KeyboardInterrupt))
    assert len(cell(shell, "k", 2).error_in_exec._render_traceback_()) == 1
    with pytest.raises(wb.CompileError):
        result_of(shell, "k")


def test_headers_from_cells_and_folders(shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my lib").mkdir()
    (tmp_path / "my lib" / "b.h").write_text("#define B 20")
    (tmp_path / "c.h").write_text("#define C 300")
    shell.run_cell("%%cuda --header a.h\n#define A 1")
    includes = '#include "a.h"\n#include <b.h>\n#include "c.h"'
    cell(shell, "k", "A + B + C", f'-I "my lib"\n{includes}')
    assert result_of(shell, "k") == 321


def header(shell, text, name="a.h"):
    return shell.run_cell(f"%%cuda --header {name}\n{text}")


def test_kernels_follow_an_edited_header(shell, backend, capsys, tmp_path):
    header(shell, "#define A 1")
    header(shell, '#include "a.h"', "outer.h")
    cell(shell, "k", "A", '--name M\n#include "outer.h"\ntemplate <class T> __global__ void t(T* x) { x[0] = A; }')
    cell(shell, "bystander", 9)
    shell.ex("launch = k[1, 1]; special = t.specialize('int')")
    for _ in range(12):  # on a GPU, enough to take the fast path
        shell.ex("launch(x)")
    header(shell, "#define A 2")
    shell.ex("launch(x)")
    assert shell.user_ns["x"][0] == 2
    assert [result_of(shell, name) for name in ("k", "M.k", "t", "special", "bystander")] == [2, 2, 2, 2, 9]
    assert "".join(capsys.readouterr()).count("again, since a.h changed") == 1
    header(shell, "#define A 3")
    shell.user_ns["M"].save(tmp_path / "m.cu")
    assert result_of(shell, "k") == 3 and "#define A 3" in (tmp_path / "m.cu").read_text()


@pytest.mark.gpu
def test_a_hot_loop_on_device_arrays_follows_an_edited_header(shell):
    header(shell, "#define A 1")
    cell(shell, "k", "A", '\n#include "a.h"')
    shell.ex("import cupy; x = cupy.asarray(x); launch = k[1, 1]")
    for value in (1, 2, 1):
        header(shell, f"#define A {value}")
        shell.ex("for _ in range(20): launch(x)")
        assert shell.user_ns["x"][0] == value


def test_a_broken_header_stops_its_kernels_until_it_is_mended(shell):
    good = "__device__ int a;\n__device__ int next() { return ++a; }"
    header(shell, good)
    cell(shell, "k", "next()", '--name M\n#include "a.h"')
    assert result_of(shell, "k") == 1
    assert header(shell, good.replace("++a", "oops")).error_in_exec
    for use in ("k[1, 1](x)", "k[1, 1].trace(x)", "k.ptx", "M.globals"):
        with pytest.raises(wb.CompileError, match="(?s)a.h changed.*oops"):
            shell.ex(use)
    header(shell, good)
    assert result_of(shell, "k") == 2
    header(shell, good.replace("int a;", "int a = 10;"))
    assert result_of(shell, "k") == shell.user_ns["M"].globals["a"] == 11


def test_builtins_and_variables_are_never_overwritten(shell, capsys):
    for value in (1, 2):
        cell(shell, "sum", value)
        cell(shell, "np", value, "--name x")
        assert result_of(shell, "sum_") == result_of(shell, "np_") == result_of(shell, "x_.np") == value
    assert "sum" not in shell.user_ns and shell.user_ns["np"] is np
    assert "sum is a Python builtin, so it was left alone. Reach this kernel as sum_." in capsys.readouterr().out


@pytest.mark.parametrize("name", ["k", "max"])
def test_after_a_failed_compile_the_old_code_refuses_to_run(shell, capsys, name):
    bound = "k" if name == "k" else "max_"
    cell(shell, name, 1, "--name M")
    shell.ex(f"old, launch = {bound}, {bound}[1, 1]")
    assert isinstance(cell(shell, name, "oops", "--name M").error_in_exec, wb.CompileError)
    assert "Traceback" not in capsys.readouterr().out
    for use in (f"{bound}[1, 1](x)", f"{bound}.over(1)(x)", f"{bound}(1, 1, (x,))", f"M.{name}[1, 1](x)"):
        with pytest.raises(wb.CompileError, match="did not compile"):
            shell.ex(use)
    shell.ex("launch(x)")
    assert result_of(shell, "old") == 1
    cell(shell, name, 2)
    assert result_of(shell, bound) == 2


def test_a_cell_that_the_front_end_identifies_takes_its_old_names_with_it(shell):
    cell(shell, "first", 1, cell_id="a")
    cell(shell, "second", 2, cell_id="a")
    assert "first" not in shell.user_ns
    shell.run_cell("%%cuda\nbroken beyond recognition", cell_id="a")
    with pytest.raises(wb.CompileError):
        result_of(shell, "second")


def test_a_kernel_that_is_left_out_takes_its_old_code_with_it(shell):
    cell(shell, "root", 1)
    shell.run_cell("%%cuda\n__global__ void leaf(int* x) { *x = 2; }\n__global__ void root() { leaf<<<1, 1>>>(0); }")
    assert shell.run_cell("leaf[1, 1](x)").success and shell.ev("x") == 2
    assert "dynamic parallelism" in str(shell.run_cell("root[1, 1](x)").error_in_exec)


def test_a_replaced_kernel_is_freed(shell):
    cell(shell, "k", 1, cell_id="a")
    result_of(shell, "k")
    held = [weakref.ref(each) for each in (shell.user_ns["k"], shell.user_ns["k"]._build.unit.program)]
    cell(shell, "k", 2, cell_id="a")
    gc.collect()
    assert [each() for each in held] == [None, None]


def test_ptx_cells(shell):
    cell(shell, "k", 5)
    shell.run_cell_magic("ptx", "--name P", shell.user_ns.pop("k").ptx)
    assert result_of(shell, "k") == result_of(shell, "P.k") == 5
    with pytest.raises(wb.CompileError, match="only --name and --arch"):
        shell.run_cell_magic("ptx", "-DX", ".entry k() {}")


@pytest.mark.parametrize(
    "line", ["k[1, 1](x)", "k.over(1, 1)(**{'x': x})  # note", "k(1, 1, (x,))", "k[1, 1].trace(x)"]
)
def test_trace_takes_any_form_of_launch(shell, line):
    cell(shell, "k", 5)
    assert shell.run_line_magic("trace", line).arrays["x"][0] == 5
    assert shell.user_ns["x"][0] == 0


def test_profile_takes_one_launch_or_several(shell):
    cell(shell, "k", 1)
    assert shell.run_line_magic("profile", "k[3, 1](x, gpu='H100')").gpu == "H100"
    both = shell.run_line_magic("profile", "k[1, 1](x), k((2,), (1,), (x,))")
    assert [each.label for each in both] == ["k[1, 1]", "k[2, 1]"]
    with pytest.raises(wb.ArgumentError, match="%profile needs a launch"):
        shell.run_line_magic("profile", "k")


def test_step_opens_the_first_block_that_is_traced(shell):
    cell(shell, "k", 5)
    assert shell.run_line_magic("step", "k[3, 1](x)").block == 0
    assert shell.run_line_magic("step", "k[3, 1].only(2)(x)").block == 2
    with pytest.raises(wb.ArgumentError, match="%step needs a launch"):
        shell.run_line_magic("step", "k")


def test_line_magics_call_the_api(shell):
    assert shell.run_line_magic("compare", "x + 0.5, {'a': x + 0.6}['a'], atol=0.2")
    assert not shell.run_line_magic("compare", "x, x + 1")
    assert shell.run_line_magic("threads", '2, 2, index="threadIdx.x", shape=3').hits.tolist() == [2, 2, 0]
    assert shell.run_line_magic("layout", "(_2,_2):(_2,_1) --color bank").offsets.tolist() == [[0, 1], [2, 3]]
    assert shell.run_line_magic("layout", "np.zeros((2, 2)).T").offsets.tolist() == [[0, 2], [1, 3]]


def test_line_magics_see_a_functions_variables(shell):
    shell.run_cell("def same(y):\n    result = %compare y, [y[i] for i in range(1)]\n    return result")
    assert shell.ev("same(x)")


@pytest.mark.parametrize(
    "magic, line",
    [("compare", ""), ("compare", "x"), ("compare", "x x"), ("compare", "x), (x"), ("trace", ""), ("trace", "x"),
     ("trace", "len(x)"), ("threads", "1, 1, 1, 1, 1"), ("layout", ""), ("layout", "4:1 --itemsize four")],
)  # fmt: skip
def test_a_wrong_line_gets_an_example(shell, magic, line):
    with pytest.raises(wb.ArgumentError, match=f"For example: %{magic}"):
        shell.run_line_magic(magic, line)


PIECES = [
    "-D",
    "-I",
    "-c",
    "--name",
    "--arch",
    "--header",
    "-O3",
    "=",
    "X",
    "sm_80",
    " ",
    " ",
    '"',
    "'",
    "\\",
    "é",
    "#",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_flags_parse_or_get_a_compile_error(line):
    try:
        parsed = flags.parse(line)
    except wb.CompileError as error:
        assert str(error)
    else:
        assert parsed.name is None or parsed.name.isidentifier()


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.dictionaries(st.from_regex(r"[A-Z]{1,3}", fullmatch=True), st.text("ab1 =-(\\", max_size=5)), st.data())
def test_macros_survive_every_spelling(macros, data):
    spellings = st.sampled_from(["-D'{}={}'", "-D '{}={}'", "-c \"-D'{}={}'\"", "--compiler-args=\"-D '{}={}'\""])
    assert flags.parse(" ".join(data.draw(spellings).format(*macro) for macro in macros.items())).defines == macros


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from(["compare", "trace", "layout"]),
    st.lists(st.sampled_from(["1", "2", ",", "(", ")", ":", " ", "=", "--", "--tv", "#", "$", "\0"]), max_size=8),
)
def test_any_line_works_or_gets_a_workbench_error(shared_shell, magic, pieces):
    try:
        result = shared_shell.run_line_magic(magic, "".join(pieces))
    except wb.WorkbenchError as error:
        assert str(error)
    except (TypeError, NameError) as error:  # `1(2)` and `--tv` are Python, and fail as Python does
        assert "not callable" in str(error) or "not defined" in str(error)
    else:
        assert repr(result)


def test_loading_the_extension_imports_nothing_heavy():
    script = (
        "import sys, threading; from IPython.core.interactiveshell import InteractiveShell as Shell\n"
        "shell = Shell.instance(); threading.Thread.start = lambda thread: None\n"
        "shell.run_line_magic('load_ext', 'workbench')\n"
        "print([name for name in ('numpy', 'cupy', 'llvmlite', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_a_launch_on_numpys_own_types_does_not_import_ml_dtypes():
    script = (
        "import sys, numpy as np, workbench as wb; y = np.zeros(1, np.float32)\n"
        "wb.compile('__global__ void k(float* y, float a) { *y = a; }').k[1, 1].trace(y, 2.0)\n"
        "wb.assert_close(y, y); assert 'ml_dtypes' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_a_first_launch_does_not_wait_for_the_optimised_core(tmp_path):
    script = """
import os, signal, threading, numpy as np
from IPython.core.interactiveshell import InteractiveShell
from workbench.simulator import engine, jit
shell, y = InteractiveShell.instance(), np.zeros(1, np.int32)
engine.build_elsewhere()
assert os.getpgid(engine._optimiser.pid) != os.getpgid(0)  # Jupyter interrupts the whole group
engine._optimiser.send_signal(signal.SIGSTOP)
try:
    shell.run_line_magic("load_ext", "workbench")
    shell.run_cell_magic("cuda", "", "__global__ void count(volatile int* y, int n) { while (n--) *y = *y + 1; }")
    shell.user_ns["count"][1, 1](y, 5)
    assert y[0] == 5 and not jit.is_cached("core", engine._KEY)
    for thread in threading.enumerate():  # Python's exit would wait for these
        if thread.name == "workbench warm-up":
            thread.join(100)
            assert not thread.is_alive()
finally:
    engine._optimiser.send_signal(signal.SIGCONT)
shell.user_ns["count"][1, 1](y, 100_000)
assert y[0] == 100_005 and engine._optimiser.returncode == 0 and jit.is_cached("core", engine._KEY)
"""
    environment = os.environ | {"WORKBENCH_CACHE": str(tmp_path), "WORKBENCH_BACKEND": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=300)


def test_no_process_optimises_a_core_that_the_cache_cannot_keep(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr(engine, "_optimiser", None)
    assert not engine.build_elsewhere()


def test_reloading_the_extension_gives_each_hint_once(shell, capsys):
    shell.run_line_magic("reload_ext", "workbench")
    shell.run_cell("k<<<1, 1>>>(x)")
    assert capsys.readouterr().err.count("square brackets") == 1
