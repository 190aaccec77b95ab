// The 16 largest of 128 values for each thread, by insertion into a local array or into registers.
__global__ void inserted(const float* x, float* top, int n) {
    int i = blockIdx.x * 256 + threadIdx.x;
    float best[16] = {};
    for (int j = 0; j < 128; j++) {
        float v = x[j * n + i];
        if (v <= best[15]) continue;
        int k = 15;
#pragma unroll 1
        for (; k > 0 && best[k - 1] < v; k--) best[k] = best[k - 1];
        best[k] = v;
    }
    for (int k = 0; k < 16; k++) top[k * n + i] = best[k];
}

__global__ void swapped(const float* x, float* top, int n) {
    int i = blockIdx.x * 256 + threadIdx.x;
    float best[16] = {};
    for (int j = 0; j < 128; j++) {
        float v = x[j * n + i];
#pragma unroll
        for (int k = 0; k < 16; k++) { float low = fminf(v, best[k]); best[k] = fmaxf(v, best[k]); v = low; }
    }
    for (int k = 0; k < 16; k++) top[k * n + i] = best[k];
}
