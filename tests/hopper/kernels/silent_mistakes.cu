// Mistakes that leave the simulator's result right, or unexplained, beside the correct code that is most like them.
#include <cuda.h>
#include <cuda_fp16.h>
#include <cstdint>

#define SUMS(d) "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
#define FENCE asm volatile("fence.proxy.async.shared::cta;" ::: "memory")
#define COMMIT asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory")
#define WAIT(n, d) asm volatile("wgmma.wait_group.sync.aligned " #n ";" : SUMS(d) :: "memory")
#define WGMMA(d, tile) asm volatile("wgmma.fence.sync.aligned;" \
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;" \
    : SUMS(d) : "l"(tile) : "memory")

__device__ uint32_t shared(const void* p) { return __cvta_generic_to_shared(p); }
__device__ uint64_t describe(const void* p, uint64_t swizzle) {
    return (shared(p) & 0x3FFFF) >> 4 | 8 << 16 | 64ull << 32 | swizzle << 62;
}
__device__ void fill(half* tile) { for (int i = threadIdx.x; i < 64 * 64; i += 128) tile[i] = 1; }  // @fill

enum Fence { WRITERS, ISSUER_AFTER_BARRIER, NONE, BEFORE_STORES, ONE_THREAD, FIRST_ROUND_ONLY, GLOBAL_ONLY };

__global__ void send(float* y, Fence fence) {
    __shared__ alignas(16) float tile[32];
    for (int round = 0; round < 2; ++round) {
        if (fence == BEFORE_STORES) FENCE;
        tile[threadIdx.x] = round;  // @store
        if (fence == WRITERS || (fence == ONE_THREAD && !threadIdx.x) || (fence == FIRST_ROUND_ONLY && !round)) FENCE;
        if (fence == GLOBAL_ONLY) asm volatile("fence.proxy.async.global;" ::: "memory");
        __syncthreads();
        if (threadIdx.x == 0) {
            if (fence == ISSUER_AFTER_BARRIER) FENCE;
            asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;"  // @copy
                         :: "l"(y + 32 * blockIdx.x), "r"(shared(tile)) : "memory");
            asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
        }
        __syncthreads();
    }
}

// The first product is read while the second runs.
__global__ void two_products(float* y, int steps, bool fences, bool commits, bool waits) {
    __shared__ alignas(1024) half tile[64 * 64];
    fill(tile);
    if (fences) FENCE;
    __syncthreads();
    float first[4] = {}, second[4] = {};
    WGMMA(first, describe(tile, 1));  // @first
    COMMIT;
    for (int step = 0; step < steps; ++step) WGMMA(second, describe(tile, 1));  // @second
    if (commits) {
        COMMIT;
        WAIT(1, first);  // @wait
    } else {
        WAIT(0, first);
    }
    y[threadIdx.x] = first[0];
    if (waits) WAIT(0, second);
    y[128 + threadIdx.x] = second[3];  // @read
}

// Each pass scales the sums that the pass before is still working on, unless that waited for them.
__global__ void rescale(float* y, int steps, bool waits) {
    __shared__ alignas(1024) half tile[64 * 64];
    fill(tile);
    FENCE;
    __syncthreads();
    float sums[4] = {}, last = 0;
    #pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        sums[0] *= 0.5f;  // @scale
        WGMMA(sums, describe(tile, 1));  // @pass
        COMMIT;
        y[threadIdx.x] += last;
        if (waits) WAIT(0, sums);
        last = sums[1];
    }
    WAIT(0, sums);
}

// The tile comes through each map in turn, and is then multiplied with the descriptor's swizzle bits for that turn.
__global__ void reuse(const CUtensorMap* maps, const int* swizzles, int turns, bool overwrites, float* y) {
    __shared__ alignas(1024) half tile[64 * 64];
    __shared__ uint64_t full;
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(shared(&full)) : "memory");
    float sums[4] = {};
    #pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
        __syncthreads();
        if (threadIdx.x == 0) {
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 8192;" :: "r"(shared(&full)) : "memory");
            asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"  // @load
                         " [%0], [%1, {%2, %2}], [%3];" :: "r"(shared(tile)), "l"(maps + turn), "r"(0), "r"(shared(&full)));
        }
        asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra AGAIN; }"
                     :: "r"(shared(&full)), "r"(turn & 1) : "memory");
        if (overwrites) fill(tile);
        FENCE;
        __syncthreads();
        WGMMA(sums, describe(tile, swizzles[turn]));  // @product
        COMMIT;
        WAIT(0, sums);
    }
    y[threadIdx.x] = sums[0];
}
