// Count random points in a circle, with an atomic for each hit in global or in shared memory, or one for each warp.
template <class Count> __device__ void draw(int draws, Count count) {
    unsigned state = (blockIdx.x * 256 + threadIdx.x) * 2654435761u;
    for (int k = 0; k < draws; k++) {
        float x = (state = state * 1664525 + 1013904223) * 0x1p-32f, y = (state = state * 1664525 + 1013904223) * 0x1p-32f;
        if (x * x + y * y < 1) count();
    }
}
__global__ void in_global(float* hits, int draws) { draw(draws, [&] { atomicAdd(hits, 1.0f); }); }
__global__ void in_shared(float* hits, int draws) {
    __shared__ float mine;
    if (threadIdx.x == 0) mine = 0;
    __syncthreads();
    draw(draws, [&] { atomicAdd(&mine, 1.0f); });
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(hits, mine);
}
__global__ void in_registers(float* hits, int draws) {
    float mine = 0;
    draw(draws, [&] { mine++; });
    for (int d = 16; d; d >>= 1) mine += __shfl_xor_sync(~0u, mine, d);
    if (threadIdx.x % 32 == 0) atomicAdd(hits, mine);
}
