// The small parts of <algorithm> and <utility> that kernels use; libcu++'s take a second to compile.
#pragma once
namespace __wb_std {
template <class _Tp> constexpr const _Tp& min(const _Tp& __a, const _Tp& __b) { return __b < __a ? __b : __a; }
template <class _Tp> constexpr const _Tp& max(const _Tp& __a, const _Tp& __b) { return __a < __b ? __b : __a; }
template <class _Tp> constexpr const _Tp& clamp(const _Tp& __value, const _Tp& __low, const _Tp& __high) {
    return __value < __low ? __low : __high < __value ? __high : __value;
}
template <class _Tp> void swap(_Tp& __a, _Tp& __b) {
    _Tp __old = __a;
    __a = __b;
    __b = __old;
}
}
