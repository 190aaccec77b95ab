// Escape times, with a warp on pixels that lie far apart or together, and with double literals.
template <class Literal> __device__ void escape(int* counts, int most, unsigned pixel) {
    float cx = pixel % 2048 / 768.0f - 2, cy = pixel / 2048 / 768.0f - 1.33f, x = 0, y = 0;
    int k = 0;
    for (; k < most && x * x + y * y < 4; k++) {
        float next = x * x - y * y + cx;
        y = Literal(2.0) * x * y + cy;
        x = next;
    }
    counts[blockIdx.x * 256 + threadIdx.x] = k;
}

__global__ void scattered(int* counts, int most) { escape<float>(counts, most, (blockIdx.x * 256 + threadIdx.x) * 2654435761u >> 10); }
__global__ void doubles(int* counts, int most) { escape<double>(counts, most, blockIdx.x * 256 + threadIdx.x); }
__global__ void together(int* counts, int most) { escape<float>(counts, most, blockIdx.x * 256 + threadIdx.x); }
