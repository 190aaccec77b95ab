"""What a GPU made of each statement: a digest of all its results, and the first of them in full."""

import hashlib
import lzma
from pathlib import Path
from typing import NamedTuple

import numpy as np
from statements import Statement, plane_count

PATH = Path(__file__).with_name("recording.txt.xz")
KEPT = 128  # enough to show most faults; approximate forms keep everything


class Recorded(NamedTuple):
    digest: str
    first: np.ndarray  # uint32[plane][sample]


def digest(planes):
    return hashlib.sha256(planes.astype("<u4").tobytes()).hexdigest()[:16]


def save(path, device, results, kept=KEPT):
    lines = [device]
    for statement, planes in results.items():
        first = planes if statement.is_approximate else planes[:, :kept]
        lines.append(f"{statement}\t{digest(planes)}\t{first.astype('<u4').tobytes().hex()}")
    Path(path).write_bytes(lzma.compress("\n".join(lines).encode()))


def load(path=PATH):
    recorded = {}
    for line in lzma.decompress(Path(path).read_bytes()).decode().splitlines()[1:]:
        text, checksum, words = line.split("\t")
        statement = Statement(text)
        planes = np.frombuffer(bytes.fromhex(words), "<u4").reshape(sum(map(plane_count, statement.outputs)), -1)
        recorded[statement] = Recorded(checksum, planes)
    return recorded
