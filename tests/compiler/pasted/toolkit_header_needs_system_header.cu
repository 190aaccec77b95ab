#include <cudaEGL.h>
__global__ void one(int* x) { *x = 1; }
int main() {}
