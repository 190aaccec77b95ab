#include <cuda.h>
__global__ void keep(unsigned long long* out, CUtexObject handle, CUdeviceptr address) { out[0] = handle; out[1] = address; }
