// C = A Bt' for 64 x k and 32 x k, in CuTe: with Ampere's instructions, and with Hopper's.
#include <cute/tensor.hpp>
#include <cutlass/arch/barrier.h>

using namespace cute;

template <int rows> using Staged = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, Shape<Int<rows>, _64>{}));
template <int rows> __device__ auto tiles(const half_t* p, int k) {
    auto whole = make_tensor(make_gmem_ptr(p), make_shape(Int<rows>{}, k), LayoutRight{});
    return local_tile(whole, Shape<Int<rows>, _64>{}, make_coord(0, _));
}
__device__ auto output(float* c) { return make_tensor(make_gmem_ptr(c), Shape<_64, _32>{}, LayoutRight{}); }

__global__ void ampere(const __half* a, const __half* bt, float* c, int k) {
    __shared__ alignas(1024) half_t a_storage[64 * 64], b_storage[32 * 64];
    auto a_tile = make_tensor(make_smem_ptr(a_storage), Staged<64>{});
    auto b_tile = make_tensor(make_smem_ptr(b_storage), Staged<32>{});
    auto fetch = make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEALWAYS<uint128_t>, half_t>{},
                                 Layout<Shape<_16, _8>, Stride<_8, _1>>{}, Layout<Shape<_1, _8>>{});
    auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{}, Tile<_32, _32, _16>{});
    auto read_a = make_tiled_copy_A(Copy_Atom<SM75_U32x4_LDSM_N, half_t>{}, mma);
    auto read_b = make_tiled_copy_B(Copy_Atom<SM75_U32x4_LDSM_N, half_t>{}, mma);
    auto my_fetch = fetch.get_slice(threadIdx.x);
    auto mine = mma.get_slice(threadIdx.x);
    auto left = mine.partition_fragment_A(a_tile);
    auto right = mine.partition_fragment_B(b_tile);
    auto sum = mine.partition_fragment_C(output(c));
    clear(sum);
    for (int step = 0; step < k / 64; ++step) {
        copy(fetch, my_fetch.partition_S(tiles<64>((const half_t*)a, k)(_, _, step)), my_fetch.partition_D(a_tile));
        copy(fetch, my_fetch.partition_S(tiles<32>((const half_t*)bt, k)(_, _, step)), my_fetch.partition_D(b_tile));
        cp_async_fence();
        cp_async_wait<0>();
        __syncthreads();
        copy(read_a, read_a.get_slice(threadIdx.x).partition_S(a_tile), read_a.get_slice(threadIdx.x).retile_D(left));
        copy(read_b, read_b.get_slice(threadIdx.x).partition_S(b_tile), read_b.get_slice(threadIdx.x).retile_D(right));
        gemm(mma, left, right, sum);
        __syncthreads();
    }
    copy(sum, mine.partition_C(output(c)));
}

using Matrix = decltype(make_tensor(make_gmem_ptr<half_t>(nullptr), make_shape(0, 0), LayoutRight{}));
template <int rows> using Loader = decltype(make_tma_copy(SM90_TMA_LOAD{}, Matrix{}, Staged<rows>{}));

template <int rows, class Target>
__device__ void load(const Loader<rows>& loader, int k, int step, Target tile, uint64_t& full) {
    auto box = local_tile(loader.get_tma_tensor(make_shape(rows, k)), Shape<Int<rows>, _64>{}, make_coord(0, step));
    copy(loader.with(full), loader.get_slice(0).partition_S(box), loader.get_slice(0).partition_D(tile));
}

__global__ void hopper(const __grid_constant__ Loader<64> a, const __grid_constant__ Loader<32> bt, float* c, int k) {
    using Full = cutlass::arch::ClusterTransactionBarrier;
    using Empty = cutlass::arch::ClusterBarrier;
    __shared__ alignas(1024) half_t a_storage[64 * 64], b_storage[32 * 64];
    __shared__ uint64_t full, empty;
    auto a_tile = make_tensor(make_smem_ptr(a_storage), Staged<64>{});
    auto b_tile = make_tensor(make_smem_ptr(b_storage), Staged<32>{});
    bool leader = threadIdx.x < 32 && elect_one_sync();
    if (leader) {
        prefetch_tma_descriptor(a.get_tma_descriptor());
        Full::init(&full, 1);
        Empty::init(&empty, 128);
        cutlass::arch::fence_barrier_init();
    }
    __syncthreads();
    auto mma = make_tiled_mma(SM90_64x32x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>{});
    auto mine = mma.get_slice(threadIdx.x);
    auto sum = mine.partition_fragment_C(output(c));
    clear(sum);
    for (int step = 0; step < k / 64; ++step) {
        if (leader) {
            Empty::wait(&empty, step % 2 ^ 1);
            Full::arrive_and_expect_tx(&full, sizeof(a_storage) + sizeof(b_storage));
            load<64>(a, k, step, a_tile, full);
            load<32>(bt, k, step, b_tile, full);
        }
        Full::wait(&full, step % 2);
        warpgroup_fence_operand(sum);
        warpgroup_arrive();
        gemm(mma, mine.make_fragment_A(mine.partition_A(a_tile)), mine.make_fragment_B(mine.partition_B(b_tile)), sum);
        warpgroup_commit_batch();
        warpgroup_wait<0>();
        warpgroup_fence_operand(sum);
        Empty::arrive(&empty);
    }
    copy(sum, mine.partition_C(output(c)));
}
