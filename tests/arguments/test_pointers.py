"""Pointers into arrays, lists for `T**`, dicts for pointers to structs, and pointers to tensor maps."""

import sys

import numpy as np
import pytest

import workbench as wb

SOURCE = """
#include <cuda.h>
struct Range { int low, high; };
struct Batch { const float* x; float* y; int n; float scale; Range seen; float** more; };
__global__ void slope(const float* x, float* y) { int i = threadIdx.x; y[i] = x[i + 1] - x[i - 1]; }
template <class T> __global__ void before(T* x) { x[-1] = 5; }
__global__ void total(const int* p, const int* end, int* out) { for (*out = 0; p < end; p++) *out += *p; }
__global__ void add_rows(const float* const* in, float** out) {
    int row = blockIdx.x, i = threadIdx.x;
    if (out[row]) out[row][i] += in[row][i];
}
__global__ void deep(int*** table) { table[1][0][1] = table[0][1][0]; }
__global__ void scaled(const Batch* all) {
    const Batch& b = all[blockIdx.x];
    for (int i = 0; i < b.n; i++) b.y[i] = b.scale * b.x[i];
    if (b.more) b.more[1][0] = b.n;
}
__global__ void tally(Batch* b) { b->n += 1; b->seen.high = 9; b->y[0] = 1; }
__global__ void fetch(const CUtensorMap* maps, int which, float* out) {
    __shared__ alignas(128) float tile[2][4];
    __shared__ unsigned long long barrier;
    unsigned to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&barrier);
    asm volatile(
        "{ .reg .pred done; mbarrier.init.shared.b64 [%1], 1; fence.proxy.async;"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 32;"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {4, 2}], [%1];"
        "WAIT: mbarrier.try_wait.parity.shared.b64 done, [%1], 0; @!done bra WAIT; }"
        ::"r"(to), "r"(at), "l"(maps + which) : "memory");
    *out = tile[1][3];
}
struct Node { int value; Node* next; };
__global__ void sums(Node* node) { for (; node->next; node = node->next) node->next->value += node->value; }
__device__ int* kept;
__global__ void keep(int* a) { kept = a; }
__global__ void use(int* other) { kept[threadIdx.x] = 7; }
"""
pytestmark = pytest.mark.filterwarnings("error::workbench.KernelWarning")


@pytest.fixture(params=["cpu", "fake", pytest.param("gpu", marks=pytest.mark.gpu)])
def module(request, attach):
    if request.param == "fake":
        attach("H100")
    with wb.use("cpu" if request.param == "cpu" else "gpu"):
        yield wb.compile(SOURCE, arch="sm_90")


def floats(*values):
    return np.array(values, np.float32)


def batch(**fields):
    return dict(x=floats(1, 2), y=floats(0, 0), n=2, scale=0.1, seen=dict(low=1, high=2), more=None) | fields


def test_a_pointer_has_the_bounds_of_its_whole_array(module):
    padded, y = np.arange(34, dtype=np.float32) ** 2, np.zeros(32, np.float32)
    module.slope[1, 32](wb.pointer(padded, 1), y)
    assert (y == padded[2:] - padded[:-2]).all()
    for index in (0, 2):
        with pytest.raises(wb.KernelError, match="Out of bounds on x"):
            module.slope[1, 32](wb.pointer(padded, index), y)


def test_a_slice_that_was_meant_as_a_pointer_is_told_so(module):
    arguments = np.zeros(34, np.float32)[1:], np.zeros(32, np.float32)
    with pytest.raises(wb.KernelError, match=r"pass wb.pointer\(array, 1\)") as caught:
        module.slope[1, 32](*arguments)
    assert caught.value.findings[0].message == module.slope[1, 32].trace(*arguments).findings[0].message


def test_a_pointer_counts_through_all_axes_and_decides_a_template(module):
    x = np.zeros((2, 3))
    module.before[1, 1](wb.pointer(x, 6))
    assert x.tolist() == [[0, 0, 0], [0, 0, 5]]


@pytest.mark.parametrize(
    "array, index, words",
    [([1], 0, "must be an array"), (np.zeros(4), 5, "0 to 4"), (np.zeros(4), -1, "0 to 4"),
     (np.zeros((2, 2)), (1, 1), "one whole number"), (np.zeros(4)[::2], 0, "contiguous")],
)  # fmt: skip
def test_a_bad_pointer_is_refused(array, index, words):
    with pytest.raises(wb.ArgumentError, match=words):
        wb.pointer(array, index)


def test_views_of_one_array_are_as_far_apart_as_on_the_host(module):
    a, out = np.ones(100, np.int32), np.zeros(1, np.int32)
    for start, end, wanted in [(a, a[60:], 60), (a[:60], a[60:], 60), (wb.pointer(a, 7), wb.pointer(a, 100), 93)]:
        module.total[1, 1](start, end, out)
        assert out[0] == wanted
    module.total[1, 1](a[90:], a[:5], out)
    assert out[0] == 0


def test_arrays_over_one_buffer_are_views_of_it(module):
    data, out = np.ones(100, np.int32).tobytes(), np.zeros(1, np.int32)
    module.total[1, 1](np.frombuffer(data, np.int32, 60), np.frombuffer(data, np.int32, offset=240), out)
    assert out[0] == 60


def test_an_empty_view_of_a_tensor_marks_its_end(module):
    torch = pytest.importorskip("torch")
    a, out = torch.ones(100, dtype=torch.int32), np.zeros(1, np.int32)
    module.total[1, 1](a[10:], a[100:], out)
    assert out[0] == 90


def test_a_list_of_arrays_is_a_table_of_pointers(module):
    x, y = floats([1, 2], [3, 4], [5, 6]), floats([10, 20], [30, 40])
    module.add_rows[3, 2](list(x), (y[1], None, wb.pointer(y, 0)))
    assert y.tolist() == [[15, 26], [31, 42]]
    source, target = np.int32([4]), np.int32([0, 0])
    module.deep[1, 1]([[None, source], [target]])
    assert target.tolist() == [0, 4]


@pytest.mark.parametrize("rows", ["T**", "const T**", "const T* const*"])
def test_a_list_of_arrays_decides_a_template(backend, rows):
    kernel = wb.compile(f"template <class T> __global__ void k({rows} rows, T* y) {{ *y = rows[1][0]; }}").k
    kernel[1, 1]([None, np.int16([7])], y := np.int16([0]))
    assert y == 7


def test_a_list_of_arrays_chooses_an_overload(backend):
    kernel = wb.compile("__global__ void k(int** p) { **p = 1; } __global__ void k(float** p) { **p = 2; }").k
    kernel[1, 1](rows := [floats(0)])
    assert rows[0] == 2


def test_each_array_of_a_list_is_checked_by_name(module):
    rows = [floats(1, 2), floats(3)]
    with pytest.raises(wb.KernelError, match=r"in\[1\]\[1\]"):
        module.add_rows[2, 2](rows, [floats(0, 0), floats(0, 0)])
    with pytest.raises(wb.KernelError, match=r"out\[1\]"):
        module.add_rows[2, 1](rows, [floats(0)])
    with pytest.raises(wb.ArgumentError, match=r"out\[1\] is `float\*`, but the array is float64"):
        module.add_rows[2, 1](rows, [floats(0), np.zeros(1)])
    with pytest.raises(wb.ArgumentError, match=r"list\(out\)"):
        module.add_rows[2, 1](rows, floats([0], [0]))
    assert module.add_rows[2, 1].trace(rows, [floats(1), floats(1)]).arrays["out[1]"] == 4


def test_a_dict_is_a_struct_behind_a_pointer(module):
    first, second = batch(scale=2), batch(scale=3, n=1, more=[None, floats(0)])
    module.scaled[1, 1](first)
    assert first["y"].tolist() == [2, 4]
    module.scaled[2, 1]([batch(), second])
    assert second["y"].tolist() == [3, 0] and second["more"][1] == 1
    with pytest.raises(wb.KernelError, match=r"all\.x\[2\]"):
        module.scaled[1, 1](batch(n=3))


def test_a_dict_gets_the_numbers_that_the_kernel_changed(module):
    fields = batch()
    y = fields["y"]
    module.tally[1, 1](fields)
    assert (fields["n"], fields["seen"], fields["scale"]) == (3, {"low": 1, "high": 9}, 0.1)
    assert fields["y"] is y and y[0] == 1


def test_dicts_link_a_struct_that_points_to_its_own_type(module):
    last = dict(value=4, next=None)
    module.sums[1, 1](first := dict(value=1, next=dict(value=2, next=last)))
    assert (first["next"]["value"], last["value"]) == (3, 7)
    last["next"] = first
    with pytest.raises(wb.ArgumentError, match="circle"):
        module.sums[1, 1](first)


@pytest.mark.parametrize("module", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
def test_a_tensor_map_is_passed_by_pointer(module):
    matrix, out = np.arange(32, dtype=np.float32).reshape(4, 8), floats(0)
    maps = [wb.tensor_map(matrix * scale, (2, 4)) for scale in (1, 2, 3)]
    for given, which, wanted in [(maps[0], 0, 31), (maps[1], 0, 62), (maps, 2, 93)]:
        module.fetch[1, 1](given, which, out)
        assert out[0] == wanted


@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file")
@pytest.mark.parametrize("module", ["cpu", "fake"], indirect=True)
def test_a_view_of_a_mapped_file_that_is_larger_than_any_array(module, tmp_path):
    data = np.memmap(tmp_path / "data", np.float32, "w+", shape=2**37)
    (tmp_path / "data").unlink()
    data[-4:] = 1, 2, 4, 8
    module.slope[1, 2](wb.pointer(data[-4:], 1), data[:2])
    assert data[:2].tolist() == [3, 6]


def test_a_kept_pointer_works_with_its_array_and_is_refused_without(module):
    a, other = np.zeros(4, np.int32), np.zeros(4, np.int32)
    module.keep[1, 1](a)
    with pytest.raises(wb.KernelError, match="(?s)Stale pointer to a.*kept.*earlier launch"):
        module.use[1, 4](other)
    module.use[1, 4](a)
    assert a.tolist() == [7] * 4 and not other.any()
    for given in (other, a[:0], a[1:]):  # though a launch of the same shapes has just worked
        with pytest.raises(wb.KernelError, match="earlier launch"):
            module.use[1, 4](given)
