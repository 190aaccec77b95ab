"""A small subset of Python that compiles to machine code through llvmlite. The simulator's core is written in it.

Every value is a 64-bit integer that wraps, or a pointer: to a `Struct`, or to the first item of an `Array`.
`typing.cast` converts between them. Statements are assignment, `if`, `while`, `for` over `range` or `lanes`, `break`,
`continue` and `return`. Upper-case globals are constants. What is accepted means what it means in Python; the rest is a
`SyntaxError`. Nothing raises at run time, where an index is never negative, and accesses are checked only in a process
that has AddressSanitizer loaded.
"""

from .language import (
    U8,
    U16,
    U32,
    Array,
    Embedded,
    Struct,
    add_floats,
    below,
    calloc,
    free,
    highest,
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
    "U8", "U16", "U32", "Array", "Embedded", "Struct", "add_floats", "below", "calloc", "free", "highest", "inline",
    "invoke", "lanes", "lowest", "memcpy", "memset", "outline", "popcount", "size_of",
]  # fmt: skip
