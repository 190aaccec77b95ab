// One mistake to a case; the argument names the case. `<-` marks the lines that its finding must have.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cublas_v2.h>
#include <unistd.h>

struct Pair { int *first, *second; };
__device__ int table[8];
__global__ void fill(int *x) { x[threadIdx.x] = 1; }  // <- second_half_too_soon unordered_copy stale_event graph_branches wrong_stream_waited_for odd_bytes
__global__ void twice(const int *x, int *y)
{
    int value = x[threadIdx.x];  // <- memset_in_elements uninitialized_copied managed_input_changed memset_not_waited_for large_host_array
    y[threadIdx.x] = 2 * value;  // <- allocated_in_elements
}
__global__ void follow(Pair pair) { *pair.first = *pair.second; }  // <- struct_by_value
__global__ void count(int *total) { atomicAdd(total, 1); }  // <- counter_never_zeroed
__global__ void clear(Pair *pairs) { pairs[threadIdx.x] = {}; }  // <- structs
__global__ void greet() { printf("hello\n"); }
__global__ void churn(float *x, int n) { for (int i = 0; i < n; i++) x[blockIdx.x] = x[blockIdx.x] * 0.5f + 1; }
extern "C" int cudaNoSuchCall();

int *ints(int n)
{
    int *p;
    cudaMalloc((void **)&p, n * sizeof(int));
    return p;
}
int deep(int n) { volatile char room[4096] = {}; return deep(n + 1) + room[n]; }  // <- stack_overflow

#define CHECK(call) { cudaError_t error = call; if (error) exit(1); }  // its `error` is not the one below
#define CASE(name) if (!strcmp(argv[1], #name))
int main(int, char **argv)
{
    int host[64] = {}, *pinned, *managed;
    int *d_x = ints(64);
    int *d_y = ints(64);
    cudaMallocHost(&pinned, sizeof host), cudaMallocManaged(&managed, sizeof host);
    cudaStream_t a, b;
    cudaStreamCreate(&a), cudaStreamCreateWithFlags(&b, cudaStreamNonBlocking);
    cudaEvent_t start, stop;
    cudaEventCreate(&start), cudaEventCreate(&stop);

    CASE(double_free) {
        cudaFree(d_x);
        cudaFree(d_x);  // <- double_free
    }
    CASE(wrong_direction) cudaMemcpy(host, d_x, sizeof host, cudaMemcpyHostToDevice);  // <- wrong_direction
    CASE(wrong_free) cudaFree(pinned);  // <- wrong_free
    CASE(symbol_overrun) cudaMemcpyToSymbol(table, host, sizeof host);  // <- symbol_overrun
    CASE(stored_but_unread) {
        cudaError_t status = cudaMemset(host, 0, sizeof host);  // <- stored_but_unread
    }
    CASE(only_the_wait_is_checked) {
        fill<<<32 / 64, 64>>>(d_x);  // <- only_the_wait_is_checked
        if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    }
    CASE(shared_without_opt_in) fill<<<1, 1, 65536>>>(d_x);  // <- shared_without_opt_in
    CASE(timed_too_soon) {
        float ms;
        cudaEventRecord(start);
        fill<<<1, 1>>>(d_x);
        cudaEventRecord(stop);
        cudaEventElapsedTime(&ms, start, stop);  // <- timed_too_soon
    }
    CASE(struct_by_value) follow<<<1, 1>>>({d_x, host});
    CASE(host_writes_device) d_y[3] = 1;  // <- host_writes_device
    CASE(host_frees_device) free(d_y);  // <- host_frees_device
    CASE(managed_after_free) {
        cudaFree(managed);
        managed[2] = 1;  // <- managed_after_free
    }
    CASE(memset_in_elements) {
        cudaMemset(d_x, 0, 64);
        twice<<<1, 64>>>(d_x, d_y);
    }
    CASE(allocated_in_elements) {
        int *d_small, n = 64;
        cudaMalloc((void **)&d_small, n);
        twice<<<1, n>>>(managed, d_small);
    }
    CASE(uninitialized_copied) {
        cudaMemcpy(d_y, d_x, sizeof host, cudaMemcpyDeviceToDevice);
        twice<<<1, 64>>>(d_y, d_x);
    }
    CASE(second_half_too_soon) {
        fill<<<1, 32, 0, a>>>(pinned);
        fill<<<1, 32, 0, b>>>(pinned + 32);
        cudaStreamSynchronize(a);
        for (int i = 0; i < 64; i++) host[i] = pinned[i];  // <- second_half_too_soon
    }
    CASE(staging_reused) {
        cudaMemcpyAsync(d_x, pinned, sizeof host, cudaMemcpyHostToDevice, a);  // <- staging_reused
        memset(pinned, 0, sizeof host);  // <- staging_reused
    }
    CASE(download_read_too_soon) {
        cudaMemcpyAsync(pinned, d_x, sizeof host, cudaMemcpyDeviceToHost, a);  // <- download_read_too_soon
        printf("%d\n", pinned[5]);  // <- download_read_too_soon
    }
    CASE(managed_input_changed) {
        twice<<<1, 64>>>(managed, d_y);
        managed[63] = managed[0] + 1;  // <- managed_input_changed
    }
    CASE(unordered_copy) {
        fill<<<1, 64, 0, b>>>(d_x);
        cudaMemcpy(host, d_x, sizeof host, cudaMemcpyDeviceToHost);  // <- unordered_copy
    }
    CASE(memset_not_waited_for) {
        twice<<<1, 64, 0, b>>>(d_x, d_y);
        cudaMemsetAsync(d_x, 0, sizeof host, a);  // <- memset_not_waited_for
    }
    CASE(stale_event) {
        cudaEventRecord(start, a);
        fill<<<1, 64, 0, a>>>(d_x);
        cudaStreamWaitEvent(b, start);
        twice<<<1, 64, 0, b>>>(d_x, d_y);
    }
    CASE(graph_branches) {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal);
        cudaEventRecord(start, a), cudaStreamWaitEvent(b, start);
        fill<<<1, 64, 0, a>>>(d_x);
        twice<<<1, 64, 0, b>>>(d_x, d_y);
        cudaEventRecord(stop, b), cudaStreamWaitEvent(a, stop);
        cudaStreamEndCapture(a, &graph);
        cudaGraphInstantiate(&executable, graph, 0), cudaGraphLaunch(executable, a);
    }
    CASE(registered_too_soon) {
        int *ordinary = (int *)calloc(4096, sizeof(int));
        cudaHostRegister(ordinary, 4096 * sizeof(int), 0);
        cudaMemcpyAsync(ordinary + 2048, d_x, sizeof host, cudaMemcpyDeviceToHost, a);  // <- registered_too_soon
        for (int i = 2000; i < 2100; i++) host[0] += ordinary[i];  // <- registered_too_soon
    }
    CASE(wrong_stream_waited_for) {
        fill<<<1, 1>>>(managed);
        cudaStreamSynchronize(a);
        return *managed;  // <- wrong_stream_waited_for
    }
    CASE(error_overwritten) {
        cudaError_t error = cudaMemset(d_x, 0, 1000);  // <- error_overwritten
        error = cudaFree(d_x);
        return error;
    }
    CASE(large_host_array) {
        int *large = (int *)calloc(1 << 20, sizeof(int));
        twice<<<1, 64>>>(large, d_y);
    }
    CASE(counter_never_zeroed) count<<<1, 64>>>(d_x);
    CASE(structs) {
        Pair *d_pairs;
        cudaMalloc((void **)&d_pairs, 3 * sizeof(Pair));
        clear<<<1, 4>>>(d_pairs);
    }
    CASE(freed_in_another_stream) {
        fill<<<1, 64, 0, a>>>(d_x);
        cudaFreeAsync(d_x, b);  // <- freed_in_another_stream
    }
    CASE(allocated_in_another_stream) {
        cudaMallocAsync(&d_x, sizeof host, a);  // <- allocated_in_another_stream
        fill<<<1, 64, 0, b>>>(d_x);
    }
    CASE(query_ignored) {
        fill<<<1, 64, 0, a>>>(managed);
        cudaStreamQuery(a);
        return managed[1];  // <- query_ignored
    }
    CASE(member_of_device_struct) {
        Pair *d_pair;
        cudaMalloc(&d_pair, sizeof(Pair));
        cudaMalloc(&d_pair->second, 4);  // <- member_of_device_struct
    }
    CASE(odd_bytes) {
        int *d_odd;
        cudaMalloc(&d_odd, 63);
        fill<<<1, 63>>>(d_odd);
    }
    CASE(symbol_as_argument) fill<<<1, 8>>>(table);  // <- symbol_as_argument
    CASE(host_frees_pinned) delete[] pinned;  // <- host_frees_pinned
    CASE(null_pointer) printf("before"), *(volatile int *)argv[2] = 1;  // <- null_pointer
    CASE(stack_overflow) deep(0);
    CASE(aborts) abort();  // <- aborts

    CASE(printf_not_waited_for) greet<<<1, 1>>>();
#ifndef FOR_A_GPU  // where these might not link
    CASE(unserved) cudaNoSuchCall();
    CASE(unserved_blas) cublasSswap(nullptr, 0, nullptr, 1, nullptr, 1);
    cublasHandle_t blas;
    float *x = (float *)managed, *y = (float *)d_y, one = 1;
    cublasCreate(&blas);
    CASE(blas_overrun) return cublasSgemv(blas, CUBLAS_OP_N, 2, 8, &one, x, 9, x, 1, &one, x, 1);  // <- blas_overrun
    CASE(blas_unset) cublasSaxpy(blas, 4, &one, x, 1, y, 1);  // <- blas_unset
    CASE(blas_gaps) cublasScopy(blas, 4, x, 1, y, 2), cublasSasum(blas, 4, y, 1, &one);  // <- blas_gaps
    CASE(blas_host_array) cublasSscal(blas, 4, &one, (float *)host, 1);  // <- blas_host_array
    CASE(blas_device_scalar) cublasSscal(blas, 4, y, x, 1);  // <- blas_device_scalar
    CASE(blas_too_soon) cublasSscal(blas, 4, &one, x, 2), printf("%d %d", managed[1], managed[2]);  // <- blas_too_soon
#endif
    CASE(endless) {
        printf("%d\n", getpid());
        if (!fork()) printf("%d\n", getpid());
        for (;;) sleep(1);
    }
    CASE(endless_kernel) greet<<<1, 1>>>(), churn<<<1, 1>>>((float *)managed, 2000000000);
    CASE(sized_for_a_gpu) churn<<<64, 1>>>((float *)managed, 2000000000);
    CASE(chatty) for (int i = 0; i < 3000; i++) printf("%99d\n", i);
    CASE(huge) return cudaMalloc(&d_x, 79ul << 30);
}
