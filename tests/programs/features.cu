// Correct uses of the runtime, each of which checks its own results. The argument names the one to run.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <cublas_v2.h>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define OK(call) assert((call) == 0)
#define CASE(name) void name(); static bool has_##name = (cases[#name] = name); void name()
static std::map<std::string, void (*)()> cases;

__global__ void fill(int *x, int value) { x[threadIdx.x] = value; }
__global__ void add(int *x, const int *y) { x[threadIdx.x] += y[threadIdx.x]; }
__global__ void fill_every_other(int *x, int value) { x[2 * threadIdx.x] = value; }
__global__ void count(int *total) { atomicAdd(total, 1); }

struct Padded { char flag; double value; short other; };
__global__ void set_fields(Padded *p) { p->flag = 1, p->value = 2, p->other = 3; }
__global__ void copy_whole(const Padded *from, Padded *to) { *to = *from; }

int fetch(const int *x)
{
    int value;
    OK(cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

template <class T> T *on_device(std::vector<T> values)
{
    T *copy;
    OK(cudaMalloc(&copy, values.size() * sizeof(T)));
    OK(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return copy;
}

template <class T> std::vector<T> on_host(const T *x, int n)
{
    std::vector<T> copy(n);
    OK(cudaMemcpy(copy.data(), x, n * sizeof(T), cudaMemcpyDefault));
    return copy;
}

cudaStream_t new_stream()
{
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

CASE(pitched)
{
    int in[3][5], out[3][5] = {}, *d;
    size_t pitch;
    for (int i = 0; i < 15; i++) in[i / 5][i % 5] = i;
    OK(cudaMallocPitch(&d, &pitch, 20, 3));
    OK(cudaMemcpy2D(d, pitch, in, 20, 20, 3, cudaMemcpyHostToDevice));
    OK(cudaMemset2D(d + 1, pitch, 0, 4, 3));
    OK(cudaMemcpy2D(out, 20, d, pitch, 20, 3, cudaMemcpyDeviceToHost));
    assert(pitch == 512 && out[2][0] == 10 && out[2][1] == 0 && out[2][4] == 14);
}

CASE(three_dimensions)
{
    char in[2][3][4], out[2][3][4] = {};
    for (int i = 0; i < 24; i++) in[i / 12][i / 4 % 3][i % 4] = i;
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(4, 3, 2), copy.kind = cudaMemcpyDefault;
    copy.srcPtr = make_cudaPitchedPtr(in, 4, 4, 3);
    OK(cudaMalloc3D(&copy.dstPtr, copy.extent));
    OK(cudaMemcpy3D(&copy));
    OK(cudaMemset3D(copy.dstPtr, 99, make_cudaExtent(1, 1, 2)));
    copy.srcPtr = copy.dstPtr, copy.dstPtr = make_cudaPitchedPtr(out, 4, 4, 3);
    OK(cudaMemcpy3D(&copy));
    assert(out[1][0][0] == 99 && out[1][0][1] == 13 && out[1][2][3] == 23);
}

CASE(registered)
{
    std::vector<int> x(32, 2), y(32, 5);
    int *dx, *dy;
    OK(cudaHostRegister(x.data(), 128, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&dx, x.data(), 0));
    dy = on_device(y);
    add<<<1, 32>>>(dx, dy);
    OK(cudaDeviceSynchronize());
    OK(cudaHostUnregister(x.data()));
    assert(x[31] == 7 && fetch(dy) == 5);
}

CASE(graph_with_a_branch)
{
    int *x = on_device<int>({0}), *y = on_device<int>({0}), *result;
    OK(cudaMallocHost(&result, sizeof(int)));
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t fork, join;
    OK(cudaEventCreate(&fork));
    OK(cudaEventCreate(&join));
    OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    OK(cudaEventRecord(fork, first));
    OK(cudaStreamWaitEvent(second, fork));
    count<<<1, 1, 0, first>>>(x);
    fill<<<1, 1, 0, second>>>(y, 10);
    OK(cudaEventRecord(join, second));
    OK(cudaStreamWaitEvent(first, join));
    add<<<1, 1, 0, first>>>(x, y);
    OK(cudaMemcpyAsync(result, x, sizeof(int), cudaMemcpyDeviceToHost, first));
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamEndCapture(first, &graph));
    assert(fetch(x) == 0);
    OK(cudaGraphInstantiate(&executable, graph, NULL, NULL, 0));
    for (int i = 0; i < 3; i++) OK(cudaGraphLaunch(executable, second));
    OK(cudaStreamSynchronize(second));
    assert(*result == 33);
}

CASE(callbacks)
{
    int *x;
    OK(cudaMallocHost(&x, 2 * sizeof(int)));
    cudaStream_t stream = new_stream();
    fill<<<1, 2, 0, stream>>>(x, 4);
    OK(cudaLaunchHostFunc(stream, [](void *x) { *(int *)x *= 3; }, x));
    add<<<1, 1, 0, stream>>>(x, x + 1);
    OK(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void *x) { *(int *)x += 1; }, x, 0));
    OK(cudaStreamSynchronize(stream));
    assert(*x == 17);
}

CASE(threads)
{
    std::vector<std::thread> threads;
    for (int t = 0; t < 4; t++)
        threads.emplace_back([t] {
            int *x, value;
            OK(cudaMalloc(&x, sizeof(int)));
            for (int i = 0; i < 20; i++) fill<<<1, 1, 0, cudaStreamPerThread>>>(x, t + i);
            if (t == 0) assert(cudaSetDevice(99) == cudaErrorInvalidDevice);
            OK(cudaMemcpyAsync(&value, x, sizeof(int), cudaMemcpyDeviceToHost, cudaStreamPerThread));
            OK(cudaStreamSynchronize(cudaStreamPerThread));
            assert(value == t + 19 && (cudaGetLastError() != 0) == (t == 0));
        });
    for (auto &thread : threads) thread.join();
}

CASE(streams_share_an_array)
{
    int *x = on_device(std::vector<int>(64)), *total = on_device<int>({0});
    cudaStream_t even = new_stream(), odd = new_stream();
    OK(cudaDeviceSynchronize());
    fill_every_other<<<1, 32, 0, even>>>(x, 1);
    fill_every_other<<<1, 32, 0, odd>>>(x + 1, 2);
    count<<<1, 32, 0, even>>>(total);
    count<<<1, 32, 0, odd>>>(total);
    OK(cudaDeviceSynchronize());
    assert(fetch(x + 62) == 1 && fetch(x + 63) == 2 && fetch(total) == 64);
}

CASE(the_default_stream_orders_others)
{
    int *x = on_device<int>({0}), *y = on_device<int>({0});
    cudaStream_t a, b;
    OK(cudaStreamCreate(&a));
    OK(cudaStreamCreate(&b));
    fill<<<1, 1, 0, a>>>(x, 3);
    add<<<1, 1>>>(y, x);
    add<<<1, 1, 0, b>>>(x, y);
    assert(fetch(x) == 6);
}

CASE(the_host_works_beside_a_kernel)
{
    int *x;
    OK(cudaMallocManaged(&x, 96 * sizeof(int)));
    for (int i = 0; i < 64; i++) x[i] = 1;
    add<<<1, 32>>>(x, x + 32);
    for (int i = 64; i < 96; i++) x[i] = x[i - 32] + 1;
    while (cudaStreamQuery(0) == cudaErrorNotReady) {}
    assert(x[0] == 2 && x[95] == 2);
}

__global__ void count_with_the_host(int *total) { atomicAdd_system(total, 1); }

CASE(system_atomics)
{
    int *total;
    OK(cudaMallocManaged(&total, sizeof(int)));
    *total = 0;
    count_with_the_host<<<1, 32>>>(total);
    __sync_fetch_and_add(total, 100);
    OK(cudaDeviceSynchronize());
    assert(*total == 132);
}

CASE(errors_that_are_read)
{
    int *x = on_device<int>({0}), host[2];
    cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
    assert(cudaGetLastError() == cudaErrorInvalidValue);
    cudaError_t error = cudaFree(host);
    assert(error);
    if (cudaFree(host)
        != cudaSuccess)
        cudaGetLastError();
    fill<<<1, 4096>>>(x, 1);
    assert(cudaPeekAtLastError() != cudaSuccess);
}

CASE(padding_is_not_uninitialized)
{
    Padded *p;
    OK(cudaMalloc(&p, 2 * sizeof(Padded)));
    set_fields<<<1, 1>>>(p);
    copy_whole<<<1, 1>>>(p, p + 1);
    assert(on_host(p, 2)[1].other == 3);
}

CASE(attributes)
{
    cudaFuncAttributes function;
    cudaPointerAttributes pointer;
    cudaDeviceProp device;
    int *x = on_device<int>({0}), value;
    OK(cudaFuncGetAttributes(&function, fill));
    assert(function.numRegs > 0 && function.maxThreadsPerBlock == 1024 && function.sharedSizeBytes == 0);
    OK(cudaPointerGetAttributes(&pointer, x));
    assert(pointer.type == cudaMemoryTypeDevice);
    OK(cudaPointerGetAttributes(&pointer, &value));
    assert(pointer.type == cudaMemoryTypeUnregistered);
    OK(cudaGetDeviceProperties(&device, 0));
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    assert(value == device.sharedMemPerBlockOptin && device.maxGridSize[1] == 65535 && device.managedMemory);
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, 0));
    assert(value == device.multiProcessorCount && value > 0 && strlen(device.name));
}

CASE(hints_and_peers)
{
    int *x = on_device<int>({0, 0}), *managed, least, greatest, value;
#if CUDART_VERSION < 13000
    int device = 0;
#else
    cudaMemLocation device = {cudaMemLocationTypeDevice, 0};
#endif
    OK(cudaMallocManaged(&managed, 4096));
    OK(cudaMemAdvise(managed, 4096, cudaMemAdviseSetReadMostly, device));
    assert(cudaMemPrefetchAsync(managed, 4100, device, 0) == cudaErrorInvalidValue);
    assert(cudaMemPrefetchAsync(x, 4, device, 0) == cudaErrorInvalidValue);
    assert(cudaDeviceCanAccessPeer(&value, 0, 99) == cudaErrorInvalidDevice);
    assert(cudaDeviceEnablePeerAccess(99, 0) == cudaErrorInvalidDevice);
    assert(cudaMemcpyPeer(x, 99, x + 1, 0, 4) == cudaErrorInvalidDevice);
    cudaStream_t stream;
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    OK(cudaStreamCreateWithPriority(&stream, 0, -99));
    OK(cudaStreamGetPriority(stream, &value));
    assert(greatest < least && value == greatest);
}

CASE(launch_functions)
{
    int *x = on_device<int>({0, 0}), value = 8;
    void *arguments[] = {&x, &value};
    OK(cudaLaunchKernel((void *)fill, 1, 2, arguments));
    cudaLaunchConfig_t configuration = {1, 1};
    OK(cudaLaunchKernelEx(&configuration, add, x, x + 1));
    assert(fetch(x) == 16);
}

CASE(blas)
{
    using Floats = std::vector<float>;
    cublasHandle_t handle;
    OK(cublasCreate(&handle));
    float one = 1, two = 2, zero = 0, dot;
    float *a = on_device<float>({1, 2, 3, 4, 5, 6}), *x = on_device<float>({1, 0, -1, 2}), *y = on_device(Floats(9, 1));
    OK(cublasSgemv(handle, CUBLAS_OP_N, 2, 3, &one, a, 2, x, 1, &two, y, 1));
    assert(on_host(y, 3) == Floats({-2, -2, 1}));
    OK(cublasSgemv(handle, CUBLAS_OP_T, 2, 3, &one, a, 2, x, 3, &zero, y, 1));
    assert(on_host(y, 3) == Floats({5, 11, 17}));
    OK(cublasSaxpy(handle, 2, &two, x, 2, y, 1));
    assert(on_host(y, 3) == Floats({7, 9, 17}));
    OK(cublasSdot(handle, 3, a, 2, y, 1, &dot));
    assert(dot == 7 + 27 + 85);
    OK(cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 1, 2, &one, a, 3, x + 2, 2, &zero, y, 2));
    assert(on_host(y, 2) == Floats({3, 6}));
    half *h = on_device<half>({1.f, 2.f, 3.f, 4.f});
    OK(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_T, 2, 2, 2, &one, h, CUDA_R_16F, 2, h, CUDA_R_16F, 2, &zero, y,
                    CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    assert(on_host(y, 4) == Floats({10, 14, 14, 20}));
    OK(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, h, CUDA_R_16F, 2, h, CUDA_R_16F, 2, &zero, y,
                    CUDA_R_32F, 2, CUDA_R_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP));
    float got[4];
    OK(cublasGetVector(4, sizeof(float), y, 1, got, 1));
    assert(got[1] == 10 && got[3] == 22);
    assert(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 3, 1, 1, &one, a, 2, x, 1, &zero, y, 3) == 7);
    OK(cublasDestroy(handle));
}

CASE(sticky_error)
{
    int *x = on_device<int>({0}), device;
    fill<<<1, 1>>>(nullptr, 1);
    OK(cudaGetLastError());
    assert(cudaDeviceSynchronize() == cudaErrorIllegalAddress && cudaGetLastError() == cudaErrorIllegalAddress);
    assert(cudaMalloc(&x, 4) == cudaErrorIllegalAddress);
    OK(cudaGetDevice(&device));
}

int main(int, char **argv)
{
    cases.at(argv[1])();
    puts("right");
}
