"""The kernels that the softmax and scatter-add notebooks end with, and the solutions to the exercises."""

import re

import nbformat
import numpy as np
import pytest
from benchmarks import launchers
from refresh import NOTEBOOKS

import workbench as wb

pytestmark = pytest.mark.filterwarnings("error::workbench.KernelWarning")


@pytest.fixture(scope="module")
def softmax():
    return launchers.load(NOTEBOOKS / "02_softmax.ipynb")


@pytest.fixture(scope="module")
def scatter():
    return launchers.load(NOTEBOOKS / "03_scatter_add.ipynb")


def run_softmax(notebook, x, axis):
    y = np.full_like(x, 7)
    x.flags.writeable = False
    notebook.softmax(y, x, axis)
    return y


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "shape", [(1,), (131, 3), (9, 136), (3, 1000), (2, 1029), (2, 8200), (2, 16392), (3, 70, 33), (2, 1, 3, 5), (0, 4)]
)
@pytest.mark.slow
def test_softmax_on_every_axis_of_ragged_shapes(softmax, backend, shape, dtype):
    x = (30 * np.random.default_rng(1).standard_normal(shape)).astype(dtype)
    for axis in range(-1, len(shape) - 1):
        if x.size > 10_000 and axis != -1:
            continue  # thousands of columns with two values each add time and nothing else
        wb.assert_close(run_softmax(softmax, x, axis), softmax.reference(x, axis) if x.size else x)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("shape", "axis"), [((2, 33_000), 1), ((2, 1030, 72), 1), ((513, 8), 0)])
@pytest.mark.slow
def test_softmax_in_clusters_on_ragged_shapes(softmax, backend, shape, axis, dtype):
    x = (30 * np.random.default_rng(1).standard_normal(shape)).astype(dtype)
    wb.assert_close(run_softmax(softmax, x, axis), softmax.reference(x, axis))


@pytest.mark.parametrize(("n", "axis"), [(8, 1), (701, 1), (8196, 1), (16_388, 1), (75, 0), (1025, 0)])
@pytest.mark.slow
def test_softmax_treats_special_values_as_pytorch_does(softmax, backend, n, axis):
    x = np.zeros((8, n), np.float32)
    x[0], x[1, :-2], x[2, 1], x[3, 1] = -np.inf, -np.inf, np.inf, np.nan
    x[4], x[5, :2], x[6, 1::2] = np.finfo(np.float32).min, (3e38, -3e38), -np.inf
    expected = np.zeros_like(x)
    expected[[0, 2, 3]], expected[1, -2:], expected[4], expected[5, 0] = np.nan, 0.5, 1 / n, 1
    expected[6, ::2], expected[7] = 1 / ((n + 1) // 2), 1 / n
    if axis == 0:
        x, expected = x.T.copy(), expected.T
    wb.assert_close(run_softmax(softmax, x, axis), expected)


def test_softmax_takes_a_misaligned_view(softmax, backend):
    x = np.random.default_rng(2).standard_normal(129, np.float32)[1:].reshape(2, 64)
    wb.assert_close(run_softmax(softmax, x, 1), softmax.reference(x))


def test_softmax_refuses_what_it_cannot_do(softmax, backend):
    x = np.zeros((1, 7), np.float32)
    with pytest.raises(ValueError, match="no axis 2"):
        softmax.softmax(x.copy(), x, 2)
    with wb.use(check="always"), pytest.raises(wb.KernelError, match="n % W == 0"):
        softmax.wide(x.copy(), x)


@pytest.mark.parametrize("version", ["scatter_add", "runs", "reproducible"])
@pytest.mark.parametrize(("n", "bins"), [(0, 3), (1, 1), (33, 2), (9001, 129), (2500, 300), (4099, 5000), (777, 9001)])
@pytest.mark.slow
def test_scatter_on_ragged_sizes(scatter, backend, version, n, bins):
    rng = np.random.default_rng(n)
    a, index = rng.integers(-9, 10, n).astype(np.float32), rng.integers(bins, size=n, dtype=np.int32)
    for order in (index, np.sort(index), index // 4 * 4):
        out = np.ones(bins, np.float32)
        getattr(scatter, version)(a, order, out)
        wb.assert_close(out, 1 + scatter.reference(a, order, bins), rtol=0, atol=0)


@pytest.mark.gpu
def test_the_reproducible_scatter_repeats_its_bits(scatter):
    import cupy

    rng = np.random.default_rng(3)
    a, index = cupy.asarray(rng.standard_normal(10**6, np.float32)), cupy.asarray(rng.integers(99, size=10**6))
    outs = cupy.zeros((5, 99), np.float32)
    with wb.use(backend="gpu"):
        for out in outs:
            scatter.reproducible(a, index.astype(np.int32), out)
    assert (outs == outs[0]).all()
    wb.assert_close(outs[0], scatter.reference(a.get(), index.get(), 99), atol=0.01)


def patched(source, solution):
    diff = re.search(r"```diff\n(.*?)```", solution, re.DOTALL)[1].splitlines()
    before, after = ("\n".join(line[1:] for line in diff if line[0] != sign) for sign in "+-")
    assert source.count(before) == 1
    return source.replace(before, after)


def test_each_exercise_has_its_bug_and_its_solution_solves_it(capsys):
    path = NOTEBOOKS / "07_find_the_bug.ipynb"
    cells = [cell.source for cell in nbformat.read(path, as_version=4).cells]
    names, reports = vars(launchers.load(path)) | {"rng": np.random.default_rng(4)}, []
    for kernel, check, solution in zip(cells, cells[1:], cells[2:]):
        if kernel.startswith("%%cuda"):
            source = kernel.partition("\n")[2]
            for version in (source, patched(source, solution)):
                module = wb.compile(version)
                exec(check, names | {name: module[name] for name in module})
                reports.append(capsys.readouterr().out)
    bugs = ["Out of bounds", "Race", "Barrier divergence", "Uninitialized", "Misaligned", ""]
    assert [report[: len(bug)] for report, bug in zip(reports[::2], bugs, strict=True)] == bugs
    assert "Solved.\n" not in reports[::2]
    assert reports[1::2] == ["Solved.\n"] * len(bugs)


def test_the_sum_is_not_solved_with_a_barrier_left_inside_the_if(capsys):
    path = NOTEBOOKS / "07_find_the_bug.ipynb"
    cells = [cell.source for cell in nbformat.read(path, as_version=4).cells]
    kernel, check = next(pair for pair in zip(cells, cells[1:]) if "void block_sum" in pair[0])
    before, _, after = kernel.partition("\n")[2].rpartition("__syncthreads();")
    module = wb.compile(before + after.replace("t == 63", "t == 0"))  # so that idle threads could just exit
    exec(check, vars(launchers.load(path)) | {"rng": np.random.default_rng(4), "block_sum": module.block_sum})
    assert capsys.readouterr().out.startswith("Barrier divergence")
