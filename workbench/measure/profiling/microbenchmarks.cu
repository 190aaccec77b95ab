// Kernels that each keep one part of a GPU busy. calibration.py times them.

#define STEP(name, type, text, constraint) \
    struct name { \
        type x; \
        __device__ void step() { asm volatile(text : "+" constraint(x)); } \
    };
STEP(Fp32, float, "fma.rn.f32 %0, %0, %0, %0;", "f")
STEP(Fp64, double, "fma.rn.f64 %0, %0, %0, %0;", "d")
STEP(Fp16, unsigned, "fma.rn.f16x2 %0, %0, %0, %0;", "r")
STEP(Integer, unsigned, "prmt.b32 %0, %0, 1, %0;", "r")
STEP(Multiply, unsigned, "mad.lo.u32 %0, %0, %0, %0;", "r")
STEP(Special, float, "ex2.approx.ftz.f32 %0, %0;", "f")
STEP(Convert, float, "{ .reg .f64 wide; .reg .b32 low; cvt.f64.f32 wide, %0; mov.b64 {low, %0}, wide; }", "f")
STEP(Shuffle, unsigned, "shfl.sync.idx.b32 %0, %0, %0, 31, -1;", "r")
STEP(Barrier, unsigned, "bar.sync 0;", "r")

struct Tensor {  // 2,048 half-precision multiply-adds
    float x, y, z, w;
    __device__ void step() {
#if __CUDA_ARCH__ >= 800
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w) : "r"(threadIdx.x));
#else
        for (int half = 0; half < 2; half++)
            asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
                         : "+f"(x), "+f"(y), "+f"(z), "+f"(w) : "r"(threadIdx.x));
#endif
    }
};

// Many warps with several chains show an instruction's rate, and one warp with one chain shows its latency.
template <class Op, int CHAINS> __global__ void compute(void* memory, int steps) {
    Op chains[CHAINS];
    for (int c = 0; c < CHAINS; c++) chains[c] = ((Op*)memory)[threadIdx.x % 2 + c];
    for (int done = 0; done < steps; done += 128)
#pragma unroll
        for (int k = 0; k < 128; k++) chains[k % CHAINS].step();
    for (int c = 0; c < CHAINS; c++)
        if (chains[c].x == 12345) *(Op*)memory = chains[c];
}

#define ACCESS(name, ...) \
    struct name { \
        static __device__ unsigned at(char* p, unsigned v) { __VA_ARGS__; return v; } \
    };
ACCESS(LoadL1, asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(v) : "l"(p)))
ACCESS(LoadL2, v = __ldcg((unsigned*)p))
ACCESS(Load, v = *(volatile unsigned*)p)
ACCESS(Store, *(unsigned*)p = v)
ACCESS(AddInteger, atomicAdd((unsigned*)p, v))
ACCESS(AddFloat, atomicAdd((float*)p, 1.0f))

// Each `group` of lanes goes to a random one of `places`, which are `apart` bytes apart. Its lanes are `stride` apart.
template <class Access, bool SHARED>
__global__ void scatter(char* memory, unsigned places, unsigned apart, int group, int stride, int steps) {
    __shared__ __align__(16) char tile[SHARED ? 16384 : 4];
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, seed = thread / group + 1, seen = 0;
    for (int k = 0; k < 3; k++) seed = (seed ^ seed >> 15) * 0x2c1b3c6d;
    char* mine = (SHARED ? tile : memory) + thread % group * stride;
#pragma unroll 8
    for (int k = 0; k < steps; k++) {
        seed = seed * 1664525 + 1013904223;
        seen ^= Access::at(mine + __umulhi(seed, places) * apart, seed);
    }
    if (seen == 0x5eed5eed) *memory = 1;
}

// Loads that hit, with next to no arithmetic between them.
template <class Access, bool SHARED> __global__ void reread(char* memory, int stride, int drift, int steps) {
    __shared__ __align__(16) char tile[SHARED ? 16384 : 4];
    char* mine = (SHARED ? tile : memory) + threadIdx.x % 32 * stride;
    unsigned seen = 0;
    for (int done = 0; done < steps; done += 16, mine += drift)
#pragma unroll
        for (int k = 0; k < 16; k++) seen ^= Access::at(mine + 128 * k, 0);
    if (seen == 0x5eed5eed) *memory = 1;
}

// Each load waits for the one before. The memory holds zeros, and its size is a power of two.
template <class Access, bool SHARED> __global__ void chase(char* memory, unsigned size, unsigned hop, int steps) {
    __shared__ unsigned tile[32];
    tile[threadIdx.x % 32] = 0;
    __syncthreads();
    unsigned at = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
    for (int k = 0; k < steps; k++) at = (at + hop + Access::at((SHARED ? (char*)tile : memory) + at, 0)) & (size - 1);
    if (at == 1) *memory = 0;
}

// Each thread has one load of 16 bytes in flight.
__global__ void stream(const uint4* from, uint4* to, int count, bool writes) {
    unsigned seen = 0;
#pragma unroll 1
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        uint4 v = from[i];
        seen ^= v.x ^ v.y ^ v.z ^ v.w;
        if (writes) to[i] = v;
    }
    if (seen == 0x5eed5eed) to->x = 0;
}

__global__ void nothing() {}
