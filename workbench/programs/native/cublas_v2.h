// Stands in for NVIDIA's header where cuBLAS is not installed. It declares the usual calls.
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

#define WORKBENCH_PRODUCT cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k
#define WORKBENCH_GEMM(S, T)                                                                                          \
    cublasStatus_t cublas##S##gemm(WORKBENCH_PRODUCT, const T *alpha, const T *A, int lda, const T *B, int ldb,       \
                                   const T *beta, T *C, int ldc);                                                     \
    cublasStatus_t cublas##S##gemmStridedBatched(WORKBENCH_PRODUCT, const T *alpha, const T *A, int lda, long long,   \
        const T *B, int ldb, long long, const T *beta, T *C, int ldc, long long, int count);
#define WORKBENCH_BLAS(S, Is, T)                                                                                      \
    WORKBENCH_GEMM(S, T)                                                                                              \
    cublasStatus_t cublas##S##geam(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n,                \
        const T *alpha, const T *A, int lda, const T *beta, const T *B, int ldb, T *C, int ldc);                      \
    cublasStatus_t cublas##S##gemv(cublasHandle_t, cublasOperation_t, int m, int n, const T *alpha, const T *A,       \
                                   int lda, const T *x, int incx, const T *beta, T *y, int incy);                     \
    cublasStatus_t cublas##S##axpy(cublasHandle_t, int n, const T *alpha, const T *x, int incx, T *y, int incy);      \
    cublasStatus_t cublas##S##scal(cublasHandle_t, int n, const T *alpha, T *x, int incx);                            \
    cublasStatus_t cublas##S##copy(cublasHandle_t, int n, const T *x, int incx, T *y, int incy);                      \
    cublasStatus_t cublas##S##dot(cublasHandle_t, int n, const T *x, int incx, const T *y, int incy, T *result);      \
    cublasStatus_t cublas##S##asum(cublasHandle_t, int n, const T *x, int incx, T *result);                           \
    cublasStatus_t cublas##S##nrm2(cublasHandle_t, int n, const T *x, int incx, T *result);                           \
    cublasStatus_t cublas##Is##amax(cublasHandle_t, int n, const T *x, int incx, int *result);                        \
    cublasStatus_t cublas##Is##amin(cublasHandle_t, int n, const T *x, int incx, int *result);
#define WORKBENCH_GEMM_EX(Compute)                                                                                    \
    cublasStatus_t cublasGemmEx(WORKBENCH_PRODUCT, const void *alpha, const void *A, cudaDataType, int lda,           \
        const void *B, cudaDataType, int ldb, const void *beta, void *C, cudaDataType, int ldc, Compute,              \
        cublasGemmAlgo_t) __asm__("cublasGemmEx");                                                                    \
    cublasStatus_t cublasGemmStridedBatchedEx(WORKBENCH_PRODUCT, const void *alpha, const void *A, cudaDataType,      \
        int lda, long long, const void *B, cudaDataType, int ldb, long long, const void *beta, void *C, cudaDataType, \
        int ldc, long long, int count, Compute, cublasGemmAlgo_t) __asm__("cublasGemmStridedBatchedEx");

#ifdef __cplusplus
WORKBENCH_GEMM_EX(cudaDataType)  // the older forms, which the same functions serve
extern "C" {
WORKBENCH_GEMM(H, __half)
#include <workbench_cublas_calls.h>  // any others that the program names
#endif
WORKBENCH_BLAS(S, Is, float)
WORKBENCH_BLAS(D, Id, double)
WORKBENCH_GEMM_EX(cublasComputeType_t)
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
