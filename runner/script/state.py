"""What a script's buffers carry from one sample to the next, and the steps that undo that."""

from collections.abc import Iterator
from dataclasses import replace

from runner.script.script import Script
from runner.script.steps import Finish, Read, Write, calls_of


def uses(script: Script) -> Iterator[tuple[str, str]]:
    """Each use of a buffer in one sample, in order: its name, and the `access` of that use."""
    for step in script.work():
        if isinstance(step, Write | Read):
            yield step.buffer, "write" if isinstance(step, Write) else "read"
        for call in dict.fromkeys(call for call in calls_of(step) if not call.helper):
            for argument in sorted(call.kernel.buffers, key=lambda a: a.access == "write"):
                yield call.buffers[argument.name], argument.access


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
    return not is_updated and not written & read_first(script)


def with_reset(script: Script) -> Script:
    """The same, with each buffer's initial data restored before each sample."""
    restored = {
        name: replace(buffer, has_host_copies=True)
        for name, buffer in script.buffers.items()
        if not buffer.carries_token
    }
    if not restored:
        return script
    steps = [*map(Write, restored), Finish()]
    return replace(script, buffers={**script.buffers, **restored}, reset=steps)
