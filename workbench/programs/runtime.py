"""The state of a simulated program's CUDA runtime, which the functions in calls/ work on."""

import struct
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeVar

from ..arguments.geometry import Geometry
from ..devices.call import Settings
from ..errors import Finding
from ..simulator.memory.address_space import Allocation
from . import races
from .building.executable import Executable
from .child import Child, Request
from .memory import Memory, origin_of
from .ordering import Clock, Operation, Ordering, Stream, Touch
from .report import Entry, Report
from .sites import Site, Sites

T = TypeVar("T")
Work = Callable[[Stream], object]


class Code(IntEnum):
    """The members of cudaError_t that are returned here, without their prefix."""

    InvalidValue = 1
    MemoryAllocation = 2
    InvalidConfiguration = 9
    InvalidPitchValue = 12
    InvalidSymbol = 13
    InvalidChannelDescriptor = 20
    InvalidMemcpyDirection = 21
    InvalidFilterSetting = 26
    InvalidNormSetting = 27
    DevicesUnavailable = 46
    InvalidDevice = 101
    MapBufferObjectFailed = 205
    PeerAccessUnsupported = 217
    InvalidResourceHandle = 400
    IllegalState = 401
    NotReady = 600
    IllegalAddress = 700
    LaunchOutOfResources = 701
    Assert = 710
    HostMemoryAlreadyRegistered = 712
    HostMemoryNotRegistered = 713
    IllegalInstruction = 715
    MisalignedAddress = 716
    LaunchFailure = 719
    CooperativeLaunchTooLarge = 720
    NotSupported = 801
    StreamCaptureUnsupported = 900
    StreamCaptureInvalidated = 901
    StreamCaptureImplicit = 906
    InvalidClusterSize = 912


class CudaError(Exception):
    """A call fails. The sentences are for the finding, should the program never read the error."""

    def __init__(self, code: Code, *sentences: str, array: str | None = None) -> None:
        self.code, self.sentences, self.array = code, sentences, array


@dataclass(eq=False)
class Graph:
    """Work that was captured from streams, in place of being done."""

    origin: Stream
    steps: list[tuple[Stream, Site, Work]] = field(default_factory=list)
    is_spoilt: bool = False


@dataclass
class HostThread:
    stream: Stream = field(default_factory=lambda: Stream("thread's stream"))
    last_error: int = 0
    unread: list[tuple[int, Finding]] = field(default_factory=list)  # failures that cudaGetLastError may yet read


class Runtime:
    def __init__(self, child: Child, sites: Sites, report: Report, built: Executable, chosen: Settings) -> None:
        self.child, self.sites, self.report = child, sites, report
        self.built, self.toolkit, self.arch, self.settings = built, built.toolkit, built.target.arch, chosen
        self.memory, self.ordering = Memory(child), Ordering()
        self.threads: dict[int, HostThread] = defaultdict(HostThread)
        self.objects: dict[int, Any] = {}  # streams, events and graphs by handle; kernels and variables by address
        self.captures: dict[Stream, Graph] = {}
        self.geometries: dict[Hashable, Geometry] = {}  # of the launches that have been found to fit
        self.limits: dict[int, int] = {}
        self.fault = 0  # a kernel's error, which the program learns of when it next waits
        self.sticky_error = 0  # the same, once it has: every later call fails with it
        self.printed: deque[tuple[Operation, str]] = deque(maxlen=2**16)  # by kernels, until the host waits
        self.seconds_spent: dict[Site, float] = {}  # on the launches at each
        self.slow_sites: set[Site] = set()  # the launches that the user has been told to shrink
        self.steps = 0  # harmless accesses to protected pages, since the last call
        self.request = Request("", 0, b"", ())  # the call being served
        self.site = Site("", [], {})  # where it was made
        self._handles = 0x1000

    @property
    def thread(self) -> HostThread:
        return self.threads[self.request.thread]

    @contextmanager
    def serving(self, request: Request, site: Site) -> Iterator[None]:
        """A callback may fault, and so make a request in the middle of another."""
        outer, self.request, self.site = (self.request, self.site), request, site
        is_call = request.name != "signal"
        self.steps = 0 if is_call else self.steps + 1
        for allocation in self.memory.registered if is_call else ():  # the child may have to move their bytes
            self.memory.protect(allocation, (), afresh=True)
        yield
        for allocation in self.memory.registered if is_call else ():
            self.memory.protect(allocation, self.ordering.touches(allocation))
        self.request, self.site = outer

    def put(self, address: int, layout: str, *values: Any) -> None:
        """Store a result through one of the call's pointers."""
        self.child.write(address, struct.pack(layout, *values))

    def get(self, address: int, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.child.read(address, struct.calcsize(layout)))

    def hand_out(self, address: int, thing: object) -> int:
        self._handles += 16
        self.put(address, "Q", self._handles)
        self.objects[self._handles] = thing
        return self._handles

    def lookup(self, handle: int, kind: type[T]) -> T:
        found = self.objects.get(handle)
        if kind is Stream and handle < 3:  # 0, cudaStreamLegacy or cudaStreamPerThread
            is_per_thread = handle == 2 or (handle == 0 and self.request.name.endswith(("_ptsz", "_ptds")))
            found = self.thread.stream if is_per_thread else self.ordering.default
        if not isinstance(found, kind):
            raise CudaError(
                Code.InvalidResourceHandle, f"Its {kind.__name__.lower()} was never created, or was destroyed."
            )
        return found

    def submit(self, stream: Stream, work: Work) -> None:
        """Do a stream's work now, unless the stream is being captured or a kernel has faulted."""
        if stream in self.captures:
            self.captures[stream].steps.append((stream, self.site, work))
        elif stream is self.ordering.default and (blocking := [each for each in self.captures if each.is_blocking]):
            self.captures[blocking[0]].is_spoilt = True
            raise CudaError(Code.StreamCaptureImplicit, f"It uses the default stream while {blocking[0]} is captured.")
        elif not self.fault:
            work(stream)

    def begin(self, stream: Stream, kind: str, label: str, subject: str, size: int = 0) -> Operation:
        """Put an operation on a stream, and in the log."""
        clock = self.ordering.advance(stream, len(self.report.log))
        after = self._positions(
            {each: count for each, count in clock.items() if count > stream.known.get(each, 0) and each is not stream}
        )
        entry, stream.known = Entry(kind, label, stream.name, self.site.line, size, after), clock
        return Operation(stream, clock, self.site, self.report.enter(entry), subject)

    def touch(self, allocation: Allocation, touch: Touch) -> None:
        if self.settings.check:
            for earlier, offset in self.ordering.touch(allocation, touch):
                races.between_streams(self.report, allocation, offset, earlier, touch)
            if origin_of(allocation).is_mapped:
                self.memory.protect(allocation, [touch])

    def wait(self, clock: Clock, label: str | None = None) -> None:
        """The host waits. It is then that a GPU shows what kernels printed, and reports their faults."""
        if label and (unfinished := self.ordering.unwaited(clock)):
            self.report.enter(Entry("wait", label, "host", self.site.line, after=self._positions(unfinished)))
        for allocation in self.ordering.wait(clock):
            if origin_of(allocation).is_mapped:
                self.memory.protect(allocation, self.ordering.touches(allocation), afresh=True)
        self.child.print("".join(text for _, text in self.printed))
        self.printed.clear()
        if self.fault:
            self.sticky_error = self.fault
            raise CudaError(Code(self.fault))

    def wait_for(self, stream: Stream | None, label: str | None = None) -> None:
        """For one stream, or for the whole device."""
        for captured, graph in self.captures.items():
            if stream in (captured, None):
                graph.is_spoilt = True
                raise CudaError(Code.StreamCaptureUnsupported, f"It waits while {captured} is being captured.")
        clock = self.ordering.everything() if stream is None else stream.clock
        self.wait(self.ordering.implied(stream) if stream is self.ordering.default else clock, label)

    def close(self) -> None:
        """Give the memory back now. The kernels refer to the runtime, so it would wait for the garbage collector."""
        for allocation in self.memory.space.live():
            self.memory.space.free(allocation)
        self.objects.clear()
        self.geometries.clear()

    def _positions(self, clock: Clock) -> list[int]:
        return sorted(stream.entries[count - 1] for stream, count in clock.items())
