"""From a sequence to a script, refusing on the way whatever cannot run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from runner.errors import BadKey, suggest
from runner.protocols.sequence_language.building import Builder
from runner.protocols.sequence_language.events import with_events
from runner.protocols.sequence_language.instructions import KEY, Instruction, walk
from runner.protocols.sequence_language.order import check_order
from runner.protocols.sequence_language.swapping import Swapper
from runner.script.buffers import Buffer
from runner.script.script import Lane, Script
from runner.script.steps import HostTransfer, Launch, Transfer
from runner.settings import formulas
from runner.settings.arguments.base import Argument
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.resolving import check_parts
from runner.settings.bindings import Use, buffers_of, check_bindings
from runner.settings.inputs.data_files import SUFFIXES
from runner.settings.keys.fields import key
from runner.settings.schema import Config

MAX_WINDOWS = 4096


@dataclass(frozen=True)
class SequenceKeys:
    """A user's loop: its steps, the buffers that they need, and what it should leave in them."""

    name: str = key("custom", "A file in `sequence/`")
    buffers: tuple[Argument, ...] = key(
        (), "Buffers by name, in place of those that the kernels describe", by_name=True
    )
    steps: tuple[Instruction, ...] = key((), "One sample's steps")
    expect: dict[str, str] = key(dict, "By buffer, a formula for what it holds at the end")

    @property
    def declared(self) -> list[BufferArgument]:
        return [buffer for buffer in self.buffers if isinstance(buffer, BufferArgument)]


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
    finals = _finals(config, sequence, buffers)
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


def _finals(
    config: Config, sequence: SequenceKeys, buffers: Mapping[str, Buffer]
) -> dict[str, Buffer]:
    finals = {
        argument.name: buffers[argument.name]
        for argument in sequence.declared
        if any(map(argument.expect_of, argument.parts))
    }
    known = {name: replace(buffer.argument, name=name).names() for name, buffer in buffers.items()}
    for name, formula in sequence.expect.items():
        key, numbers = f"sequence.expect.{name}", config.kernel.numbers
        if name not in buffers:
            raise BadKey(key, f"there is no such buffer. {suggest(name, buffers)}")
        if name in finals or buffers[name].argument.fields or formula.lower().endswith(SUFFIXES):
            remedy = "Give a struct's fields or a data file under `buffers`, and nothing here"
            raise BadKey(key, f"takes one formula for a buffer that has no other. {remedy}.")
        formulas.check_formula(formula, numbers, key, ["i", *buffers])
        check_parts(formula, known, key)
        argument = replace(buffers[name].argument, name=name, expect=formula)
        finals[name] = replace(buffers[name], argument=argument, numbers=numbers)
    return finals
