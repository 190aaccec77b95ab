// Textures and surfaces of every kind that is served. textures.out is what a GPU printed.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <cuda_fp16.h>
#include <stdio.h>
#include <string.h>
#include <vector>

// Lod is added to one of the first five. Inside and Clamped are for surfaces.
enum Fetch { Tex1D, Tex2D, Tex3D, Layered1D, Layered2D, Indexed, Gather, Inside, Clamped, Lod };
const int N = 64, W = 7, H = 5, D = 3;

unsigned next_random() { static unsigned state = 1; return (state = state * 1664525 + 1013904223) >> 8; }
float uniform(float low, float high) { return low + (high - low) * (next_random() % 65536) / 65536; }
void status(const char* what, cudaError_t error) { printf("%s: %s\n", what, cudaGetErrorName(error)); cudaGetLastError(); }

void print(const char* name, const void* data, size_t bytes) {
    unsigned hash = 0;
    for (size_t i = 0; i < bytes; i++) hash = hash * 31 + ((const unsigned char*)data)[i];
    printf("%s: %08x ... hash %08x\n", name, *(const unsigned*)data, hash);
}

template <class T> __global__ void fetch(cudaTextureObject_t texture, Fetch how, const float3* at, T* out) {
    float3 p = at[threadIdx.x];
    int layer = threadIdx.x % (D + 2) - 1;
    T& result = out[threadIdx.x];
    if (how == Tex1D) result = tex1D<T>(texture, p.x);
    if (how == Tex2D) result = tex2D<T>(texture, p.x, p.y);
    if (how == Tex3D) result = tex3D<T>(texture, p.x, p.y, p.z);
    if (how == Layered1D) result = tex1DLayered<T>(texture, p.x, layer);
    if (how == Layered2D) result = tex2DLayered<T>(texture, p.x, p.y, layer);
    if (how == Indexed) result = tex1Dfetch<T>(texture, (int)threadIdx.x - 3);
    if (how == Gather) result = tex2Dgather<T>(texture, p.x, p.y, threadIdx.x % 4);
    if (how == Lod + Tex1D) result = tex1DLod<T>(texture, p.x, 1.5f);
    if (how == Lod + Tex2D) result = tex2DLod<T>(texture, p.x, p.y, 1.5f);
    if (how == Lod + Tex3D) result = tex3DLod<T>(texture, p.x, p.y, p.z, 1.5f);
    if (how == Lod + Layered1D) result = tex1DLayeredLod<T>(texture, p.x, layer, 1.5f);
    if (how == Lod + Layered2D) result = tex2DLayeredLod<T>(texture, p.x, p.y, layer, 1.5f);
}

template <class T> void sample(const char* name, cudaResourceDesc resource, Fetch how, int mode, bool linear,
                               bool normalised, bool as_float) {
    cudaTextureDesc description = {};
    for (int axis = 0; axis < 3; axis++) description.addressMode[axis] = cudaTextureAddressMode((mode + axis) % 4);
    description.filterMode = cudaTextureFilterMode(linear);
    description.readMode = cudaTextureReadMode(as_float);
    description.normalizedCoords = normalised;
    if (linear) description.borderColor[0] = 0.25f;
    cudaTextureObject_t texture;
    if (cudaError_t error = cudaCreateTextureObject(&texture, &resource, &description, nullptr)) return status(name, error);
    float3 at[N], *d_at;
    T out[N], *d_out;
    for (float3& p : at) {
        p.x = uniform(-1, 2) * (normalised ? 1 : W);
        p.y = uniform(-0.25f, 1.25f) * (normalised ? 1 : H);
        p.z = uniform(-0.25f, 1.25f) * (normalised ? 1 : D);
    }
    cudaMalloc(&d_at, sizeof at), cudaMalloc(&d_out, sizeof out);
    cudaMemcpy(d_at, at, sizeof at, cudaMemcpyHostToDevice);
    fetch<<<1, N>>>(texture, how, d_at, d_out);
    cudaMemcpy(out, d_out, sizeof out, cudaMemcpyDeviceToHost);
    printf("mode %d linear %d normalised %d ", mode, linear, normalised);
    print(name, out, sizeof out);
    cudaDestroyTextureObject(texture), cudaFree(d_at), cudaFree(d_out);
}

std::vector<char> texels(cudaChannelFormatDesc format) {
    std::vector<char> bytes(W * H * D * 16);
    for (char& byte : bytes) byte = next_random();
    for (size_t i = 0; format.f == cudaChannelFormatKindFloat && i < bytes.size() * 8 / format.x; i++)
        if (format.x == 32) ((float*)bytes.data())[i] = uniform(-4, 4) / 3;
        else ((__half*)bytes.data())[i] = __float2half(uniform(-4, 4));
    return bytes;
}

cudaResourceDesc array_of(cudaChannelFormatDesc format, int height, int depth, unsigned flags = 0) {
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaMalloc3DArray(&resource.res.array.array, &format, make_cudaExtent(W, height, depth), flags);
    std::vector<char> bytes = texels(format);
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(W, height ? height : 1, depth ? depth : 1);
    copy.srcPtr = make_cudaPitchedPtr(bytes.data(), W * 16, W, copy.extent.height);
    copy.dstArray = resource.res.array.array;
    copy.kind = cudaMemcpyHostToDevice;
    cudaMemcpy3D(&copy);
    return resource;
}

cudaResourceDesc memory_of(cudaChannelFormatDesc format, bool pitched) {
    void* memory;
    cudaMalloc(&memory, 128 * H);
    cudaMemcpy(memory, texels(format).data(), 128 * H, cudaMemcpyHostToDevice);
    cudaResourceDesc resource = {pitched ? cudaResourceTypePitch2D : cudaResourceTypeLinear};
    if (pitched) resource.res.pitch2D = {memory, format, W, H, 128};
    else resource.res.linear = {memory, format, 128};
    return resource;
}

// Each thread moves one element, some of them from or to outside the surface.
template <class T> __global__ void move(cudaSurfaceObject_t from, cudaSurfaceObject_t to, Fetch how) {
    int x = ((int)threadIdx.x - 1) * (int)sizeof(T), y = (int)threadIdx.y - 1, z = threadIdx.z;
    const auto clamp = cudaBoundaryModeClamp, zero = cudaBoundaryModeZero;
    int left = x - sizeof(T);
    if (how == Tex1D && y == 0 && z == 0) surf1Dwrite(surf1Dread<T>(from, left, clamp), to, x, zero);
    if (how == Tex2D && z == 0) surf2Dwrite(surf2Dread<T>(from, left, y + 1, zero), to, x, y, zero);
    if (how == Tex3D) surf3Dwrite(surf3Dread<T>(from, left, y + 1, z - 1, clamp), to, x, y, z, zero);
    if (how == Layered1D && y == 0) surf1DLayeredwrite(surf1DLayeredread<T>(from, left, z + 1, zero), to, x, z, zero);
    if (how == Inside && x > 0 && x < W * sizeof(T) && y >= 0 && y < H && z == 0)  // the default mode traps outside
        surf2Dwrite(surf2Dread<T>(from, left, y), to, x, y);
    if (how == Clamped && x == 0 && y == 0 && z == 0) surf2Dwrite(surf2Dread<T>(from, 0, 0), to, 64 * sizeof(T), -3, clamp);
    if (how == Layered2D) surf2DLayeredwrite(surf2DLayeredread<T>(from, left, y, z + 1, clamp), to, x, y, z, zero);
}

template <class T> void surfaces(const char* name, Fetch how, int height, int depth, unsigned flags = 0) {
    cudaResourceDesc resources[2];
    cudaSurfaceObject_t objects[2];
    for (int i = 0; i < 2; i++) {
        resources[i] = array_of(cudaCreateChannelDesc<T>(), height, depth, flags | cudaArraySurfaceLoadStore);
        cudaCreateSurfaceObject(&objects[i], &resources[i]);
    }
    move<T><<<1, dim3(W + 2, H + 2, D)>>>(objects[0], objects[1], how);
    T out[W * H * D] = {};
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(W, height ? height : 1, depth ? depth : 1);
    copy.srcArray = resources[1].res.array.array;
    copy.dstPtr = make_cudaPitchedPtr(out, W * sizeof(T), W, H);
    copy.kind = cudaMemcpyDeviceToHost;
    cudaMemcpy3D(&copy);
    print(name, out, sizeof out);
    for (int i = 0; i < 2; i++) cudaDestroySurfaceObject(objects[i]), cudaFreeArray(resources[i].res.array.array);
}

void copies_and_refusals() {
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>(), three = cudaCreateChannelDesc(32, 32, 32, 0, format.f);
    int in[W * H], out[W * H] = {};
    for (int i = 0; i < W * H; i++) in[i] = i + 1;
    cudaArray_t array, other;
    cudaMallocArray(&array, &format, W, H), cudaMallocArray(&other, &format, W, H);
    status("flat copy", cudaMemcpyToArray(array, 0, 0, in, sizeof in, cudaMemcpyHostToDevice));
    status("flat copy over rows", cudaMemcpyToArray(array, 8, 1, in, 40, cudaMemcpyHostToDevice));
    status("window", cudaMemcpy2DToArrayAsync(array, 4, 3, in, 12, 8, 2, cudaMemcpyHostToDevice));
    status("between arrays", cudaMemcpy2DArrayToArray(other, 0, 0, array, 0, 0, W * 4, H));
    status("back", cudaMemcpy2DFromArray(out, W * 4, other, 0, 0, W * 4, H, cudaMemcpyDeviceToHost));
    status("flat back", cudaMemcpyFromArray(out, other, 4, 4, 8, cudaMemcpyDeviceToHost));
    print("copied", out, sizeof out);
    cudaExtent extent;
    unsigned flags;
    cudaArrayGetInfo(&format, &extent, &flags, array);
    printf("info: %d %d %zu %zu %zu %u\n", format.x, format.f, extent.width, extent.height, extent.depth, flags);
    status("too wide", cudaMemcpy2DToArray(array, 4, 0, in, W * 4, W * 4, 1, cudaMemcpyHostToDevice));
    status("too high", cudaMemcpy2DToArray(array, 0, 4, in, W * 4, W * 4, 2, cudaMemcpyHostToDevice));
    status("narrow pitch", cudaMemcpy2DToArray(array, 0, 0, in, W, W * 4, 2, cudaMemcpyHostToDevice));
    status("wrong direction", cudaMemcpy2DToArray(array, 0, 0, in, W * 4, W * 4, 1, cudaMemcpyDeviceToHost));
    status("three channels", cudaMallocArray(&other, &three, W, H));
    status("no width", cudaMallocArray(&other, &format, 0, H));
    status("too large", cudaMallocArray(&other, &format, 1 << 18, 1));
    status("depth without height", cudaMalloc3DArray(&other, &format, make_cudaExtent(W, 0, D)));
    status("free nothing", cudaFreeArray(nullptr));
    status("destroy nothing", cudaDestroyTextureObject(0));
    cudaSurfaceObject_t surface;
    cudaResourceDesc resource = array_of(format, H, 0);
    status("surface without its flag", cudaCreateSurfaceObject(&surface, &resource));
    sample<int4>("filtered integers", resource, Tex2D, 1, true, false, false);
    sample<float4>("int as float", resource, Tex2D, 1, false, false, true);
    sample<float4>("float as float", array_of(cudaCreateChannelDesc<float>(), H, 0), Tex2D, 1, false, false, true);
    resource = memory_of(format, true);
    status("surface on memory", cudaCreateSurfaceObject(&surface, &resource));
    resource.res.pitch2D.pitchInBytes = 48;
    sample<int4>("odd pitch", resource, Tex2D, 1, false, false, false);
    resource = memory_of(format, false);
    resource.res.linear.devPtr = (char*)resource.res.linear.devPtr + 256;
    sample<int4>("odd address", resource, Indexed, 1, false, false, false);
    resource.res.linear.devPtr = nullptr;
    sample<int4>("no address", resource, Indexed, 1, false, false, false);
}

int main() {
    cudaChannelFormatDesc floats = cudaCreateChannelDesc<float2>();
    cudaResourceDesc arrays[] = {array_of(floats, 0, 0), array_of(floats, H, 0), array_of(floats, H, D),
                                 array_of(floats, 0, D, cudaArrayLayered), array_of(floats, H, D, cudaArrayLayered)};
    const char* names[] = {"1D", "2D", "3D", "layered 1D", "layered 2D"};
    for (int how = Tex1D; how <= Layered2D; how++)
        for (int i = 0; i < 16; i++) sample<float4>(names[how], arrays[how], Fetch(how), i % 4, i & 4, i & 8, false);
    for (int linear = 0; linear < 2; linear++) {
        sample<float4>("pitched", memory_of(floats, true), Tex2D, 3, linear, linear, false);
        sample<float4>("indexed", memory_of(floats, false), Indexed, 1, linear, false, false);
        sample<float4>("half", array_of(cudaCreateChannelDescHalf2(), H, 0), Tex2D, 3, linear, false, false);
        sample<float4>("uchar4", array_of(cudaCreateChannelDesc<uchar4>(), H, 0), Tex2D, 3, linear, false, true);
        sample<float4>("char", array_of(cudaCreateChannelDesc<signed char>(), H, 0), Tex2D, 1, linear, false, true);
        sample<float4>("ushort", array_of(cudaCreateChannelDesc<ushort2>(), H, D), Tex3D, 1, linear, false, true);
        sample<float4>("short", array_of(cudaCreateChannelDesc<short>(), 0, 0), Tex1D, 1, linear, false, true);
    }
    sample<float4>("gather", array_of(floats, H, 0, cudaArrayTextureGather), Gather, 1, false, false, false);
    sample<int4>("gather char4", array_of(cudaCreateChannelDesc<char4>(), H, 0, cudaArrayTextureGather), Gather, 3, false, false, false);
    for (int how = Tex1D; how <= Layered2D; how++) sample<float4>("level", arrays[how], Fetch(Lod + how), 1, true, true, false);
    sample<int4>("short2", array_of(cudaCreateChannelDesc<short2>(), H, 0), Tex2D, 3, false, false, false);
    sample<uint4>("uchar", memory_of(cudaCreateChannelDesc<unsigned char>(), false), Indexed, 0, false, false, false);
    sample<int4>("int4", memory_of(cudaCreateChannelDesc<int4>(), false), Indexed, 0, false, false, false);
    sample<uint4>("bits of floats", arrays[1], Tex2D, 1, false, false, false);
    sample<float4>("tex1D on memory", memory_of(floats, false), Tex1D, 1, false, false, false);
    surfaces<unsigned char>("surface 1D", Tex1D, 0, 0);
    surfaces<float>("surface 2D", Tex2D, H, 0);
    surfaces<uchar4>("surface 2D uchar4", Tex2D, H, 0);
    surfaces<float4>("surface 3D", Tex3D, H, D);
    surfaces<short2>("surface layered 1D", Layered1D, 0, D, cudaArrayLayered);
    surfaces<int2>("surface layered 2D", Layered2D, H, D, cudaArrayLayered);
    surfaces<short4>("surface 2D inside", Inside, H, 0);
    surfaces<uchar2>("surface 2D clamped store", Clamped, H, 0);
    surfaces<short>("surface 2D short", Tex2D, H, 0);
    copies_and_refusals();
    status("at the end", cudaDeviceSynchronize());
}
