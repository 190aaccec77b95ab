// Layer normalisation on one block, with a thread for each row, and with a block for each row.
__device__ float block_sum(float v) {
    __shared__ float part[8];
    for (int d = 16; d; d >>= 1) v += __shfl_xor_sync(~0u, v, d);
    __syncthreads();
    if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = v;
    __syncthreads();
    float all = 0;
    for (int w = 0; w < 8; w++) all += part[w];
    return all;
}

__device__ void by_blocks(const float* x, float* y, int rows, int cols) {
    for (int row = blockIdx.x; row < rows; row += gridDim.x) {
        float sum = 0, squares = 0;
        for (int c = threadIdx.x; c < cols; c += 256) { float v = x[row * cols + c]; sum += v; squares += v * v; }
        float mean = block_sum(sum) / cols, scale = rsqrtf(block_sum(squares) / cols - mean * mean + 1e-5f);
        for (int c = threadIdx.x; c < cols; c += 256) y[row * cols + c] = (x[row * cols + c] - mean) * scale;
    }
}

__global__ void one_block(const float* x, float* y, int rows, int cols) { by_blocks(x, y, rows, cols); }
__global__ void block_per_row(const float* x, float* y, int rows, int cols) { by_blocks(x, y, rows, cols); }

__global__ void thread_per_row(const float* x, float* y, int rows, int cols) {
    int row = blockIdx.x * 256 + threadIdx.x;
    float sum = 0, squares = 0;
    for (int c = 0; c < cols; c++) { float v = x[row * cols + c]; sum += v; squares += v * v; }
    float mean = sum / cols, scale = rsqrtf(squares / cols - mean * mean + 1e-5f);
    for (int c = 0; c < cols; c++) y[row * cols + c] = (x[row * cols + c] - mean) * scale;
}
