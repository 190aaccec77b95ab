// Gather rows of a large table, with a thread or a warp for each row, and gather single values.
__global__ void thread_per_row(const float* table, const int* ids, float* out) {
    int row = blockIdx.x * 256 + threadIdx.x;
    for (int c = 0; c < 64; c++) out[row * 64 + c] = table[ids[row] * 64 + c];
}
__global__ void warp_per_row(const float2* table, const int* ids, float2* out) {
    int i = blockIdx.x * 256 + threadIdx.x;
    out[i] = table[ids[i / 32] * 32 + i % 32];
}
__global__ void single_values(const float* table, const int* ids, float* out) {
    unsigned i = blockIdx.x * 256 + threadIdx.x;
    out[i] = table[i * 2654435761u >> 6];
}
