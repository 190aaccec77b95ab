#define KERNEL extern "C" __global__
#define HD __host__ __device__ inline
#define BINARY(name, op)                                              \
    __global__ void name##_kernel(const float* a, float* b) {         \
        __shared__ float staged[2][16];                               \
        staged[0][threadIdx.x] = a[threadIdx.x];                      \
        b[threadIdx.x] = b[threadIdx.x] op staged[0][threadIdx.y];    \
    }                                                                 \
    void name(const float* a, float* b) { name##_kernel<<<1, 16>>>(a, b); }
#define UNARY(name, body) template <class T> __global__ void name(T* x) { x[0] = body; }
#define BOTH(name) BINARY(name##_up, +) BINARY(name##_down, -)

HD int twice(int x) { return 2 * x; }
BINARY(plus, +)
BINARY(times, *);
UNARY(negate, -x[0])
BOTH(step)
KERNEL void doubled(int* x) { x[0] = twice(x[0]); }

#if 0
__global__ void abandoned(int* x) { it's not { even C
#endif

#ifdef WIDE
__global__ void either(double* x) {
#else
__global__ void either(float* x) {
#endif
    x[0] = 1;
}
void host_after() { puts("x"); }
