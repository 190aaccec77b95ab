// Asynchronous kernels as people write them. `mistake` switches on one error; tests find lines by their @ marks.
#include <cuda.h>
#include <cuda_fp16.h>
#include <cstdint>

enum Mistake {
    NONE, NO_EMPTY_WAIT, EARLY_RELEASE, NO_FULL_WAIT, STALE_PARITY, TOO_FEW_BYTES, TOO_MANY_BYTES, UNPUBLISHED_INIT,
    NO_BARRIER_BEFORE_STORE, NO_STORE_WAIT, NO_BARRIER_BEFORE_REFILL, ONE_GROUP_SHORT, NO_BARRIER_AFTER_WAIT,
    EVERY_THREAD_COPIES, NO_ARRIVAL, WRONG_THREAD_WAITS, ONLY_READ_AWAITED,
};

__device__ uint32_t shared(const void* p) { return __cvta_generic_to_shared(p); }
__device__ void fence_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
__device__ void init(uint64_t* barrier, int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared(barrier)), "r"(count) : "memory");
}
__device__ void arrive(uint64_t* barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared(barrier)) : "memory");
}
__device__ void expect(uint64_t* barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared(barrier)), "r"(bytes) : "memory");
}
__device__ void wait(uint64_t* barrier, int parity) {
    asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN; }"
                 ::"r"(shared(barrier)), "r"(parity) : "memory");
}
__device__ bool elected() {
    int chosen;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(chosen));
    return chosen;
}
__device__ void load_box(void* tile, const CUtensorMap* map, int column, int row, uint64_t* barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(shared(tile)), "l"(map), "r"(column), "r"(row), "r"(shared(barrier)) : "memory");
}
__device__ void store_box(const CUtensorMap* map, int column, int row, const void* tile) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(map), "r"(column), "r"(row), "r"(shared(tile)) : "memory");
    asm volatile("cp.async.bulk.commit_group;");
}
template <int pending> __device__ void stores_have_read() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}
__device__ uint64_t describe(const __half* first) {
    return (shared(first) & 0x3FFFF) >> 4 | 1 << 16 | 64ull << 32 | 1ull << 62;
}
__device__ void wgmma(float (&sum)[8], const __half* a, const __half* b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, 1, 1, 1, 0, 0;"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]), "+f"(sum[4]), "+f"(sum[5]), "+f"(sum[6]),
                   "+f"(sum[7]) : "l"(describe(a)), "l"(describe(b)) : "memory");
}

struct Stage { __half a[128 * 64], b[16 * 64]; };

// C = A Bt' in tiles of 128 x 16: one warpgroup feeds two others through a ring of three stages.
__global__ void __launch_bounds__(384, 1) specialised_gemm(
    const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap bt, const __grid_constant__ CUtensorMap c,
    int steps, Mistake mistake) {
    constexpr int STAGES = 3;
    extern __shared__ __align__(1024) Stage ring[];
    __shared__ alignas(128) float result[128][16];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    int group = threadIdx.x / 128, thread = threadIdx.x % 128;
    if (threadIdx.x == 0) {
        for (int s = 0; s < STAGES; ++s) {
            init(&full[s], 1);
            init(&empty[s], 2);
        }
        fence_proxy();
    }
    __syncthreads();

    if (group == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (thread < 32 && elected()) {
            for (int step = 0; step < steps; ++step) {
                int s = step % STAGES;
                if (mistake != NO_EMPTY_WAIT) wait(&empty[s], (step / STAGES & 1) ^ 1);
                expect(&full[s], mistake == TOO_FEW_BYTES ? sizeof(Stage::a) : sizeof(Stage));
                load_box(ring[s].a, &a, step * 64, blockIdx.x * 128, &full[s]);  // @gemm-load-a
                load_box(ring[s].b, &bt, step * 64, 0, &full[s]);
            }
        }
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        float sum[8] = {};
        for (int step = 0; step < steps; ++step) {
            int s = step % STAGES;
            if (mistake != NO_FULL_WAIT) wait(&full[s], mistake == STALE_PARITY ? 0 : step / STAGES & 1);
            asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
            for (int k = 0; k < 64; k += 16) wgmma(sum, ring[s].a + group * 64 * 64 + k, ring[s].b + k);  // @wgmma
            asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
            asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
            int finished = mistake == EARLY_RELEASE ? step : step - 1;
            if (finished >= 0 && thread == 0) arrive(&empty[finished % STAGES]);
        }
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        for (int i = 0; i < 8; ++i) {
            asm volatile("" : "+f"(sum[i])::"memory");
            int row = threadIdx.x / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8;
            result[row][i / 4 * 8 + thread % 4 * 2 + i % 2] = sum[i];  // @gemm-result
        }
        fence_proxy();
        if (mistake != NO_BARRIER_BEFORE_STORE) asm volatile("bar.sync 1, 256;" ::: "memory");
        if (threadIdx.x == 0) {
            store_box(&c, 0, blockIdx.x * 128, result);  // @gemm-store
            stores_have_read<0>();
        }
    }
}

// y = 2 x, 4 x 16 at a time, double-buffered on the way in and on the way out.
__global__ void stream(const __grid_constant__ CUtensorMap x, const __grid_constant__ CUtensorMap y, int steps,
                       Mistake mistake) {
    __shared__ alignas(128) float in[2][64], out[2][64];
    __shared__ uint64_t full[2];
    bool leader = threadIdx.x == 0;
    auto fetch = [&](int step) {
        int bytes = mistake == TOO_FEW_BYTES ? 64 : mistake == TOO_MANY_BYTES ? 512 : 256;
        if (leader && mistake != NO_ARRIVAL) expect(&full[step % 2], bytes);
        if (leader || mistake == EVERY_THREAD_COPIES) load_box(in[step % 2], &x, 0, step * 4, &full[step % 2]);
    };
    if (leader) {
        for (int s = 0; s < 2; ++s) init(&full[s], 1);  // @init
        fence_proxy();
    }
    if (mistake != UNPUBLISHED_INIT) __syncthreads();
    fetch(0);
    for (int step = 0; step < steps; ++step) {
        int s = step % 2;
        if (step + 1 < steps) fetch(step + 1);
        if (mistake != NO_FULL_WAIT) wait(&full[s], mistake == STALE_PARITY ? 0 : step / 2 & 1);  // @wait
        float value = in[s][threadIdx.x];  // @read
        if (leader && mistake != NO_STORE_WAIT) stores_have_read<1>();
        __syncthreads();
        out[s][threadIdx.x] = 2 * value;  // @write
        fence_proxy();
        if (mistake != NO_BARRIER_BEFORE_STORE) __syncthreads();
        if (leader) store_box(&y, 0, step * 4, out[s]);  // @store
    }
    if (leader) stores_have_read<0>();
}

// Sums tiles of x, each read backwards, through one buffer.
__global__ void one_buffer(const __grid_constant__ CUtensorMap x, float* y, int steps, Mistake mistake) {
    __shared__ alignas(128) float tile[64];
    __shared__ uint64_t full;
    if (threadIdx.x == 0) {
        init(&full, 1);
        fence_proxy();
    }
    __syncthreads();
    float sum = 0;
    for (int step = 0; step < steps; ++step) {
        if (threadIdx.x == 0) {
            expect(&full, sizeof(tile));
            load_box(tile, &x, 0, step * 4, &full);  // @refill
        }
        wait(&full, step & 1);
        sum += tile[63 - threadIdx.x];  // @sum
        if (mistake != NO_BARRIER_BEFORE_REFILL) __syncthreads();
    }
    y[threadIdx.x] = sum;
}

// The same sum with Ampere's copies, three stages deep.
__global__ void staged_copies(const float* x, float* y, int steps, Mistake mistake) {
    __shared__ float tile[3][64];
    auto fetch = [&](int step) {
        float* target = &tile[step % 3][threadIdx.x];
        const float* source = x + step * 64 + threadIdx.x;
        if (step < steps) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared(target)), "l"(source));  // @copy
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
    fetch(0);
    fetch(1);
    float sum = 0;
    for (int step = 0; step < steps; ++step) {
        if (mistake == NO_BARRIER_BEFORE_REFILL) fetch(step + 2);
        if (mistake == NO_BARRIER_AFTER_WAIT) __syncthreads();
        if (mistake == ONE_GROUP_SHORT || mistake == NO_BARRIER_BEFORE_REFILL) asm volatile("cp.async.wait_group 2;" ::: "memory");
        else asm volatile("cp.async.wait_group 1;" ::: "memory");
        if (mistake != NO_BARRIER_AFTER_WAIT) __syncthreads();
        if (mistake != NO_BARRIER_BEFORE_REFILL) fetch(step + 2);
        sum += tile[step % 3][63 - threadIdx.x];  // @staged-sum
    }
    y[threadIdx.x] = sum;
}

// Adds 1 to x `steps` times, through one tile and through global memory. Four lanes each fetch a row.
__global__ void in_place(const __grid_constant__ CUtensorMap map, const float* x, int steps, Mistake mistake) {
    __shared__ alignas(128) float tile[64];
    __shared__ uint64_t full;
    if (threadIdx.x == 0) {
        init(&full, 4);
        fence_proxy();
    }
    for (int step = 0; step < steps; ++step) {
        __syncthreads();
        if (threadIdx.x < 4) {
            asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 64, [%2];"
                         ::"r"(shared(tile + 16 * threadIdx.x)), "l"(x + 16 * threadIdx.x), "r"(shared(&full)) : "memory");  // @row
            expect(&full, 64);
        }
        wait(&full, step & 1);
        tile[threadIdx.x] += 1;
        fence_proxy();
        __syncthreads();
        if (threadIdx.x == 33) store_box(&map, 0, 0, tile);  // @put-back
        if (threadIdx.x == (mistake == WRONG_THREAD_WAITS ? 32 : 33)) {
            if (mistake == ONLY_READ_AWAITED) stores_have_read<0>();
            else asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
        }
    }
}

// Every block adds the same tile to y, which is no race.
__global__ void add_tiles(const float* x, float* y) {
    __shared__ alignas(16) float tile[64];
    tile[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
    fence_proxy();
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 256;"
                     ::"l"(y), "r"(shared(tile)) : "memory");
        asm volatile("cp.async.bulk.commit_group;");
        stores_have_read<0>();
    }
}

template <class Tile> __device__ void load_once(Tile& tile, const CUtensorMap* map, float* y, int column) {
    __shared__ uint64_t full;
    if (threadIdx.x == 0) {
        init(&full, 1);
        fence_proxy();
    }
    __syncthreads();
    if (threadIdx.x == 37) {
        expect(&full, sizeof(tile));
        load_box(tile, map, column, 0, &full);  // @load-once
    }
    wait(&full, 0);
    y[threadIdx.x] = tile[threadIdx.x];
}

__global__ void one_box(const __grid_constant__ CUtensorMap x, float* y, int column) {
    __shared__ alignas(128) float tile[64];
    load_once(tile, &x, y, column);
}

__global__ void lucky_tile(const __grid_constant__ CUtensorMap x, float* y) {
    __shared__ alignas(1024) float before[256];
    __shared__ float tile[64];
    before[threadIdx.x] = 0;
    load_once(tile, &x, y, 0);
    y[threadIdx.x] += before[63 - threadIdx.x];
}

__global__ void rounded_up_tile(const __grid_constant__ CUtensorMap x, float* y) {
    extern __shared__ char storage[];
    load_once(*reinterpret_cast<float(*)[64]>((reinterpret_cast<uintptr_t>(storage) + 127) & ~127ull), &x, y, 0);
}

__global__ void map_by_value(const CUtensorMap x, float* y, int column) {
    __shared__ alignas(128) float tile[64];
    load_once(tile, &x, y, column);
}
