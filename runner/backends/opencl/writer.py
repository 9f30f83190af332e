"""OpenCL's side of an exported program. It makes the calls that steps.c does."""

import functools

from runner.arguments.base import AsImage, AsSampler, ByValue, LocalSpace
from runner.backends.opencl import placements
from runner.backends.opencl.spec import USM_KINDS
from runner.backends.writing import MeasuredCell, Writer, checked, flags, plus, repeated
from runner.config.schema import Kernel
from runner.programs import c_text, spirv
from runner.programs.options import (
    ProgramKey,
    program_key,
    source_options,
    wants_system_atomics,
)
from runner.script.buffers import Buffer, Call
from runner.script.layout import PlacedStep
from runner.script.steps import (
    Barrier,
    Callback,
    Copy,
    DriverStep,
    Fill,
    Finish,
    Flush,
    Gate,
    HostTransfer,
    Launch,
    Map,
    MapFlags,
    Open,
    Poll,
    Release,
    Replay,
    SetArgument,
    Unmap,
    Wait,
    Write,
)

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


def _sizes(sizes: tuple[int, ...]) -> str:
    return f"(size_t[]){{{c_text.listed(sizes)}}}" if sizes else "NULL"


def _range(kernel: Kernel) -> tuple[object, ...]:
    sizes = kernel.global_offset, kernel.global_size, kernel.local_size
    return len(kernel.global_size), *map(_sizes, sizes)


class OpenCLWriter(Writer):
    """Writes C."""

    def __init__(self, cell: MeasuredCell) -> None:
        super().__init__(cell)
        self._programs: dict[ProgramKey, str] = {}
        self._kernels: dict[object, str] = {}  # by a call, or by what calls share
        self._event_count = 0

    def open_device(self) -> None:
        cell, queue = self.cell, self.cell.config.queue
        self.set_up.append(
            f"open_device({c_text.string(cell.device.platform_name)}, {self.device_index});"
        )
        asked = ["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"] * (queue.name == "out_of_order")
        asked += ["CL_QUEUE_PROFILING_ENABLE"] * queue.profiling
        hints = (
            f"{hint.upper()}_HINT" if hint else "NO_HINT"
            for hint in (queue.priority, queue.throttle)
        )
        made = f"new_queue({flags(asked)}, {c_text.listed(hints)})"
        for name in self.queues:
            self.declare("cl_command_queue", name, made)

    def _kind(self, buffer: Buffer) -> str:
        has_nvidias = "LOCATION_HOST_NV" in self.cell.allocation
        return placements.kind_of(buffer, self.cell.device.features, has_nvidias)

    def _pointer_calls(self, name: str) -> tuple[str, str, str] | None:
        kind = self._kind(self.cell.script.buffers[name])
        return USM if kind in USM_KINDS else SVM if kind == "shared" else None

    def allocation(self, buffer: Buffer) -> str:
        kind, size = self._kind(buffer), buffer.nbytes
        asked = [
            ACCESS_FLAGS.get(buffer.flags or "", "CL_MEM_READ_WRITE"),
            PLACEMENT_FLAGS.get(kind, ""),
        ]
        if isinstance(image := buffer.argument.passing(), AsImage):
            form = c_text.listed(f"CL_{name}" for name in placements.image_format(image))
            sides = c_text.listed((*image.shape, 0, 0)[:3])
            return f"new_image({size}, {flags(asked)}, {form}, {sides})"
        if kind in USM_KINDS:
            return f"new_usm({size}, {kind.upper()})"
        if kind == "shared":
            asked += ["CL_MEM_SVM_FINE_GRAIN_BUFFER"] * placements.is_fine_grained(buffer)
            asked += ["CL_MEM_SVM_ATOMICS"] * placements.has_svm_atomics(
                buffer, self.cell.device.features
            )
            return f"new_svm({size}, {flags(asked)})"
        function = "new_nvidia_host_memory" if kind == "coherent" else "new_memory"
        made = f"{function}({size}, {flags(asked)})"
        return f"mapped_for_good({made})" if buffer.direct else made

    def _program(self, kernel: Kernel) -> str:
        if (key := program_key(kernel)) not in self._programs:
            stem = self.stem_of(kernel)
            if spirv.is_wanted(kernel):
                has_atomics = "system_atomics" in self.cell.device.features
                module = spirv.module_for(kernel, self.source_of(kernel), has_atomics)
                file = self.add_file("kernels", stem, ".spv", module.code)
                made = f"build_spirv({file}, {c_text.string(module.options)})"
            else:
                made = f"build({c_text.listed(build_arguments(self, kernel))})"
            self._programs[key] = self.declare("cl_program", self.name(stem, "_program"), made)
        return self._programs[key]

    def _kernel(self, call: Call) -> str:
        if (key := call.shares or call) not in self._kernels:
            kernel = call.kernel
            made = f"kernel_of({self._program(kernel)}, {c_text.string(kernel.entry)})"
            self._kernels[key] = self.declare("cl_kernel", self.name(kernel.entry, "_kernel"), made)
            for index in range(len(kernel.args)):
                self.set_up.append(self._set_argument(call, index))
        return self._kernels[key]

    def _set_argument(self, call: Call, index: int) -> str:
        kernel, argument = self._kernel(call), call.kernel.args[index]
        match argument.passing():
            case ByValue(value):
                plain = c_text.scalar(value)
                address = "&({}){{{}}}".format(*plain) if plain else c_text.string(value.tobytes())
                return checked("clSetKernelArg", kernel, index, value.nbytes, address)
            case LocalSpace(dtype, length):
                return checked("clSetKernelArg", kernel, index, length * dtype.itemsize, "NULL")
            case AsSampler(filter, address, is_normalized):
                modes = f"CL_ADDRESS_{address.upper()}, CL_FILTER_{filter.upper()}"
                made = f"sampler_of({is_normalized:d}, {modes})"
                sampler = self.declare_once("cl_sampler", argument.name, "_sampler", made)
                return checked("clSetKernelArg", kernel, index, "sizeof(cl_sampler)", f"&{sampler}")
        name, start = call.buffers[argument.name], call.windows.get(argument.name)
        if calls := self._pointer_calls(name):
            return checked(
                calls[2], kernel, index, plus(f"{self.buffers[name]}.pointer", start or 0)
            )
        memory = f"{self.buffers[name]}.memory"
        if start is not None:
            size = next(own.nbytes for own in call.kernel.buffers if own is argument)
            memory = self.declare_once(
                "cl_mem", name, "_window", f"window_into({memory}, {start}, {size})"
            )
        return checked("clSetKernelArg", kernel, index, "sizeof(cl_mem)", f"&{memory}")

    def locals(self, events: int) -> list[str]:
        self._event_count = events
        return [f"cl_event events[{events}] = {{NULL}};"] * bool(events)

    def statements(self, placed: PlacedStep, lane: int) -> list[str]:
        step = placed.step
        assert isinstance(step, DriverStep)
        queue, own = self.queues[step.queue], f"events[{placed.event}]"
        listed = f"(cl_event[]){{{c_text.listed(f'events[{slot}]' for slot in placed.after)}}}"
        awaited = len(placed.after), listed if placed.after else "NULL"
        tail = *awaited, "NULL" if placed.event is None else f"&{own}"
        match step:
            case Launch(call, count):
                head = queue, self._kernel(call), *_range(call.kernel)
                launch = functools.partial(checked, "clEnqueueNDRangeKernel", *head)
                if placed.event is None:
                    return repeated(launch(*tail), count)
                return [
                    *repeated(launch(*awaited, "NULL"), count - 1),
                    launch(*tail),
                ]
            case Replay(calls):
                return [
                    checked("enqueue_recording", 0, "NULL", self._recording(calls, queue), *tail)
                ]
            case SetArgument(call, index):
                return [self._set_argument(call, index)]
            case HostTransfer() | Fill() | Copy():
                function, *arguments = self._move(step)
                return [checked(str(function), queue, *arguments, *tail)]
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
                return [f"{own} = new_gate();"]
            case Open():
                return [
                    checked("clSetUserEventStatus", f"events[{placed.after[0]}]", "CL_COMPLETE")
                ]
            case Release():
                return [f"release({self._event_count}, events);"]
        return []  # timestamps are not collected

    def _recording(self, calls: tuple[Call, ...], queue: str) -> str:
        launches = [c_text.listed([self._kernel(call), *_range(call.kernel)]) for call in calls]
        name = self.declare(
            "struct recording", self.name("launches", "_recording"), f"start_recording({queue})"
        )
        self.set_up += [
            *(f"record(&{name}, {own});" for own in launches),
            f"end_recording(&{name});",
        ]
        return f"{name}.commands"

    def _move(self, step: HostTransfer | Fill | Copy) -> tuple[object, ...]:
        """The function, and its arguments between the queue and the events."""
        buffer, calls = self.buffers[step.buffer], self._pointer_calls(step.buffer)
        memory, start = f"{buffer}.memory", plus(f"{buffer}.pointer", step.offset)
        if isinstance(step, Fill):
            pattern = c_text.string(step.pattern), len(step.pattern)
            if calls:
                return calls[1], start, *pattern, step.nbytes
            return "clEnqueueFillBuffer", memory, *pattern, step.offset, step.nbytes
        if isinstance(step, Copy):
            target = self.buffers[step.target]
            if calls:
                return (
                    calls[0],
                    "CL_FALSE",
                    plus(f"{target}.pointer", step.target_offset),
                    start,
                    step.nbytes,
                )
            return (
                "clEnqueueCopyBuffer",
                memory,
                f"{target}.memory",
                step.offset,
                step.target_offset,
                step.nbytes,
            )
        (host, size), blocking = self.host_bytes(step), "CL_TRUE" if step.blocking else "CL_FALSE"
        if calls:
            return (
                calls[0],
                blocking,
                *((start, host) if isinstance(step, Write) else (host, start)),
                size,
            )
        function = f"clEnqueue{type(step).__name__}"
        if isinstance(self.cell.script.buffers[step.buffer].argument.passing(), AsImage):
            return f"{function}Image", memory, blocking, "origin", f"{buffer}.region", 0, 0, host
        return f"{function}Buffer", memory, blocking, step.offset, size, host

    def _mapping(self, step: Map | Unmap, queue: str, tail: tuple[object, ...]) -> str:
        buffer, is_svm = self.buffers[step.buffer], self._pointer_calls(step.buffer)
        if isinstance(step, Unmap):
            if is_svm:
                return checked("clEnqueueSVMUnmap", queue, f"{buffer}.pointer", *tail)
            return checked(
                "clEnqueueUnmapMemObject", queue, f"{buffer}.memory", f"{buffer}.view", *tail
            )
        how = (
            "CL_TRUE" if step.blocking else "CL_FALSE",
            flags(map(MAP_FLAGS.__getitem__, step.flags)),
        )
        if is_svm:
            return checked(
                "clEnqueueSVMMap", queue, *how, f"{buffer}.pointer", f"{buffer}.bytes", *tail
            )
        arguments = c_text.listed([queue, f"{buffer}.memory", *how, 0, f"{buffer}.bytes", *tail])
        return f"{buffer}.view = MADE(clEnqueueMapBuffer({arguments}, &status));"


WRITER = OpenCLWriter
