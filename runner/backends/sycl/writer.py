"""SYCL's side of an exported program. It makes the calls that cpp/steps.hpp does."""

import re
from importlib import resources

from runner.backends.opencl.writer import build_arguments
from runner.backends.sycl.declarations import compiler_options
from runner.backends.writing import MeasuredCell, Writer, repeated, unwritten
from runner.errors import Unsupported
from runner.kernel_source.source import Source, read
from runner.programs import c_text, spirv
from runner.programs.c_text import plus
from runner.programs.options import program_key
from runner.script.buffers import Buffer, Call
from runner.script.indexed import Number
from runner.script.layout import PlacedStep
from runner.script.steps import (
    Allocation,
    Barrier,
    BeginRecording,
    Callback,
    Collect,
    Copy,
    DriverStep,
    EndRecording,
    Fill,
    Finish,
    Flush,
    Free,
    HostTask,
    HostTransfer,
    Launch,
    Map,
    MapFlags,
    Poll,
    Prefetch,
    Release,
    Replay,
    SetArgument,
    Unmap,
    Wait,
    Write,
)
from runner.script.wrapper import Wrapper
from runner.settings.arguments.base import ByValue, LocalSpace
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.inputs.files import SYCLS_SUFFIX
from runner.settings.schema import Kernel

MODES = {"read": "sycl::read_only", "write": "sycl::write_only", "read_write": "sycl::read_write"}
MAP_MODES = {
    MapFlags.READ: "sycl::read_only",
    MapFlags.OVERWRITE: "sycl::write_only, sycl::no_init",
}
PRIORITIES = {"low": "priority_low", "medium": "priority_normal", "high": "priority_high"}


class SyclWriter(Writer):
    """Writes C++ that any compiler takes, since the kernels are built as the program starts."""

    main_file = "main.cpp"
    recording_type = "Graph *"

    def __init__(self, cell: MeasuredCell) -> None:
        super().__init__(cell)
        self._kernels: dict[object, str] = {}
        self._programs: dict[object, str] = {}

    def _object(self, kind: str, name: str, made: str) -> str:
        """SYCL's objects cannot be made before the device is open."""
        return self.declare(f"{kind} *", name, f"new auto({made})")

    def open_device(self) -> None:
        device, queue = self.cell.device, self.cell.config.queue
        building = resources.files("runner.backends.opencl") / "exported" / "building.h"
        self.files["building.h"] = building.read_bytes()
        through = "opencl" if device.through in ("opencl", "") else "ext_oneapi_level_zero"
        platform = c_text.string(device.platform_name)
        self.set_up.append(
            f"open_device({platform}, sycl::backend::{through}, {self.device_index});"
        )
        asked = ["sycl::property::queue::in_order()"] if queue.name == "in_order" else []
        if queue.profiling:
            asked.append("sycl::property::queue::enable_profiling()")
        for name, settings in self.queue_settings.items():
            level = PRIORITIES.get(settings.priority or "")
            own = [*asked, f"sycl::ext::oneapi::property::queue::{level}()"] if level else asked
            self._object("sycl::queue", name, f"queue_with({{{c_text.listed(own)}}})")
        if self.cell.script.has_accessors:  # a launch is slower after a copy in another queue
            self.set_up.append(f"setup_queue = {self.queues[0]};")

    def allocation(self, buffer: Buffer, size: str) -> str:
        if buffer.has_accessors:
            return f"for_accessors({size})"
        kind = "host" if buffer.memory == "coherent" else buffer.memory.removeprefix("usm_")
        return f"new_usm({size}, sycl::usm::alloc::{kind})"

    def _allocating(self, step: Allocation, queue: str) -> str:
        buffer, name = self.cell.script.buffers[step.buffer], self.buffers[step.buffer]
        if isinstance(step, Free):
            return (
                f"sycl::free({name}.pointer, *{queue});"
                if self._is_usm(step.buffer)
                else f"delete {name}.memory;"
            )
        part = "pointer" if self._is_usm(step.buffer) else "memory"
        return f"{name}.{part} = {self.allocation(buffer, self.size_of(step.buffer))}.{part};"

    def _is_usm(self, name: str) -> bool:
        return not self.cell.script.buffers[name].has_accessors

    def _kernel(self, kernel: Kernel) -> str:
        if (key := (program_key(kernel), kernel.entry)) not in self._kernels:
            made = self._built(kernel)
            self._kernels[key] = self._object(
                "sycl::kernel", self.name(kernel.entry, "_kernel"), made
            )
        return self._kernels[key]

    def _built(self, kernel: Kernel) -> str:
        source, stem, device = self.source_of(kernel), self.stem_of(kernel), self.cell.device
        if kernel.source.endswith(SYCLS_SUFFIX):
            options = compiler_options(kernel)
            file = self.add_file(
                "kernels", stem, SYCLS_SUFFIX, b"#include <sycl/sycl.hpp>\n" + source
            )
            entry = c_text.string(re.sub(r"^(?=\w)", "::", kernel.entry))
            return f"from_sycl({file}, {entry}, {{{c_text.listed(map(c_text.string, options))}}})"
        entry = c_text.string(kernel.entry)
        if spirv.is_wanted(kernel) or device.through not in ("opencl", ""):
            module = spirv.module_for(kernel, source, "system_atomics" in device.features)
            file = self.add_file("kernels", stem, ".spv", module.code)
            return f"from_spirv({file}, {entry}, {c_text.string(module.options)})"
        if (key := program_key(kernel)) not in self._programs:
            made = f"build({c_text.listed(build_arguments(self, kernel))})"
            self._programs[key] = self.declare("cl_program", self.name(stem, "_program"), made)
        return f"kernel_of({self._programs[key]}, {entry})"

    def _launch(self, call: Call) -> list[str]:
        kernel, name = call.kernel, self._kernel(call.kernel)
        is_cpp = kernel.source.endswith(SYCLS_SUFFIX)
        if is_cpp and not all(map(self._is_usm, call.buffers.values())):
            self._require_only_accessors(kernel)
        arguments = [self._argument(call, index, is_cpp) for index in range(len(kernel.args))]
        # SYCL's last dimension is OpenCL's first.
        sizes = (self.named_sizes(call, name) for name in ("global_size", "local_size"))
        ranges = [f"sycl::range({c_text.listed(s if is_cpp else s[::-1])})" for s in sizes if s]
        shape = f"sycl::nd_range({c_text.listed(ranges)})" if kernel.local_size else ranges[0]
        given = [f"give(group, {index}, {value});" for index, value in enumerate(arguments)]
        return [*given, f"group.parallel_for({shape}, *{name});"]

    def _read(self, kernel: Kernel) -> Source:
        return read(self.source_of(kernel).decode(), SYCLS_SUFFIX)

    def _require_only_accessors(self, kernel: Kernel) -> None:
        declared = self._read(kernel).parameters(kernel.entry) or []
        if isinstance(kernel, Wrapper) or any("*" in words for words in declared):
            raise Unsupported(
                "SYCL C++ with memory=accessor is exported only where the kernel is no wrapper, "
                "and takes each buffer as an accessor"
            )

    def _argument(self, call: Call, index: int, is_cpp: bool) -> str:
        argument = call.kernel.args[index]
        match argument.passing():
            case ByValue(value):
                if plain := self.plain_value(call, argument):
                    return "{}({})".format(*plain)
                address = self.value_address(call, argument)
                return f"experimental::raw_kernel_arg({address}, {value.nbytes})"
            case LocalSpace(dtype, length):
                count = self.local_length(call, argument, length)
                size = c_text.times(count, dtype.itemsize)
                if is_cpp and "work_group_memory" in self._read(call.kernel).words.read:
                    return f"experimental::work_group_memory<unsigned char[]>({size}, group)"
                unit = dtype.itemsize if is_cpp else 1
                return f"sycl::local_accessor<Bytes<{unit}>>({count if is_cpp else size}, group)"
        assert isinstance(argument, BufferArgument)
        name = call.buffers[argument.name]
        if self._is_usm(name):
            start = plus(f"{self.buffers[name]}.pointer", self.window(call, argument.name))
            return f"(void *)({start})"
        buffer, unit = self.buffers[name], argument.dtype.itemsize if is_cpp else 1
        if argument.name in call.windows:
            buffer = self.window_object(call, argument, "struct buffer", buffer)
        return f"part<{unit}>(group, {buffer}, 0, {argument.nbytes}, {MODES[argument.access]})"

    def locals(self, events: int) -> list[str]:
        return [f"sycl::event events[{events}];"] if events else []

    def statements(self, placed: PlacedStep, lane: int) -> list[str]:
        step = placed.step
        assert isinstance(step, DriverStep)
        queue, awaited = self.queues[step.queue], [f"events[{slot}]" for slot in placed.after]
        match step:
            case Launch(call, count):
                body = self._launch(call)
                if placed.event is None:
                    return repeated(self._submit(placed, body), count)
                early = self._submit(PlacedStep(step, after=placed.after), body)
                return [*repeated(early, count - 1), self._submit(placed, body)]
            case BeginRecording():
                return [f"start_recording(*{queue});"]
            case EndRecording(replay):
                return [f"end_recording({self.recording_of(replay)}, *{queue});"]
            case Replay():
                return [self._submit(placed, [f"group.ext_oneapi_graph(*{self.recorded(step)});"])]
            case HostTransfer() | Fill() | Copy():
                return [self._submit(placed, [self._move(step)])]
            case Allocation():
                return [self._allocating(step, queue)]
            case Prefetch(buffer=name):
                where = f"experimental::prefetch_type::{'host' if step.to_host else 'device'}"
                asked = c_text.listed([f"{self.buffers[name]}.pointer", self.size_of(name), where])
                return [self._submit(placed, [f"experimental::prefetch(group, {asked});"])]
            case HostTask():
                task = f"group.host_task([time = {self.task_time(step)}] {{ spin_for(time); }});"
                return [self._submit(placed, [task])]
            case Barrier():
                return [self._submit(placed, ["group.ext_oneapi_barrier();"])]
            case Map(buffer=name, flags=flags):
                mode = MAP_MODES.get(flags, "sycl::read_write")
                return [
                    *(f"{event}.wait();" for event in awaited),
                    f"map(*{queue}, {self.buffers[name]}, {mode});",
                ]
            case Unmap(buffer=name):
                return [f"{self.buffers[name]}.on_host.reset();"]
            case Flush():
                return [f"{queue}->khr_flush();"]
            case Finish():
                return [f"{queue}->wait();"]
            case Wait():
                return [f"{event}.wait();" for event in awaited]
            case Poll():
                return [f"poll_event({event});" for event in awaited]
            case Callback():
                task = "group.host_task([arrived = arrivals()] { sem_post(arrived); });"
                return [self._submit(placed, [task]), "await_arrivals(1);"]
            case SetArgument() | Release() | Collect():
                return []  # SYCL needs no call for these, and the program reports no timestamps
        raise unwritten(step)

    def _submit(self, placed: PlacedStep, body: list[str]) -> str:
        step = placed.step
        assert isinstance(step, DriverStep)
        queue, blocks = self.queues[step.queue], isinstance(step, HostTransfer) and step.blocking
        waits = [f"group.depends_on(events[{slot}]);" for slot in placed.after]
        group = "\n".join(["[&](sycl::handler &group) {", *c_text.indented([*waits, *body]), "}"])
        if placed.event is not None:
            kept = f"events[{placed.event}] = {queue}->submit({group});"
            return f"{kept}\nevents[{placed.event}].wait();" if blocks else kept
        if self.cell.config.queue.skips_events and not blocks:
            return f"experimental::submit(*{queue}, {group});"
        return f"{queue}->submit({group}){'.wait()' if blocks else ''};"

    def _place(self, name: str, offset: Number, size: Number, access: str, unit: int = 1) -> str:
        if self._is_usm(name):
            return plus(f"{self.buffers[name]}.pointer", offset)
        return f"part<{unit}>(group, {self.buffers[name]}, {offset}, {size}, {MODES[access]})"

    def _move(self, step: HostTransfer | Fill | Copy) -> str:
        name, offset, size = step.buffer, self.field(step, "offset"), self.nbytes(step)
        if isinstance(step, Fill):
            unit, address = len(step.pattern), self.pattern_address(step)
            kind = f"Bytes<{unit}>"
            value = (
                self.load(kind, address) if address else f"{kind}{{{c_text.listed(step.pattern)}}}"
            )
            if self._is_usm(name):
                value += f", {c_text.divided(size, unit)}"
            return f"group.fill({self._place(name, offset, size, 'write', unit)}, {value});"
        if isinstance(step, Copy):
            source = self._place(name, offset, size, "read")
            target = self._place(step.target, self.field(step, "target_offset"), size, "write")
        else:
            host, is_write = self.host_start(step), isinstance(step, Write)
            host = host if self._is_usm(name) else f"(Bytes<1> *)({host})"
            there = self._place(name, offset, size, "write" if is_write else "read")
            source, target = (host, there) if is_write else (there, host)
        if step.pitch:
            width, rows, own, other = self.rectangle(step)
            to_pitch, pitch = (own, other) if isinstance(step, Write) else (other, own)
            asked = c_text.listed([target, to_pitch, source, pitch, width, rows])
            return f"group.ext_oneapi_memcpy2d({asked});"
        if self._is_usm(name):
            return f"group.memcpy({target}, {source}, {size});"
        return f"group.copy({source}, {target});"


WRITER = SyclWriter
