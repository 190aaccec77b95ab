// The clustered and cooperative launches that CUDA takes, and its errors for the others.
// options: -arch=sm_90
#include <cooperative_groups.h>
#include <cstdio>
namespace cg = cooperative_groups;
__global__ void plain(int* x) { extern __shared__ int s[]; if (x) x[0] = s[0]; }
__global__ void __cluster_dims__(2) fixed(int* x) { if (x) x[0] = 1; }
__global__ void __launch_bounds__(64, 1, 2) bounded(int* x) { if (x) x[0] = 1; }
__global__ void everyone(int* x) { cg::this_grid().sync(); }
void say(const char* what, cudaError_t e) { printf("%s: %s\n", what, cudaGetErrorName(e)); cudaGetLastError(); }
cudaLaunchAttribute attributes[2];
cudaLaunchConfig_t shaped(int grid, int cluster, int cooperative = 0, int threads = 64, int shared = 0) {
    attributes[0].id = cudaLaunchAttributeClusterDimension;
    attributes[0].val.clusterDim = {unsigned(cluster), 1, 1};
    attributes[1].id = cudaLaunchAttributeCooperative;
    attributes[1].val.cooperative = cooperative;
    return {dim3(grid), dim3(threads), size_t(shared), 0, attributes, 2};
}
void launch(const char* what, void (*kernel)(int*), cudaLaunchConfig_t config) { say(what, cudaLaunchKernelEx(&config, kernel, (int*)nullptr)); }
int main() {
    launch("a cluster of 4", plain, shaped(8, 4));
    launch("a grid that it does not divide", plain, shaped(6, 4));
    launch("a cluster of 0", plain, shaped(8, 0));
    launch("16 with no opt-in", plain, shaped(16, 16));
    say("opt in", cudaFuncSetAttribute(plain, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    launch("16", plain, shaped(16, 16));
    launch("32", plain, shaped(32, 32));
    launch("the declared shape", fixed, shaped(8, 2));
    launch("another shape", fixed, shaped(8, 4));
    launch("past the launch bounds", bounded, shaped(8, 4));
    fixed<<<3, 32>>>(nullptr);
    say("an odd grid", cudaGetLastError());
    launch("cooperative clusters", everyone, shaped(8, 2, 1));
    launch("too many of them", everyone, shaped(100000, 2, 1));
    int* none = nullptr;
    void* arguments[] = {&none};
    say("the largest grid", cudaLaunchCooperativeKernel((void*)everyone, 264, 1024, arguments));
    say("one block more", cudaLaunchCooperativeKernel((void*)everyone, 265, 1024, arguments));
    say("too many, with no grid.sync()", cudaLaunchCooperativeKernel((void*)plain, 100000, 64, arguments));
    say("so far", cudaDeviceSynchronize());
    cudaFuncAttributes a;
    cudaFuncGetAttributes(&a, fixed);
    printf("declared %d %d %d, %d\n", a.requiredClusterWidth, a.requiredClusterHeight, a.requiredClusterDepth, a.clusterDimMustBeSet);
    cudaLaunchConfig_t config = shaped(8, 2);
    int largest = 0, clusters = 0;
    cudaOccupancyMaxPotentialClusterSize(&largest, everyone, &config);
    cudaOccupancyMaxActiveClusters(&clusters, plain, &config);
    printf("clusters of up to %d; at least one fits: %d\n", largest, clusters > 0);
}
