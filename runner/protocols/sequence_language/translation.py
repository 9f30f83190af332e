"""From a sequence to a script, refusing on the way whatever cannot run."""

from dataclasses import replace

from runner.errors import BadKey, suggest
from runner.protocols.sequence_language.building import Builder
from runner.protocols.sequence_language.events import with_events
from runner.protocols.sequence_language.finals import finals_of
from runner.protocols.sequence_language.instructions import KEY, refuse
from runner.protocols.sequence_language.keys import SequenceKeys
from runner.protocols.sequence_language.order import check_order
from runner.protocols.sequence_language.swapping import Swapper
from runner.script.buffers import Buffer, Life
from runner.script.script import Lane, Script
from runner.script.steps import Alloc, HostTransfer, Launch, Map
from runner.settings.bindings import Use, buffers_of, check_bindings
from runner.settings.schema import Config

MAX_WINDOWS = 4096


def translate(config: Config, sequence: SequenceKeys) -> Script:
    buffers = buffers_of_loop(config, sequence)
    builder = Builder(config, sequence, buffers)
    buffers = buffers | builder.feeds
    swapper = Swapper(with_events(builder.steps))
    lane, queues = Lane(swapper.steps), len(builder.queues) or 1
    script = Script(buffers, [lane], queues, before=with_events(builder.before))
    steps, in_order = list(script.work()), config.queue.name == "in_order"
    allocated = {step.buffer for step in steps if isinstance(step, Alloc)}
    buffers |= {name: replace(buffers[name], life=Life.IN_SAMPLE) for name in allocated}
    is_ordered_by_runtime = all(buffer.has_accessors for buffer in buffers.values())
    may_race = (queues > 1 or not in_order) and not is_ordered_by_runtime
    for name, position in check_order(steps, buffers, in_order, may_race).items():
        buffers[name] = replace(buffers[name], freed_in_use=position)
    calls = (step.call for step in steps if isinstance(step, Launch))
    windows = {
        (call.buffers[name], start) for call in calls for name, start in call.windows.items()
    }
    if len(windows) > MAX_WINDOWS:
        problem = f"is past the limit of {MAX_WINDOWS:,} windows. Pass the offset as an argument."
        raise BadKey(KEY, problem)
    on_host = {step.buffer for step in steps if isinstance(step, HostTransfer | Map)}
    on_host |= {step.host for step in steps if isinstance(step, HostTransfer) and step.host}
    buffers |= {name: replace(buffers[name], has_host_copies=True) for name in on_host}
    finals = finals_of(config, sequence, buffers)
    priorities = _priorities(sequence, builder.queues)
    return replace(
        script,
        buffers=buffers,
        finals=finals,
        endings=swapper.endings,
        priorities=priorities,
        unforeseen=_unforeseen(sequence, buffers),
    )


def _unforeseen(sequence: SequenceKeys, buffers: dict[str, Buffer]) -> dict[str, str]:
    sources = {at: given.depends_on for at, given in sequence.instructions() if given.depends_on}
    for position, name in sources.items():
        if name not in buffers:
            raise refuse(position, f"depends_on: unknown buffer {name!r}. {suggest(name, buffers)}")
    return sources


def _priorities(sequence: SequenceKeys, names: list[str]) -> dict[int, str]:
    if queue := next((queue for queue in sequence.queues if queue.name not in names), None):
        problem = f"no command uses this queue. {suggest(queue.name, names)}"
        raise BadKey(f"sequence.queues.{queue.name}", problem)
    return {names.index(queue.name): queue.priority for queue in sequence.queues}


def buffers_of_loop(config: Config, sequence: SequenceKeys) -> dict[str, Buffer]:
    """Each as it is declared, or else as the first launch that gets all of it describes it."""
    uses = [
        Use(f"step {position}", config.kernel_named(given.what), given.bind, given.windows)
        for position, given in sequence.instructions()
        if given.do == "launch"
    ]
    check_bindings(uses, KEY, config.kernel, sequence.declared)
    numbers = config.kernel.numbers
    buffers = {arg.name: Buffer(arg, config.memory, numbers=numbers) for arg in sequence.declared}
    for _, kernel, bind, windows in (*uses, Use("", config.kernel, {})):
        names = buffers_of(kernel, bind)
        for argument in (argument for argument in kernel.buffers if argument.name not in windows):
            buffer = Buffer(argument, config.memory, numbers=kernel.numbers)
            buffers.setdefault(names[argument.name], buffer)
    return buffers
