// Tree sums in shared memory, by three ways of indexing, and a sum by shuffles.
template <class Step> __device__ void tree(const float* x, float* sums, Step step) {
    __shared__ float s[256];
    s[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
    __syncthreads();
    for (int d = 1; d < blockDim.x; d *= 2) { step(s, threadIdx.x, d); __syncthreads(); }
    if (threadIdx.x == 0) sums[blockIdx.x] = s[0];
}

__global__ void modulo(const float* x, float* sums) {
    tree(x, sums, [](float* s, int t, int d) { if (t % (2 * d) == 0) s[t] += s[t + d]; });
}
__global__ void strided(const float* x, float* sums) {
    tree(x, sums, [](float* s, int t, int d) { if (2 * d * t < 256) s[2 * d * t] += s[2 * d * t + d]; });
}
__global__ void halving(const float* x, float* sums) {
    tree(x, sums, [](float* s, int t, int d) { int h = 128 >> (__ffs(d) - 1); if (t < h) s[t] += s[t + h]; });
}
__global__ void shuffled(const float* x, float* sums) {
    float v = 0;
    for (int k = 0; k < 16; k++) v += x[(blockIdx.x * 16 + k) * 256 + threadIdx.x];
    for (int d = 16; d; d >>= 1) v += __shfl_xor_sync(~0u, v, d);
    if (threadIdx.x % 32 == 0) sums[blockIdx.x * 8 + threadIdx.x / 32] = v;
}
