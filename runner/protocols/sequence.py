"""The user's own steps, which the planner has already checked."""

from collections.abc import Hashable
from dataclasses import replace

from runner.config.schema import Config
from runner.config.steps import OPTIONS, is_blocking, kernel_named, unrolled
from runner.protocols.parts import bind
from runner.script.steps import MAP_READ, MAP_WRITE, Buffer, Op, Script, Step, mark


def script(config: Config, is_gpu: bool) -> Script:
    given = list(unrolled(config.sequence.steps))
    buffers = {buffer.name: Buffer(buffer, config.memory) for buffer in config.sequence.buffers}
    calls = {
        position: bind(kernel_named(config, step.what), step.bind, config.memory, buffers)
        for position, step in dict(given).items()
        if step.do == "launch"
    }
    bind(config.kernel, {}, config.memory, buffers)
    queues = list(dict.fromkeys(step.queue for _, step in given if step.do in OPTIONS)) or ["main"]
    steps: list[Step] = []
    events: dict[str, int] = {}  # each name's latest command, by its place in `steps`
    last = -1

    def event_of(index: int, waiting_queue: int | None = None) -> Hashable:
        steps[index] = replace(steps[index], event=index)
        if waiting_queue not in (None, steps[index].queue):
            steps.append(Step(Op.FLUSH, steps[index].queue))  # or the wait may never end
        return index

    for position, step in given:
        what = step.what or ""
        if step.do in OPTIONS:
            queue = queues.index(step.queue)
            after = tuple(event_of(events[name], queue) for name in step.after)
            command = Step(Op[step.do.upper()], queue, after=after, blocking=is_blocking(step))
            if step.do == "launch":
                command = replace(
                    command, calls=(calls[position],), name=calls[position].kernel.name
                )
            else:
                command = replace(command, buffer=what, value=MAP_READ | MAP_WRITE)
                buffers[what] = replace(buffers[what], mirrored=True)
            last = events[step.event or ""] = len(steps)
            steps.append(command)
        elif step.do in ("flush", "finish"):
            named = [queues.index(what)] if what else range(len(queues))
            steps += [Step(Op[step.do.upper()], queue) for queue in named]
        elif step.do in ("wait", "poll"):
            event = event_of(events[what] if what else last, -1 if step.do == "poll" else None)
            steps.append(Step(Op[step.do.upper()], after=(event,)))
        elif step.do == "idle":
            steps.append(Step(Op.SLEEP, value=round(float(what) * 1000)))
        else:
            steps.append(mark(f"mark_{what}"))
    return Script(buffers, steps, len(queues))
