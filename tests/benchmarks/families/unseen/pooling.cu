// Two by two max pooling of 64 channels, with a warp along the channels of a channels-first image, or along a row.
__device__ void pool(const float* x, float* y, int channel, int pixel) {
    const float* at = x + (channel * 1024 + pixel / 512 * 2) * 1024 + pixel % 512 * 2;
    y[channel * 512 * 512 + pixel] = fmaxf(fmaxf(at[0], at[1]), fmaxf(at[1024], at[1025]));
}
__global__ void across_channels(const float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; pool(x, y, i % 64, i / 64); }
__global__ void along_rows(const float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; pool(x, y, i >> 18, i & 0x3ffff); }
