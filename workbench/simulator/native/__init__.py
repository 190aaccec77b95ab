"""A small subset of Python that compiles to machine code through llvmlite. The simulator's core is written in it.

Every value is a 64-bit integer that wraps, or a pointer: to a `Struct`, or to the first item of an `Array`.
`typing.cast` converts between them. Statements are assignment, `if`, `while`, `for` over `range` or `lanes`, `break`,
`continue` and `return`. Upper-case globals are constants. Nothing is bounds-checked and nothing raises.
"""

from .language import (
    U8,
    U16,
    U32,
    Array,
    Struct,
    below,
    calloc,
    free,
    inline,
    invoke,
    lanes,
    lowest,
    memcpy,
    memset,
    outline,
    popcount,
    size_of,
)

__all__ = [
    "U8", "U16", "U32", "Array", "Struct", "below", "calloc", "free", "inline", "invoke", "lanes", "lowest", "memcpy",
    "memset", "outline", "popcount", "size_of",
]  # fmt: skip
