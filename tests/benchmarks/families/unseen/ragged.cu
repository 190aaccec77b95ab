// Hash each key a number of times that is large for one key in 32, with those spread out or together.
__device__ void stir(unsigned* keys, int i, int rounds) {
    unsigned key = keys[i];
    for (int k = 0; k < rounds; k++) key = (key ^ key >> 13) * 0x5bd1e995 + k;
    keys[i] = key;
}
__global__ void spread(unsigned* keys) { stir(keys, blockIdx.x * 256 + threadIdx.x, threadIdx.x % 32 ? 32 : 512); }
__global__ void together(unsigned* keys) { stir(keys, blockIdx.x * 1024 + threadIdx.x, threadIdx.x / 32 ? 32 : 512); }
