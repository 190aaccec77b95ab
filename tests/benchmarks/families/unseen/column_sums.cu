// Sum the columns of a matrix with a thread for each, a warp for each, and a block for each strip.
__global__ void thread_each(const float* x, float* sums, int rows, int cols) {
    int c = blockIdx.x * 256 + threadIdx.x;
    float s = 0;
    for (int r = 0; r < rows; r++) s += x[r * cols + c];
    sums[c] = s;
}
__global__ void block_each(const float* x, float* sums, int rows, int cols) {
    float s = 0;
    for (int r = threadIdx.x; r < rows; r += 256) s += x[r * cols + blockIdx.x];
    for (int d = 16; d; d >>= 1) s += __shfl_xor_sync(~0u, s, d);
    if (threadIdx.x % 32 == 0) atomicAdd(sums + blockIdx.x, s);
}
__global__ void atomic_each(const float* x, float* sums, int rows, int cols) {
    int c = blockIdx.x * 256 + threadIdx.x;
    atomicAdd(sums + c, x[blockIdx.y * cols + c]);
}
__global__ void strips(const float* x, float* sums, int rows, int cols) {
    int c = blockIdx.x * 256 + threadIdx.x;
    float s = 0;
    for (int r = blockIdx.y; r < rows; r += gridDim.y) s += x[r * cols + c];
    atomicAdd(sums + c, s);
}
