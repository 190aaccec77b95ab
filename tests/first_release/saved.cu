#define A 3
// ten.h
__device__ int ten() { return 10; }

consteval int four() { return 4; }
__global__ void k(int* x) { x[0] = ten() + A + four(); }

// Compiler flags, which wb.load applies: --use_fast_math -std=c++20 -arch=sm_80
