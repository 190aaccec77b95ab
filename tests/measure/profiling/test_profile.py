"""`launch.profile`, against times measured on a GPU and against counts worked out by hand."""

import json
import runpy
from dataclasses import asdict
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench.compiler.sass import assembled
from workbench.measure.profiling import requests, sampling
from workbench.measure.profiling.calibration import calibrate
from workbench.measure.profiling.rates import known, rates_of
from workbench.measure.profiling.workload import workload_of

FAMILIES = Path(__file__).parents[2] / "benchmarks" / "families"
MEASURED = json.loads((FAMILIES / "times.json").read_text())
SOURCE = """
__global__ void scale(const float* x, float* y, int stride) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 2 * x[i * stride];
}
__global__ void total(const float* x, float* y, int n) {
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) sum += x[i] / (sum + 1);
    y[threadIdx.x] = sum;
}
__global__ void queue(const float* x, float* y, int* turn) {
    while (atomicAdd(turn, 0) != blockIdx.x) {}
    y[blockIdx.x] = x[blockIdx.x];
    atomicAdd(turn, 1);
}
__global__ void draw(const float* x, float* y, int* next, int n) {
    for (int i; (i = atomicAdd(next, 1)) < n;) y[i] = x[i];
}
__global__ void tenth(const float* x, float* y, int* next) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 0.1 * x[i];
    if (!threadIdx.x) next[1] = atomicAdd(next, 1);
}
"""
N = 1 << 22


@pytest.fixture(autouse=True)
def simulated():
    with wb.use("cpu"):
        yield


@cache
def module():
    return wb.compile(SOURCE)


def arrays(n=N):
    return np.ones(n, np.float32), np.zeros(n, np.float32)


def workload(launch, *args):
    call = launch._whole_call(args, {})
    return workload_of(sampling.Sample(call), assembled(call.compiled), rates_of("H200"))


@pytest.mark.parametrize(
    "label",
    [
        "first/matmul_nt.plain_tile", "first/matmul_nt.padded_tile", "first/sgemm_bounds.tight_bounds",
        "first/oscillators.kind_per_lane", "first/wmma_matmul.from_global", "fresh/layernorm.one_block",
        "fresh/layernorm.block_per_row", "fresh/mandelbrot.doubles", "fresh/centroids.in_global",
        "fresh/grayscale.tiny_blocks", "fresh/convolution.sideways",
    ],
)  # fmt: skip
def test_each_cause_comes_first_with_an_estimate_near_the_measured_time(label):
    path, kernel = label.split(".")
    family = runpy.run_path(str(FAMILIES / f"{path}.py"))
    *shape, cause = family["LAUNCHES"][kernel]
    launch = wb.load(FAMILIES / f"{path}.cu")[kernel][tuple(shape)]
    profile = launch.profile(*family["args"](np.random.default_rng(0)).values(), gpu="H200")
    error = 2 if cause == "local-memory" else 1.5  # spills that nearly fill L2 are the model's weak point
    assert 1 / error < profile.estimated_ms / MEASURED["H200"][label.partition("/")[2]] < error
    assert [each.kind for each in profile.causes[:1]] == ([cause] if cause else [])
    assert all(each.lines and 0 < each.saving_ms < profile.estimated_ms for each in profile.causes)


def test_a_kernel_at_its_limit_is_told_which_and_its_arrays_are_untouched():
    x, y = arrays(8 * N)
    profile = module().scale[8 * N // 1024, 1024].profile(x, y, stride=1)
    assert not profile.causes and not y.any() and profile.measured is None
    assert profile.limits["DRAM"] == pytest.approx(2 * x.nbytes / 4.4e9, rel=0.1)
    assert "an estimated" in repr(profile) and "Limited by" in repr(profile)


def test_a_cause_has_its_line_its_figures_and_a_picture(tmp_path):
    launch, (x, y) = module().scale[N // 16 // 256, 256], arrays()
    slow, fast = launch.profile(x, y, 16), launch.profile(x, y, 1)
    (cause,) = slow.causes
    assert (cause.kind, cause.lines) == ("uncoalesced", (4,)) and max(slow.by_line, key=slow.by_line.get) == 4
    assert "32 sectors" in cause.message and "64 bytes apart" in cause.message
    both = slow + fast
    assert list(both) == [slow, fast] and "times as fast as" in repr(both)
    assert [type(panel).__name__ for row in slow._picture().rows for panel in row] == ["Bars", "Plot", "Code"]
    both.save(tmp_path / "both.png")
    assert (tmp_path / "both.png").stat().st_size > 10_000


@pytest.mark.parametrize("trips", [1, 3, 64, 1001])
def test_machine_instructions_are_counted_through_unrolling_and_rare_paths(trips):
    work = workload(module().total[1, 64], *arrays(1 << 16), 64 * trips)
    runs = {name: sum(work.runs[[each.name == name for each in work.code]]) for name in ("LDG", "STG", "MUFU", "CALL")}
    assert runs["LDG"] == 2 * trips and runs["STG"] == 2 and runs["CALL"] == 0
    assert 2 * trips <= runs["MUFU"] <= 2 * trips + 2  # one more may work out the trip count


def test_a_long_block_is_scaled_up_from_the_start_of_its_tape(monkeypatch):
    launch, args = module().total[1, 64], (*arrays(), N)
    whole = launch.profile(*args).estimated_ms
    monkeypatch.setattr(sampling, "_MOST_ROWS", 1000)
    assert launch.profile(*args).estimated_ms == pytest.approx(whole, rel=0.02)


def test_it_says_when_it_saw_only_a_part():
    with wb.use(max_instructions=10_000):
        assert "real time is longer" in module().total[1, 64].profile(*arrays(), N).notes[0]
    assert "wait for one another" in module().queue[4, 1].profile(*arrays(4), np.zeros(1, np.int32)).notes[0]


def test_a_work_queue_is_doubted_and_a_cheap_double_is_noted():
    counter = np.zeros(2, np.int32)
    [note] = module().draw[64, 32].profile(*arrays(4096), counter, 4096).notes
    assert "common counter" in note
    profile = module().tenth[4, 256].profile(*arrays(1024), counter)
    [note] = profile.notes
    assert "doubles on line 21" in note and not profile.causes


def test_tuning_goes_on_without_machine_code(monkeypatch):
    monkeypatch.setattr("workbench.compiler.sass.find_tool", lambda tool: None)
    monkeypatch.setattr("workbench.compiler.sass.cache", SimpleNamespace(fetch=lambda kind, key, make: make()))
    x, y = arrays(64)
    tuned = wb.tune(module().scale, {"B": [8, 64]}, lambda B: (64 // B, B), (x, y, 1), {"y": 2 * x})
    assert tuned.best == {"B": 64} and "by instructions, not time" in repr(tuned)


def test_a_bad_launch_is_refused():
    with pytest.raises(wb.KernelError, match="x"):
        module().scale[N // 256, 256].profile(*arrays(), 2)
    with pytest.raises(wb.LaunchError, match="nothing to profile"):
        module().scale.over(0).profile(*arrays(1), 1)
    with pytest.raises(wb.LaunchError, match="shared memory"):
        module().scale[1, 256, 300_000].profile(*arrays(256), 1)


def test_another_gpu_is_a_file(tmp_path):
    launch, args, file = module().scale[N // 1024, 1024], (*arrays(), 1), tmp_path / "slow.json"
    rates = rates_of("h200")
    file.write_text(json.dumps(asdict(rates) | {"name": "Slow", "dram_byte": 10 * rates.dram_byte}))
    slow = launch.profile(*args, gpu=file)
    assert slow.gpu == "Slow" and slow.limits["DRAM"] == pytest.approx(10 * launch.profile(*args).limits["DRAM"])
    file.write_text("{}")
    for bad in ("T4", 200, file):
        with pytest.raises(wb.ArgumentError, match="workbench calibrate"):
            launch.profile(*args, gpu=bad)
    with pytest.raises(wb.WorkbenchError, match="none is in use"):
        calibrate()
    assert all(rates_of(name).name.startswith(name) for name in known())


def test_sass_stands_beside_its_source_and_ptx_is_assembled_for_it(tmp_path):
    sass = module().scale.sass
    assert sass.index("// 4 | y[i] = 2 * x[i * stride];") < sass.index("LDG") and "total" not in sass
    module().save(tmp_path / "kernels.ptx")
    from_ptx, args = wb.load(tmp_path / "kernels.ptx").scale, (*arrays(), 1)
    assert "STG" in from_ptx.sass
    estimates = [each[N // 256, 256].profile(*args).estimated_ms for each in (from_ptx, module().scale)]
    assert estimates[0] == pytest.approx(estimates[1], rel=0.05)


@pytest.mark.parametrize(
    ("stride", "width", "passes"), [(4, 4, 1), (0, 4, 1), (8, 4, 2), (128, 4, 32), (132, 4, 1), (16, 16, 4), (0, 16, 2)]
)
def test_wavefronts(stride, width, passes):
    assert requests.shared_wavefronts(stride * np.arange(32)[None], width, True)[0] == [passes]
