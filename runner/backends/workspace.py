"""The queues, buffers and kernel objects of one cell."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from runner.backends.actions import Operands
from runner.backends.base import Backend
from runner.backends.objects import (
    BoundKernel,
    Handle,
    Memory,
    as_words,
    page_aligned,
    pageable_bytes,
)
from runner.errors import Overrun, Unsupported, WrongResult
from runner.programs.options import ProgramKey, program_key
from runner.programs.sources import may_keep_state
from runner.script.buffers import Array, Buffer, Call, Life
from runner.script.data import initial_data
from runner.script.layout import PlacedStep
from runner.script.paths import host_side
from runner.script.requests import Expectation, versions_of
from runner.script.script import Script
from runner.script.steps import (
    Allocation,
    Copy,
    CopyToView,
    DriverStep,
    Fill,
    HostCopy,
    HostTransfer,
    JumpIfWithin,
    Launch,
    Place,
    Replay,
    SetArgument,
    Step,
    Transfer,
    Write,
    calls_of,
    launches_in,
)
from runner.script.wrapper import Wrapper
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.schema import Kernel, Queue

GUARD_BYTES = 256  # after each buffer, to show a kernel that writes past it
QueuePool = dict[tuple[tuple[Queue, ...], str | None], list[Handle]]  # by what they were made with


def _guard(name: str) -> Array:
    """Each buffer has its own, or a kernel that copies could write one over the other unseen."""
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(GUARD_BYTES), np.uint8).copy()


class Workspace:
    """The queues, buffers and kernel objects that a script names, made on one device."""

    def __init__(
        self,
        backend: Backend,
        script: Script,
        queue: Queue,
        check_signatures: bool,
        pool: QueuePool | None = None,
    ) -> None:
        """With a `pool`, it shares its queues with the other workspaces that were given that."""
        self.backend = backend
        self.check_signatures = check_signatures
        self.tokens = [0] * len(script.lanes)  # as each lane's last round trip left them
        self.requests = 0  # begun so far
        self.replies: Mapping[str, Expectation] = {}  # for the engines that are made from now on
        self._versions: dict[str, Array] = {}
        self._scalars: dict[str, Array] = {}
        for kind in dict.fromkeys(map(type, (*script.prologue, *script.work()))):
            self._require(kind)
        self._check_gates(script)
        self.backend = backend.serving(script, queue)
        pool, asked = {} if pool is None else pool, (script.queue_settings(queue), script.wait)
        self.queues = pool[asked] = pool.get(asked) or self.backend.queues(*asked)
        self.buffers: dict[str, Buffer] = {}
        self.memories: dict[str, Memory] = {}
        self._kernels: dict[Call, BoundKernel] = {}
        self._defines: dict[ProgramKey, dict[str, str]] = {}  # that set its own programs apart
        # The first in a process has the programs to itself, as they are.
        self._number = next(backend.programs.users) if backend.spec.runs_kernels else 0
        self._shared: dict[str, BoundKernel] = {}
        self._windows: dict[tuple[str, int, int], Memory] = {}
        self._patterns: dict[bytes, Array] = {}
        self._checked: set[int] = set()
        self._lasting: list[Handle | None] = []  # what steps hold the addresses of
        for name, buffer in script.buffers.items():
            self.add(name, buffer)
        for step in script.work():
            for call in calls_of(step):
                self.kernel(call)

    def _require(self, kind: type) -> None:
        self.backend.spec.require(kind, self.backend.info)

    def _check_gates(self, script: Script) -> None:
        """A call that blocks behind a shut gate would hang the thread that is to open it."""
        spec = self.backend.spec
        held = [step for lane in script.lanes for step in lane.flat.before]
        launches = sum(map(launches_in, held))
        if (most := spec.most_behind_gate) and launches > most:
            raise Unsupported(f"a gate holds at most {most} launches here, not {launches:,}")
        for copy in (step for step in held if isinstance(step, Copy)):
            kinds = {script.buffers[name].memory for name in (copy.buffer, copy.target)}
            if kinds.issubset(spec.copied_by_the_host):
                raise Unsupported(
                    f"a gate cannot hold the copy from {copy.buffer} to {copy.target}, since "
                    f"{spec.title} copies within host memory before the call returns: "
                    "copy with a kernel"
                )

    def add(self, name: str, buffer: Buffer) -> None:
        backend = self.backend
        size, limit = buffer.nbytes + GUARD_BYTES, backend.info.max_buffer_bytes
        if limit and size > limit and buffer.life != Life.NEVER:
            raise Unsupported(f"{name} needs {size:,} bytes; this device allows {limit:,} a buffer")
        self.buffers[name] = buffer
        memory = self.memories[name] = self._memory(buffer, size + -size % 4)
        if buffer.has_host_copies:
            memory.outgoing = self._host_copy(buffer)
        if buffer.has_host_copies and buffer.life != Life.NEVER:
            memory.incoming = self._host_copy(buffer)
        if self._is_guarded(name):
            backend.upload(memory, _guard(name), buffer.nbytes)
        self.reset(name)

    def _memory(self, buffer: Buffer, size: int) -> Memory:
        spec = self.backend.spec
        if buffer.life == Life.NEVER:
            return Memory(None, 0, buffer.nbytes, True, "")
        if buffer.memory not in spec.memories:
            raise Unsupported(f"backend={spec.name} has no memory={buffer.memory}")
        if buffer.direct and buffer.memory in spec.out_of_reach:
            raise Unsupported(f"the host cannot reach memory={buffer.memory} directly")
        self._require(type(buffer.argument.passing()))
        return (
            self.backend.allocate(buffer, size)
            if buffer.lasts
            else self.backend.unallocated(buffer)
        )

    def _is_guarded(self, name: str) -> bool:
        """Nothing can be written past an image."""
        return self.buffers[name].lasts and not self.memories[name].region

    def _host_copy(self, buffer: Buffer) -> Array:
        allocate = self.backend.pinned_bytes if buffer.host_memory == "pinned" else pageable_bytes
        return as_words(page_aligned(buffer.nbytes, buffer.host_offset, allocate))

    def initial(self, name: str) -> Array:
        return initial_data(self.buffers[name], self.backend.inputs)

    def varied_bytes(self, name: str) -> Array:
        """Those of the outgoing copy that `versions` has."""
        variation = self.buffers[name].variation
        assert variation
        return self.memories[name].at(Place.OUTGOING).view(np.uint8)[variation.part]

    def versions(self, name: str) -> Array:
        if name not in self._versions:
            self._versions[name] = versions_of(self.buffers[name], self.backend.inputs)
        return self._versions[name]

    def holds_initial_data(self, name: str) -> bool:
        return np.array_equal(self.initial(name).view(np.uint8), self.read(name).view(np.uint8))

    def reset(self, name: str) -> None:
        data, outgoing = self.initial(name), self.memories[name].outgoing
        if outgoing is not None:
            outgoing[:] = data.view(outgoing.dtype)
        self.write(name, data)

    def write(self, name: str, data: Array) -> None:
        if self.buffers[name].lasts:
            self.backend.upload(self.memories[name], data.view(np.uint8), 0)

    def read(self, name: str) -> Array:
        """A buffer that has no memory between samples keeps nothing, and so seems unchanged."""
        if not (buffer := self.buffers[name]).lasts:
            return self.initial(name)
        data = np.empty(buffer.nbytes, np.uint8)
        self.backend.download(self.memories[name], data, 0)
        return data.view(buffer.dtype)

    def incoming(self, name: str) -> Array:
        return self.memories[name].at(Place.INCOMING).view(self.buffers[name].dtype)

    def scalar(self, name: str) -> Array:
        """One double, which the host's steps work out."""
        return self._scalars.setdefault(name, np.zeros(1))

    def tested(self, step: JumpIfWithin) -> Array:
        return self.scalar(step.buffer) if step.tests_scalar else self.incoming(step.buffer)

    def value(self, call: Call, part: str) -> Array:
        """Where the driver takes a number from: an argument, or a field as in `params.n`."""
        name, *fields = part.split(".")
        value = self.kernel(call).values[name]
        for field in fields:
            value = value[field]
        return value

    def newly_allocated(self, step: SetArgument) -> str | None:
        """The argument's buffer, if steps allocate that."""
        name = step.call.buffers.get(step.call.kernel.args[step.index].name)
        return name if name and not self.buffers[name].lasts else None

    def check_guards(self) -> None:
        for name, memory in self.memories.items():
            if not self._is_guarded(name) or self._has_its_guard(name):
                continue
            self.backend.upload(memory, _guard(name), memory.nbytes)
            if not self._has_its_guard(name):
                raise WrongResult("the device accepted a copy, and did not make it")
            length = self.buffers[name].argument.length
            raise Overrun(f"the kernel wrote past the {length} elements of buffer {name}")

    def _has_its_guard(self, name: str) -> bool:
        past_the_end, memory = np.zeros(GUARD_BYTES, np.uint8), self.memories[name]
        self.backend.download(memory, past_the_end, memory.nbytes)
        return np.array_equal(past_the_end, _guard(name))

    def kernel(self, call: Call) -> BoundKernel:
        if call not in self._kernels:
            like = self._shared.get(call.shares) if call.shares else None
            self._check_sizes(call.kernel)
            if like is None:
                self._check_arguments(call.kernel)
            memories = {a.name: self._memory_for(call, a) for a in call.kernel.buffers}
            self._kernels[call] = self.backend.bind(self._own(call.kernel), memories, like)
            if call.shares:
                self._shared.setdefault(call.shares, self._kernels[call])
        return self._kernels[call]

    def _own(self, kernel: Kernel) -> Kernel:
        """A program that has variables is built anew, so that no other workspace's work shows."""
        if (key := program_key(kernel)) not in self._defines:
            is_apart = self._number and may_keep_state(kernel, self.backend.inputs)
            self._defines[key] = {"LAUNCHLAB_PROGRAM": str(self._number)} if is_apart else {}
        added = self._defines[key]
        return replace(kernel, defines=kernel.defines | added) if added else kernel

    def _memory_for(self, call: Call, argument: BufferArgument) -> Memory:
        name = call.buffers[argument.name]
        if argument.name not in call.windows:
            return self.memories[name]
        place = call.windows[argument.name], argument.nbytes
        if (name, *place) not in self._windows:
            self._windows[name, *place] = self.backend.window(self.memories[name], *place)
        return self._windows[name, *place]

    def _check_sizes(self, kernel: Kernel) -> None:
        group, limit = math.prod(kernel.local_size), self.backend.info.max_work_group_size
        if limit and group > limit:
            raise Unsupported(f"a work-group of {group} is past this device's {limit}")

    def _check_arguments(self, kernel: Kernel) -> None:
        if id(kernel) in self._checked:
            return
        self._checked.add(id(kernel))
        for argument in kernel.args:
            self._require(type(argument.passing()))
            for feature, what in argument.needs.items() if self.backend.spec.runs_kernels else ():
                self.backend.require(feature, what)
        if self.check_signatures and kernel.source in self.backend.inputs:
            self.backend.check_signature(self._own(kernel))

    def recording(self, step: Replay) -> Handle:
        until = self.memories[step.until] if step.until else None
        self._lasting.append(made := self.backend.recording(self.queues[step.queue], step, until))
        return made

    def event(self, placed: PlacedStep) -> Handle | None:
        """A new one for a step that keeps its event, if the backend makes those beforehand."""
        assert isinstance(placed.step, DriverStep)
        if placed.event is None:
            return None
        self._lasting.append(
            made := self.backend.event(self.queues[placed.step.queue], placed.users)
        )
        return made

    def operands(self, placed: PlacedStep) -> Operands:
        step, event = placed.step, self.event(placed)
        assert isinstance(step, DriverStep)
        name = step.buffer if isinstance(step, Transfer | Fill | Copy | Allocation) else None
        name = self.newly_allocated(step) if isinstance(step, SetArgument) else name
        return Operands(
            queue=self.queues[step.queue].binding,
            kernel=self.kernel(step.call) if isinstance(step, Launch | SetArgument) else None,
            memory=self.memories[name] if name else None,
            target=self.memories[step.target] if isinstance(step, Copy) else None,
            host=self.host_bytes(step),
            event=event and event.binding,
        )

    def options_used(self) -> str | None:
        """For the user's kernels."""
        distinct = map(self._own, {program_key(c.kernel): c.kernel for c in self._kernels}.values())
        kernels = (k for k in distinct if k.source in self.backend.inputs or isinstance(k, Wrapper))
        return "; ".join(sorted(set(map(self.backend.options_used, kernels)) - {""})) or None

    def host_bytes(self, step: Step) -> Array | None:
        if isinstance(step, Fill):
            return self._patterns.setdefault(step.pattern, np.array(list(step.pattern), np.uint8))
        if not isinstance(step, HostTransfer | HostCopy):
            return None
        place = Place.OUTGOING if isinstance(step, Write | CopyToView) else Place.INCOMING
        side = host_side(step, self.buffers)
        return self.memories[side.buffer].at(place).view(np.uint8)[side.start : side.stop]
