"""A fake CUDA driver and CuPy, so that the GPU's back end runs without a GPU, as any card.

Kernels run in a private simulator. Work waits on its stream until something needs it, so a missing wait reads stale
bytes every time. A fault sticks, as a real one does. Tests get one from the `attach` fixture.
"""

import ctypes
import itertools
import math
import re
import struct
import sys
from collections import defaultdict, deque
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

import workbench as wb
from workbench.arguments.geometry import Geometry
from workbench.arguments.packing import Packed
from workbench.compiler import runs_on
from workbench.devices import choice
from workbench.devices.call import Call, Settings
from workbench.devices.cuda import discovery, faults, host_copies, loaded
from workbench.devices.simulated import SimulatedDevice
from workbench.devices.state import ModuleState
from workbench.measure import stopwatch
from workbench.simulator.memory.address_space import AddressSpace
from workbench.simulator.memory.backing import bytes_at

CARDS = {
    "GTX 1080": 61, "Tesla T4": 75, "RTX 3060": 86, "RTX 4090": 89, "H100": 90, "B200": 100, "RTX 5090": 120,
    "Future": 130,  # newer than any NVRTC
}  # fmt: skip
NEWEST_PTX = {(12, 2): 8.2, (12, 4): 8.4, (12, 8): 8.7, (13, 0): 9.0}  # by the driver's version of CUDA
FAULTS = {"misaligned": 716, "assert": 710}


class CUDARuntimeError(RuntimeError):
    __module__ = "cupy"

    def __init__(self, status):
        super().__init__(f"cudaError {status}")
        self.status = status


class CUDADriverError(CUDARuntimeError):
    __module__ = "cupy"


class Memory:
    """An allocation, and a pointer to its start. It is never freed."""

    device_id = 0

    def __init__(self, gpu, size):
        self.ptr, self.size = next(gpu.addresses), size
        gpu.device.space.allocate(size, address=self.ptr)

    @property
    def mem(self):
        return self


class Array:
    """As much of `cupy.ndarray` as the workbench uses."""

    _c_contiguous, flags = True, SimpleNamespace(c_contiguous=True)

    def __init__(self, gpu, shape, dtype):
        self._gpu, self.shape, self.dtype = gpu, np.empty(shape, bool).shape, np.dtype(dtype)
        self.size, self.ndim = math.prod(self.shape), len(self.shape)
        self.data = Memory(gpu, self.size * self.dtype.itemsize)

    @property
    def __cuda_array_interface__(self):
        stream = self._gpu.stream or 1
        return dict(shape=self.shape, typestr=self.dtype.str, data=(self.data.ptr, False), version=3, stream=stream)

    def set(self, values):
        """Put a copy from the host on the current stream, and do not wait."""
        values = np.full(self.shape, values, self.dtype)
        self._gpu.enqueue(self._gpu.stream, lambda: self._gpu.move(self.data.ptr, values.ctypes.data, values.nbytes))

    def tolist(self):
        values = np.empty(self.shape, self.dtype)
        self._gpu.memcpy(values.ctypes.data, self.data.ptr, values.nbytes, 0, self._gpu.stream)
        return values.tolist()


class Module:
    """Refuses what a real driver would: machine code for another generation, and PTX newer than itself."""

    def __init__(self, gpu):
        self._gpu, self.state = gpu, ModuleState("")

    def load(self, image):
        gpu = self._gpu
        self.program = gpu.loading
        gpu.images.append(image)
        if image.startswith(b"\x7fELF"):
            built = image[49] if image[8] >= 8 else image[48]  # in e_flags, by the version of the ABI
            if built // 10 != gpu.capability // 10 or built > gpu.capability:
                raise CUDADriverError(209)
        elif float(re.search(rb"\.version (\S+)", image)[1]) > NEWEST_PTX[gpu.version]:
            raise CUDADriverError(222)
        if not runs_on(self.program.arch, f"sm_{gpu.capability}"):
            raise CUDADriverError(209)
        self.simulated = self.state.loaded(self.program, gpu.device)

    def get_function(self, entry):
        _, needs = self.simulated.resources(entry)
        shared = needs.shared_bytes
        attributes = {1: shared, 3: needs.local_bytes or 0, 4: needs.registers or 32, 8: (48 << 10) - shared}
        self._gpu.functions.append(SimpleNamespace(module=self, entry=entry, attributes=attributes))
        return SimpleNamespace(ptr=len(self._gpu.functions) - 1)

    def get_global_var(self, symbol):
        return self.simulated.image.variable(symbol).ctypes.data


class FakeGpu:
    def __init__(self, name, version=(13, 0)):
        self.name, self.capability, self.version = name, CARDS[name], version
        self.device = SimulatedDevice(AddressSpace())
        self.addresses = itertools.count(0x5100_0000_0000, 1 << 28)
        self.stream, self.status = 0, 0
        self.functions, self.images, self.launched = [], [], []
        self._queues, self._events, self._pinned = defaultdict(deque), {}, []
        self._handles = itertools.count(1 << 20)

    # For tests

    def array(self, values, dtype=None):
        values = np.asarray(values, dtype)
        array = Array(self, values.shape, values.dtype)
        self.move(array.data.ptr, values.ctypes.data, values.nbytes)
        return array

    @contextmanager
    def new_stream(self):
        """Make a new stream CuPy's current one. No stream waits for another unless it is told to."""
        before, self.stream = self.stream, next(self._handles)
        try:
            yield self.stream
        finally:
            self.stream = before

    def is_busy(self, stream=0):
        return bool(self._queues[stream])

    def install(self, monkeypatch):
        def remembering(module, program, device, original=loaded.LoadedProgram.__init__):
            self.loading = program  # a cubin does not hold the PTX that the simulator needs
            original(module, program, device)

        monkeypatch.setitem(sys.modules, "cupy", self._cupy())
        monkeypatch.setattr(discovery, "driver", self._driver)
        monkeypatch.setattr(loaded.LoadedProgram, "__init__", remembering)
        monkeypatch.setattr(faults, "_verdict", None)
        forget_the_gpu()

    # Streams

    def enqueue(self, stream, work):
        self._check()
        self._queues[stream].append(work)

    def _drain(self, stream, until=lambda: False):
        queue = self._queues[stream]
        while queue and not self.status and not until():
            queue.popleft()()
        return self.status

    def _check(self):
        if self.status:
            raise CUDARuntimeError(self.status)

    def _wait(self, *streams):
        for stream in streams:
            self._drain(stream)
        self._check()

    def _record(self, event, stream):
        mark = self._events[event] = SimpleNamespace(stream=stream, launches=None)
        self.enqueue(stream, lambda: setattr(mark, "launches", len(self.launched)))

    def _wait_for_event(self, stream, event):
        mark = self._events[event]
        self.enqueue(stream, lambda: self._drain(mark.stream, until=lambda: mark.launches is not None))

    # Memory and launches

    def move(self, target, source, size):
        places = (each if self.device.space.find(each) else bytes_at(each, size) for each in (target, source))
        self.device.copy(*places, size)

    def memcpy(self, target, source, size, _, stream):
        self.enqueue(stream, lambda: self.move(target, source, size))
        if not (self.device.space.find(target) and self.device.space.find(source)):
            self._wait(stream)  # as a copy to or from pageable memory does

    def _launch(self, handle, gx, gy, gz, bx, by, bz, shared_bytes, stream, table, extra=0, cluster=None):
        function = self.functions[handle]
        if self.status or shared_bytes > function.attributes[8]:
            raise CUDADriverError(self.status or 1)
        kernel = function.module.program.kernels[function.entry]
        places = (ctypes.c_uint64 * len(kernel.parameters)).from_address(table)
        packed = Packed([bytearray(ctypes.string_at(at, each.size)) for at, each in zip(places, kernel.parameters)])
        geometry = Geometry((gx, gy, gz), (bx, by, bz), shared_bytes, cluster)

        def run():
            self.launched.append(kernel.name)
            try:
                self.device.launch(Call("", function.module.state, kernel, geometry, packed, Settings(check=False)))
            except wb.KernelError as error:
                self.status = FAULTS.get(error.findings[0].kind, 700)

        self.enqueue(stream, run)

    def _pin(self, size, flags):
        self._pinned.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(self._pinned[-1])

    def _cupy(self):
        def nothing(*_):
            return None

        runtime = SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError, memcpyDefault=4, eventDisableTiming=2, cudaLimitPrintfFifoSize=1,
            hostAllocPortable=1, hostAllocMapped=2, hostAlloc=self._pin, deviceSetLimit=nothing,
            getDeviceCount=lambda: 1, getDevice=lambda: 0, setDevice=nothing,
            pointerGetAttributes=lambda address: SimpleNamespace(device=0), memcpyAsync=self.memcpy,
            streamQuery=self._drain, streamSynchronize=self._wait, streamIsCapturing=lambda stream: False,
            deviceSynchronize=lambda: self._wait(*self._queues), streamWaitEvent=self._wait_for_event,
            eventCreateWithFlags=lambda flags: next(self._handles), eventRecord=self._record, eventDestroy=nothing,
            # Each launch takes a millisecond.
            eventElapsedTime=lambda start, stop: float(self._events[stop].launches - self._events[start].launches),
        )  # fmt: skip
        driver = SimpleNamespace(
            CUDADriverError=CUDADriverError,
            launchKernel=self._launch,
            launchCooperativeKernel=self._launch,
            funcGetAttribute=lambda key, handle: self.functions[handle].attributes[key],
            funcSetAttribute=lambda handle, key, value: self.functions[handle].attributes.update({key: value}),
        )
        cuda = SimpleNamespace(
            runtime=runtime,
            driver=driver,
            function=SimpleNamespace(Module=lambda: Module(self)),
            alloc=lambda size: Memory(self, size),
            get_current_stream=lambda device=0: SimpleNamespace(ptr=self.stream),
            Event=lambda: SimpleNamespace(ptr=next(self._handles)),
        )
        return SimpleNamespace(cuda=cuda, ndarray=Array, asarray=self.array, empty=lambda *args: Array(self, *args))

    def _driver(self):
        # Few multiprocessors, a small cache and a slow clock, which keep the kernels of `wb.time` quick to simulate.
        attributes = {75: self.capability // 10, 76: self.capability % 10, 16: 1, 38: 1024, 13: 100}

        def answer(result, value):
            result._obj.value = value

        def write_ticket(stream, slot, ticket, flags):
            self.enqueue(stream.value or 0, lambda: ctypes.memmove(slot.value, ctypes.byref(ticket), 4))
            return 0

        def launch_in_clusters(configuration, function, table, extra):
            *sizes, stream, attributes = struct.unpack_from("<7I4xQQ", configuration)
            cluster = struct.unpack("<8x3I", ctypes.string_at(attributes, 20))
            self._launch(function.value or 0, *sizes, stream, table.value, cluster=cluster)

        return SimpleNamespace(
            cuLaunchKernelEx=launch_in_clusters,
            cuInit=lambda flags: 0,
            cuDriverGetVersion=lambda result: answer(result, 1000 * self.version[0] + 10 * self.version[1]),
            cuDeviceGetName=lambda result, size, index: setattr(result, "value", self.name.encode()),
            cuDeviceGetAttribute=lambda result, key, index: answer(result, attributes[key]),
            cuDeviceTotalMem_v2=lambda result, index: answer(result, 1 << 20),
            cuStreamWriteValue32_v2=write_ticket,
        )


def forget_the_gpu():
    """Clear all that the workbench has learnt of the attached GPU."""
    for module in (discovery, choice, faults, loaded, stopwatch):
        for function in vars(module).values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()
    faults.sent.clear()
    host_copies._recent.clear()
