// Move particles that are records of 16 floats, or 16 arrays.
__global__ void records(float* state, int n, float dt) {
    float* p = state + (blockIdx.x * 256 + threadIdx.x) * 16;
    for (int k = 0; k < 3; k++) p[k] += dt * p[8 + k];
}
__global__ void arrays(float* state, int n, float dt) {
    float* p = state + blockIdx.x * 256 + threadIdx.x;
    for (int k = 0; k < 3; k++) p[k * n] += dt * p[(8 + k) * n];
}
