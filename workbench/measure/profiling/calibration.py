"""Measure the model's constants on the GPU at hand, with the kernels of microbenchmarks.cu."""

import json
import math
import re
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from ...api import settings
from ...api.kernel import Launch
from ...api.loading import load
from ...devices.facts import Card
from ...errors import WorkbenchError
from .. import stopwatch
from .rates import Rates

_PIPES = {
    "FP32": "Fp32", "FP64": "Fp64", "FP16": "Fp16", "integer": "Integer", "integer multiply": "Multiply",
    "special functions": "Special", "conversions": "Convert", "shuffle": "Shuffle", "tensor cores": "Tensor",
}  # fmt: skip
_MEMORY_BYTES, _STREAMED_BYTES = 1 << 30, 1 << 28
_BLOCK_WARPS = 8


def calibrate(path: str | None = None) -> Path:
    """Write the GPU's figures to a file, named after it unless a `path` is given."""
    if (card := settings.active_gpu()) is None:
        raise WorkbenchError("Calibrating measures a GPU, and none is in use here.")
    with settings.use(check=False):
        rates = _Bench(card).rates()
    file = Path(path or f"{rates.name.replace(' ', '-')}.json")
    rounded = json.loads(json.dumps(asdict(rates)), parse_float=lambda text: float(f"{float(text):.4g}"))
    file.write_text(json.dumps(rounded, indent=1) + "\n")
    return file


def _short_name(card: Card) -> str:
    """Without its maker or its memory: "H100", "RTX 4090"."""
    return re.sub(r"^(NVIDIA |Tesla |GeForce )+| \d+GB.*", "", card.name)


class _Bench:
    """Each method gives the cycles that one multiprocessor spends on one unit of work."""

    def __init__(self, card: Card) -> None:
        self.card, self.kernels = card, load(Path(__file__).with_name("microbenchmarks.cu"))
        self.memory = import_module("cupy").zeros(_MEMORY_BYTES, "int8")
        self.warps, self.launch = card.limits.warps, 0.0
        self.full = (card.multiprocessors * self.warps // _BLOCK_WARPS, 32 * _BLOCK_WARPS)
        self.launch = self.cycles(self.kernels.nothing[1, 32])

    def rates(self) -> Rates:
        card, cached = self.card, self.card.l2_bytes // 8
        pipes = {pipe: self.throughput(op) for pipe, op in _PIPES.items()}
        # Only Hopper's warp-group instructions reach the full rate of its tensor cores, and cuBLAS uses them.
        tflops = stopwatch.tensor_core_tflops(0)
        by_library = 4096 * card.multiprocessors * card.clock_khz / (1e9 * tflops) if tflops else math.inf
        pipes["warp groups"] = min(by_library, pipes["tensor cores"])
        step = self.latency("Fp32")  # a chase has two to four such instructions between its loads
        latencies = {
            "other": self.latency("Special"),
            "shuffle": self.latency("Shuffle"),
            "barrier": self.latency("Barrier", 32 * _BLOCK_WARPS),
            "shared": self.chase("Load", 128, 0, shared=True) - 2 * step,
            "L1": self.chase("LoadL1", 128, 0) - 4 * step,
            "L2": self.chase("LoadL2", 1 << 15, 33 * 128) - 4 * step,
            "DRAM": self.chase("LoadL2", 1 << 27, 33 * 128, steps=4000) - 4 * step,
        }
        reread = self.kernels.reread.specialize("LoadL1", "false")[self.full]
        swap = self.scatter("AddFloat", 16384, 32, shared=True)
        return Rates(
            _short_name(card), card.arch, card.multiprocessors,
            card.clock_khz, self.capacity(), pipes=pipes, latencies=latencies,
            wavefront=self.cycles(reread, self.memory, 4, 0, 1024) / (self.warps * 1024),
            overlap=self.overlap(),
            dram_byte=self.copy(),
            dram_line=self.scatter("LoadL2", _MEMORY_BYTES, 1) / 32,
            load_sector=self.scatter("LoadL2", cached, 32, stride=32) / 32,
            load_line=self.scatter("LoadL2", cached, 1) / 32,
            store_sector=self.scatter("Store", cached, 32, steps=1024) / 4,
            store_line=self.scatter("Store", cached, 1) / 32,
            lone_load_sector=self.scatter("LoadL2", 1 << 20, 32, stride=32, steps=1024, blocks=1) / 32,
            lone_store_sector=self.scatter("Store", 1 << 20, 32, steps=1024, blocks=1) / 4,
            atomic=self.scatter("AddInteger", cached, 1, steps=32) / 32,
            hot_slice=self.scatter("AddInteger", 128, 32, steps=32) / 4 / card.multiprocessors,
            hot_integer=self.scatter("AddInteger", 4, 1, steps=4) / 32 / card.multiprocessors,
            hot_float=self.scatter("AddFloat", 4, 1, steps=4) / 32 / card.multiprocessors,
            swap=swap,
            swap_retry=max(self.scatter("AddFloat", 4, 1, shared=True) - 32 * swap, 0) / 31,
            launch=self.launch,
            block_start=self.blocks(0),
            block_turnover=self.blocks(card.limits.shared_per_block),
        )  # fmt: skip

    def cycles(self, launch: Launch, *args: Any) -> float:
        staged = launch._stage(*args)
        return median(stopwatch.milliseconds(staged.fire, staged.stream)) * self.card.clock_khz - self.launch

    def throughput(self, op: str, steps: int = 8192) -> float:
        launch = self.kernels.compute.specialize(op, 4)[self.full]
        return self.cycles(launch, self.memory, steps) / (self.warps * steps)

    def latency(self, op: str, threads: int = 32, steps: int = 8192) -> float:
        launch = self.kernels.compute.specialize(op, 1)[1, threads]
        return self.cycles(launch, self.memory, steps) / steps

    def chase(self, access: str, size: int, hop: int, steps: int = 20000, shared: bool = False) -> float:
        launch = self.kernels.chase.specialize(access, str(shared).lower())[1, 32]
        return self.cycles(launch, self.memory, size, hop, steps) / steps

    def scatter(
        self,
        access: str,
        size: int,
        group: int,
        stride: int = 4,
        steps: int = 128,
        blocks: int = 0,
        shared: bool = False,
    ) -> float:
        """For a warp's request, whose lanes go in groups to random places among `size` bytes."""
        launch = self.kernels.scatter.specialize(access, str(shared).lower())[blocks or self.full[0], self.full[1]]
        apart, warps = group * stride, blocks * _BLOCK_WARPS or self.warps
        return self.cycles(launch, self.memory, size // apart, apart, group, stride, steps) / (warps * steps)

    def capacity(self) -> int:
        """Random loads from twice L2's size miss it in the share that it cannot hold."""
        size = 2 * self.card.l2_bytes
        missed = self.scatter("LoadL2", size, 32, steps=2048) / self.scatter("LoadL2", _MEMORY_BYTES, 32, steps=2048)
        return int(size * np.clip(1 - missed, 0.2, 0.5))

    def blocks(self, shared_bytes: int, each: int = 500) -> float:
        return self.cycles(self.kernels.nothing[each * self.card.multiprocessors, 256, shared_bytes]) / each

    def stream(self, blocks: int, threads: int, writes: bool = False) -> float:
        source, target = self.memory.view("uint32").reshape(2, -1)
        return self.cycles(self.kernels.stream[blocks, threads], source, target, _STREAMED_BYTES // 16, writes)

    def copy(self) -> float:
        return self.stream(_STREAMED_BYTES // 16 // 256, 256, True) / (2 * _STREAMED_BYTES / self.card.multiprocessors)

    def overlap(self) -> float:
        """Few warps wait for DRAM and many fill it. The exponent is the one that best fits the bend in between."""
        warps = np.array([2, *range(4, self.warps + 1, 4)])
        times = np.array([self.stream(self.card.multiprocessors * int(each) // 2, 64) for each in warps])
        waiting, moving, exponents = times[0] * warps[0] / warps, times.min(), np.arange(1, 8, 0.05)
        errors = [np.abs(np.log((waiting**p + moving**p) ** (1 / p) / times)).sum() for p in exponents]
        return float(exponents[np.argmin(errors)])
