// Prefix sums of 32 values for each thread, through a shared tile with and without padding, and straight from global memory.
template <int PITCH> __device__ void through_tile(const float* x, float* y) {
    __shared__ float tile[128 * PITCH];
    int base = blockIdx.x * 4096, t = threadIdx.x;
#pragma unroll
    for (int k = 0; k < 32; k++) tile[(k * 4 + t / 32) * PITCH + t % 32] = x[base + k * 128 + t];
    __syncthreads();
    float sum = 0;
#pragma unroll 1
    for (int k = 0; k < 32; k++) tile[t * PITCH + k] = sum += tile[t * PITCH + k];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 32; k++) y[base + k * 128 + t] = tile[(k * 4 + t / 32) * PITCH + t % 32];
}

__global__ void plain(const float* x, float* y) { through_tile<32>(x, y); }
__global__ void padded(const float* x, float* y) { through_tile<33>(x, y); }
__global__ void straight(const float* x, float* y) {
    float sum = 0;
    for (int k = 0, i = (blockIdx.x * 128 + threadIdx.x) * 32; k < 32; k++) y[i + k] = sum += x[i + k];
}
