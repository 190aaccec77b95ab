// Each kernel is right unless it is told to make a mistake. `// @name` marks the lines that findings name.
#include <cooperative_groups.h>
#include <cuda.h>
namespace cg = cooperative_groups;

enum Mistake {
    NONE, NO_FIRST_SYNC, NO_MIDDLE_SYNC, NO_LAST_SYNC, RELAXED, NO_ARRIVAL, NO_SUCH_RANK, PAST_THE_END, NEVER_WRITTEN,
    NO_WAIT, EARLY_REFILL, WIDE_MASK, BLOCK_SCOPE, OTHER_CLUSTER, ONE_COUNTER, THREADS_RETURN, BLOCK_RETURNS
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
    if (T == 0) init(full, 1), expect(full, 64 * 44);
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
    for (int step = 0; step < 3; step++) {
        y[I] = value + step;  // @put
        grid.sync();  // @all
        value = y[(I + 100) % n];  // @get
        if (mistake != NO_LAST_SYNC) grid.barrier_wait(grid.barrier_arrive());
    }
    y[n + I] = value;
}
