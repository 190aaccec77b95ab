"""Lets CuTe compile beside a libcu++ that is newer than it is. The installed files are left as they are."""

import re
from collections.abc import Sequence
from pathlib import Path

_TUPLE_HEADERS = (
    *(f"cute/container/{name}.hpp" for name in ("array", "array_subbyte", "tuple", "type_list")),
    "cute/numeric/arithmetic_tuple.hpp",
)
_VARIADIC_TUPLE_TRAIT = re.compile(r"class\.\.\. _Tp>(?=\s+struct tuple_\w+;)")  # not a specialisation
_SEQUENCE_GET = re.compile(r"\bget(?=\(integer_sequence<)")


def mended_headers(folders: Sequence[Path]) -> dict[str, str]:
    """Headers for NVRTC to take in place of those in the folders."""

    def read(name: str) -> str:
        return next((path.read_text("latin-1") for folder in folders if (path := folder / name).is_file()), "")

    # CuTe declares std::tuple_size as variadic, as libcu++ once did; and libcu++ has since gained CuTe's `get`.
    mends = [("cuda/std/__utility/integer_sequence.h", _SEQUENCE_GET, "__get_of_sequence")]
    if not _VARIADIC_TUPLE_TRAIT.search(read("cuda/std/__tuple_dir/structured_bindings.h")):
        mends += [(name, _VARIADIC_TUPLE_TRAIT, "class _Tp>") for name in _TUPLE_HEADERS]
    mended = {name: pattern.subn(replacement, read(name)) for name, pattern, replacement in mends}
    return {name: text for name, (text, changes) in mended.items() if changes}
