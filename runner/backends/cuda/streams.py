"""Streams, and steps' events, which are made beforehand and recorded again in each sample."""

import ctypes
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from cuda.bindings import driver as cu

from runner.backends.cuda.calls import call, free_with
from runner.backends.cuda.memories import pinned
from runner.script.steps import Callback, Collect, Open

FLAGS = cu.CUevent_flags
NON_BLOCKING = cu.CUstream_flags.CU_STREAM_NON_BLOCKING  # towards the default stream
WAIT_POLICIES = {"spin": "CU_SYNC_POLICY_SPIN", "block": "CU_SYNC_POLICY_BLOCKING_SYNC"}


@dataclass(frozen=True)
class Stream:
    """A stream, with what the events in it must know."""

    handle: Any
    epoch: Any  # an earlier event, from which timestamps count
    is_blocking: bool  # whether a thread that waits for it sleeps


class Marker(ctypes.Structure):
    """`struct marker` in steps.c. What a step has no use for is null."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("stream", "start", "end", "epoch", "gate")),
        ("opening", ctypes.c_uint32),
    )


def new_stream(priority: str | None, wait: str | None, epoch: Any) -> Stream:
    _, low, high = cu.cuCtxGetStreamPriorityRange()
    numbers = {None: 0, "low": low, "medium": (low + high) // 2, "high": high}
    handle = call(cu.cuStreamCreateWithPriority, NON_BLOCKING, numbers[priority])
    if wait:
        value = cu.CUstreamAttrValue()
        value.syncPolicy = getattr(cu.CUsynchronizationPolicy, WAIT_POLICIES[wait])
        name = cu.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY
        call(cu.cuStreamSetAttribute, handle, name, value)
    return Stream(handle, epoch, is_blocking=wait == "block")


def new_event(owner: object, flags: int = 0) -> Any:
    event = call(cu.cuEventCreate, flags)
    free_with(owner, cu.cuEventDestroy, event)
    return event


def new_marker(stream: Stream, users: Collection[type]) -> Marker:
    """With no more events than its users need, since each costs a call in the sample."""
    marker = Marker(stream=int(stream.handle), epoch=int(stream.epoch))
    flags = FLAGS.CU_EVENT_BLOCKING_SYNC if stream.is_blocking else 0
    if Open in users:
        word = marker.word = pinned(ctypes.sizeof(ctypes.c_uint32), is_mapped=True)
        word.bytes()[:] = 0
        marker.gate = word.address
    elif Collect in users:
        marker.start, marker.end = int(new_event(marker)), int(new_event(marker, flags))
    elif set(users) - {Callback}:  # a host function follows the command in its stream
        marker.end = int(new_event(marker, flags | FLAGS.CU_EVENT_DISABLE_TIMING))
    return marker
