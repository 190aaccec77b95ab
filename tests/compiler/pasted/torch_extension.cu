#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAException.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <vector>

#define CHECK_CUDA(x) TORCH_CHECK(x.is_cuda(), #x " must be a CUDA tensor")

inline unsigned int cdiv(unsigned int a, unsigned int b) { return (a + b - 1) / b; }

namespace {
template <typename scalar_t>
__device__ __forceinline__ scalar_t sigmoid(scalar_t z) { return 1.0 / (1.0 + exp(-z)); }

template <typename scalar_t>
__global__ void gate(const scalar_t* __restrict__ x, scalar_t* __restrict__ y, int64_t n) {
    const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * sigmoid(x[i]);
}

template <typename scalar_t>
__global__ void double_rows(torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> m) {
    if (threadIdx.x < m.size(1)) m[blockIdx.x][threadIdx.x] *= 2;
}
}  // namespace

__global__ void C10_LAUNCH_BOUNDS_1(256) widen(const at::Half* x, float* y, int n) {
    CUDA_KERNEL_LOOP(i, n) { y[i] = static_cast<float>(x[i]); }
}

std::vector<torch::Tensor> forward(torch::Tensor x) {
    CHECK_CUDA(x);
    auto y = torch::empty_like(x);
    const dim3 block(32, 4);
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "gate", ([&] {
        gate<scalar_t><<<cdiv(x.numel(), 128), block>>>(x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
    }));
    return {y};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &forward, "gate"); }
TORCH_LIBRARY(ops, m) { m.def("forward(Tensor x) -> Tensor"); }
