"""Which device a call runs on."""

from functools import cache

from ..compiler import Program, runs_on
from . import rehearsal
from .call import Call
from .cuda import discovery, faults, streams
from .cuda.device import CudaDevice
from .protocol import Device
from .simulated import SIMULATOR


@cache
def gpu(index: int) -> CudaDevice:
    return CudaDevice(index, rehearsal.rehearse, rehearsal.replayer)


def device_for(call: Call) -> Device:
    """The GPU that holds the call's arrays, or else the current one; the simulator if none can or may run it."""
    if not call.settings.may_use_gpu or discovery.why_no_gpu():
        return SIMULATOR
    faults.refuse_after_fault()
    names = (reference.name for reference in call.packed.references)
    with faults.explained(call.name):
        device = gpu(streams.common_device(call.name, names, call.packed.views))
    if not runs_on(call.program.arch, device.card.arch):
        reason = f"it is built for {call.program.arch}"
    elif call.geometry.cluster and not runs_on("sm_90", device.card.arch):
        reason = "clusters need sm_90"
    else:
        return device
    call.state.say_once(
        f"{call.name} runs in the simulator: {reason}, and the {device.card.name} is {device.card.arch}."
    )
    return SIMULATOR


def device_that_runs(program: Program, may_use_gpu: bool) -> Device:
    """The current GPU if it can run the program, or else the simulator."""
    card = discovery.attached_gpu() if may_use_gpu else None
    return gpu(discovery.cuda().runtime.getDevice()) if card and runs_on(program.arch, card.arch) else SIMULATOR
