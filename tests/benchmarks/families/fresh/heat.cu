// A seven-point stencil that marches along z, with and without a large shared allocation, and with a thread for each point.
const int N = 384, PLANE = N * N;

__device__ void point(const float* __restrict__ u, float* __restrict__ v, int z) {
    int i = z * PLANE + (blockIdx.y * 4 + threadIdx.y) * N + blockIdx.x * 32 + threadIdx.x;
    v[i] = 0.4f * u[i] + 0.1f * (u[i - 1] + u[i + 1] + u[i - N] + u[i + N] + u[i - PLANE] + u[i + PLANE]);
}

__global__ void crowded(const float* u, float* v) { for (int z = 1; z <= 256; z++) point(u, v, z); }
__global__ void marching(const float* u, float* v) { for (int z = 1; z <= 256; z++) point(u, v, z); }
__global__ void pointwise(const float* u, float* v) { point(u, v, blockIdx.z + 1); }
