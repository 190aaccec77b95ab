// The GELU activation with double literals, with float ones, and in blocks of half a warp.
template <class T> __device__ void activate(const float4* x, float4* y) {
    auto gelu = [](float v) -> float { return T(0.5) * v * (1 + tanh(T(0.7978845608) * (v + T(0.044715) * v * v * v))); };
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 v = x[i];
    y[i] = {gelu(v.x), gelu(v.y), gelu(v.z), gelu(v.w)};
}
__global__ void doubles(const float4* x, float4* y) { activate<double>(x, y); }
__global__ void half_warps(const float4* x, float4* y) { activate<float>(x, y); }
__global__ void floats(const float4* x, float4* y) { activate<float>(x, y); }
