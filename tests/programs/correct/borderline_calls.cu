// Wrong and borderline uses of arrays, 3D copies, textures, surfaces, tensor maps and launches, and what each gives.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <cstdio>
#include <cuda.h>
#include <initializer_list>

#define SHOW(call) printf("%s: %d\n", #call, (int)(call)), cudaGetLastError()
const auto IN = cudaMemcpyHostToDevice, OUT = cudaMemcpyDeviceToHost;
const cudaChannelFormatDesc FLOAT = {32, 0, 0, 0, cudaChannelFormatKindFloat}, CHAR = {8}, INT = {32};
float host[512], *device;

int copy(cudaArray_t to, cudaPitchedPtr to_memory, cudaArray_t from, cudaPitchedPtr memory, cudaExtent extent,
         int kind = IN, cudaPos to_corner = {}, cudaPos corner = {})
{
    cudaMemcpy3DParms parameters = {from, corner, memory, to, to_corner, to_memory, extent, (cudaMemcpyKind)kind};
    return cudaMemcpy3D(&parameters);
}

cudaArray_t filled(size_t height, size_t depth, unsigned flags = 0, cudaChannelFormatDesc format = FLOAT)
{
    cudaArray_t array;
    cudaMalloc3DArray(&array, &format, {7, height, depth}, flags);
    copy(array, {}, 0, {host, 28, 7, 4}, {7, height ? height : 1, depth ? depth : 1});
    return array;
}

void print(const char *name, int n)
{
    float values[64];
    cudaMemcpy(values, device, 4 * n, OUT);
    printf("%s:", name);
    for (int i = 0; i < n; i++) printf(" %.9g", values[i]);
    printf("\n");
}

void arrays_and_copies()
{
    cudaArray_t a, flat = filled(4, 0), v = filled(4, 2), chars = filled(4, 2, 0, CHAR);
    SHOW(cudaMalloc3DArray(&a, &FLOAT, {8, 8, 2}, cudaArrayTextureGather));
    SHOW(cudaMalloc3DArray(&a, &FLOAT, {32769, 0, 0}, cudaArraySurfaceLoadStore));
    SHOW(cudaMalloc3DArray(&a, &FLOAT, {2, 2, 16385}));
    SHOW(cudaMalloc3DArray(&a, &FLOAT, {16385, 2, 2}));
    SHOW(cudaMemcpy2DToArray(flat, 0, 0, host, 8, 28, 1, IN));
    SHOW(cudaMemcpy2DToArray(flat, 0, 0, host, 0, 28, 1, IN));
    SHOW(cudaMemcpy2DToArray(flat, 0, 9, host, 28, 28, 0, IN));
    for (int kind = 0; kind < 5; kind++) SHOW(cudaMemcpy2DArrayToArray(v, 0, 0, flat, 0, 0, 28, 4, (cudaMemcpyKind)kind));
    SHOW(cudaMemcpyArrayToArray(v, 0, 0, flat, 0, 0, 112));
    SHOW(cudaMemset2D(device, 8, 0, 32, 1));
    SHOW(cudaMemset2D(device, 8, 0, 32, 2));
    cudaPitchedPtr h = {host, 28, 7, 4}, d = {device, 28, 7, 4};
    for (int kind = 0; kind < 5; kind++) SHOW(copy(0, d, v, {}, {7, 4, 2}, kind));
    SHOW(copy(v, {}, 0, {host, 7, 7, 4}, {7, 4, 2}));
    SHOW(copy(v, {}, 0, {host, 28, 7, 2}, {7, 4, 2}));
    SHOW(copy(v, {}, 0, {host, 28, 7, 2}, {7, 4, 1}));
    SHOW(copy(v, {}, 0, {host, 28, 0, 0}, {7, 4, 1}));
    SHOW(copy(v, d, 0, h, {7, 4, 2}));
    SHOW(copy(v, {}, 0, {}, {7, 4, 2}));
    SHOW(copy(chars, {}, v, {}, {7, 4, 2}, cudaMemcpyDefault));
    SHOW(copy(v, {}, 0, h, {7, 4, 2}, IN, {}, {0, 1, 0}));
    SHOW(copy(v, {}, 0, h, {7, 4, 0}));
    SHOW(copy(v, {}, 0, {host, 64, 16, 8}, {3, 2, 1}, IN, {2, 1, 0}, {8, 3, 2}));
    SHOW(copy(0, d, v, {}, {7, 4, 1}, cudaMemcpyDefault)), print("box", 28);
    for (auto attribute : {cudaDevAttrMaxTexture2DHeight, cudaDevAttrMaxTexture3DDepthAlt, cudaDevAttrMaxSurface1DWidth,
                           cudaDevAttrMaxTexture1DLayeredLayers, cudaDevAttrMaxTexture2DLinearPitch}) {
        int value;
        cudaDeviceGetAttribute(&value, attribute, 0), SHOW(value);
    }
}

cudaTextureObject_t texture;
int create(cudaResourceDesc resource, int filters = 0, int as_float = 0)
{
    cudaTextureDesc description = {{}, (cudaTextureFilterMode)filters, (cudaTextureReadMode)as_float};
    return cudaCreateTextureObject(&texture, &resource, &description, nullptr);
}
cudaResourceDesc over(cudaArray_t array) { return {cudaResourceTypeArray, {{array}}}; }
cudaResourceDesc pitched(size_t width, size_t height, size_t pitch)
{
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {device, FLOAT, width, height, pitch};
    return resource;
}

__global__ void fetch(cudaTextureObject_t t, float *out)
{
    out[0] = tex1D<float>(t, 2.5f), out[1] = tex2D<float>(t, 2.5f, 1.5f), out[2] = tex3D<float>(t, 2.5f, 1.5f, 1.5f);
    out[3] = tex1DLayered<float>(t, 2.5f, 1), out[4] = tex2DLayered<float>(t, 2.5f, 1.5f, 1);
    out[5] = tex2DGrad<float>(t, 2.5f, 1.5f, {3, 0}, {0, 3});
}
__global__ void gather(cudaTextureObject_t t, float4 *out) { *out = tex2Dgather<float4>(t, 3, 2); }
__global__ void read_wide(cudaSurfaceObject_t s, float4 *out)
{
    out[0] = surf2Dread<float4>(s, 0, 1), out[1] = surf2Dread<float4>(s, 16, 2, cudaBoundaryModeClamp);
    out[2] = surf3Dread<float4>(s, 0, 1, 0, cudaBoundaryModeZero);
}

void objects()
{
    SHOW(create(pitched(32, 8, 32)));
    SHOW(create(pitched(8, 0, 32)));
    SHOW(create(over(filled(4, 0, 0, INT)), 1, 1));
    SHOW(create({(cudaResourceType)9}));
    SHOW(cudaDestroyTextureObject(texture));
    SHOW(cudaDestroyTextureObject(texture));
    for (cudaArray_t array : {filled(0, 0), filled(4, 0), filled(4, 2), filled(0, 2, cudaArrayLayered), filled(4, 2, cudaArrayLayered)})
        create(over(array)), fetch<<<1, 1>>>(texture, device), print("each fetch", 6);
    create(over(filled(4, 0, cudaArrayTextureGather, CHAR)), 0, 1), gather<<<1, 1>>>(texture, (float4 *)device), print("gather", 4);
    cudaSurfaceObject_t surface;
    cudaResourceDesc resource = over(filled(4, 0, cudaArraySurfaceLoadStore));
    cudaCreateSurfaceObject(&surface, &resource), read_wide<<<1, 1>>>(surface, (float4 *)device), print("wide", 12);
}

CUtensorMap map;
int encode(int type, cuuint32_t step = 1, int swizzle = 0, int promotion = 0)
{
    cuuint64_t extent = 8, stride = 0;
    cuuint32_t box = 8;
    return cuTensorMapEncodeTiled(&map, (CUtensorMapDataType)type, 1, device, &extent, &stride, &box, &step, {},
                                  (CUtensorMapSwizzle)swizzle, (CUtensorMapL2promotion)promotion, {});
}

__global__ void load_box(const __grid_constant__ CUtensorMap map, float *out)
{
    __shared__ alignas(128) float tile[8];
    __shared__ unsigned long long barrier;
    unsigned at = __cvta_generic_to_shared(&barrier), to = __cvta_generic_to_shared(tile), done = 0;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 32;"
                 "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2, {0}], [%0];"
                 :: "r"(at), "r"(to), "l"(&map) : "memory");
    for (int i = 0; i < 1000 && !done; i++)
        asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}"
                     : "=r"(done) : "r"(at) : "memory");
    for (int i = 0; i < 8 && done; i++) out[i] = tile[i];
}

void tensor_maps()
{
    SHOW(encode(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 0));
    SHOW(encode(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 1, 128));
    SHOW(encode(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 1, 0, 9));
    const char *name;
    cuGetErrorName((CUresult)encode(99), &name), puts(name);
    unsigned bits[] = {0x3f800fff, 0x3f801000, 0x3f801001, 0x3f803000, 0xbf801000, 0x7f7fffff, 0xffc12345, 0x00001234};
    cudaMemcpy(device, bits, sizeof bits, IN);
    encode(CU_TENSOR_MAP_DATA_TYPE_TFLOAT32), load_box<<<1, 1>>>(map, device), print("tf32", 8);
}

__global__ void ranks(float *out) { out[blockIdx.x] = __clusterRelativeBlockRank(); }

void launches()
{
    void *arguments[] = {&device};
    SHOW(cudaLaunchCooperativeKernel((void *)ranks, 1, 32, arguments, 1 << 16));
    cudaLaunchAttribute no_cluster = {cudaLaunchAttributeClusterDimension};
    cudaLaunchConfig_t configuration = {4, 1, 0, 0, &no_cluster, 1};
    SHOW(cudaLaunchKernelEx(&configuration, ranks, device)), print("ranks", 4);
    cudaFuncSetAttribute(ranks, cudaFuncAttributeRequiredClusterWidth, 2);
    cudaFuncSetAttribute(ranks, cudaFuncAttributeRequiredClusterHeight, 1);
    cudaFuncSetAttribute(ranks, cudaFuncAttributeRequiredClusterDepth, 1);
    ranks<<<4, 1>>>(device), SHOW(cudaPeekAtLastError()), print("ranks", 4);
}

int main()
{
    for (int i = 0; i < 512; i++) host[i] = (i + 1) / 3.0f;
    cudaMalloc(&device, sizeof host);
    arrays_and_copies(), objects(), tensor_maps(), launches();
}
