"""SYCL's side of an exported program. It makes the calls that cpp/steps.hpp does."""

import re
from importlib import resources

from runner.arguments.base import ByValue, LocalSpace
from runner.arguments.buffer import BufferArgument
from runner.backends.opencl.writer import build_arguments
from runner.backends.sycl.declarations import compiler_options
from runner.backends.writing import MeasuredCell, Writer, plus, repeated
from runner.config.schema import ACCESSOR, Kernel
from runner.errors import Unsupported
from runner.inputs.files import SYCLS_SUFFIX
from runner.kernel_source.source import Source, read
from runner.programs import c_text, spirv
from runner.programs.options import program_key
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
    HostTransfer,
    Launch,
    Map,
    MapFlags,
    Poll,
    Replay,
    Step,
    Unmap,
    Wait,
    Write,
)
from runner.script.wrapper import Wrapper

MODES = {"read": "sycl::read_only", "write": "sycl::write_only", "read_write": "sycl::read_write"}
MAP_MODES = {
    MapFlags.READ: "sycl::read_only",
    MapFlags.OVERWRITE: "sycl::write_only, sycl::no_init",
}
PRIORITIES = {"low": "priority_low", "medium": "priority_normal", "high": "priority_high"}


class SyclWriter(Writer):
    """Writes C++ that any compiler takes, since the kernels are built as the program starts."""

    main_file = "main.cpp"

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
        asked = ["sycl::property::queue::in_order()"] * (queue.name == "in_order")
        asked += ["sycl::property::queue::enable_profiling()"] * queue.profiling
        if queue.priority:
            asked.append(f"sycl::ext::oneapi::property::queue::{PRIORITIES[queue.priority]}()")
        for name in self.queues:
            self._object("sycl::queue", name, f"queue_with({{{c_text.listed(asked)}}})")
        if self.cell.config.has_accessors:  # a launch is slower after a copy in another queue
            self.set_up.append(f"setup_queue = {self.queues[0]};")

    def allocation(self, buffer: Buffer) -> str:
        if buffer.memory == ACCESSOR:
            return f"for_accessors({buffer.nbytes})"
        kind = "host" if buffer.memory == "coherent" else buffer.memory.removeprefix("usm_")
        return f"new_usm({buffer.nbytes}, sycl::usm::alloc::{kind})"

    def _is_usm(self, name: str) -> bool:
        return self.cell.script.buffers[name].memory != ACCESSOR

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
        sizes = (own if is_cpp else own[::-1] for own in (kernel.global_size, kernel.local_size))
        ranges = [f"sycl::range({c_text.listed(own)})" for own in sizes if own]
        shape = f"sycl::nd_range({c_text.listed(ranges)})" if kernel.local_size else ranges[0]
        given = [f"give(group, {index}, {own});" for index, own in enumerate(arguments)]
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
                plain = c_text.scalar(value)
                raw = c_text.string(value.tobytes())
                raw = f"experimental::raw_kernel_arg({raw}, {value.nbytes})"
                return "{}({})".format(*plain) if plain else raw
            case LocalSpace(dtype, length):
                size = length * dtype.itemsize
                if is_cpp and "work_group_memory" in self._read(call.kernel).words.read:
                    return f"experimental::work_group_memory<unsigned char[]>({size}, group)"
                unit = dtype.itemsize if is_cpp else 1
                return f"sycl::local_accessor<Bytes<{unit}>>({size // unit}, group)"
        assert isinstance(argument, BufferArgument)
        name, start = call.buffers[argument.name], call.windows.get(argument.name)
        if self._is_usm(name):
            return f"(void *)({plus(f'{self.buffers[name]}.pointer', start or 0)})"
        buffer, unit = self.buffers[name], argument.dtype.itemsize if is_cpp else 1
        if start is not None:
            made = f"window_into({buffer}, {start}, {argument.nbytes})"
            buffer = self.declare_once("struct buffer", name, "_window", made)
        return f"part<{unit}>(group, {buffer}, 0, {argument.nbytes}, {MODES[argument.access]})"

    def locals(self, events: int) -> list[str]:
        return [f"sycl::event events[{events}];"] * bool(events)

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
            case Replay() | HostTransfer() | Fill() | Copy() | Barrier():
                return [self._submit(placed, [self._command(step, queue)])]
            case Map(buffer=name, flags=flags):
                mode = MAP_MODES.get(flags, "sycl::read_write")
                return [
                    *(f"{own}.wait();" for own in awaited),
                    f"map(*{queue}, {self.buffers[name]}, {mode});",
                ]
            case Unmap(buffer=name):
                return [f"{self.buffers[name]}.on_host.reset();"]
            case Flush():
                return [f"{queue}->khr_flush();"]
            case Finish():
                return [f"{queue}->wait();"]
            case Wait() | Poll():
                return [
                    f"{own}.wait();" if isinstance(step, Wait) else f"poll_event({own});"
                    for own in awaited
                ]
            case Callback():
                task = "group.host_task([arrived = arrivals()] { sem_post(arrived); });"
                return [self._submit(placed, [task]), "await_arrivals(1);"]
        return []  # each launch takes all its arguments, and events release themselves

    def _submit(self, placed: PlacedStep, body: list[str]) -> str:
        step = placed.step
        assert isinstance(step, DriverStep)
        queue, blocks = self.queues[step.queue], isinstance(step, HostTransfer) and step.blocking
        waits = [f"group.depends_on(events[{slot}]);" for slot in placed.after]
        group = "\n".join(["[&](sycl::handler &group) {", *c_text.indented([*waits, *body]), "}"])
        if placed.event is not None:
            return (
                f"events[{placed.event}] = {queue}->submit({group});"
                + f"\nevents[{placed.event}].wait();" * blocks
            )
        if self.cell.config.queue.skips_events and not blocks:
            return f"experimental::submit(*{queue}, {group});"
        return f"{queue}->submit({group}){'.wait()' * blocks};"

    def _place(self, name: str, offset: int, size: int, access: str, unit: int = 1) -> str:
        if self._is_usm(name):
            return plus(f"{self.buffers[name]}.pointer", offset)
        return f"part<{unit}>(group, {self.buffers[name]}, {offset}, {size}, {MODES[access]})"

    def _command(self, step: Step, queue: str) -> str:
        match step:
            case Replay(calls):
                launches = {
                    call: self._submit(
                        PlacedStep(Launch(call, queue=step.queue)), self._launch(call)
                    )
                    for call in dict.fromkeys(calls)
                }
                self.set_up += [f"start_recording(*{queue});", *map(launches.__getitem__, calls)]
                name = self._object(
                    "Graph", self.name("launches", "_graph"), f"end_recording(*{queue})"
                )
                return f"group.ext_oneapi_graph(*{name});"
            case Fill(name, offset, size, pattern):
                unit = len(pattern)
                value = f"Bytes<{unit}>{{{c_text.listed(pattern)}}}"
                if self._is_usm(name):
                    value += f", {size // unit}"
                return f"group.fill({self._place(name, offset, size, 'write', unit)}, {value});"
            case HostTransfer(buffer=name, offset=offset):
                (host, size), is_write = self.host_bytes(step), isinstance(step, Write)
                host = host if self._is_usm(name) else f"(Bytes<1> *)({host})"
                there = self._place(name, offset, size, "write" if is_write else "read")
                source, target = (host, there) if is_write else (there, host)
            case Copy(name, offset, size, other, other_offset):
                source, target = (
                    self._place(name, offset, size, "read"),
                    self._place(other, other_offset, size, "write"),
                )
            case _:
                return "group.ext_oneapi_barrier();"
        return (
            f"group.memcpy({target}, {source}, {size});"
            if self._is_usm(name)
            else f"group.copy({source}, {target});"
        )


WRITER = SyclWriter
