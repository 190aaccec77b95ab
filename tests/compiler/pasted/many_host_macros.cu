#include <torch/extension.h>
__global__ void bump(float* x) { x[threadIdx.x] += 1; }
int version() { return 1; }
#define WRAP(tag, kind) \
    torch::Tensor bump_##tag(torch::Tensor t) { bump<<<1, 32>>>((float*)t.data_ptr()); return t.to(kind); }
WRAP(a, torch::kFloat32)
WRAP(b, torch::kFloat32)
WRAP(c, torch::kFloat32)
WRAP(d, torch::kFloat32)
WRAP(e, torch::kFloat32)
WRAP(f, torch::kFloat32)
WRAP(g, torch::kFloat32)
WRAP(h, torch::kFloat32)
WRAP(i, torch::kFloat32)
