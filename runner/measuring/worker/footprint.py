"""Runs a loop once more from its initial data, and records what it took in and what it left."""

import zlib
from collections.abc import Iterator

import numpy as np

from runner.backends.workspace import Workspace
from runner.measuring.engines.engine import Engine
from runner.measuring.records.fingerprints import Fingerprint
from runner.measuring.records.footprints import Footprint, Input, Product
from runner.measuring.worker.comparing import poisoned
from runner.measuring.worker.data_flow import Contents, DataFlow, bytes_in, overwritten_unread
from runner.script import state
from runner.script.buffers import Array
from runner.script.layout import lay_out
from runner.script.paths import ENDING, touches
from runner.script.script import Script
from runner.script.steps import Copy, Map
from runner.settings.arguments.buffer import BufferArgument

MOST_MIB = 512  # so that it takes seconds, and leaves a cell within its time limit


def footprint_of(script: Script, workspace: Workspace, engine_type: type[Engine]) -> Footprint:
    """For a script as it is written."""
    if any(isinstance(step, Map) for step in script.work()):
        return Footprint(obstacle="maps a buffer, and no step says what the host does with it")
    accesses = set(state.uses(script))
    used = {name for name, _ in accesses}
    if sum(script.buffers[name].nbytes for name in used) > MOST_MIB * 2**20:
        return Footprint(obstacle=f"uses over {MOST_MIB} MiB, which is too much to compare")
    _start_afresh(script, workspace, used)
    layout = lay_out(script)
    (row,) = engine_type(workspace, layout).run(1)
    ending = script.endings[row[layout.columns[ENDING]] if script.has_jumps else 0]
    flow = DataFlow(script, set(filter(workspace.holds_initial_data, _maybe_inputs(script))))
    if blank := next(_blank_sources(flow, workspace), None):
        return Footprint(
            obstacle=f"copies from {blank}, whose parts are all alike: use `init: random`"
        )
    return Footprint([*_inputs(flow, workspace)], [*_products(flow, workspace, dict(ending))])


def _start_afresh(script: Script, workspace: Workspace, names: set[str]) -> None:
    """An upload sends the initial data, so without poison a lost one would leave the same."""
    spans: dict[str, set[tuple[int, int]]] = {name: set() for name in names}
    for touch in overwritten_unread(script):
        spans[touch.buffer].add((touch.start, touch.stop))
    for name in names:
        workspace.reset(name)
        poison = poisoned(script.buffers[name].argument)
        if script.buffers[name].has_host_copies:
            workspace.incoming(name).view(np.uint8)[:] = poison
        if spans[name]:
            contents = workspace.initial(name).view(np.uint8)
            for start, stop in spans[name]:
                contents[start:stop] = poison[start:stop]
            workspace.write(name, contents)


def _blank_sources(flow: DataFlow, workspace: Workspace) -> Iterator[str]:
    """A copy of the wrong part of such a buffer would leave the same as one of the right part."""
    sources = {step.buffer for step in flow.script.work() if isinstance(step, Copy)}
    for name in sorted(sources & {*flow.found, *flow.sent}):
        initial = workspace.initial(name)
        elements = initial.view(np.uint8).reshape(len(initial), -1)
        if len(elements) > 1 and (elements == elements[0]).all():
            yield name


def _maybe_inputs(script: Script) -> set[str]:
    """The buffers that a kernel gets with no `access` and no `expect`."""
    return {
        call.buffers[argument.name]
        for call in script.calls()
        for argument in call.kernel.buffers
        if argument.access == "read_write" and not _has_expect(argument)
    }


def _has_expect(argument: BufferArgument) -> bool:
    return any(map(argument.expect_of, argument.parts))


def _inputs(flow: DataFlow, workspace: Workspace) -> Iterator[Input]:
    """Zeros are no data: they are what scratch space starts with, and what a fill can give."""
    script = flow.script
    touched = (touch for step in script.flat_before for touch in touches(step, script.buffers))
    prepared = flow.found & {touch.buffer for touch in touched if touch.access != "read"}
    for name in sorted({*flow.found, *flow.sent}):
        initial = workspace.initial(name).view(np.uint8)
        if name in prepared or initial.any():
            sent_bytes = bytes_in(flow.sent.get(name, ()))
            yield Input(name, zlib.crc32(initial.data), sent_bytes, name in prepared)


def _products(flow: DataFlow, workspace: Workspace, ending: dict[str, str]) -> Iterator[Product]:
    """`ending` has the buffer that swaps have left under each name."""
    script = flow.script
    finals = {ending.get(name, name): buffer.argument for name, buffer in script.finals.items()}
    last_names = {buffer: name for name, buffer in ending.items()}
    fetched = {name: copy for name, copy in flow.on_host.items() if not copy.is_used}
    for name, copy in fetched.items():
        stated = script.finals[name].argument if name in script.finals else None
        argument = stated or _describing(copy, script.buffers[name].argument)
        yield from _parts(name, workspace.incoming(name), argument, copy, is_on_host=True)
    for name, contents in flow.on_device.items():
        # Where a loop that swaps can end early, either buffer may be the last that was written.
        is_last = not contents.is_used or len(script.endings) > 1
        is_stated = not contents.argument or _has_expect(contents.argument)
        is_final = name in finals and last_names.get(name, name) not in fetched
        if contents.makers and (is_final or (is_last and is_stated)):
            argument = finals.get(name) or _describing(contents, script.buffers[name].argument)
            shown = last_names.get(name, name)
            yield from _parts(shown, workspace.read(name), argument, contents, is_on_host=False)


def _describing(contents: Contents, declared: BufferArgument) -> BufferArgument:
    """The last kernel to write a buffer knows its tolerance, unless it had only a window."""
    writer = contents.argument
    return writer if writer and writer.nbytes == declared.nbytes else declared


def _parts(
    name: str, left: Array, argument: BufferArgument, contents: Contents, is_on_host: bool
) -> Iterator[Product]:
    written_bytes = None if contents.is_updated else bytes_in(contents.makers)
    for part in argument.parts:
        numbers = part.of(left.view(np.uint8).view(argument.dtype)).reshape(-1)
        how = *argument.tolerances(part), argument.period
        fingerprint = Fingerprint.of(part.dotted(name), numbers, *how)
        yield Product(
            fingerprint, is_on_host, part.scalar, numbers.size, written_bytes, contents.times
        )
