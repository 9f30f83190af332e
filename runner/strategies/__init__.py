"""Rewrites a loop as the keys `dispatch`, `access` and `sync` ask, and those of LOOP_KEYS.

A file here that sets `STRATEGY` adds a value of `dispatch`, under the file's name. A rewrite keeps
the order of the commands and the host's part. Where it cannot, it raises Unsupported, and names the
step in the way.
"""

from dataclasses import replace

from runner.errors import Unsupported
from runner.importing import plug_ins
from runner.script import requests
from runner.script.loops import each_replaced
from runner.script.requests import MOST_REQUEST_BYTES
from runner.script.round_trips import CheckReply, NextRequest, Produce
from runner.script.script import Lane, Script
from runner.script.state import with_lasting_buffers
from runner.script.steps import Barrier, Pause, Prefetch, Step
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config
from runner.strategies import access, control, needed_waits
from runner.strategies.base import Strategy, Submitting, Target
from runner.strategies.enqueue import Enqueue
from runner.strategies.foreknowledge import foreknowledge
from runner.strategies.shapes import steps_of, with_steps

KEYS = ("access", "dispatch", "sync")
# For a loop in which the host has a part.
LOOP_KEYS = ("control", "look_every", "waits", "allocate", "early_launch", "recording")
STRATEGIES: dict[str, Strategy] = plug_ins(__name__, "STRATEGY")
SECTIONS = [strategy.section for strategy in STRATEGIES.values() if strategy.section]
AS_WRITTEN = next(strategy for strategy in STRATEGIES.values() if type(strategy) is Enqueue)


def named(name: str | None) -> Strategy:
    """Stored results may be of one that is not installed, and a cell may be yet to be checked."""
    return STRATEGIES.get(str(name), AS_WRITTEN)


def works_in_place(sync: str | None, dispatch: str | None) -> bool:
    return sync == "spin" or named(dispatch).works_in_place


def with_direct_default(tree: Tree) -> Tree:
    if works_in_place(trees.get(tree, "sync.name"), tree.get("dispatch")):
        return tree | {"access": tree.get("access") or "direct"}
    return tree


def keys_without_effect(config: Config) -> list[str]:
    """Of those that say how a loop is rewritten."""
    of_control = "waits" if config.control == "device" else "look_every"
    strategy = STRATEGIES[config.dispatch]
    of_recording = [] if strategy.records else ["recording"]
    return ["sync.window", of_control, *of_recording, *strategy.unused_keys]


def rewrite_if_asked(loop: Script, config: Config, target: Target) -> Script:
    chosen = config.access, config.dispatch, config.sync.name, config.sync.sleep_us
    is_as_written = chosen == ("copy", AS_WRITTEN.name, "finish", 0)
    if not is_as_written or control.setting_of(config) or config.waits == "needed":
        return rewrite(loop, config, target)
    # What is freed cannot be looked at, so the loop is held to one whose buffers last.
    return replace(loop, as_written=on_the_device(loop)) if loop.allocates else loop


def rewrite(
    loop: Script, config: Config, target: Target, may_change_integers: bool = False
) -> Script:
    """`loop` has one lane, with only timed steps. The last argument is that of the requests."""
    # A part's arguments may hold only for the initial data, and its reply is not checked.
    varying = requests.with_varied_inputs(loop, may_change_integers) if config.is_whole else loop
    varied = [name for name, buffer in varying.buffers.items() if buffer.variation]
    replies = requests.replies_of(loop)
    if sum(loop.buffers[name].nbytes for name in {*varied, *replies}) > MOST_REQUEST_BYTES:
        varied, replies = [], []  # its results are still checked, after the samples
    else:
        loop = varying
    strategy = STRATEGIES[config.dispatch]
    script = _with_less_of_the_host(loop, config, target)
    busy: list[Step] = []
    if strategy.works_in_place:  # it leaves the host no part, so the host's own work comes first
        busy = [step for step in steps_of(script) if isinstance(step, Pause)]
    if busy:
        script = with_steps(script, [step for step in steps_of(script) if step not in busy])
    script = strategy.rewrite(access.with_inner_buffers_on_device(script, config), config, target)
    (lane,) = script.lanes
    replies = [name for name in replies if name not in script.unread]
    fresh: list[Step] = [NextRequest(), *map(Produce, varied)]
    lane = Lane(
        [*busy, *lane.timed], [*fresh, *lane.before], [*map(CheckReply, replies), *lane.after]
    )
    script = replace(script, lanes=[lane], as_written=on_the_device(loop), once=None)
    if strategy is AS_WRITTEN:
        return script
    return replace(script, foreknowledge=foreknowledge(loop, script, strategy.setting))


def _with_less_of_the_host(loop: Script, config: Config, target: Target) -> Script:
    strategy = STRATEGIES[config.dispatch]
    if (setting := control.setting_of(config)) and not isinstance(strategy, Submitting):
        raise Unsupported(f"{setting} wraps each launch, and {strategy.setting} makes one of many")
    script = control.rewrite(loop, config, target)
    if config.control == "device":
        return needed_waits.rewrite(script, config, setting or "")
    if config.waits == "needed":
        return needed_waits.rewrite(script, config, needed_waits.SETTING)
    return script


def on_the_device(loop: Script) -> Script:
    """So that it shares no fault of the memory under test. But a kernel may need accessors."""
    buffers = {
        name: buffer if buffer.has_accessors else replace(buffer, memory="device", direct=False)
        for name, buffer in loop.buffers.items()
    }
    lanes = [
        replace(lane, timed=each_replaced(lane.timed, _without_prefetch)) for lane in loop.lanes
    ]
    before = each_replaced(loop.before, _without_prefetch)
    return with_lasting_buffers(replace(loop, buffers=buffers, lanes=lanes, before=before))


def _without_prefetch(step: Step) -> list[Step]:
    """Other commands may wait for its event."""
    if isinstance(step, Prefetch):
        return [Barrier(queue=step.queue, event=step.event, after=step.after)]
    return [step]
