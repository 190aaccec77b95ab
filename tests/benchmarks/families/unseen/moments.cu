// Eight moments of a long vector, with a pass over it for each, or one pass for all.
#define EACH_QUAD for (int i = blockIdx.x * 256 + threadIdx.x; i < quads; i += gridDim.x * 256)

__device__ void keep(float s, float* sums, int power) {
    for (int d = 16; d; d >>= 1) s += __shfl_xor_sync(~0u, s, d);
    if (threadIdx.x % 32 == 0) sums[(power * gridDim.x + blockIdx.x) * 8 + threadIdx.x / 32] = s;
}
__global__ void pass_each(const float4* x, float* sums, int quads) {
    for (int power = 0; power < 8; power++) {
        float s = 0;
        EACH_QUAD { float4 v = x[i]; s += __powf(v.x + v.y + v.z + v.w, power + 1); }
        keep(s, sums, power);
    }
}
__global__ void one_pass(const float4* x, float* sums, int quads) {
    float s[8] = {};
    EACH_QUAD {
        float4 v = x[i];
        float sum = v.x + v.y + v.z + v.w, term = 1;
        for (int power = 0; power < 8; power++) s[power] += term *= sum;
    }
    for (int power = 0; power < 8; power++) keep(s[power], sums, power);
}
