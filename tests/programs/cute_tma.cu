// Copies a matrix by TMA tiles. With the argument "blank", its TiledCopy is left default-constructed.
#include <cstdio>
#include <cute/tensor.hpp>
using namespace cute;

using Box = Layout<Shape<_8, _16>, Stride<_16, _1>>;

template <class Loader> __global__ void copy_tiles(const __grid_constant__ Loader loader, float *y, int n)
{
    __shared__ alignas(128) float storage[size(Box{})];
    __shared__ uint64_t full;
    auto tile = make_tensor(make_smem_ptr(storage), Box{});
    auto corner = make_coord(blockIdx.y, blockIdx.x);
    if (threadIdx.x == 0) initialize_barrier(full, 1), tma_store_fence();
    __syncthreads();
    if (threadIdx.x == 0) {
        auto source = local_tile(loader.get_tma_tensor(make_shape(n, n)), shape(Box{}), corner);
        auto slice = loader.get_slice(0);
        set_barrier_transaction_bytes(full, sizeof storage);
        copy(loader.with(full), slice.partition_S(source), slice.partition_D(tile));
    }
    wait_barrier(full, 0);
    auto target = make_tensor(make_gmem_ptr(y), make_shape(n, n), LayoutRight{});
    local_tile(target, shape(Box{}), corner)(threadIdx.x / 16, threadIdx.x % 16) = storage[threadIdx.x];
}

int main(int argc, char **)
{
    int n = 32;
    float *x, *y;
    cudaMallocManaged(&x, n * n * sizeof(float)), cudaMallocManaged(&y, n * n * sizeof(float));
    for (int i = 0; i < n * n; i++) x[i] = i;
    auto loader = make_tma_copy(SM90_TMA_LOAD{}, make_tensor(make_gmem_ptr(x), make_shape(n, n), LayoutRight{}), Box{});
    copy_tiles<<<dim3(n / 16, n / 8), 128>>>(argc > 1 ? decltype(loader){} : loader, y, n);
    printf("%s", cudaGetErrorName(cudaDeviceSynchronize()));
    if (argc == 1) printf(" %g %g", y[37], y[n * n - 1]);
}
