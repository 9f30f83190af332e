"""OpenCL's side of an exported program. It makes the calls that steps.c does."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from runner.backends.opencl import placements
from runner.backends.opencl.spec import USM_KINDS
from runner.backends.writing import MeasuredCell, Writer, checked, flags, repeated, unwritten
from runner.programs import c_text, spirv
from runner.programs.c_text import plus
from runner.programs.options import (
    ProgramKey,
    module_options,
    program_key,
    source_options,
    wants_system_atomics,
)
from runner.script.buffers import Buffer, Call
from runner.script.indexed import Number, indices_in
from runner.script.layout import PlacedStep
from runner.script.steps import (
    Allocation,
    Barrier,
    BeginRecording,
    Callback,
    Collect,
    Copy,
    DriverStep,
    Fill,
    Finish,
    Flush,
    Free,
    Gate,
    HostTask,
    HostTransfer,
    Launch,
    Map,
    MapFlags,
    Open,
    Poll,
    Prefetch,
    Recording,
    Release,
    Replay,
    SetArgument,
    Unmap,
    Wait,
    Write,
)
from runner.settings.arguments.base import AsImage, AsSampler, ByValue, LocalSpace
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.inputs.files import BINARYS_SUFFIX
from runner.settings.schema import Kernel

ACCESS_FLAGS = {"read": "CL_MEM_READ_ONLY", "write": "CL_MEM_WRITE_ONLY"}
PLACEMENT_FLAGS = {"host": "CL_MEM_ALLOC_HOST_PTR", "host_ptr": "CL_MEM_USE_HOST_PTR"}
MAP_FLAGS = {MapFlags.READ: "CL_MAP_READ", MapFlags.WRITE: "CL_MAP_WRITE"}
MAP_FLAGS |= {MapFlags.OVERWRITE: "CL_MAP_WRITE_INVALIDATE_REGION"}
# For each kind of pointer, the calls that copy it, fill it, and pass it to a kernel.
SVM = "clEnqueueSVMMemcpy", "clEnqueueSVMMemFill", "clSetKernelArgSVMPointer"
USM = "enqueue_usm_copy", "enqueue_usm_fill", "set_usm_argument"


def build_arguments(writer: Writer, kernel: Kernel) -> tuple[str, str, str]:
    """The file and the options of OpenCL C, and whether it needs the device's newest language."""
    source = writer.source_of(kernel)
    has_atomics = "system_atomics" in writer.cell.device.features
    is_newest = has_atomics and wants_system_atomics(kernel, source)
    file = writer.add_file("kernels", writer.stem_of(kernel), ".cl", source)
    options = c_text.string(source_options(kernel, source))
    return file, options, "NEWEST_LANGUAGE" if is_newest else "USUAL_LANGUAGE"


def _truth(value: bool) -> str:
    return "CL_TRUE" if value else "CL_FALSE"


def _array(sizes: Sequence[Number]) -> str:
    return f"(size_t[]){{{c_text.listed(sizes)}}}" if sizes else "NULL"


class OpenCLWriter(Writer):
    """Writes C."""

    recording_type = "struct recording"

    def __init__(self, cell: MeasuredCell) -> None:
        super().__init__(cell)
        self._open: str | None = None  # the address of the recording into which commands go
        self._programs: dict[ProgramKey, str] = {}
        self._kernels: dict[object, str] = {}  # by a call, or by what calls share
        self._event_count = 0
        self._filled_slots: set[int] = set()

    def open_device(self) -> None:
        cell, queue = self.cell, self.cell.config.queue
        self.set_up.append(
            f"open_device({c_text.string(cell.device.platform_name)}, {self.device_index});"
        )
        asked = [
            "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE" if queue.name == "out_of_order" else "",
            "CL_QUEUE_PROFILING_ENABLE" if queue.profiling else "",
        ]
        for name, settings in self.queue_settings.items():
            given = settings.priority, settings.throttle
            hints = (f"{hint.upper()}_HINT" if hint else "NO_HINT" for hint in given)
            made = f"new_queue({flags(asked)}, {c_text.listed(hints)})"
            self.declare("cl_command_queue", name, made)
        if any(self._kind(buffer) in USM_KINDS for buffer in cell.script.buffers.values()):
            self.set_up.append("load_usm();")

    def _kind(self, buffer: Buffer) -> str:
        has_nvidias = "LOCATION_HOST_NV" in self.cell.allocation
        return placements.kind_of(buffer, self.cell.device.features, has_nvidias)

    def _pointer_calls(self, name: str) -> tuple[str, str, str] | None:
        kind = self._kind(self.cell.script.buffers[name])
        return USM if kind in USM_KINDS else SVM if kind == "shared" else None

    def _flags(self, buffer: Buffer) -> str:
        kind = self._kind(buffer)
        asked = [
            ACCESS_FLAGS.get(buffer.flags or "", "CL_MEM_READ_WRITE"),
            PLACEMENT_FLAGS.get(kind, ""),
        ]
        if kind == "shared" and placements.is_fine_grained(buffer):
            asked.append("CL_MEM_SVM_FINE_GRAIN_BUFFER")
        if kind == "shared" and placements.has_svm_atomics(buffer, self.cell.device.features):
            asked.append("CL_MEM_SVM_ATOMICS")
        return flags(asked)

    def _storage(self, buffer: Buffer, size: str) -> str:
        """The host's, for a cl_mem that uses that."""
        if buffer.memory != "host_ptr":
            return "NULL"
        return plus(f"pageable_bytes({size} + 2 * PAGE)", buffer.host_offset)

    def allocation(self, buffer: Buffer, size: str) -> str:
        kind, asked, storage = self._kind(buffer), self._flags(buffer), self._storage(buffer, size)
        if isinstance(image := buffer.argument.passing(), AsImage):
            form = c_text.listed(f"CL_{name}" for name in placements.image_format(image))
            sides = c_text.listed((*image.shape, 0, 0)[:3])
            return f"new_image({size}, {asked}, {storage}, {form}, {sides})"
        if kind in USM_KINDS:
            return f"new_usm({size}, {kind.upper()})"
        if kind == "shared":
            return f"new_svm({size}, {asked})"
        made = f"new_memory({size}, {asked}, {storage})"
        made = f"new_nvidia_host_memory({size}, {asked})" if kind == "coherent" else made
        return f"mapped_for_good({made})" if buffer.direct else made

    def _allocating(self, step: Allocation) -> str:
        buffer, name = self.cell.script.buffers[step.buffer], self.buffers[step.buffer]
        calls, size = self._pointer_calls(step.buffer), self.size_of(step.buffer)
        if isinstance(step, Free):
            if calls == SVM:
                return f"clSVMFree(context, {name}.pointer);"
            if calls == USM:
                return checked("free_usm", "context", f"{name}.pointer")
            return checked("clReleaseMemObject", f"{name}.memory")
        if calls:
            return f"{name}.pointer = {self.allocation(buffer, size)}.pointer;"
        if (storage := self._storage(buffer, size)) != "NULL":
            storage = self.declare_once("char *", step.buffer, "_storage", storage)
        made = f"clCreateBuffer(context, {self._flags(buffer)}, {size}, {storage}, &status)"
        return f"{name}.memory = MADE({made});"

    def _prefetch(self, step: Prefetch) -> tuple[object, ...]:
        name, calls = self.buffers[step.buffer], self._pointer_calls(step.buffer)
        where = "CL_MIGRATE_MEM_OBJECT_HOST" if step.to_host else 0
        if calls == USM:
            return "enqueue_usm_migration", f"{name}.pointer", f"{name}.bytes", where
        if calls == SVM:
            pointers = f"(const void **)&{name}.pointer"
            return "clEnqueueSVMMigrateMem", 1, pointers, f"&{name}.bytes", where
        return "clEnqueueMigrateMemObjects", 1, f"&{name}.memory", where

    def _program(self, kernel: Kernel) -> str:
        if (key := program_key(kernel)) not in self._programs:
            stem = self.stem_of(kernel)
            if kernel.source.endswith(BINARYS_SUFFIX):
                file = self.add_file("kernels", stem, BINARYS_SUFFIX, self.source_of(kernel))
                made = f"build_binary({file}, {c_text.string(module_options(kernel))})"
            elif spirv.is_wanted(kernel):
                has_atomics = "system_atomics" in self.cell.device.features
                module = spirv.module_for(kernel, self.source_of(kernel), has_atomics)
                file = self.add_file("kernels", stem, ".spv", module.code)
                made = f"build_spirv({file}, {c_text.string(module.options)})"
            else:
                made = f"build({c_text.listed(build_arguments(self, kernel))})"
            self._programs[key] = self.declare("cl_program", self.name(stem, "_program"), made)
        return self._programs[key]

    def _kernel(self, call: Call) -> str:
        """Its kernel object. Where no step sets the arguments that change, each pass has one."""
        indices = set() if call.shares else indices_in(call.formulas)
        nest = self.nest.needed_for(indices)
        if (key := (call.shares or call, nest)) not in self._kernels:
            kernel, first = call.kernel, call if indices else replace(call, formulas=())
            made = f"kernel_of({self._program(kernel)}, {c_text.string(kernel.entry)})"

            def make(name: str) -> list[str]:
                buffers = self.cell.script.buffers
                absent = {a for a, buffer in first.buffers.items() if not buffers[buffer].lasts}
                places = (i for i, a in enumerate(kernel.args) if a.name not in absent)
                told = (self._set_argument(name, first, place) for place in places)
                return [f"{name} = {made};", *told]

            name = self.name(kernel.entry, "_kernels" if indices else "_kernel")
            self._kernels[key] = self.declare_for_each_pass(nest, "cl_kernel", name, make)
        return self._kernels[key]

    def _range(self, call: Call) -> tuple[object, ...]:
        names = "global_offset", "global_size", "local_size"
        return len(call.kernel.global_size), *(_array(self.named_sizes(call, n)) for n in names)

    def _set_argument(self, kernel: str, call: Call, index: int) -> str:
        argument = call.kernel.args[index]
        match argument.passing():
            case ByValue(value):
                address = self.value_address(call, argument)
                return checked("clSetKernelArg", kernel, index, value.nbytes, address)
            case LocalSpace(dtype, length):
                size = c_text.times(self.local_length(call, argument, length), dtype.itemsize)
                return checked("clSetKernelArg", kernel, index, size, "NULL")
            case AsSampler(filter, address, is_normalized):
                modes = f"CL_ADDRESS_{address.upper()}, CL_FILTER_{filter.upper()}"
                made = f"sampler_of({is_normalized:d}, {modes})"
                sampler = self.declare_once("cl_sampler", argument.name, "_sampler", made)
                return checked("clSetKernelArg", kernel, index, "sizeof(cl_sampler)", f"&{sampler}")
        assert isinstance(argument, BufferArgument)
        name = call.buffers[argument.name]
        if calls := self._pointer_calls(name):
            start = plus(f"{self.buffers[name]}.pointer", self.window(call, argument.name))
            return checked(calls[2], kernel, index, start)
        memory = f"{self.buffers[name]}.memory"
        if argument.name in call.windows:
            memory = self.window_object(call, argument, "cl_mem", memory)
        return checked("clSetKernelArg", kernel, index, "sizeof(cl_mem)", f"&{memory}")

    def locals(self, events: int) -> list[str]:
        self._event_count, self._filled_slots = events, set()
        return [f"cl_event events[{events}] = {{NULL}};"] if events else []

    def _event_address(self, slot: int | None) -> str:
        if slot is None:
            return "NULL"
        is_filled = self.nest.loops or slot in self._filled_slots
        self._filled_slots.add(slot)
        return f"emptied(&events[{slot}])" if is_filled else f"&events[{slot}]"

    def statements(self, placed: PlacedStep, lane: int) -> list[str]:
        step = placed.step
        assert isinstance(step, DriverStep)
        queue = self.queues[step.queue]
        listed = f"(cl_event[]){{{c_text.listed(f'events[{slot}]' for slot in placed.after)}}}"
        awaited = len(placed.after), listed if placed.after else "NULL"
        tail = *awaited, self._event_address(placed.event)
        match step:
            case Recording():
                return [self._recording(step)]
            case Launch() | Fill() | Copy() if self._open:
                return [self._recording(step)]
            case Launch(call, count):
                head = queue, self._kernel(call), *self._range(call)
                launch = functools.partial(checked, "clEnqueueNDRangeKernel", *head)
                if placed.event is None:
                    return repeated(launch(*tail), count)
                return [
                    *repeated(launch(*awaited, "NULL"), count - 1),
                    launch(*tail),
                ]
            case Replay():
                commands = f"{self.recorded(step)}.commands"
                return [checked("enqueue_recording", 0, "NULL", commands, *tail)]
            case SetArgument(call, index):
                return [self._set_argument(self._kernel(call), call, index)]
            case HostTransfer() | Fill() | Copy() | Prefetch():
                function, *arguments = self._move(step)
                return [checked(str(function), queue, *arguments, *tail)]
            case Allocation():
                return [self._allocating(step)]
            case HostTask():
                task = "spin_for", self.task_time(step), "sizeof(int64_t)", 0, "NULL", "NULL"
                return [checked("clEnqueueNativeKernel", queue, *task, *tail)]
            case Map() | Unmap():
                return [self._mapping(step, queue, tail)]
            case Barrier():
                return [checked("clEnqueueBarrierWithWaitList", queue, *tail)]
            case Flush() | Finish():
                return [checked(f"cl{type(step).__name__}", queue)]
            case Wait():
                return [checked("clWaitForEvents", *awaited)]
            case Poll() | Callback():
                function = "poll_events" if isinstance(step, Poll) else "await_callbacks"
                return [f"{function}({c_text.listed(awaited)});"]
            case Gate():
                return [f"events[{placed.event}] = new_gate();"]
            case Open():
                return [
                    checked("clSetUserEventStatus", f"events[{placed.after[0]}]", "CL_COMPLETE")
                ]
            case Release():
                return [f"release({self._event_count}, events);"]
            case Collect():  # the program reports no timestamps
                return []
        raise unwritten(step)

    def _recording(self, step: Recording | Launch | Fill | Copy) -> str:
        if isinstance(step, BeginRecording):
            self._open = f"&{self.recording_of(step.replay)}"
            return f"start_recording({self._open}, {self.queues[step.queue]});"
        if isinstance(step, Recording):
            ended, self._open = self._open, None
            return f"end_recording({ended});"
        if isinstance(step, Launch):
            arguments = self._open, self._kernel(step.call), *self._range(step.call)
            return f"record({c_text.listed(arguments)});"
        add = "add_fill" if isinstance(step, Fill) else "add_copy"
        return f"record_move({c_text.listed([self._open, add, *self._move(step)[1:]])});"

    def _move_rectangle(self, step: HostTransfer | Copy) -> tuple[object, ...]:
        memory, (width, rows, pitch, other) = (
            f"{self.buffers[step.buffer]}.memory",
            self.rectangle(step),
        )
        corner = f"CORNER({self.field(step, 'offset')}, {pitch})"
        shape = _array([width, rows, 1]), pitch, 0, other, 0
        if isinstance(step, Copy):
            target = f"{self.buffers[step.target]}.memory"
            to = f"CORNER({self.field(step, 'target_offset')}, {other})"
            return "clEnqueueCopyBufferRect", memory, target, corner, to, *shape
        function, blocking = f"clEnqueue{type(step).__name__}BufferRect", _truth(step.blocking)
        return function, memory, blocking, corner, "origin", *shape, self.host_start(step)

    def _move(self, step: HostTransfer | Fill | Copy | Prefetch) -> tuple[object, ...]:
        """The function, and its arguments between the queue and the events."""
        if isinstance(step, Prefetch):
            return self._prefetch(step)
        if not isinstance(step, Fill) and step.pitch:
            return self._move_rectangle(step)
        buffer, calls = self.buffers[step.buffer], self._pointer_calls(step.buffer)
        offset, size = self.field(step, "offset"), self.nbytes(step)
        memory, start = f"{buffer}.memory", plus(f"{buffer}.pointer", offset)
        if isinstance(step, Fill):
            pattern = self.pattern_address(step) or c_text.string(step.pattern), len(step.pattern)
            if calls:
                return calls[1], start, *pattern, size
            return "clEnqueueFillBuffer", memory, *pattern, offset, size
        if isinstance(step, Copy):
            target, to = self.buffers[step.target], self.field(step, "target_offset")
            if calls:
                return calls[0], "CL_FALSE", plus(f"{target}.pointer", to), start, size
            return "clEnqueueCopyBuffer", memory, f"{target}.memory", offset, to, size
        host, blocking = self.host_start(step), _truth(step.blocking)
        if calls:
            ends = (start, host) if isinstance(step, Write) else (host, start)
            return calls[0], blocking, *ends, size
        function = f"clEnqueue{type(step).__name__}"
        if isinstance(self.cell.script.buffers[step.buffer].argument.passing(), AsImage):
            return f"{function}Image", memory, blocking, "origin", f"{buffer}.region", 0, 0, host
        return f"{function}Buffer", memory, blocking, offset, size, host

    def _mapping(self, step: Map | Unmap, queue: str, tail: tuple[object, ...]) -> str:
        buffer, is_svm = self.buffers[step.buffer], self._pointer_calls(step.buffer)
        if isinstance(step, Unmap):
            if is_svm:
                return checked("clEnqueueSVMUnmap", queue, f"{buffer}.pointer", *tail)
            return checked(
                "clEnqueueUnmapMemObject", queue, f"{buffer}.memory", f"{buffer}.view", *tail
            )
        how = _truth(step.blocking), flags(map(MAP_FLAGS.__getitem__, step.flags))
        if is_svm:
            return checked(
                "clEnqueueSVMMap", queue, *how, f"{buffer}.pointer", f"{buffer}.bytes", *tail
            )
        arguments = c_text.listed([queue, f"{buffer}.memory", *how, 0, f"{buffer}.bytes", *tail])
        return f"{buffer}.view = MADE(clEnqueueMapBuffer({arguments}, &status));"


WRITER = OpenCLWriter
