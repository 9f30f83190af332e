"""`access=direct` and `access=map`: the host copies the bytes itself, and the driver does not."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from runner.errors import Unsupported
from runner.script import loops
from runner.script.arithmetic import buffers_in
from runner.script.parts import each_queue
from runner.script.paths import touches
from runner.script.rewriting import Rewriter
from runner.script.script import Script
from runner.script.steps import (
    Barrier,
    Command,
    Compute,
    Copy,
    CopyFromView,
    CopyToView,
    EventName,
    Finish,
    Flush,
    HostCopy,
    HostTransfer,
    Jump,
    JumpIfWithin,
    Label,
    Loop,
    Map,
    MapFlags,
    Poll,
    Read,
    Step,
    Transfer,
    Unmap,
    Wait,
)
from runner.settings.arguments.base import ByReference
from runner.settings.schema import Config
from runner.strategies.shapes import (
    place_of,
    require_in_order,
    require_one_queue,
    steps_of,
    with_steps,
)


def _reached(script: Script) -> set[str]:
    return {step.buffer for step in loops.leaves(steps_of(script)) if isinstance(step, Transfer)}


def with_inner_buffers_on_device(script: Script, config: Config) -> Script:
    """In memory that the host can reach, a buffer between two kernels would only be slow."""
    if config.access == "copy" or script.has_accessors or not (reached := _reached(script)):
        return script
    # A driver copies only between buffers of one kind.
    steps = loops.leaves([*script.before, *steps_of(script)])
    copied = [{step.buffer, step.target} for step in steps if isinstance(step, Copy)]
    while joined := {name for ends in copied if ends & reached for name in ends} - reached:
        reached |= joined
    inner = script.buffers.keys() - reached
    moved = {name: replace(script.buffers[name], memory="device") for name in inner}
    return replace(script, buffers={**script.buffers, **moved})


def rewrite(script: Script, config: Config) -> Script:
    if config.access == "copy" or not (reached := _reached(script)):
        return script
    rewriter = _Rewriter(script, config.access)
    require_one_queue(steps_of(script), rewriter.setting)
    steps = rewriter.take_all(steps_of(script))
    if names := [name for name in sorted(reached) if not script.buffers[name].lasts]:
        problem = f"{rewriter.setting} reaches only buffers that last, and a step allocates"
        raise Unsupported(f"{problem} {names[0]}: use access=copy")
    require_in_order(config, rewriter.setting)
    if config.access == "direct":
        direct = {name: replace(script.buffers[name], direct=True) for name in reached}
        before = loops.each_replaced(
            script.before, lambda step: _in_place(step, direct, script.queues)
        )
        return with_steps(
            replace(script, buffers={**script.buffers, **direct}, before=before), steps
        )
    # The host has its results before the last buffer is given back.
    while isinstance(last := steps[-1], Loop) and isinstance([*loops.leaves([last])][-1], Unmap):
        steps[-1:] = loops.with_last_pass_apart(last)
    untimed = [steps.pop()] if isinstance(steps[-1], Unmap) else []
    return with_steps(script, steps, [*untimed, Finish()])


def _in_place(untimed: Step, direct: Collection[str], queues: int) -> list[Step]:
    """A driver need not copy to a buffer that stays mapped, so the host does that here too."""
    if not isinstance(untimed, HostTransfer | Map | Unmap) or untimed.buffer not in direct:
        return [untimed]
    if not isinstance(untimed, HostTransfer) or untimed.pitch or untimed.event is not None:
        raise Unsupported(f"with access=direct, {place_of(untimed)} must be a plain write or read")
    kind = CopyFromView if isinstance(untimed, Read) else CopyToView
    return [*each_queue(Finish, queues), _by_the_host(kind, untimed)]


def _by_the_host(kind: type[HostCopy], step: HostTransfer) -> HostCopy:
    place = step.buffer, step.offset, step.nbytes, step.host, step.host_start
    return kind(*place, formulas=step.formulas)


def _nbytes(one_write: Iterable[Step]) -> int | None:
    return next(step.nbytes for step in one_write if isinstance(step, HostTransfer))


@dataclass
class _Queue:
    """What the host knows of its one in-order queue."""

    is_busy: bool = False
    used: set[str] = field(default_factory=set)  # the buffers of commands that may still be running
    used_at_jumps: set[str] = field(default_factory=set)
    users: dict[str, Step] = field(default_factory=dict, compare=False)  # the latest, for messages
    reads: list[Read] = field(default_factory=list)  # which are put off until the next wait
    transfers: dict[EventName, HostTransfer] = field(default_factory=dict)  # whose events are gone
    latest_event: EventName = None  # of the very last command


class _Rewriter(Rewriter[_Queue]):
    """Puts the host's own copies in the place of writes and reads."""

    def __init__(self, script: Script, access: str) -> None:
        super().__init__(_Queue())
        self.buffers = script.buffers
        self.maps = access == "map"
        self.setting = f"access={access}"

    def held_back(self) -> Iterable[Step]:
        return self.state.reads

    def take(self, step: Step) -> None:
        if isinstance(step, HostTransfer):
            self._transfer(step)
        elif isinstance(step, Map | Unmap):
            raise Unsupported(f"{place_of(step)} reaches the data in its own way: use access=copy")
        elif isinstance(step, Command | Barrier):
            self._command(step)
        elif isinstance(step, Finish):
            self._wait()
        elif isinstance(step, Wait | Poll):
            self._wait_for_event(step)
        elif isinstance(step, Jump | JumpIfWithin | Label):
            self._branch(step)
        elif isinstance(step, Compute):
            self._compute(step)
        elif self.state.is_busy or not isinstance(step, Flush):
            self.steps.append(step)

    def _refuse(self, first: Step, second: Step) -> Unsupported:
        return Unsupported(
            f"with {self.setting}, the host would have to wait between {place_of(first)} and "
            f"{place_of(second)}, which the loop does not: use access=copy"
        )

    def _refuse_if_unread(self, name: str, step: Step) -> None:
        if read := next((read for read in self.state.reads if read.buffer == name), None):
            raise self._refuse(read, step)

    def _transfer(self, step: HostTransfer) -> None:
        queue, name = self.state, step.buffer
        if self.buffers[name].argument.passing() != ByReference():
            raise Unsupported(f"{place_of(step)} moves an image, which needs access=copy")
        if step.pitch:
            raise Unsupported(f"{place_of(step)} moves a rectangle, which needs access=copy")
        queue.latest_event = step.event
        if step.event is not None:
            queue.transfers[step.event] = step
        if isinstance(step, Read):
            queue.reads.append(step)
            if step.blocking:
                self._wait()
            return
        if name in queue.used:
            raise self._refuse(queue.users[name], step)
        self._refuse_if_unread(name, step)
        sizes = None, self.buffers[name].nbytes
        is_whole = self.maps and self.in_every_pass([step], lambda one: _nbytes(one) in sizes)
        self._copy(CopyToView, step, MapFlags.OVERWRITE if is_whole else MapFlags.WRITE)
        queue.is_busy |= self.maps

    def _copy(self, kind: type[HostCopy], step: HostTransfer, flags: MapFlags) -> None:
        copy = _by_the_host(kind, step)
        if not self.maps:
            self.steps.append(copy)
            return
        self.steps.append(Map(step.buffer, True, flags, name=step.name, position=step.position))
        self.steps += [copy, Unmap(step.buffer, name=step.name, position=step.position)]

    def _command(self, step: Command | Barrier) -> None:
        queue = self.state
        for name, _, _, access, *_ in touches(step, self.buffers):
            queue.used.add(name)
            queue.users[name] = step
            if access != "read":
                self._refuse_if_unread(name, step)
        queue.is_busy, queue.latest_event = True, step.event if isinstance(step, Command) else None
        self.steps.append(replace(step, after=()))  # the queue keeps the order

    def _wait(self) -> None:
        queue = self.state
        if queue.is_busy and not (self.maps and queue.reads):
            self.steps.append(Finish())
        for read in queue.reads:
            self._copy(CopyFromView, read, MapFlags.READ)
        queue.used, queue.reads, queue.is_busy = set(), [], False

    def _wait_for_event(self, step: Wait | Poll) -> None:
        queue = self.state
        transfer, is_latest = (
            queue.transfers.get(step.after[0]),
            step.after[0] == queue.latest_event,
        )
        if transfer is None:
            self.steps.append(step)
            if is_latest:
                queue.used, queue.is_busy = set(), False
        elif is_latest:
            self._wait()
        elif any(read.event == transfer.event for read in queue.reads):
            raise Unsupported(
                f"with {self.setting}, {place_of(transfer)} has no event for {place_of(step)} to "
                "wait for: use access=copy"
            )

    def _compute(self, step: Compute) -> None:
        """A wait for a later command may have ended a read that is still put off."""
        used = buffers_in(step.term)
        if read := next((r for r in self.state.reads if (r.host or r.buffer) in used), None):
            raise self._refuse(read, step)
        self.steps.append(step)

    def _branch(self, step: Step) -> None:
        queue = self.state
        if queue.reads:
            raise self._refuse(queue.reads[0], step)
        if isinstance(step, Label):
            queue.used |= queue.used_at_jumps
            queue.is_busy, queue.latest_event = queue.is_busy or bool(queue.used), None
        else:
            queue.used_at_jumps |= queue.used
        self.steps.append(step)
