// A 9 by 9 convolution from global memory, and from a shared tile with four results for each thread.
__device__ void pixel(const float* image, const float* weights, float* out, int n, int x, int y) {
    float sum = 0;
    for (int r = 0; r < 9; r++)
        for (int c = 0; c < 9; c++) sum += weights[r * 9 + c] * image[(y + r) * (n + 8) + x + c];
    out[y * n + x] = sum;
}

__global__ void direct(const float* image, const float* weights, float* out, int n) {
    pixel(image, weights, out, n, blockIdx.x * 32 + threadIdx.x, blockIdx.y * 8 + threadIdx.y);
}
__global__ void sideways(const float* image, const float* weights, float* out, int n) {
    pixel(image, weights, out, n, blockIdx.y * 8 + threadIdx.y, blockIdx.x * 32 + threadIdx.x);
}
__global__ void tiled(const float* image, const float* weights, float* out, int n) {
    __shared__ float tile[72][40], w[81];
    int t = threadIdx.y * 32 + threadIdx.x, x0 = blockIdx.x * 32, y0 = blockIdx.y * 64;
    if (t < 81) w[t] = weights[t];
    for (int i = t; i < 72 * 40; i += 256) tile[i / 40][i % 40] = image[(y0 + i / 40) * (n + 8) + x0 + i % 40];
    __syncthreads();
    float sum[8] = {};
    for (int c = 0; c < 9; c++)
#pragma unroll
        for (int r = 0; r < 9; r++)
#pragma unroll
            for (int k = 0; k < 8; k++) sum[k] += w[r * 9 + c] * tile[threadIdx.y * 8 + k + r][threadIdx.x + c];
    for (int k = 0; k < 8; k++) out[(y0 + threadIdx.y * 8 + k) * n + x0 + threadIdx.x] = sum[k];
}
