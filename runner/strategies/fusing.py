"""Describes the kernel that does the work of some commands, and binds it to their buffers."""

import hashlib
import itertools
import math
import shlex
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from runner.errors import Unsupported
from runner.programs.fitting import check_sizes
from runner.programs.wrapping import wrapper_source
from runner.script import loops
from runner.script.buffers import Buffer, Call
from runner.script.indexed import indices_in
from runner.script.loops import Irregular, Nest
from runner.script.paths import touches
from runner.script.script import Script
from runner.script.steps import Command, Copy, Fill, Launch, Loop, Read, Step, Write
from runner.script.wrapper import LINE_WORDS, Mailbox, Slots, Wrapper, statements_in
from runner.settings.kernels import COMPILED, SIZES
from runner.settings.schema import Kernel
from runner.strategies.base import Target
from runner.strategies.inlining import Inliner
from runner.strategies.runs import Joiner
from runner.strategies.shapes import place_of, require_known_arguments, require_launches

MOST_STATEMENTS = 256  # a loop's count only once; compilers take minutes over thousands


@dataclass(frozen=True)
class Serving:
    """What a wrapper with a mailbox takes from the host and hands back."""

    writes: Sequence[Write]
    reads: Sequence[Read]
    stays: bool


class Fuser(Joiner):
    """Makes the wrappers of one script. `setting` is the one that asks for them."""

    def __init__(self, buffers: Mapping[str, Buffer], target: Target, setting: str) -> None:
        self.buffers = buffers
        self.target = target
        self.setting = setting
        self._made: dict[Hashable, Call] = {}
        self._tables: dict[str, Buffer] = {}

    def check_kernels(self, steps: Sequence[Step]) -> None:
        """Refuses a launch that no wrapper could take in, however the loop or its keys changed."""
        launches = _of_each_size(require_launches(loops.without_loops(steps), self.setting))
        largest = max(launches, key=_items)
        self._check_group(_items(largest), largest)
        for step in launches:
            kernel = step.call.kernel
            if language := COMPILED.get(PurePath(kernel.source).suffix):
                problem = f"needs the kernel's source, and {place_of(step)} has only {language}"
                raise Unsupported(f"{self.setting} {problem}")
            self._check_sizes(step, kernel.global_size)
        require_known_arguments(launches, self.buffers, self.setting)

    def with_tables(self, script: Script) -> Script:
        """With the buffers from which its wrappers take the values that they cannot work out."""
        launches = (s for s in loops.leaves(script.lanes[0].timed) if isinstance(s, Launch))
        starts = (s for s in script.lanes[0].before if isinstance(s, Launch))
        names = {name for step in (*launches, *starts) for name in step.call.buffers.values()}
        tables = {name: table for name, table in self._tables.items() if name in names}
        return replace(script, buffers={**script.buffers, **tables})

    def takes(self, step: Command) -> bool:
        return isinstance(step, Launch | Fill | Copy)

    def join(self, run: Sequence[Step], nest: Nest) -> Command:
        return Launch(self.call(run, nest), name="fused")

    def call(self, work: Sequence[Step], nest: Nest, serving: Serving | None = None) -> Call:
        """Equal runs get the same one. With `serving`, its last arguments are still to come."""
        work = loops.each_replaced(work, _untied)
        nest = nest.needed_for(set().union(*map(loops.free_indices, work)))
        if (key := (*work, nest, serving is None)) not in self._made:
            self._made[key] = self._call(work, nest, serving)
        return self._made[key]

    def _call(self, work: Sequence[Step], nest: Nest, serving: Serving | None) -> Call:
        if _shape_indices(work).intersection(loop.index for loop in nest.loops):
            raise Irregular  # each pass of the host's loop needs another wrapper
        every_launch = require_launches(loops.without_loops(work, nest.passes()[0]), self.setting)
        launches = _of_each_size(every_launch)
        self._check_alike(launches)
        group, first = self._group_for(launches), launches[0].call.kernel
        suffix = PurePath(first.source).suffix
        inliner = Inliner(self.buffers, nest, suffix, self.setting)
        body = inliner.body(work)
        if len(list(statements_in(body))) > MOST_STATEMENTS:
            problem = f"takes at most {MOST_STATEMENTS} different commands in a row"
            start = place_of(next(loops.leaves(work)))
            raise Unsupported(f"{self.setting} {problem}, and {start} starts more")
        mailbox = _mailbox(serving, inliner) if serving else None
        steps = [*loops.leaves(work), *(serving.writes if serving else ())]
        used = (touch for step in steps for touch in touches(step, self.buffers))
        written = {touch.buffer for touch in used if touch.access != "read"}
        changing = [parameter for parameter, name in inliner.bound.items() if name in written]
        name = hashlib.sha256(repr((body, mailbox, changing)).encode()).hexdigest()[:16]
        wrapper = Wrapper(
            name=self.setting,
            file=f"the kernel that {self.setting} makes of {first.file}",
            source=f"wrapper-{name}{suffix}",
            entry="launchlab_wrapper",
            options=shlex.join(first.build.flags) or None,
            via=first.via,
            global_size=group,
            local_size=group,
            global_offset=first.global_offset if len(first.global_offset) == len(group) else (),
            args=tuple(inliner.arguments),
            body=body,
            launches=sum(step.count for step in every_launch),
            mailbox=mailbox,
            changing=frozenset(changing),
        )
        wrapper_source(wrapper, self.target.inputs)  # what that refuses comes before any key
        self._tables |= inliner.tables
        formulas = tuple(inliner.formulas)
        return Call(wrapper, inliner.bound, windows=inliner.windows, formulas=formulas)

    def _group_for(self, launches: Sequence[Launch]) -> tuple[int, ...]:
        sizes = (step.call.kernel.global_size for step in launches)
        group = tuple(map(max, itertools.zip_longest(*sizes, fillvalue=1)))
        self._check_group(math.prod(group), max(launches, key=_items))
        for step in launches:
            self._check_sizes(step, group)
        return group

    def _check_group(self, items: int, largest: Launch) -> None:
        if (limit := self.target.device.max_work_group_size) and items > limit:
            raise Unsupported(
                f"{self.setting} needs work that fits one work-group, and {place_of(largest)} "
                f"makes that {items:,} work-items: at most {limit:,} would fit on this device"
            )

    def _check_sizes(self, step: Launch, group: tuple[int, ...]) -> None:
        check_sizes(self.setting, place_of(step), step.call.kernel, group, self.target.inputs)

    def _check_alike(self, launches: Sequence[Launch]) -> None:
        def shared(kernel: Kernel) -> dict[str, object]:
            offset = kernel.global_offset if any(kernel.global_offset) else ()
            return {
                "language": PurePath(kernel.source).suffix,
                "build options": (kernel.build.flags, kernel.via),
                "global offset": offset and (offset, len(kernel.global_size)),
            }

        first = shared(launches[0].call.kernel)
        for step in launches:
            if others := [w for w, value in shared(step.call.kernel).items() if value != first[w]]:
                raise Unsupported(
                    f"{self.setting} builds one kernel, and {place_of(step)} differs from "
                    f"{place_of(launches[0])} in its {others[0]}"
                )


def _untied(step: Step) -> list[Step]:
    """Without what only a command of its own can have."""
    assert isinstance(step, Command)
    formulas = tuple(formula for formula in step.formulas if formula.target != "iteration")
    return [replace(step, event=None, after=(), iteration=None, formulas=formulas)]


def _items(step: Launch) -> int:
    return math.prod(step.call.kernel.global_size)


def _of_each_size(launches: Iterable[Launch]) -> list[Launch]:
    """One for each step of the user's, and for each geometry that it has in some pass."""

    def key(step: Launch) -> Hashable:
        return step.position, step.name, *(getattr(step.call.kernel, name) for name in SIZES)

    return list({key(step): step for step in launches}.values())


def _shape_indices(work: Iterable[Step]) -> set[str]:
    """Those that decide a wrapper's work-group, or how many launches it stands for."""
    indices: set[str] = set()
    for step in work:
        if isinstance(step, Loop):
            indices |= indices_in(step.formulas) | _shape_indices(step.body) - {step.index}
        elif isinstance(step, Launch):
            indices |= indices_in(f for f in step.call.formulas if f.target.startswith(SIZES))
    return indices


def _mailbox(serving: Serving, inliner: Inliner) -> Mailbox:
    request = Slots(LINE_WORDS, tuple(map(inliner.span, serving.writes)))
    reply = Slots(request.next_line, tuple(map(inliner.span, serving.reads)))
    return Mailbox(request, reply, serving.stays)
