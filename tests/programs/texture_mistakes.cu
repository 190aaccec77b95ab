// A mistake with a texture or a surface for each argument, on the line that names it.
#include <string>

__global__ void fetch(cudaTextureObject_t texture, float* out) {
    out[threadIdx.x] = tex2D<float>(texture, threadIdx.x + 0.5f, 1.5f);  // destroyed, freed, unfilled
}

__global__ void paint(cudaSurfaceObject_t surface, int step) {
    surf2Dwrite(float(threadIdx.x), surface, threadIdx.x * step, 0);  // elements, outside, contended
}

int main(int, char** arguments) {
    std::string mistake = arguments[1];
    float image[2][8] = {}, *out;
    cudaMalloc(&out, sizeof image);
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaArray_t pixels;
    if (mistake == "cubemap") cudaMalloc3DArray(&pixels, &format, make_cudaExtent(8, 8, 6), cudaArrayCubemap);
    cudaMallocArray(&pixels, &format, 8, 2, cudaArraySurfaceLoadStore);
    cudaMemcpy2DToArray(pixels, 0, 0, image, 32, 32, mistake == "unfilled" ? 1 : 2, cudaMemcpyHostToDevice);
    if (mistake == "tall") cudaMemcpy2DToArray(pixels, 0, 1, image, 32, 32, 2, cudaMemcpyHostToDevice);  // tall
    if (mistake == "handle") cudaMemcpy(pixels, image, sizeof image, cudaMemcpyHostToDevice);  // handle
    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = pixels;
    cudaResourceDesc source = resource;
    if (mistake == "count") source.resType = cudaResourceTypeLinear, source.res.linear = {out, format, 16};
    if (mistake == "integers") source.resType = cudaResourceTypePitch2D, source.res.pitch2D = {out, {32}, 8, 2, 32};
    if (mistake == "integers") cudaMemset(out, 0, sizeof image);
    cudaTextureDesc how = {};
    how.filterMode = mistake == "integers" ? cudaFilterModePoint : cudaFilterModeLinear;
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &source, &how, nullptr);
    cudaSurfaceObject_t surface;
    cudaCreateSurfaceObject(&surface, &resource);
    paint<<<1, 8>>>(surface, mistake == "elements" ? 1 : mistake == "outside" ? 8 : mistake == "contended" ? 0 : 4);
    if (mistake == "destroyed") cudaDestroyTextureObject(texture);
    if (mistake == "freed") cudaFreeArray(pixels);
    fetch<<<1, 8>>>(texture, out);
    cudaDeviceSynchronize();
    if (mistake != "freed") cudaFreeArray(pixels);
    cudaFree(out);
}
