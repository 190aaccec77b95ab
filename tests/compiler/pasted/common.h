#ifndef COMMON_H
#define COMMON_H
#include <stdlib.h>
#include <cublasLt.h>
typedef float floatX;
#define cudaCheck(error) (cuda_check(error, __FILE__, __LINE__))

static cublasHandle_t cublas_handle;
static size_t workspace_size = 32 * 1024 * 1024;
const cublasComputeType_t compute_type = CUBLAS_COMPUTE_32F;

template <class T> __host__ __device__ T ceil_div(T dividend, T divisor) { return (dividend + divisor - 1) / divisor; }

void cuda_check(cudaError_t error, const char* file, int line) {
    if (error != cudaSuccess) exit(EXIT_FAILURE);
}

template <int WARPS> __device__ __forceinline__ float block_sum(float value) {
    __shared__ float partial[WARPS][2];
    partial[threadIdx.x / 32][threadIdx.x & 1] = value;
    __syncthreads();
    return partial[0][0] + partial[1][1];
}

template <class Kernel, class... Args> float benchmark(int repeats, Kernel kernel, Args&&... args) {
    kernel(std::forward<Args>(args)...);
    return 0;
}
#endif
