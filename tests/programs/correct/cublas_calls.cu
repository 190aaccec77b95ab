// cuBLAS's routines at their edges, and the statuses of wrong calls. The values are small whole numbers, so all is exact.
#include <cstdio>
#include <cublas_v2.h>
#include <vector>

#define SHOW(call) printf("%s: %d\n", #call, (int)(call))
#define TRY(call, result, n) printf("%s: %d,", #call, (int)(call)), print(result, n)

template <class T> T *sequence(int step)
{
    std::vector<T> values(64);
    for (int i = 0; i < 64; i++) values[i] = T(float((i * step * 5 + step) % 11 - 4));
    T *copy;
    cudaMalloc(&copy, 64 * sizeof(T));
    cudaMemcpy(copy, values.data(), 64 * sizeof(T), cudaMemcpyHostToDevice);
    return copy;
}

template <class T> void print(const T *x, int n)
{
    std::vector<T> values(n);
    cudaMemcpy(values.data(), x, n * sizeof(T), cudaMemcpyDefault);
    for (T value : values) printf(" %.6g", (float)value + 0.0f);
    printf("\n");
}

int main()
{
    cublasHandle_t h;
    cublasCreate(&h);
    const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;
    const auto F16 = CUDA_R_16F, F32 = CUDA_R_32F;
    const auto ANY = CUBLAS_GEMM_DEFAULT;
    float one = 1, two = 2, zero = 0, r, host[64] = {};
    float *A = sequence<float>(1), *B = sequence<float>(2), *C = sequence<float>(3);
    int index;
    TRY(cublasSgemm(h, N, N, 2, 2, 0, &one, A, 2, B, 1, &two, C, 2), C, 5);
    TRY(cublasSgemm(h, N, N, 2, 2, 2, &zero, nullptr, 2, nullptr, 2, &two, C, 2), C, 5);
    TRY(cublasSgemm(h, CUBLAS_OP_C, T, 3, 2, 4, &two, A, 5, B, 3, &one, C, 4), C, 9);
    TRY(cublasSgemm(h, N, N, 1, 3, 4, &one, A, 1, B, 4, &zero, C, 1), C, 4);
    TRY(cublasSgemv(h, N, 3, 0, &one, A, 3, B, 1, &two, C, 1), C, 4);
    TRY(cublasSgemv(h, N, 3, 2, &one, A, 3, B, -1, &two, C, -2), C, 6);
    TRY(cublasSaxpy(h, 3, &two, A, -1, C, 2), C, 6);
    TRY(cublasSdot(h, 0, A, 1, B, 1, &r), &r, 1);
    TRY(cublasSdot(h, 5, A, -1, B, 2, &r), &r, 1);
    TRY(cublasSdot(h, 4, A, 1, B, 1, C), C, 1);
    for (int step : {2, 0, -1}) {
        TRY(cublasSscal(h, 3, &two, C, step), C, 6);
        TRY(cublasSasum(h, 7, A, step, &r), &r, 1);
        TRY(cublasSnrm2(h, 7, A, step, &r), &r, 1);
        TRY(cublasIsamax(h, 17, A, step, &index), &index, 1);
        TRY(cublasIsamin(h, 17, A, step, &index), &index, 1);
        TRY(cublasScopy(h, 3, A, step, C, 1), C, 4);
    }
    TRY(cublasSgeam(h, T, N, 3, 2, &one, A, 2, &zero, nullptr, 3, C, 3), C, 7);
    TRY(cublasSgeam(h, N, T, 3, 2, &two, A, 4, &one, B, 2, C, 3), C, 7);
    TRY(cublasSgemmStridedBatched(h, N, T, 2, 3, 2, &one, A, 2, 4, B, 3, 0, &one, C, 2, 7, 3), C, 22);

    __half *a = sequence<__half>(1), *c = sequence<__half>(3), h1 = 1.f, h0 = 0.f;
    TRY(cublasGemmEx(h, N, N, 2, 2, 2, &one, a, F16, 2, a, F16, 2, &zero, c, F16, 2, CUBLAS_COMPUTE_16F, ANY), c, 4);
    TRY(cublasGemmEx(h, N, N, 2, 2, 2, &h1, a, F16, 2, a, F16, 2, &h0, c, F16, 2, F16, ANY), c, 4);
    TRY(cublasGemmStridedBatchedEx(h, N, N, 2, 2, 2, &one, a, F16, 2, 4, a, F16, 2, 4, &zero, C, F32, 2, 4, 2, F32, ANY), C, 8);
    double *x = sequence<double>(1), *y = sequence<double>(2), three = 3;
    TRY(cublasDgemv(h, T, 3, 2, &three, x, 4, x, 1, &three, y, 1), y, 3);
    TRY(cublasIdamax(h, 9, y, 1, &index), &index, 1);

    SHOW(cublasSgemm(h, N, N, 3, 2, 2, &one, A, 2, B, 2, &zero, C, 3));
    SHOW(cublasSgemm(h, N, N, 2, 2, 3, &one, A, 2, B, 2, &zero, C, 2));
    SHOW(cublasDgemm(h, N, N, 3, 2, 2, &three, x, 3, x, 2, &three, y, 2));
    SHOW(cublasHgemm(h, N, N, -1, 2, 2, &h1, a, 2, a, 2, &h0, c, 3));
    SHOW(cublasSgemm(h, N, N, 2, 2, 2, &one, nullptr, 2, B, 2, &zero, C, 2));
    SHOW(cublasSgemm(h, N, N, 2, 2, 2, nullptr, A, 2, B, 2, &zero, C, 2));
    SHOW(cublasSgemm(nullptr, N, N, 2, 2, 2, &one, A, 2, B, 2, &zero, C, 2));
    SHOW(cublasSgeam(h, T, N, 2, 2, &one, C, 2, &zero, B, 2, C, 2));
    SHOW(cublasGemmEx(h, T, N, 4, 4, 4, &one, a, F16, 4, B, F32, 4, &zero, C, F32, 4, CUBLAS_COMPUTE_32F, ANY));
    SHOW(cublasGemmEx(h, T, N, 4, 4, 4, &one, A, F32, 4, B, F32, 4, &zero, c, F16, 4, CUBLAS_COMPUTE_32F, ANY));
    SHOW(cublasGetVectorAsync(4, 4, A, 1, host, 1, 0));
    SHOW(cublasSetVector(4, 4, host, 0, A, 1));
    SHOW(cublasSetVector(4, 4, A, 1, host, 1));
    SHOW(cublasSetVector(65, 4, host, 1, A, 1));
    SHOW(cublasSetMatrix(4, 2, 4, host, 2, A, 4));
    cudaGetLastError();
    printf("%s: %s\n", cublasGetStatusName(CUBLAS_STATUS_INVALID_VALUE), cublasGetStatusString(CUBLAS_STATUS_INVALID_VALUE));

    // A graph reads a scalar on the device each time that it is launched.
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamCreate(&stream), cublasSetStream(h, stream), cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cublasSdot(h, 2, A, 1, C, 1, B), cublasSaxpy(h, 3, B, A, 1, C, 1);
    cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&executable, graph, nullptr, nullptr, 0);
    for (int i = 0; i < 2; i++) TRY(cudaGraphLaunch(executable, stream), C, 3);

    // Destroying the handle waits for its work.
    float *managed;
    cudaMallocManaged(&managed, 8);
    cublasScopy(h, 2, A, 1, managed, 1), cublasDestroy(h);
    printf("%g\n", managed[1]);
}
