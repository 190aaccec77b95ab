"""What NVRTC lacks of the usual headers. Only what a cell names is supplied, so a plain kernel pays for nothing."""

import platform
import re
import sys
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from .toolchain import toolchain

# Made of definitions that can each stand alone.
_C_HEADERS = ("stdint.h", "limits.h", "float.h", "math.h", "stdlib.h", "workbench_blas.h", "workbench_bsd.h")
_ALIASES = {
    "stdint.h": "cstdint inttypes.h cinttypes",
    "limits.h": "climits",
    "float.h": "cfloat",
    "math.h": "cmath",
    "stdlib.h": "cstdlib stddef.h cstddef sys/types.h",
}
_PLATFORM_MACROS = {"__NVCC__": 1} | (
    dict.fromkeys(["__linux__", "__linux", "__gnu_linux__", "__unix__", "__unix", f"__{platform.machine()}__"], 1)
    | {"__GNUC__": 11}
    if sys.platform == "linux"
    else {}
)
_STRING_OR_PLATFORM_MACRO = re.compile(rf'"[^"\n]*"|\b({"|".join(_PLATFORM_MACROS)})\b')
_BUILT_IN = "stdio.h cstdio assert.h cassert string.h cstring stdbool.h time.h ctime"

# Includes that are passed over: host libraries, and headers whose device parts NVRTC or `prelude` supplies.
_PASSED_OVER = re.compile(
    r"[a-z_]+"  # the C++ standard library
    r"|(stdio|assert|string|strings|stdbool|stdarg|time|ctype|errno|signal|locale|memory|malloc|unistd|fcntl|getopt"
    r"|dirent|pthread|omp|mpi|[wW]indows|conio|Python|[ixe]mmintrin|immintrin|nccl|nvml|nvrtc|nvToolsExt\w*|curand"
    r"|cu(blas|dnn|fft|sparse|solver|tensor)\w*|cuda_(runtime|runtime_api|profiler_api|gl_interop)|cudaTypedefs"
    r"|device_(launch_parameters|functions|atomic_functions)|math_functions|helper_(cuda|functions|timer|string))\.h"
    r"|(bits|sys|torch|ATen|c10|THC|pybind11|nanobind|nvtx3|opencv2|GL|gtest|cub/device|cutlass/util|thrust)/.*"
    r"|cub/cub\.cuh"
)

# A header, and the words that call for it even where it is not included.
_IMPLIED = {
    "cuda_fp16.h": r"__half\w*|half2?|__\w+2half\w*",
    "cuda_bf16.h": r"(__)?nv_bfloat162?|__\w+2bfloat16\w*",
    "cuda_fp8.h": r"__nv_fp8\w+",
    "cuda.h": r"CUtensorMap",
    "cuComplex.h": r"cu(Float|Double)?Complex",
    "workbench_fft.h": r"cufft(Double)?(Real|Complex)",
    "math_constants.h": r"CUDART_(?!VERSION)\w+",
}
_DRIVER_NAME = re.compile(r"CU[a-z]\w+|CU_[A-Z0-9_]+")
_TORCH = re.compile(
    r"\b(at|c10|torch)::(Half|BFloat16|\w*PackedTensorAccessor|acc_type|opmath_type)"
    r"|\b(C10_(WARP_SIZE|HOST_DEVICE|DEVICE|LAUNCH_BOUNDS_\d)|CUDA_KERNEL_(LOOP|ASSERT))\b"
)

# Where the members of `std` come from: a header and a namespace, and their names.
_STD = {
    ("workbench_algorithm.h", "__wb_std"): r"min|max|clamp|swap",
    ("cuda/std/limits", "cuda::std"): r"numeric_limits",
    ("cuda/std/type_traits", "cuda::std"): (
        r"is_\w+|(enable_if|conditional|decay|common_type|make_(un)?signed|underlying_type|invoke_result)(_t)?|void_t"
        r"|(remove|add)_(cv|cvref|const|volatile|pointer|extent)(_t)?|remove_reference_t|(true|false)_type"
        r"|(integral|bool)_constant|(conjunction|disjunction|negation|alignment_of)(_v)?"
    ),
    ("cuda/std/utility", "cuda::std"): r"pair|make_pair|declval|exchange|(make_)?(index|integer)_sequence",
    ("cuda/std/array", "cuda::std"): r"array",
    ("cuda/std/tuple", "cuda::std"): r"tuple|make_tuple|tie|get|tuple_(size|element)(_[tv])?",
    ("cuda/std/complex", "cuda::std"): r"complex|conj|polar|real|imag|arg|norm",
    ("cuda/std/functional", "cuda::std"): r"plus|minus|multiplies|divides|less|greater|equal_to",
    ("cuda/std/bit", "cuda::std"): r"bit_cast|popcount|count[lr]_(zero|one)|bit_(ceil|floor|width)|rot[lr]",
    ("cuda/std/cstddef", "cuda::std"): r"byte|nullptr_t",
    ("stdint.h", ""): r"u?int\w+_t",
    ("", ""): (
        r"size_t|ptrdiff_t|printf|memcpy|memset|malloc|free|l{0,2}abs|is(nan|inf|finite)|signbit|(a?(sin|cos|tan)h?"
        r"|atan2|exp(2|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?|[lt]gamma|ceil|floor|trunc|l{0,2}(round|rint)"
        r"|nearbyint|f(abs|min|max|mod|ma|dim)|remainder|copysign|nextafter|ldexp|frexp|modf|scalbn)f?"
    ),
}
_COMPLEX_MATHS = re.compile(r"abs|exp|log(10)?|pow|sqrt|a?(sin|cos|tan)h?")  # libcu++'s also take real numbers
_THRUST = {
    "pair.h": r"(make_)?pair",
    "tuple.h": r"(make_)?tuple|tie|get",
    "functional.h": r"plus|minus|multiplies|divides|m(in|ax)imum|less|greater|equal_to|negate|identity",
}
_THRUST_AS_LIBCUXX = r"complex|abs|arg|norm|conj|polar|exp|log|pow|sqrt|sin|cos|swap"  # Thrust's need a host compiler
_UNQUALIFIED_STD = {"swap", "clamp", "numeric_limits", "is_same", "is_same_v", "pair", "make_pair"}

_CUB_FOLDERS = {"Block": "block", "Warp": "warp", "Thread": "thread"}
_CUB_BASICS = ("cub/util_type.cuh", "cub/util_ptx.cuh", "cub/thread/thread_operators.cuh")


@cache
def supplied_headers() -> dict[str, str]:
    """Headers to hand to NVRTC, by name."""
    headers = {path.name: path.read_text("utf-8") for path in sorted(Path(__file__).with_name("include").glob("*.h"))}
    for name in _C_HEADERS:  # libcu++ and users define many of the same macros
        headers[name] = re.sub(r"(?m)^#define (\w+).*", r"#ifndef \1\n\g<0>\n#endif", headers[name])
    headers |= {alias: f"#include <{name}>\n" for name, aliases in _ALIASES.items() for alias in aliases.split()}
    return headers | dict.fromkeys(_BUILT_IN.split(), "")


def headers_for(words: Collection[str]) -> dict[str, str]:
    """Our small <cuda.h> gives way to NVIDIA's, which takes longer to read, if the code names more of the driver."""
    headers = dict(supplied_headers())
    if any(_DRIVER_NAME.fullmatch(word) and word not in headers["cuda.h"] for word in words):
        del headers["cuda.h"]
    return headers


def as_for_nvcc(text: str) -> str:
    """Rename the macros that tell the platform, so that the user's files see nvcc's and libraries see NVRTC's."""
    return _STRING_OR_PLATFORM_MACRO.sub(lambda match: "_W" + match[1][2:] if match[1] else match[0], text)


def platform_macros(text: str) -> str:
    """The definitions that a text needs after `as_for_nvcc`."""
    return "".join(f"#define {as_for_nvcc(name)} {value}\n" for name, value in _PLATFORM_MACROS.items() if name in text)


def is_passed_over(header: str) -> bool:
    return bool(_PASSED_OVER.fullmatch(header))


def prelude(words: Sequence[str], declared: Collection[str], included: Collection[str]) -> str:
    """What device code made of these words needs before it, given the names that it declares by itself."""
    wanted = set(words).difference(declared)
    code = " ".join(words).replace(" :: ", "::")
    lines = [definition for names, definition in _c_definitions() if names & wanted and names.isdisjoint(declared)]
    for header, pattern in _IMPLIED.items():
        if header not in included and any(map(re.compile(pattern).fullmatch, wanted - _variables(code))):
            lines.append(f"#include <{header}>")
    if any(match[0] not in declared for match in _TORCH.finditer(code)):
        lines.append("#include <workbench_torch.h>")
    if "cuda::std::complex" in code:
        lines.append("#include <cuda/std/complex>")
    lines += [
        f"#include <thrust/{name}>" for name, members in _THRUST.items() if re.search(rf"thrust::({members})", code)
    ]
    if "cupy/complex.cuh" not in included:  # which has its own
        for member in sorted(set(re.findall(rf"\bthrust::({_THRUST_AS_LIBCUXX})\b", code))):
            lines += ["#include <cuda/std/complex>", f"namespace thrust {{ using cuda::std::{member}; }}"]
    members = set(re.findall(r"(?<!cuda::)\bstd::(\w+)", code))
    if "using namespace std" in code:
        members |= wanted & _UNQUALIFIED_STD
    if "cub" in wanted:
        members.add("is_pointer")  # CUB 2.8's loads and stores use it without including it
    complex_maths = set(filter(_COMPLEX_MATHS.fullmatch, members)) if "complex" in members else set()
    lines += [line for member in sorted(members - complex_maths) for line in _std_member(member)]
    lines += [f"namespace std {{ using cuda::std::{member}; }}" for member in sorted(complex_maths)]
    if "cub" in wanted:
        lines += [f"#include <{header}>" for header in _cub_headers(wanted)]
    return "".join(f"{line}\n" for line in lines)


def _variables(code: str) -> set[str]:
    """`half` is more often a variable than a type."""
    return {"half"} if re.search(r"\b(int|unsigned|float|double|auto|size_t) half\b", code) else set()


@cache
def _c_definitions() -> list[tuple[set[str], str]]:
    """Each with the names that it defines, of which an enum has several."""
    pattern = r"(?m)^#ifndef (\w+)\n.*\n#endif|^typedef (?:enum \{([^}]*)\}|.*) (\w+);"
    found = (match for header in _C_HEADERS for match in re.finditer(pattern, supplied_headers()[header]))
    return [({match[1] or match[3], *re.findall(r"[A-Z]\w+", match[2] or "")}, match[0]) for match in found]


def _std_member(name: str) -> list[str]:
    for (header, namespace), pattern in _STD.items():
        if re.fullmatch(pattern, name):
            return [f"#include <{header}>"] * bool(header) + [f"namespace std {{ using {namespace}::{name}; }}"]
    return []


def _cub_headers(words: Collection[str]) -> list[str]:
    """All of <cub/cub.cuh> does not compile without a host compiler, so `BlockScan` brings just block_scan.cuh."""
    headers = list(_CUB_BASICS)
    for word in sorted(words):
        parts = re.findall(r"[A-Z][a-z]+", word) or word.title().split("_")[:2]  # BLOCK_LOAD_DIRECT
        if parts and parts[0] in _CUB_FOLDERS:
            stems = ("_".join(parts[:count]).lower() for count in range(len(parts), 1, -1))
            names = (f"cub/{_CUB_FOLDERS[parts[0]]}/{stem}.cuh" for stem in stems)
            headers += [n for n in names if any((folder / n).is_file() for folder in toolchain().header_folders)][:1]
    return list(dict.fromkeys(headers))
