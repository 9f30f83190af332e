"""Hands a script to loop.c as raw handles and function addresses."""

import ctypes
import functools
import importlib.util
import zlib
from ctypes import POINTER, Structure, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from runner.backends.base import BoundKernel, Memory
from runner.backends.rig import Rig
from runner.engines.engine import Engine, NoReply, wrong_reply
from runner.errors import DriverError
from runner.script.layout import Layout, Slotted
from runner.script.steps import HOST_MOVE, PLACES, Array, Op

WRONG_REPLY, NO_REPLY, KERNEL_LEFT = 2, 3, 4


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Memory(Structure):
    _fields_ = (
        *_fields(c_void_p, "source landing view handle"),
        ("bytes", c_size_t),
        ("is_pointer", c_int64),
    )


class _Launch(Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("dimensions", c_size_t),
        *_fields(c_size_t * 3, "global_size local_size"),
        ("argument_count", c_size_t),
        ("arguments", POINTER(c_void_p)),
        ("argument_types", POINTER(c_int)),
    )


class _Step(Structure):
    _fields_ = (
        *_fields(c_int32, "op blocking event column place word other after_count"),
        *_fields(c_int64, "value limit_ns"),
        ("after", POINTER(c_int32)),
        *_fields(c_void_p, "queue object"),
    )


class _Machine(Structure):
    _fields_ = (
        *_fields(POINTER(c_void_p), "calls events wait_list"),
        *_fields(c_int32, "is_sycl event_count"),
        *_fields(c_uint32, "turn host_move reply"),
        ("failed_step", c_int32),
        ("relaunches", c_int64),
    )


@functools.cache
def _replay_function() -> Any:
    spec = importlib.util.find_spec("runner.engines._loop")
    library = ctypes.CDLL(spec.origin) if spec else None
    sources = sorted(Path(__file__).parent.glob("[!.]*.[ch]"))
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in sources))
    is_built = library and hasattr(library, "source_checksum")
    if not (library and is_built and c_uint32.in_dll(library, "source_checksum").value == checksum):
        raise DriverError(
            "the native loop is not built from this source: run `pip install -e .` in the checkout"
        )
    function = library.replay
    function.argtypes = [c_void_p, c_void_p, c_int, c_int, c_void_p, c_int64, c_int64]
    return function


def _array(kind: Any, values: Any) -> Any:
    return (kind * len(values))(*values)


class NativeEngine(Engine):
    def __init__(self, rig: Rig, layout: Layout) -> None:
        super().__init__(rig, layout)
        self._objects: dict[int, Structure] = {}
        parts = layout.prologue, layout.sample, layout.epilogue
        self._parts = [_array(_Step, [self._step(slotted) for slotted in part]) for part in parts]
        longest = max(len(slotted.after) for part in parts for slotted in part)
        self._machine = _Machine(
            calls=_array(c_void_p, rig.backend.native_calls()),
            events=(c_void_p * layout.events)(),
            wait_list=(c_void_p * longest)(),
            is_sycl=rig.backend.name == "sycl",
            event_count=layout.events,
            host_move=HOST_MOVE,
        )

    def _step(self, slotted: Slotted) -> _Step:
        step, rig = slotted.step, self.rig
        target: int | None = None
        if step.op is Op.LAUNCH:
            target = self._address(rig.kernel(step.calls[0]), _launch)
        elif step.op is Op.REPLAY:
            target = rig.recording(step)
        elif step.op is Op.GATE:
            target = rig.backend.context_handle()
        elif step.buffer:
            target = self._address(rig.memories[step.buffer], _memory)
        return _Step(
            *(step.op, step.blocking, slotted.event, slotted.column, PLACES.index(step.place)),
            *(step.word, step.other, len(slotted.after), step.value, step.limit_ns),
            *(_array(c_int32, slotted.after), rig.queues[step.queue].handle, target),
        )

    def _address(self, thing: Any, describe: Any) -> int:
        if id(thing) not in self._objects:
            self._objects[id(thing)] = describe(thing)
        return ctypes.addressof(self._objects[id(thing)])

    def _replay(self, rows: Array) -> None:
        machine, (prologue, sample, epilogue) = self._machine, self._parts
        machine.turn, machine.relaunches = self.rig.turn, 0
        self._call(prologue, rows, 1)
        try:
            self._call(sample, rows, len(rows))
        except NoReply:
            self._call(epilogue, rows, 1)
            raise
        self._call(epilogue, rows, 1)
        self.rig.turn, self.rig.relaunches = machine.turn, machine.relaunches

    def _call(self, steps: Any, rows: Array, samples: int) -> None:
        machine, layout = self._machine, self.layout
        outcome = _replay_function()(
            ctypes.byref(machine),
            steps,
            len(steps),
            layout.restart,
            rows.ctypes.data,
            layout.width,
            samples,
        )
        if outcome == WRONG_REPLY:
            raise wrong_reply(machine.reply, machine.turn)
        if outcome in (NO_REPLY, KERNEL_LEFT):
            raise NoReply
        if outcome:
            name = Op(steps[machine.failed_step].op).name.lower()
            raise DriverError(f"{name} failed: {self.rig.backend.error_name(outcome)}")


def _launch(kernel: BoundKernel) -> _Launch:
    return _Launch(
        *(kernel.handle, len(kernel.global_size), kernel.global_size, kernel.local_size),
        len(kernel.raw_arguments),
        _array(c_void_p, [address for address, _ in kernel.raw_arguments]),
        _array(c_int, [code for _, code in kernel.raw_arguments]),
    )


def _memory(memory: Memory) -> _Memory:
    arrays = memory.source, memory.landing, memory.view
    places = (None if array is None else array.ctypes.data for array in arrays)
    return _Memory(*places, memory.handle, memory.nbytes, memory.is_pointer)
