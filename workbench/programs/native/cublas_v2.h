// Stands in for NVIDIA's header where cuBLAS is not installed. It declares the calls that the simulator serves.
#pragma once
#define CUBLAS_API_H_  // NVIDIA's include guards, which programs test for
#define CUBLAS_V2_H_
#include <cuComplex.h>
#include <cuda_runtime.h>
#include <library_types.h>
#include "../../compiler/include/workbench_blas.h"
#ifdef __cplusplus
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

typedef struct cublasContext *cublasHandle_t;
typedef cudaDataType cublasDataType_t;

#define WORKBENCH_GEMM(name, T)                                                                                       \
    cublasStatus_t name(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k, const T *alpha,    \
                        const T *A, int lda, const T *B, int ldb, const T *beta, T *C, int ldc);
#define WORKBENCH_BLAS(letter, T)                                                                                     \
    WORKBENCH_GEMM(cublas##letter##gemm, T)                                                                           \
    cublasStatus_t cublas##letter##gemv(cublasHandle_t, cublasOperation_t, int m, int n, const T *alpha, const T *A,  \
                                        int lda, const T *x, int incx, const T *beta, T *y, int incy);                \
    cublasStatus_t cublas##letter##axpy(cublasHandle_t, int n, const T *alpha, const T *x, int incx, T *y, int incy); \
    cublasStatus_t cublas##letter##dot(cublasHandle_t, int n, const T *x, int incx, const T *y, int incy, T *result);
#define WORKBENCH_GEMM_EX(Compute)                                                                                    \
    cublasStatus_t cublasGemmEx(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k,            \
                                const void *alpha, const void *A, cudaDataType, int lda, const void *B, cudaDataType, \
                                int ldb, const void *beta, void *C, cudaDataType, int ldc, Compute, cublasGemmAlgo_t)

#ifdef __cplusplus
WORKBENCH_GEMM_EX(cudaDataType) __asm__("cublasGemmEx");  // the older form, which the same function serves
extern "C" {
WORKBENCH_GEMM(cublasHgemm, __half)
#include <workbench_cublas_calls.h>  // any others that the program names
#endif
WORKBENCH_BLAS(S, float)
WORKBENCH_BLAS(D, double)
WORKBENCH_GEMM_EX(cublasComputeType_t);
cublasStatus_t cublasCreate(cublasHandle_t *);
cublasStatus_t cublasDestroy(cublasHandle_t);
cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t);
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t);
cublasStatus_t cublasSetPointerMode(cublasHandle_t, cublasPointerMode_t);
cublasStatus_t cublasSetVector(int n, int size, const void *x, int incx, void *y, int incy);
cublasStatus_t cublasGetVector(int n, int size, const void *x, int incx, void *y, int incy);
cublasStatus_t cublasSetMatrix(int rows, int columns, int size, const void *A, int lda, void *B, int ldb);
cublasStatus_t cublasGetMatrix(int rows, int columns, int size, const void *A, int lda, void *B, int ldb);
const char *cublasGetStatusName(cublasStatus_t);
const char *cublasGetStatusString(cublasStatus_t);
#ifdef __cplusplus
}
#endif
