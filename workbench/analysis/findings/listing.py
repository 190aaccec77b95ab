"""What the compiler knows of a kernel, so that reports can use the user's own names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Declared(NamedTuple):
    name: str
    shape: tuple[int, ...]  # () for a scalar; the first extent is 0 for `extern __shared__`
    itemsize: int
    dtype: np.dtype | None = None


@dataclass(frozen=True)
class Listing:
    kernel_name: str
    source_text: str
    variables: Mapping[str, Declared] = field(default_factory=dict)  # by PTX symbol; any may be missing
    local_arrays: Sequence[Declared] = ()
