// A first program, as nvcc4jupyter users write it.
#include <stdio.h>
#include <stdlib.h>
#include <iostream>
#include <vector>
#include <chrono>
#include "cuda_runtime.h"
#include "device_launch_parameters.h"
using namespace std;
using namespace std::chrono;

#define CUDA_CHECK(call)                                                     \
    do {                                                                     \
        cudaError_t status = call;                                           \
        if (status != cudaSuccess) {                                         \
            fprintf(stderr, "%s:%d %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(EXIT_FAILURE);                                              \
        }                                                                    \
    } while (0)

const int N = 1 << 10;
const std::string title = "vector add }";
typedef std::vector<float> Floats;
float *h_a, *h_b;
static cudaEvent_t start, stop;
dim3 unused_shape(16, 16);

struct Timer {
    high_resolution_clock::time_point began;
    Timer() : began{high_resolution_clock::now()} {}
    ~Timer() { cout << "done" << endl; }
};

void fill(Floats& v);

__global__ void add(const float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

template <typename T>
void print(const std::vector<T>& v) { for (auto x : v) cout << x << ' '; }

std::ostream& operator<<(std::ostream& out, const Timer&) { return out << '{'; }

int main(int argc, char** argv) {
    float *d_a, *d_b, *d_c;
    CUDA_CHECK(cudaMalloc((void**)&d_a, N * sizeof(float)));
    int threads = 256;
    int blocks = (N + threads - 1) / threads;
    add<<<blocks, threads>>>(d_a, d_b, d_c, N);
    add << <(N + 63) / 64, 64, 0, 0 >> > (d_a, (const float*)d_b, &d_c[4], 10u);
    return 0;
}

void fill(Floats& v) { for (auto& x : v) x = rand() / (float)RAND_MAX; }
