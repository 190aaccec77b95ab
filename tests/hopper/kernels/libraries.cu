// Correct kernels that reach the asynchronous and tensor-core instructions through CUDA's own headers.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_bf16.h>
#include <mma.h>

namespace cg = cooperative_groups;
using namespace nvcuda;

// The first four each sum tiles of 64 floats, read backwards.
__global__ void block_pipeline(const float* x, float* y, int steps) {
    __shared__ alignas(16) float tile[2][64];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    float sum = 0;
    for (int step = 0, fetched = 0; step < steps; ++step) {
        for (; fetched < steps && fetched < step + 2; ++fetched) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, tile[fetched % 2], x + fetched * 64, sizeof(tile[0]), pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        sum += tile[step % 2][63 - threadIdx.x];
        pipeline.consumer_release();
    }
    y[threadIdx.x] = sum;
}

__global__ void partitioned_pipeline(const float* x, float* y, int steps) {
    __shared__ alignas(16) float tile[2][64];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    bool producer = threadIdx.x < 32;
    auto role = producer ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
    auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, role);
    int i = threadIdx.x % 32 * 2;
    float2 sum = {};
    for (int step = 0; step < steps; ++step) {
        if (producer) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&tile[step % 2][i], x + step * 64 + i, cuda::aligned_size_t<8>(8), pipeline);
            pipeline.producer_commit();
        } else {
            pipeline.consumer_wait();
            sum.x += tile[step % 2][63 - i];
            sum.y += tile[step % 2][62 - i];
            pipeline.consumer_release();
        }
    }
    if (!producer) y[i] = sum.x, y[i + 1] = sum.y;
}

__global__ void barrier_copies(const float* x, float* y, int steps) {
    __shared__ alignas(16) float tile[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, block.size());
    block.sync();
    float sum = 0;
    for (int step = 0; step < steps; ++step) {
        cuda::memcpy_async(block, tile, x + step * 64, cuda::aligned_size_t<16>(sizeof(tile)), barrier);
        barrier.arrive_and_wait();
        sum += tile[63 - threadIdx.x];
        barrier.arrive_and_wait();
    }
    y[threadIdx.x] = sum;
}

__global__ void group_copies(const float* x, float* y, int steps) {
    __shared__ alignas(16) float tile[64];
    auto block = cg::this_thread_block();
    float sum = 0;
    for (int step = 0; step < steps; ++step) {
        cg::memcpy_async(block, tile, x + step * 64, sizeof(tile));
        cg::wait(block);
        sum += tile[63 - threadIdx.x];
        block.sync();
    }
    y[threadIdx.x] = sum;
}

// One warp: c = a b + 1 for a of 8 x 16 and b of 16 x 32, by way of shared memory.
__global__ void wmma_through_shared(const float* a, const float* b, float* c, int stride) {
    __shared__ alignas(32) __nv_bfloat16 a_tile[8 * 24], b_tile[16 * 32];
    __shared__ alignas(32) float c_tile[8 * 32];
    for (int i = threadIdx.x; i < 8 * 16; i += 32) a_tile[i / 16 * stride + i % 16] = a[i];
    for (int i = threadIdx.x; i < 16 * 32; i += 32) b_tile[i] = b[i];
    __syncwarp();
    wmma::fragment<wmma::matrix_a, 8, 32, 16, __nv_bfloat16, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 8, 32, 16, __nv_bfloat16, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 8, 32, 16, float> sum;
    wmma::fill_fragment(sum, 1.0f);
    wmma::load_matrix_sync(left, a_tile, stride);
    wmma::load_matrix_sync(right, b_tile, 32);
    wmma::mma_sync(sum, left, right, sum);
    wmma::store_matrix_sync(c_tile, sum, 32, wmma::mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x; i < 8 * 32; i += 32) c[i] = c_tile[i];
}
