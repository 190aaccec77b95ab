// Follows each declaration that has no initialiser. With its address taken, the variable stays in memory, where the
// simulator can see that it is unset. A class with a constructor may already have been given a value.
namespace __wb {
template <class _Tp>
__device__ __forceinline__ void __unset(_Tp& __variable) {
    if (__has_trivial_constructor(_Tp)) asm volatile("prefetchu.L1 [%0];" ::"l"(&(const volatile char&)__variable));
}
}
