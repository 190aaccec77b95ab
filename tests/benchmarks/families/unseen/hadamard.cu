// A Walsh-Hadamard transform of 1,024 values in shared memory, with the threads along a butterfly group or across them.
template <bool ACROSS> __device__ void transform(float* x) {
    __shared__ float s[1024];
    int t = threadIdx.x;
    for (int k = t; k < 1024; k += 512) s[k] = x[blockIdx.x * 1024 + k];
    for (int bit = 0; bit < 10; bit++) {
        __syncthreads();
        int pair = ACROSS ? __brev(t) >> 23 : t, low = 2 * pair - (pair & ((1 << bit) - 1));
        float a = s[low], b = s[low + (1 << bit)];
        s[low] = a + b;
        s[low + (1 << bit)] = a - b;
    }
    __syncthreads();
    for (int k = t; k < 1024; k += 512) x[blockIdx.x * 1024 + k] = s[k];
}
__global__ void across(float* x) { transform<true>(x); }
__global__ void along(float* x) { transform<false>(x); }
