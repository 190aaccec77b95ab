// What the kernels of a PyTorch extension use of its headers. An accessor is passed as a struct of three fields.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define C10_WARP_SIZE 32
#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#ifndef CUDA_KERNEL_LOOP
#define CUDA_KERNEL_LOOP(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
#endif

namespace c10 {
using Half = __half;
using BFloat16 = __nv_bfloat16;
}

namespace at {
using namespace c10;

template <class _Tp> struct __widened { using type = _Tp; };
template <> struct __widened<Half> { using type = float; };
template <> struct __widened<BFloat16> { using type = float; };
template <class _Tp> using opmath_type = typename __widened<_Tp>::type;
template <class _Tp, bool> using acc_type = opmath_type<_Tp>;

template <class _Tp> struct DefaultPtrTraits {};
template <class _Tp> struct RestrictPtrTraits {};

template <class _Tp, size_t _Rank, class _Index> struct __slice {
    _Tp* data;
    const _Index *sizes, *strides;
    _Index size(int __axis) const { return sizes[__axis]; }
    _Index stride(int __axis) const { return strides[__axis]; }
    decltype(auto) operator[](_Index __i) const {
        if constexpr (_Rank == 1) return data[__i * *strides];
        else return __slice<_Tp, _Rank - 1, _Index>{data + __i * *strides, sizes + 1, strides + 1};
    }
};

template <class _Tp, size_t _Rank, template <class> class = DefaultPtrTraits, class _Index = long long>
struct GenericPackedTensorAccessor {
    _Tp* data_;
    _Index sizes_[_Rank], strides_[_Rank];
    _Tp* data() const { return data_; }
    _Index size(int __axis) const { return sizes_[__axis]; }
    _Index stride(int __axis) const { return strides_[__axis]; }
    decltype(auto) operator[](_Index __i) const { return __slice<_Tp, _Rank, _Index>{data_, sizes_, strides_}[__i]; }
};
template <class _Tp, size_t _Rank, template <class> class _Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<_Tp, _Rank, _Traits, int>;
template <class _Tp, size_t _Rank, template <class> class _Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<_Tp, _Rank, _Traits, long long>;
template <class _Tp, size_t _Rank, template <class> class _Traits = DefaultPtrTraits, class _Index = long long>
using PackedTensorAccessor = GenericPackedTensorAccessor<_Tp, _Rank, _Traits, _Index>;
}

namespace torch {
using namespace at;
}
