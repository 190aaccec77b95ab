// Attention over 256 keys with a thread for each query, keeping all the scores or a running sum.
template <bool KEEP> __device__ void attend(const float* q, const float* k, const float* v, float* out, int keys) {
    __shared__ float ks[256][16], vs[256][16];
    int i = blockIdx.x * 128 + threadIdx.x, n = gridDim.x * 128;
    for (int j = threadIdx.x; j < 4096; j += 128) { ks[j / 16][j % 16] = k[j]; vs[j / 16][j % 16] = v[j]; }
    __syncthreads();
    float mine[16], sum[16] = {}, total = 0, scores[KEEP ? 256 : 1];
    for (int d = 0; d < 16; d++) mine[d] = q[d * n + i];
    auto score = [&](int j) { float s = 0; for (int d = 0; d < 16; d++) s += mine[d] * ks[j][d]; return s; };
    if (KEEP) {
        for (int j = 0; j < keys; j++) scores[j] = score(j);
        for (int pass = 0; pass < 4; pass++)
            for (int j = 1; j < keys; j++) scores[j] = 0.9f * scores[j] + 0.1f * scores[j - 1];
    }
    for (int j = 0; j < keys; j++) {
        float p = __expf(KEEP ? scores[j] : score(j));
        total += p;
        for (int d = 0; d < 16; d++) sum[d] += p * vs[j][d];
    }
    for (int d = 0; d < 16; d++) out[d * n + i] = sum[d] / total;
}

__global__ void kept_scores(const float* q, const float* k, const float* v, float* out, int keys) { attend<true>(q, k, v, out, keys); }
__global__ void running(const float* q, const float* k, const float* v, float* out, int keys) { attend<false>(q, k, v, out, keys); }
