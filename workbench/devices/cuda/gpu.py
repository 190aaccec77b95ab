"""Running a call on a GPU, through CuPy."""

import ctypes
from contextlib import nullcontext
from typing import Any

from ...api import settings
from ...arguments.arrays import regions
from ...arguments.geometry import check_fit
from ...compiler import runs_on
from ...errors import ArgumentError
from .. import rehearsal
from ..call import Call
from ..printing import device_output
from . import discovery, faults, streams, transfers
from .loaded import LoadedFunction, LoadedProgram

_captured: set[LoadedFunction] = set()  # kept loaded, since nothing tells when a CUDA graph is done with them


def device_for(call: Call) -> int | None:
    """The GPU that this call is to run on, or None if it is to be simulated."""
    if settings.active_gpu() is None:
        return None
    faults.refuse_after_fault()
    names = (reference.name for reference in call.packed.references)
    with faults.explained(call.name):
        gpu = discovery.gpu(streams.common_device(call.name, names, call.packed.views))
    if runs_on(call.program.arch, gpu.arch):
        return gpu.index
    call.build.say_once(
        f"{call.name} runs in the simulator: it is built for {call.program.arch}, and the {gpu.name} is {gpu.arch}."
    )
    return None


class Staged:
    """A call that is checked and rehearsed, with its host arrays on the GPU: all but launched."""

    def __init__(self, call: Call, device: int, stream: int | None) -> None:
        self._call, self.device = call, device
        self._sent: faults.Sent | None = None
        self._allocations: list[Any] = []
        self.label = f"{call.name}{call.geometry}"
        self.has_host_arrays = any(view.host is not None for view in call.packed.views)
        with faults.explained(call.name), streams.on_device(device):
            self.residence = LoadedProgram.of(call.build, call.program, device)
            self.function = self.residence.function(call.compiled.entry)
            check_fit(call.name, call.geometry, call.compiled, self.function.static_shared, discovery.gpu(device).arch)
            self.stream, *self._other_streams = streams.streams_of(call.packed.views) if stream is None else [stream]
            self._is_capturing = streams.is_capturing(self.stream)
            if self._is_capturing and self.has_host_arrays:
                raise ArgumentError(f"{call.name}: a CUDA graph cannot capture host arrays. Pass device arrays.")
            for other in self._other_streams if not self._is_capturing else ():
                streams.order(other, self.stream)
            self.is_cleared = self._rehearse()
            if self.function.uses_variables:  # moving them waits for the whole GPU
                call.build.variables.move_to(self.residence)
            self.function.allow_shared(call.geometry.shared_bytes)
            self._addresses = self._upload()
            self._parameters, self._table = self._fill_parameters()
        references = zip(call.packed.references, self._addresses)
        self.outputs = [(address, each.view.nbytes) for each, address in references if not each.const]

    def run(self) -> None:
        """Launch, and wait only if there are host arrays to copy back or text to print."""
        prints = self.function.prints and not self._is_capturing
        with device_output() if prints else nullcontext():
            with faults.explained(self._call.name), streams.on_device(self.device):
                self._send()
            if prints or self.has_host_arrays:
                self.wait()
        if self.has_host_arrays:
            self.download()

    def fire(self) -> None:
        """Put the bare launch on the stream. Its GPU must be the current one."""
        driver, (grid, block, shared_bytes) = discovery.cuda().driver, self._call.geometry
        arguments = (self.function.handle, *grid, *block, shared_bytes, self.stream, ctypes.addressof(self._table))
        if self.function.is_cooperative:
            driver.launchCooperativeKernel(*arguments)
        else:
            driver.launchKernel(*arguments, 0)

    def wait(self) -> None:
        with faults.explained(self._call.name), streams.on_device(self.device):
            self._sent = self._sent or faults.record(self.label, self.stream, rehearsal.replayer(self._call))
            streams.wait(self.stream)
        self._sent.replay = None  # let go of the host arrays

    def download(self) -> None:
        with faults.explained(self._call.name), streams.on_device(self.device):
            for reference, address in zip(self._call.packed.references, self._addresses):
                if reference.view.host is not None and not reference.const:
                    transfers.copy(reference.view.address, address, reference.view.nbytes, self.stream)
            streams.wait(self.stream)

    def _send(self) -> None:
        if self._is_capturing:
            _captured.add(self.function)
            return self.fire()
        faults.settle(self.stream)
        self.fire()
        self._sent = faults.record(self.label, self.stream, rehearsal.replayer(self._call))
        for other in self._other_streams:
            streams.order(self.stream, other)

    def _rehearse(self) -> bool:
        check = settings.current.check
        if not check or self.function.is_cooperative:
            return True
        return not self._is_capturing and rehearsal.rehearse(self._call, self.stream, always=check == "always")

    def _upload(self) -> list[int]:
        """Copy the host arrays to the GPU, and return the device address of every reference."""
        views = self._call.packed.views
        addresses = [view.address for view in views]
        for region in regions(views, on_host=True):
            size = region.stop - region.start
            self._allocations.append(discovery.cuda().alloc(region.misalignment + max(size, 1)))
            start = self._allocations[-1].ptr + region.misalignment
            for member in region.members:
                addresses[member] = start + views[member].address - region.start
            pool_stream = discovery.cuda().get_current_stream().ptr
            if pool_stream != self.stream:
                streams.order(pool_stream, self.stream)  # CuPy's pool hands out memory that its stream may still use
            transfers.copy(start, region.start, size, self.stream)
        return addresses

    def _fill_parameters(self) -> tuple[list[Any], Any]:
        """The bytes of each parameter, and the table of their addresses that the driver takes."""
        packed = self._call.packed
        parameters: list[Any] = [(ctypes.c_char * len(data)).from_buffer_copy(data) for data in packed.parameters]
        for reference, address in zip(packed.references, self._addresses):
            tensor_map = reference.tensor_map
            data = tensor_map.driver_bytes(address) if tensor_map else address.to_bytes(8, "little")
            parameters[reference.parameter][reference.offset : reference.offset + len(data)] = data
        return parameters, (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))
