"""`access=direct` and `access=map`: the host copies the bytes itself, and the driver does not."""

from dataclasses import replace

from runner.arguments.base import ByReference
from runner.config.schema import Config
from runner.errors import Unsupported
from runner.script.paths import touches
from runner.script.script import Script
from runner.script.steps import (
    Barrier,
    Command,
    Copy,
    CopyFromView,
    CopyToView,
    EventName,
    Finish,
    Flush,
    HostTransfer,
    Jump,
    JumpIfWithin,
    Label,
    Map,
    MapFlags,
    Poll,
    Read,
    Step,
    Transfer,
    Unmap,
    Wait,
    Write,
)
from runner.strategies.shapes import place_of, require_one_queue, steps_of, with_steps


def _reached(script: Script) -> set[str]:
    return {step.buffer for step in steps_of(script) if isinstance(step, Transfer)}


def with_inner_buffers_on_device(script: Script, config: Config) -> Script:
    """In memory that the host can reach, a buffer between two kernels would only be slow."""
    if config.access == "copy" or config.has_accessors or not (reached := _reached(script)):
        return script
    # A driver copies only between buffers of one kind.
    copied = [{step.buffer, step.target} for step in steps_of(script) if isinstance(step, Copy)]
    while joined := {name for ends in copied if ends & reached for name in ends} - reached:
        reached |= joined
    inner = script.buffers.keys() - reached
    moved = {name: replace(script.buffers[name], memory="device") for name in inner}
    return replace(script, buffers={**script.buffers, **moved})


def rewrite(script: Script, config: Config) -> Script:
    if config.access == "copy" or not (reached := _reached(script)):
        return script
    rewriter = _Rewriter(script, config.access)
    require_one_queue(steps_of(script), config, rewriter.setting)
    for step in steps_of(script):
        rewriter.take(step)
    steps = rewriter.steps
    if config.access == "direct":
        direct = {name: replace(script.buffers[name], direct=True) for name in reached}
        return with_steps(replace(script, buffers={**script.buffers, **direct}), steps)
    # The host has its results before the last buffer is given back.
    is_last = isinstance(steps[-1], Unmap)
    return with_steps(script, steps[:-1] if is_last else steps, [*steps[-1:] * is_last, Finish()])


class _Rewriter:
    """Goes through the steps of one in-order queue. A read is put off until the next wait."""

    def __init__(self, script: Script, access: str) -> None:
        self.buffers = script.buffers
        self.maps = access == "map"
        self.setting = f"access={access}"
        self.steps: list[Step] = []
        self._users: dict[str, Step] = {}  # of each buffer, by commands that may still be running
        self._at_jumps: dict[str, Step] = {}
        self._is_busy = False
        self._reads: list[Read] = []
        self._transfers: dict[EventName, HostTransfer] = {}  # whose events are gone
        self._latest: Step | None = None

    def take(self, step: Step) -> None:
        if isinstance(step, HostTransfer):
            self._transfer(step)
        elif isinstance(step, Transfer):
            raise Unsupported(f"{place_of(step)} reaches the data in its own way: use access=copy")
        elif isinstance(step, Command | Barrier):
            self._command(step)
        elif isinstance(step, Finish):
            self._wait()
        elif isinstance(step, Wait | Poll):
            self._wait_for_event(step)
        elif isinstance(step, Jump | JumpIfWithin | Label):
            self._branch(step)
        elif self._is_busy or not isinstance(step, Flush):
            self.steps.append(step)

    def _refuse(self, first: Step, second: Step) -> Unsupported:
        return Unsupported(
            f"with {self.setting}, the host would have to wait between {place_of(first)} and "
            f"{place_of(second)}, which the loop does not: use access=copy"
        )

    def _transfer(self, step: HostTransfer) -> None:
        name, self._latest = step.buffer, step
        if self.buffers[name].argument.passing() != ByReference():
            raise Unsupported(f"{place_of(step)} moves an image, which needs access=copy")
        self._transfers[step.event] = step
        if isinstance(step, Read):
            self._reads.append(step)
            if step.blocking:
                self._wait()
            return
        for earlier in (self._users.get(name), *(r for r in self._reads if r.buffer == name)):
            if earlier:
                raise self._refuse(earlier, step)
        self._write(step)

    def _write(self, step: HostTransfer) -> None:
        copy = CopyToView(step.buffer, step.offset, step.nbytes, step.host)
        if not self.maps:
            self.steps.append(copy)
            return
        is_whole = step.nbytes in (None, self.buffers[step.buffer].nbytes)
        flags = MapFlags.OVERWRITE if is_whole else MapFlags.WRITE
        self._around(copy, flags, step)
        self._is_busy = True

    def _around(self, copy: Step, flags: MapFlags, step: HostTransfer) -> None:
        self.steps.append(Map(step.buffer, True, flags, name=step.name, position=step.position))
        self.steps += [copy, Unmap(step.buffer, name=step.name, position=step.position)]

    def _command(self, step: Command | Barrier) -> None:
        for name, _, _, access in touches(step, self.buffers):
            self._users[name] = step
            for read in (r for r in self._reads if r.buffer == name and access != "read"):
                raise self._refuse(read, step)
        self._is_busy, self._latest = True, step
        self.steps.append(replace(step, after=()))  # the queue keeps the order

    def _wait(self) -> None:
        if self._is_busy and not (self.maps and self._reads):
            self.steps.append(Finish())
        for read in self._reads:
            copy = CopyFromView(read.buffer, read.offset, read.nbytes, read.host)
            if self.maps:
                self._around(copy, MapFlags.READ, read)
            else:
                self.steps.append(copy)
        self._users, self._reads, self._is_busy = {}, [], False

    def _wait_for_event(self, step: Wait | Poll) -> None:
        transfer = self._transfers.get(step.after[0])
        if transfer is None:
            self.steps.append(step)
            if isinstance(self._latest, Command) and self._latest.event == step.after[0]:
                self._users, self._is_busy = {}, False
        elif transfer is self._latest:
            self._wait()
        elif not isinstance(transfer, Write) and transfer in self._reads:
            raise Unsupported(
                f"with {self.setting}, {place_of(transfer)} has no event for {place_of(step)} to "
                "wait for: use access=copy"
            )

    def _branch(self, step: Step) -> None:
        for read in self._reads:
            raise self._refuse(read, step)
        if isinstance(step, Label):
            self._users = self._at_jumps | self._users
            self._is_busy, self._latest = self._is_busy or bool(self._users), None
        else:
            self._at_jumps |= self._users
        self.steps.append(step)
