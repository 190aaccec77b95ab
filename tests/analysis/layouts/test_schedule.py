import random

import numpy as np
import pytest

import workbench as wb

INDICES = [f"{name}.{axis}" for name in ("blockIdx", "threadIdx") for axis in "xyz"]
SIGNATURE = "matmul(float* C, const float* A, const float* B)"
SPLIT = wb.Schedule(i=512, j=256, reduce={"k": 128}).split("i", 32).split("j", 32)
BOUND = SPLIT.bind(
    {"i.outer": "blockIdx.x", "i.inner": "threadIdx.x", "j.outer": "blockIdx.y", "j.inner": "threadIdx.y"}
)
REORDERED = BOUND.reorder("i.outer", "j.outer", "k", "i.inner", "j.inner")


def test_initialisation_loops_are_duplicated_before_the_reduction():
    lines = [line for line in str(REORDERED).splitlines() if not line.strip().startswith("#")]
    assert lines == [
        "for i.outer in range(16):  # blockIdx.x",
        "    for j.outer in range(8):  # blockIdx.y",
        "        for i.inner.init in range(32):  # threadIdx.x",
        "            i = i.outer * 32 + i.inner.init",
        "            for j.inner.init in range(32):  # threadIdx.y",
        "                j = j.outer * 32 + j.inner.init",
        "                out[i, j] = 0",
        "        for k in range(128):  # reduction",
        "            for i.inner in range(32):  # threadIdx.x",
        "                i = i.outer * 32 + i.inner",
        "                for j.inner in range(32):  # threadIdx.y",
        "                    j = j.outer * 32 + j.inner",
        "                    out[i, j] += ...",
    ]
    assert "duplicated" in str(REORDERED) and ".init" not in str(BOUND)
    assert (REORDERED.grid, REORDERED.block) == ((16, 8, 1), (32, 32, 1))
    assert SPLIT.grid == SPLIT.block == (1, 1, 1)


def random_schedule(rng, spatial, reductions):
    schedule = wb.Schedule(**spatial, reduce=reductions)
    names = [*spatial, *reductions]
    for _ in range(rng.randint(0, 4)):
        name = names.pop(rng.randrange(len(names)))
        schedule = schedule.split(name, rng.randint(1, 6))
        names += [f"{name}.outer", f"{name}.inner"]
    free = [name for name in names if name[0] in spatial]
    count = rng.randint(0, min(len(free), 5))
    schedule = schedule.bind(dict(zip(rng.sample(free, count), rng.sample(INDICES, count))))
    return schedule.reorder(*rng.sample(names, len(names)))


@pytest.mark.filterwarnings("error::workbench.KernelWarning")
def test_random_schedules_agree_with_numpy(backend):
    rng, data = random.Random(0), np.random.default_rng(0)
    cases = []
    for number in range(30):
        m, n, p, q = (rng.randint(1, limit) for limit in (11, 11, 6, 3))
        schedule = random_schedule(rng, {"i": m, "j": n}, {"k": p, "r": q})
        body = f"C[i*{n} + j] += A[(i*{p} + k)*{q} + r] * B[k*{n} + j]"
        source = schedule.cuda(f"contract{number}(int* C, const int* A, const int* B)", body)
        cases.append(
            (schedule, source, data.integers(1, 9, (m, p, q), np.int32), data.integers(1, 9, (p, n), np.int32))
        )
    module = wb.compile("\n".join(source for _, source, _, _ in cases))
    for number, (schedule, source, a, b) in enumerate(cases):
        c = np.full((len(a), b.shape[1]), 777, np.int32)
        module[f"contract{number}"][schedule.grid, schedule.block](c, a, b)
        assert (c == np.einsum("ikr,kj->ij", a, b)).all(), source


def test_other_bodies(backend):
    x = -np.random.default_rng(0).random((10, 7), np.float32)
    rows = wb.Schedule(i=10, reduce={"k": 7}).split("i", 4).bind({"i.inner": "threadIdx.x"}).reorder("k", "i.outer")
    each = wb.Schedule(i=10).split("i", 4).bind({"i.outer": "blockIdx.x"})
    for schedule, body, init, expected in [
        (rows, "y[i] = fmaxf(y[i], x[i*7 + k])", -np.inf, x.max(1)),
        (rows, "y[i] *= x[i*7 + k];", None, x.prod(1)),
        (each, "y[i] += x[i*7]  // nothing to initialise", None, 5 + x[:, 0]),
        (each, "if (x[0] <= 0) y[i] = i", None, np.arange(10)),
    ]:
        y = np.full(10, 5, np.float32)
        wb.compile(schedule.cuda("f(float* y, const float* x)", body, init=init)).f[schedule.grid, schedule.block](y, x)
        wb.assert_close(y, expected)


def test_the_picture_shows_who_computes_each_element():
    picture = REORDERED._picture()
    fields = picture.rows[-1][0].fields
    assert [fields[name][35, 70] for name in ("block", "warp", "lane")] == [1 + 2 * 16, 6, 3]
    assert "256 elements apart" in picture.notes[0].text


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (lambda: SPLIT.bind({"k": "threadIdx.x"}), "race"),
        (lambda: SPLIT.split("k", 4).bind({"k.outer": "blockIdx.x"}), "reduction loop"),
        (lambda: SPLIT.bind({"i.inner": "threadIdx.x", "j.inner": "threadIdx.x"}), "i.inner is already bound"),
        (lambda: BOUND.bind({"i.inner": "threadIdx.z"}), "already bound to threadIdx.x"),
        (lambda: SPLIT.bind({"i.inner": "threadidx.x"}), "Did you mean threadIdx.x"),
        (lambda: SPLIT.bind({"i": "threadIdx.x"}), "split into i.outer and i.inner"),
        (lambda: REORDERED.bind({"i.inner.init": "threadIdx.x"}), "is a copy of i.inner"),
        (lambda: wb.Schedule(i=64, j=64).bind({"i": "threadIdx.x", "j": "threadIdx.y"}), "4,096 threads"),
        (lambda: wb.Schedule(i=70000).bind({"i": "blockIdx.y"}), "at most 65,535"),
        (lambda: BOUND.split("i.inner", 2), "Split first"),
        (lambda: SPLIT.split("k", 0), "positive integer"),
        (lambda: wb.Schedule(i=4, i_outer=4).split("i", 2), "another loop"),
        (lambda: SPLIT.reorder("k", "k"), "named twice"),
        (lambda: SPLIT.reorder("k", "z"), "no loop 'z'"),
        (lambda: wb.Schedule(i=4, reduce={"i": 4}), "both"),
        (lambda: wb.Schedule(i=2.5), "positive integer"),
        (lambda: BOUND.cuda(SIGNATURE, "C[i] += A[j + k]"), "does not depend on j"),
        (lambda: BOUND.cuda(SIGNATURE, "C[i + j + k] += 1"), "depends on k"),
        (lambda: BOUND.cuda(SIGNATURE, "C[i*256 + j] = A[k]"), "starting value"),
        (lambda: BOUND.cuda(SIGNATURE, "int at = i*256 + j; C[at] += A[k]"), "one update"),
        (lambda: BOUND.cuda("f(float* C, int k)", "C[i*256 + j] += 1"), "both a loop and a parameter"),
        (lambda: BOUND.cuda("matmul", "C[i*256 + j] += 1"), "a name and parameters"),
    ],
)
def test_an_illegal_schedule_is_refused_with_the_reason(attempt, reason):
    with pytest.raises(wb.ArgumentError, match=reason):
        attempt()
