"""CUDA's side of an exported program. It makes the calls that steps.c does."""

import importlib.util
import re
from pathlib import Path

from runner.arguments.base import AsImage, AsSampler, ByValue, LocalSpace
from runner.backends.cuda import formats, geometry, units
from runner.backends.writing import MeasuredCell, Writer, checked, flags, plus, repeated
from runner.config.schema import Kernel
from runner.programs import c_text
from runner.programs.options import program_key
from runner.script.buffers import Buffer, Call
from runner.script.layout import PlacedStep
from runner.script.steps import (
    Barrier,
    Callback,
    Collect,
    Command,
    Copy,
    DriverStep,
    Fill,
    Finish,
    Gate,
    HostTransfer,
    Launch,
    Open,
    Poll,
    Replay,
    Step,
    Wait,
    Write,
)

TOOLKIT = "/usr/local/cuda"
ALLOCATORS = {"device": "new_memory", "shared": "new_managed_memory", "host": "new_pinned_memory"}
ALLOCATORS |= {"host_ptr": "new_registered_memory", "coherent": "new_mapped_memory"}
POLICIES = {"spin": "CU_SYNC_POLICY_SPIN", "block": "CU_SYNC_POLICY_BLOCKING_SYNC"}


class CudaWriter(Writer):
    """Writes C for the driver API. NVRTC builds the kernels as the program starts."""

    def __init__(self, cell: MeasuredCell) -> None:
        super().__init__(cell)
        self._functions: dict[object, str] = {}
        self._modules: dict[object, str] = {}
        # By lane and place in its table: the step that keeps an event there, and the event's name.
        self._kept: dict[tuple[int, int], tuple[DriverStep, str]] = {}

    def home(self) -> str:
        packages = importlib.util.find_spec("nvidia")
        folders = packages.submodule_search_locations or [] if packages else []
        homes = [Path(TOOLKIT), *(home for own in folders for home in Path(own).iterdir())]
        return str(next((home for home in homes if (home / "include/nvrtc.h").exists()), TOOLKIT))

    def open_device(self) -> None:
        self.set_up.append(f"open_device({self.device_index});")
        priority = (self.cell.config.queue.priority or "usual").upper()
        policy = POLICIES.get(self.cell.script.wait or "", "CU_SYNC_POLICY_AUTO")
        for name in self.queues:
            self.declare("CUstream", name, f"new_stream({priority}_PRIORITY, {policy})")

    def allocation(self, buffer: Buffer) -> str:
        if not isinstance(image := buffer.argument.passing(), AsImage):
            return f"{ALLOCATORS[buffer.memory]}({buffer.nbytes})"
        form = formats.array_format(image), image.channels, int(formats.gives_integers(image))
        return f"new_image({c_text.listed([buffer.nbytes, *form, *(*image.shape, 0, 0)[:3]])})"

    def _function(self, kernel: Kernel) -> str:
        if (key := (program_key(kernel), kernel.entry)) not in self._functions:
            # A template's instance is made only by a build that asks for it.
            shared = key if "<" in kernel.entry else program_key(kernel)
            source, stem = self.source_of(kernel), self.stem_of(kernel)
            unit = None if kernel.source.endswith(".ptx") else units.unit_of(kernel, source)
            name = c_text.string(unit.name_of(kernel) if unit else kernel.entry)
            if shared not in self._modules:
                made = (
                    self._build(unit, source, stem)
                    if unit
                    else f"load_ptx({self.add_file('kernels', stem, '.ptx', source)})"
                )
                self._modules[shared] = self.declare(
                    "struct module", self.name(stem, "_module"), made
                )
            local_bytes = geometry.local_layout(kernel)[1]
            made = f"function_of(&{self._modules[shared]}, {name}, {local_bytes})"
            self._functions[key] = self.declare(
                "CUfunction", self.name(kernel.entry, "_kernel"), made
            )
        return self._functions[key]

    def _build(self, unit: units.Unit, source: bytes, stem: str) -> str:
        code = source
        if unit.entries is None:
            for name in units.STANDARD_HEADERS:
                if re.search(rf'[<"]{re.escape(name)}[>"]', unit.text):
                    self.files[f"kernels/include/{name}"] = units.header("standard.cuh").encode()
        else:
            self.add_file("kernels", stem, ".cl", source)
            self.files["kernels/include/opencl_c.cuh"] = unit.prelude.encode()
            head = '// The OpenCL C beside this file, as CUDA C++.\n#include "opencl_c.cuh"\n'
            code = (
                head + re.sub(r"\n\s*\n", "\n", re.sub(r"(?m)^#line .*", "", unit.body)) + "\n"
            ).encode()
        options = c_text.listed([*map(c_text.string, unit.all_flags), "NULL"])
        file = self.add_file("kernels", stem, ".cu", code)
        return f"source_of({file}, (const char *[]){{{options}}})"

    def _launch(self, call: Call, stream: str) -> str:
        kernel = call.kernel
        grid, group = geometry.grid_and_group(kernel, geometry.MOST_IN_GROUP[0])
        offsets, local_bytes = geometry.local_layout(kernel)
        addresses = []
        for argument in units.passed(kernel):
            match argument.passing():
                case ByValue(value):
                    plain = c_text.scalar(value)
                    addresses.append(
                        "&({}){{{}}}".format(*plain) if plain else c_text.string(value.tobytes())
                    )
                case LocalSpace():
                    addresses.append(f"&(uint64_t){{{offsets[argument.name]}}}")
                case AsSampler() as sampler:
                    addresses.append(f"&(uint32_t){{{formats.sampler_number(sampler)}}}")
                case _:
                    pointer = f"{self.buffers[call.buffers[argument.name]]}.pointer"
                    start = call.windows.get(argument.name)
                    addresses.append(
                        f"&(CUdeviceptr){{{pointer} + {start}}}" if start else f"&{pointer}"
                    )
        arguments = f"(void *[]){{{c_text.listed(addresses)}}}" if addresses else "NULL"
        return checked(
            "cuLaunchKernel",
            self._function(kernel),
            *grid,
            *group,
            local_bytes,
            stream,
            arguments,
            "NULL",
        )

    def statements(self, placed: PlacedStep, lane: int) -> list[str]:
        step = placed.step
        assert isinstance(step, DriverStep)
        stream, awaited = self.queues[step.queue], [self._kept[lane, slot] for slot in placed.after]
        match step:
            case Command() | Barrier():
                return self._command(placed, lane, stream, awaited)
            case Gate() if placed.event is not None:
                name = self.declare("struct gate", self.name("start", "_gate"), "new_gate()")
                self._kept[lane, placed.event] = step, name
                return [f"{name}.opening++;"]
            case Open():
                return [f"store({awaited[0][1]}.word, {awaited[0][1]}.opening);"]
            case Finish():
                return [checked("cuStreamSynchronize", stream)]
            case Wait():
                return [checked("cuEventSynchronize", name) for _, name in awaited]
            case Poll():
                return [f"poll_event({name});" for _, name in awaited]
            case Callback():
                streams = (self.queues[earlier.queue] for earlier, _ in awaited)
                calls = (
                    checked("cuLaunchHostFunc", own, "on_arrival", "arrivals()") for own in streams
                )
                return [*calls, f"await_host_functions({len(awaited)});"]
        return []  # CUDA has no flush, sets no arguments and releases no events

    def _command(
        self, placed: PlacedStep, lane: int, stream: str, awaited: list[tuple[DriverStep, str]]
    ) -> list[str]:
        step = placed.step
        assert isinstance(step, DriverStep)
        waits = [
            checked(
                "cuStreamWaitValue32",
                stream,
                f"(CUdeviceptr){name}.word",
                f"{name}.opening",
                "CU_STREAM_WAIT_VALUE_GEQ",
            )
            if isinstance(earlier, Gate)
            else checked("cuStreamWaitEvent", stream, name, 0)
            for earlier, name in awaited
        ]
        work, count = self._work(step, stream), step.count if isinstance(step, Launch) else 1
        start, end = self._records(placed, lane, stream)
        early = [line for own in work for line in repeated(own, count - 1 if start else count)]
        is_blocking = isinstance(step, HostTransfer) and step.blocking
        finish = [checked("cuStreamSynchronize", stream)] * is_blocking
        return [*waits, *early, *start, *(work if start else []), *end, *finish]

    def _records(self, placed: PlacedStep, lane: int, stream: str) -> tuple[list[str], list[str]]:
        """Of the events before and after a command. It has no more than their users need."""
        if placed.event is None:
            return [], []
        assert isinstance(placed.step, DriverStep)
        is_timed, has_end = Collect in placed.users, bool(placed.users - {Callback})
        asked = ["CU_EVENT_BLOCKING_SYNC"] * (self.cell.script.wait == "block")
        made = f"event_with({flags(asked + ['CU_EVENT_DISABLE_TIMING'] * (not is_timed))})"
        start = self.declare("CUevent", self.name("started", "_event"), made) if is_timed else ""
        _, end = self._kept.get((lane, placed.event), (None, ""))
        if has_end and not end:
            end = self.declare("CUevent", self.name("done", "_event"), made)
        self._kept[lane, placed.event] = placed.step, end
        before, after = (
            [checked("cuEventRecord", name, stream)] * bool(name) for name in (start, end)
        )
        return before, after

    def _work(self, step: Step, stream: str) -> list[str]:
        def address(name: str, offset: int) -> str:
            return plus(f"{self.buffers[name]}.pointer", offset)

        match step:
            case Launch(call):
                return [self._launch(call, stream)]
            case Replay(calls):
                launches = {call: self._launch(call, stream) for call in dict.fromkeys(calls)}
                self.set_up += [f"start_recording({stream});", *map(launches.__getitem__, calls)]
                name = self.declare(
                    "CUgraphExec", self.name("launches", "_graph"), f"end_recording({stream})"
                )
                return [checked("cuGraphLaunch", name, stream)]
            case HostTransfer(buffer=name, offset=offset):
                (host, size), is_write = self.host_bytes(step), isinstance(step, Write)
                if isinstance(self.cell.script.buffers[name].argument.passing(), AsImage):
                    return [f"copy_image(&{self.buffers[name]}, {host}, {is_write:d}, {stream});"]
                ends = address(name, offset), f"(CUdeviceptr)({host})"
                return [checked("cuMemcpyAsync", *ends[:: 1 if is_write else -1], size, stream)]
            case Copy(name, offset, size, target, target_offset):
                return [
                    checked(
                        "cuMemcpyAsync",
                        address(target, target_offset),
                        address(name, offset),
                        size,
                        stream,
                    )
                ]
            case Fill(name, offset, size, pattern):
                unit = min(len(pattern), 4)
                value = hex(int.from_bytes(pattern[:unit], "little"))
                return [
                    checked(
                        f"cuMemsetD{8 * unit}Async",
                        address(name, offset),
                        value,
                        size // unit,
                        stream,
                    )
                ]
        return []


WRITER = CudaWriter
