// All squared distances between points of 32 dimensions: from global memory, from shared tiles, and on tensor cores.
#include <mma.h>
using namespace nvcuda::wmma;

__global__ void direct(const float* a, const float* b, float* out, int n) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    float sum = 0;
    for (int d = 0; d < 32; d++) { float gap = a[d * n + y] - b[d * n + x]; sum += gap * gap; }
    out[y * n + x] = sum;
}

__global__ void tiled(const float* a, const float* b, float* out, int n) {
    __shared__ float as[32][64], bs[32][64];
    int tx = threadIdx.x, ty = threadIdx.y;
    for (int i = ty * 16 + tx; i < 2048; i += 256) {
        as[i / 64][i % 64] = a[i / 64 * n + blockIdx.y * 64 + i % 64];
        bs[i / 64][i % 64] = b[i / 64 * n + blockIdx.x * 64 + i % 64];
    }
    __syncthreads();
    float sum[16] = {};
    for (int d = 0; d < 32; d++)
#pragma unroll
        for (int k = 0; k < 16; k++) { float gap = as[d][ty * 4 + k / 4] - bs[d][tx * 4 + k % 4]; sum[k] += gap * gap; }
    for (int r = 0; r < 4; r++)
        *(float4*)&out[(blockIdx.y * 64 + ty * 4 + r) * n + blockIdx.x * 64 + tx * 4] = {sum[4 * r], sum[4 * r + 1], sum[4 * r + 2], sum[4 * r + 3]};
}

// Only the dot products, which are most of the work.
__global__ void tensor_cores(const float* a, const float* b, float* out, int n) {
    __shared__ __align__(32) half as[32][72], bs[32][72];
    for (int i = threadIdx.x; i < 2048; i += 128) {
        as[i / 64][i % 64] = a[i / 64 * n + blockIdx.y * 64 + i % 64];
        bs[i / 64][i % 64] = b[i / 64 * n + blockIdx.x * 64 + i % 64];
    }
    __syncthreads();
    int row = threadIdx.x / 32 * 16;
    for (int col = 0; col < 64; col += 16) {
        fragment<matrix_a, 16, 16, 16, half, col_major> left;
        fragment<matrix_b, 16, 16, 16, half, row_major> right;
        fragment<accumulator, 16, 16, 16, float> sum;
        fill_fragment(sum, 0.0f);
        for (int d = 0; d < 32; d += 16) {
            load_matrix_sync(left, &as[d][row], 72);
            load_matrix_sync(right, &bs[d][col], 72);
            mma_sync(sum, left, right, sum);
        }
        store_matrix_sync(out + (blockIdx.y * 64 + row) * n + blockIdx.x * 64 + col, sum, n, mem_row_major);
    }
}
