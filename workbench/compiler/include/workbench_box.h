// Spells what a CuTe TiledCopy expects of its tensor map as the extents of an array type, for DWARF to record:
// [rank][bits per element][swizzle bits + 1], then the five sides of the box, the contiguous one first.
// It comes before CuTe's headers, and finds their functions through the arguments.
#pragma once
namespace __wb {
template <int, class> void size();
template <class _Tp> _Tp __plain(_Tp);
template <class _Tp> _Tp& __some();
template <class _Tp> using __bare = decltype(__plain(__some<_Tp>()));
template <class> using __void = void;
template <class _Copy, class = void> struct __box { using type = char; };

template <class _Copy> struct __box<_Copy, __void<typename _Copy::AuxParams::TmaGmemBasis>> {
    using _Basis = __bare<typename _Copy::AuxParams::TmaGmemBasis>;
    using _Swizzle = __bare<typename _Copy::AuxParams::TmaSwizzle>;
    static constexpr int __rank = _Basis::rank;
    static constexpr int __bits = decltype(size(typename _Copy::SrcLayout{}) / size(_Basis{}))::value;
    template <int _Axis> static constexpr int __side = decltype(size<(_Axis < __rank ? _Axis : 0)>(_Basis{}))::value;
    using type = char[__rank][__bits][_Swizzle::num_bits + 1]
                     [__side<0>][__side<1>][__side<2>][__side<3>][__side<4>];
};
}
