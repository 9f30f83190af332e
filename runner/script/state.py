"""What a script's buffers carry from one sample to the next, and the steps that undo that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runner.script.buffers import Life
from runner.script.loops import each_replaced
from runner.script.paths import touches
from runner.script.script import Script
from runner.script.steps import Allocation, CopyToView, Finish, Map, Step, Write, calls_of
from runner.settings.schema import Config


def uses(script: Script) -> Iterator[tuple[str, str]]:
    """Each use of a buffer in one sample, in order: its name, and the `access` of that use.

    To write a part is to keep the rest, so that counts as reading too.
    """
    for step in script.work():
        for touch in touches(step, script.buffers):
            is_part = touch.stop - touch.start < script.buffers[touch.buffer].nbytes
            yield (
                touch.buffer,
                "read_write" if is_part and touch.access == "write" else touch.access,
            )


def read_first(script: Script) -> set[str]:
    """The buffers that a sample may read before it has written them."""
    first_use: dict[str, str] = {}
    for name, access in uses(script):
        first_use.setdefault(name, access)
    return {name for name, access in first_use.items() if access != "write"}


def is_repeatable(script: Script) -> bool:
    """Whether every sample leaves the same results, so that the timed ones can be checked."""
    accesses = set(uses(script))
    written = {name for name, access in accesses if access == "write"}
    is_updated = any(access == "read_write" for _, access in accesses)
    return not (is_updated or script.has_jumps or written & read_first(script))


def carried(script: Script) -> list[str]:
    """The buffers in which a sample may read what an earlier one has written."""
    names = []
    touched = dict.fromkeys(t for step in script.work() for t in touches(step, script.buffers))
    for name in dict.fromkeys(touch.buffer for touch in touched):
        of_buffer = [touch for touch in touched if touch.buffer == name]
        edges = np.unique([(touch.start, touch.stop) for touch in of_buffer])
        # For each stretch between two edges.
        is_written, is_read_first = np.zeros((2, len(edges)), bool)
        for _, start, stop, access, *_ in of_buffer:
            part = slice(*np.searchsorted(edges, (start, stop)))
            is_read_first[part] |= ~is_written[part] & (access != "write")
            is_written[part] |= access != "read"
        if (is_written & is_read_first).any():
            names.append(name)
    return names


def with_reset(script: Script) -> Script:
    """The same, with each buffer's initial data restored before each sample."""
    restored = {
        name: replace(buffer, has_host_copies=True)
        for name, buffer in script.buffers.items()
        if buffer.lasts and not buffer.carries_token
    }
    if not restored:
        return script
    writes = (
        CopyToView(name) if buffer.direct else Write(name) for name, buffer in restored.items()
    )
    return replace(script, buffers={**script.buffers, **restored}, reset=[*writes, Finish()])


def with_lasting_buffers(script: Script) -> Script:
    """The same loop with no allocation in it, whose buffers can be looked at afterwards."""

    def kept(steps: Sequence[Step]) -> list[Step]:
        return each_replaced(steps, lambda step: [] if isinstance(step, Allocation) else [step])

    buffers = {
        name: replace(buffer, life=Life.LASTING) if buffer.life == Life.IN_SAMPLE else buffer
        for name, buffer in script.buffers.items()
    }
    lanes = [replace(lane, timed=kept(lane.timed)) for lane in script.lanes]
    return replace(script, buffers=buffers, lanes=lanes, before=kept(script.before))


def with_buffer_keys(script: Script, config: Config) -> Script:
    """The same, with what `access_flags`, `host_memory` and `host_offset` ask of its buffers."""
    accesses: dict[str, set[str]] = {name: set() for name in script.buffers}
    for step in script.work() if config.access_flags else ():
        for touch in touches(step, script.buffers) if calls_of(step) else ():
            accesses[touch.buffer].add(touch.access)

    def flags(name: str) -> str | None:
        return "read_write" if len(accesses[name]) > 1 else next(iter(accesses[name]), None)

    mapped = {step.buffer for step in (*script.prologue, *script.work()) if isinstance(step, Map)}
    restricted = mapped | {name for name in script.buffers if flags(name) in ("read", "write")}
    memories = {script.buffers[name].memory for name in restricted}
    buffers = {
        name: replace(
            buffer,
            flags=flags(name),
            needs_map_or_flags=buffer.memory in memories,
            host_memory=config.host_memory,
            host_offset=config.host_offset,
        )
        for name, buffer in script.buffers.items()
    }
    return replace(script, buffers=buffers)
