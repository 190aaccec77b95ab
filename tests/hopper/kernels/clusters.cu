// Each kernel is right unless it is told to make a mistake. `// @name` marks the lines that findings name.
#include <cooperative_groups.h>
#include <cuda.h>
namespace cg = cooperative_groups;

enum Mistake {
    NONE, NO_FIRST_SYNC, NO_MIDDLE_SYNC, NO_LAST_SYNC, RELAXED, NO_ARRIVAL, NO_SUCH_RANK, PAST_THE_END, NEVER_WRITTEN,
    NO_WAIT, EARLY_REFILL, WIDE_MASK, BLOCK_SCOPE, OTHER_CLUSTER, ONE_COUNTER, THREADS_RETURN, BLOCK_RETURNS,
    OWN_SPACE, REMOTE_WAIT, REMOTE_SOURCE, FEW_BYTES, NEVER_EMPTY, MANY_RETURN
};

#define CLUSTERED __global__ void __cluster_dims__(4)
#define SPECIAL(name) asm("mov.u32 %0, %%" #name ";" : "=r"(*out++))
#define T threadIdx.x
#define I (blockIdx.x * 64 + threadIdx.x)
#define RANK __clusterRelativeBlockRank()
#define NEXT ((RANK + 1) % 4)
#define COMPLETES ".mbarrier::complete_tx::bytes"
using Barrier = unsigned long long;

__device__ unsigned at(const void* p) { return __cvta_generic_to_shared(p); }
__device__ unsigned at(const void* p, unsigned rank) {
    unsigned mapped;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(at(p)), "r"(rank));
    return mapped;
}
__device__ void init(Barrier& b, int count) { asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at(&b)), "r"(count) : "memory"); }
__device__ void expect(Barrier& b, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at(&b)), "r"(bytes) : "memory");
}
__device__ void wait(Barrier& b, int phase) {
    for (int done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(at(&b)), "r"(phase % 2) : "memory");
}
__device__ void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::: "memory");
    asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

__global__ void registers(int* y) {
    int* out = y + 20 * (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z));
    SPECIAL(clusterid.x); SPECIAL(clusterid.y); SPECIAL(clusterid.z);
    SPECIAL(nclusterid.x); SPECIAL(nclusterid.y); SPECIAL(nclusterid.z);
    SPECIAL(cluster_ctaid.x); SPECIAL(cluster_ctaid.y); SPECIAL(cluster_ctaid.z);
    SPECIAL(cluster_nctaid.x); SPECIAL(cluster_nctaid.y); SPECIAL(cluster_nctaid.z);
    SPECIAL(cluster_ctarank); SPECIAL(cluster_nctarank);
    __shared__ int mine;
    cg::cluster_group cluster = cg::this_cluster();
    mine = blockIdx.x + 10 * blockIdx.y + 100 * blockIdx.z;
    cluster.sync();
    *out++ = __clusterDimIsSpecified();
    *out++ = cluster.thread_rank();
    *out++ = *cluster.map_shared_rank(&mine, cluster.num_blocks() - 1 - cluster.block_rank());
    cluster.sync();
}

CLUSTERED addresses(const int* x, int* y, int) {
    __shared__ alignas(16) int tile[64], sums[64], stored[64];
    tile[T] = x[I], sums[T] = 0;
    cg::this_cluster().sync();
    int* out = y + 16 * I;
    unsigned rank = T % 4;
    int* generic = cg::this_cluster().map_shared_rank(&tile[T], rank);
    unsigned long long wide;
    asm("mapa.shared::cluster.u64 %0, %1, %2;" : "=l"(wide) : "l"(__cvta_generic_to_shared(&tile[T])), "r"(rank));
    asm volatile("ld.shared::cluster.s32 %0, [%1];" : "=r"(out[0]) : "l"(wide) : "memory");
    asm volatile("ld.shared::cluster.v2.s32 {%0, %1}, [%2 + 8];" : "=r"(out[1]), "=r"(out[2]) : "r"(at(tile, rank)) : "memory");
    out[3] = *generic;
    out[4] = *cg::this_cluster().map_shared_rank(generic, NEXT);
    out[5] = cg::this_cluster().query_shared_rank(generic);
    out[6] = cg::this_cluster().query_shared_rank(tile);
    asm("getctarank.shared::cluster.u32 %0, %1;" : "=r"(out[7]) : "r"(at(tile, rank)));
    asm("{ .reg .pred p; isspacep.shared::cta p, %1; selp.s32 %0, 1, 0, p; }" : "=r"(out[8]) : "l"(generic));
    asm("{ .reg .pred p; isspacep.shared::cluster p, %1; selp.s32 %0, 1, 0, p; }" : "=r"(out[9]) : "l"(generic));
    out[10] = generic == &tile[T];
    asm volatile("{ .reg .u64 a; cvta.to.shared::cluster.u64 a, %1; cvta.shared::cluster.u64 a, a; ld.s32 %0, [a]; }"
                 : "=r"(out[11]) : "l"(generic) : "memory");
    asm volatile("st.shared::cluster.s32 [%0], %1;" ::"r"(at(&stored[63 - T], NEXT)), "r"(x[I]) : "memory");
    asm volatile("red.relaxed.cluster.shared::cluster.add.s32 [%0], %1;" ::"r"(at(&sums[T / 2], rank)), "r"(x[I]) : "memory");
    asm volatile("{ .reg .s32 old; atom.shared::cluster.max.s32 old, [%0], %1; }" ::"r"(at(&sums[32 + T % 7], rank)), "r"(x[I]) : "memory");
    atomicAdd(cg::this_cluster().map_shared_rank(&sums[40 + T % 9], 2), x[I]);
    cg::this_cluster().sync();
    out[12] = stored[T], out[13] = sums[T];
}

CLUSTERED exchange(const int* x, int* y, int mistake) {
    __shared__ int inbox[64];
    cg::cluster_group cluster = cg::this_cluster();
    if (mistake != NO_FIRST_SYNC) __cluster_barrier_arrive_relaxed();
    int value = x[I];
    if (mistake != NO_FIRST_SYNC) __cluster_barrier_wait();
    int* next = cluster.map_shared_rank(&inbox[0], mistake == NO_SUCH_RANK ? RANK + 1 : NEXT);
    if (mistake != NEVER_WRITTEN || T) next[T + (mistake == PAST_THE_END)] = value;  // @send
    if (mistake == RELAXED) __cluster_barrier_arrive_relaxed();
    else if (mistake != NO_MIDDLE_SYNC && (mistake != NO_ARRIVAL || RANK)) cluster.barrier_arrive();
    if (mistake != NO_MIDDLE_SYNC) cluster.barrier_wait();  // @meet
    y[I] = *cluster.map_shared_rank(&inbox[63 - T], RANK ^ 2);  // @fetch
    if (mistake != NO_LAST_SYNC) __cluster_barrier_arrive_relaxed(), __cluster_barrier_wait();
}

// Threads and blocks that have ended no longer count towards the barrier.
CLUSTERED survivors(const int* x, int* y, int) {
    __shared__ int tile[64];
    if (RANK == 3 || T >= 40) return;
    tile[T] = x[I];
    cg::this_cluster().sync();
    y[I] = *cg::this_cluster().map_shared_rank(&tile[39 - T], (RANK + 1) % 3);
    cg::this_cluster().sync();
}

// Each block fetches a quarter of every tile for all four, and tells all four when it has done with one.
CLUSTERED pipeline(const __grid_constant__ CUtensorMap x, int* y, int mistake) {
    __shared__ alignas(128) int tiles[2][4][32];
    __shared__ Barrier full[2], empty[2];
    if (T == 0) for (int s = 0; s < 2; s++) init(full[s], 1), init(empty[s], 4);
    publish_barriers();
    int sum = 0, steps = mistake == NO_WAIT ? 1 : 5;
    for (int step = 0; step < steps; step++) {
        int s = step % 2;
        if (T == 32) {
            if (step >= 2) wait(mistake == EARLY_REFILL ? full[s] : empty[s], step / 2 - 1);
            expect(full[s], sizeof tiles[s]);
            asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global" COMPLETES ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                         ::"r"(at(tiles[s][RANK])), "l"(&x), "r"(32 * step), "r"(blockIdx.x), "r"(at(&full[s])),
                         "h"((unsigned short)(mistake == WIDE_MASK ? 31 : 15)) : "memory");  // @multicast
        } else if (T < 32 && (mistake != NO_WAIT || RANK != 1)) {
            wait(full[s], step / 2);
            for (int row = 0; row < 4; row++) sum = 3 * sum + tiles[s][row][T];  // @consume
            __syncwarp();
            if (T < 4) asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(at(&empty[s], T)) : "memory");  // @release
        }
    }
    y[I] = sum;
    if (mistake != NO_LAST_SYNC) cg::this_cluster().sync();
}

CLUSTERED bulk_copies(const int* x, int* y, int) {
    __shared__ alignas(16) int mine[64], copied[64], reduced[64], cast[64];
    __shared__ Barrier full;
    mine[T] = x[I], reduced[T] = T, cast[T] = -1;
    if (T == 0) init(full, 2), expect(full, RANK == 2 ? 512 : 768);
    asm volatile("fence.proxy.async;" ::: "memory");
    cg::this_cluster().sync();
    if (T == 0) {
        asm volatile("mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64 [%0], 256;" ::"r"(at(&full, NEXT)) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.shared::cta" COMPLETES " [%0], [%1], 256, [%2];"
                     ::"r"(at(copied, NEXT)), "r"(at(mine)), "r"(at(&full, NEXT)) : "memory");
        for (unsigned to = 1; to <= 2; to++)
            asm volatile("cp.reduce.async.bulk.shared::cluster.shared::cta" COMPLETES ".add.s32 [%0], [%1], 256, [%2];"
                         ::"r"(at(reduced, RANK ^ to)), "r"(at(mine)), "r"(at(&full, RANK ^ to)) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], 16;" ::"r"(at(&full, NEXT)) : "memory");
        asm volatile("mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%0], 16;" ::"r"(at(&full, NEXT)) : "memory");
        if (RANK == 2)
            asm volatile("cp.async.bulk.shared::cluster.global" COMPLETES ".multicast::cluster [%0], [%1], 256, [%2], 11;"
                         ::"r"(at(cast)), "l"(x + I), "r"(at(&full)) : "memory");
    }
    wait(full, 0);
    y[3 * I] = copied[T], y[3 * I + 1] = reduced[T], y[3 * I + 2] = cast[T];
    cg::this_cluster().sync();
}

// A block that waits for all that is sent to it needs no barrier at its end.
CLUSTERED async_stores(const int* x, int* y, int mistake) {
    __shared__ alignas(16) int inbox[64][12];
    __shared__ Barrier full;
    for (int k = 8; k < 12; k++) inbox[T][k] = k;
    if (T == 0) init(full, 1), expect(full, (mistake == FEW_BYTES ? 32 : 64) * 44);
    cg::this_cluster().sync();
    unsigned to = at(inbox[63 - T], NEXT), barrier = at(&full, NEXT);
    int v = x[I];
    asm volatile("st.async.weak.shared::cluster" COMPLETES ".v4.b32 [%0], {%1, 1, 2, %1}, [%2];" ::"r"(to), "r"(v), "r"(barrier) : "memory");  // @post
    asm volatile("st.async.shared::cluster" COMPLETES ".s64 [%0 + 16], %1, [%2];" ::"r"(to), "l"(-3ll * v), "r"(barrier) : "memory");
    asm volatile("st.async.shared::cluster" COMPLETES ".f32 [%0 + 24], %1, [%2];" ::"r"(to), "f"(v / 2.f), "r"(barrier) : "memory");
    asm volatile("st.async" COMPLETES ".u32 [%0], %1, [%2];" ::"l"(__cluster_map_shared_rank(&inbox[63 - T][7], NEXT)), "r"(v + 1),
                 "l"(__cluster_map_shared_rank(&full, NEXT)) : "memory");
    asm volatile("red.async.relaxed.cluster.shared::cluster" COMPLETES ".add.u32 [%0], %1, [%2];" ::"r"(at(&inbox[T / 4][8], NEXT)), "r"(v), "r"(barrier) : "memory");
    asm volatile("red.async.relaxed.cluster.shared::cluster" COMPLETES ".min.s32 [%0 + 36], %1, [%2];" ::"r"(to), "r"(v), "r"(barrier) : "memory");
    asm volatile("red.async.relaxed.cluster.shared::cluster" COMPLETES ".xor.b32 [%0 + 40], %1, [%2];" ::"r"(to), "r"(v), "r"(barrier) : "memory");
    if (mistake == NO_WAIT) y[I] = inbox[T][0];  // @peek
    wait(full, 0);
    if (mistake != NO_WAIT) for (int k = 0; k < 12; k++) y[12 * I + k] = inbox[T][k];
}

// Every other reduction, into the next block: a thread's own by red.async, and all of them at once by a bulk copy.
#define REDUCE(form, type, letter)                                                                                          \
    asm volatile("red.async.relaxed.cluster.shared::cluster" COMPLETES form " [%0], %1, [%2];"                              \
                 ::"r"(at(&sums[0][row][T], NEXT)), letter((type)mine[T]), "r"(at(&full, NEXT)) : "memory");                 \
    if (T == 0) asm volatile("cp.reduce.async.bulk.shared::cluster.shared::cta" COMPLETES form " [%0], [%1], 512, [%2];"    \
                             ::"r"(at(sums[1][row], NEXT)), "r"(at(mine)), "r"(at(&full, NEXT)) : "memory");                 \
    row++
CLUSTERED reductions(const int* x, int* y, int) {
    __shared__ alignas(16) long long mine[64], sums[2][12][64];
    __shared__ Barrier full;
    mine[T] = x[I] % 9 + 4;
    for (int row = 0; row < 24; row++) sums[row / 12][row % 12][T] = x[I + row] % 9 + 4;
    if (T == 0) init(full, 1), expect(full, 12 * 512 + 13 * 256);
    asm volatile("fence.proxy.async.shared::cluster;" ::: "memory");
    cg::this_cluster().sync();
    int row = 0;
    REDUCE(".add.u32", int, "r"); REDUCE(".add.s32", int, "r"); REDUCE(".add.u64", long long, "l");
    REDUCE(".min.u32", int, "r"); REDUCE(".min.s32", int, "r"); REDUCE(".max.u32", int, "r"); REDUCE(".max.s32", int, "r");
    REDUCE(".inc.u32", int, "r"); REDUCE(".dec.u32", int, "r");
    REDUCE(".and.b32", int, "r"); REDUCE(".or.b32", int, "r"); REDUCE(".xor.b32", int, "r");
    wait(full, 0);
    for (int row = 0; row < 12; row++)
        y[12 * I + row] = sums[0][row][T] + 31 * (sums[0][row][T] >> 32) + 1000 * (sums[1][row][T] + 31 * (sums[1][row][T] >> 32));
    cg::this_cluster().sync();
}

// The other widths and kinds of access to the next block, with every fence and spelling of the barrier around them.
CLUSTERED widths(const int* x, int* y, int) {
    __shared__ alignas(16) int inbox[64][16];
    __shared__ Barrier full;
    for (int k = 0; k < 16; k++) inbox[T][k] = k;
    if (T == 0) init(full, 1), expect(full, 64 * 24);
    asm volatile("fence.release.sync_restrict::shared::cta.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
                 "fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
    asm volatile("{ .reg .b32 a, b, c, d; .reg .b64 w, v; cvt.s64.s32 w, %2;"
                 "st.async.shared::cluster" COMPLETES ".v2.b64 [%0], {w, w}, [%1];"
                 "st.async.shared::cluster" COMPLETES ".v2.s32 [%0 + 16], {%2, 7}, [%1];"
                 "st.shared::cluster.u8 [%0 + 25], %2; st.relaxed.cluster.shared::cluster.u16 [%0 + 26], %2;"
                 "atom.acq_rel.cluster.shared::cluster.cas.b32 a, [%0 + 28], 7, %2;"
                 "atom.shared::cluster.exch.b64 v, [%0 + 32], w;"
                 "atom.shared::cluster.add.f32 b, [%0 + 40], 1.5;"
                 "mov.b32 c, 0x3C004000; red.shared::cluster.add.noftz.f16x2 [%0 + 44], c;"
                 "ld.acquire.cluster.shared::cluster.s8 c, [%0 + 25]; ld.volatile.shared::cluster.u32 d, [%0 + 32];"
                 "st.shared::cluster.v4.b32 [%0 + 48], {a, b, c, d}; }"
                 ::"r"(at(inbox[63 - T], NEXT)), "r"(at(&full, NEXT)), "r"(x[I]) : "memory");
    asm volatile("fence.sc.cluster; fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;"
                 "barrier.cluster.arrive.release.aligned; barrier.cluster.wait.acquire.aligned;" ::: "memory");
    wait(full, 0);
    for (int k = 0; k < 16; k++) y[16 * I + k] = inbox[T][k];
}

// The other arrivals on the next block's mbarrier, which expects eight, and seven once one has dropped out.
CLUSTERED arrivals(const int* x, int* y, int) {
    __shared__ Barrier full;
    if (T == 0) init(full, 8);
    cg::this_cluster().sync();
    unsigned next = at(&full, NEXT);
    Barrier state;
    for (int phase = 0; phase < 2; phase++) {
        if (T == 0) {
            asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0]; mbarrier.arrive.shared::cluster.b64 _, [%0], 2;"
                         "mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0]; mbarrier.arrive.release.cluster.b64 _, [%1];"
                         "mbarrier.arrive.expect_tx.relaxed.cluster.shared::cluster.b64 _, [%0], 0;"
                         ::"r"(next), "l"(__cluster_map_shared_rank(&full, NEXT)) : "memory");
            if (!phase) asm volatile("mbarrier.arrive_drop.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(next) : "memory");
        }
        cg::this_cluster().sync();
        for (int after = 0; after < 2 && T == 0; after++) {
            int* out = y + 8 * blockIdx.x + 4 * phase + 2 * after;
            if (after) asm volatile("mbarrier.arrive.release.cluster.shared::cta.b64 %0, [%1];" : "=l"(state) : "r"(at(&full)) : "memory");
            asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.relaxed.cluster.shared::cta.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }"
                         : "=r"(out[0]) : "r"(at(&full)), "r"(phase) : "memory");
            if (after) asm volatile("{ .reg .pred p; mbarrier.try_wait.acquire.cluster.shared::cta.b64 p, [%1], %2, 100; selp.s32 %0, 1, 0, p; }"
                                    : "=r"(out[1]) : "r"(at(&full)), "l"(state) : "memory");
        }
        cg::this_cluster().sync();
    }
}

// Rank 0 sends a box through a map of each rank: to ranks 1 and 2 by multicast, and to rank 3 by its address.
#define SEND(rank, corner)                                                                                                     \
    asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global.tile" COMPLETES ".multicast::cluster.L2::cache_hint"  \
                 " [%0], [%1, {" corner "}], [%2], 6, %5;"                                                                     \
                 "cp.async.bulk.tensor." #rank "d.shared::cluster.global" COMPLETES " [%3], [%1, {" corner "}], [%4];"          \
                 ::"r"(at(tiles[rank - 1])), "l"(maps + rank - 1), "r"(at(&full)), "r"(at(tiles[rank - 1], 3)), "r"(at(&full, 3)), \
                 "l"(0x1000000000000000ull) : "memory")
CLUSTERED boxes(const CUtensorMap* maps, const int* x, int* y) {
    __shared__ alignas(1024) int tiles[6][256];
    __shared__ Barrier full;
    if (T == 0) init(full, 1), expect(full, RANK ? sizeof tiles : 0);
    publish_barriers();
    if (RANK == 0 && T == 0) {
        SEND(1, "4"); SEND(2, "8, 1"); SEND(3, "0, -1, 1"); SEND(4, "4, 0, 1, 0"); SEND(5, "0, 1, 0, 0, 1");
        for (unsigned to = 1; to < 4; to++)
            asm volatile("cp.async.bulk.shared::cluster.global" COMPLETES " [%0], [%1], 1024, [%2];"
                         ::"r"(at(tiles[5], to)), "l"(x + 4 * to), "r"(at(&full, to)) : "memory");
    }
    wait(full, 0);
    for (int k = T; k < 6 * 256 && RANK; k += 64) y[6 * 256 * RANK + k] = tiles[k / 256][k % 256];
    cg::this_cluster().sync();
}

// Partners send to each other twice through one mbarrier, so the second message may land before the first is waited for.
// The mbarrier's address is not mapped: a GPU signals the one in the destination's block.
CLUSTERED rounds(const int* x, int* y, int mistake) {
    __shared__ alignas(16) int mine[64], inbox[2][128];
    __shared__ Barrier full;
    mine[T] = x[I];
    if (T == 0) init(full, 1);
    asm volatile("fence.proxy.async;" ::: "memory");
    if (mistake == NO_FIRST_SYNC) __syncthreads(); else cg::this_cluster().sync();
    unsigned other = RANK ^ 1;
    for (int round = 0; round < (mistake ? 1 : 2); round++) {
        if (T == 0) expect(full, 512);
        asm volatile("st.async.shared::cluster" COMPLETES ".u32 [%0], %1, [%2];" ::"r"(at(&inbox[round][64 + T], other)), "r"(round), "r"(at(&full)) : "memory");
        if (T == 0) asm volatile("cp.async.bulk.shared::cluster.shared::cta" COMPLETES " [%0], [%1], 256, [%2];"
                                 ::"r"(at(inbox[round], other)), "r"(at(mine, mistake == REMOTE_SOURCE ? other : RANK)), "r"(at(&full)) : "memory");  // @ship
        wait(full, round);
        y[I] += inbox[round][T] + inbox[round][64 + T];
        __syncthreads();
    }
    if (mistake != NO_LAST_SYNC) cg::this_cluster().sync();
}

// Even blocks fill a ring in odd ones, and a row of global memory. Their arrivals have the default scope where they can.
CLUSTERED ring(const int* x, int* y, int mistake) {
    __shared__ int slots[2][64];
    __shared__ Barrier full[2], empty[2];
    if (T < 2) init(full[T], 64), init(empty[T], 64);
    cg::this_cluster().sync();
    unsigned other = RANK ^ 1;
    int *rows = y + 512 + blockIdx.x / 2 * 6 * 64, sum = 0;
    for (int step = 0; step < 6; step++) {
        int s = step % 2;
        if (RANK % 2 == 0) {
            if (step >= 2 && mistake != NEVER_EMPTY) wait(empty[s], step / 2 - 1);
            *cg::this_cluster().map_shared_rank(&slots[s][T], other) = x[I];  // @fill
            rows[64 * step + T] = step;  // @row
            if (mistake == OWN_SPACE) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(at(&full[s], other)) : "memory");  // @own
            if (!mistake && s) asm volatile("fence.acq_rel.cluster;" ::: "memory");
            if (mistake == BLOCK_SCOPE || !mistake && s) asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(at(&full[s], other)) : "memory");
            else asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(at(&full[s], other)) : "memory");
        } else {
            if (mistake == REMOTE_WAIT)
                asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.b64 p, [%0], 0; }" ::"l"(__cluster_map_shared_rank(full, other)) : "memory");  // @poll
            wait(full[s], step / 2);
            sum += slots[s][63 - T];  // @drain
            sum += rows[64 * step + 63 - T];  // @scan
            asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(at(&empty[s], other)) : "memory");
        }
    }
    y[I] = sum;
    cg::this_cluster().sync();
}

CLUSTERED neighbours(const int* x, int* y, int mistake) {
    y[512 + I] = x[I];  // @leave
    if (mistake != NO_MIDDLE_SYNC) cg::this_cluster().sync();
    y[I] = y[512 + (I ^ (mistake == OTHER_CLUSTER ? 256 : 64))];  // @collect
}

// Odd blocks hand a value to even ones through global memory, with a flag of cluster scope.
CLUSTERED scopes(const int* x, int* y, int mistake) {
    int *data = y + 512, *flags = y + 1024, partner = blockIdx.x ^ (mistake == OTHER_CLUSTER ? 5 : 1);
    if (blockIdx.x % 2) {
        data[I] = x[I];  // @give
        if (mistake == BLOCK_SCOPE) asm volatile("fence.acq_rel.cta;" ::: "memory");
        else if (T % 2) asm volatile("fence.acq_rel.cluster;" ::: "memory");
        if (T % 2 || mistake) asm volatile("st.relaxed.gpu.s32 [%0], 1;" ::"l"(flags + I) : "memory");
        else asm volatile("st.release.cluster.s32 [%0], 1;" ::"l"(flags + I) : "memory");
    } else if (T % 2 || !mistake) {
        for (int seen = 0; !seen;)
            asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(seen) : "l"(flags + partner * 64 + T) : "memory");
        y[I] = data[partner * 64 + T];  // @take
    }
    int* count = y + 1536 + (mistake == ONE_COUNTER ? 0 : blockIdx.x / 4);
    asm volatile("red.relaxed.cluster.add.s32 [%0], 1;" ::"l"(count) : "memory");  // @count
}

// A box that hangs over both edges of a slice goes to another slice.
__global__ void strided(const __grid_constant__ CUtensorMap x, const __grid_constant__ CUtensorMap y, int* box) {
    __shared__ alignas(128) int tile[128];
    __shared__ Barrier full;
    init(full, 1), expect(full, sizeof tile);
    asm volatile("fence.proxy.async;" ::: "memory");
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global" COMPLETES " [%0], [%1, {4, 1, 0}], [%2];"
                 ::"r"(at(tile)), "l"(&x), "r"(at(&full)) : "memory");
    wait(full, 0);
    for (int k = 0; k < 128; k++) box[k] = tile[k];
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {0, 0, 0}], [%1];" ::"l"(&y), "r"(at(tile)) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

__global__ void rotate(const int* x, int* y, int mistake) {
    cg::grid_group grid = cg::this_grid();
    int n = grid.size(), value = x[I];
    if (mistake == THREADS_RETURN && I >= n - 10 || mistake == BLOCK_RETURNS && blockIdx.x == 5) return;
    if (mistake == MANY_RETURN && I >= n - 100) return;
    for (int step = 0; step < 3; step++) {
        y[I] = value + step;  // @put
        grid.sync();  // @all
        value = y[(I + 100) % n];  // @get
        if (mistake != NO_LAST_SYNC) grid.barrier_wait(grid.barrier_arrive());
    }
    y[n + I] = value;
}
