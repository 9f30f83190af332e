"""`part=commands`: a loop's commands back to back, with all that the host adds known beforehand.

No program can run so. It shows what the loop would cost if the host had no part in it.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runner.errors import Unsupported
from runner.script import loops
from runner.script.arithmetic import Scalar
from runner.script.buffers import Call
from runner.script.partial import with_a_last_wait
from runner.script.parts import each_queue
from runner.script.paths import follow
from runner.script.rewriting import with_only_awaited_events
from runner.script.script import Lane, Script
from runner.script.state import with_lasting_buffers
from runner.script.steps import (
    Barrier,
    Compute,
    DriverStep,
    Finish,
    Flush,
    HostTask,
    HostTransfer,
    JumpIfWithin,
    Launch,
    NoteIndex,
    Poll,
    Read,
    SetArgument,
    Step,
    Wait,
)
from runner.settings.schema import Config
from runner.strategies.base import Target
from runner.strategies.dependence import divided
from runner.strategies.shapes import place_of, require_one_queue, steps_of, with_steps

Ordering = Finish | Wait | Poll | Barrier


def rewrite(loop: Script, config: Config, target: Target) -> Script:
    loop = replace(with_lasting_buffers(loop), unforeseen={})
    steps = steps_of(loop)
    if loop.is_steered:
        steering, course = _steering_reads(loop), _course(loop, config, target)
        steps = [_as_a_barrier(s) if s.position in steering else s for s in course]
    if config.part == "transfers":  # `access` may need the waits, and they go with the kernels
        return with_steps(loop, loops.each_replaced(steps, _unless_the_hosts))
    if loop.may_overlap(config.queue):
        steps = loops.each_replaced(steps, functools.partial(_waiting_on_the_device, loop.queues))
        steps = with_only_awaited_events(steps)
    else:
        steps = loops.each_replaced(steps, _without_waiting)
    return with_steps(loop, with_a_last_wait(steps, loop, config.queue))


def _steering_reads(loop: Script) -> frozenset[str | None]:
    """Their positions. They are those that `control=device` would do without."""
    with contextlib.suppress(Unsupported):
        require_one_queue(steps_of(loop), "")
        return divided(loop).reads
    return frozenset()


def _as_a_barrier(read: Step) -> Step:
    """Such a loop has one queue, but other steps may name the read's event."""
    if not isinstance(read, Read):
        return read
    return Barrier(queue=read.queue, event=read.event, after=read.after)


def _course(loop: Script, config: Config, target: Target) -> Iterator[Step]:
    """The steps that ran in a real sample, with the arguments that they got."""
    steps = loop.lanes[0].flat.timed
    noted = target.rehearse(replace(loop, lanes=[Lane(list(_noting(steps)))]), config)
    settled = functools.cache(_with_arguments)  # so that a launch and its SetArgument share a call
    reached: list[int] = []
    for place, step in follow(steps, lambda _: bool(noted(f"jumped {reached[-1]}"))):
        reached.append(place)
        if isinstance(step, Launch | SetArgument) and step.call.computed:
            values = tuple(noted(f"{part} at {place}") for part in step.call.computed)
            try:
                yield replace(step, call=settled(step.call, values))
            except ValueError as problem:
                raise Unsupported(f"an argument of {place_of(step)} {problem}") from None
        else:
            yield step


def _noting(steps: Sequence[Step]) -> Iterator[Step]:
    """The same steps, which also leave each decision and each argument in a scalar of its own."""
    for place, step in enumerate(steps):
        if isinstance(step, JumpIfWithin):
            yield from (NoteIndex(f"jumped {place}", 1), step, NoteIndex(f"jumped {place}", 0))
            continue
        if isinstance(step, Launch | SetArgument):
            computed = step.call.computed.items()
            yield from (Compute(f"{part} at {place}", Scalar(name)) for part, name in computed)
        yield step


def _with_arguments(call: Call, values: tuple[float, ...]) -> Call:
    types = {part.dotted(a.name): part.dtype for a in call.kernel.scalars for part in a.parts}
    with np.errstate(all="ignore"):
        given = {
            f"args.{name}": np.array(value).astype(types[name]).item()
            for name, value in zip(call.computed, values, strict=True)
        }
    return replace(loops.with_values(call, given), computed={})


def _without_waiting(step: Step) -> list[Step]:
    """For a queue that keeps the order by itself."""
    if not isinstance(step, DriverStep) or isinstance(step, Ordering | HostTask):
        return []
    step = replace(step, event=None, after=())
    return [replace(step, blocking=False) if isinstance(step, HostTransfer) else step]


def _waiting_on_the_device(queues: int, step: Step) -> list[Step]:
    """Whatever the host waited for, each queue now waits for."""

    def all_wait_for(*events: object) -> list[Step]:
        barriers = (Barrier(queue=queue, after=events) for queue in range(queues))
        return [*each_queue(Flush, queues), *barriers]

    match step:
        case Finish(queue=queue):
            return [Barrier(queue=queue, event="finished"), *all_wait_for("finished")]
        case Wait(after=events) | Poll(after=events):
            return all_wait_for(*events)
        case HostTransfer(blocking=True):
            event = "arrived" if step.event is None else step.event
            return [replace(step, blocking=False, event=event), *all_wait_for(event)]
        case HostTask():
            return [Barrier(queue=step.queue, event=step.event, after=step.after)]
    return _unless_the_hosts(step)


def _unless_the_hosts(step: Step) -> list[Step]:
    return [step] if isinstance(step, DriverStep) else []
