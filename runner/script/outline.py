"""All the steps of a sample: a script's own, with the clock's readings and the rest around them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from runner.script import loops
from runner.script.parts import recording_steps
from runner.script.script import Lane, Script
from runner.script.steps import (
    SUBMITTED,
    Collect,
    Command,
    DriverStep,
    Launch,
    Loop,
    Map,
    Mark,
    MarkIfAsked,
    Meet,
    Release,
    Renewal,
    Replay,
    SetArgument,
    Step,
    Supply,
    Transfer,
    Unmap,
)


@dataclass
class Outline:
    """What each thread does in a sample, in an engine and in an exported program alike."""

    prologue: list[Step]
    epilogue: list[Step]
    lanes: list[list[Step]] = field(default_factory=list)
    restart: int = 0  # the step at which a sample starts again if its resident kernel has left
    profiled: list[Command] = field(default_factory=list)


def outline_of(
    script: Script,
    profiling: bool = False,
    idle: Step | None = None,
    shaped: Callable[[Lane], Lane] = lambda lane: lane,
) -> Outline:
    """Loops stay loops, unless `shaped` takes them out of each lane."""
    outline = Outline(_released(script.prologue), _released(script.epilogue))
    meet = [Meet()] if len(script.lanes) > 1 else []
    before = _released(_supplied(script.before))
    untimed = [*script.reset, *before, *script.eviction]
    head = [Mark("resetting"), *script.halt, *untimed, Mark("reset")] if untimed else []
    head += [idle] if idle else []
    for number, lane in enumerate(script.lanes):
        if profiling:
            single = Lane(_one_by_one(lane.timed), _one_by_one(lane.before), lane.after)
            lane = _profiled(shaped(single), script, outline.profiled, meet)
        else:
            lane = shaped(lane)
        # The lanes meet once all are ready and once the clock has been read, so that none starts
        # early. The meetings at either end keep a reset away from the other lanes' work.
        work = _undisturbed(_supplied(_renewed(lane.timed)))
        timed = [*meet, Mark("start"), *meet, *work, *meet, Mark("stop")]
        steps = [*meet, *_released([*_supplied(lane.before), *timed, *lane.after]), *meet]
        if number:
            steps = [_renamed(step, number) for step in steps]
        else:
            if len(steps) > len(timed):
                head, steps = [*head, Mark("begin")], [*steps, Mark("end")]
            outline.restart, steps = len(head), [*head, *steps]
        outline.lanes.append(steps)
    return outline


def _renewed(steps: Sequence[Step]) -> list[Step]:
    """A recording that is made inside the sample gets steps of its own, before its replay."""

    def with_recording(step: Step) -> list[Step]:
        if isinstance(step, Replay) and step.renewal != Renewal.AHEAD:
            return [*recording_steps(step), replace(step, body=())]
        return [step]

    return loops.each_replaced(steps, with_recording)


def _supplied(steps: Sequence[Step]) -> list[Step]:
    """An argument that the host works out gets its value just before it is set."""

    def with_value(step: Step) -> list[Step]:
        if not (isinstance(step, SetArgument) and step.call.computed):
            return [step]
        name = step.call.kernel.args[step.index].name
        parts = (part for part in step.call.computed if part.partition(".")[0] == name)
        return [*(Supply(step.call, part) for part in parts), step]

    return loops.each_replaced(steps, with_value)


def _undisturbed(steps: Sequence[Step]) -> Iterator[Step]:
    """Few samples read the clock between a launch and a blocking transfer.

    On some hosts the 40 ns that a reading takes there make NVIDIA's OpenCL a microsecond faster
    than it is in a user's program.
    """
    for step, following in itertools.pairwise([*steps, Step()]):
        blocks_next = isinstance(following, Transfer) and following.blocking
        yield MarkIfAsked(SUBMITTED) if blocks_next and step == Mark(SUBMITTED) else step


def _renamed(step: Step, lane: int) -> Step:
    """The marks that every lane has get columns of their own."""
    if isinstance(step, Mark) and step.name in ("start", "stop", "drained", SUBMITTED):
        return replace(step, name=f"{step.name} in lane {lane}")
    return step


def _released(steps: Sequence[Step]) -> list[Step]:
    events = (step.event for step in loops.leaves(steps) if isinstance(step, DriverStep))
    return [*steps, Release()] if any(event is not None for event in events) else list(steps)


def _profiled(lane: Lane, script: Script, profiled: list[Command], meet: Sequence[Step]) -> Lane:
    """With the clock read around each command, and its stamps collected. Adds to `profiled`."""

    def watched(step: Step) -> Sequence[Step]:
        # A host accessor is no command, and has no event.
        is_accessor = isinstance(step, Map | Unmap) and script.buffers[step.buffer].has_accessors
        if not isinstance(step, Command) or is_accessor:
            return [step]
        number = len(profiled)
        if step.event is None:
            step = replace(step, event=("profiled", number))
        profiled.append(step)
        return Mark(f"call {number}"), step, Mark(f"return {number}")

    first = len(profiled)
    before, timed = (
        loops.each_replaced(lane.before, watched),
        loops.each_replaced(lane.timed, watched),
    )
    collects = (
        Collect(f"stamps {number}", after=(command.event,))
        for number, command in enumerate(profiled[first:], first)
    )
    return Lane(timed, before, [*lane.after, *meet, Mark("drained"), *collects])


def _one_by_one(steps: Sequence[Step]) -> list[Step]:
    """Each repeated launch as single ones. Its event is that of the last."""

    def single(step: Step) -> Sequence[Step]:
        if not isinstance(step, Launch) or step.count == 1:
            return [step]
        last = replace(step, count=1)
        return Loop("launch number", step.count - 1, (replace(last, event=None),)), last

    return loops.each_replaced(steps, single)
