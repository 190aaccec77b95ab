// Solve many tridiagonal systems of 32 unknowns, with the sweep in a local array, or unrolled into registers.
template <int FIXED> __device__ void solve(const float* diagonal, float* x, int n, int size) {
    int i = blockIdx.x * 128 + threadIdx.x, count = FIXED ? FIXED : size;
    float c[FIXED ? FIXED : 256], d[FIXED ? FIXED : 256];
#pragma unroll
    for (int k = 0; k < count; k++) { c[k] = diagonal[k * n + i]; d[k] = x[k * n + i]; }
    c[0] = __fdividef(1, c[0]);
    d[0] *= c[0];
#pragma unroll
    for (int k = 1; k < count; k++) { c[k] = __fdividef(1, c[k] - c[k - 1]); d[k] = (d[k] - d[k - 1]) * c[k]; }
#pragma unroll
    for (int k = count - 2; k >= 0; k--) d[k] -= c[k] * d[k + 1];
#pragma unroll
    for (int k = 0; k < count; k++) x[k * n + i] = d[k];
}
__global__ void in_local(const float* diagonal, float* x, int n, int size) { solve<0>(diagonal, x, n, size); }
__global__ void in_registers(const float* diagonal, float* x, int n, int size) { solve<32>(diagonal, x, n, size); }
