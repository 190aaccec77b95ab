"""The driver's `cuLaunchKernelEx`, which CuPy does not wrap."""

import ctypes
import struct
from collections.abc import Callable

from ...simulator.job import Dim3
from . import discovery

_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4  # CU_LAUNCH_ATTRIBUTE_*
_ATTRIBUTE = struct.Struct("<i4x3I52x")  # CUlaunchAttribute
_CONFIGURATION = struct.Struct("<7I4xQQI4x")  # CUlaunchConfig


def cluster_launcher(cluster: Dim3, is_cooperative: bool = False) -> Callable[..., None]:
    """A function like CuPy's `launchKernel`."""
    packed = _ATTRIBUTE.pack(_CLUSTER_DIMENSION, *cluster) + _ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0)
    attributes, launch_with = ctypes.create_string_buffer(packed), discovery.driver().cuLaunchKernelEx

    def launch(function: int, *rest: int) -> None:
        *sizes, stream, parameters, _ = rest
        configuration = _CONFIGURATION.pack(*sizes, stream, ctypes.addressof(attributes), 1 + is_cooperative)
        if status := launch_with(configuration, ctypes.c_void_p(function), ctypes.c_void_p(parameters), None):
            raise discovery.cuda().driver.CUDADriverError(status)

    return launch
