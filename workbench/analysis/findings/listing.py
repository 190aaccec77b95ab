"""What the compiler knows of a kernel, so that reports can use the user's own names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from ...compiler import Program
from ...compiler.debug_build import Local


class Declared(NamedTuple):
    name: str
    shape: tuple[int, ...]  # () for a scalar; the first extent is 0 for `extern __shared__`
    itemsize: int
    dtype: np.dtype | None = None


class Header(NamedTuple):
    name: str
    text: str


@dataclass(frozen=True)
class Listing:
    kernel_name: str
    source_text: str
    variables: Mapping[str, Declared] = field(default_factory=dict)  # by PTX symbol; any may be missing
    local_arrays: Sequence[Declared] = ()
    source_name: str | None = None  # the `.file` of the cell; without one, the source is the PTX itself
    headers: Mapping[str, Header] = field(default_factory=dict)  # the user's own, by `.file`
    program: Program | None = None  # for its -G build
    locals: Mapping[str, Local] = field(default_factory=dict)  # by PTX symbol, if this is the listing of that build


def named_headers(paths_and_texts: Mapping[str, tuple[str, str]]) -> dict[str, Header]:
    """A header goes by its file name, unless another has the same."""
    uses = Counter(PurePosixPath(path).name for path, _ in paths_and_texts.values())
    return {
        file: Header(PurePosixPath(path).name if uses[PurePosixPath(path).name] == 1 else path, text)
        for file, (path, text) in paths_and_texts.items()
    }
