"""Streams, events, callbacks and graphs."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from ..ordering import Clock, Stream
from ..report import Entry
from ..runtime import Code, CudaError, Graph, Runtime
from .table import Address, serves

TIMES_NOTE = "Any times that the program prints are the simulator's, and say nothing of a GPU's."
_NON_BLOCKING, _DISABLE_TIMING = 1, 2
_MOST_URGENT = -5  # of a stream's priorities


@dataclass(eq=False)
class Event:
    name: str
    is_timed: bool
    clock: Clock = field(default_factory=dict)  # the work before its last record
    seconds: float | None = None  # when that was
    graph: Graph | None = None  # if that was captured


@serves("cudaStreamCreate", "cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority")
def create_stream(runtime: Runtime, result: Address, flags: int, priority: int) -> None:
    priority = min(max(priority, _MOST_URGENT), 0) if "Priority" in runtime.request.name else 0
    is_blocking = not ("With" in runtime.request.name and flags & _NON_BLOCKING)
    name = runtime.site.variable if runtime.site.arguments else "stream"
    taken = sum(isinstance(each, Stream) and each.name.partition(" #")[0] == name for each in runtime.objects.values())
    runtime.hand_out(result, Stream(name + f" #{taken + 1}" * bool(taken), is_blocking, priority))


@serves("cudaStreamDestroy", "cudaEventDestroy", "cudaGraphDestroy", "cudaGraphExecDestroy")
def destroy(runtime: Runtime, handle: Address) -> None:
    if runtime.objects.pop(handle, None) is None:
        raise CudaError(Code.InvalidResourceHandle, "Its handle was never created, or was already destroyed.")


@serves("cudaStreamGetFlags")
def stream_flags(runtime: Runtime, stream: Stream, result: Address) -> None:
    runtime.put(result, "i", 0 if stream.is_blocking else _NON_BLOCKING)


@serves("cudaStreamGetPriority", "cudaStreamGetDevice")
def stream_priority(runtime: Runtime, stream: Stream, result: Address) -> None:
    runtime.put(result, "i", stream.priority if "Priority" in runtime.request.name else 0)


@serves("cudaDeviceGetStreamPriorityRange")
def priority_range(runtime: Runtime, least: Address, greatest: Address) -> None:
    for result, priority in (least, 0), (greatest, _MOST_URGENT):
        if result:
            runtime.put(result, "i", priority)


@serves("cudaDeviceSynchronize", "cudaThreadSynchronize")
def wait_for_device(runtime: Runtime) -> None:
    runtime.wait_for(None, "the device")


def _learns_of_the_end(runtime: Runtime) -> bool:
    """A query always finds the work done, and so tells as much as a wait, if the program looks at the answer."""
    return not ("Query" in runtime.request.name and runtime.site.ignores_result)


@serves("cudaStreamSynchronize", "cudaStreamQuery")
def wait_for_stream(runtime: Runtime, stream: Stream) -> None:
    if _learns_of_the_end(runtime):
        runtime.wait_for(stream, stream.name)


@serves("cudaEventSynchronize", "cudaEventQuery")
def wait_for_event(runtime: Runtime, event: Event) -> None:
    if _learns_of_the_end(runtime):
        runtime.wait(event.clock, event.name)


@serves("cudaEventCreate", "cudaEventCreateWithFlags")
def create_event(runtime: Runtime, result: Address, flags: int) -> None:
    name = runtime.site.variable if runtime.site.arguments else "event"
    runtime.hand_out(result, Event(name, is_timed=not ("With" in runtime.request.name and flags & _DISABLE_TIMING)))


@serves("cudaEventRecord", "cudaEventRecordWithFlags")
def record(runtime: Runtime, event: Event, stream: Stream) -> None:
    def work(stream: Stream) -> None:
        event.clock, event.seconds = runtime.ordering.implied(stream), time.perf_counter()
        runtime.ordering.follow(stream, event.clock)
        runtime.report.enter(Entry("record", event.name, stream.name, runtime.site.line))

    event.graph = runtime.captures.get(stream)
    runtime.submit(stream, work)


@serves("cudaStreamWaitEvent")
def order_after(runtime: Runtime, stream: Stream, event: Event) -> None:
    if event.graph and event.graph in runtime.captures.values():  # the stream joins the capture
        runtime.captures[stream] = event.graph
    runtime.submit(stream, lambda stream: runtime.ordering.follow(stream, event.clock))


@serves("cudaEventElapsedTime")
def elapsed(runtime: Runtime, result: Address, start: Event, stop: Event) -> None:
    if runtime.fault:
        runtime.wait({})
    for event in (start, stop):
        if event.seconds is None or not event.is_timed:
            problem = "was never recorded" if event.is_timed else "was created with cudaEventDisableTiming"
            raise CudaError(Code.InvalidResourceHandle, f"{event.name} {problem}.")
        if runtime.ordering.unwaited(event.clock):
            problem = f"The GPU may not have reached {event.name} yet. Call cudaEventSynchronize({event.name}) first."
            raise CudaError(Code.NotReady, problem)
    runtime.report.note(TIMES_NOTE)
    runtime.put(result, "f", 1000 * ((stop.seconds or 0) - (start.seconds or 0)))


def _call_back(runtime: Runtime, stream: Stream, function: int, *words: int) -> None:
    """It may tell the other threads that the stream's work is done, so it counts as a wait by the host."""

    def work(stream: Stream) -> None:
        runtime.wait(runtime.begin(stream, "callback", runtime.site.argument(1) or "callback", "the callback").clock)
        runtime.child.call(function, *words)

    runtime.submit(stream, work)


@serves("cudaLaunchHostFunc")
def host_function(runtime: Runtime, stream: Stream, function: Address, data: Address) -> None:
    _call_back(runtime, stream, function, data)


@serves("cudaStreamAddCallback")
def callback(runtime: Runtime, handle: Address, function: Address, data: Address) -> None:
    _call_back(runtime, runtime.lookup(handle, Stream), function, handle, 0, data)


@serves("cudaStreamBeginCapture")
def begin_capture(runtime: Runtime, stream: Stream) -> None:
    if stream is runtime.ordering.default:
        raise CudaError(Code.StreamCaptureUnsupported, "The default stream cannot be captured. Create another.")
    if stream in runtime.captures:
        raise CudaError(Code.IllegalState, f"It is already capturing {stream}.")
    runtime.captures[stream] = Graph(stream)


@serves("cudaStreamEndCapture")
def end_capture(runtime: Runtime, stream: Stream, result: Address) -> None:
    graph = runtime.captures.get(stream)
    if graph is None or graph.origin is not stream:
        raise CudaError(Code.IllegalState, f"No capture was begun in {stream}.")
    runtime.captures = {each: other for each, other in runtime.captures.items() if other is not graph}
    if graph.is_spoilt:
        runtime.put(result, "Q", 0)
        raise CudaError(Code.StreamCaptureInvalidated, "An earlier call was not allowed during the capture.")
    runtime.hand_out(result, graph)


@serves("cudaStreamIsCapturing", "cudaStreamGetCaptureInfo")
def is_capturing(runtime: Runtime, stream: Stream, result: Address) -> None:
    runtime.put(result, "i", 1 + runtime.captures[stream].is_spoilt if stream in runtime.captures else 0)


@serves("cudaGraphInstantiate", "cudaGraphInstantiateWithFlags", "cudaGraphClone")
def instantiate(runtime: Runtime, result: Address, graph: Graph) -> None:
    runtime.hand_out(result, Graph(graph.origin, list(graph.steps)))


@serves("cudaGraphExecUpdate")
def update(runtime: Runtime, executable: Graph, graph: Graph, result: Address) -> None:
    executable.origin, executable.steps = graph.origin, list(graph.steps)
    runtime.put(result, "iQQ", 0, 0, 0)


@serves("cudaGraphLaunch")
def launch_graph(runtime: Runtime, graph: Graph, stream: Stream) -> None:
    """Each captured stream but the first is a branch, which is ordered only by the events that were captured."""

    def work(stream: Stream) -> None:
        branches: dict[Stream, Stream] = defaultdict(lambda: Stream("graph's branch", is_blocking=False))
        branches[graph.origin], launched_at = stream, runtime.site
        for captured, runtime.site, step in graph.steps:
            runtime.submit(branches[captured], step)
        runtime.site = launched_at

    runtime.submit(stream, work)
