"""From a sequence to a script, refusing on the way whatever cannot run."""

from dataclasses import replace

from runner.errors import BadKey
from runner.protocols.sequence_language.building import Builder
from runner.protocols.sequence_language.events import with_events
from runner.protocols.sequence_language.finals import finals_of
from runner.protocols.sequence_language.instructions import KEY, walk
from runner.protocols.sequence_language.keys import SequenceKeys
from runner.protocols.sequence_language.order import check_order
from runner.protocols.sequence_language.swapping import Swapper
from runner.script.buffers import Buffer
from runner.script.script import Lane, Script
from runner.script.steps import HostTransfer, Launch, Transfer
from runner.settings.bindings import Use, buffers_of, check_bindings
from runner.settings.schema import Config

MAX_WINDOWS = 4096


def translate(config: Config, sequence: SequenceKeys) -> Script:
    buffers = _buffers(config, sequence)
    builder = Builder(config, sequence.steps, buffers)
    swapper = Swapper(with_events(builder.steps))
    lane, queues = Lane(swapper.steps), len(builder.queues) or 1
    steps, in_order = lane.flat.timed, config.queue.name == "in_order"
    is_ordered_by_runtime = all(buffer.has_accessors for buffer in buffers.values())
    may_race = (queues > 1 or not in_order) and not is_ordered_by_runtime
    check_order(steps, buffers, in_order, may_race)
    calls = (step.call for step in steps if isinstance(step, Launch))
    windows = {
        (call.buffers[name], start) for call in calls for name, start in call.windows.items()
    }
    if len(windows) > MAX_WINDOWS:
        problem = f"is past the limit of {MAX_WINDOWS:,} windows. Pass the offset as an argument."
        raise BadKey(KEY, problem)
    on_host = {step.buffer for step in steps if isinstance(step, Transfer)}
    on_host |= {step.host for step in steps if isinstance(step, HostTransfer) and step.host}
    buffers |= {name: replace(buffers[name], has_host_copies=True) for name in on_host}
    finals = finals_of(config, sequence, buffers)
    return Script(buffers, [lane], queues, finals=finals, endings=swapper.endings)


def _buffers(config: Config, sequence: SequenceKeys) -> dict[str, Buffer]:
    """Each as it is declared, or else as the first launch that gets all of it describes it."""
    uses = [
        Use(f"step {position}", config.kernel_named(given.what), given.bind, given.windows)
        for position, given in walk(sequence.steps)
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
