"""The tutorials' speed charts: measured live on a GPU, and otherwise read from the benchmark's recorded.json."""

import json
from pathlib import Path

import numpy as np

import workbench as wb
from workbench.display import Displayable
from workbench.launch.settings import active_gpu
from workbench.launch.timing import Timing, Timings
from workbench.views.model import Note, Picture
from workbench.views.timings import bars

RECORDED = Path(__file__).with_name("recorded.json")


def on_gpu():
    return active_gpu() is not None


def random(*shape, dtype=np.float32):
    """Normally distributed values on the GPU."""
    import cupy

    # A prime number of values, repeated: this needs neither cuRAND nor a large transfer.
    values = np.random.default_rng().standard_normal(1_000_003, np.float32).astype(dtype)
    return cupy.resize(cupy.asarray(values), shape)


def integers(high, n, ordered=False):
    """`n` random int32 values below `high`, on the GPU."""
    import cupy

    values = cupy.asarray(np.random.default_rng().integers(high, size=n, dtype=np.int32))
    return cupy.sort(values) if ordered else values


class Contest(Displayable):
    """Functions that do one job, timed with `wb.time` on the arrays that `inputs()` makes on the GPU.

    `capability` is the compute capability that the kernels need exactly, such as 90.
    """

    def __init__(self, title, inputs, *, bytes=None, flops=None, capability=None):
        self._title, self._inputs, self._amounts = title, inputs, {"bytes": bytes, "flops": flops}
        self._labels, self._timings = [], {}
        gpu = active_gpu()
        self._why_recorded = None
        if gpu is None:
            self._why_recorded = "no GPU is in use here"
        elif capability and gpu.arch != f"sm_{capability}":
            self._why_recorded = f"these kernels do not run on the {gpu.name}"

    def library(self, label, function, torch=False):
        """Add a baseline, if it is installed. It gets CuPy arrays, or with `torch` tensors."""
        try:
            self._enter(label, function, _as_tensors if torch else tuple)
        except ImportError:
            pass

    def add(self, label, function):
        """Add a bar to the chart."""
        self._enter(label, function, tuple)

    def time(self, label, function):
        """Add a bar, and show the chart."""
        self.add(label, function)
        return self

    def _enter(self, label, function, convert):
        if label not in self._labels:
            self._labels.append(label)
        if self._why_recorded is None:
            try:
                # The arrays are made afresh each time, so that a notebook with many charts holds none of them.
                self._timings[label] = wb.time(function, *convert(self._inputs()), label=label, **self._amounts)
            except (MemoryError, wb.LaunchError) as error:
                if not isinstance(error, MemoryError) and not isinstance(error.__context__, MemoryError):
                    raise
                self._why_recorded = "this GPU has too little free memory"
        if self._why_recorded:
            self._timings = self._recorded()

    def _recorded(self):
        rows = json.loads(RECORDED.read_text(encoding="utf-8")).get(self._title, [])
        return {row["label"]: Timing(**row) for row in rows}

    def _picture(self):
        timings = Timings(self._timings[label] for label in self._labels if label in self._timings)
        if not timings:
            return None
        if self._why_recorded:
            notes = [Note(f"Recorded on {timings[0].device} by the benchmark, since {self._why_recorded}.", "warning")]
        else:
            notes = [Note(f"Measured just now on {timings[0].device}.")]
        if missing := [label for label in self._labels if label not in self._timings]:
            notes.append(Note(f"Not {'recorded' if self._why_recorded else 'installed'}: {'; '.join(missing)}."))
        return Picture(self._title, [[bars(timings)]], notes)

    def __repr__(self):
        """The same on every machine, so that nbval can compare it; but a gap in the recording shows."""
        gaps = [label for label in self._labels if label not in self._timings] if self._why_recorded else []
        return f"{self._title}: {'; '.join(self._labels)}" + (f"\nNot recorded: {'; '.join(gaps)}" if gaps else "")


def _as_tensors(arrays):
    import torch

    if not torch.cuda.is_available():
        raise ImportError("this PyTorch has no CUDA")
    return [torch.from_dlpack(array) if hasattr(array, "__dlpack__") else array for array in arrays]
