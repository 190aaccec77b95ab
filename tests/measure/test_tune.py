import numpy as np
import pytest

import workbench as wb

N = 1000
SOURCE = """
#ifndef MODE
#define MODE 0
#endif
__global__ void total(const int* x, int* sum, int n) {
    static_assert(MODE != 4, "mode 4 is not ready");
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    if (MODE == 0) atomicAdd(sum, x[i]);
    if (MODE == 1) atomicAdd(sum, 1);
    if (MODE == 2) { if (i == 0) *sum = n * (n - 1) / 2; if (i == 1) *sum += x[0]; }
    if (MODE == 3) atomicAdd(sum, x[i + 1]);
    if (MODE == 5 && i == 0) for (int k = 0; k < n; k++) atomicAdd(sum, x[k]);
}
template <int STRIDE, class T> __global__ void copy(T* y, const T* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    i = i % STRIDE * (n / STRIDE) + i / STRIDE;
    y[i] = x[i];
}
"""


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


def tune_total(module, space, **changes):
    given = {
        "launch": lambda BLOCK=128: (-(-N // BLOCK), BLOCK),
        "args": (np.arange(N, dtype=np.int32), np.zeros(1, np.int32), N),
        "expected": {"sum": [N * (N - 1) // 2]},
    }
    return wb.tune(module.total, space, **given | changes)


def test_bad_candidates_are_listed_with_their_reasons_and_cannot_win(module, backend):
    x, total = np.arange(N, dtype=np.int32), np.zeros(1, np.int32)
    tuned = tune_total(module, {"MODE": [1, 2, 3, 4, 0], "BLOCK": [128, 2048]}, args=(x, total, N))
    assert total == 0
    assert tuned.best == tuned.results[0].parameters == {"MODE": 0, "BLOCK": 128}
    reasons = {tuple(each.parameters.values()): each.reason for each in tuned.results}
    assert len(reasons) == 10
    assert reasons[0, 128] is None
    assert reasons[1, 128].startswith("wrong result in sum")
    assert reasons[2, 128].startswith("race")
    assert reasons[3, 128].startswith("out-of-bounds")
    assert reasons[4, 128].startswith("does not compile") and "mode 4 is not ready" in reasons[4, 128]
    assert reasons[0, 2048].startswith("cannot launch")
    assert all(reason in repr(tuned) for reason in reasons.values() if reason)
    assert ("by estimated time" in repr(tuned)) == (backend == "cpu") == (tuned.results[0].timing is None)
    assert sum(note.tone == "bad" for note in tuned._picture().notes) == 9
    tuned.launch(x, total, N)
    assert total == x.sum()


def test_template_parameters_are_ranked(module, backend):
    n = 1 << (22 if backend == "gpu" else 10)
    x = np.arange(n, dtype=np.float32)
    args = {"y": np.zeros_like(x), "x": x, "n": n}
    tuned = wb.tune(module.copy, {"STRIDE": np.array([32, 1])}, (n // 256, 256), args, {"y": x})
    assert [each.parameters for each in tuned.results] == [{"STRIDE": 1}, {"STRIDE": 32}]
    assert tuned.ties == []
    assert "image/png" in tuned._repr_mimebundle_()


@pytest.mark.gpu
def test_device_outputs_are_reset_between_runs(module):
    import cupy

    total = cupy.zeros(1, np.int32)
    with wb.use(backend="gpu"):
        tuned = tune_total(module, {"BLOCK": [64, 128, 256]}, args=(cupy.arange(N, dtype=np.int32), total, N))
    assert not any(each.reason for each in tuned.results)
    assert total[0] == 0


def test_ties_restrictions_and_unused_names_are_reported(module):
    with wb.use(backend="cpu"):
        tuned = tune_total(module, {"BLOCK": [64, 128, 256], "BLOK": [1]}, restrictions=lambda BLOCK: BLOCK < 256)
    assert tuned.ties == [{"BLOCK": 128, "BLOK": 1}]
    for remark in ("It ties with BLOCK=128", "left out 1 more", "Nothing uses BLOK"):
        assert remark in repr(tuned)


def test_a_launch_parameter_may_share_a_name_with_a_variable(module, backend):
    tuned = tune_total(module, {"i": [64, 128]}, launch=lambda i: (-(-N // i), i))
    assert not any(each.reason for each in tuned.results)


def test_arguments_may_depend_on_the_parameters(module, backend):
    x = np.arange(N, dtype=np.int32)
    tuned = tune_total(module, {"count": [5, N]}, args=lambda count: (x, np.zeros(1, np.int32), count))
    assert tuned.best == {"count": N}


def test_a_candidate_past_the_instruction_cap_cannot_win(module):
    with wb.use(backend="cpu", max_instructions=1500):
        tuned = tune_total(module, {"MODE": [5, 0]})
    assert tuned.results[1].reason.startswith("did not finish")


def test_with_no_winner_the_error_lists_the_reasons(module, backend):
    with pytest.raises(wb.WorkbenchError, match="no candidate(.|\n)*MODE=1: wrong result(.|\n)*MODE=2: race"):
        tune_total(module, {"MODE": [1, 2]})


def test_there_is_a_progress_bar(module, capsys):
    tune_total(module, {"BLOCK": [64, 128]})
    assert "Tuning total" in capsys.readouterr().err


@pytest.mark.parametrize(
    "definition",
    [
        "#define BLOCK 32 // threads",
        "#ifndef OTHER\n#define OTHER 1\n#define BLOCK 32\n#endif",
        "constexpr int WARP = 32, BLOCK = WARP;",
        "static const unsigned BLOCK=32;",
    ],
)
def test_a_value_written_in_the_source_is_replaced(definition):
    kernel = wb.compile(definition + "\n__global__ void k(int* y) { *y = BLOCK; }").k
    tuned = wb.tune(kernel, {"BLOCK": [32, 64]}, (1, 1), (np.zeros(1, np.int32),), {"y": np.array([64])})
    assert tuned.best == {"BLOCK": 64}


@pytest.mark.parametrize(
    ("space", "changes", "message"),
    [
        ({}, {}, "space must list"),
        ({"BLOCK": 128}, {}, "must be a list"),
        ({"BLOCK": []}, {}, "at least one value"),
        ({"A B": [1]}, {}, "cannot be the name"),
        ({"BLOCK": [64]}, {"expected": {}}, "expected must give"),
        ({"BLOCK": [64]}, {"expected": {"out": [1]}}, "outputs of total are: sum"),
        ({"BLOCK": [64]}, {"launch": lambda BLOCK: BLOCK}, r"not \(grid, block\)"),
        ({"BLOCK": [64]}, {"launch": lambda THREADS: (1, THREADS)}, "launch can only take BLOCK"),
        ({"BLOCK": [64]}, {"args": np.zeros(3)}, "args must be a tuple"),
        ({"BLOCK": [64]}, {"restrictions": ["BLOCK > 1"]}, "a restriction is a function"),
        ({"BLOCK": [64]}, {"restrictions": lambda: False}, "rule out all"),
    ],
)
def test_misuse_is_explained(module, space, changes, message):
    with pytest.raises(wb.ArgumentError, match=message):
        tune_total(module, space, **changes)


@pytest.mark.parametrize("given", [{"defines": {"VALUE": 1}}, {"options": ["-DVALUE=1"]}, {"options": "-D VALUE=1"}])
def test_a_macro_from_the_flags_is_replaced(given, backend):
    kernel = wb.compile("__global__ void k(int* y) { *y = VALUE; }", **given).k
    assert wb.tune(kernel, {"VALUE": [1, 2]}, (1, 1), (np.zeros(1, np.int32),), {"y": [2]}).best == {"VALUE": 2}
