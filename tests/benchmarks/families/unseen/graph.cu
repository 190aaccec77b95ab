// Sum each vertex's edges with one lane or eight, where one vertex in 64 has most of them.
template <int LANES> __device__ void gather(const int* start, const float* weights, float* ranks) {
    int i = blockIdx.x * 256 + threadIdx.x, vertex = i / LANES;
    float s = 0;
    for (int e = start[vertex] + i % LANES; e < start[vertex + 1]; e += LANES) s += sqrtf(weights[e]);
    for (int d = LANES / 2; d; d >>= 1) s += __shfl_xor_sync(~0u, s, d);
    if (i % LANES == 0) ranks[vertex] = s;
}
__global__ void thread_each(const int* start, const float* weights, float* ranks) { gather<1>(start, weights, ranks); }
__global__ void eight_lanes(const int* start, const float* weights, float* ranks) { gather<8>(start, weights, ranks); }
