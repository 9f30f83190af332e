"""`dispatch=gated`: the commands are enqueued before the sample, and released in it."""

from dataclasses import replace

from runner.config.schema import Config
from runner.errors import Unsupported
from runner.script.parts import behind_gate, each_queue
from runner.script.script import Lane, Script
from runner.script.steps import Barrier, Command, Flush, Gate, Open, SetArgument
from runner.strategies.shapes import as_request, require_direct_access, steps_of

SETTING = "dispatch=gated"


def check(script: Script, config: Config) -> None:
    """For the loop as it is written, whose steps the user knows."""
    if not as_request(script, SETTING).work:
        raise Unsupported(f"{SETTING} is for commands that the device runs, and this loop has none")
    require_direct_access(script, config, SETTING)


def rewrite(script: Script, config: Config) -> Script:
    steps = steps_of(script)
    places = [place for place, step in enumerate(steps) if isinstance(step, Command)]
    head, tail = steps[: places[-1] + 1], steps[places[-1] + 1 :]
    ahead = Command | Barrier | SetArgument | Flush
    held = [step for step in head if isinstance(step, ahead)]
    gated = behind_gate(held, config.queue.name == "in_order")
    before = [Gate(event="gate"), *gated, *each_queue(Flush, script.queues)]
    timed = [step for step in head[: places[0]] if not isinstance(step, ahead)]
    timed.append(Open(after=("gate",)))
    timed += [step for step in head[places[0] :] if not isinstance(step, ahead)]
    return replace(script, lanes=[Lane([*timed, *tail], before, script.lanes[0].after)])
