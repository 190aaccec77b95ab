// Makes wrong and borderline runtime calls, and prints what each returns.
#include <cstdio>
#include <cstdlib>

#define SHOW(call) printf("%-76s %d", #call, (int)(call)), printf(" %d\n", (int)cudaGetLastError())
__device__ int table[4];
__global__ void nothing() {}
__global__ void __launch_bounds__(64) bounded() {}
void plain() {}

int main()
{
    char *d, *d2, *m, *p, *h = (char *)malloc(256), *h2 = (char *)malloc(256);
    cudaMalloc(&d, 256), cudaMalloc(&d2, 256), cudaMallocManaged(&m, 256), cudaMallocHost(&p, 256);
    const char *names[] = {"device", "managed", "pinned", "host"};
    char *to[] = {d, m, p, h}, *from[] = {d2, m + 128, p + 128, h2};
    for (int t = 0; t < 4; t++)
        for (int f = 0; f < 4; f++) {
            printf("%-7s from %-7s:", names[t], names[f]);
            for (int kind = 0; kind < 6; kind++) printf(" %d", cudaMemcpy(to[t], from[f], 64, (cudaMemcpyKind)kind));
            printf("\n");
        }
    cudaGetLastError();
    void *got;
    float ms;
    int number;
    SHOW(cudaMemcpy(d, h, 257, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(p, d, 257, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(NULL, h, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(d, NULL, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(NULL, NULL, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(d, 8, h, 16, 16, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(h, 0, 4));
    SHOW(cudaMemset(p, 0, 4));
    SHOW(cudaMemset(d, 0, 257));
    SHOW(cudaMemcpyToSymbol(table, h, 17));
    SHOW(cudaMemcpyToSymbol(table, h, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpyToSymbol((const void *)h, h, 4));
    SHOW(cudaMalloc(&got, 0));
    SHOW(got != NULL);
    SHOW(cudaMallocManaged(&got, 0));
    SHOW(cudaMalloc((void **)NULL, 4));
    SHOW(cudaFree(h));
    SHOW(cudaFree(p));
    SHOW(cudaFree(d + 4));
    SHOW(cudaFreeHost(d));
    SHOW(cudaFreeHost(h));
    SHOW(cudaHostGetDevicePointer(&got, h, 0));
    SHOW(cudaHostUnregister(h));
    SHOW(cudaHostRegister(h, 256, 0));
    SHOW(cudaHostRegister(h, 256, 0));
    SHOW(cudaHostUnregister(h));
    SHOW(cudaFree(d2));
    SHOW(cudaFree(d2));
    SHOW(cudaSetDevice(99));
    SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 99));
    SHOW(cudaLaunchKernel((void *)plain, 1, 1, NULL, 0, 0) != cudaSuccess), cudaGetLastError();
    SHOW((nothing<<<1, 1, 49153>>>(), cudaPeekAtLastError()));
    SHOW((bounded<<<1, 128>>>(), cudaPeekAtLastError()));
    SHOW((nothing<<<0, 1>>>(), cudaPeekAtLastError()));
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));

    cudaEvent_t timed, untimed;
    cudaEventCreate(&timed), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    SHOW(cudaEventElapsedTime(&ms, timed, timed));
    SHOW(cudaEventSynchronize(timed));
    cudaEventRecord(timed), cudaEventRecord(untimed), cudaDeviceSynchronize();
    SHOW(cudaEventElapsedTime(&ms, timed, untimed));

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaStreamCreate(&stream);
    SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamSynchronize(stream));
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW(cudaMemcpy(d, h, 4, cudaMemcpyHostToDevice));
    SHOW(cudaStreamEndCapture(stream, &graph));
    cudaFree(d), cudaFree(m), cudaFreeHost(p);
}
