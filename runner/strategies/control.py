"""`control=device` and `early_launch`, which put thin wrappers around launches.

The device works out `compute` and `until`. The passes of a loop that it ends go out in batches,
each followed by one look of the host's, and those past the end do nothing.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from runner.errors import Unsupported
from runner.script import loops
from runner.script.buffers import Buffer
from runner.script.helpers import words
from runner.script.paths import LAUNCH_COUNT, touches
from runner.script.requests import replies_of
from runner.script.rewriting import Rewriter
from runner.script.script import Script
from runner.script.steps import (
    AddRead,
    Barrier,
    Batches,
    Command,
    Compute,
    Copy,
    Fill,
    Finish,
    Flush,
    Jump,
    JumpIfWithin,
    Label,
    Launch,
    Loop,
    NoteIndex,
    Poll,
    Read,
    SetArgument,
    Step,
    Wait,
)
from runner.script.thin import FIRST_SCALAR, LAUNCHES, REPORT, STATE
from runner.settings.schema import Config
from runner.strategies.base import Target
from runner.strategies.dependence import SETTING, Division, divided
from runner.strategies.runs import without_waits_within
from runner.strategies.shapes import (
    Work,
    place_of,
    require_in_order,
    require_launches,
    require_one_queue,
    steps_of,
    with_steps,
)
from runner.strategies.statements import Statement
from runner.strategies.thinning import Duties, Manner, Thinner


def setting_of(config: Config) -> str | None:
    """The one that asks for thin wrappers, if any does."""
    if config.control == "device":
        return SETTING
    return "early_launch=true" if config.early_launch else None


def rewrite(script: Script, config: Config, target: Target) -> Script:
    if not (setting := setting_of(config)):
        return script
    if config.early_launch:
        target.device.require("early_launch", "early launches, which need CUDA on Hopper or later")
    queue = require_launches(steps_of(script), setting)[0].queue
    require_one_queue(steps_of(script), setting)
    division = divided(script) if setting == SETTING else None
    require_in_order(config, setting)
    steps = without_waits_within(steps_of(script), queue)
    used = (touch for step in loops.leaves(steps) for touch in touches(step, script.buffers))
    manner = Manner(
        setting,
        starts_early=config.early_launch,
        written=frozenset(touch.buffer for touch in used if touch.access != "read"),
    )
    leaves_some = replies_of(script) or any(script.buffers[name].lasts for name in manner.written)
    if script.allocates and not leaves_some:
        problem = f"{setting} cannot be checked, since the loop frees all of its results unread"
        raise Unsupported(f"{problem}: add allocate=once")
    if division is None:
        thinner = Thinner(script.buffers, target, manner)
        return with_steps(script, _Wrapping(thinner, queue).take_all(steps))
    tests = (step for step in loops.leaves(steps) if isinstance(step, JumpIfWithin))
    if division.scalars or any(test.formulas for test in tests):
        target.device.require("double", f"double precision, in which {SETTING} computes")
    buffers = {**script.buffers, **_own_buffers(script, config, division)}
    manner = replace(manner, scalars=division.scalars, reports_scalars=division.has_results)
    thinner = Thinner(buffers, target, manner)
    controller = _Controller(thinner, division, queue, config.look_every)
    lane = replace(script.lanes[0], timed=controller.whole(steps))
    if controller.has_guards:  # the device's count goes on from sample to sample
        lane = replace(
            lane,
            before=[AddRead(LAUNCH_COUNT, -1, REPORT, LAUNCHES)],
            after=[AddRead(LAUNCH_COUNT, 1, REPORT, LAUNCHES)],
        )
    return replace(script, buffers=buffers | thinner.tables, lanes=[lane], unread=division.unread)


def _own_buffers(script: Script, config: Config, division: Division) -> dict[str, Buffer]:
    """The host reaches the report as it does the user's buffers."""
    length = FIRST_SCALAR + 2 * len(division.scalars)
    inner = config.memory if script.has_accessors else "device"
    return {
        STATE: Buffer(words("state", length), inner, carries_token=True),
        REPORT: Buffer(
            words("report", length if division.has_results else FIRST_SCALAR),
            config.memory,
            has_host_copies=True,
            carries_token=True,
        ),
    }


@dataclass
class _Ahead:
    """What has come since the last command."""

    told: list[int] = field(default_factory=list)  # the next launch's arguments that were set
    indices: list[NoteIndex] = field(default_factory=list)  # for the next statement
    statements: list[Statement] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # the buffer of each copy's last read


class _Wrapping(Rewriter[_Ahead]):
    """Leaves the host its part, and only wraps the launches."""

    def __init__(self, thinner: Thinner, queue: int) -> None:
        super().__init__(_Ahead())
        self.thinner = thinner
        self.queue = queue

    def take(self, step: Step) -> None:
        if isinstance(step, SetArgument):
            self.state.told.append(step.index)
        elif isinstance(step, Launch):
            self._wrap(step, Duties())
        else:
            self.steps.append(step)

    def _wrap(self, work: Work | None, duties: Duties) -> None:
        *setting, launch = self.thinner.steps(work, duties, self.nest, self.state.told)
        assert isinstance(launch, Launch)
        self.steps += [*setting, replace(launch, queue=self.queue)]
        if isinstance(work, Launch):
            self.state.told = []


class _Controller(_Wrapping):
    """Gathers the statements between two commands, and gives them to a wrapper."""

    def __init__(self, thinner: Thinner, division: Division, queue: int, look_every: int) -> None:
        super().__init__(thinner, queue)
        self.division = division
        self.look_every = look_every
        self.has_guards = False
        self._exits: list[Hashable] = []  # the labels of the present batch's tests, else none
        self._dropped_events: set[Hashable] = set()

    def whole(self, steps: Sequence[Step]) -> list[Step]:
        reads = (step for step in loops.leaves(steps) if isinstance(step, Read))
        self._dropped_events = {r.event for r in reads if r.position in self.division.reads}
        self.take_all(steps)
        if self.division.has_results:
            self._look([])
        return self.steps

    def held_back(self) -> Iterable[Step]:
        for statement in self.state.statements:
            yield from (statement.step, *statement.indices)

    def take(self, step: Step) -> None:
        state = self.state
        if isinstance(step, Read):
            state.sources[step.host or step.buffer] = step.buffer
        if isinstance(step, NoteIndex):
            state.indices.append(step)
        elif isinstance(step, Compute | JumpIfWithin) and self.division.moves(step):
            self._statement(step)
        elif isinstance(step, Read) and step.position in self.division.reads:
            self._wait(step.blocking)
        elif isinstance(step, Wait | Poll) and self._dropped_events.issuperset(step.after):
            self._wait(is_due=True)
        elif isinstance(step, SetArgument):
            state.told.append(step.index)
        elif isinstance(step, Launch) or (self._exits and isinstance(step, Fill | Copy)):
            self._work(step)
        elif self._exits:
            self._require_no_part(step)
        else:
            if isinstance(step, Command | Jump | Label):
                self._settle()
            self.steps += [*state.indices, step]
            state.indices = []

    def take_loop(self, loop: Loop) -> None:
        tests = [step for step in loop.body if isinstance(step, JumpIfWithin)]
        has_inner_end = any(isinstance(step, Label) for step in loops.leaves(loop.body))
        if isinstance(loop, Batches):
            super().take_loop(replace(loop, body=(*loop.body, _Look())))
        elif tests and not (has_inner_end or loop.formulas or self._exits):
            self._settle()
            self._exits, self.has_guards = list(dict.fromkeys(test.to for test in tests)), True
            self.take_all(loops.in_batches(loop, math.ceil(self.look_every / len(tests))))
            self._exits = []
        else:
            self._settle()
            super().take_loop(_ending_settled(loop))

    def take_all(self, steps: Iterable[Step]) -> list[Step]:
        for step in steps:
            if isinstance(step, _Look):
                self._look(self._exits)
            elif isinstance(step, _Settle):
                self._settle()
            else:
                super().take_all([step])
        return self.steps

    def _statement(self, step: Compute | JumpIfWithin) -> None:
        state, exit = self.state, 0
        if isinstance(step, JumpIfWithin):
            exit = self._exits.index(step.to) + 1 if self._exits else 1
        state.statements.append(Statement.of(step, state.sources, state.indices, exit))
        state.indices = []
        if isinstance(step, JumpIfWithin) and not self._exits:
            self._look([step.to])

    def _wait(self, is_due: bool) -> None:
        """In the place of one for a read. needed_waits.py drops it, unless the host needs it."""
        if is_due and not self._exits:
            self.steps.append(Finish(queue=self.queue))

    def _work(self, step: Work) -> None:
        state, is_guarded = self.state, bool(self._exits)
        if state.statements and not self.thinner.can_take(state.statements, step):
            self._settle()
        duties, state.statements = Duties(tuple(state.statements), is_guarded), []
        if not isinstance(step, Launch) or self.thinner.is_needed(step, duties):
            self._wrap(step, duties)
        else:
            self.steps += [*(SetArgument(step.call, index) for index in state.told), step]
            state.told = []

    def _require_no_part(self, step: Step) -> None:
        """Waits are dropped, since the queue keeps the order."""
        if not isinstance(step, Finish | Wait | Poll | Flush | Barrier):
            raise Unsupported(
                f"{SETTING} leaves the host no part in a loop with `until`, and {place_of(step)} "
                "gives it one"
            )

    def _settle(self) -> None:
        """Gives the statements so far a launch of their own."""
        if statements := tuple(self.state.statements):
            self.state.statements = []
            self._wrap(None, Duties(statements, bool(self._exits)))

    def _look(self, exits: Sequence[Hashable]) -> None:
        statements, self.state.statements = tuple(self.state.statements), []
        self._wrap(None, Duties(statements, bool(self._exits), reports=True))
        self.steps.append(Read(REPORT, blocking=True, queue=self.queue, name=REPORT))
        self.steps += [JumpIfWithin(to, REPORT, n, n) for n, to in enumerate(exits, 1)]


class _Look(Step):
    """Ends a batch."""


class _Settle(Step):
    """Keeps statements from going on into the next pass."""


def _ending_settled(loop: Loop) -> Loop:
    """It could not stay a loop if statements that depend on its index went on to the next pass."""
    for step in reversed(list(loops.leaves(loop.body))):
        if isinstance(step, Launch):
            break
        if isinstance(step, NoteIndex | JumpIfWithin) and step.formulas:
            return replace(loop, body=(*loop.body, _Settle()))
    return loop
