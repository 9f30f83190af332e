"""Turns commands into a wrapper's statements, and gives it the parameters that they need."""

import hashlib
import itertools
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from runner.errors import Unsupported
from runner.programs.c_text import plus
from runner.programs.dialects import DIALECTS
from runner.programs.options import program_key
from runner.script import loops
from runner.script.buffers import Array, Buffer
from runner.script.expressions import Expressions, Table, formulas_of
from runner.script.indexed import Formula, Indices, Number, indices_in
from runner.script.loops import Nest
from runner.script.steps import Copy, Fill, HostTransfer, Launch, Loop, Rows, Step
from runner.script.wrapper import (
    ARGUMENT_PREFIX,
    Inner,
    InnerCall,
    InnerLoop,
    InnerMove,
    Passed,
    Span,
)
from runner.settings.arguments.base import Argument, ByReference, ByValue, LocalSpace
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.scalar import ScalarArgument
from runner.settings.inputs.files import SYCLS_SUFFIX
from runner.settings.kernels import SIZES
from runner.strategies.shapes import place_of

MOST_PARAMETER_BYTES = 1024  # which every OpenCL device allows
POINTER_BYTES, WORD_BYTES = 8, 4


class Inliner(Expressions):
    """A wrapper has a parameter for each different thing that it passes on, so none is built in.

    What follows from the index of a loop inside it, it works out, or else takes from a table.
    `nest` starts with the host's loops around the wrapper, whose indices it can get as parameters.
    """

    def __init__(
        self, buffers: Mapping[str, Buffer], nest: Nest, suffix: str, setting: str
    ) -> None:
        super().__init__(nest)
        self.buffers = buffers
        self.suffix = suffix  # of the kernels' files
        self.setting = setting
        self.arguments: list[Argument] = []
        # These four are as in the wrapper's Call.
        self.bound: dict[str, str] = {}
        self.windows: dict[str, int] = {}
        self.formulas: dict[Formula, None] = {}
        self.computed: dict[str, str] = {}
        self.tables: dict[str, Buffer] = {}
        self._hosts_indices = {loop.index for loop in nest.loops}
        self._names: dict[Hashable, str] = {}
        self._nbytes = 0
        self._step = Step()  # the latest, for messages

    def body(self, work: Sequence[Step]) -> tuple[Inner, ...]:
        return tuple(inner for step in work for inner in self._statements(step))

    def _statements(self, step: Step) -> Iterator[Inner]:
        self._step = step
        if isinstance(step, Loop) and self._moves_an_accessor(step):
            yield from self.body(loops.unrolled(step))
        elif isinstance(step, Loop):
            yield from self._loop(step)
        elif isinstance(step, Fill | Copy):
            yield self._move(step)
        elif isinstance(step, Launch) and step.count > 1:
            yield from self._loop(Loop("launch number", step.count, (replace(step, count=1),)))
        elif isinstance(step, Launch):
            kernel, sizes = step.call.kernel, tuple(self.sizes(step.call, "global_size"))
            arguments = tuple(self._passed(argument, step) for argument in kernel.args)
            yield InnerCall(kernel, arguments, sizes, place_of(step))
        else:
            raise Unsupported(f"{self.setting} cannot take in {place_of(step)}")

    def passed_on(self, step: Launch) -> InnerCall:
        """For a wrapper of this launch alone, whose first parameters are then the kernel's."""
        self._step, call, passed = step, step.call, []
        self.formulas |= dict.fromkeys(f for f in call.formulas if f.target.startswith(SIZES))
        for argument in call.kernel.args:
            name = argument.name
            parameter = self._add(("own", name), name, argument)
            passed.append(Passed(parameter))
            if name in call.buffers:
                self.bound[parameter] = call.buffers[name]
            if name in call.windows:
                self.windows[parameter] = call.windows[name]
            for formula in call.formulas:
                field, _, part = formula.target.partition(".")
                if part.partition(".")[0] == name:
                    target = f"{field}.{part.replace(name, parameter, 1)}"
                    self.formulas[replace(formula, target=target)] = None
            for part, scalar in call.computed.items():
                if part.partition(".")[0] == name:
                    self.computed[part.replace(name, parameter, 1)] = scalar
        return InnerCall(call.kernel, tuple(passed), call.kernel.global_size, place_of(step))

    def number(self, kind: str, value: float, formulas: Sequence[Formula], hint: str) -> str:
        """A further parameter of that type. With a formula, `value` is the first pass's."""
        argument = ScalarArgument("", type=kind, value=value)
        parameter = self._add(("number", len(self.arguments)), hint, argument)
        self.formulas |= dict.fromkeys(replace(f, target=f"args.{parameter}") for f in formulas)
        return parameter

    def pointer(self, name: str, access: str, step: Step) -> str:
        """A parameter that points to the bytes of a buffer that `step` uses."""
        self._step = step
        return self._bytes_of(name, access)

    def _moves_an_accessor(self, loop: Loop) -> bool:
        """A kernel in SYCL C++ may take an accessor, to which no offset can be added."""
        calls = (step.call for step in loops.leaves(loop.body) if isinstance(step, Launch))
        moved = (f for call in calls for f in call.formulas if f.target.startswith("windows."))
        has_accessors = any(buffer.has_accessors for buffer in self.buffers.values())
        return self.suffix == SYCLS_SUFFIX and has_accessors and any(moved)

    def _loop(self, loop: Loop) -> Iterator[InnerLoop]:
        outside = self.nest
        if not outside.reaches_into(loop):
            return
        stop, self.nest = self.field(loop, "stop"), outside.inside(loop)
        yield InnerLoop(self.loop_head(loop, stop), self.body(loop.body))
        self.nest = outside

    def index_name(self, index: str) -> str:
        if index in self._hosts_indices:
            parameter = self._add(("index", index), index, ScalarArgument("", type="int", value=0))
            self.formulas[Formula(f"args.{parameter}", index, frozenset([index]))] = None
            return parameter
        if not index.isidentifier():
            return "ll_pass"
        depth = [loop.index for loop in self.nest.loops].index(index)
        return f"ll_at_{index if index.isascii() else depth}"

    def address_in(self, table: Table, hint: str) -> str:
        contents = table.values.tobytes()
        name = f"table {hashlib.sha256(contents).hexdigest()[:16]}"
        argument = BufferArgument("table", type="uchar", length=len(contents), access="read")
        self.tables[name] = Buffer(argument, "device", contents=contents)
        parameter = self._add(name, f"{hint}_table", argument)
        self.bound[parameter] = name
        return plus(parameter, table.place)

    def load(self, kind: str, address: str) -> str:
        return f"*({DIALECTS[self.suffix].space}{kind} *)({address})"

    def span(self, step: HostTransfer) -> Span:
        self._step = step
        self._refuse_rectangle(step)
        nbytes = step.nbytes or self.buffers[step.buffer].nbytes
        return Span(self._bytes_of(step.buffer), step.offset, nbytes)

    def _refuse_rectangle(self, step: Step) -> None:
        if isinstance(step, Rows) and step.pitch:
            raise Unsupported(f"{self.setting} moves no rectangles, and {place_of(step)} does")

    def _move(self, step: Fill | Copy) -> InnerMove:
        self._refuse_rectangle(step)
        passes = self.nest.needed_for(indices_in(step.formulas)).passes()
        every_pass = [loops.step_at(step, indices) for indices in passes]
        edges = [n for one in every_pass for n in (one.offset, one.nbytes)]
        edges += [one.target_offset for one in every_pass if isinstance(one, Copy)]
        unit = 1 if any(edge % WORD_BYTES for edge in edges) else WORD_BYTES
        start = plus(self._bytes_of(step.buffer), self.field(step, "offset"))
        nbytes = self.field(step, "nbytes")
        if isinstance(step, Copy):
            target = plus(self._bytes_of(step.target), self.field(step, "target_offset"))
            return InnerMove(target, start, nbytes, unit)
        if not any(formula.target == "pattern" for formula in step.formulas):
            return InnerMove(start, step.pattern, nbytes, unit)
        period = max(unit, *(len(one.pattern) for one in every_pass if isinstance(one, Fill)))

        def pattern(indices: Indices) -> Array:
            return np.resize(np.frombuffer(loops.step_at(step, indices).pattern, np.uint8), period)

        address = self.address(indices_in(step.formulas), pattern, f"{step.buffer}_fill")
        return InnerMove(start, address, nbytes, unit, period)

    def _bytes_of(self, name: str, access: str = "read_write") -> str:
        argument = self.buffers[name].argument
        if argument.passing() != ByReference():
            raise Unsupported(f"{self.setting} moves no images, and {place_of(self._step)} does")
        if not self.buffers[name].lasts:
            problem = f"{self.setting} fixes each buffer before the sample"
            raise Unsupported(f"{problem}, and {place_of(self._step)} gets {name} from an `alloc`")
        whole = replace(argument, access=access)
        parameter = self._add(("bytes", name, access), f"{name}_bytes", whole)
        self.bound[parameter] = name
        return parameter

    def _passed(self, argument: Argument, step: Launch) -> Passed:
        call = step.call
        declaration = program_key(call.kernel), call.kernel.entry, argument.name
        if isinstance(argument, BufferArgument):
            return self._passed_buffer(argument, step, declaration)
        formulas = formulas_of(call, argument)
        if self._is_the_hosts(formulas):
            parameter = self._add((declaration, repr(argument), *formulas), argument.name, argument)
            for formula in formulas:
                target = formula.target.replace(f"args.{argument.name}", f"args.{parameter}", 1)
                self.formulas[replace(formula, target=target)] = None
            return Passed(parameter)
        if isinstance(argument.passing(), LocalSpace):  # the most that any pass asks for serves all
            longest = max(map(formulas[0].at, self.nest.needed_for(formulas[0].indices).passes()))
            argument = argument.changed(argument.name, longest)
            return Passed(self._add((declaration, repr(argument)), argument.name, argument))
        parameter = self._add(
            (declaration, repr(argument)), argument.name, argument
        )  # for its type
        if value := self.scalar(call, argument):
            return Passed(parameter, value=value)
        return Passed(parameter, address=self.argument_address(call, argument))

    def _passed_buffer(
        self, argument: BufferArgument, step: Launch, declaration: Hashable
    ) -> Passed:
        call = step.call
        name, window = call.buffers[argument.name], call.windows.get(argument.name)
        formulas = [f for f in call.formulas if f.target == f"windows.{argument.name}"]
        hint = name if name == argument.name else f"{name}_as_{argument.name}"
        offset: Number = 0
        if not self._is_the_hosts(formulas):
            offset, window, formulas = self.window(call, argument.name), None, []
            argument = replace(
                argument, length=self.buffers[name].nbytes // argument.dtype.itemsize
            )
        parameter = self._add((declaration, name, window, *formulas), hint, argument)
        self.bound[parameter] = name
        if window is not None:
            self.windows[parameter] = window
        self.formulas |= dict.fromkeys(replace(f, target=f"windows.{parameter}") for f in formulas)
        return Passed(parameter, offset)

    def _is_the_hosts(self, formulas: Sequence[Formula]) -> bool:
        """Whether they give one value for each launch of the wrapper. True of none."""
        return indices_in(formulas) <= self._hosts_indices

    def _add(self, key: Hashable, hint: str, argument: Argument) -> str:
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
                    f"{place_of(self._step)} they are past the "
                    f"{MOST_PARAMETER_BYTES:,} bytes that fit"
                )
        return self._names[key]
