"""Describes the thin wrappers of one script, and binds them to their buffers."""

import hashlib
import math
import re
import shlex
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from runner.errors import Unsupported
from runner.programs import c_text
from runner.programs.dialects import DIALECTS
from runner.programs.sources import declares_locals, may_keep_state
from runner.programs.wrapping import wrapper_source
from runner.script.buffers import Buffer, Call
from runner.script.indexed import indices_in
from runner.script.loops import Nest
from runner.script.paths import touches
from runner.script.steps import Copy, Fill, JumpIfWithin, Launch, SetArgument, Step
from runner.script.thin import (
    FOLDING_ITEMS,
    MOST_VOTERS,
    REPORT,
    STATE,
    Control,
    Supplied,
    ThinWrapper,
    Voting,
)
from runner.script.wrapper import Inner, InnerCall
from runner.settings.kernels import COMPILED, SIZES
from runner.settings.schema import Kernel
from runner.strategies.base import Target
from runner.strategies.inlining import Inliner
from runner.strategies.shapes import Work, place_of
from runner.strategies.statements import (
    TYPES,
    Statement,
    StatementWriter,
    is_for_one_item,
    scalars_stored,
    uses_own_results,
)

MOST_WRAPPERS = 128  # each is a build
# Each work-group works the statements out again. Past so many, a launch of their own costs less.
MOST_GROUPS_WITH_STATEMENTS = 4096
MOST_ITEMS_ON_A_CPU = 4096  # there the barrier after them slows each work-item
USUAL_GROUP, MOST_MOVING_ITEMS = 256, 2**20
LOOSE_MATHS = re.compile("math|single-precision")  # in an option, which the statements would get
HELPERS_LANGUAGE = ".cl"


@dataclass(frozen=True)
class Duties:
    """What a wrapper does beside its command's work."""

    statements: tuple[Statement, ...] = ()
    is_guarded: bool = False
    reports: bool = False  # whether the host looks next


@dataclass(frozen=True)
class Manner:
    """What all of a script's wrappers have in common."""

    setting: str  # that asks for them, for messages
    scalars: tuple[str, ...] = ()  # those of the state
    reports_scalars: bool = False
    starts_early: bool = False
    written: frozenset[str] = frozenset()  # the buffers that commands change


class Thinner:
    """Makes the wrappers of one script. Equal commands with equal duties get the same one."""

    def __init__(self, buffers: Mapping[str, Buffer], target: Target, manner: Manner) -> None:
        self.buffers = buffers
        self.target = target
        self.manner = manner
        self.setting, self.scalars = manner.setting, manner.scalars
        self.tables: dict[str, Buffer] = {}
        self._made: dict[Hashable, Call] = {}
        self._sources: set[str] = set()

    def is_needed(self, work: Work, duties: Duties) -> bool:
        return self.manner.starts_early or duties != Duties() or bool(self._fetched(work))

    def can_take(self, statements: Sequence[Statement], work: Work) -> bool:
        """Whether its wrapper can work them out first, which saves a launch."""
        if isinstance(work, Launch):
            kernel = work.call.kernel
            changes_size = any(f.target.startswith(SIZES) for f in work.call.formulas)
            if self._obstacle(kernel) or changes_size or LOOSE_MATHS.search(kernel.options or ""):
                return False
            if not DIALECTS[PurePath(kernel.source).suffix].grid.local:
                return False
            items, group = math.prod(kernel.global_size), kernel.local_size
        else:
            items, group = self._moving_items(work), (self._group(USUAL_GROUP),)
        groups = items // (math.prod(group) if group else USUAL_GROUP)
        is_large = groups > MOST_GROUPS_WITH_STATEMENTS
        is_large |= not self.target.device.is_gpu and items > MOST_ITEMS_ON_A_CPU
        if is_large or not is_for_one_item(statements):
            return False
        is_one_test = len(statements) == 1 and isinstance(statements[0].step, JumpIfWithin)
        can_vote = is_one_test and (bool(group) or items <= MOST_VOTERS)
        return can_vote or self._voting(statements, work) != Voting.VERDICTS

    def steps(
        self, work: Work | None, duties: Duties, nest: Nest, told: Sequence[int] = ()
    ) -> list[Step]:
        """`told` are the arguments that the user's program sets before that launch."""
        bare = work and replace(work, event=None, after=())
        nest = nest.needed_for(indices_in(bare.formulas) if bare else ())  # for a move's tables
        if (key := (bare, duties, nest)) not in self._made:
            self._made[key] = self._call(bare, duties, nest)
        call, arguments = self._made[key], self._made[key].kernel.args
        own = work.call if isinstance(work, Launch) else None
        varying = {formula.target.split(".")[1] for formula in call.formulas}
        fetched = {part.partition(".")[0] for part in self._fetched(work)}
        first = len(own.kernel.args) if own else 0
        indices = [i for i in told if own and own.kernel.args[i].name not in fetched]
        indices += [i for i in range(first, len(arguments)) if arguments[i].name in varying]
        if work is None:
            position = duties.statements[0].step.position if duties.statements else None
            launch = Launch(call, name="control", position=position)
        else:
            name = work.name or ("" if isinstance(work, Launch) else work.buffer)
            launch = Launch(call, name=name, position=work.position, event=work.event)
        return [*(SetArgument(call, index) for index in indices), launch]

    def _fetched(self, work: Work | None) -> Mapping[str, str]:
        """As `Call.computed`. With no scalars on the device, the host supplies them as before."""
        return work.call.computed if isinstance(work, Launch) and self.scalars else {}

    def _obstacle(self, kernel: Kernel) -> str | None:
        if language := COMPILED.get(PurePath(kernel.source).suffix):
            return f"it has only {language}, and a wrapper needs its source"
        if may_keep_state(kernel, self.target.inputs):
            return "its wrapper would not share the variables of its file. Pass those as a buffer"
        mixes_up = self.target.backend.mixes_up_inner_locals(self.target.device)
        if mixes_up and declares_locals(kernel, self.target.inputs):
            return (
                "inside a wrapper, this driver's work-groups would share its `local` variables. "
                "Pass those as arguments"
            )
        return None

    def _voting(self, statements: Sequence[Statement], work: Work | None) -> Voting:
        if work is None or not statements:
            return Voting.NONE
        written = {t.buffer for t in touches(work, self.buffers) if t.access != "read"}
        if any(source in written for one in statements for _, source in one.sources):
            return Voting.VERDICTS
        has_test = any(isinstance(one.step, JumpIfWithin) for one in statements)
        return Voting.ARRIVALS if has_test or uses_own_results(statements) else Voting.NONE

    def _group(self, wanted: int) -> int:
        """A power of two that the device allows."""
        return min(wanted, 1 << (self.target.device.max_work_group_size or wanted).bit_length() - 1)

    def _moving_items(self, step: Fill | Copy) -> int:
        """They go round again if there is more, as in a later pass there may be."""
        items = min(max(step.nbytes // 4, 1), MOST_MOVING_ITEMS)
        return items + -items % self._group(USUAL_GROUP)

    def _call(self, work: Work | None, duties: Duties, nest: Nest) -> Call:
        own = work.call if isinstance(work, Launch) else None
        suffix = PurePath(own.kernel.source).suffix if own else HELPERS_LANGUAGE
        inliner = Inliner(self.buffers, nest, suffix, self.setting)
        body: tuple[Inner, ...] = ()
        if isinstance(work, Launch):
            if problem := self._obstacle(work.call.kernel):
                raise Unsupported(f"{self.setting} cannot take in {place_of(work)}: {problem}")
            body, shape = (inliner.passed_on(work),), work.call.kernel
        elif work:
            body, group = inliner.body([work]), (self._group(USUAL_GROUP),)
            shape = Kernel(entry="move", global_size=(self._moving_items(work),), local_size=group)
        else:
            group = (1 if is_for_one_item(duties.statements) else self._group(FOLDING_ITEMS),)
            shape = Kernel(entry="control", global_size=group, local_size=group)
        first_added = len(inliner.arguments) if own else 0
        control = self._control(work, duties, inliner, body)
        manner = self.manner
        changing = manner.written if own and manner.starts_early else ()
        varying = {formula.target.partition(".")[0] for formula in inliner.formulas}
        wrapper = ThinWrapper(
            name=self.setting,
            file=f"the kernel that {self.setting} makes of {shape.file or 'its own'}",
            source=f"wrapper{suffix}",
            entry=c_text.unused_name(f"launchlab {shape.entry}", "", ()),
            options=shlex.join(shape.build.flags) or None,
            via=shape.via,
            global_size=shape.global_size,
            local_size=shape.local_size,
            global_offset=shape.global_offset,
            args=tuple(inliner.arguments),
            body=body,
            launches=int(bool(own) and not duties.is_guarded),
            changing=frozenset(p for p, name in inliner.bound.items() if name in changing),
            control=control,
            starts_early=manner.starts_early,
            has_fixed_group="local_size" not in varying,
        )
        wrapper = replace(wrapper, source=self._named(wrapper, suffix))
        self.tables |= inliner.tables
        # Calls share a kernel object only if nothing differs that no step sets.
        added = [(a, inliner.bound.get(a.name)) for a in inliner.arguments[first_added:]]
        formulas = tuple(inliner.formulas)
        shares = f"{own and own.shares} {wrapper.source} {added} {[f.target for f in formulas]}"
        computed = {} if self.scalars else inliner.computed
        return Call(wrapper, inliner.bound, not own, inliner.windows, shares, formulas, computed)

    def _named(self, wrapper: ThinWrapper, suffix: str) -> str:
        """By its text, so that one build serves all that differ only in their arguments."""
        text = wrapper_source(wrapper, self.target.inputs)
        self._sources.add(name := f"wrapper-{hashlib.sha256(text).hexdigest()[:16]}{suffix}")
        if len(self._sources) > MOST_WRAPPERS:
            raise Unsupported(f"{self.setting} would build over {MOST_WRAPPERS} different wrappers")
        return name

    def _control(
        self, work: Work | None, duties: Duties, inliner: Inliner, body: tuple[Inner, ...]
    ) -> Control | None:
        run = duties.statements
        computed = self._fetched(work)
        if duties == Duties() and not computed:
            return None
        writer = StatementWriter(inliner, self.scalars, shares_folds=not is_for_one_item(run))
        stored = scalars_stored(run)
        loaded = stored.union(computed.values(), *(one.scalars_used for one in run)) if run else ()
        inner = body[0] if body else None
        return Control(
            state=inliner.pointer(STATE, "read_write", work or Step()),
            is_guarded=duties.is_guarded,
            statements=tuple(map(writer.text, run)),
            loaded=tuple(sorted(map(self.scalars.index, loaded))),
            stored=tuple(sorted(map(self.scalars.index, stored))),
            supplied=tuple(
                Supplied(_target(inner, part), self.scalars.index(scalar))
                for part, scalar in computed.items()
                if isinstance(inner, InnerCall)
            ),
            voting=self._voting(run, work),
            report=inliner.pointer(REPORT, "write", Step()) if duties.reports else None,
            reported=len(self.scalars) if duties.reports and self.manner.reports_scalars else 0,
        )


def _target(inner: InnerCall, part: str) -> str:
    """A field is reached by its offset, since the source may have another name for it."""
    name, *fields = part.split(".")
    place = [argument.name for argument in inner.kernel.args].index(name)
    parameter = inner.parameters[place]
    if not fields:
        return parameter
    dtype, offset = inner.kernel.scalar_named(name).field_at(fields)
    return f"*({TYPES[dtype.char]} *)((char *)&{parameter} + {offset})"
