#include <torch/extension.h>
__global__ void bump(float* x) { x[threadIdx.x] += 1; }
#define WRAP(tag) torch::Tensor bump_##tag(torch::Tensor t) { bump<<<1, 32>>>((float*)t.data_ptr()); return t; }
WRAP(a)
