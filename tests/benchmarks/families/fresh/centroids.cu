// Sum points into 16 clusters with global atomics, with shared atomics, in a local array, and in registers.
#define EACH_POINT for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256)

__global__ void in_global(const float* x, const int* label, float* sums, int n) { EACH_POINT atomicAdd(sums + label[i], x[i]); }

__global__ void in_shared(const float* x, const int* label, float* sums, int n) {
    __shared__ float mine[16];
    if (threadIdx.x < 16) mine[threadIdx.x] = 0;
    __syncthreads();
    EACH_POINT atomicAdd(mine + label[i], x[i]);
    __syncthreads();
    if (threadIdx.x < 16) atomicAdd(sums + threadIdx.x, mine[threadIdx.x]);
}

__global__ void in_registers(const float* x, const int* label, float* sums, int n) {
    float mine[16] = {}, kept = 0;
    EACH_POINT {
        float v = x[i];
        int own = label[i];
#pragma unroll
        for (int k = 0; k < 16; k++) mine[k] += own == k ? v : 0;
    }
#pragma unroll
    for (int k = 0; k < 16; k++) {
        for (int d = 16; d; d >>= 1) mine[k] += __shfl_xor_sync(~0u, mine[k], d);
        if (threadIdx.x % 32 == k) kept = mine[k];
    }
    if (threadIdx.x % 32 < 16) atomicAdd(sums + threadIdx.x % 32, kept);
}
