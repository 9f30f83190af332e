"""Describes the kernel that does the work of some commands, and binds it to their buffers."""

import hashlib
import itertools
import re
import shlex
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from runner.arguments.base import Argument, ByReference, ByValue
from runner.arguments.buffer import BufferArgument
from runner.config.kernels import COMPILED
from runner.config.schema import Kernel
from runner.errors import Unsupported
from runner.programs.options import program_key
from runner.script.buffers import Buffer, Call
from runner.script.paths import touches
from runner.script.repeats import rolled
from runner.script.steps import Copy, Fill, HostTransfer, Launch, Read, Write
from runner.script.wrapper import (
    ARGUMENT_PREFIX,
    LINE_WORDS,
    Inner,
    InnerCall,
    InnerCopy,
    InnerFill,
    Mailbox,
    Slots,
    Span,
    Wrapper,
)
from runner.strategies.shapes import Work, place_of

MOST_PARAMETER_BYTES = 1024  # which every OpenCL device allows
POINTER_BYTES = 8
MOST_STATEMENTS = 256  # once the loops are rolled up; compilers take minutes over thousands


@dataclass(frozen=True)
class Serving:
    """What a wrapper with a mailbox takes from the host and hands back."""

    writes: Sequence[Write]
    reads: Sequence[Read]
    stays: bool


class Fuser:
    """Makes the wrappers of one script. `setting` is the one that asks for them."""

    def __init__(self, buffers: Mapping[str, Buffer], setting: str) -> None:
        self.buffers = buffers
        self.setting = setting
        self._made: dict[Hashable, Call] = {}

    def call(self, work: Sequence[Work], serving: Serving | None = None) -> Call:
        """Equal runs get the same one. With `serving`, its last arguments are still to come."""
        key = tuple(replace(step, event=None, after=(), iteration=None) for step in work)
        if key not in self._made:
            self._made[key] = self._call(work, serving)
        return self._made[key]

    def _call(self, work: Sequence[Work], serving: Serving | None) -> Call:
        launches = [step for step in work if isinstance(step, Launch)]
        if not launches:
            raise Unsupported(f"{self.setting} is for launches, and this loop has none")
        self._check_alike(launches)
        parameters = _Parameters(self.buffers, self.setting)
        body = [own for step in work for own in parameters.inner(step)]
        if sum(len(stretch) for _, stretch in rolled(body)) > MOST_STATEMENTS:
            problem = f"takes at most {MOST_STATEMENTS} different commands in a row"
            raise Unsupported(f"{self.setting} {problem}, and {place_of(work[0])} starts more")
        mailbox = parameters.mailbox(serving) if serving else None
        steps = [*work, *(serving.writes if serving else ())]
        used = (touch for step in steps for touch in touches(step, self.buffers))
        written = {touch.buffer for touch in used if touch.access != "read"}
        kernels = [step.call.kernel for step in launches]
        sizes = itertools.zip_longest(*(kernel.global_size for kernel in kernels), fillvalue=1)
        group, first = tuple(map(max, sizes)), kernels[0]
        wrapper = Wrapper(
            name=self.setting,
            file=f"the kernel that {self.setting} makes of {first.file}",
            entry="launchlab_wrapper",
            options=shlex.join(first.build.flags) or None,
            via=first.via,
            global_size=group,
            local_size=group,
            global_offset=first.global_offset if len(first.global_offset) == len(group) else (),
            args=tuple(parameters.arguments),
            body=tuple(body),
            mailbox=mailbox,
            changing=frozenset(own for own, name in parameters.bound.items() if name in written),
        )
        described = repr((list(rolled(body)), mailbox, sorted(wrapper.changing)))
        name = hashlib.sha256(described.encode()).hexdigest()[:16]
        wrapper = replace(wrapper, source=f"wrapper-{name}{PurePath(first.source).suffix}")
        return Call(wrapper, parameters.bound, windows=parameters.windows)

    def _check_alike(self, launches: Sequence[Launch]) -> None:
        def shared(kernel: Kernel) -> dict[str, object]:
            offset = kernel.global_offset if any(kernel.global_offset) else ()
            return {
                "language": PurePath(kernel.source).suffix,
                "build options": (kernel.build.flags, kernel.via),
                "global offset": offset and (offset, len(kernel.global_size)),
            }

        first = shared(launches[0].call.kernel)
        for step in {id(step.call): step for step in launches}.values():
            kernel = step.call.kernel
            if language := COMPILED.get(PurePath(kernel.source).suffix):
                problem = f"needs the kernel's source, and {place_of(step)} has only {language}"
                raise Unsupported(f"{self.setting} {problem}")
            for what in (what for what, value in shared(kernel).items() if value != first[what]):
                raise Unsupported(
                    f"{self.setting} builds one kernel, and {place_of(step)} differs from "
                    f"{place_of(launches[0])} in its {what}"
                )


class _Parameters:
    """A wrapper has one for each different thing that it passes on, so no value is built in."""

    def __init__(self, buffers: Mapping[str, Buffer], setting: str) -> None:
        self.buffers = buffers
        self.setting = setting
        self.arguments: list[Argument] = []
        self.bound: dict[str, str] = {}  # as in a Call
        self.windows: dict[str, int] = {}
        self._names: dict[Hashable, str] = {}
        self._calls: dict[Call, InnerCall] = {}
        self._nbytes = 0

    def inner(self, step: Work) -> list[Inner]:
        if isinstance(step, Fill):
            return [
                InnerFill(self._span(step.buffer, step.offset, step.nbytes, step), step.pattern)
            ]
        if isinstance(step, Copy):
            source = self._span(step.buffer, step.offset, step.nbytes, step)
            return [
                InnerCopy(source, self._span(step.target, step.target_offset, step.nbytes, step))
            ]
        if (call := step.call) not in self._calls:
            names = tuple(self._passed(argument, step) for argument in call.kernel.args)
            self._calls[call] = InnerCall(call.kernel, names, place_of(step))
        return [self._calls[call]] * step.count

    def mailbox(self, serving: Serving) -> Mailbox:
        def spans(steps: Sequence[HostTransfer]) -> tuple[Span, ...]:
            return tuple(
                self._span(s.buffer, s.offset, s.nbytes or self.buffers[s.buffer].nbytes, s)
                for s in steps
            )

        request = Slots(LINE_WORDS, spans(serving.writes))
        return Mailbox(request, Slots(request.next_line, spans(serving.reads)), serving.stays)

    def _span(self, name: str, offset: int, nbytes: int, step: Work | HostTransfer) -> Span:
        argument = self.buffers[name].argument
        if argument.passing() != ByReference():
            raise Unsupported(f"{self.setting} moves no images, and {place_of(step)} does")
        whole = replace(argument, access="read_write")
        parameter = self._add(("bytes", name), f"{name}_bytes", whole, step)
        self.bound[parameter] = name
        return Span(parameter, offset, nbytes)

    def _passed(self, argument: Argument, step: Launch) -> str:
        call = step.call
        declaration = program_key(call.kernel), call.kernel.entry, argument.name
        if not isinstance(argument, BufferArgument):
            return self._add((declaration, repr(argument)), argument.name, argument, step)
        name, window = call.buffers[argument.name], call.windows.get(argument.name)
        hint = name if name == argument.name else f"{name}_as_{argument.name}"
        parameter = self._add((declaration, name, window), hint, argument, step)
        self.bound[parameter] = name
        if window is not None:
            self.windows[parameter] = window
        return parameter

    def _add(self, key: Hashable, hint: str, argument: Argument, step: Work | HostTransfer) -> str:
        if key not in self._names:
            stem = ARGUMENT_PREFIX + re.sub(r"\W+", "_", hint, flags=re.ASCII)
            names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
            self._names[key] = next(name for name in names if name not in self._names.values())
            self.arguments.append(replace(argument, name=self._names[key]))
            passing = argument.passing()
            size = max(passing.value.nbytes if isinstance(passing, ByValue) else 0, POINTER_BYTES)
            self._nbytes += size + -self._nbytes % min(size & -size, 128)
            if self._nbytes > MOST_PARAMETER_BYTES - 2 * POINTER_BYTES:  # a mailbox takes those
                raise Unsupported(
                    f"{self.setting} passes each different argument to one kernel, and with "
                    f"{place_of(step)} they are past the {MOST_PARAMETER_BYTES:,} bytes that fit"
                )
        return self._names[key]
