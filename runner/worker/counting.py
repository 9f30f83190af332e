"""An untimed pass that shows every launch ran, and had ended when the clock stopped."""

from collections.abc import Callable
from dataclasses import replace

from runner.backends.rig import Rig
from runner.engines.engine import Engine
from runner.errors import WrongResult
from runner.script.helpers import helper_kernel, scalar, words
from runner.script.layout import lay_out
from runner.script.steps import Buffer, Call, Op, Script, Step

COUNTER = "launch counter"
# Steps that keep a kernel running for about half a millisecond.
CPU_DELAY, GPU_DELAY = 300_000, 60_000


def check_count(
    script: Script, launches: int, in_order: bool, rig: Rig, engine: Callable[..., Engine]
) -> None:
    counter = words("counter", 2)
    rig.add(COUNTER, Buffer(counter, "device"))
    delay = GPU_DELAY if rig.backend.info.device_type == "gpu" else CPU_DELAY
    quick, slow = (
        Call(helper_kernel("count.cl", "count", counter, scalar("delay", d)), {"counter": COUNTER})
        for d in (0, delay)
    )
    steps = [*script.before, *script.timed]
    counted = [i for i, step in enumerate(steps) if step.calls and not step.calls[0].helper]
    last = set({steps[index].queue: index for index in counted}.values())
    # A spin shows the kernel's write, which the driver may not have noticed yet.
    watched = set() if script.needs_coherence else last if in_order else set(counted)
    replaced: list[list[Step]] = [[step] for step in steps]
    statuses = []
    for index in counted:
        step = steps[index]
        if index in watched:
            step = replace(step, event=("watched", index) if step.event is None else step.event)
            statuses.append(Step(Op.STATUS, after=(step.event,), name=f"complete {index}"))
        is_slow = index in last or (index == counted[0] and not in_order)
        replaced[index] = _counting(step, quick, slow if is_slow else quick)
    before, timed = (
        [step for group in groups for step in group]
        for groups in (replaced[: len(script.before)], replaced[len(script.before) :])
    )
    drain = [Step(Op.FINISH, queue) for queue in range(script.queues)]
    layout = lay_out(replace(script, before=before, timed=timed, after=[*statuses, *drain]))
    row = engine(rig, layout).run(1)[0]
    if unfinished := sum(not row[layout.columns[status.name]] for status in statuses):
        raise WrongResult(
            f"the clock stopped while launches were still running ({unfinished} seen)"
        )
    if (count := int(rig.read(COUNTER)[0])) != launches:
        raise WrongResult(f"{count} launches ran in a sample of {launches}")


def _counting(step: Step, quick: Call, last: Call) -> list[Step]:
    if step.op is Op.REPLAY:
        return [replace(step, calls=(quick,) * (len(step.calls) - 1) + (last,))]
    lead = replace(step, calls=(quick,), value=step.value - 1, event=None)
    return [*([lead] if lead.value else []), replace(step, calls=(last,), value=1)]
