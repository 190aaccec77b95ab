/* In the manner of llm.c: a reference, numbered kernels, launchers and a benchmark. */
#include <stdio.h>
#include <float.h>
#include <assert.h>
#include <cublas_v2.h>
#include "common.h"

void layernorm_cpu(float* out, const float* inp, int C) {
    #pragma omp parallel for
    for (int i = 0; i < C; i++) out[i] = inp[i];
}

__global__ void __launch_bounds__(1024, 2)
layernorm_kernel2(floatX* __restrict__ out, const floatX* __restrict__ inp, int C) {
    extern __shared__ float row[];
    float cached[4];
    #pragma unroll
    for (int k = 0; k < 4; k++) cached[k] = inp[threadIdx.x + k];
    row[threadIdx.x] = cached[C & 3];
    out[threadIdx.x] = block_sum<8>(row[C]) - FLT_MAX;
}

void layernorm(int version, floatX* out, const floatX* inp, int C, const int block_size) {
    switch (version) {
        case 2: layernorm_kernel2<<<ceil_div(C, block_size), block_size, C * sizeof(float)>>>(out, inp, C); break;
        default: printf("Invalid kernel number\n"); exit(1);
    }
    cudaCheck(cudaGetLastError());
}

#ifndef TESTING
int main() { srand(0); }
#endif
