"""Kernel Workbench: write, run, see and debug CUDA kernels in Jupyter, with or without a GPU."""

from importlib import import_module
from typing import Any

from .errors import (
    ArgumentError,
    CompileError,
    Finding,
    KernelError,
    KernelWarning,
    LaunchError,
    Unsupported,
    WorkbenchError,
)

__all__ = [
    "ArgumentError", "Comparison", "CompileError", "Finding", "Kernel", "KernelError", "KernelWarning", "Launch",
    "LaunchError", "Module", "Profile", "Run", "Schedule", "Timing", "Timings", "Trace", "Unsupported",
    "WorkbenchError", "active_gpu", "assert_close", "compare", "compile", "layout", "load", "pointer", "run",
    "tensor_map", "threads", "tiles", "time", "tracing", "tune", "use",
]  # fmt: skip

# Each name is imported on first use, so that `%load_ext workbench` is instant.
_HOMES = {
    "Comparison": "analysis.comparing.comparison",
    "Kernel": "api.kernel",
    "Launch": "api.kernel",
    "Module": "api.module",
    "Profile": "measure.profiling.profile",
    "Run": "programs.run",
    "Schedule": "analysis.layouts.schedule",
    "Timing": "measure.timing",
    "Timings": "measure.timing",
    "Trace": "analysis.trace",
    "active_gpu": "api.settings",
    "assert_close": "analysis.comparing.comparison",
    "compare": "analysis.comparing.comparison",
    "compile": "api.module",
    "layout": "analysis.layouts.layout",
    "load": "api.loading",
    "load_ipython_extension": "notebook.magics",
    "pointer": "arguments.pointers",
    "run": "programs.run",
    "tensor_map": "arguments.tensor_maps",
    "threads": "api.indexing",
    "tiles": "analysis.layouts.tiles",
    "time": "measure.timing",
    "tracing": "api.settings",
    "tune": "measure.tuning",
    "use": "api.settings",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__
