"""What a rehearsal refuses and what it lets through. It needs no GPU, so these call it directly."""

import numpy as np
import pytest

import workbench as wb
from workbench.devices import rehearsal
from workbench.devices.state import REHEARSAL_BUDGET

SOURCE = r"""
#include <assert.h>
#include <stdio.h>
#define I (blockIdx.x * blockDim.x + threadIdx.x)
__global__ void fill(char* x, int n) { if (I < n) x[I] = 1; printf(""); }
__global__ void gather(const int* index, const int* x, int* y) { y[I] = x[index[I]]; }
__global__ void far(const long long* index, float* x) { x[index[0]] = 1; }
__global__ void chatty(int* x) { printf("hello\n"); x[0] = 1; }
__global__ void follow(const unsigned long long* table) { *(int*)table[0] = 1; }
__global__ void textured(unsigned long long texture, float* y) { y[0] = tex1Dfetch<float>(texture, 0); }
__global__ void wait_for(volatile int* flag) { while (!*flag) {} }
__device__ int signal;
__global__ void wait_for_variable() { while (!*(volatile int*)&signal) {} }
__global__ void long_loop(float* x, int n) { for (int i = 0; i < n; ++i) x[0] = x[0] * 0.5f + i; }
// Right only when every block runs: the last block uses an index that block 1 publishes.
__global__ void relay(int* slot, int* x) {
    if (blockIdx.x == 1 && threadIdx.x == 0) atomicExch(slot, 0);
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) x[atomicAdd(slot, 0)] = 1;
}
__global__ void checked(int n) { assert(blockIdx.x < n); }
__global__ void indirect(int (*const* table)(), int* x) { x[0] = table[0](); }
__global__ void allocates() { *(volatile int*)malloc(100 << 20) = 1; }
__global__ void casts(const int* x) { *(int*)x = 1; }
__device__ int values[2] = {1, 2}, *cursor = values;
__global__ void advances(int* x) { x[*cursor++] = 1; }
__global__ void strided(char* x, long long stride) { x[I * stride] = 1; }
"""
HUGE = 1_000_000


@pytest.fixture
def module():
    return wb.compile(SOURCE)


def rehearse(launch, *args, always=False):
    """Returns the warp instructions that the kernel's budget was charged."""
    with wb.use(check="always" if always else True):
        call = launch._whole_call(args, {})
    before = call.ledger.remaining
    rehearsal.rehearse(call, None)
    return before - call.ledger.remaining


def ints(*values):
    return np.array(values, np.int32)


def test_a_fault_is_refused_however_often_it_is_tried(module):
    launch, args = module.gather[3, 1], (ints(0, 99, 0), ints(0), ints(0, 0, 0))
    for _ in range(3):
        with pytest.raises(wb.KernelError, match=r"(?s)x\[99\].*nothing ran on the GPU"):
            rehearse(launch, *args)
    assert launch._whole_call(args, {}).ledger.remaining == REHEARSAL_BUDGET


@pytest.mark.parametrize("index", [2**31, -(2**31), 2**36, 2**40, -(2**40), 2**44])
def test_a_wild_index_is_not_taken_for_an_unknown_pointer(module, index):
    with pytest.raises(wb.KernelError):
        rehearse(module.far[1, 1], np.int64([index]), np.float32([0]))


def test_it_works_on_copies_and_prints_nothing(module, capsys):
    x = ints(0)
    assert rehearse(module.chatty[1, 1], x)
    assert (x[0], capsys.readouterr().out) == (0, "")


def test_only_new_shapes_scalars_and_sizes_are_rehearsed(module):
    def cost(blocks, size, n):
        return rehearse(module.fill[blocks, 4], np.zeros(size, np.int8), n)

    assert cost(1, 8, 4) and not cost(1, 8, 4)
    assert cost(2, 8, 4) and cost(1, 9, 4) and cost(1, 8, 3)


def test_always_rehearses_the_same_shapes_again(module):
    launch = module.gather[1, 1]
    rehearse(launch, ints(0), ints(0), ints(0))
    assert not rehearse(launch, ints(5), ints(0), ints(0))
    with pytest.raises(wb.KernelError):
        rehearse(launch, ints(5), ints(0), ints(0), always=True)


def test_the_budget_is_for_the_kernel_in_all(module, monkeypatch):
    costs = [rehearse(module.long_loop[1, 1], np.float32([0]), 10**9 + n) for n in range(20)]
    assert sum(costs) <= REHEARSAL_BUDGET and costs[1] > 0 and costs[-1] == 0


def test_a_large_launch_is_tried_at_its_ends(module):
    x = np.empty(HUGE * 32, np.int8)
    assert rehearse(module.fill[HUGE, 32], x, x.size) < REHEARSAL_BUDGET // 50  # two warps, mostly their printf
    with pytest.raises(wb.KernelError, match="x"):
        rehearse(module.fill[HUGE, 32], x[:-1], x.size)


def test_part_of_a_launch_refuses_only_what_is_certain(module):
    assert rehearse(module.relay[HUGE, 32], ints(10**6), ints(0))
    assert rehearse(module.relay[3, 32], ints(10**6), ints(0))
    assert rehearse(module.checked[HUGE, 32], 1)
    with pytest.raises(wb.KernelError):
        rehearse(module.checked[3, 32], 1)


def test_what_the_simulator_cannot_judge_goes_ahead(module):
    assert rehearse(module.follow[1, 1], np.uint64([0x7F12_3456_0000]))
    assert rehearse(module.textured[1, 1], 1, np.float32([0]))
    assert rehearse(module.wait_for_variable[1, 1])


def test_state_that_only_the_gpu_knows_is_no_ground_to_refuse(module):
    assert rehearse(module.indirect[1, 1], np.uint64([0x1230]), ints(0))
    assert rehearse(module.allocates[1, 1])
    assert rehearse(module.casts[1, 1], ints(0))
    assert rehearse(module.advances[1, 1], ints(0))


def test_copying_stays_within_the_budget(module):
    x = np.empty(1 << 30, np.int8)
    assert rehearse(module.strided[2, 1024], x, 1 << 19) <= REHEARSAL_BUDGET // 2


def test_a_replay_without_its_device_arrays_reports_only_what_they_cannot_change(module):
    def replay(launch, *args):
        call = launch._whole_call(args, {})
        for view in call.packed.views:
            view.host = None  # as if it had been on the GPU
        return [finding.array for finding in rehearsal.replayer(call)()]

    assert replay(module.fill[3, 4], np.zeros(8, np.int8), 9) == ["x"]
    assert replay(module.gather[1, 1], ints(0), ints(), ints(0)) == []


def test_a_spin_that_nothing_can_end_is_refused(module):
    with pytest.raises(wb.KernelError) as error:
        rehearse(module.wait_for[1, 1], ints(0))
    assert error.value.findings[0].kind == "deadlock"


def test_a_rehearsal_prints_only_what_the_gpu_will_not(module, capsys):
    rehearse(module.chatty[1, 1], ints(0))
    assert "hello" not in capsys.readouterr().out
    with pytest.raises(wb.KernelError):
        rehearse(module.chatty[1, 1], ints())
    assert capsys.readouterr().out == "hello\n"
