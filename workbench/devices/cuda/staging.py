"""A call on its way to a GPU: its host arrays go there, it is sent, and they come back."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from math import prod
from typing import Any

from ...arguments.arrays import stretches
from ...errors import ArgumentError, Finding
from ..call import Call
from ..occupancy import check_fit, check_residency
from ..printing import device_output
from . import discovery, faults, host_copies, streams, transfers
from .cluster_driver import cluster_launcher
from .loaded import LoadedFunction, LoadedProgram
from .tensor_map_driver import encode_tiled

_Copy = tuple[int, int, int]  # a host address, a device address and a size

_captured: set[LoadedFunction] = set()  # kept loaded, since nothing tells when a CUDA graph is done with them


class Staged:
    """A call that is checked and rehearsed, with its host arrays on the GPU: all but launched.

    Make and use it with its GPU as the current one, inside `faults.explained`.
    """

    def __init__(
        self,
        call: Call,
        device: int,
        module: LoadedProgram,
        rehearse: Callable[[Call, int], bool],
        replay: Callable[[], Sequence[Finding]],
    ) -> None:
        self._call, self.device, self.module, self._replay = call, device, module, replay
        self._sent: faults.Sent | None = None
        self._allocations: list[Any] = []
        self.label = f"{call.name}{call.geometry}"
        views = call.packed.views
        self._stretches = stretches(views, on_host=True)  # each gets one allocation
        self.has_host_arrays = bool(self._stretches)
        self.function = module.function(call.compiled.entry)
        check_fit(call, self.function.static_shared, discovery.card(device).arch)
        if self.function.is_cooperative:
            check_residency(call, self.function.static_shared, discovery.card(device))
        self.stream, self._other_streams = streams.join(views, call.stream)
        self._is_capturing = streams.is_capturing(self.stream)
        if self._is_capturing and self.has_host_arrays:
            raise ArgumentError(f"{call.name}: a CUDA graph cannot capture host arrays. Pass device arrays.")
        self.is_cleared = not call.settings.check or (not self._is_capturing and rehearse(call, self.stream))
        if self.function.uses_variables:  # moving them waits for the whole GPU
            call.state.variables.move_to(module)
        self.function.allow_shared(call.geometry.shared_bytes)
        directives = call.program.syntax.functions[call.compiled.entry].directives
        self.function.allow_cluster(prod(call.geometry.cluster or directives.get("reqnctapercluster", ())))
        self._addresses = self._place()
        self._parameters, self._table = self._fill()
        self._upload()
        references = zip(call.packed.references, self._addresses)
        self.outputs = [(address, each.view.nbytes) for each, address in references if not each.const]

    def run(self) -> None:
        """Launch. Wait only for host arrays, for text to print, or for arrays whose library could not wait for us."""
        results = list(self._copies(outputs_only=True))
        prints = self.function.prints and not self._is_capturing
        must_wait = prints or self.has_host_arrays or any(view.hides_stream for view in self._call.packed.views)
        with device_output() if prints else nullcontext():
            originals = self._keep(results)
            self._send()
            if must_wait and not self._is_capturing:
                self.wait()
        if results:
            self._call.undo.append(partial(_restore, self.device, self.stream, originals, self._allocations))
            _download(self.stream, results)

    def fire(self) -> None:
        """Put the bare launch on the stream."""
        driver, (grid, block, shared_bytes, cluster) = discovery.cuda().driver, self._call.geometry
        arguments = (self.function.handle, *grid, *block, shared_bytes, self.stream, ctypes.addressof(self._table))
        if cluster:
            cluster_launcher(cluster, self.function.is_cooperative)(*arguments, 0)
        elif self.function.is_cooperative:
            driver.launchCooperativeKernel(*arguments)
        else:
            driver.launchKernel(*arguments, 0)

    def wait(self) -> None:
        self._sent = self._sent or faults.record(self.label, self.stream, self._replay)
        streams.wait(self.stream)
        self._sent.replay = None  # let go of the host arrays

    def _keep(self, results: Sequence[_Copy]) -> list[_Copy]:
        """Copies of the outputs as they are now, in case Ctrl-C comes while the results are on their way back."""
        originals = []
        with suppress(MemoryError):  # the launch matters more
            for host, address, size in results:
                self._allocations.append(spare := discovery.cuda().alloc(size))
                transfers.copy(spare.ptr, address, size, self.stream)
                originals.append((host, spare.ptr, size))
        return originals

    def _send(self) -> None:
        if self._is_capturing:
            _captured.add(self.function)
            return self.fire()
        faults.settle(self.stream)
        self.fire()
        self._sent = faults.record(self.label, self.stream, self._replay)
        for other in self._other_streams:
            streams.order(self.stream, other)

    def _place(self) -> list[int]:
        """Find room for the host arrays, and return the device address of every reference."""
        references, views = self._call.packed.references, self._call.packed.views
        addresses = [view.address for view in views]
        for stretch in self._stretches:
            first = references[stretch.members[0]]
            self._allocations.append(room := host_copies.room_for(stretch, first.name, first.view.owner))
            for member in stretch.members:
                addresses[member] = room.ptr + stretch.misalignment + views[member].address - stretch.start
        return addresses

    def _fill(self) -> tuple[list[Any], Any]:
        """The bytes of each parameter, and the table of their addresses that the driver takes."""
        packed = self._call.packed
        for reference, address in zip(packed.references, self._addresses):
            view = reference.view
            if tensor_map := reference.tensor_map:
                data = encode_tiled(address, tensor_map.descriptor)
            else:
                data = (address + view.displacement).to_bytes(8, "little")
            packed.fill(reference, data)
        parameters: list[Any] = [(ctypes.c_char * len(data)).from_buffer_copy(data) for data in packed.parameters]
        return parameters, (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))

    def _upload(self) -> None:
        if self.has_host_arrays and (pool_stream := discovery.cuda().get_current_stream().ptr) != self.stream:
            streams.order(pool_stream, self.stream)  # CuPy's pool hands out memory that its stream may still use
        for host, address, size in self._copies(outputs_only=False):
            transfers.copy(address, host, size, self.stream)

    def _copies(self, outputs_only: bool) -> Iterator[_Copy]:
        """The bytes of the host arrays. Those that touch in one allocation, like a matrix's rows, go in one piece."""
        references = self._call.packed.references
        for stretch in self._stretches:
            pieces: list[_Copy] = []
            for member in sorted(stretch.members, key=self._addresses.__getitem__):
                if outputs_only and references[member].const:
                    continue
                host, size = references[member].view.address, references[member].view.nbytes
                last_host, last_address, last_size = pieces[-1] if pieces else (host, 0, -1)
                if host - last_host <= last_size:
                    pieces[-1] = last_host, last_address, max(last_size, host + size - last_host)
                else:
                    pieces.append((host, self._addresses[member], size))
            yield from pieces


def _download(stream: int, copies: Sequence[_Copy]) -> None:
    for host, address, size in copies:
        transfers.copy(host, address, size, stream)
    streams.wait(stream)


def _restore(device: int, stream: int, originals: Sequence[_Copy], keep_alive: Any) -> None:
    with faults.explained(), streams.on_device(device):
        _download(stream, originals)
