"""What the model knows of a GPU: one file for each, as calibration.py writes it."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ...errors import ArgumentError

FOLDER = Path(__file__).with_name("gpus")
DEFAULT = "H200"


@dataclass(frozen=True)
class Rates:
    """All costs are in clock cycles of one multiprocessor, while every multiprocessor does the same."""

    name: str
    arch: str
    multiprocessors: int
    clock_khz: int
    l2_bytes: int  # that it holds for all multiprocessors alike, which is less than its size
    pipes: dict[str, float]  # for a warp's instruction; for the tensor cores, 2,048 half-precision multiply-adds
    latencies: dict[str, float]  # from an instruction to its result
    wavefront: float  # one pass through L1 or shared memory
    load_sector: float  # 32 bytes from L2
    load_line: float  # a request to L2, for any part of 128 bytes
    store_sector: float
    store_line: float
    lone_load_sector: float  # the same, for a multiprocessor that has L2 to itself
    lone_store_sector: float
    dram_byte: float
    dram_line: float  # a visit to DRAM, for any part of 128 bytes
    atomic: float  # an update of one sector in L2
    hot_slice: float  # the same, when all multiprocessors update the same 512 bytes
    hot_integer: float  # and when they all update the same integer
    hot_float: float
    swap: float  # a wavefront of a shared atomic that is a compare-and-swap loop, as for floats
    swap_retry: float  # each further lane of it that wants the same address
    launch: float  # an empty launch, between two CUDA events
    block_start: float  # the least time from one block's start to the next's
    block_turnover: float  # from one block's end to the start of the one that takes its place
    overlap: float  # the exponent by which limits add up: 1 is a sum, and infinity the largest alone

    def milliseconds(self, cycles: float) -> float:
        return float(cycles / self.clock_khz)


def known() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.json"))


def rates_of(gpu: str | PathLike[str]) -> Rates:
    """Of a GPU that comes with the package, by its name, or from a file of the user's."""
    if isinstance(gpu, str) and (name := gpu.upper().removeprefix("NVIDIA ")) in known():
        gpu = FOLDER / f"{name}.json"
    remedy = 'run `python -m workbench calibrate` on it, and pass the file that it writes: gpu="T4.json"'
    if not isinstance(gpu, str | PathLike) or not Path(gpu).is_file():
        raise ArgumentError(f"There are figures for {', '.join(known())}, not for {gpu!r}. For another GPU, {remedy}.")
    try:
        return Rates(**json.loads(Path(gpu).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ArgumentError(f"{gpu} does not hold a GPU's figures ({error}). To get them, {remedy}.") from None
