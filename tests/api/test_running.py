"""Settings, warnings, tracing and long runs."""

import _thread
import gc
import math
import threading
import warnings
import weakref

import numpy as np
import pytest

import workbench as wb
from workbench.__main__ import main
from workbench.api import progress, settings
from workbench.devices.cuda import discovery

SOURCE = """
__global__ void scatter(const int* index, int* out) { out[index[threadIdx.x]] += threadIdx.x; }
__global__ void add_one(int* x) { x[threadIdx.x] += 1; }
__global__ void forever(unsigned* x) { for (volatile unsigned* p = x; p[1] == 0;) p[0] += 1; }
"""


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


@pytest.fixture
def cpu():
    with wb.use("cpu"):
        yield


def zeros(size=32):
    return np.zeros(size, np.int32)


def test_use_sets_for_good_or_for_a_block():
    before = settings.current()
    with wb.use("cpu", check=False, max_instructions=1e3):
        wb.use(check="always")
        assert settings.current() == settings.Settings("cpu", "always", 1000)
        wb.use(max_instructions=math.inf)
        assert settings.current().max_instructions is None
    assert settings.current() == before


@pytest.mark.parametrize(
    "bad", [{"backend": "tpu"}, {"check": "yes"}, {"max_instructions": 0}, {"max_instructions": "9"}]
)
def test_use_refuses_nonsense_and_changes_nothing(bad):
    before = settings.current()
    with pytest.raises(wb.ArgumentError, match=next(iter(bad))):
        wb.use(**{"backend": "cpu"} | bad)
    assert settings.current() == before


def test_asking_for_an_absent_gpu_says_why(monkeypatch):
    monkeypatch.setattr(discovery, "why_no_gpu", lambda: "no NVIDIA driver was found")
    with pytest.raises(wb.WorkbenchError, match="no NVIDIA driver"):
        wb.use("gpu")


def test_the_back_end_is_announced_once(module, backend, monkeypatch, capsys):
    monkeypatch.setattr(settings, "_announced", False)
    for _ in range(2):
        module.add_one[1, 1](zeros())
    (line,) = "".join(capsys.readouterr()).splitlines()
    assert line.startswith(f"Kernels run on the {backend.upper()}") and "because" in line


def test_a_race_warns_every_time_without_python_noise(module, backend):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            module.scatter[1, 32](zeros(), zeros())
    assert [each.message.findings[0].kind for each in caught] == ["race"] * 3
    shown = warnings.formatwarning(caught[0].message, wb.KernelWarning, caught[0].filename, caught[0].lineno)
    assert shown.startswith("<scatter>:2: KernelWarning: Race on out[0]") and ".py" not in shown


def test_a_warning_made_an_error_leaves_the_arrays_and_check_false_silences_it(module, backend):
    out = zeros()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(wb.KernelWarning):
            module.scatter[1, 32](zeros(), out)
        assert not out.any()
        with wb.use(check=False):
            module.scatter[1, 32](zeros(), out)


def test_tracing_runs_for_real_and_keeps_the_trace_of_a_fault(module, backend):
    x = zeros()
    with wb.tracing() as traces:
        module.add_one[1, 32](x)
        module.add_one[1, 32](x)
        with pytest.raises(wb.KernelError):
            module.add_one[1, 33](x)
    module.add_one[1, 32](x)
    assert [trace.arrays["x"][0] for trace in traces[:2]] == [1, 2] and x[0] == 3
    assert [len(trace.findings) for trace in traces] == [0, 0, 1]


def test_the_instruction_cap_stops_an_endless_kernel(module, cpu):
    x = np.zeros(2, np.uint32)
    with wb.use(max_instructions=10_000):
        with pytest.raises(wb.LaunchError, match="10,000 warp instructions"):
            module.forever[1, 1](x)
        assert not module.forever[1, 1].trace(x).complete
    assert not x.any()


def test_an_interrupt_stops_an_endless_kernel(module, cpu):
    x = np.zeros(2, np.uint32)
    module.add_one[1, 1](zeros())
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, _thread.interrupt_main).start()
        module.forever[1, 1](x)
    assert not x.any()


def run_progress(monkeypatch, blocks_a_tick, total, ticks):
    clock = iter(range(ticks))
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock) / 10)
    with progress.Progress("k") as report:
        for tick in range(ticks):
            report(tick * blocks_a_tick, total)


def test_a_launch_that_would_take_minutes_says_so_at_once(monkeypatch, capsys):
    run_progress(monkeypatch, blocks_a_tick=100, total=600_000, ticks=8)
    assert capsys.readouterr().err.count("about 10 minutes") == 1


def test_only_long_runs_show_a_bar(monkeypatch, capsys):
    run_progress(monkeypatch, blocks_a_tick=1, total=40, ticks=15)
    assert capsys.readouterr().err == ""
    run_progress(monkeypatch, blocks_a_tick=1, total=40, ticks=30)
    assert "Simulating k" in capsys.readouterr().err


def test_rounds_of_edit_and_launch_leave_no_objects_behind(backend):
    def objects_after(rounds):
        for value in rounds:
            wb.compile(f"__global__ void k(int* x) {{ x[0] = {value}; }}").k[1, 1](zeros())
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(range(1, 4))
    assert objects_after(range(4, 14)) - before < 30


def test_the_report_names_the_back_end_and_the_compiler(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["workbench"])
    main()
    report = capsys.readouterr().out
    assert all(label in report for label in ("Back end", "because", "NVRTC", "headers", "CuPy", np.__version__))


def test_a_launch_lets_go_of_its_arrays_without_the_garbage_collector(backend):
    launch, x = wb.compile("__global__ void k(int* x) { x[0] = 1; }").k[1, 1], np.zeros(1, np.int32)
    held = weakref.ref(x)
    gc.disable()
    try:
        launch(x)
        launch.trace(x)
        del x
        assert held() is None
    finally:
        gc.enable()
