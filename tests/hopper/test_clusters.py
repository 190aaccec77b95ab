"""Clusters and grid.sync(): results match a GPU's, correct kernels are silent, and each mistake is found."""

from pathlib import Path

import numpy as np
import pytest
from cluster_cases import CASES, KERNELS, SOURCE, X, module, plain, prepared

import workbench as wb

pytestmark = pytest.mark.filterwarnings("error::workbench.KernelWarning")

LINES = {line.partition("// @")[2]: number for number, line in enumerate(SOURCE.splitlines(), 1)}


@pytest.mark.parametrize("kernel", [*KERNELS, "rounds", "ring", "neighbours"])
def test_a_correct_kernel_traces_clean(kernel):
    launch, arguments = prepared(kernel)
    trace = launch.trace(*arguments)
    assert trace.complete and not trace.findings and not trace.notes


@pytest.mark.parametrize(
    ("kernel", "mistake", "kind", "marks", "words"),
    [
        ("exchange", "NO_FIRST_SYNC", "race", "send", "block 1 may not have started"),
        ("exchange", "NO_MIDDLE_SYNC", "race", "send fetch", "(shared memory of block 1)"),
        ("exchange", "NO_LAST_SYNC", "race", "fetch", "block 0 may have exited"),
        ("exchange", "RELAXED", "race", "send fetch", "drop its .relaxed"),
        ("exchange", "NO_ARRIVAL", "deadlock", "meet", "must arrive at its barrier"),
        ("exchange", "NO_SUCH_RANK", "out-of-bounds", "send", "rank 4, but its cluster has 4 blocks"),
        ("exchange", "PAST_THE_END", "out-of-bounds", "send", "inbox[64] (shared memory of block 0)"),
        ("exchange", "NEVER_WRITTEN", "uninitialized", "fetch", "no thread of that cluster"),
        ("pipeline", "NO_WAIT", "race", "multicast", "wait on the copy's mbarrier"),
        ("pipeline", "EARLY_REFILL", "race", "multicast consume", "refilled too early"),
        ("pipeline", "WIDE_MASK", "out-of-bounds", "multicast", "names rank 4"),
        ("pipeline", "NO_LAST_SYNC", "race", "release", "may have exited"),
        ("async_stores", "NO_WAIT", "race", "post peek", "used before the wait"),
        ("rounds", "NO_FIRST_SYNC", "race", "", "initialisation was never published"),
        ("rounds", "NO_LAST_SYNC", "race", "ship", "may exit before the copy is over"),
        ("rounds", "REMOTE_SOURCE", "out-of-bounds", "ship", "can only send"),
        ("async_stores", "FEW_BYTES", "race", "", "1,408 bytes more from its copies than it expects"),
        ("ring", "NEVER_EMPTY", "race", "fill drain", "check both directions"),
        ("ring", "BLOCK_SCOPE", "race", "row scan", "Give it .release.cluster"),
        ("ring", "OWN_SPACE", "out-of-bounds", "own", "reaches only its own block"),
        ("ring", "REMOTE_WAIT", "out-of-bounds", "poll", "takes only arrivals"),
        ("neighbours", "NO_MIDDLE_SYNC", "race", "leave collect", "cluster's barrier between them"),
        ("neighbours", "OTHER_CLUSTER", "race", "leave collect", "in different clusters"),
        ("scopes", "BLOCK_SCOPE", "race", "give take", "scope does not reach"),
        ("scopes", "OTHER_CLUSTER", "race", "give take", "scope does not reach"),
        ("scopes", "ONE_COUNTER", "race", "count", "only within its cluster"),
        ("rotate", "THREADS_RETURN", "barrier-divergence", "all", "thread 54 ends without coming"),
        ("rotate", "BLOCK_RETURNS", "deadlock", "all", "waits at grid.sync()"),
        ("rotate", "NO_LAST_SYNC", "race", "put get", "Put grid.sync() between"),
    ],
)
def test_a_mistake_is_found(kernel, mistake, kind, marks, words):
    launch, arguments = prepared(kernel, mistake)
    first, *others = launch.trace(*arguments).findings
    assert first.kind == kind and {LINES[mark] for mark in marks.split()} <= set(first.lines)
    assert words in first.message
    upsets_counts = mistake in ("EARLY_REFILL", "NEVER_EMPTY") or (kernel, mistake) == ("rounds", "NO_FIRST_SYNC")
    assert not others or upsets_counts  # of its mbarriers


def test_a_hang_raises_though_its_cause_would_only_warn():
    launch, arguments = prepared("rotate", "MANY_RETURN")
    with pytest.raises(wb.KernelError) as caught, wb.use(backend="cpu"):
        launch(*arguments)
    assert [finding.kind for finding in caught.value.findings] == ["barrier-divergence", "deadlock"]
    assert "call grid.sync() equally often" in str(caught.value)


def test_a_copy_signals_the_mbarrier_of_the_block_that_it_lands_in():
    sent = X.ravel()[:512].reshape(4, 2, 64)[:, ::-1].ravel()
    np.testing.assert_array_equal(plain("rounds")[:512], 2 * sent + 1)


@pytest.mark.parametrize(("kernel", "blocks"), [("exchange", [4, 5, 6, 7]), ("rotate", list(range(8)))])
def test_only_brings_the_blocks_that_one_needs(kernel, blocks):
    launch, arguments = prepared(kernel)
    trace = launch.only(6).trace(*arguments)
    assert not trace.findings and np.unique(trace.accesses.block).tolist() == blocks


def test_only_finds_the_peers_along_each_axis():
    trace = module().registers[(4, 6, 4), 1].only((3, 1, 2)).clustered((2, 1, 2)).trace(np.zeros(96 * 20, np.int32))
    assert np.unique(trace.accesses.block).tolist() == [54, 55, 78, 79]


def test_a_trace_says_whose_shared_memory_was_touched():
    launch, arguments = prepared("exchange")
    rows = launch.trace(*arguments).accesses
    sent = rows[(rows.array == "inbox") & rows.write]
    assert (sent.owner == sent.block // 4 * 4 + (sent.block + 1) % 4).all() and (sent.index == sent.thread).all()
    assert (rows.owner == rows.block)[rows.array != "inbox"].all()


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        (lambda k: k.rotate[8, 64].clustered(3), "not a multiple of the cluster's 3"),
        (lambda k: k.rotate[64, 64].clustered(32), "over the limit of 16"),
        (lambda k: k.rotate[8, 64].clustered(0), "at least 1"),
        (lambda k: k.exchange[6, 64], "round it up to 8"),
        (lambda k: k.exchange[8, 64].clustered(2), "its __cluster_dims__ are 4"),
        (lambda k: k.rotate[100_000, 64], "runs all its blocks at once"),
    ],
)
def test_a_bad_shape_is_refused(backend, launch, words):
    with pytest.raises(wb.LaunchError, match=words):
        launch(module())(X, np.zeros(1024, np.int32), 0)


def test_a_clustered_launch_spells_itself():
    assert repr(module().rotate[8, 64].clustered((2, 1)).only(3)) == "rotate[8, 64].clustered(2).only([3])"


@pytest.mark.parametrize("case", CASES)
def test_results_match_the_recording(backend, case):
    np.testing.assert_array_equal(CASES[case](), np.load(Path(__file__).with_name("recorded_clusters.npz"))[case])


def test_one_thread_may_raise_a_flag_for_a_cluster_that_has_fenced():
    source = """#include <cooperative_groups.h>
    __global__ void __cluster_dims__(2) hand_over(int* y, int* flag, bool fences) {
        int i = blockIdx.x * 32 + threadIdx.x;
        if (i >= 64) y[i] = 1;
        if (i == 0) while (!atomicAdd(flag, 0));
        if (fences) __threadfence();
        cooperative_groups::this_cluster().sync();
        if (i == 64) atomicExch(flag, 1);
        if (i < 64) y[i] = y[i + 64];
    }"""
    launch, arrays = wb.compile(source, arch="sm_90").hand_over[4, 32], (np.zeros(128, "i4"), np.zeros(1, "i4"))
    assert not launch.trace(*arrays, True).findings
    assert [finding.kind for finding in launch.trace(*arrays, False).findings] == ["race"]


@pytest.mark.slow
def test_another_blocks_cuda_barrier_traps_and_says_what_to_use():
    source = """#include <cooperative_groups.h>
    #include <cuda/barrier>
    #pragma nv_diag_suppress static_var_with_dynamic_init
    __global__ void __cluster_dims__(2) tell() {
        __shared__ cuda::barrier<cuda::thread_scope_block> full;
        auto cluster = cooperative_groups::this_cluster();
        init(&full, 1);
        cluster.sync();
        (void)cluster.map_shared_rank(&full, cluster.block_rank() ^ 1)->arrive();
        cluster.sync();
    }"""
    (finding,) = wb.compile(source, arch="sm_90").tell[2, 1].trace().findings
    assert finding.lines == (9,) and "cuda::ptx::mbarrier_arrive" in finding.message
