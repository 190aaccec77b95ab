// A filter of 128 taps from global memory, from a shared tile with a run of outputs for each thread, and interleaved.
__global__ void direct(const float* x, const float* taps, float* y) {
    int i = blockIdx.x * 256 + threadIdx.x;
    float s = 0;
    for (int k = 0; k < 128; k++) s += taps[k] * x[i + k];
    y[i] = s;
}

template <int ALONG, int ACROSS> __device__ void tiled(const float* x, const float* taps, float* y) {
    __shared__ float tile[4096 + 128], held[128];
    int t = threadIdx.x, base = blockIdx.x * 4096;
    for (int k = t; k < 4096 + 128; k += 256) tile[k] = x[base + k];
    if (t < 128) held[t] = taps[t];
    __syncthreads();
    float s[16] = {};
#pragma unroll 1
    for (int k = 0; k < 128; k++)
#pragma unroll
        for (int j = 0; j < 16; j++) s[j] += held[k] * tile[t * ACROSS + j * ALONG + k];
    for (int j = 0; j < 16; j++) y[base + j * 256 + t] = s[j];
}
__global__ void runs(const float* x, const float* taps, float* y) { tiled<1, 16>(x, taps, y); }
__global__ void interleaved(const float* x, const float* taps, float* y) { tiled<256, 1>(x, taps, y); }
