// DWARF has the members of a struct only if the code needs them, and a kernel may just pass a pointer on.
#pragma once
namespace __wb {
template <class _Tp, size_t = sizeof(_Tp)> __device__ void __describe(_Tp* __p, int) { _Tp* volatile __next = __p + 1; }
template <class _Tp> __device__ void __describe(const _Tp&, long) {}
}
