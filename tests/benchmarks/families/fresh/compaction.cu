// Keep the larger half of some values, with an atomic for each warp or each block, and count them in a float.
__global__ void by_thread(const float* x, float* kept, int* count) {
    float v = x[blockIdx.x * 256 + threadIdx.x];
    if (v > 0.5f) kept[atomicAdd(count, 1)] = v;
}

__global__ void by_block(const float* x, float* kept, int* count) {
    __shared__ float found[2048];
    __shared__ int mine, start;
    if (threadIdx.x == 0) mine = 0;
    __syncthreads();
    for (int k = 0; k < 8; k++) {
        float v = x[(blockIdx.x * 8 + k) * 256 + threadIdx.x];
        if (v > 0.5f) found[atomicAdd(&mine, 1)] = v;
    }
    __syncthreads();
    if (threadIdx.x == 0) start = atomicAdd(count, mine);
    __syncthreads();
    for (int k = threadIdx.x; k < mine; k += 256) kept[start + k] = found[k];
}

__global__ void largest(const float* x, float* kept, int* count) {
    atomicMax(count, __float_as_int(x[blockIdx.x * 256 + threadIdx.x]));
}
