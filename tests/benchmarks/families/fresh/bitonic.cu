// Sort runs of 1,024 keys in global memory and in shared memory.
__device__ __forceinline__ void sort(int* keys) {
    for (int size = 2; size <= 1024; size *= 2)
        for (int gap = size / 2; gap; gap /= 2) {
            __syncthreads();
            int low = 2 * threadIdx.x - (threadIdx.x & (gap - 1)), a = keys[low], b = keys[low + gap];
            if ((a > b) == !(low & size)) { keys[low] = b; keys[low + gap] = a; }
        }
    __syncthreads();
}

__global__ void in_global(int* keys) { sort(keys + blockIdx.x * 1024); }
__global__ void in_shared(int* keys) {
    __shared__ int run[1024];
    for (int k = threadIdx.x; k < 1024; k += 512) run[k] = keys[blockIdx.x * 1024 + k];
    sort(run);
    for (int k = threadIdx.x; k < 1024; k += 512) keys[blockIdx.x * 1024 + k] = run[k];
}
