// Iterate on 48 values in each thread, under launch bounds that force spills or leave room.
__device__ __forceinline__ void smooth(const float* x, float* y, int n, int sweeps) {
    int i = blockIdx.x * 256 + threadIdx.x;
    float v[48], sum = 0;
#pragma unroll
    for (int k = 0; k < 48; k++) v[k] = x[k * n + i];
#pragma unroll 1
    for (int s = 0; s < sweeps; s++)
#pragma unroll
        for (int k = 0; k < 48; k++) v[k] = v[k] * v[(k + 7) % 48] + 0.1f;
#pragma unroll
    for (int k = 0; k < 48; k++) sum += v[k];
    y[i] = sum;
}
__global__ void __launch_bounds__(256, 8) tight(const float* x, float* y, int n, int sweeps) { smooth(x, y, n, sweeps); }
__global__ void __launch_bounds__(256, 2) roomy(const float* x, float* y, int n, int sweeps) { smooth(x, y, n, sweeps); }
