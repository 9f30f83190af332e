"""CUDA's side of each step, as calls of the bindings. steps.c makes the same calls from C."""

import ctypes
import queue
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from runner.backends.actions import LOOK_AGAIN_S, Action, LaneState, Operands, allocating, when_due
from runner.backends.cuda import graphs, images
from runner.backends.cuda.calls import call, check_for_failure, is_complete
from runner.backends.cuda.launches import launch_call
from runner.backends.cuda.memories import location
from runner.backends.objects import BoundKernel, Memory
from runner.script.buffers import Array
from runner.script.layout import PlacedStep
from runner.script.round_trips import WORD_MASK
from runner.script.steps import (
    STAMPS,
    Allocation,
    Barrier,
    BeginRecording,
    Callback,
    Collect,
    Command,
    Copy,
    EndRecording,
    Fill,
    Finish,
    Flush,
    Gate,
    HostTask,
    HostTransfer,
    Launch,
    Open,
    Poll,
    Prefetch,
    Replay,
    SetArgument,
    Status,
    Step,
    Transfer,
    Wait,
    Write,
)

NS_PER_MS = 10**6
AT_LEAST = cu.CUstreamWaitValue_flags.CU_STREAM_WAIT_VALUE_GEQ
FILLS = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}
HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def launch(kernel: BoundKernel, stream: Any) -> Action:
    arguments, table = launch_call(kernel, stream)
    action = partial(call, *arguments)
    vars(action)["table"] = table  # which must last as long
    return action


def host_transfer(memory: Memory, offset: int, host: Array, is_write: bool, stream: Any) -> Action:
    if memory.region:
        return partial(call, cu.cuMemcpy3DAsync, images.whole_copy(memory, host, is_write), stream)
    device, address = cu.CUdeviceptr(memory.handle + offset), cu.CUdeviceptr(host.ctypes.data)
    ends = (device, address) if is_write else (address, device)
    return partial(call, cu.cuMemcpyAsync, *ends, host.nbytes, stream)


def actions_for(placed: PlacedStep, on: Operands, lane: LaneState, device: int) -> list[Action]:
    step, stream, marker = placed.step, on.queue.handle, on.event
    keep = [partial(lane.events.__setitem__, placed.event, marker)] if marker else []
    match step:
        case Command() | Barrier():
            waits = [partial(_hold_back, stream, lane.events, slot) for slot in placed.after]
            work = _work(step, on, device)
            start, end = (
                [partial(call, cu.cuEventRecord, cu.CUevent(event), stream)] if event else []
                for event in ((marker.start, marker.end) if marker else (None, None))
            )
            is_blocking = isinstance(step, HostTransfer) and step.blocking
            finish = [partial(call, cu.cuStreamSynchronize, stream)] if is_blocking else []
            return [*waits, *work[:-1], *start, *work[-1:], *end, *keep, *finish]
        case BeginRecording():
            return [partial(graphs.begin, on.recording, stream)]
        case EndRecording(flags=renewal):
            return [partial(graphs.end, on.recording, stream, renewal)]
        case Gate():
            return [partial(_shut, marker), *keep]
        case Allocation() if on.memory:
            return [allocating(step, on.memory, on.queue)]
        case SetArgument(users_call, index) if on.kernel and (memory := on.memory):
            address = on.kernel.values[users_call.kernel.args[index].name]
            return [lambda: address.fill(memory.handle)]
        case SetArgument() | Flush():  # CUDA has neither
            return []
        case Finish():
            return [partial(call, cu.cuStreamSynchronize, stream)]
    return [_event_action(placed, lane)]


def _work(step: Step, on: Operands, device: int) -> list[Action]:
    stream = on.queue.handle
    match step:
        case Launch(count=count) if on.kernel:
            return [launch(on.kernel, stream)] * count
        case Replay():
            return [lambda: call(cu.cuGraphLaunch, on.recording.runnable, stream)]
        case Transfer() | Copy() | Fill():
            return [when_due(partial(_on_memory, step, on, device), on)]
        case HostTask(nanoseconds):
            time = ctypes.c_int64(nanoseconds)
            task = stream, cu.CUhostFn(on.task)
            return [lambda: call(cu.cuLaunchHostFunc, *task, ctypes.addressof(time))]
        case Barrier():  # a stream keeps its order
            return []
    raise NotImplementedError(type(step).__name__)


def _on_memory(step: Step, on: Operands, device: int) -> Action:
    memory, stream = on.memory, on.queue.handle
    assert memory
    match step:
        case HostTransfer(pitch=0) if on.host is not None:
            return host_transfer(memory, step.offset, on.host, isinstance(step, Write), stream)
        case HostTransfer() if on.host is not None:
            return _rectangle(step, memory.handle + step.offset, on.host.ctypes.data, stream)
        case Copy(_, offset, size, _, target_offset) if on.target:
            to, source = on.target.handle + target_offset, memory.handle + offset
            if step.pitch:
                return _rectangle(step, source, to, stream)
            return partial(call, cu.cuMemcpyAsync, *map(cu.CUdeviceptr, (to, source)), size, stream)
        case Fill(_, offset, size, pattern):
            unit, start = min(len(pattern), max(FILLS)), cu.CUdeviceptr(memory.handle + offset)
            value = int.from_bytes(pattern[:unit], "little")
            return partial(call, FILLS[unit], start, value, size // unit, stream)
        case Prefetch():
            asked = memory.handle, memory.nbytes, location(None if step.to_host else device)
            return partial(call, cu.cuMemPrefetchAsync, *asked, 0, stream)
    raise NotImplementedError(type(step).__name__)


def _rectangle(step: HostTransfer | Copy, start: int, elsewhere: int, stream: Any) -> Action:
    copy, own, other = cu.CUDA_MEMCPY3D(), (start, step.pitch), (elsewhere, step.other_pitch)
    source, target = (other, own) if isinstance(step, Write) else (own, other)
    (copy.srcDevice, copy.srcPitch), (copy.dstDevice, copy.dstPitch) = source, target
    copy.srcMemoryType = copy.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_UNIFIED
    copy.srcHeight = copy.dstHeight = copy.Height = step.rows
    copy.WidthInBytes, copy.Depth = step.nbytes, 1
    return partial(call, cu.cuMemcpy3DAsync, copy, stream)


def _shut(marker: Any) -> None:
    marker.opening = marker.opening + 1 & WORD_MASK


def _hold_back(stream: Any, events: list[Any], slot: int) -> None:
    if (marker := events[slot]).gate:
        call(cu.cuStreamWaitValue32, stream, marker.gate, marker.opening, AT_LEAST)
    else:
        call(cu.cuStreamWaitEvent, stream, marker.end, 0)


def _ns_between(first: int, second: int) -> int:
    return round(float(call(cu.cuEventElapsedTime, first, second)) * NS_PER_MS)


def _event_action(placed: PlacedStep, lane: LaneState) -> Action:
    events, after, row, column = lane.events, placed.after, lane.row, placed.column
    arrivals: queue.SimpleQueue[object] = queue.SimpleQueue()
    on_arrival = HOST_FUNCTION(arrivals.put)

    def wait() -> None:
        for slot in after:
            call(cu.cuEventSynchronize, events[slot].end)

    def poll() -> None:
        for slot in after:
            while not is_complete(events[slot].end):
                pass

    def callback() -> None:
        function = cu.CUhostFn(ctypes.cast(on_arrival, ctypes.c_void_p).value)
        for slot in after:
            call(cu.cuLaunchHostFunc, events[slot].stream, function, 0)
        for _ in after:
            while not has_arrived():  # no host function runs after a fault
                check_for_failure()

    def has_arrived() -> bool:
        try:
            arrivals.get(timeout=LOOK_AGAIN_S)
        except queue.Empty:
            return False
        return True

    def open_gate() -> None:
        ctypes.c_uint32.from_address(events[after[0]].gate).value = events[after[0]].opening

    def status() -> None:
        row[column] = is_complete(events[after[0]].end)

    def collect() -> None:
        if (marker := events[after[0]]) is None:  # a jump passed over the command
            return
        base = next(other for other in events if other and other.start)
        since_epoch = _ns_between(base.epoch, base.start)
        stamps = (since_epoch + _ns_between(base.start, e) for e in (marker.start, marker.end))
        row[column + STAMPS.index("started") : column + len(STAMPS)] = stamps

    actions: dict[type[Step], Action] = {Wait: wait, Poll: poll, Callback: callback}
    actions |= {Open: open_gate, Status: status, Collect: collect}
    return actions[type(placed.step)]
