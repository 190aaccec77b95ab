// Scales each row by its largest magnitude: a struct by value, a call, shared memory, shuffles and an atomic.
struct Scaling {
    char negate;
    double gain;
    int columns;
};

__device__ __noinline__ float warp_max(float value) {
    for (int step = 16; step; step /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, step));
    return value;
}

__global__ void scale_rows(const float* x, float* y, int* rows_done, Scaling scaling) {
    __shared__ float largest[2];
    int i = blockIdx.x * scaling.columns + threadIdx.x;
    float value = threadIdx.x < scaling.columns ? x[i] : 0.0f;
    float mine = warp_max(fabsf(value));
    if (threadIdx.x % 32 == 0) largest[threadIdx.x / 32] = mine;
    __syncthreads();
    value = value / fmaxf(largest[0], largest[1]) * scaling.gain;
    if (threadIdx.x < scaling.columns) y[i] = scaling.negate ? -value : value;
    if (threadIdx.x == 0) atomicAdd(rows_done, 1);
}
