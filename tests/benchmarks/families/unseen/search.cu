// Binary search of a sorted table for random queries: with few warps, with few blocks, and with a full grid.
__device__ void look_up(const float* table, const float* queries, int* found) {
    for (int i = blockIdx.x * 128 + threadIdx.x; i < 1 << 21; i += gridDim.x * 128) {
        int low = 0;
        for (int step = 1 << 19; step; step /= 2) low += table[low + step] <= queries[i] ? step : 0;
        found[i] = low;
    }
}
__global__ void starved(const float* table, const float* queries, int* found) { look_up(table, queries, found); }
__global__ void few(const float* table, const float* queries, int* found) { look_up(table, queries, found); }
__global__ void scattered(const float* table, const float* queries, int* found) { look_up(table, queries, found); }
