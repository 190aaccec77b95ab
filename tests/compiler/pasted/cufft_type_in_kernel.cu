#include <cufft.h>
__global__ void conjugate(cufftComplex* z, int n)
{
    if (threadIdx.x < n) z[threadIdx.x].y *= -1;
}
int main() {}
