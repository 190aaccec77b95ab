// Turn RGB bytes to grey, in blocks of 8 threads, a pixel for each thread, and four for each thread.
__device__ unsigned char mix(unsigned r, unsigned g, unsigned b) { return (77 * r + 150 * g + 29 * b) >> 8; }

__device__ void pixel(const unsigned char* rgb, unsigned char* grey) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    grey[i] = mix(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
}

__global__ void tiny_blocks(const unsigned char* rgb, unsigned char* grey) { pixel(rgb, grey); }
__global__ void one_each(const unsigned char* rgb, unsigned char* grey) { pixel(rgb, grey); }
__global__ void four_each(const uchar4* rgb, uchar4* grey) {
    int i = blockIdx.x * 256 + threadIdx.x;
    uchar4 a = rgb[3 * i], b = rgb[3 * i + 1], c = rgb[3 * i + 2];
    grey[i] = make_uchar4(mix(a.x, a.y, a.z), mix(a.w, b.x, b.y), mix(b.z, b.w, c.x), mix(c.y, c.z, c.w));
}
