"""CUDA's side of an exported program. It makes the calls that steps.c does."""

import importlib.util
import re
from collections.abc import Callable
from pathlib import Path

from runner.backends.cuda import formats, geometry, units
from runner.backends.writing import MeasuredCell, Writer, checked, flags, repeated, unwritten
from runner.programs import c_text
from runner.programs.c_text import plus
from runner.programs.options import program_key
from runner.script.buffers import Buffer, Call
from runner.script.indexed import Number, indices_in
from runner.script.layout import PlacedStep
from runner.script.loops import call_at
from runner.script.steps import (
    Allocation,
    Barrier,
    BeginRecording,
    Callback,
    Collect,
    Command,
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
    Open,
    Poll,
    Prefetch,
    Recording,
    Release,
    Replay,
    SetArgument,
    Step,
    Wait,
    Write,
)
from runner.script.thin import ThinWrapper
from runner.settings.arguments.base import Argument, AsImage, AsSampler, ByValue, LocalSpace
from runner.settings.schema import Kernel

TOOLKIT = "/usr/local/cuda"
ALLOCATORS = {"device": "new_memory", "shared": "new_managed_memory", "host": "new_pinned_memory"}
ALLOCATORS |= {"host_ptr": "new_registered_memory", "coherent": "new_mapped_memory"}
ALLOCATORS["pool"] = "new_pool_memory"
POLICIES = {"spin": "CU_SYNC_POLICY_SPIN", "block": "CU_SYNC_POLICY_BLOCKING_SYNC"}


class CudaWriter(Writer):
    """Writes C for the driver API. NVRTC builds the kernels as the program starts."""

    recording_type = "CUgraphExec"

    def __init__(self, cell: MeasuredCell) -> None:
        super().__init__(cell)
        self._functions: dict[object, str] = {}
        self._modules: dict[object, str] = {}
        # By lane and place in its table: the step that keeps an event there, and the event's name.
        self._kept: dict[tuple[int, int], tuple[DriverStep, str]] = {}

    def home(self) -> str:
        packages = importlib.util.find_spec("nvidia")
        folders = packages.submodule_search_locations or [] if packages else []
        homes = [Path(TOOLKIT), *(home for name in folders for home in Path(name).iterdir())]
        return str(next((home for home in homes if (home / "include/nvrtc.h").exists()), TOOLKIT))

    def open_device(self) -> None:
        self.set_up.append(f"open_device({self.device_index});")
        policy = POLICIES.get(self.cell.script.wait or "", "CU_SYNC_POLICY_AUTO")
        for name, settings in self.queue_settings.items():
            priority = (settings.priority or "usual").upper()
            self.declare("CUstream", name, f"new_stream({priority}_PRIORITY, {policy})")
        if any(buffer.memory == "pool" for buffer in self.cell.script.buffers.values()):
            self.set_up.append("open_pool();")

    def allocation(self, buffer: Buffer, size: str) -> str:
        if not isinstance(image := buffer.argument.passing(), AsImage):
            offset = f", {buffer.host_offset}" if buffer.memory == "host_ptr" else ""
            return f"{ALLOCATORS[buffer.memory]}({size}{offset})"
        form = formats.array_format(image), image.channels, int(formats.gives_integers(image))
        return f"new_image({c_text.listed([size, *form, *(*image.shape, 0, 0)[:3]])})"

    def _allocating(self, step: Allocation, stream: str) -> list[str]:
        buffer, size = self.cell.script.buffers[step.buffer], self.size_of(step.buffer)
        pointer, is_free = f"{self.buffers[step.buffer]}.pointer", isinstance(step, Free)
        if buffer.memory == "host_ptr":
            made = plus(f"pageable_bytes({size} + PAGE)", buffer.host_offset)
            storage = self.declare_once("char *", step.buffer, "_storage", made)
            if is_free:
                return [checked("cuMemHostUnregister", storage)]
            return [
                checked("cuMemHostRegister", storage, size, "CU_MEMHOSTREGISTER_DEVICEMAP"),
                checked("cuMemHostGetDevicePointer", f"&{pointer}", storage, 0),
            ]
        if buffer.memory in ("host", "coherent"):
            asked = "CU_MEMHOSTALLOC_DEVICEMAP" if buffer.memory == "coherent" else 0
            if is_free:
                return [checked("cuMemFreeHost", f"(void *){pointer}")]
            return [checked("cuMemHostAlloc", f"(void **)&{pointer}", size, asked)]
        if buffer.memory == "pool":
            if is_free:
                return [checked("cuMemFreeAsync", pointer, stream)]
            return [checked("cuMemAllocFromPoolAsync", f"&{pointer}", size, "pool", stream)]
        if is_free:
            return [checked("cuMemFree", pointer)]
        if buffer.memory == "shared":
            return [checked("cuMemAllocManaged", f"&{pointer}", size, "CU_MEM_ATTACH_GLOBAL")]
        return [checked("cuMemAlloc", f"&{pointer}", size)]

    def _function(self, call: Call) -> str:
        kernel = call.kernel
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
            passes = self.nest.needed_for(indices_in(call.formulas)).passes()
            local_bytes = max(geometry.local_layout(call_at(call, one).kernel)[1] for one in passes)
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

    def _derived(self, call: Call, of: Callable[[Kernel], int], hint: str) -> Number:
        """What CUDA needs, and no formula of the call's gives."""
        indices = indices_in(call.formulas)
        return self.looked_up(indices, lambda one: of(call_at(call, one).kernel), hint)

    def _grid_and_group(self, call: Call) -> list[Number]:
        def side(axis: int) -> Number:
            def chosen(kernel: Kernel) -> int:
                return geometry.grid_and_group(kernel, geometry.MOST_IN_GROUP[0])[1][axis]

            return self._derived(call, chosen, f"{call.kernel.entry} block")

        whole = self.named_sizes(call, "global_size")
        chosen = [side(axis) for axis in range(len(whole))]
        group = self.named_sizes(call, "local_size") or chosen
        grid = map(c_text.divided, whole, group)
        return [*[*grid, 1, 1][:3], *[*group, 1, 1][:3]]

    def _launch(self, call: Call, stream: str) -> str:
        addresses = [self._address(call, argument) for argument in units.passed(call.kernel)]
        arguments = f"(void *[]){{{c_text.listed(addresses)}}}" if addresses else "NULL"
        local_bytes = self._derived(call, lambda k: geometry.local_layout(k)[1], "local bytes")
        geometry_of_launch = *self._grid_and_group(call), local_bytes
        function = self._function(call)
        is_early = isinstance(call.kernel, ThinWrapper) and call.kernel.starts_early
        launch = "launch_early" if is_early else "cuLaunchKernel"
        return checked(launch, function, *geometry_of_launch, stream, arguments, "NULL")

    def _address(self, call: Call, argument: Argument) -> str:
        name = argument.name
        match argument.passing():
            case ByValue():
                return self.value_address(call, argument)
            case LocalSpace():
                start = self._derived(call, lambda k: geometry.local_layout(k)[0][name], name)
                return f"&(uint64_t){{{start}}}"
            case AsSampler() as sampler:
                return f"&(uint32_t){{{formats.sampler_number(sampler)}}}"
        pointer, start = f"{self.buffers[call.buffers[name]]}.pointer", self.window(call, name)
        return f"&(CUdeviceptr){{{pointer} + {start}}}" if start else f"&{pointer}"

    def statements(self, placed: PlacedStep, lane: int) -> list[str]:
        step = placed.step
        assert isinstance(step, DriverStep)
        stream, awaited = self.queues[step.queue], [self._kept[lane, slot] for slot in placed.after]
        match step:
            case Command() | Barrier():
                return self._command(placed, lane, stream, awaited)
            case Recording():
                return [self._recording(step, stream)]
            case Allocation():
                return self._allocating(step, stream)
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
                    checked("cuLaunchHostFunc", s, "on_arrival", "arrivals()") for s in streams
                )
                return [*calls, f"await_host_functions({len(awaited)});"]
            case Flush() | SetArgument() | Release() | Collect():
                return []  # CUDA needs no call for these, and the program reports no timestamps
        raise unwritten(step)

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
        early = [line for call in work for line in repeated(call, count - 1 if start else count)]
        is_blocking = isinstance(step, HostTransfer) and step.blocking
        finish = [checked("cuStreamSynchronize", stream)] if is_blocking else []
        return [*waits, *early, *start, *(work if start else []), *end, *finish]

    def _records(self, placed: PlacedStep, lane: int, stream: str) -> tuple[list[str], list[str]]:
        """Of the events before and after a command. It has no more than their users need."""
        if placed.event is None:
            return [], []
        assert isinstance(placed.step, DriverStep)
        is_timed, has_end = Collect in placed.users, bool(placed.users - {Callback})
        blocking = "CU_EVENT_BLOCKING_SYNC" if self.cell.script.wait == "block" else ""
        made = f"event_with({flags([blocking, '' if is_timed else 'CU_EVENT_DISABLE_TIMING'])})"
        start = self.declare("CUevent", self.name("started", "_event"), made) if is_timed else ""
        _, end = self._kept.get((lane, placed.event), (None, ""))
        if has_end and not end:
            end = self.declare("CUevent", self.name("done", "_event"), made)
        self._kept[lane, placed.event] = placed.step, end
        before, after = (
            [checked("cuEventRecord", name, stream)] if name else [] for name in (start, end)
        )
        return before, after

    def _work(self, step: Step, stream: str) -> list[str]:
        match step:
            case Launch(call):
                return [self._launch(call, stream)]
            case Replay():
                return [checked("cuGraphLaunch", self.recorded(step), stream)]
            case HostTransfer() | Copy() | Fill():
                return [self._move(step, stream)]
            case Prefetch(buffer=name):
                where = "the_host()" if step.to_host else "the_device()"
                asked = f"{self.buffers[name]}.pointer", self.size_of(name), where, 0
                return [checked("cuMemPrefetchAsync", *asked, stream)]
            case HostTask():
                return [checked("cuLaunchHostFunc", stream, "spin_for", self.task_time(step))]
            case Barrier():  # a stream keeps its order
                return []
        raise unwritten(step)

    def _recording(self, step: Recording, stream: str) -> str:
        replay = step.replay
        if isinstance(step, BeginRecording):
            return f"start_{'repeating' if replay.until else 'recording'}({stream});"
        graph = self.recording_of(replay)
        if not replay.until:
            return f"end_recording(&{graph}, {stream}, {replay.renewal.name});"
        go_on, until = self._function(Call(units.GO_ON, {})), self.buffers[replay.until]
        return f"end_repeating(&{graph}, {stream}, {go_on}, {until}.pointer, {replay.rounds});"

    def source_of(self, kernel: Kernel) -> bytes:
        is_own = kernel is units.GO_ON
        return units.header(kernel.file).encode() if is_own else super().source_of(kernel)

    def _move(self, step: HostTransfer | Copy | Fill, stream: str) -> str:
        buffer, size = self.buffers[step.buffer], self.nbytes(step)
        start = plus(f"{buffer}.pointer", self.field(step, "offset"))
        if isinstance(step, Copy):
            target = plus(f"{self.buffers[step.target]}.pointer", self.field(step, "target_offset"))
            return self._copy(step, target, start, stream)
        if isinstance(step, Fill):
            unit = min(len(step.pattern), 4)
            value = hex(int.from_bytes(step.pattern[:unit], "little"))
            if address := self.pattern_address(step):
                value = self.load(f"uint{8 * unit}_t", address)
            count = c_text.divided(size, unit)
            return checked(f"cuMemsetD{8 * unit}Async", start, value, count, stream)
        host, is_write = self.host_start(step), isinstance(step, Write)
        if isinstance(self.cell.script.buffers[step.buffer].argument.passing(), AsImage):
            return f"copy_image(&{buffer}, {host}, {is_write:d}, {stream});"
        on_host = f"(CUdeviceptr)({host})"
        ends = (start, on_host) if is_write else (on_host, start)
        return self._copy(step, *ends, stream)

    def _copy(self, step: HostTransfer | Copy, target: str, source: str, stream: str) -> str:
        if not step.pitch:
            return checked("cuMemcpyAsync", target, source, self.nbytes(step), stream)
        width, rows, own, other = self.rectangle(step)
        to_pitch, pitch = (own, other) if isinstance(step, Write) else (other, own)
        return checked("copy_rectangle", target, to_pitch, source, pitch, width, rows, stream)


WRITER = CudaWriter
