import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from workbench import CompileError
from workbench.__main__ import report
from workbench.c_types import Box
from workbench.compiler import NeedsNewerArch, compile_cuda, nvrtc, toolchain
from workbench.compiler.cute import mended_headers

TILED_COPY = Path(__file__).parents[1] / "cases" / "hopper" / "cute_tiled_copy_parameter.cu"
PYTHONPATH = os.pathsep.join(map(os.path.abspath, sys.path))
needs_cute = pytest.mark.skipif(not toolchain.package_folder("cutlass_library", "source"), reason="needs CuTe 4")


def test_compiles_without_cupy(tmp_path):
    script = """if True:
        import sys
        sys.modules["cupy"] = sys.modules["cupy_backends"] = None
        from workbench.compiler import compile_cuda
        print(compile_cuda("template <class T> __global__ void k(T* y) {}").resolve("k<half>"))
        compile_cuda("oops")"""
    environment = os.environ | {"WORKBENCH_CACHE": str(tmp_path), "PYTHONPATH": PYTHONPATH}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "void k<half>(half* y)" in result.stdout
    assert "CompileError: line 1" in result.stderr


def test_numpy_knows_narrow_floats_by_name_once_a_source_has_them():
    script = """if True:
        import numpy as np, workbench as wb
        wb.compile("__global__ void k(__nv_bfloat16* y) {}")
        print(np.ones(1, "bfloat16").itemsize, np.dtype("float8_e5m2").itemsize)"""
    environment = os.environ | {"PYTHONPATH": PYTHONPATH}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "2 1\n"


def test_the_report_names_a_missing_pathfinder(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    toolchain.toolchain.cache_clear()
    assert "pip install cuda-pathfinder" in dict(report())["NVRTC"]


def test_macos_gets_the_alternatives(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    toolchain.toolchain.cache_clear()
    with pytest.raises(CompileError, match="macOS.*Binder or Colab"):
        compile_cuda("__global__ void k() {}")
    assert "macOS" in dict(report())["NVRTC"]


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_leaves_a_long_compile_behind(monkeypatch):
    release = threading.Event()

    def long_compile(*_):
        os.kill(os.getpid(), signal.SIGINT)
        release.wait(30)

    monkeypatch.setattr(nvrtc, "_keep_signals", lambda: None)
    monkeypatch.setattr(nvrtc, "_compile", long_compile)
    with pytest.raises(KeyboardInterrupt):
        compile_cuda("// never finishes")
    release.set()


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_during_the_first_compile_does_not_end_python(tmp_path):
    os.mkfifo(tmp_path / "slow.h")  # opening it to write returns once NVRTC is reading it
    script = """if True:
        import os, signal, threading
        from workbench.compiler import nvrtc

        def interrupt():
            writer = os.open("slow.h", os.O_WRONLY)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            nvrtc.run(nvrtc.Request("a.cu", '#include "slow.h"', ("-arch=sm_90", "-I."), {}, fingerprint=None))
        except KeyboardInterrupt:
            print("still here", flush=True)
        os._exit(0)"""
    environment = os.environ | {"PYTHONPATH": PYTHONPATH}
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60
    )
    assert result.stdout == "still here\n"


def test_nvrtc_never_runs_on_the_callers_thread(monkeypatch):
    """NVRTC 12.5, which Colab may have, would leave it in an ASCII locale."""
    threads, real = [], nvrtc._compile
    monkeypatch.setattr(nvrtc, "_compile", lambda *args: threads.append(threading.current_thread()) or real(*args))
    nvrtc._keep_signals.cache_clear()
    assert nvrtc.run(nvrtc.Request("a.cu", "", ("-arch=compute_90",), {}, fingerprint=None)).ok
    assert len(threads) == 2 and threading.current_thread() not in threads


def test_without_cute_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(toolchain, "package_folder", lambda *_: None)
    with pytest.raises(CompileError, match="pip install .*cutlass"):
        compile_cuda("#include <cute/tensor.hpp>\nint main() {}")
    assert "pip install" in dict(report())["CuTe"]


@needs_cute
def test_cute_needs_no_flags_and_is_cached_with_its_types(monkeypatch):
    compile_cuda(TILED_COPY.read_text())
    monkeypatch.setattr(nvrtc, "_compile", None)
    unit = compile_cuda(TILED_COPY.read_text())
    loader = unit.resolve("cute_tiled_copy_parameter").parameters[0].type
    assert (loader.size, loader.tensor_map_offset, loader.box) == (192, 0, Box((8, 16), 4, 0))
    assert {v.name: v.shape for v in unit.program.variables.values()} == {"storage": (128,), "full": ()}
    assert unit.warnings == ""


@needs_cute
@pytest.mark.slow
def test_cute_s_tma_on_an_old_gpu_names_the_architecture():
    with pytest.raises(NeedsNewerArch) as caught:
        compile_cuda(TILED_COPY.read_text(), default_arch="sm_75")
    assert caught.value.arch == "sm_90"


def test_parts_that_the_wheels_lack_come_from_a_toolkit_of_the_same_version(tmp_path, monkeypatch):
    files = {
        "site/nvidia/cu13/include": ["cuda_fp16.h", "cuda_runtime_api.h"],
        "toolkit/include": ["cuda_fp16.h", "cuda_runtime_api.h", "crt/mma.h", "cccl/cub/cub.cuh"],
    }
    for path in (tmp_path / folder / name for folder, names in files.items() for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("#define CUDART_VERSION 13000")
    monkeypatch.setattr(toolchain, "_wheel_roots", lambda: [tmp_path / "site" / "nvidia"])
    monkeypatch.setattr(toolchain.shutil, "which", lambda _: tmp_path / "toolkit" / "bin" / "nvcc")
    found = toolchain._cuda_headers(tmp_path / "elsewhere" / "lib" / "libnvrtc.so.13", 13)
    assert [folder.relative_to(tmp_path).as_posix() for folder in found] == [*files, "toolkit/include/cccl"]


@pytest.mark.parametrize("parameter, mended", [("class... _Tp", []), ("class _Tp", ["cute/container/array.hpp"])])
def test_cute_declares_tuple_size_as_libcuxx_does(parameter, mended, tmp_path):
    specialisation = "template <class... _Tp>\nstruct tuple_size<tuple<_Tp...>> {};"
    headers = {
        "cuda/std/__tuple_dir/structured_bindings.h": f"template <{parameter}>\nstruct tuple_size;\n{specialisation}",
        "cute/container/array.hpp": "template <class... _Tp>\nstruct tuple_size;",
    }
    for name, text in headers.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert list(mended_headers([tmp_path])) == mended


CLUSTER_BARRIER = """#include <cutlass/arch/barrier.h>
__global__ void k() { __shared__ uint64_t b; cutlass::arch::ClusterBarrier::init(&b, 1); }"""
TMA = """#include <cute/arch/copy_sm90_tma.hpp>
__global__ void k(void* map) { __shared__ uint64_t b, s; cute::SM90_TMA_LOAD_1D::copy(map, &b, 0, &s, 0); }"""


@needs_cute
@pytest.mark.slow
def test_a_breakpoint_in_place_of_an_instruction_names_the_architecture():
    with pytest.raises(NeedsNewerArch) as caught:
        compile_cuda(CLUSTER_BARRIER, default_arch="sm_86")
    assert caught.value.arch == "sm_90"


@needs_cute
@pytest.mark.slow
@pytest.mark.parametrize("card", ["sm_100", "sm_120"])
def test_cute_s_tma_gets_the_card_s_own_features(card):
    if int(card[3:]) not in toolchain.toolchain().archs:
        pytest.skip("needs NVRTC 12.8")
    unit = compile_cuda(TMA, default_arch=card)
    assert unit.arch == f"{card}a" and "cp.async.bulk.tensor" in unit.program.ptx


@pytest.mark.gpu
def test_the_report_of_ptxas_survives_an_edit_to_a_comment(tmp_path):
    script = """if True:
        from workbench.compiler import compile_cuda
        for comment in "ab":
            print(compile_cuda("__global__ void k(int* y) { *y = 1; } //" + comment).resolve("k").resources)"""
    environment = os.environ | {"CUDA_CACHE_DISABLE": "0", "PYTHONPATH": PYTHONPATH}
    environment |= dict.fromkeys(["WORKBENCH_CACHE", "CUDA_CACHE_PATH"], str(tmp_path))
    printed = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True).stdout
    assert printed.count("spill_store_bytes=0") == 2


def test_on_arm_nvrtc_12_compiles_bfloat16_pairs_from_the_header(monkeypatch):
    """Its built-in versions compile to a trap there."""
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    source = "#include <cuda_bf16.h>\n__global__ void k(__nv_bfloat162* p) { p[0] = __hadd2(p[1], p[2]); }"
    ptx = compile_cuda(source).program.ptx
    assert "add.bf16x2" in ptx and ("cuda_bf16.hpp" in ptx) == (toolchain.toolchain().version[0] == 12)
