"""Scripts that do only a part of a sample's work, to show what that part costs."""

from collections.abc import Sequence
from dataclasses import replace

from runner.errors import Unsupported
from runner.script.buffers import Buffer, Call
from runner.script.helpers import Role, helper_kernel, words
from runner.script.parts import each_queue
from runner.script.script import Lane, Script
from runner.script.steps import Finish, HostCopy, Launch, Map, Read, Replay, Step, Transfer
from runner.settings.schema import Queue


def with_a_last_wait(steps: Sequence[Step], script: Script, queue: Queue) -> list[Step]:
    """For steps of that script in which the host waits for nothing."""
    if steps and isinstance(last := steps[-1], Read) and not script.may_overlap(queue):
        return [*steps[:-1], replace(last, blocking=True)]
    return [*steps, *each_queue(Finish, script.queues)]


def only_transfers(script: Script, queue: Queue) -> Script:
    """What goes to the host and comes from it, with no kernel between."""
    steps: list[Step] = []
    for step in (step for lane in script.lanes for step in lane.flat.timed):
        if isinstance(step, Transfer):
            steps.append(replace(step, event=None, after=(), blocking=isinstance(step, Map)))
        elif isinstance(step, HostCopy):
            steps.append(step)
    if not steps:
        raise Unsupported("part=transfers is for work that moves data, and this moves none")
    lane = Lane(with_a_last_wait(steps, script, queue))
    return Script(
        script.buffers, [lane], script.queues, prologue=script.prologue, epilogue=script.epilogue
    )


def bare_round_trip(is_recorded: bool) -> Script:
    """One launch that does next to nothing, and a wait: what any sample costs at the least."""
    word = words("value", 1)
    call = Call(helper_kernel(Role.INCREMENT, word, group=1), {"value": "word"})
    launch = Replay((Launch(call),)) if is_recorded else Launch(call)
    return Script({"word": Buffer(word, "device", carries_token=True)}, [Lane([launch, Finish()])])
